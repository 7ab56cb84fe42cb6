"""Calls of the elementwise ufuncs, and the operators."""

import numpy as np

from differential import Call, Given, recipe
from differential.arithmetic import attempt, dtype_to_hold, is_inexact, magnitudes, plain, widened

EXACT = """
    abs absolute add ceil conj conjugate copysign deg2rad degrees divide divmod equal fabs floor
    floor_divide fmax fmin fmod greater greater_equal heaviside isfinite isinf isnan less less_equal
    logical_and logical_not logical_or logical_xor maximum minimum mod multiply negative nextafter
    not_equal positive rad2deg radians reciprocal remainder rint sign signbit sqrt square subtract
    true_divide trunc
"""
BITWISE = """
    bitwise_and bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift
    bitwise_xor invert left_shift right_shift
"""
ALIASES = "acos acosh asin asinh atan atan2 atanh pow"
# OpenCL's limits, in units in the last place.
ULPS = {"arccos": 4, "arccosh": 4, "arcsin": 4, "arcsinh": 4, "arctan": 5, "arctan2": 6}
ULPS |= {"arctanh": 5, "cbrt": 2, "cos": 4, "cosh": 4, "exp": 3, "exp2": 3, "expm1": 3}
ULPS |= {"float_power": 16, "hypot": 4, "log": 3, "log10": 3, "log1p": 2, "log2": 3}
ULPS |= {"logaddexp": 4, "power": 16, "sin": 4, "sinh": 4, "tan": 5, "tanh": 5}
ROUNDED_IF_COMPLEX = {
    *ULPS,
    "absolute",
    "divide",
    "multiply",
    "reciprocal",
    "sign",
    "sqrt",
    "square",
}
NAMES = f"{EXACT} {BITWISE} {ALIASES} {' '.join(ULPS)}"
POWERS = ("power", "float_power")
EITHER_ZERO = ("fmax", "fmin", "maximum", "minimum", "nextafter")

OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "remainder",
    "floordiv": "floor_divide", "pow": "power", "and_": "bitwise_and", "or_": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift", "eq": "equal",
    "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert",
}  # fmt: skip


def operands_for(draw, ufunc):
    """NumPy arrays that broadcast together."""
    kinds = "bbiiiuuuf" if ufunc.__name__ in BITWISE.split() else "biuffffcc"
    dtype, shape = draw.dtype(kinds), draw.shape()
    arrays = [draw.array(dtype, shape)]
    if ufunc.nin == 2:
        other = () if draw.chance(0.25) else draw.broadcastable(shape)
        arrays.insert(draw.chance(0.7), draw.array(draw.partner(dtype, kinds), other))
    if ufunc.__name__ in POWERS:
        base, exponent = arrays
        if draw.chance(0.4):
            exponent = np.array(draw.choice(2, 2, 3, 4, -1, 0, 1, 0.5, 3.0, -0.5))
        elif "c" in (base.dtype.kind, exponent.dtype.kind):
            exponent = draw.array(exponent.dtype, exponent.shape, "whole")
        elif exponent.dtype.kind == "i" and draw.chance(0.8):
            exponent = np.asarray(np.maximum(exponent, 0))
        arrays = [base, exponent]
    return arrays


def _unspecified(name, inputs, result):
    """The elements whose value in NumPy depends on its version or on the processor."""
    first, last = inputs[0], inputs[-1]
    if name == "reciprocal" and not is_inexact(result.dtype):
        return first == 0
    if name in POWERS and result.dtype in ("float32", "float64"):
        return (last == 0.5) & np.signbit(first) & ((first == 0) | np.isinf(first))
    if result.dtype.kind != "c":
        return False
    if name in ("multiply", "square"):
        # A fused multiply-add gives an infinity where two rounded products give NaN.
        return magnitudes(first) * magnitudes(last) > np.finfo(result.dtype).max
    if name in POWERS:
        # The tolerance is for moderate arguments.
        is_moderate = abs(last * np.log(widened(first))) < 12
        return ~(is_moderate | (first == 0) | ~np.isfinite(first))
    return False


def _log1p(z):
    """NumPy's complex one adds 1 first, which loses a small real part."""
    x, y, theirs = z.real, z.imag, np.log1p(z)
    return np.where(abs(z) < 0.7, np.log1p(x * (x + 2) + y * y) / 2 + 1j * theirs.imag, theirs)


