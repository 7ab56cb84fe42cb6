"""Running totals, order statistics, histograms and correlations."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._api import elementwise as ew
from clarion._api.creation import asarray, chosen_dtype, full, together, zeros
from clarion._api.joining import concatenate, diff
from clarion._api.manipulation import moveaxis
from clarion._api.ranges import linspace
from clarion._api.sorting import searchsorted, sort
from clarion._api.splitting import atleast_2d, diagonal
from clarion._array import ordering
from clarion._array.arguments import Axes, as_axes
from clarion._array.array import Array
from clarion._array.reductions import deliver
from clarion._array.routines import counting
from clarion._array.routines.basics import positions
from clarion._core.dtypes import FLOAT32, FLOAT64, INT64, DType
from clarion._core.errors import Unsupported

_METHODS = ("linear", "lower", "higher", "midpoint", "nearest")


def inexact(x: Array) -> DType:
    """The dtype of the mean of an array."""
    return x.dtype if x.dtype.kind in "fc" else chosen_dtype(x._storage.runtime, None)


def cumsum(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running sums along an axis, or of the flattened array."""
    return ordering.cumulative("add", asarray(a), axis, dtype, out)


def cumprod(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running products along an axis, or of the flattened array."""
    return ordering.cumulative("multiply", asarray(a), axis, dtype, out)


def _cumulative(name: str, x: Array, axis: int | None, dtype: Any, has_initial: bool) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis")
    x, axis = ordering.along(x, axis)
    result = ordering.cumulative(name, x, axis, dtype, None)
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


def ptp(a: Any, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    x = asarray(a)
    return ew.subtract(x.max(axis, keepdims=keepdims), x.min(axis, keepdims=keepdims), out)


def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean, with weights of the array's shape or of that of its ``axis``."""
    x = asarray(a)
    if weights is None:
        result = x.mean(axis, keepdims=keepdims)
        total = full(result.shape, x.size / max(result.size, 1), result.dtype, device=x.device)
        return (result, total if total.ndim else total[()]) if returned else result
    w, axes = asarray(weights, device=x.device), as_axes(axis, x.ndim)
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[each] for each in axes):
            raise ValueError(
                f"weights of shape {w.shape} do not suit axis {axis} of shape {x.shape}"
            )
        w = moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], range(w.ndim), axes)
    dtype = chosen_dtype(x._storage.runtime, None, np.result_type(inexact(x), w.dtype))
    total = w.sum(axis, dtype, keepdims=keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    result = (x.astype(dtype) * w).sum(axis, keepdims=keepdims) / total
    return (result, total + zeros(result.shape, dtype, device=x.device)) if returned else result


def _sorted_rows(x: Array, axis: Axes, keepdims: bool) -> tuple[Array, tuple[int, ...]]:
    """With these axes joined into the last, and the shape that reducing them gives."""
    axes = as_axes(axis, x.ndim)
    kept = [extent for each, extent in enumerate(x.shape) if each not in axes]
    rows = moveaxis(x, axes, range(-len(axes), 0)).reshape(
        *kept, math.prod(x.shape[n] for n in axes)
    )
    if not rows.shape[-1] or x.dtype.kind == "c":
        raise Unsupported(f"there is no order among {rows.shape[-1]} elements of {x.dtype}")
    return sort(rows), tuple(
        1 if n in axes else e for n, e in enumerate(x.shape)
    ) if keepdims else tuple(kept)


def _finished(result: Array, rows: Array, shape: tuple[int, ...], out: Array | None) -> Array:
    """A NaN is last in its row, and spoils the row's result."""
    if rows.dtype.kind == "f":
        result = ew.where(ew.isnan(rows[..., -1]), rows[..., -1], result)
    result = result.reshape(shape)
    return deliver(result if shape else result[()], out)


def median(
    a: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle element, or the mean of the middle two."""
    rows, shape = _sorted_rows(asarray(a), axis, keepdims)
    count = rows.shape[-1]
    return _finished(rows[..., (count - 1) // 2 : count // 2 + 1].mean(-1), rows, shape, out)


def nanmedian(
    a: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The median of the elements that are not NaN."""
    rows, shape = _sorted_rows(asarray(a), axis, keepdims)
    counts = (~ew.isnan(rows)).sum(-1, keepdims=True)
    middle = concatenate([ew.maximum(counts - 1, 0) // 2, counts // 2], -1)
    low, high = moveaxis(ordering.take_along(rows, middle, rows.ndim - 1), -1, 0)
    low, high = low.astype(inexact(rows)), high.astype(inexact(rows))
    result = ew.where(low == high, low, (low + high) / 2).reshape(shape)
    return deliver(result if shape else result[()], out)


def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which these shares of the elements lie."""
    if method not in _METHODS:
        raise Unsupported(f"quantile has no method {method!r} on the device")
    x, shares = asarray(a), np.asarray(q, FLOAT64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"quantiles must be in the range [0, 1], not {q}")
    rows, shape = _sorted_rows(x, axis, keepdims)
    places = shares.ravel() * (rows.shape[-1] - 1)
    rounding: Any = {"higher": np.ceil, "nearest": np.round}.get(method, np.floor)
    by_rank = moveaxis(rows, -1, 0)
    result = by_rank[rounding(places).astype(INT64)]
    given = q if type(q) in (int, float) else np.asarray(q).dtype
    if method == "midpoint" or (method == "linear" and np.result_type(given).kind == "f"):
        dtype = chosen_dtype(x._storage.runtime, None, np.result_type(x.dtype, given, 0.5))
        low, high = result.astype(dtype), by_rank[np.ceil(places).astype(INT64)].astype(dtype)
        parts = places % 1 if method == "linear" else np.sign(places % 1) / 2
        t = asarray(parts.reshape(-1, *[1] * (rows.ndim - 1)), dtype, device=x.device)
        result = ew.where(t < 0.5, low + (high - low) * t, high - (high - low) * (1 - t))
    return _finished(result, rows, shares.shape + shape, out)


def percentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """As :func:`quantile`, in hundredths."""
    shares = q / 100 if isinstance(q, int | float) else np.asarray(q) / 100
    return quantile(a, shares, axis, out, overwrite_input, method, keepdims)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """How often each whole number occurs, or the sum of its weights."""
    numbers = asarray(x)
    if numbers.dtype.kind not in "biu" and numbers.size:
        raise TypeError(f"bincount takes integers, not {numbers.dtype}")
    if np.iscomplexobj(weights):
        raise TypeError("bincount takes real weights, not complex ones")
    numbers = numbers.astype(INT64, copy=False)
    if numbers.ndim != 1 or operator.index(minlength) < 0 or (numbers < 0).any():
        raise ValueError("bincount takes a vector and a minlength with no negative number")
    return _totals(
        numbers, weights, max(int(numbers.max()) + 1 if numbers.size else 0, minlength), FLOAT64
    )


def _totals(bins: Array, weights: Any, count: int, dtype: DType) -> Array:
    if weights is None and 0 < count <= counting.MOST_TALLIED >= bins.size:
        return counting.tally(bins, count)
    if weights is None:
        return diff(searchsorted(sort(bins), positions(bins, count + 1)))
    values = asarray(weights, chosen_dtype(bins._storage.runtime, None, dtype), device=bins.device)
    if values.shape != bins.shape:
        raise ValueError(f"weights of shape {values.shape} do not suit the shape {bins.shape}")
    totals = zeros(count, values.dtype, device=bins.device)
    np.add.at(totals, bins, values)
    return totals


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
        if operator.index(bins) < 1 or not (math.isfinite(high - low) and low <= high):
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


def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Array:
    """The covariances of variables, which are rows unless ``rowvar`` is false."""
    parts = together(m) if y is None else together(m, y)
    if max(each.ndim for each in parts) > 2:
        raise ValueError(f"cov takes at most two dimensions, not {[each.shape for each in parts]}")
    data = concatenate([atleast_2d(x if rowvar else x.T) for x in parts])
    data = data.astype(
        chosen_dtype(data._storage.runtime, None, np.result_type(data.dtype, FLOAT64))
    )
    centred = data - data.mean(1, keepdims=True)
    count = max(data.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return (centred @ centred.T.conj() / float(count)).squeeze()


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Array:
    """The correlation coefficients of variables, as for :func:`cov`."""
    covariances = cov(x, y, rowvar)
    if not covariances.ndim:
        return covariances / covariances
    deviations = ew.sqrt(diagonal(covariances).real)
    result = covariances / deviations[:, None] / deviations
    result.real = result.real.clip(-1, 1)
    return result
