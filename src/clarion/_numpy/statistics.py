"""Ranges, weighted means and correlations."""

import math
from typing import Any

from clarion._core.callsite import warn
from clarion._core.dtypes import FLOAT64
from clarion._core.layout import Axes
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import as_axes, promoted
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, full, inexact, zeros
from clarion._numpy.joining import concatenate
from clarion._numpy.manipulation import moveaxis
from clarion._numpy.ndarray import Array
from clarion._numpy.splitting import atleast_2d, diagonal


def ptp(a: Any, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The range from peak to peak: the maximum minus the minimum."""
    x = asarray(a)
    least = x.min(axis, keepdims=keepdims)
    # As in NumPy, the maximum is stored in `out` first, so a wider `out` widens the result.
    return ew.subtract(x.max(axis, out, keepdims), least, out)


def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean. ``weights`` has the shape of the array, or that of its ``axis``."""
    x = asarray(a)
    axes = as_axes(axis, x.ndim)
    if weights is None:
        result = x.mean(axes, keepdims=keepdims)
        count = x.size / result.size
        if not returned:
            return result
        return result, scalar_if_0d(full(result.shape, count, result.dtype, device=x.device))
    w = asarray(weights, device=x.device)
    if w.shape != x.shape:
        if axis is None:
            raise TypeError(f"weights of shape {w.shape} need an axis of the shape {x.shape}")
        if w.shape != tuple(x.shape[each] for each in axes):
            raise ValueError(
                f"weights of shape {w.shape} do not suit axis {axis} of shape {x.shape}"
            )
        w = moveaxis(w[(..., *[None] * (x.ndim - w.ndim))], range(w.ndim), axes)
    dtype = promoted(x._storage.runtime, inexact(x), w.dtype)
    total = w.sum(axis, dtype, keepdims=keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    result = (x.astype(dtype) * w).sum(axis, keepdims=keepdims) / total
    return (result, total + zeros(result.shape, dtype, device=x.device)) if returned else result


def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Array:
    """The covariance matrix. Each row is a variable, or each column if ``rowvar`` is false."""
    parts = as_arrays(m) if y is None else as_arrays(m, y)
    if max(each.ndim for each in parts) > 2:
        raise ValueError(f"cov takes at most two dimensions, not {[each.shape for each in parts]}")
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be an integer, not {ddof}")
    dtype = promoted(parts[0]._storage.runtime, FLOAT64, *(each.dtype for each in parts))
    first, *others = (each.astype(dtype, copy=False) for each in parts)
    data = atleast_2d(first if rowvar else first.T)
    if not len(data):
        return zeros((0, 0), device=data.device)
    for other in map(atleast_2d, others):
        # In NumPy a `y` of one row is one variable, whatever `rowvar` says.
        data = concatenate([data, other if rowvar or len(other) == 1 else other.T])
    count = data.shape[1] - (int(not bias) if ddof is None else int(ddof))
    if count <= 0:
        warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
    centred = data - data.mean(1, keepdims=True)
    result: Array = centred @ centred.T.conj() * (1 / count if count > 0 else math.inf)
    return result.squeeze()


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Array:
    """The matrix of Pearson's correlation coefficients. The arguments are as for :func:`cov`."""
    covariances = cov(x, y, rowvar)
    if not covariances.ndim:
        return covariances / covariances
    deviations = ew.sqrt(diagonal(covariances).real)
    result = covariances / deviations[:, None] / deviations
    result.real = result.real.clip(-1, 1)
    if result.dtype.kind == "c":
        result.imag = result.imag.clip(-1, 1)
    return result
