"""Basic indexing: the layout that a key of integers, slices, None and an ellipsis selects."""

import operator
from typing import Any

import numpy as np

from clarion._core.layout import MAX_DIMENSIONS, Layout, layout_of
from clarion._numpy.array import Array


class HasArrays(Exception):
    """A key is not one of basic indexing."""


_MAX_REMEMBERED = 1 << 14
# By a layout and the form of a key: the layout that it selects, and if that is one element.
_remembered: dict[tuple[Any, ...], tuple[Layout, bool]] = {}


def locate(layout: Layout, key: Any) -> tuple[Layout, int, bool]:
    """The layout that a key selects, how many bytes further it starts, and if it is one element."""
    entries = key if type(key) is tuple else (key,)
    shape, strides = layout.shape, layout.strides
    form: tuple[Any, ...] = (layout,)
    axis = shift = 0
    ndim = len(shape)
    for entry in entries:
        if type(entry) is slice and axis < ndim:
            start, stop, step = entry.indices(shape[axis])
            if (stop - start) * step > 0:
                shift += start * strides[axis]
            form += (stop - start, step)
            axis += 1
        elif type(entry) is int and axis < ndim and -shape[axis] <= entry < shape[axis]:
            shift += entry % shape[axis] * strides[axis]
            form += (...,)
            axis += 1
        elif entry is None and len(entries) <= MAX_DIMENSIONS:
            form += (None,)
        elif entry is Ellipsis and (skipped := _spanned(entries, ndim)) >= 0:
            form += ("...", skipped)
            axis += skipped
        else:
            return _work_out(layout, entries)
    try:
        selected, is_element = _remembered[form]
    except KeyError:
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        selected, _, is_element = _work_out(layout, entries)
        _remembered[form] = selected, is_element
    return selected, shift, is_element


def _spanned(entries: tuple[Any, ...], ndim: int) -> int:
    """How many axes the ellipsis stands for. Negative if the key is wrong."""
    ellipses = 0
    for entry in entries:
        if entry is Ellipsis:
            ellipses += 1
        elif entry is not None:
            ndim -= 1
    return ndim if ellipses == 1 else -1


def _work_out(layout: Layout, entries: tuple[Any, ...]) -> tuple[Layout, int, bool]:
    old_shape, old_strides = layout.shape, layout.strides
    ndim = len(old_shape)
    shape: list[int] = []
    strides: list[int] = []
    axis = shift = 0
    has_ellipsis = False
    for entry in entries:
        if type(entry) is slice and axis < ndim:
            start, stop, step = entry.indices(old_shape[axis])
            extent = stop - start if step == 1 else len(range(start, stop, step))
            if extent > 0:
                shift += start * old_strides[axis]
            shape.append(extent if extent > 0 else 0)
            strides.append(old_strides[axis] * step if extent > 1 else old_strides[axis])
            axis += 1
        elif entry is None:
            shape.append(1)
            strides.append(0)
        elif entry is Ellipsis:
            if has_ellipsis:
                raise IndexError(f"an index can only have a single ellipsis ('...'): {entries!r}")
            has_ellipsis = True
            stop = axis + max(ndim - _axes_indexed(entries), 0)
            shape += old_shape[axis:stop]
            strides += old_strides[axis:stop]
            axis = stop
        else:
            index = entry if type(entry) in (int, slice) else _as_integer(entry)
            if axis >= ndim:
                raise IndexError(
                    f"too many indices for array: array is {ndim}-dimensional, "
                    f"but {_axes_indexed(entries)} were indexed"
                )
            extent = old_shape[axis]
            if not -extent <= index < extent:
                raise IndexError(
                    f"index {index} is out of bounds for axis {axis} with size {extent}"
                )
            shift += index % extent * old_strides[axis]
            axis += 1
    new_shape = (*shape, *old_shape[axis:])
    new = layout_of(new_shape, (*strides, *old_strides[axis:]), layout.dtype, layout.writeable)
    return new, shift, not (new_shape or has_ellipsis)


def _axes_indexed(entries: tuple[Any, ...]) -> int:
    return sum(entry is not None and entry is not Ellipsis for entry in entries)


def is_advanced(entry: Any) -> bool:
    """A 0-d array is, so that it gives a copy. A scalar integer is not."""
    if isinstance(entry, Array):
        return not entry._layout.is_scalar or entry._layout.dtype.kind == "b"
    is_array = isinstance(entry, bool | np.bool | list | tuple | range | np.ndarray)
    return is_array or getattr(entry, "ndim", 0) > 0


def _as_integer(entry: Any) -> int:
    if is_advanced(entry):
        raise HasArrays
    try:
        return operator.index(entry)
    except TypeError:
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None (`newaxis`) and integer or "
            f"boolean arrays are valid indices, not {entry!r}"
        ) from None
