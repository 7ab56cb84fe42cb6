"""Checking the parameters of a random draw, where they are: on the host or on the device.

NumPy's functions serve both, since they dispatch on Clarion's arrays.
"""

import math
from typing import Any

import numpy as np

from clarion._core.dtypes import FLOAT64, INT64, UINT64, DType
from clarion._core.layout import Shape, broadcast_shape
from clarion._numpy.arguments import as_shape
from clarion._numpy.creation import asarray, chosen_dtype
from clarion._numpy.ndarray import Array
from clarion._runtime.runtime import runtime_of


def shape_of(size: Any, *parameters: Any) -> Shape:
    common = broadcast_shape([getattr(each, "shape", ()) for each in parameters])
    if size is not None and broadcast_shape([common, as_shape(size)]) != as_shape(size):
        raise ValueError(f"parameters of shape {common} do not suit the size {size}")
    return common if size is None else as_shape(size)


def holds_anywhere(condition: Any) -> bool:
    return condition if type(condition) is bool else bool(condition.any())


def check(is_bad: Any, message: str) -> None:
    if holds_anywhere(is_bad):
        raise ValueError(message)


def real(value: Any) -> Any:
    """A Python float, or an array of float64 (on a device without it, float32)."""
    if isinstance(value, Array):
        wide = chosen_dtype(value._storage.runtime, None)
        return value.astype(wide, casting="same_kind", copy=False)
    if isinstance(value, np.ndarray):
        return value.astype(FLOAT64, casting="safe", copy=False)
    return float(value) if isinstance(value, int | float) else np.asarray(value, FLOAT64)


def on_device(value: Any) -> Any:
    """What :func:`real` gave, as an operand."""
    is_on_host = isinstance(value, np.ndarray | np.generic)
    if is_on_host and value.ndim:
        return asarray(value, chosen_dtype(runtime_of(), None))
    return float(value) if is_on_host else value


def is_negative(value: Any) -> Any:
    """As NumPy judges a scale: -0.0 is negative, and NaN is not."""
    if type(value) is float:
        return math.copysign(1, value) < 0 and not math.isnan(value)
    return np.signbit(value) & ~np.isnan(value)


def scale(value: Any, name: str) -> Any:
    value = real(value)
    check(is_negative(value), f"{name} < 0")
    return value


def positive(value: Any, name: str) -> Any:
    """NaN passes, as in NumPy."""
    value = real(value)
    check(value <= 0, f"{name} <= 0")
    return value


def within(value: Any, most: float, name: str) -> Any:
    value = real(value)
    check(np.logical_not((value >= 0) & (value <= most)), f"{name} is not from 0 to {most:g}")
    return value


def low_and_span(low: Any, high: Any, may_fall: bool = False) -> tuple[Any, Any]:
    """Of a uniform distribution."""
    low, high = real(low), real(high)
    if isinstance(low, Array) or isinstance(high, Array):
        low, high = on_device(low), on_device(high)
    with np.errstate(all="ignore"):
        span = high - low
    is_finite = abs(span) <= float(np.finfo(chosen_dtype(runtime_of(), None)).max)
    if holds_anywhere(np.logical_not(is_finite) | (not may_fall and is_negative(span))):
        if not np.all(is_finite):
            raise OverflowError("high - low range exceeds valid bounds")
        raise ValueError("high - low < 0")
    return low, span


def bound(value: Any) -> Any:
    """A Python integer, or an array that holds each whole number exactly."""
    if isinstance(value, list | tuple | range):
        # NumPy would make floats of [1, 2**63].
        values: Any = np.asarray(value)
        value = values if values.dtype.kind in "biu" else np.asarray(value, object)
    if not np.ndim(value):
        return int(value)
    values = value if isinstance(value, Array) else np.asarray(value)
    if values.dtype.kind == "O":
        return np.frompyfunc(int, 1, 1)(values)
    if values.dtype.kind in "iu":
        return values
    return values.astype(INT64) if values.dtype.kind == "b" else np.trunc(real(values))


def start_and_span(low: Any, high: Any, endpoint: bool, dtype: DType) -> tuple[Any, Any]:
    """The least integer and how many there are, modulo 2**64, for what :func:`bound` gave."""
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # These limits are zero or powers of two, so comparing floats with them is exact too.
    beyond = highest + 1
    fits = (high >= lowest) & (high < beyond) if endpoint else (high > lowest) & (high <= beyond)
    fits = fits & (low >= lowest) & (low < beyond)
    # Counted from the least integer of the dtype, the bounds are in order as unsigned numbers.
    first, last = _modular(low, -lowest), _modular(high, -lowest - (not endpoint))
    if holds_anywhere(np.logical_not(fits) | (first > last)):
        check(low > high if endpoint else low >= high, "low > high" if endpoint else "low >= high")
        raise ValueError(f"the range is out of bounds for {dtype}")
    return _modular(low, 0), np.add(np.subtract(last, first), np.uint64(1))


def _modular(value: Any, shift: int) -> Any:
    """``value + shift`` modulo 2**64."""
    if type(value) is int:
        return np.uint64((value + shift) % 2**64)
    if value.dtype.kind == "O":
        value = value % 2**64
    elif value.dtype.kind == "f":
        size = np.where(abs(value) < 2.0**64, abs(value), 0).astype(UINT64)
        value = np.where(value < 0, -size, size)
    return value.astype(UINT64) + np.uint64(shift % 2**64)


def probabilities(p: Any, count: int, least_above_zero: int) -> Array:
    """NumPy allows their sum an error of the square root of their dtype's precision."""
    own = getattr(p, "dtype", FLOAT64)
    p = real(p)
    if np.shape(p) != (count,):
        raise ValueError(f"p needs {count} probabilities, and has shape {np.shape(p)}")
    tolerance = math.sqrt(np.finfo(own if own.kind == "f" else p.dtype).eps)
    check(
        (p < 0).any() | ~(abs(p.sum() - 1) <= tolerance),
        "probabilities must be non-negative and sum to 1",
    )
    if least_above_zero:
        check((p > 0).sum() < least_above_zero, "too few probabilities are not zero")
    return on_device(p)  # type: ignore[no-any-return]
