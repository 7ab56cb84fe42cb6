"""Reductions, with NumPy's dtypes and its answers for empty input."""

import math
import operator
import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from clarion._array import views
from clarion._array.arguments import Axes, as_axes, check_out, promoted
from clarion._array.copies import A, as_dtype, to_host, warn_if_imaginary_is_lost
from clarion._array.indexing import assign
from clarion._compiler.operations import CAST, REDUCTIONS, SCALING, UFUNCS, WHERE
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, COMPLEX64, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from clarion._core.layout import Shape, dense_layout
from clarion._engine.outcomes import Reduce
from clarion._engine.storage import Handle


def reduce(name: str, x: A, axis: Axes, keepdims: bool, if_empty: Any = None) -> A:
    tape, layout = x._storage.runtime.current.tape, x._layout
    listed = axis if axis is None or type(axis) is int else _axes(x, axis)
    how, count = _reduction(layout.shape, listed, bool(keepdims))
    if count > 1:
        return tape.record(type(x), REDUCTIONS[name], (x,), how)
    axes = how.axes

    # Nothing is left to merge.
    if count == 0 and if_empty is None:
        raise ValueError(
            f"zero-size array to reduction operation {name}, which has no identity: "
            f"shape {layout.shape}, axis {axis}"
        )
    kept = [1 if each in axes else extent for each, extent in enumerate(layout.shape)]
    shape = tuple([extent for each, extent in enumerate(kept) if keepdims or each not in axes])
    is_position = name.startswith("arg")
    result = dense_layout(shape, INT64 if is_position else layout.dtype, is_scalar=not shape)
    source = 0 if is_position else views.reshape(x, shape) if count else if_empty
    if name == "sum" and count and layout.dtype.kind in "fc":
        # A sum starts from zero, so that of -0.0 is 0.0.
        return tape.record(type(x), UFUNCS["add"], (source, 0), result)
    return tape.record(type(x), CAST, (source,), result)


@lru_cache(maxsize=4096)
def _reduction(shape: Shape, axis: int | Shape | None, keepdims: bool) -> tuple[Reduce, int]:
    """With how many elements go into each result."""
    axes = _sorted_axes(len(shape), axis)
    return Reduce(axes, keepdims), math.prod([shape[each] for each in axes])


def one_axis(axis: Any) -> int | None:
    if type(axis) is bool or not (axis is None or hasattr(axis, "__index__")):
        raise TypeError(f"an axis must be an integer, not the {type(axis).__name__} {axis!r}")
    return axis if axis is None else operator.index(axis)


def _axes(x: Handle, axis: Any) -> Shape:
    axis = tuple(map(one_axis, axis)) if isinstance(axis, tuple) else one_axis(axis)
    return _sorted_axes(len(x._layout.shape), axis)


def _sorted_axes(ndim: int, axis: Axes) -> Shape:
    # NumPy lets a 0-d array be reduced along axis 0 or -1.
    return () if ndim == 0 and axis in (0, -1) else tuple(sorted(as_axes(axis, ndim)))


def _count(x: Handle, axis: Axes) -> int:
    return _reduction(x._layout.shape, _axes(x, axis), False)[1]


def _ufunc(name: str, x: A, *others: Any) -> A:
    return x._storage.runtime.current.tape.record(type(x), UFUNCS[name], (x, *others))


def _requested(x: Handle, dtype: Any, default: DType) -> DType:
    if dtype is None:
        return dtypes.narrowed(default, x._storage.runtime.fp64)
    chosen = x._storage.runtime.dtype(dtype)
    warn_if_imaginary_is_lost(x._layout.dtype, chosen)
    return chosen


def widened(x: A) -> A:
    """float16 is accumulated in float32."""
    return as_dtype(x, FLOAT32) if x._layout.dtype is FLOAT16 else x


def deliver(result: A, out: A | None) -> A:
    """Put a result in the caller's ``out``, if there is one."""
    if out is None:
        return result
    check_out(out)
    if out._layout.shape != result._layout.shape:
        raise ValueError(f"out has shape {out._layout.shape}, not {result._layout.shape}")
    assign(out, result)
    return out


def dtype_for(x: Handle, dtype: Any, out: Handle | None) -> Any:
    """Without a ``dtype``, NumPy accumulates in one that holds both ``x`` and ``out``."""
    if dtype is not None or out is None:
        return dtype
    check_out(out)
    return promoted(x._storage.runtime, x._layout.dtype, out._layout.dtype)


