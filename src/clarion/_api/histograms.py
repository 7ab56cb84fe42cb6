"""Counting elements into bins."""

import math
import operator
from typing import Any

import numpy as np

from clarion._api.creation import asarray, chosen_dtype, inexact, zeros
from clarion._api.joining import diff
from clarion._api.ranges import linspace
from clarion._api.sorting import searchsorted, sort
from clarion._array.array import Array
from clarion._array.routines import counting, moves
from clarion._array.routines.basics import positions
from clarion._core.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from clarion._core.errors import Unsupported

_WEIGHTS_PER_PLACE = 128


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each whole number occurs, or the sum of its weights."""
    numbers, minlength = asarray(x), operator.index(minlength)
    if numbers.dtype.kind not in "biu" and numbers.size:
        raise TypeError(f"bincount takes integers, not {numbers.dtype}")
    if np.iscomplexobj(weights):
        raise TypeError("bincount takes real weights, not complex ones")
    numbers = numbers.astype(INT64, copy=False)
    # One read finds both: without its sign, a negative number is above all the others.
    highest = int(numbers.view(UINT64).max()) if numbers.size else -1
    if numbers.ndim != 1 or minlength < 0 or highest >= 1 << 63:
        raise ValueError("bincount takes a vector and a minlength with no negative number")
    return _totals(numbers, weights, max(highest + 1, minlength), FLOAT64)


def _totals(bins: Array, weights: Any, count: int, dtype: DType) -> Array:
    if weights is None and 0 < count <= counting.MOST_TALLIED >= bins.size:
        return counting.tally(bins, count)
    if weights is None:
        return diff(searchsorted(sort(bins), positions(bins, count + 1)))
    values = asarray(weights, chosen_dtype(bins._storage.runtime, None, dtype), device=bins.device)
    if values.shape != bins.shape:
        raise ValueError(f"weights of shape {values.shape} do not suit the shape {bins.shape}")
    # On a GPU one work-item adds all that goes to a place, so a full bin gets several places.
    is_gpu = bins._storage.runtime.target.schedule == "gpu"
    parts = max(bins.size // (max(count, 1) * _WEIGHTS_PER_PLACE), 1) if is_gpu else 1
    totals = zeros(parts * count, values.dtype, device=bins.device)
    places = bins if parts == 1 else positions(bins, bins.size) % parts * count + bins
    if values.dtype is FLOAT16:
        np.add.at(totals, places, values)
    else:
        # The places are known to be in range.
        moves.fold_at("add", moves.Selection(totals, bins.shape, places), values)
    return totals if parts == 1 else totals.reshape(parts, count).sum(0, values.dtype)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, Array]:
    """The count in each bin, and the edges. The last bin includes its right edge."""
    if isinstance(bins, str):
        raise Unsupported(f"histogram has no rule {bins!r} on the device")
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError(
            f"weights of shape {np.shape(weights)} do not suit the shape {np.shape(a)}"
        )
    x = asarray(a).ravel()
    if np.ndim(bins):
        edges = asarray(bins, device=x.device)
        if edges.ndim != 1 or (edges[1:] < edges[:-1]).any():
            raise ValueError("bins must be a vector that increases monotonically")
    else:
        limits = (
            (x.min(), x.max()) if range is None and x.size else (0, 1) if range is None else range
        )
        low, high = map(float, limits)
        if (bins := operator.index(bins)) < 1 or not (math.isfinite(high - low) and low <= high):
            raise ValueError(f"there cannot be {bins} bins over the range [{low}, {high}]")
        # NumPy computes the edges in the dtype of limits that come from the data.
        number = inexact(x).type if range is None and x.size else float
        first, last = number(low) - 0.5 * (low == high), number(high) + 0.5 * (low == high)
        edges = linspace(first, last, bins + 1, dtype=inexact(x), device=x.device)
    counts = _binned(x, edges, weights)
    return (counts / diff(edges) / counts.sum() if density else counts), edges


def _binned(x: Array, edges: Array, weights: Any) -> Array:
    is_real = x.dtype is edges.dtype and x.dtype in (FLOAT32, FLOAT64)
    if weights is None and is_real and 1 < edges.size <= counting.MOST_TALLIED >= x.size:
        return counting.tally(x, edges.size - 1, edges)
    # There is a bin on either side for what lies outside.
    found = searchsorted(edges, x, "right") - (x == edges[-1])
    given = None if weights is None else asarray(weights, device=x.device).ravel()
    dtype = INT64 if given is None else given.dtype
    return _totals(found, given, edges.size + 1, dtype)[1:-1].copy()
