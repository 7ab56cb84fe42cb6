"""Views. Making one records nothing."""

import gc
import math
import sys
from collections.abc import Sequence
from functools import lru_cache

from clarion._array.arguments import (
    Axes,
    ShapeLike,
    as_axes,
    as_axis,
    as_order,
    axis_order,
    integers,
    means_fortran,
)
from clarion._array.copies import A, copy
from clarion._compiler.operations import CAST
from clarion._core import aliasing, dtypes
from clarion._core.dtypes import DType
from clarion._core.layout import Layout, Shape, broadcast_strides, dense_layout, layout_of


def view(x: A, layout: Layout, shift: int = 0) -> A:
    if x._layout.is_scalar:
        # A scalar is immutable, so nothing may alias it.
        x = copy(x)
    result = type(x)()
    result._storage, result._layout, result._offset = x._storage, layout, x._offset + shift
    try:
        base = x._base  # type: ignore[attr-defined]
    except AttributeError:
        base = x._base = None  # type: ignore[attr-defined]
    result._base = x if base is None else base  # type: ignore[attr-defined]
    return result


def scalar_if_0d(x: A) -> A:
    """Where NumPy gives a scalar for a result without axes."""
    return x if x._layout.shape or x._layout.is_scalar else copy(x, is_scalar=True)


def reshape(
    x: A, shape: ShapeLike | None, order: str | None = "C", must_copy: bool | None = None
) -> A:
    shape = x._layout.shape if shape is None else shape
    shape = _infer_extent(integers(shape, "a shape"), x._layout.size)
    if x._layout.is_scalar and not shape:
        return x
    if order not in ("C", None) and means_fortran(x._layout, as_order(order, "CFA")):
        return transpose(reshape(transpose(x), shape[::-1], "C", must_copy))
    layout = None if must_copy else aliasing.reshaped(x._layout, shape)
    if layout is not None:
        return view(x, layout)
    if must_copy is False:
        raise ValueError(f"this array of shape {x._layout.shape} takes a copy to become {shape}")
    return view(copy(x, order="C"), dense_layout(shape, x._layout.dtype))


