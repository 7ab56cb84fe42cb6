"""Medians and quantiles, by sorting."""

import math
from typing import Any

import numpy as np

from clarion._api import elementwise as ew
from clarion._api.creation import asarray, inexact
from clarion._api.joining import concatenate
from clarion._api.manipulation import moveaxis
from clarion._api.sorting import sort
from clarion._array import ordering
from clarion._array.arguments import Axes, as_axes, promoted
from clarion._array.array import Array
from clarion._array.reductions import deliver
from clarion._array.views import scalar_if_0d
from clarion._core.dtypes import FLOAT64, INT64
from clarion._core.errors import Unsupported

_METHODS = ("linear", "lower", "higher", "midpoint", "nearest")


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
    return deliver(scalar_if_0d(result), out)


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
        dtype = promoted(x._storage.runtime, x.dtype, given, 0.5)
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
