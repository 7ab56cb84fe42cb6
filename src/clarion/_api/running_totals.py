"""Running sums and products."""

from typing import Any

from numpy.typing import DTypeLike

from clarion._api.creation import asarray, full
from clarion._api.joining import concatenate
from clarion._array import ordering
from clarion._array.accumulation import accumulate
from clarion._array.array import Array


def cumsum(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running sums along an axis, or of the flattened array."""
    return accumulate("add", asarray(a), axis, dtype, out)


def cumprod(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running products along an axis, or of the flattened array."""
    return accumulate("multiply", asarray(a), axis, dtype, out)


def _cumulative(name: str, x: Array, axis: int | None, dtype: Any, has_initial: bool) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis")
    x, axis = ordering.along(x, axis)
    result = accumulate(name, x, axis, dtype, None)
    if not has_initial:
        return result
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return concatenate(
        [full(shape, name == "multiply", result.dtype, device=x.device), result], axis
    )


def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sums along an axis, after a zero if ``include_initial``."""
    return _cumulative("add", asarray(x), axis, dtype, include_initial)


def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running products along an axis, after a one if ``include_initial``."""
    return _cumulative("multiply", asarray(x), axis, dtype, include_initial)
