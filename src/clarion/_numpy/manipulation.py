"""Changing the shape and the order of axes. These give views wherever NumPy's do."""

import math
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from clarion._compiler.operations import CAST
from clarion._core import aliasing
from clarion._core.layout import (
    Axes,
    Layout,
    Shape,
    ShapeLike,
    broadcast_shape,
    broadcast_strides,
    dense_layout,
    layout_of,
)
from clarion._numpy.arguments import (
    as_axes,
    as_axis,
    as_order,
    as_shape,
    axis_order,
    integers,
    means_fortran,
)
from clarion._numpy.copies import copy, view
from clarion._numpy.creation import as_array, asarray
from clarion._numpy.ndarray import Array, add_methods


def reshape(x: Any, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape, as a view if possible. One length may be -1."""
    return _reshaped(as_array(x), shape, order, copy)


def _reshaped(
    x: Array, shape: ShapeLike | None, order: str | None, must_copy: bool | None
) -> Array:
    shape = x._layout.shape if shape is None else shape
    shape = _infer_extent(integers(shape, "a shape"), x._layout.size)
    if x._layout.is_scalar and not shape:
        return x
    if order not in ("C", None) and means_fortran(x._layout, as_order(order, "CFA")):
        return transpose(_reshaped(transpose(x), shape[::-1], "C", must_copy))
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


def ravel(x: Any, /, order: str = "C") -> Array:
    """The elements as a vector: a view if they are contiguous, and otherwise a copy."""
    return _raveled(as_array(x), order, must_copy=False)


def _raveled(x: Array, order: str | None, must_copy: bool) -> Array:
    layout = x._layout
    axes = axis_order(layout, order or "C")
    if must_copy or not layout.is_dense(axes):
        x = copy(transpose(x, axes), order="C")
    return view(
        x, layout_of((layout.size,), (layout.dtype.itemsize,), layout.dtype, x._layout.writeable)
    )


def _resize(x: Array, /, *extents: Any, refcheck: bool = True) -> None:
    shape = as_shape(extents[0] if len(extents) == 1 else extents) if extents else x.shape
    layout, axes = x._layout, range(len(shape))
    order = axis_order(layout, "A")
    if layout.is_scalar or not layout.is_dense(order):
        raise ValueError("resize only works on single-segment arrays")
    new = dense_layout(shape, layout.dtype, reversed(axes) if means_fortran(layout, "A") else axes)
    if new.size != layout.size:
        if x._base is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        x._storage.before_write()
        if refcheck and x._storage.holders > 1:
            raise ValueError(
                "cannot resize an array while it has views, which would keep the old memory: "
                "use the function resize, or refcheck=False"
            )
        kept = dense_layout((min(new.size, layout.size),), layout.dtype)
        tape = x._storage.runtime.current.tape
        result = tape.record(Array, CAST, (0,), new)
        tape.record(Array, CAST, (view(x, kept),), view(result, kept))
        x._storage, x._offset = result._storage, 0
    x._layout = new if layout.writeable else layout.restrided(new.shape, new.strides)


def transpose(x: Any, /, axes: Sequence[int] | None = None) -> Array:
    """A view with the axes in the order given, or reversed."""
    array = as_array(x)
    ndim = len(array._layout.shape)
    if axes is None and ndim == 2:
        return matrix_transpose(array)
    order = range(ndim - 1, -1, -1) if axes is None else as_axes(axes, ndim)
    if len(order) != ndim:
        raise ValueError(f"axes {axes} don't match an array of shape {array.shape}")
    return array if array._layout.is_scalar else view(array, array._layout.permuted(order))


permute_dims = transpose


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    """A view with two axes swapped."""
    array = as_array(x)
    order = list(range(array.ndim))
    i, j = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[i], order[j] = j, i
    return view(array, array._layout.permuted(order))


def matrix_transpose(x: Any, /) -> Array:
    """A view with the last two axes swapped."""
    array = as_array(x)
    if len(shape := array._layout.shape) < 2:
        raise ValueError(f"a matrix transpose needs two dimensions, not shape {shape}")
    return view(array, _last_axes_swapped(array._layout))


@lru_cache(maxsize=1024)
def _last_axes_swapped(layout: Layout) -> Layout:
    ndim = len(layout.shape)
    return layout.permuted([*range(ndim - 2), ndim - 1, ndim - 2])


def squeeze(x: Any, /, axis: Axes = None) -> Array:
    """A view without these axes of length 1, or without all such axes."""
    shape = (array := as_array(x)).shape
    axis = None if not shape and axis in (0, -1) else axis
    axes = as_axes(axis, len(shape))
    if axis is not None and any(shape[each] != 1 for each in axes):
        raise ValueError(f"cannot squeeze axis {axis} of shape {shape}: its size is not one")
    kept = [each for each, extent in enumerate(shape) if extent != 1 or each not in axes]
    return array if array._layout.is_scalar else view(array, array._layout.permuted(kept))


def broadcast_to(x: Any, /, shape: ShapeLike) -> Array:
    """A read-only view that repeats the elements to fill ``shape``."""
    array, shape = as_array(x), as_shape(shape)
    strides = broadcast_strides(array._layout, shape)
    return view(array, layout_of(shape, strides, array._layout.dtype, writeable=False))


def moveaxis(x: Any, /, source: ShapeLike, destination: ShapeLike) -> Array:
    """A view with some axes moved to new places, and the others in their order."""
    array = asarray(x)
    sources, destinations = as_axes(source, array.ndim), as_axes(destination, array.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    order = [axis for axis in range(array.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return transpose(array, order)


def expand_dims(x: Any, /, axis: ShapeLike = 0) -> Array:
    """A view with new axes of length 1, at these positions in the result."""
    array = asarray(x)
    ndim = array.ndim + len(integers(axis, "axis"))
    added = as_axes(axis, ndim)
    return array[(*(None if each in added else slice(None) for each in range(ndim)), ...)]


def flip(x: Any, /, axis: Axes = None) -> Array:
    """A view with the elements reversed along these axes, or along all."""
    array = asarray(x)
    axes = as_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if each in axes else 1) for each in range(array.ndim))]


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return broadcast_shape([as_shape(shape) for shape in shapes])


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """Broadcast arrays to their common shape. Those that had to grow are read-only views."""
    found = [asarray(each) for each in arrays]
    shape = broadcast_shape([each.shape for each in found])
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in found)


def _set_shape(self: Array, shape: ShapeLike) -> None:
    try:
        self._layout = self.reshape(shape, copy=False)._layout
    except ValueError as error:
        self.reshape(shape)
        raise AttributeError(str(error)) from None


def _reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    if not shape:
        raise TypeError("reshape() needs a shape")
    extents: ShapeLike = shape[0] if len(shape) == 1 else shape
    return _reshaped(self, extents, order, copy)


def _transpose(self: Array, *axes: Any) -> Array:
    order: Sequence[int] | None = axes[0] if len(axes) == 1 else axes or None
    return transpose(self, order)


def _flatten(self: Array, order: str = "C") -> Array:
    return _raveled(self, order, must_copy=True)


add_methods(
    reshape=_reshape,
    transpose=_transpose,
    flatten=_flatten,
    resize=_resize,
    ravel=ravel,
    squeeze=squeeze,
    swapaxes=swapaxes,
    T=property(transpose),
    mT=property(matrix_transpose),
    shape=property(attrgetter("_layout.shape"), _set_shape),
)
