"""Reductions that skip NaN, and replacing NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._core.errors import Unsupported
from clarion._core.layout import Axes
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import asarray
from clarion._numpy.elementwise import isnan, positive, where
from clarion._numpy.ndarray import Array
from clarion._numpy.reductions import masked_mean, var_or_std


def _replaced(x: Array, value: complex) -> Array:
    return where(isnan(x), value, x) if x.dtype.kind in "fc" else x


def nansum(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The sum of the elements, treating NaN as zero."""
    return _replaced(asarray(a), 0).sum(axis, dtype, out, keepdims)


def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The product of the elements, treating NaN as one."""
    return _replaced(asarray(a), 1).prod(axis, dtype, out, keepdims)


def nancumsum(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Any:
    """The running sums, treating NaN as zero."""
    return _replaced(asarray(a), 0).cumsum(axis, dtype, out)


def nancumprod(
    a: Any, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Any:
    """The running products, treating NaN as one."""
    return _replaced(asarray(a), 1).cumprod(axis, dtype, out)


def _extreme(name: str, x: Array, axis: Axes, out: Array | None, keepdims: bool) -> Array:
    end = math.inf if name == "min" else -math.inf
    numbers = _replaced(x, complex(end, end) if x.dtype.kind == "c" else end)
    result: Array = getattr(numbers, name)(axis, keepdims=keepdims)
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


def _numbers_in(x: Array, dtype: Any, out: Array | None) -> Array:
    """The mask of the elements that are not NaN. ``dtype`` and ``out`` must be able to hold NaN."""
    for name, given in (("dtype", dtype), ("out", getattr(out, "dtype", None))):
        if given is not None and np.dtype(given).kind not in "fc":
            raise TypeError(f"for an array of {x.dtype}, {name} must be inexact, not {given}")
    return ~isnan(x)


def nanmean(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The mean of the elements that are not NaN."""
    x = asarray(a)
    if x.dtype.kind not in "fc":
        return x.mean(axis, dtype, out, keepdims)
    return masked_mean(x, axis, dtype, out, keepdims, _numbers_in(x, dtype, out))


def _spread(
    name: str, x: Array, axis: Axes, dtype: Any, out: Array | None, ddof: float, keepdims: bool
) -> Array:
    if x.dtype.kind not in "fc":
        return var_or_std(name, x, axis, dtype, out, ddof, keepdims, None)
    mask = _numbers_in(x, dtype, out)
    result = var_or_std(name, x, axis, dtype, out, ddof, keepdims, mask)
    if ddof <= 0:
        return result
    # Where `var` divides by zero degrees of freedom, this gives NaN.
    has_freedom = mask.sum(axis, keepdims=keepdims) > ddof
    return deliver(scalar_if_0d(where(has_freedom, result, math.nan)), out)


def nanvar(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The variance of the elements that are not NaN."""
    return _spread("var", asarray(a), axis, dtype, out, ddof, keepdims)


def nanstd(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The standard deviation of the elements that are not NaN."""
    return _spread("std", asarray(a), axis, dtype, out, ddof, keepdims)


def nan_to_num(
    x: Any,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """Replace NaN and the infinities, by default with zero and the extreme finite values."""
    if not copy and not isinstance(x, Array):
        raise Unsupported("nan_to_num cannot change the host's data from the device")
    array = asarray(x)
    result = array.copy("K") if copy or array._layout.is_scalar else array
    result = result[...] if result._layout.is_scalar else result
    for part in {"f": [result], "c": [result.real, result.imag]}.get(array.dtype.kind, []):
        largest = np.finfo(part.dtype).max
        bounded = where(part == math.inf, largest if posinf is None else posinf, part)
        bounded = where(part == -math.inf, -largest if neginf is None else neginf, bounded)
        positive(where(isnan(part), nan, bounded), out=part)
    return scalar_if_0d(result)