def accumulator(x: Handle, dtype: Any) -> DType:
    """The dtype of a sum or a product: small integers widen."""
    own = x._layout.dtype
    return _requested(x, dtype, {"b": INT64, "i": INT64, "u": UINT64}.get(own.kind, own))


def as_initial(initial: Any, dtype: DType) -> Any:
    """``initial=`` as a scalar of the dtype, by NumPy's own conversion and with its errors."""
    initial = to_host(initial) if isinstance(initial, Handle) else initial
    return np.maximum.reduce(np.empty(0, dtype), initial=initial)


def sum_or_prod(name: str, x: A, axis: Axes, dtype: Any, keepdims: bool, initial: Any = None) -> A:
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


def scaling(name: str, x: A, *others: Any) -> A:
    return x._storage.runtime.current.tape.record(type(x), SCALING[name], (x, *others))


def _scaled_product(x: A, axis: Axes, keepdims: bool, start: Any) -> A:
    """The factors are taken out of order, which must not make the product overflow."""
    if x._layout.dtype.kind == "f":
        scaled = as_dtype(x, promoted(x._storage.runtime, x._layout.dtype, COMPLEX64))
        return scaling("real_product", reduce("scaled_prod", scaled, axis, keepdims), start)
    mantissa = reduce("mantissa_prod", x, axis, keepdims)
    magnitude = reduce("scaled_prod", scaling("scaled_magnitude", x), axis, keepdims)
    return scaling("complex_product", mantissa, magnitude, start)


def any_or_all(name: str, x: A, axis: Axes = None, keepdims: bool = False) -> A:
    """``any`` is the max of the truth values, and ``all`` their min."""
    return reduce(name, as_dtype(x, BOOL), axis, keepdims, int(name == "min"))


def _inexact(x: Handle, dtype: Any) -> DType:
    own = x._layout.dtype
    return _requested(x, dtype, own if own.kind in "fc" else FLOAT64)


def masked(x: A, mask: A | None, otherwise: Any) -> A:
    if mask is None:
        return x
    operands = (mask, x, x._layout.dtype.type(otherwise))
    return x._storage.runtime.current.tape.record(type(x), WHERE, operands)


def _degrees_of_freedom(mask: A, axis: Axes, keepdims: bool, ddof: float) -> A:
    count = as_dtype(sum_or_prod("sum", mask, axis, None, keepdims), _inexact(mask, None))
    return _ufunc("maximum", _ufunc("subtract", count, float(ddof)), 0.0)


def _average(x: A, axis: Axes, keepdims: bool, mask: A | None, ddof: float = 0) -> A:
    """The sum is in the dtype of ``x``, and the quotient in one that is at least as wide."""
    total = reduce("sum", masked(x, mask, 0), axis, keepdims, 0)
    if mask is None:
        return _ufunc("divide", total, float(max(_count(x, axis) - ddof, 0)))
    return _ufunc("divide", total, _degrees_of_freedom(mask, axis, keepdims, ddof))


def _checked_count(x: Handle, axis: Axes, mask: Handle | None) -> int:
    """Without a mask, NumPy takes no axis for the mean of a 0-d array, though it does for a sum."""
    count = _count(x, axis)
    if mask is None and not x._layout.shape:
        as_axes(axis, 0)
    return count


def mean(x: A, axis: Axes, dtype: Any, out: A | None, keepdims: bool, mask: A | None) -> A:
    is_exact = x._layout.dtype.kind not in "fc"
    dtype = _inexact(x, dtype if is_exact else dtype_for(x, dtype, out))
    if _checked_count(x, axis, mask) == 0:
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=4)
    average = _average(widened(as_dtype(x, dtype)), axis, keepdims, mask)
    return as_dtype(average, dtype) if out is None else deliver(average, out)


def var_or_std(
    name: str,
    x: A,
    axis: Axes,
    dtype: Any,
    out: A | None,
    ddof: float,
    keepdims: bool,
    mask: A | None,
) -> A:
    """In two passes, as NumPy does: a sum of squares less a squared sum would cancel."""
    if _checked_count(x, axis, mask) <= ddof:
        warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=4)
    working = _inexact(x, dtype)
    terms = widened(as_dtype(x, working))
    centre = as_dtype(_average(terms, axis, True, mask), terms._layout.dtype)
    deviation = _ufunc("subtract", x, centre)
    if deviation._layout.dtype.kind == "c":
        parts = [_ufunc("square", views.part(deviation, which)) for which in (False, True)]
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
