"""Counting elements into bins."""

import math
import operator
from typing import Any

import numpy as np

from clarion._core.callsite import warn
from clarion._core.dtypes import BOOL, FLOAT64, INT64, UINT8, UINT64, DType
from clarion._core.errors import Unsupported
from clarion._numpy.arguments import promoted
from clarion._numpy.array import Array
from clarion._numpy.creation import asarray, chosen_dtype, zeros
from clarion._numpy.joining import diff
from clarion._numpy.ranges import linspace
from clarion._numpy.recording import positions, where
from clarion._numpy.reductions import widened
from clarion._numpy.routines import counting, moves
from clarion._numpy.sorting import searchsorted, sort

_WEIGHTS_PER_PLACE = 128


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each whole number occurs, or the sum of its weights."""
    numbers, minlength = asarray(x), operator.index(minlength)
    if numbers.dtype.kind not in "biu" and (numbers.size or hasattr(x, "dtype")):
        raise TypeError(f"bincount takes integers, not {numbers.dtype}")
    if np.iscomplexobj(weights):
        raise TypeError("bincount takes real weights, not complex ones")
    numbers = numbers.astype(INT64, copy=False)
    # One read finds both: without its sign, a negative number is above all the others.
    highest = int(numbers.view(UINT64).max()) if numbers.size else -1
    if numbers.ndim != 1 or minlength < 0 or highest >= 1 << 63:
        raise ValueError("bincount takes a vector and a minlength with no negative number")
    if not numbers.size:
        return zeros(minlength, INT64, device=numbers.device)
    if weights is not None:
        weights = asarray(
            weights, chosen_dtype(numbers._storage.runtime, None), device=numbers.device
        )
    return _totals(numbers, weights, max(highest + 1, minlength))


def _totals(bins: Array, values: Array | None, count: int) -> Array:
    if values is None and 0 < count <= counting.MOST_TALLIED >= bins.size:
        return counting.tally(bins, count)
    if values is None:
        return diff(searchsorted(sort(bins), positions(bins, count + 1)))
    if values.shape != bins.shape:
        raise ValueError(f"weights of shape {values.shape} do not suit the shape {bins.shape}")
    if count and (weighed := counting.weigh(bins, values, count)) is not None:
        return weighed
    # On a GPU one work-item adds all that goes to a place, so a full bin gets several places.
    is_gpu = bins._storage.runtime.target.schedule == "gpu"
    parts = max(bins.size // (max(count, 1) * _WEIGHTS_PER_PLACE), 1) if is_gpu else 1
    totals = zeros(parts * count, values.dtype, device=bins.device)
    places = bins if parts == 1 else positions(bins, bins.size) % parts * count + bins
    # The places are known to be in range.
    moves.fold_at("add", moves.at_places(totals, places), values)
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
    if x.dtype.kind == "c":
        raise Unsupported("histogram takes real numbers on the device")
    if x.dtype is BOOL:
        warn("Converting input from bool to uint8", RuntimeWarning)
        x = x.astype(UINT8)
    weights = None if weights is None else asarray(weights, device=x.device).ravel()
    if np.ndim(bins):
        if weights is not None and weights.dtype is BOOL and x.size:
            raise TypeError("weights of bool cannot be summed over given edges")
        edges = _given_edges(asarray(bins, device=x.device))
        counts = _binned(x, edges, weights)
    else:
        if (bins := operator.index(bins)) < 1:
            raise ValueError(f"the number of bins must be positive, not {bins}")
        first, last = _limits(x, range)
        edges = _even_edges(x, first, last, bins)
        # The ends of the edges may be roundings of the limits, and it is the limits that count.
        working = promoted(x._storage.runtime, first, last, 1.0)
        is_rounded = not np.can_cast(edges.dtype, working) or (
            x.dtype.kind != "f"
            and max(abs(float(first)), abs(float(last))) >= _exact_limit(working)
        )
        is_inside = (x >= first) & (x <= last) if is_rounded and range is not None else None
        counts = _binned(x, edges, weights, is_inside)
    if density:
        counts = counts / diff(edges).astype(chosen_dtype(x._storage.runtime, None)) / counts.sum()
    return counts, edges


def _exact_limit(dtype: DType) -> float:
    """Below this, a float of the dtype holds every integer."""
    return 2 / float(np.finfo(dtype).eps)


def _given_edges(edges: Array) -> Array:
    if edges.ndim == 1 and (edges[1:] >= edges[:-1]).all():
        return edges
    if edges.ndim != 1 or (edges[1:] < edges[:-1]).any():
        raise ValueError("bins must be a vector that increases monotonically")
    raise Unsupported("histogram takes no edge that is NaN on the device")


def _limits(x: Array, given: Any) -> tuple[Any, Any]:
    """The range on the host. Each limit keeps its type, which has a say in that of the edges."""
    limits = given if given is not None else (x.min(), x.max()) if x.size else (0, 1)
    first, last = (each.get()[()] if isinstance(each, Array) else each for each in limits)
    if not (math.isfinite(first) and math.isfinite(last) and first <= last):
        raise ValueError(f"the range [{first}, {last}] is not finite and increasing")
    return (first - 0.5, last + 0.5) if first == last else (first, last)


def _even_edges(x: Array, first: Any, last: Any, bins: int) -> Array:
    runtime = x._storage.runtime
    dtype = promoted(runtime, first, last, x.dtype, 1.0)
    edges: Array = linspace(first, last, bins + 1, dtype=dtype, device=x.device)
    # Only edges that are near a dtype's limits are checked, since that waits for the device.
    info = np.finfo(min(dtype, promoted(runtime, first, last, 1.0), key=lambda each: each.itemsize))
    size, width = max(abs(float(first)), abs(float(last))), (float(last) - float(first)) / bins
    is_roomy = size < float(info.max) / 4 and width > max(
        8 * size * float(info.eps), float(info.tiny)
    )
    if not (is_roomy or (edges[1:] > edges[:-1]).all()):
        raise ValueError(
            f"Too many bins for data range: {info.dtype} has no {bins} bins from {first} to {last}"
        )
    return edges


def _binned(x: Array, edges: Array, weights: Array | None, is_inside: Array | None = None) -> Array:
    """``is_inside`` says which elements count, if the first and last edges do not."""
    runtime, bins = x._storage.runtime, edges.size - 1
    if bins < 1:
        return zeros(0, INT64 if weights is None else weights.dtype, device=x.device)
    dtype = promoted(runtime, x.dtype, edges.dtype)
    x, edges = (widened(each.astype(dtype, copy=False)) for each in (x, edges))
    is_plain = is_inside is None and dtype.kind == "f"
    if is_plain and weights is None and bins < counting.MOST_TALLIED >= x.size:
        return counting.tally(x, bins, edges)
    if is_plain and weights is not None:
        weighed = counting.weigh(x, _summable(weights), bins, edges)
        if weighed is not None:
            return weighed.astype(weights.dtype, copy=False)
    # There is a bin on either side for what lies outside.
    found = searchsorted(edges, x, "right")
    if is_inside is None:
        found = found - (x == edges[-1])
    else:
        found = where(is_inside, found.clip(1, bins), 0)
    if weights is None:
        return _totals(found, None, bins + 2)[1:-1].copy()
    return _totals(found, _summable(weights), bins + 2)[1:-1].astype(weights.dtype)


def _summable(weights: Array) -> Array:
    """NumPy sums weights in double precision, and then rounds."""
    if weights.dtype.kind in "iu":
        return weights
    return weights.astype(promoted(weights._storage.runtime, weights.dtype, FLOAT64), copy=False)
