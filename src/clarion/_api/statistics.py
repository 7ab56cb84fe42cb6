"""Ranges, weighted means and correlations."""

from typing import Any

from clarion._api import elementwise as ew
from clarion._api.creation import asarray, full, inexact, together, zeros
from clarion._api.joining import concatenate
from clarion._api.manipulation import moveaxis
from clarion._api.splitting import atleast_2d, diagonal
from clarion._array.arguments import Axes, as_axes, promoted
from clarion._array.array import Array
from clarion._array.views import scalar_if_0d
from clarion._core.dtypes import FLOAT64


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
        return (result, scalar_if_0d(total)) if returned else result
    w, axes = asarray(weights, device=x.device), as_axes(axis, x.ndim)
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[each] for each in axes):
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
    """The covariances of variables, which are rows unless ``rowvar`` is false."""
    parts = together(m) if y is None else together(m, y)
    if max(each.ndim for each in parts) > 2:
        raise ValueError(f"cov takes at most two dimensions, not {[each.shape for each in parts]}")
    data = concatenate([atleast_2d(x if rowvar else x.T) for x in parts])
    data = data.astype(promoted(data._storage.runtime, data.dtype, FLOAT64))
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
