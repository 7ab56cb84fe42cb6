"""NumPy's elementwise operations on complex numbers, each a pair of reals.

Branch cuts follow the sign of zero, and special values follow annex G of the C standard.
"""

import math
from collections.abc import Callable

import numpy as np

from clarion._compiler.scalar.ir import Operand, Parts, Value, call, choose, select
from clarion._compiler.scalar.real_math import is_finite, is_inf, is_nan
from clarion._core.dtypes import INT32

# NumPy multiplies out whole exponents below this, which keeps 1j ** 2 exact.
_MAX_MULTIPLIED_EXPONENT = 100


def _copysign(magnitude: Operand, sign: Value) -> Value:
    return sign.like(magnitude).with_sign_of(sign)


def _largest_part(z: Parts) -> Value:
    return call("fmax", abs(z[0]), abs(z[1]))


def _limits(x: Value) -> tuple[float, float, float]:
    limits = np.finfo(x.dtype)
    return float(limits.max), float(limits.smallest_normal), float(limits.eps)


def _scale(z: Parts, factor: Operand) -> Parts:
    return z[0] * factor, z[1] * factor


def _mirrored(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """Turn sinh into sin, or asin into asinh: reflect in the diagonal before and after."""
    return lambda z: function(z[::-1])[::-1]


def multiply(z: Parts, w: Parts) -> Parts:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def _fused_multiply(z: Parts, w: Parts) -> Parts:
    """Rounded as in NumPy's vector loops, so that an iteration such as z * z + c stays with it."""
    return call("fma", z[0], w[0], -(z[1] * w[1])), call("fma", z[0], w[1], z[1] * w[0])


def _magnitude(z: Parts) -> Parts:
    """Also rounded as NumPy's is, which ``hypot`` is not."""
    x, y = abs(z[0]), abs(z[1])
    larger, smaller = choose(x > y, (x, y), (y, x))
    ratio = smaller / select(x + y > 0, larger, 1)
    size = larger * call("sqrt", call("fma", ratio, ratio, 1))
    return (select(is_inf(x) | is_inf(y), math.inf, size),)


def _multiply_as_c(z: Parts, w: Parts) -> Parts:
    """In C an infinite factor gives an infinite product, where the formula gives two NaNs."""

    def direction(v: Parts) -> Parts:
        units = tuple(_copysign(is_inf(x).to(x.dtype), x) for x in v)
        return choose(_is_infinite(v), units, tuple(select(is_nan(x), 0, x) for x in v))

    product = multiply(z, w)
    is_lost = is_nan(product[0]) & is_nan(product[1]) & (_is_infinite(z) | _is_infinite(w))
    return choose(is_lost, _scale(multiply(direction(z), direction(w)), math.inf), product)


def _is_infinite(z: Parts) -> Value:
    return is_inf(z[0]) | is_inf(z[1])


def _divide(z: Parts, w: Parts) -> Parts:
    """Smith's method, which does not square the divisor and so does not overflow."""
    is_wide = abs(w[0]) >= abs(w[1])
    major, minor = choose(is_wide, w, w[::-1])
    ratio = minor / major
    wide = (z[0] + z[1] * ratio, z[1] - z[0] * ratio)
    tall = (z[0] * ratio + z[1], z[1] * ratio - z[0])
    quotient = _scale(choose(is_wide, wide, tall), 1 / (major + minor * ratio))
    return choose(w[0].eq(0) & w[1].eq(0), _scale(z, math.inf), quotient)


def _reciprocal(z: Parts) -> Parts:
    is_wide = abs(z[1]) <= abs(z[0])
    major, minor = choose(is_wide, z, z[::-1])
    ratio = minor / major
    norm = major + minor * ratio
    return select(is_wide, 1, ratio) / norm, -select(is_wide, ratio, 1) / norm


def _sqrt(z: Parts) -> Parts:
    x, y = z
    largest, smallest, _ = _limits(x)
    size = _largest_part(z)
    root_scale = select(size > largest / 4, 0.5, select(size < smallest * 4, x.like(2.0**32), 1))
    scaled = _scale(z, root_scale * root_scale)
    major = call("sqrt", (abs(scaled[0]) + call("hypot", *scaled)) * 0.5) / root_scale
    minor = select(major.eq(0), 0, abs(y) / (major * 2))
    real, imaginary = choose(x >= 0, (major, minor), (minor, major))
    return choose(is_inf(y), (math.inf, y), (real, _copysign(imaginary, y)))


def _times_exp(z: Parts, x: Value, factor: float = 1) -> Parts:
    """``z * exp(x) * factor``, which may be finite where ``exp(x)`` is not.

    A large ``x`` is split in up to three, which is enough for the smallest subnormal ``z``.
    """
    step = math.floor(math.log(_limits(x)[0]))
    is_large, is_huge = x > step, x > 2 * step
    rest = call("exp", x - select(is_huge, 2 * step, select(is_large, x.like(step), 0)))
    z = _scale(z, select(is_large, math.exp(step), rest) * factor)
    return _scale(_scale(z, select(is_huge, x.like(math.exp(step)), 1)), select(is_large, rest, 1))


def _exp(z: Parts) -> Parts:
    x, y = z
    real, imaginary = _times_exp((call("cos", y), call("sin", y)), x)
    no_angle = is_inf(x) & ~is_finite(y)
    real = select(no_angle, select(x < 0, 0, x), real)
    return real, select(y.eq(0), y, select(no_angle & (x < 0), 0, imaginary))


def _expm1(z: Parts) -> Parts:
    x, y = z
    half_sine = call("sin", y * 0.5)
    real = call("expm1", x) * call("cos", y) - half_sine * half_sine * 2
    return real, call("exp", x) * call("sin", y)


def _log(z: Parts) -> Parts:
    x, y = z
    largest, smallest, _ = _limits(x)
    major, minor = _largest_part(z), call("fmin", abs(x), abs(y))
    is_huge, is_tiny = major > largest / 4, major < smallest
    size = call("hypot", *_scale(z, select(is_huge, 0.5, select(is_tiny, x.like(2.0**64), 1))))
    shift = select(is_huge, math.log(2), select(is_tiny, x.like(-64 * math.log(2)), 0))
    near_one = call("log1p", (major - 1) * (major + 1) + minor * minor) * 0.5
    real = select((size > 0.7) & (size < 1.5), near_one, call("log", size) + shift)
    return real, call("atan2", y, x)


def _log1p(z: Parts) -> Parts:
    x, y = z
    real, angle = _log((x + 1, y))
    # Near zero, adding 1 would lose the low bits of x.
    near_zero = call("log1p", x * (x + 2) + y * y) * 0.5
    return select((abs(x) < 0.5) & (abs(y) < 0.5), near_zero, real), angle


def _power(z: Parts, w: Parts) -> Parts:
    one = (z[0].like(1), z[0].like(0))
    is_whole = w[1].eq(0) & call("trunc", w[0]).eq(w[0]) & (abs(w[0]) < _MAX_MULTIPLIED_EXPONENT)
    exponent = select(is_whole, abs(w[0]), 0).to(INT32)
    product: Parts = one
    square = z
    for bit in range(_MAX_MULTIPLIED_EXPONENT.bit_length()):
        extended = multiply(product, square)
        if bit < 2:
            # Only the powers 1 to 3 skip NumPy's product with one, which makes NaN of an infinity.
            is_first = (exponent & ((1 << bit) - 1)).eq(0) & (w[0] > 0) & (w[0] < 4)
            extended = choose(is_first, square, extended)
        product = choose((exponent & (1 << bit)).ne(0), extended, product)
        square = multiply(square, square)
    product = choose(w[0] < 0, _divide(one, product), product)
    result = choose(is_whole, product, _exp(_multiply_as_c(w, _log(z))))
    of_zero = select(w[0] > 0, z[0].like(0), math.nan)
    result = choose(z[0].eq(0) & z[1].eq(0), (of_zero, of_zero), result)
    return choose(w[0].eq(0) & w[1].eq(0), one, result)


def _hyperbolic(x: Value, with_sinh: Value, with_cosh: Value) -> Parts:
    """``sinh(x) * with_sinh`` and ``cosh(x) * with_cosh``, where a zero factor wins over NaN."""
    signed = (_copysign(1, x) * with_sinh, with_cosh)
    direct = (call("sinh", x) * with_sinh, call("cosh", x) * with_cosh)
    odd, even = choose(abs(x) > 40, _times_exp(signed, abs(x), 0.5), direct)
    odd = select(is_nan(odd) & (x.eq(0) | with_sinh.eq(0)), _copysign(0, signed[0]), odd)
    return odd, select(with_cosh.eq(0), with_cosh, even)


def _sinh(z: Parts) -> Parts:
    x, y = z
    real, imaginary = _hyperbolic(x, call("cos", y), call("sin", y))
    return select(is_inf(x) & ~is_finite(y), math.inf, real), imaginary


def _cosh(z: Parts) -> Parts:
    x, y = z
    imaginary, real = _hyperbolic(x, call("sin", y), call("cos", y))
    return select(is_inf(x) & ~is_finite(y), math.inf, real), imaginary


def _tanh(z: Parts) -> Parts:
    x, y = z
    tangent, sinh = call("tan", y), call("sinh", x)
    secant_squared = tangent * tangent + 1
    norm = secant_squared * sinh * sinh + 1
    near = (secant_squared * call("cosh", x) * sinh / norm, tangent / norm)
    decay = select(is_inf(x) & ~is_finite(y), 0, tangent / secant_squared * 4)
    far = (_copysign(1, x), decay * call("exp", abs(x) * -2))
    is_far = (abs(x) > -math.log(_limits(x)[2]) / 2 + 2) & (is_finite(y) | is_inf(x))
    real, imaginary = choose(is_far, far, near)
    return select(x.eq(0), x, real), select(y.eq(0), y, imaginary)


def _inverse_sine_and_cosine(z: Parts) -> tuple[Value, Value, Value]:
    """The real parts of asin and acos, and the imaginary part of asin, by Kahan's formulas."""
    x, y = z
    below, above = _sqrt((1 - x, -y)), _sqrt((x + 1, y))
    near = (
        call("atan2", x, below[0] * above[0] - below[1] * above[1]),
        call("atan2", below[0], above[0]) * 2,
        call("asinh", below[0] * above[1] - below[1] * above[0]),
    )
    # Far out the products overflow, and the 1 in the formulas no longer counts.
    far = (call("atan2", x, abs(y)), call("atan2", abs(y), x), _log(z)[0] + math.log(2))
    sine, cosine, imaginary = choose(_largest_part(z) > 1 / _limits(x)[2], far, near)
    return select(x.eq(0), x, sine), select(x.eq(0), math.pi / 2, cosine), _copysign(imaginary, y)


def _arcsin(z: Parts) -> Parts:
    real, _, imaginary = _inverse_sine_and_cosine(z)
    return real, imaginary


def _arccos(z: Parts) -> Parts:
    _, real, imaginary = _inverse_sine_and_cosine(z)
    return real, -imaginary


def _arccosh(z: Parts) -> Parts:
    _, angle, imaginary = _inverse_sine_and_cosine(z)
    return abs(imaginary), _copysign(angle, z[1])


def _arctanh(z: Parts) -> Parts:
    x, y = abs(z[0]), z[1]
    epsilon = _limits(x)[2]
    real = call("log1p", x * 4 / ((1 - x) * (1 - x) + y * y)) * 0.25
    # Beside the pole the square of y would underflow.
    real = select(x.eq(1) & (abs(y) < epsilon), (math.log(2) - call("log", abs(y))) * 0.5, real)
    angle = call("atan2", y * 2, (1 - x) * (x + 1) - y * y) * 0.5
    far_real = select(is_inf(x) | is_inf(y), 0, _reciprocal((x, y))[0])
    is_unknown = is_nan(y) | (is_nan(x) & ~is_inf(y))
    far = (far_real, select(is_unknown, math.nan, _copysign(math.pi / 2, y)))
    real, angle = choose(_largest_part(z) > 1 / epsilon, far, (real, angle))
    return _copysign(select(x.eq(0), x, real), z[0]), angle


def _sign(z: Parts) -> Parts:
    x, y = z
    size = call("hypot", x, y)
    along_axis = choose(is_inf(x), (_copysign(1, x), 0), (x.like(0), _copysign(1, y)))
    along_axis = choose(is_inf(x) & is_inf(y), (math.nan, math.nan), along_axis)
    return choose(size.eq(0), (0, 0), choose(is_inf(size), along_axis, (x / size, y / size)))


def has_nan(z: Parts) -> Value:
    return is_nan(z[0]) | is_nan(z[1])


def _less(z: Parts, w: Parts) -> Value:
    """By real part, then by imaginary part."""
    return ((z[0] < w[0]) & ~is_nan(z[1]) & ~is_nan(w[1])) | (z[0].eq(w[0]) & (z[1] < w[1]))


def _equal(z: Parts, w: Parts) -> Value:
    return z[0].eq(w[0]) & z[1].eq(w[1])


RULES: dict[str, Callable[..., Parts]] = {
    "add": lambda z, w: (z[0] + w[0], z[1] + w[1]),
    "subtract": lambda z, w: (z[0] - w[0], z[1] - w[1]),
    "multiply": _fused_multiply,
    "divide": _divide,
    "reciprocal": _reciprocal,
    "square": lambda z: _fused_multiply(z, z),
    "power": _power,
    "negative": lambda z: (-z[0], -z[1]),
    "positive": lambda z: z,
    "conjugate": lambda z: (z[0], -z[1]),
    "absolute": _magnitude,
    "real": lambda z: z[:1],
    "imag": lambda z: z[1:],
    "sign": _sign,
    "rint": lambda z: (call("rint", z[0]), call("rint", z[1])),
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: _exp(_scale(z, math.log(2))),
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "log2": lambda z: _scale(_log(z), math.log2(math.e)),
    "log10": lambda z: _scale(_log(z), math.log10(math.e)),
    "sin": _mirrored(_sinh),
    "cos": lambda z: _cosh((-z[1], z[0])),
    "tan": _mirrored(_tanh),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _mirrored(_arctanh),
    "arcsinh": _mirrored(_arcsin),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
    "equal": lambda z, w: (_equal(z, w),),
    "not_equal": lambda z, w: (~_equal(z, w),),
    "less": lambda z, w: (_less(z, w),),
    "less_equal": lambda z, w: (_less(z, w) | _equal(z, w),),
    "greater": lambda z, w: (_less(w, z),),
    "greater_equal": lambda z, w: (_less(w, z) | _equal(z, w),),
    "maximum": lambda z, w: choose(has_nan(z) | _less(w, z) | _equal(z, w), z, w),
    "minimum": lambda z, w: choose(has_nan(z) | _less(z, w) | _equal(z, w), z, w),
    "isnan": lambda z: (has_nan(z),),
    "isinf": lambda z: (_is_infinite(z),),
    "isfinite": lambda z: (is_finite(z[0]) & is_finite(z[1]),),
}
