"""Medians and quantiles, by sorting."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import FLOAT64, INT64, DType, unsigned
from clarion._core.errors import Unsupported
from clarion._core.layout import Axes
from clarion._numpy import elementwise as ew
from clarion._numpy.advanced_indexing import take_along
from clarion._numpy.arguments import as_axes, is_weak, promoted
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import asarray, chosen_dtype, empty, inexact
from clarion._numpy.joining import concatenate
from clarion._numpy.manipulation import moveaxis
from clarion._numpy.ndarray import Array
from clarion._numpy.reductions import widened
from clarion._numpy.sorting import sort

_ROUNDINGS: dict[str, Any] = {"lower": np.floor, "higher": np.ceil, "nearest": np.round}
_METHODS = ("linear", "midpoint", *_ROUNDINGS)
_MOST_COUNTED_IN_FLOAT32 = 1 << 12


def _sorted_rows(x: Array, axis: Axes, keepdims: bool) -> tuple[Array, tuple[int, ...]]:
    """Merge these axes into a last one and sort it. Also return the shape of the reduction."""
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
    """Shape and deliver a result. A row with a NaN, which sorts last, gives NaN."""
    if rows.dtype.kind == "f":
        result = ew.where(ew.isnan(rows[..., -1]), rows[..., -1], result)
    result = result.reshape(shape)
    return deliver(scalar_if_0d(result), out)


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
    # As in NumPy, the dtype of `out` affects that of the sum.
    into = None if out is None else empty(rows.shape[:-1], out.dtype, device=rows.device)
    middle = rows[..., (count - 1) // 2 : count // 2 + 1].mean(-1, out=into)
    return _finished(middle, rows, shape, out)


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
    low, high = moveaxis(take_along(rows, middle, rows.ndim - 1), -1, 0)
    low, high = (widened(each.astype(inexact(rows))) for each in (low, high))
    result = ew.where(low == high, low, (low + high) / 2).astype(inexact(rows)).reshape(shape)
    return deliver(scalar_if_0d(result), out)


def _shares(x: Array, q: Any, method: str) -> NDArray[Any]:
    if method not in _METHODS:
        raise Unsupported(f"quantile has no method {method!r} on the device")
    if x.dtype.kind == "c":
        raise TypeError(f"quantiles are of real numbers, not of {x.dtype}")
    if (shares := np.asarray(q)).dtype.kind not in "biuf":
        raise Unsupported(f"quantile takes no q of {shares.dtype} on the device")
    if shares.ndim > 2 or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"q must be a number or a vector in the range [0, 1], not {q}")
    return shares


def quantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which the fractions ``q`` of the elements lie. ``q`` is from 0 to 1."""
    shares = _shares(x := asarray(a), q, method)
    rows, shape = _sorted_rows(x, axis, keepdims)
    by_rank, last = moveaxis(rows, -1, 0), rows.shape[-1] - 1
    # As in NumPy, the places are computed in the dtype of q.
    places = last * shares.ravel()
    if method == "midpoint":
        places = 0.5 * (np.floor(places) + np.ceil(places))
    if not np.isfinite(places).all():
        raise ValueError(f"a q of {shares.dtype} cannot count {last + 1} elements")
    if method in _ROUNDINGS or places.dtype.kind != "f":
        ranks = _ROUNDINGS.get(method, np.floor)(places).astype(INT64)
        result = by_rank[np.minimum(ranks, last)]
    else:
        dtype = promoted(x._storage.runtime, x.dtype, 0.5 if is_weak(q) else places.dtype)
        if isinstance(out, Array) and not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TypeError(f"quantiles of {dtype} cannot be cast to an out of {out.dtype}")
        result = _interpolated(by_rank, places, dtype)
    return _finished(result, rows, shares.shape + shape, out)


def _interpolated(by_rank: Array, places: NDArray[Any], dtype: DType) -> Array:
    """Interpolate at fractional indices along the first axis, from the nearer neighbour."""
    below, last = np.floor(places), len(by_rank) - 1
    low, high = (
        by_rank[np.where(places >= last, last, each.astype(INT64))] for each in (below, below + 1)
    )
    parts = (places - below).reshape(-1, *[1] * (by_rank.ndim - 1))
    shares = asarray(np.where(parts < 0.5, parts, parts - 1), dtype, device=by_rank.device)
    return _between(low, high, shares)


def _between(low: Array, high: Array, shares: Array) -> Array:
    """Interpolate: a share of the gap on from ``low``, or a negative share back from ``high``."""
    dtype = shares.dtype
    # NumPy subtracts in the data's dtype. That is its rounding, but it must not overflow.
    gap = high - low
    low, high = low.astype(dtype), high.astype(dtype)
    if gap.dtype.kind == "f":
        gap = ew.where(ew.isinf(gap), high - low, gap)
    else:
        gap = gap.astype(unsigned(gap.dtype)).astype(dtype)
    return ew.where(ew.signbit(shares), high, low) + gap * shares


def percentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which ``q`` percent of the elements lie."""
    return quantile(a, _hundredths(q), axis, out, overwrite_input, method, keepdims)


def _hundredths(q: Any) -> Any:
    return q / 100 if is_weak(q) else np.asarray(q) / 100


def nanquantile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The quantiles of the elements that are not NaN."""
    shares = _shares(x := asarray(a), q, method)
    if x.dtype.kind != "f" and shares.ndim < 2:
        return quantile(x, q, axis, out, overwrite_input, method, keepdims)
    if shares.ndim > 1 or (shares.dtype.kind == "f" and shares.dtype is not FLOAT64):
        raise Unsupported("nanquantile takes a number or a vector of float64 on the device")
    (rows, shape), runtime = _sorted_rows(x, axis, keepdims), x._storage.runtime
    if not runtime.fp64 and rows.shape[-1] > _MOST_COUNTED_IN_FLOAT32:
        raise Unsupported("the places of these quantiles need float64")
    # Each row has its own last number, so the places are computed on the device.
    last = ew.maximum((~ew.isnan(rows)).sum(-1, keepdims=True) - 1, 0)
    places = last * asarray(shares.ravel(), chosen_dtype(runtime, None), device=x.device)
    if method == "midpoint":
        places = 0.5 * (ew.floor(places) + ew.ceil(places))

    def at(ranks: Any) -> Array:
        return take_along(rows, ew.minimum(ranks.astype(INT64), last), rows.ndim - 1)

    if method in _ROUNDINGS or (shares.dtype.kind != "f" and method == "linear"):
        result = at(_ROUNDINGS.get(method, np.floor)(places))
    else:
        parts = places - (below := ew.floor(places))
        dtype = promoted(runtime, x.dtype, 0.5 if is_weak(q) else FLOAT64)
        parts = ew.where(parts < 0.5, parts, parts - 1).astype(dtype)
        result = _between(at(below), at(below + 1), parts)
    return deliver(scalar_if_0d(moveaxis(result, -1, 0).copy().reshape(shares.shape + shape)), out)


def nanpercentile(
    a: Any,
    q: Any,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The percentiles of the elements that are not NaN."""
    return nanquantile(a, _hundredths(q), axis, out, overwrite_input, method, keepdims)
