"""More views: splits, flips, diagonals and strided windows."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from clarion._core.aliasing import overlaps_itself
from clarion._core.errors import Unsupported
from clarion._core.layout import Axes, ShapeLike, dense_strides, layout_of, reach
from clarion._numpy import copies
from clarion._numpy.arguments import as_axes, as_axis, as_shape, integers, on_axis
from clarion._numpy.creation import asarray
from clarion._numpy.dispatch import as_method
from clarion._numpy.manipulation import flip, moveaxis
from clarion._numpy.ndarray import Array, add_methods


def _widened(arrays: tuple[Any, ...], keys: list[Any]) -> Any:
    found = [x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(asarray, arrays)]
    return found[0] if len(found) == 1 else tuple(found)


def atleast_1d(*arys: Any) -> Any:
    """Convert each argument to an array with at least one axis."""
    return _widened(arys, [None])


def atleast_2d(*arys: Any) -> Any:
    """Convert each argument to an array with at least two axes."""
    return _widened(arys, [(None, None), None])


def atleast_3d(*arys: Any) -> Any:
    """Convert each argument to an array with at least three axes."""
    return _widened(arys, [(None, None, None), (None, ..., None), (..., None)])


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Split an array into a tuple of views, one for each index along an axis."""
    return tuple(moveaxis(_with_axes(x, 1, "unstack"), axis, 0))


def _are_indices(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Split into views at these indices, or into this many views of nearly equal size."""
    array = asarray(ary)
    axis = as_axis(axis, array.ndim)
    if _are_indices(indices_or_sections):
        is_array = isinstance(indices_or_sections, Array)
        cuts = [None, *(indices_or_sections.tolist() if is_array else indices_or_sections), None]
    elif (count := int(indices_or_sections)) > 0:
        size, longer = divmod(array.shape[axis], count)
        cuts = [number * size + min(number, longer) for number in range(count + 1)]
    else:
        raise ValueError(f"the number of sections must be larger than 0, not {count}")
    return [array[on_axis(axis, slice(*pair))] for pair in itertools.pairwise(cuts)]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Split into views at these indices, or into this many views of equal size."""
    array = asarray(ary)
    if not _are_indices(indices_or_sections):
        extent = array.shape[as_axis(axis, array.ndim)]
        if extent % indices_or_sections:
            raise ValueError(f"array split does not result in an equal division of {extent}")
    return array_split(array, indices_or_sections, axis)


def _with_axes(array: Any, least: int, name: str) -> Array:
    if (found := asarray(array)).ndim < least:
        raise ValueError(f"{name} needs at least {least} dimensions, not the shape {found.shape}")
    return found


def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split into groups of rows."""
    return split(_with_axes(ary, 2, "vsplit"), indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split into groups of columns."""
    array = _with_axes(ary, 1, "hsplit")
    return split(array, indices_or_sections, int(array.ndim > 1))


def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split along the third axis."""
    return split(_with_axes(ary, 3, "dsplit"), indices_or_sections, 2)


def flipud(m: Any) -> Array:
    """A view with the rows reversed."""
    return flip(_with_axes(m, 1, "flipud"), 0)


def fliplr(m: Any) -> Array:
    """A view with the columns reversed."""
    return flip(_with_axes(m, 2, "fliplr"), 1)


def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """A view rotated by ``k`` quarter turns, from the first of these axes towards the second."""
    array = asarray(m)[...]
    first, second = as_axes(axes, array.ndim)
    for _ in range(int(k) % 4):
        array = flip(array, second).swapaxes(first, second)
    return array


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    """A view with one axis moved in front of another."""
    array = asarray(a)
    axis, start = as_axis(axis, array.ndim), operator.index(start)
    if abs(start) > array.ndim:
        raise AxisError(f"start {start} is out of bounds for {array.ndim} dimensions")
    start += array.ndim * (start < 0)
    return moveaxis(array, axis, start - (axis < start))


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view whose last axis is a diagonal of these two."""
    result = diagonal_view(a, offset, axis1, axis2)
    result.flags.writeable = False
    return result


def diagonal_view(a: Any, offset: int, axis1: int, axis2: int) -> Array:
    array = moveaxis(_with_axes(a, 2, "diagonal"), (axis1, axis2), (-2, -1))
    offset = operator.index(offset)
    array = array[..., max(-offset, 0) :, max(offset, 0) :]
    shape = (*array.shape[:-2], min(array.shape[-2:]))
    strides = (*array.strides[:-2], sum(array.strides[-2:]))
    return copies.view(array, array._layout.restrided(shape, strides))


def sliding_window_view(x: Any, window_shape: ShapeLike, axis: Axes = None) -> Array:
    """A read-only view of every window of this shape, whose axes come last."""
    array, window = asarray(x), as_shape(window_shape)
    listed = range(array.ndim) if axis is None else integers(axis, "axis")
    axes, shape = [as_axis(each, array.ndim) for each in listed], list(array.shape)
    if len(axes) != len(window):
        raise ValueError(f"the window {window} needs an extent for each of {len(axes)} axes")
    for each, extent in zip(axes, window):
        if extent > shape[each]:
            raise ValueError(f"the window {window} is larger than the array of shape {array.shape}")
        shape[each] -= extent - 1
    strides = (*array.strides, *(array.strides[each] for each in axes))
    return copies.view(array, layout_of((*shape, *window), strides, array.dtype, writeable=False))


def as_strided(
    x: Any,
    shape: Any = None,
    strides: Any = None,
    *,
    writeable: bool = True,
    check_bounds: bool | None = None,
) -> Array:
    """A view with any shape and strides that stay within the array's memory.

    The bounds are checked whatever ``check_bounds`` says.
    """
    array = asarray(x)
    extents = array.shape if shape is None else as_shape(shape)
    # Without strides, NumPy takes a contiguous array to be contiguous in the new shape too.
    own = dense_strides(extents, array.itemsize) if array.flags.c_contiguous else array.strides
    steps = own if strides is None else tuple(map(operator.index, strides))
    if len(extents) != len(steps) or any(step % array.itemsize for step in steps):
        raise ValueError(f"strides {steps} do not suit the shape {extents} and {array.dtype}")
    lowest, highest = (array._offset + end for end in reach(extents, steps))
    if 0 not in extents and (lowest < 0 or highest + array.itemsize > array._storage.nbytes):
        raise ValueError(f"shape {extents} with strides {steps} leaves the array's memory")
    writeable = writeable and not overlaps_itself(extents, steps, array.itemsize)
    return copies.view(
        array, layout_of(extents, steps, array.dtype, writeable and array.flags.writeable)
    )


add_methods(
    diagonal=as_method(np.diagonal),
)


def trim_zeros(filt: Any, trim: str = "fb") -> Array:
    """A view of a vector without the zeros at its front, its back, or both."""
    if not hasattr(filt, "ndim") or filt.ndim != 1 or trim not in ("f", "b", "fb", "bf"):
        raise Unsupported("trim_zeros takes a vector, and 'f', 'b' or both, on the device")
    if not (is_kept := (vector := asarray(filt)) != 0).any():
        return vector[:0]
    start = int(is_kept.argmax()) if "f" in trim else 0
    return vector[start : len(vector) - (int(is_kept[::-1].argmax()) if "b" in trim else 0)]
