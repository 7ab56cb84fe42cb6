"""Running sums and products."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._numpy import reductions
from clarion._numpy.arguments import along
from clarion._numpy.copies import deliver
from clarion._numpy.creation import asarray, full
from clarion._numpy.dispatch import as_method
from clarion._numpy.joining import concatenate
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.routines import scans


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
    x, axis = along(x, axis)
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


def accumulate(name: str, x: Array, axis: int | None, dtype: Any, out: Array | None) -> Array:
    """Scan with the ufunc of this name. An axis of None means the flattened array."""
    x, axis = along(x, reductions.one_axis(axis))
    dtype = reductions.dtype_for(x, dtype, out)
    is_widened = dtype is not None or name in ("add", "multiply")
    working = reductions.accumulator(x, dtype) if is_widened else x.dtype
    return deliver(scans.scan(name, x, axis, working), out)


add_methods(
    cumsum=as_method(np.cumsum),
    cumprod=as_method(np.cumprod),
)
