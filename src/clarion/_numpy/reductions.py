"""Sums, statistics, searches and truth tests over any axes, with NumPy's dtypes."""

from __future__ import annotations

import builtins
import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._compiler.operations import CAST, REDUCTIONS, SCALING, UFUNCS, WHERE
from clarion._core import dtypes
from clarion._core.callsite import warn
from clarion._core.dtypes import BOOL, COMPLEX64, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from clarion._core.layout import Axes, Shape, dense_layout
from clarion._numpy import selections
from clarion._numpy.arguments import Reduce, as_axes, check_out, promoted
from clarion._numpy.copies import (
    as_dtype,
    as_mask,
    deliver,
    to_host,
    warn_if_imaginary_is_lost,
)
from clarion._numpy.creation import as_array, asarray
from clarion._numpy.dispatch import or_on_host
from clarion._numpy.manipulation import broadcast_to, reshape
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.recording import apply

_SUMMED_AS_THEY_ARE = {FLOAT32, FLOAT64, INT64, UINT64, COMPLEX64, dtypes.COMPLEX128}
_are_ints = {int}.issuperset


def sum(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Add the elements along ``axis``, or all of them. Small integers widen to 64 bits."""
    array, where = _chosen(x, axis, keepdims, where)
    is_plain = dtype is out is initial is None and where is True
    if is_plain and array._layout.dtype in _SUMMED_AS_THEY_ARE:
        return reduce("sum", array, axis, keepdims, 0)
    dtype = dtype_for(array, dtype, out)
    terms = _masked(array, where, 0)
    return deliver(sum_or_prod("sum", terms, axis, dtype, keepdims, initial), out)


def prod(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Multiply the elements along ``axis``, or all of them. Small integers widen to 64 bits."""
    array = as_array(x)
    dtype = dtype_for(array, dtype, out)
    factors = _masked(array, where, 1)
    return deliver(sum_or_prod("prod", factors, axis, dtype, keepdims, initial), out)


def mean(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Average the elements along ``axis``, or all of them."""
    array, where = _chosen(x, axis, keepdims, where)
    return masked_mean(array, axis, dtype, out, keepdims, _mask(array, where))


def _one_of(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof:
        raise ValueError(f"give ddof or correction, not both: {ddof} and {correction}")
    return ddof if correction is None else correction


def var(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> Array:
    """The variance. ``ddof``, or the standard's ``correction``, is subtracted from the count."""
    array, where = _chosen(x, axis, keepdims, where)
    mask = _mask(array, where)
    return var_or_std("var", array, axis, dtype, out, _one_of(ddof, correction), keepdims, mask)


def std(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> Array:
    """The standard deviation: the square root of :func:`var`."""
    array, where = _chosen(x, axis, keepdims, where)
    mask = _mask(array, where)
    return var_or_std("std", array, axis, dtype, out, _one_of(ddof, correction), keepdims, mask)


def min(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The smallest element along ``axis``, or of all. Any NaN makes it NaN."""
    return _extreme("min", as_array(x), axis, out, keepdims, initial, where)


def max(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The largest element along ``axis``, or of all. Any NaN makes it NaN."""
    return _extreme("max", as_array(x), axis, out, keepdims, initial, where)


def any(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Whether any element is nonzero, along ``axis`` or in the whole array."""
    array, where = _chosen(x, axis, keepdims, where)
    return deliver(_any_or_all("max", _masked(array, where, 0), axis, keepdims), out)


def all(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Whether every element is nonzero, along ``axis`` or in the whole array."""
    array, where = _chosen(x, axis, keepdims, where)
    return deliver(_any_or_all("min", _masked(array, where, 1), axis, keepdims), out)


def argmin(
    x: Any, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first NaN, else of the first minimum. Without ``axis`` it is flat."""
    return _position("argmin", as_array(x), axis, out, keepdims)


def argmax(
    x: Any, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first NaN, else of the first maximum. Without ``axis`` it is flat."""
    return _position("argmax", as_array(x), axis, out, keepdims)


def count_nonzero(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements along ``axis``, or in all, are not zero."""
    return asarray(x).astype(BOOL, copy=False).sum(axis, keepdims=keepdims)


amin, amax = min, max


def _chosen(x: Any, axis: Axes, keepdims: bool, where: Any) -> tuple[Array, Any]:
    """The array to reduce, and its ``where``. A lazy ``a[mask]`` gives ``a`` and ``mask``."""
    if type(x) is not Array:
        return asarray(x), where
    if x._selection is not None and axis is None and where is True and not keepdims:
        return selections.spread(x) or (x, where)
    return x, where


def reduce(name: str, x: Array, axis: Axes, keepdims: bool, if_empty: Any = None) -> Array:
    tape, layout = x._storage.runtime.current.tape, x._layout
    is_plain = (
        axis is None or type(axis) is int or (type(axis) is tuple and _are_ints(map(type, axis)))
    )
    listed = axis if is_plain else _axes(x, axis)
    how, count = _reduction(layout.shape, listed, bool(keepdims))
    if count > 1:
        return tape.record(Array, REDUCTIONS[name], (x,), how)
    axes = how.axes

    # Each result comes from at most one element, so no reduction is needed.
    if count == 0 and if_empty is None:
        raise ValueError(
            f"zero-size array to reduction operation {name}, which has no identity: "
            f"shape {layout.shape}, axis {axis}"
        )
    kept = [1 if each in axes else extent for each, extent in enumerate(layout.shape)]
    shape = tuple([extent for each, extent in enumerate(kept) if keepdims or each not in axes])
    is_position = name.startswith("arg")
    result = dense_layout(shape, INT64 if is_position else layout.dtype, is_scalar=not shape)
    source = 0 if is_position else reshape(x, shape) if count else if_empty
    if name == "sum" and count and layout.dtype.kind in "fc":
        # A sum starts from zero, so that of -0.0 is 0.0.
        return tape.record(Array, UFUNCS["add"], (source, 0), result)
    return tape.record(Array, CAST, (source,), result)


@lru_cache(maxsize=4096)
def _reduction(shape: Shape, axis: int | Shape | None, keepdims: bool) -> tuple[Reduce, int]:
    """Describe a reduction, and count the elements that go into each result."""
    axes = _sorted_axes(len(shape), axis)
    return Reduce(axes, keepdims), math.prod([shape[each] for each in axes])


def one_axis(axis: Any) -> int | None:
    if type(axis) is bool or not (axis is None or hasattr(axis, "__index__")):
        raise TypeError(f"an axis must be an integer, not the {type(axis).__name__} {axis!r}")
    return axis if axis is None else operator.index(axis)


def _axes(x: Array, axis: Any) -> Shape:
    axis = tuple(map(one_axis, axis)) if isinstance(axis, tuple) else one_axis(axis)
    return _sorted_axes(len(x._layout.shape), axis)


def _sorted_axes(ndim: int, axis: Axes) -> Shape:
    # NumPy lets a 0-d array be reduced along axis 0 or -1.
    return () if ndim == 0 and axis in (0, -1) else tuple(sorted(as_axes(axis, ndim)))


def _count(x: Array, axis: Axes) -> int:
    return _reduction(x._layout.shape, _axes(x, axis), False)[1]


def _ufunc(name: str, x: Array, *others: Any) -> Array:
    return x._storage.runtime.current.tape.record(Array, UFUNCS[name], (x, *others))


def _requested(x: Array, dtype: Any, default: DType) -> DType:
    if dtype is None:
        return dtypes.narrowed(default, x._storage.runtime.fp64)
    chosen = x._storage.runtime.dtype(dtype)
    warn_if_imaginary_is_lost(x._layout.dtype, chosen)
    return chosen


def widened(x: Array) -> Array:
    """Cast float16 to float32, in which it is accumulated. Other dtypes stay as they are."""
    return as_dtype(x, FLOAT32) if x._layout.dtype is FLOAT16 else x


def dtype_for(x: Array, dtype: Any, out: Array | None) -> Any:
    """The accumulator's dtype: ``dtype``, else one that holds both ``x`` and ``out``, else None."""
    if dtype is not None or out is None:
        return dtype
    check_out(out)
    return promoted(x._storage.runtime, x._layout.dtype, out._layout.dtype)


def accumulator(x: Array, dtype: Any) -> DType:
    """The dtype of a sum or a product: small integers widen."""
    own = x._layout.dtype
    return _requested(x, dtype, {"b": INT64, "i": INT64, "u": UINT64}.get(own.kind, own))


def as_initial(initial: Any, dtype: DType) -> Any:
    """``initial=`` as a scalar of the dtype, by NumPy's own conversion and with its errors."""
    initial = to_host(initial) if isinstance(initial, Array) else initial
    return np.maximum.reduce(np.empty(0, dtype), initial=initial)


def sum_or_prod(
    name: str, x: Array, axis: Axes, dtype: Any, keepdims: bool, initial: Any = None
) -> Array:
    dtype = accumulator(x, dtype)
    terms = widened(as_dtype(x, dtype))
    start = None if initial is None else as_initial(initial, dtype)
    if name == "prod" and dtype.kind in "fc" and _count(x, axis) + (start is not None) > 2:
        total = _scaled_product(terms, axis, keepdims, 1 if start is None else start)
    else:
        total = reduce(name, terms, axis, keepdims, int(name == "prod"))
        if start is not None:
            total = _ufunc("add" if name == "sum" else "multiply", total, start)
    return as_dtype(total, dtype)


def scaling(name: str, x: Array, *others: Any) -> Array:
    return x._storage.runtime.current.tape.record(Array, SCALING[name], (x, *others))


def _scaled_product(x: Array, axis: Axes, keepdims: bool, start: Any) -> Array:
    """A product that keeps its exponent apart, so that reordering the factors cannot overflow."""
    if x._layout.dtype.kind == "f":
        scaled = as_dtype(x, promoted(x._storage.runtime, x._layout.dtype, COMPLEX64))
        return scaling("real_product", reduce("scaled_prod", scaled, axis, keepdims), start)
    mantissa = reduce("mantissa_prod", x, axis, keepdims)
    magnitude = reduce("scaled_prod", scaling("scaled_magnitude", x), axis, keepdims)
    return scaling("complex_product", mantissa, magnitude, start)


def _any_or_all(name: str, x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """``any`` is the max of the truth values, and ``all`` their min."""
    return reduce(name, as_dtype(x, BOOL), axis, keepdims, int(name == "min"))


def _inexact(x: Array, dtype: Any) -> DType:
    own = x._layout.dtype
    return _requested(x, dtype, own if own.kind in "fc" else FLOAT64)


def masked(x: Array, mask: Array | None, otherwise: Any) -> Array:
    if mask is None:
        return x
    operands = (mask, x, x._layout.dtype.type(otherwise))
    return x._storage.runtime.current.tape.record(Array, WHERE, operands)


def _degrees_of_freedom(mask: Array, axis: Axes, keepdims: bool, ddof: float) -> Array:
    count = as_dtype(sum_or_prod("sum", mask, axis, None, keepdims), _inexact(mask, None))
    return _ufunc("maximum", _ufunc("subtract", count, float(ddof)), 0.0)


def _average(x: Array, axis: Axes, keepdims: bool, mask: Array | None, ddof: float = 0) -> Array:
    """Sum in the dtype of ``x``, and divide by the count less ``ddof`` in one at least as wide."""
    total = reduce("sum", masked(x, mask, 0), axis, keepdims, 0)
    if mask is None:
        return _ufunc("divide", total, float(builtins.max(_count(x, axis) - ddof, 0)))
    return _ufunc("divide", total, _degrees_of_freedom(mask, axis, keepdims, ddof))


def _checked_count(x: Array, axis: Axes, mask: Array | None) -> int:
    """Count each result's elements. Like NumPy's unmasked mean, refuse an axis for a 0-d array."""
    count = _count(x, axis)
    if mask is None and not x._layout.shape:
        as_axes(axis, 0)
    return count


def masked_mean(
    x: Array, axis: Axes, dtype: Any, out: Array | None, keepdims: bool, mask: Array | None
) -> Array:
    is_exact = x._layout.dtype.kind not in "fc"
    dtype = _inexact(x, dtype if is_exact else dtype_for(x, dtype, out))
    if _checked_count(x, axis, mask) == 0:
        warn("Mean of empty slice", RuntimeWarning)
    average = _average(widened(as_dtype(x, dtype)), axis, keepdims, mask)
    return as_dtype(average, dtype) if out is None else deliver(average, out)


def var_or_std(
    name: str,
    x: Array,
    axis: Axes,
    dtype: Any,
    out: Array | None,
    ddof: float,
    keepdims: bool,
    mask: Array | None,
) -> Array:
    """The variance or deviation, in two passes as in NumPy. A single pass would lose precision."""
    if _checked_count(x, axis, mask) <= ddof:
        warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
    working = _inexact(x, dtype)
    terms = widened(as_dtype(x, working))
    centre = as_dtype(_average(terms, axis, True, mask), terms._layout.dtype)
    deviation = _ufunc("subtract", x, centre)
    if deviation._layout.dtype.kind == "c":
        parts = [_ufunc("square", each) for each in (deviation.real, deviation.imag)]
        squares = _ufunc("add", *parts)
    else:
        squares = _ufunc("square", deviation)
    result = dtypes.component(working) if dtype is None else working
    if out is not None:
        check_out(out)
        if dtype is None or out._layout.dtype.kind == "c":
            result = promoted(x._storage.runtime, result, out._layout.dtype)
    squares = as_dtype(squares, FLOAT32 if result is FLOAT16 else result)
    variance = _average(squares, axis, keepdims, mask, ddof)
    if name == "std":
        final = result if out is None else out._layout.dtype
        if final.kind not in "fc":
            if out is not None or variance._layout.shape:
                raise TypeError(f"the standard deviation cannot be cast to {final}")
            variance = as_dtype(as_dtype(variance, final), variance._layout.dtype)
        variance = _ufunc("sqrt", variance)
    return as_dtype(variance, result) if out is None else deliver(variance, out)


def _mask(x: Array, where: Any) -> Array | None:
    if where is True:
        return None
    if (
        type(where) is Array
        and where._layout.dtype is BOOL
        and where._layout.shape == x._layout.shape
    ):
        return where
    return broadcast_to(as_mask(x._storage.runtime, where), x._layout.shape)


def _masked(x: Array, where: Any, otherwise: Any) -> Array:
    return x if where is True else masked(x, _mask(x, where), otherwise)


def _extreme(
    name: str, x: Array, axis: Axes, out: Array | None, keepdims: bool, initial: Any, where: Any
) -> Array:
    if initial is None:
        if where is not True:
            raise ValueError(
                f"{name} has no identity, so to use a where mask one has to specify 'initial'"
            )
        return deliver(reduce(name, x, axis, keepdims), out)
    x = x if out is None else as_dtype(x, dtype_for(x, None, out))
    start = as_initial(initial, x._layout.dtype)
    result = reduce(name, _masked(x, where, start), axis, keepdims, start)
    return deliver(apply(UFUNCS[f"{name}imum"], (start, result)), out)


def _position(name: str, x: Array, axis: int | None, out: Array | None, keepdims: bool) -> Array:
    result = reduce(name, x, one_axis(axis), keepdims)
    if isinstance(out, Array) and not np.can_cast(out._layout.dtype, np.intp):
        raise TypeError(
            f"out must have a dtype that casts safely to int64, not {out._layout.dtype}"
        )
    return deliver(result, out)


add_methods(
    **{
        each.__name__: or_on_host(each)
        for each in (sum, prod, mean, var, std, min, max, any, all, argmin, argmax)
    }
)
