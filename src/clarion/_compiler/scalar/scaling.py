"""Products that keep their power of two apart, so that no partial product overflows.

A device multiplies in another order than NumPy: of ``[0, 1e30, 1e30]`` it may take the last two
first. So a product is held as a *scaled* number: a mantissa, and the bits of an integer exponent,
in the two parts of a complex number. Scaling by a power of two is exact.
"""

from collections.abc import Callable

import numpy as np

from clarion._compiler.operations import LOG2_FRACTION_BITS
from clarion._compiler.scalar.complex_math import multiply
from clarion._compiler.scalar.ir import Parts, Value, call, select
from clarion._compiler.scalar.real_math import is_finite
from clarion._core import dtypes
from clarion._core.dtypes import INT64, DType


def _clamped(n: Value, limit: int) -> Value:
    return select(n > limit, limit, select(n < -limit, -limit, n))


def _power_of_two(exponent: Value, dtype: DType) -> Value:
    """The exponent must be that of a normal number."""
    info = np.finfo(dtype)
    return ((exponent + (info.maxexp - 1)) << info.nmant).bits_as(dtype)


def _normalized(z: Parts, is_moderate: bool = False) -> tuple[Parts, Value]:
    """A mantissa whose larger part is in [1, 2), and its exponent. 0, inf and NaN stay the same.

    ``is_moderate`` promises that ``z`` is far from both ends of its dtype's range.
    """
    dtype = z[0].dtype
    info, integer = np.finfo(dtype), dtypes.signed(dtype)
    size = abs(z[0]) if len(z) == 1 else call("fmax", abs(z[0]), abs(z[1]))
    if not is_moderate:
        step = size.graph.constant(64, integer)
        first = select(size < 2.0**-32, -step, select(size > 2.0**32, step, 0))
        mantissa, rest = _normalized(tuple(x * _power_of_two(-first, dtype) for x in z), True)
        return mantissa, first + rest
    exponent = (size.bits_as(integer) >> info.nmant) - (info.maxexp - 1)
    exponent = select((size > 0) & is_finite(size), exponent, 0)
    return tuple(x * _power_of_two(-exponent, dtype) for x in z), exponent


def _ldexp(z: Parts, exponent: Value) -> Parts:
    """Three steps reach from either end of a dtype's range to beyond the other."""
    dtype = z[0].dtype
    reach = np.finfo(dtype).maxexp - 2
    rest = _clamped(exponent, 3 * reach).to(dtypes.signed(dtype))
    steps = []
    for _ in range(3):
        steps.append(_clamped(rest, reach))
        rest = rest - steps[-1]
    # The longest step comes last, so that only the last can round to a subnormal.
    for step in reversed(steps):
        z = tuple(x * _power_of_two(step, dtype) for x in z)
    return z


def _exponent(scaled: Parts) -> Value:
    return scaled[1].bits_as(dtypes.signed(scaled[1].dtype))


def _scaled(mantissa: Value, exponent: Value) -> Parts:
    # The sum of two such exponents cannot wrap.
    limit = 1 << (8 * exponent.dtype.itemsize - 3)
    return mantissa, _clamped(exponent, limit).bits_as(mantissa.dtype)


def normalized_scaled(x: Parts) -> Parts:
    """A real number that is cast to complex is a scaled number too, with an exponent of zero."""
    (mantissa,), exponent = _normalized(x[:1])
    return _scaled(mantissa, _exponent(x) + exponent)


def multiply_scaled(x: Parts, y: Parts) -> Parts:
    (mantissa,), exponent = _normalized((x[0] * y[0],), True)
    return _scaled(mantissa, _exponent(x) + _exponent(y) + exponent)


def mantissa_of(z: Parts) -> Parts:
    return _normalized(z)[0]


def multiply_mantissas(z: Parts, w: Parts) -> Parts:
    return _normalized(multiply(z, w), True)[0]


def _magnitude(mantissa: Parts) -> Value:
    if len(mantissa) == 1:
        return abs(mantissa[0])
    return call("sqrt", mantissa[0] * mantissa[0] + mantissa[1] * mantissa[1])


def _scaled_magnitude(z: Parts) -> Parts:
    mantissa, exponent = _normalized(z)
    return _scaled(_magnitude(mantissa), exponent)


def _log2(x: Value) -> Value:
    """Zero where there is no finite logarithm."""
    return call("log2", select((x > 0) & is_finite(x), x, 1))


def _real_product(product: Parts, initial: Parts) -> Parts:
    start = normalized_scaled((initial[0], initial[0].like(0)))
    result = multiply_scaled(start, normalized_scaled(product))
    return _ldexp(result[:1], _exponent(result))


def _complex_product(mantissa: Parts, magnitude: Parts, initial: Parts) -> Parts:
    """The product of the magnitudes tells the exponent that the product of mantissas has lost."""
    mantissa, magnitude = mantissa_of(mantissa), normalized_scaled(magnitude)
    start, exponent = _normalized(initial)
    lost = call("rint", _log2(magnitude[0] / _magnitude(mantissa))).to(exponent.dtype)
    return _ldexp(multiply(start, mantissa), _exponent(magnitude) + lost + exponent)


def _binary_exponent(z: Parts) -> Parts:
    """Of the larger part's leading bit. It is zero for 0, inf and NaN."""
    mantissa, exponent = _normalized(z)
    size = _magnitude(mantissa)
    return (select((size > 0) & is_finite(size), exponent, 0).to(INT64),)


def _fixed_log2(z: Parts) -> Parts:
    size = _magnitude(mantissa_of(z))
    fraction = call("rint", _log2(size) * 2.0**LOG2_FRACTION_BITS).to(INT64)
    return ((_binary_exponent(z)[0] << LOG2_FRACTION_BITS) + fraction,)


RULES: dict[str, Callable[..., Parts]] = {
    "scaled_magnitude": _scaled_magnitude,
    "real_product": _real_product,
    "complex_product": _complex_product,
    "exponent": _binary_exponent,
    "fixed_log2": _fixed_log2,
    "times_power_of_two": lambda z, exponent: _ldexp(z, exponent[0]),
}
