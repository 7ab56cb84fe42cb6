"""Running sums, products and extremes, in the dtype in which NumPy accumulates them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clarion._array import ordering, reductions
from clarion._array.routines import scans

if TYPE_CHECKING:
    from clarion._array.array import Array


def accumulate(name: str, x: Array, axis: int | None, dtype: Any, out: Array | None) -> Array:
    """``name`` is the ufunc's. An axis of None means the flattened array."""
    x, axis = ordering.along(x, reductions.one_axis(axis))
    dtype = reductions.dtype_for(x, dtype, out)
    is_widened = dtype is not None or name in ("add", "multiply")
    working = reductions.accumulator(x, dtype) if is_widened else x.dtype
    return reductions.deliver(scans.scan(name, x, axis, working), out)
