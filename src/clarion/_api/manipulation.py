"""Changing the shape and the order of axes. These give views wherever NumPy's do."""

from collections.abc import Sequence
from typing import Any

from clarion._api.creation import asarray, together
from clarion._array import views
from clarion._array.arguments import Axes, ShapeLike, as_axes, as_shape, integers
from clarion._array.array import Array
from clarion._core.layout import Shape, broadcast_shape


def reshape(x: Any, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape, one extent of which may be -1."""
    return views.reshape(together(x)[0], shape, order, copy)


def ravel(x: Any, /, order: str = "C") -> Array:
    """The elements along one axis."""
    return views.ravel(asarray(x), order)


def transpose(x: Any, /, axes: Sequence[int] | None = None) -> Array:
    """A view with the axes in the order given, or reversed."""
    return views.transpose(together(x)[0], axes)


permute_dims = transpose


def matrix_transpose(x: Any, /) -> Array:
    """A view with the last two axes swapped."""
    return views.matrix_transpose(asarray(x))


def swapaxes(x: Any, /, axis1: int, axis2: int) -> Array:
    """A view with two axes swapped."""
    return views.swapaxes(asarray(x), axis1, axis2)


def moveaxis(x: Any, /, source: ShapeLike, destination: ShapeLike) -> Array:
    """A view with some axes moved to new places, and the others in their order."""
    array = asarray(x)
    sources, destinations = as_axes(source, array.ndim), as_axes(destination, array.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    order = [axis for axis in range(array.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return views.transpose(array, order)


def expand_dims(x: Any, /, axis: ShapeLike = 0) -> Array:
    """A view with axes of extent 1 at these places of the result."""
    array = asarray(x)
    ndim = array.ndim + len(integers(axis, "axis"))
    added = as_axes(axis, ndim)
    return array[(*(None if each in added else slice(None) for each in range(ndim)), ...)]


def squeeze(x: Any, /, axis: Axes = None) -> Array:
    """A view without these axes of extent 1, or without all such."""
    return views.squeeze(together(x)[0], axis)


def flip(x: Any, /, axis: Axes = None) -> Array:
    """A view with the elements reversed along these axes, or along all."""
    array = asarray(x)
    axes = as_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if each in axes else 1) for each in range(array.ndim))]


def broadcast_to(x: Any, /, shape: ShapeLike) -> Array:
    """A read-only view that repeats the elements to fill ``shape``."""
    return views.broadcast_to(asarray(x), as_shape(shape))


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return broadcast_shape([as_shape(shape) for shape in shapes])


def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    """The arrays in their common shape. Those that had to grow are read-only views."""
    found = [asarray(each) for each in arrays]
    shape = broadcast_shape([each.shape for each in found])
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in found)