def allowing_for_rounding(call, ufunc, operands, options):
    """Give a call of a ufunc the tolerance of docs/differences.md."""
    name, out = ufunc.__name__, plain(options.get("out"))
    typed = {key: options[key] for key in ("dtype", "casting") if key in options}
    result = attempt(ufunc, *operands, **typed)
    if result is None:
        return call.or_raising(TypeError, OverflowError)
    call = call.either_zero() if name in EITHER_ZERO else call
    if result.dtype.kind not in "fcui" or ufunc.nout > 1:
        return call
    is_complex = name == "absolute" and np.iscomplexobj(plain(operands[0]))
    inputs = [np.asarray(plain(x)) for x in operands]
    inputs = inputs if is_complex else [x.astype(result.dtype) for x in inputs]
    call.ignoring(_unspecified(name, inputs, result))
    if is_complex or result.dtype.kind == "c":
        ulps = 32 if name in POWERS else 16 * (name in ROUNDED_IF_COMPLEX)
    else:
        ulps = ULPS.get(name, 0) * is_inexact(result.dtype)
    if not ulps:
        return call

    def precise():
        function = _log1p if name == "log1p" and result.dtype.kind == "c" else ufunc
        wide = np.asarray(function(*map(widened, inputs))).astype(result.dtype)
        return wide if out is None else np.where(plain(options.get("where", True)), wide, out)

    # The two terms of logaddexp may cancel.
    return call.within(ulps, 1 if name == "logaddexp" else None, result.dtype).or_near(precise)


@recipe(NAMES)
def ufunc_call(draw, name):
    ufunc = getattr(np, name)
    arrays = operands_for(draw, ufunc)
    operands, options = [draw.operand(each) for each in arrays], {}
    if draw.chance(0.15):
        given = np.result_type(*(np.asarray(plain(each)).dtype for each in operands))
        options = {"dtype": dtype_to_hold(draw, given)} | draw.some(casting="unsafe")
    if ufunc.nout == 1 and draw.chance(0.3):
        out = draw.out(ufunc, *operands, **options)
        if out is not None:
            options |= {"out": out} | draw.some(where=draw.mask(out.shape))
            if name in ("signbit", "isnan", "isinf", "isfinite"):
                # NumPy's vector loops for these write to a strided out as if it were dense.
                options["out"] = Given(out, "dense")
    call = Call(*operands, **options)
    if draw.chance(0.2) and any(isinstance(each, np.ndarray) for each in operands):
        call.through(f"np.{name}")
    return allowing_for_rounding(call, ufunc, operands, options)


@recipe(" ".join(f"operator.{name}" for name in OPERATORS))
def operator_call(draw, name):
    short = name.removeprefix("operator.")
    ufunc, options = getattr(np, OPERATORS[short]), {}
    arrays = operands_for(draw, ufunc)
    ours = draw.integer(0, ufunc.nin - 1)
    operands = [x if place == ours else draw.operand(x) for place, x in enumerate(arrays)]
    if short == "pow" and not arrays[1].ndim and draw.chance(0.7):
        operands = [arrays[0], Given(arrays[1], "list")]
    if short == "pow" and not arrays[1].ndim and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        # Its shortcuts for one exponent then ignored the rules of promotion.
        operands = [arrays[0], arrays[1].reshape(1)]
    can_update = ufunc.nin == 2 and short not in ("eq", "ne", "lt", "le", "gt", "ge")
    if can_update and operands[0] is arrays[0] and draw.chance(0.35):
        name, options = f"operator.i{short.rstrip('_')}", {"out": arrays[0]}
    call = Call(*operands).through(name).or_raising(TypeError, ValueError)
    return allowing_for_rounding(call, ufunc, operands, options)


@recipe("add.outer multiply.outer subtract.outer less.outer maximum.outer")
def outer(draw, name):
    ufunc = getattr(np, name.partition(".")[0])
    first = draw.array(draw.dtype("biuf"), draw.shape(max_ndim=2))
    second = draw.array(draw.partner(first.dtype, "biuf"), draw.shape(max_ndim=1, long=0))
    operands = draw.operand(first), draw.operand(second)
    call = Call(*operands, **draw.some(out=draw.out(ufunc.outer, *operands)))
    return call.either_zero() if ufunc is np.maximum else call


@recipe("add.at subtract.at multiply.at maximum.at minimum.at")
def at(draw, name):
    # NumPy's complex products depend on the processor unless they are exact.
    dtype = draw.dtype("biuuff" if name == "multiply.at" else "biuuffc")
    x = draw.array(dtype, draw.shape(min_ndim=1, max_ndim=2, empty=0))
    indices = draw.generator.integers(-len(x), len(x), draw.shape(max_ndim=1))
    shape = draw.broadcastable((*indices.shape, *x.shape[1:]))
    partner = draw.choice(dtype, dtype, draw.dtype("biuf" if is_inexact(dtype) else "bi"))
    values = draw.operand(draw.array(partner, shape))
    if dtype == "uint64" and np.asarray(plain(values)).dtype.kind == "i":
        # NumPy would go through float64, and back by a cast that depends on the processor.
        values = draw.array(dtype, shape)
    call = Call(x, draw.operand(indices) if indices.size else indices, values)
    return call.either_zero() if name in ("maximum.at", "minimum.at") else call
