"""Binary operations as C, for the routines that fold elements. ``a`` came first."""

from clarion._core.dtypes import DType

FOLDS = ("add", "subtract", "multiply", "maximum", "minimum")


def can_fold(name: str, dtype: DType) -> bool:
    return name in FOLDS and not (dtype.kind == "c" and name in ("maximum", "minimum"))


def folded(name: str, dtype: DType) -> str:
    """For any dtype but float16."""
    if dtype.kind == "b":
        return "a | b" if name in ("add", "maximum") else "a & b"
    if name in ("maximum", "minimum"):
        return f"a {'>' if name == 'maximum' else '<'}= b || a != a ? a : b"
    if name == "multiply" and dtype.kind == "c":
        return "a.xx * b + a.yy * b.yx * (__typeof__(a + a))(-1, 1)"
    symbol = {"add": "+", "subtract": "-", "multiply": "*"}[name]
    # Signed overflow is undefined.
    return f"a {symbol} b" if dtype.kind in "fc" else f"(ulong)a {symbol} (ulong)b"
