"""Functions of the representation of numbers: bits, divisors, exponents and fractions."""

import math
import operator
from typing import Any

import numpy as np

from clarion._core import dtypes
from clarion._core.dtypes import FLOAT16, INT32, UINT8, UINT64
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import along
from clarion._numpy.composites import in_loop_dtypes
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray
from clarion._numpy.formulas import FORMULAS, formula
from clarion._numpy.joining import pad
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import apply, positions
from clarion._numpy.reductions import scaling, widened


def _magnitude(x: Array) -> Array:
    """The absolute value as an unsigned integer, so that the most negative integer has one."""
    return abs(x).astype(dtypes.unsigned(x.dtype))


def _common_divisor(first: Array, second: Array) -> Array:
    operation = formula(FORMULAS, "common_divisor", UINT64, UINT64, UINT64, UINT64)
    return apply(operation, (first, second))


@ew.public_binary
def gcd(x1: Any, x2: Any, /) -> Array:
    """The greatest common divisor of each pair of integers."""
    first, second = as_arrays(*in_loop_dtypes(np.gcd, x1, x2))
    return scalar_if_0d(_common_divisor(_magnitude(first), _magnitude(second)).astype(first.dtype))


@ew.public_binary
def lcm(x1: Any, x2: Any, /) -> Array:
    """The least common multiple of each pair of integers."""
    given = as_arrays(*in_loop_dtypes(np.lcm, x1, x2))
    first, second = map(_magnitude, given)
    return scalar_if_0d((first // _common_divisor(first, second) * second).astype(given[0].dtype))


@ew.public_unary
def bitwise_count(x: Any, /) -> Array:
    """How many bits of each integer's magnitude are set."""
    magnitude = _magnitude(*in_loop_dtypes(np.bitwise_count, x))
    return apply(formula(FORMULAS, "set_bits", UINT64, UINT64, UINT8), (magnitude,))


@ew.public_unary
def frexp(x: Any, /) -> tuple[Array, Array]:
    """Split ``x`` into ``m`` and ``e`` with ``x == m * 2**e`` and ``0.5 <= abs(m) < 1``."""
    wide = widened(array := in_loop_dtypes(np.frexp, x)[0])
    exponents = ew.where(ew.isfinite(wide) & (wide != 0), scaling("exponent", wide) + 1, 0)
    fractions = scaling("times_power_of_two", wide, -exponents)
    return scalar_if_0d(fractions.astype(array.dtype)), scalar_if_0d(exponents.astype(INT32))


@ew.public_binary
def ldexp(x1: Any, x2: Any, /) -> Array:
    """``x1 * 2**x2``, with one rounding at most."""
    array, exponents = as_arrays(*in_loop_dtypes(np.ldexp, x1, x2))
    result = scaling("times_power_of_two", widened(array), exponents)
    return scalar_if_0d(result.astype(array.dtype, copy=False))


@ew.public_unary
def modf(x: Any, /) -> tuple[Array, Array]:
    """The fractional and the whole parts, both with the sign of ``x``."""
    whole = ew.trunc(array := in_loop_dtypes(np.modf, x)[0])
    return ew.copysign(ew.where(ew.isinf(array), 0, array - whole), array), whole


@ew.public_unary
def spacing(x: Any, /) -> Array:
    """The distance to the next float away from zero. In float16, as in NumPy, to the next above."""
    (array,) = in_loop_dtypes(np.spacing, x)
    end = math.inf if array.dtype is FLOAT16 else ew.where(array < 0, array, 1) * math.inf
    return scalar_if_0d(ew.where(ew.isinf(array), math.nan, ew.nextafter(array, end) - array))


def _shifts(like: Array, bitorder: str) -> Array:
    """The place in its byte of each of eight bits."""
    if not bitorder.startswith(("big", "little")):
        raise ValueError(f"bitorder must be 'big' or 'little', not {bitorder!r}")
    places = positions(like, 8).astype(UINT8)
    return places if bitorder.startswith("little") else 7 - places


def _resized_rows(rows: Array, length: int) -> Array:
    missing = length - rows.shape[-1]
    return pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, missing)]) if missing > 0 else rows


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Pack each eight elements into a byte, with a set bit for each nonzero one."""
    shifts = _shifts(array := asarray(a), bitorder)
    if array.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or bools, not {array.dtype}")
    flat, axis = along(array, axis)
    rows, count = (flat != 0).swapaxes(axis, -1), -(-flat.shape[axis] // 8)
    bits = _resized_rows(rows, 8 * count).reshape(*rows.shape[:-1], count, 8)
    packed = (bits << shifts).sum(-1, UINT8).swapaxes(axis, -1)
    return packed.astype(UINT8, "F" if flat.flags.fnc else "C", copy=False)


def unpackbits(
    a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """Unpack each byte into eight bits. Keep ``count`` of them, or drop ``-count`` at the end."""
    if (array := asarray(a)).dtype is not UINT8:
        raise TypeError(f"unpackbits takes uint8, not {array.dtype}")
    flat, axis = along(array, axis)
    rows, length = flat.swapaxes(axis, -1), 8 * flat.shape[axis]
    bits = (rows[..., None] >> _shifts(array, bitorder) & 1).reshape(*rows.shape[:-1], length)
    if count is not None:
        if (count := operator.index(count)) < -length:
            raise ValueError(f"a count of {count} leaves out more than the {length} bits")
        bits = _resized_rows(bits, count)[..., :count]
    return bits.swapaxes(axis, -1).copy("F" if flat.flags.fnc else "C")
