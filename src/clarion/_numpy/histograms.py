"""Counting elements into bins."""

import math
import operator
from typing import Any

import numpy as np

from clarion._core.callsite import warn
from clarion._core.dtypes import BOOL, FLOAT64, INT64, UINT8, UINT64, DType
from clarion._core.errors import Unsupported
from clarion._numpy.arguments import promoted
from clarion._numpy.creation import as_arrays, asarray, chosen_dtype, zeros
from clarion._numpy.joining import diff
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import linspace
from clarion._numpy.recording import positions, where
from clarion._numpy.reductions import widened
from clarion._numpy.routines import counting, moves
from clarion._numpy.sorting import searchsorted, sort
from clarion._numpy.splitting import atleast_2d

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
        bins, (first, last) = _bin_count(bins), _limits(x, range)
        edges = _even_edges(x, bins, first, last)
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


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Array:
    """The edges that :func:`histogram` would use."""
    if isinstance(bins, str) or (x := asarray(a).ravel()).dtype.kind in "bc":
        raise Unsupported("on the device, edges are given or counted, and are for real numbers")
    if np.ndim(bins):
        return _given_edges(asarray(bins, device=x.device))
    return _even_edges(x, _bin_count(bins), *_limits(x, range))


def _bin_count(bins: Any) -> int:
    if (count := operator.index(bins)) < 1:
        raise ValueError(f"the number of bins must be positive, not {count}")
    return count


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, list[Array]]:
    """The count in each cell of a grid, as floats, and the edges along each of its axes.

    ``sample`` has a row for each point, or is a sequence with a vector for each coordinate.
    """
    is_table = len(getattr(sample, "shape", ())) == 2
    coordinates = asarray(sample).T if is_table else atleast_2d(sample)
    if coordinates.ndim != 2 or not len(coordinates) or coordinates.dtype.kind in "bc":
        raise Unsupported("histogramdd takes a table of real numbers on the device")
    ndim, runtime = len(coordinates), coordinates._storage.runtime
    each_bins = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * ndim
    ranges = [None] * ndim if range is None else range
    if not len(each_bins) == len(ranges) == ndim:
        raise ValueError(f"bins and range need an entry for each of {ndim} coordinates")
    all_edges, cells = [], zeros((), INT64, device=coordinates.device)
    for x, own, limits in zip(coordinates, each_bins, ranges):
        if np.ndim(own):
            edges = _given_edges(asarray(own, device=x.device))
        else:
            edges = linspace(*_limits(x, limits), _bin_count(own) + 1, device=x.device)
        if not edges.size:
            raise ValueError("bins must have at least one edge")
        # There is a bin on either side for what lies outside.
        cells = cells * (edges.size + 1) + searchsorted(edges, x, "right") - (x == edges[-1])
        all_edges.append(edges)
    shape, wide = [each.size + 1 for each in all_edges], chosen_dtype(runtime, None)
    if weights is not None:
        weights = asarray(weights, device=cells.device).astype(wide, casting="same_kind")
    totals = _totals(cells, weights, math.prod(shape)).reshape(shape)
    counts = totals[(slice(1, -1),) * ndim].astype(wide, "C")
    if density:
        total = counts.sum()
        for axis, edges in enumerate(all_edges):
            counts = counts / diff(edges)[(..., *[None] * (ndim - 1 - axis))]
        counts = counts / total
    return counts, all_edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    """The counts of points ``(x, y)`` on a grid, and the edges along each axis."""
    first, second = as_arrays(x, y)
    if len(first) != len(second):
        raise ValueError(f"x and y must have the same length, not {len(first)} and {len(second)}")
    if (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) not in (1, 2):
        bins = [asarray(bins, device=first.device)] * 2
    counts, edges = histogramdd([first, second], bins, range, density, weights)
    return counts, edges[0], edges[1]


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


def _even_edges(x: Array, bins: int, first: Any, last: Any) -> Array:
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