@lru_cache(maxsize=4096)
def _infer_extent(shape: Shape, size: int) -> Shape:
    known = math.prod(extent for extent in shape if extent >= 0)
    unknown = sum(extent < 0 for extent in shape)
    if unknown > 1:
        raise ValueError(f"can only specify one unknown dimension, not {shape}")
    if (known == 0 or size % known) if unknown else known != size:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return tuple([size // known if extent < 0 else extent for extent in shape])


def ravel(x: A, order: str | None = "C", must_copy: bool = False) -> A:
    """Contiguous, as NumPy's is: a view only where ``x`` has no gaps."""
    layout = x._layout
    axes = axis_order(layout, order or "C")
    if must_copy or not layout.is_dense(axes):
        x = copy(transpose(x, axes), order="C")
    return view(
        x, layout_of((layout.size,), (layout.dtype.itemsize,), layout.dtype, x._layout.writeable)
    )


def resize(x: A, shape: Shape, refcheck: bool = True) -> None:
    """Give ``x`` itself another shape, and other memory if that changes its size."""
    layout, axes = x._layout, range(len(shape))
    order = axis_order(layout, "A")
    if layout.is_scalar or not layout.is_dense(order):
        raise ValueError("resize only works on single-segment arrays")
    new = dense_layout(shape, layout.dtype, reversed(axes) if means_fortran(layout, "A") else axes)
    if new.size != layout.size:
        if getattr(x, "_base", None) is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        if refcheck and _has_views(x):
            raise ValueError(
                "cannot resize an array while it has views, which would keep the old memory: "
                "use the function resize, or refcheck=False"
            )
        kept = dense_layout((min(new.size, layout.size),), layout.dtype)
        tape = x._storage.runtime.current.tape
        result = tape.record(type(x), CAST, (0,), new)
        tape.record(type(x), CAST, (view(x, kept),), view(result, kept))
        x._storage, x._offset = result._storage, 0
    x._layout = new if layout.writeable else layout.restrided(new.shape, new.strides)


def _has_views(x: A) -> bool:
    x._storage.settle()
    # Searching the heap is slow, and needless if only `x` and this call hold the storage.
    if sys.getrefcount(x._storage) <= 2:
        return False
    return any(type(each) is type(x) and each is not x for each in gc.get_referrers(x._storage))


def transpose(x: A, axes: Sequence[int] | None = None) -> A:
    ndim = len(x._layout.shape)
    if axes is None and ndim == 2:
        return matrix_transpose(x)
    order = range(ndim - 1, -1, -1) if axes is None else as_axes(axes, ndim)
    if len(order) != ndim:
        raise ValueError(f"axes {axes} don't match an array of shape {x._layout.shape}")
    return x if x._layout.is_scalar else view(x, x._layout.permuted(order))


def swapaxes(x: A, first: int, second: int) -> A:
    order = list(range(len(x._layout.shape)))
    i, j = as_axis(first, len(order)), as_axis(second, len(order))
    order[i], order[j] = j, i
    return view(x, x._layout.permuted(order))


def matrix_transpose(x: A) -> A:
    if len(x._layout.shape) < 2:
        raise ValueError(f"a matrix transpose needs two dimensions, not shape {x._layout.shape}")
    return view(x, _last_axes_swapped(x._layout))


@lru_cache(maxsize=1024)
def _last_axes_swapped(layout: Layout) -> Layout:
    ndim = len(layout.shape)
    return layout.permuted([*range(ndim - 2), ndim - 1, ndim - 2])


def squeeze(x: A, axis: Axes = None) -> A:
    shape = x._layout.shape
    axis = None if not shape and axis in (0, -1) else axis
    axes = as_axes(axis, len(shape))
    if axis is not None and any(shape[each] != 1 for each in axes):
        raise ValueError(f"cannot squeeze axis {axis} of shape {shape}: its size is not one")
    kept = [each for each, extent in enumerate(shape) if extent != 1 or each not in axes]
    return x if x._layout.is_scalar else view(x, x._layout.permuted(kept))


def broadcast_to(x: A, shape: Shape) -> A:
    strides = broadcast_strides(x._layout, shape)
    return view(x, layout_of(shape, strides, x._layout.dtype, writeable=False))


def overlaps_itself(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether it may: each stride must step over all that the smaller ones cover."""
    covered = itemsize
    for step, extent in sorted((abs(s), n) for s, n in zip(strides, shape) if n > 1):
        if step < covered:
            return True
        covered += step * (extent - 1)
    return False


def part(x: A, is_imaginary: bool) -> A:
    """The real or imaginary part: a view, as in NumPy."""
    layout, tape = x._layout, x._storage.runtime.current.tape
    dtype = dtypes.component(layout.dtype)
    if layout.dtype.kind != "c":
        if not is_imaginary:
            return x
        zero = tape.record(type(x), CAST, (0,), dense_layout((), dtype, is_scalar=True))
        return zero if layout.is_scalar else broadcast_to(zero, layout.shape)
    parts = layout_of(layout.shape, layout.strides, dtype, layout.writeable)
    result = view(x, parts, is_imaginary * dtype.itemsize)
    return copy(result, is_scalar=True) if layout.is_scalar else result


def reinterpreted(x: A, dtype: DType) -> A:
    layout, old, new = x._layout, x._layout.dtype.itemsize, dtype.itemsize
    shape, strides = layout.shape, layout.strides
    if old != new:
        is_dense = bool(shape) and (strides[-1] == old or shape[-1] <= 1)
        if not is_dense or any(n % new for n in (shape[-1] * old, x._offset, *strides[:-1])):
            raise ValueError(
                f"{layout.dtype} of shape {shape} and strides {strides} cannot be viewed as "
                f"{dtype}: the last axis must be contiguous, and hold whole, aligned elements"
            )
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*strides[:-1], new)
    if layout.is_scalar:
        return copy(view(x, layout_of(shape, strides, dtype)), is_scalar=True)
    return view(x, layout_of(shape, strides, dtype, layout.writeable))
