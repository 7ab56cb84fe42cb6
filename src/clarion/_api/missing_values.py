"""Passing over NaN, or replacing it."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._api.creation import asarray, inexact
from clarion._api.elementwise import isnan, sqrt, where
from clarion._array.arguments import Axes
from clarion._array.array import Array
from clarion._array.reductions import deliver
from clarion._array.views import scalar_if_0d
from clarion._core.errors import Unsupported


def _replaced(x: Array, value: float) -> Array:
    return where(isnan(x), value, x) if x.dtype.kind in "fc" else x


def nansum(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The sum, with NaN as zero."""
    return _replaced(asarray(a), 0).sum(axis, dtype, out, keepdims)


def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The product, with NaN as one."""
    return _replaced(asarray(a), 1).prod(axis, dtype, out, keepdims)


def nancumsum(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Any:
    """The running sums, with NaN as zero."""
    return _replaced(asarray(a), 0).cumsum(axis, dtype, out)


def _extreme(name: str, x: Array, axis: Axes, out: Array | None, keepdims: bool) -> Array:
    result: Array = getattr(_replaced(x, math.inf if name == "min" else -math.inf), name)(
        axis, keepdims=keepdims
    )
    if x.dtype.kind in "fc":
        result = where(isnan(x).all(axis, keepdims=keepdims), math.nan, result)
    return deliver(scalar_if_0d(result), out)


def nanmin(a: Any, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The least element that is not NaN, or NaN if all are."""
    return _extreme("min", asarray(a), axis, out, keepdims)


def nanmax(a: Any, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The greatest element that is not NaN, or NaN if all are."""
    return _extreme("max", asarray(a), axis, out, keepdims)


def _with_a_number(x: Array, axis: int | None, value: float) -> Array:
    if x.size and isnan(x).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return _replaced(x, value)


def nanargmin(
    a: Any, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the least element that is not NaN."""
    return _with_a_number(asarray(a), axis, math.inf).argmin(axis, out, keepdims=keepdims)


def nanargmax(
    a: Any, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the greatest element that is not NaN."""
    return _with_a_number(asarray(a), axis, -math.inf).argmax(axis, out, keepdims=keepdims)


def _over(total: Array, count: Array) -> Array:
    """Half precision cannot hold a large count."""
    wide = np.promote_types(total.real.dtype, np.float32)
    return (total / count.astype(wide)).astype(total.dtype, copy=False)


def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The mean of the elements that are not NaN."""
    x = asarray(a)
    total = nansum(x, axis, inexact(x) if dtype is None else dtype, keepdims=keepdims)
    return deliver(_over(total, (~isnan(x)).sum(axis, keepdims=keepdims)), out)


def nanvar(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The variance of the elements that are not NaN."""
    x = asarray(a)
    if x.dtype.kind not in "fc":
        return x.var(axis, dtype, out, ddof, keepdims)
    deviations = where(isnan(x), 0, x - nanmean(x, axis, dtype, keepdims=True))
    total = (deviations * deviations.conj()).real.sum(axis, dtype, keepdims=keepdims)
    count = (~isnan(x)).sum(axis, keepdims=keepdims) - ddof
    result = where(count > 0, _over(total, count), math.nan)
    return deliver(scalar_if_0d(result), out)


def nanstd(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The standard deviation of the elements that are not NaN."""
    return deliver(sqrt(nanvar(a, axis, dtype, None, ddof, keepdims)), out)


def nan_to_num(
    x: Any,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """With numbers for NaN and the infinities: by default, zero and the largest there are."""
    if not copy and isinstance(x, np.ndarray):
        raise Unsupported("nan_to_num cannot change a NumPy array from the device")
    array = asarray(x)
    result = array.copy("K") if copy or array._layout.is_scalar else array
    result = result[...] if result._layout.is_scalar else result
    for part in {"f": [result], "c": [result.real, result.imag]}.get(array.dtype.kind, []):
        largest = np.finfo(part.dtype).max
        bounded = where(part == math.inf, largest if posinf is None else posinf, part)
        bounded = where(part == -math.inf, -largest if neginf is None else neginf, bounded)
        part[...] = where(isnan(part), nan, bounded)
    return scalar_if_0d(result)
