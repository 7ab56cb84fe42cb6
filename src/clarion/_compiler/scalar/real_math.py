"""NumPy's elementwise operations on bools, integers and real floats."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from clarion._compiler.operations import NOWHERE
from clarion._compiler.scalar.casts import half_bits, half_from_bits
from clarion._compiler.scalar.ir import Value, call, select
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, INT32, UINT32, UINT64

_Rules: TypeAlias = dict[str, Callable[..., Value]]


def is_nan(x: Value) -> Value:
    return x.ne(x)


def is_inf(x: Value) -> Value:
    return abs(x).eq(math.inf)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def sign_bit(x: Value) -> Value:
    return x.bits_as(dtypes.signed(x.dtype)) < 0


def _unchanged(x: Value) -> Value:
    return x


def _always(truth: bool) -> Callable[[Value], Value]:
    return lambda x: x.graph.constant(truth, BOOL)


def _compare(relation: Callable[[Value, Value], Value], x: Value, y: Value) -> Value:
    if x.dtype is y.dtype:
        return relation(x.to(INT32), y.to(INT32)) if x.dtype is BOOL else relation(x, y)
    # NumPy compares int64 with uint64 exactly. A negative side decides, whatever the other is.
    negative = x < 0 if x.dtype.kind == "i" else y < 0
    left, right = (select(negative, int(v.dtype.kind == "u"), v.to(UINT64)) for v in (x, y))
    return relation(left, right)


def _integer_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """Round down. Dividing by zero gives zeros, and the most negative number by -1 wraps."""
    if x.dtype.itemsize == 1:
        # Rusticl's llvmpipe crashes in its compiler on a division of bytes by a scalar.
        quotient, rest = _integer_divmod(x.to(INT32), y.to(INT32))
        return quotient.to(x.dtype), rest.to(x.dtype)
    is_signed = x.dtype.kind == "i"
    divisor = select(y.eq(0) | y.eq(-1) if is_signed else y.eq(0), 1, y)
    quotient = x / divisor
    rest = x - quotient * divisor
    if is_signed:
        rounded_up = rest.ne(0) & ((rest ^ y) < 0)
        quotient = select(y.eq(-1), -x, quotient - rounded_up.to(x.dtype))
        rest = select(rounded_up, rest + y, rest)
    return select(y.eq(0), 0, quotient), rest


def _integer_power(x: Value, y: Value) -> Value:
    wide = UINT64 if x.dtype.itemsize == 8 else UINT32
    return call("wrapping_power", x.to(wide), y.to(wide)).to(x.dtype)


def _is_valid_shift(count: Value) -> Value:
    return count.to(dtypes.unsigned(count.dtype)) < 8 * count.dtype.itemsize


def _float_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's definition: the remainder has the divisor's sign, and is exact."""
    rest = call("fmod", x, y)
    rounded_up = rest.ne(0) & ((y < 0) ^ (rest < 0))
    quotient = (x - rest) / y - rounded_up.to(x.dtype)
    # The quotient is whole but for rounding.
    whole = call("floor", quotient)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    whole = select(quotient.eq(0), x.like(0).with_sign_of(x / y), whole)
    rest = select(rest.eq(0), x.like(0).with_sign_of(y), select(rounded_up, rest + y, rest))
    return select(y.eq(0), x / y, whole), rest


def _logaddexp(x: Value, y: Value) -> Value:
    general = select(x > y, x, y) + call("log1p", call("exp", -abs(x - y)))
    return select(x.eq(y), x + math.log(2), general)


def _nextafter(x: Value, y: Value, bits: Value, back: Callable[[Value], Value]) -> Value:
    """Step through bit patterns, which serves float16 too."""
    sign = 1 << (8 * bits.dtype.itemsize - 1)
    stepped = select((x < y) ^ (x < 0), bits + 1, bits - 1)
    stepped = select(x.eq(0), select(y < 0, bits.like(sign | 1), 1), stepped)
    return select(is_nan(x) | is_nan(y), x + y, select(x.eq(y), y, back(stepped)))


def half_nextafter(x: Value, y: Value) -> Value:
    return _nextafter(x, y, half_bits(x), half_from_bits)


def _is_inside(index: Value, extent: Value) -> Value:
    return select(index < 0, index + extent, index).to(UINT64) < extent.to(UINT64)


_SHARED: _Rules = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": _unchanged,
    "conjugate": _unchanged,
    "absolute": abs,
    "square": lambda x: x * x,
    "equal": partial(_compare, Value.eq),
    "not_equal": partial(_compare, Value.ne),
    "less": partial(_compare, operator.lt),
    "less_equal": partial(_compare, operator.le),
    "greater": partial(_compare, operator.gt),
    "greater_equal": partial(_compare, operator.ge),
}

_INTEGER: _Rules = _SHARED | {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda x, y: select(_is_valid_shift(y), x << y, 0),
    "right_shift": lambda x, y: select(_is_valid_shift(y), x >> y, -(x < 0).to(x.dtype)),
    "floor_divide": lambda x, y: _integer_divmod(x, y)[0],
    "remainder": lambda x, y: _integer_divmod(x, y)[1],
    "power": _integer_power,
    "reciprocal": lambda x: select(abs(x).eq(1), x, 0),
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "maximum": lambda x, y: select(x > y, x, y),
    "minimum": lambda x, y: select(x < y, x, y),
    "ceil": _unchanged,
    "floor": _unchanged,
    "trunc": _unchanged,
    "isfinite": _always(True),
    "isinf": _always(False),
    "isnan": _always(False),
    "in_range": lambda x, n: select(_is_inside(x, n), select(x < 0, x + n, x), 0),
    "if_outside": lambda x, n: select(_is_inside(x, n), NOWHERE, x.like(0)),
}

_BOOL: _Rules = _INTEGER | {
    "absolute": _unchanged,
    "add": operator.or_,
    "maximum": operator.or_,
    "multiply": operator.and_,
    "minimum": operator.and_,
}

_BUILT_IN = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil cos cosh exp exp2 expm1 floor
    hypot log log10 log1p log2 rint sin sinh sqrt tan tanh trunc
"""

_FLOAT: _Rules = _SHARED | {
    **{name: partial(call, name.replace("arc", "a")) for name in _BUILT_IN.split()},
    "copysign": Value.with_sign_of,
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "floor_divide": lambda x, y: _float_divmod(x, y)[0],
    "remainder": lambda x, y: _float_divmod(x, y)[1],
    "power": partial(call, "pow"),
    "logaddexp": _logaddexp,
    "nextafter": lambda x, y: _nextafter(
        x, y, x.bits_as(dtypes.unsigned(x.dtype)), lambda bits: bits.bits_as(x.dtype)
    ),
    "sign": lambda x: select(is_nan(x), x, (x > 0).to(x.dtype) - (x < 0).to(x.dtype)),
    "signbit": sign_bit,
    # fmax and fmin would drop a NaN.
    "maximum": lambda x, y: select(is_nan(x), x, select(x > y, x, y)),
    "minimum": lambda x, y: select(is_nan(x), x, select(x < y, x, y)),
    "isfinite": is_finite,
    "isinf": is_inf,
    "isnan": is_nan,
}

RULES: dict[str, _Rules] = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}
"""By the kind of the first operand's dtype, then by operation."""
