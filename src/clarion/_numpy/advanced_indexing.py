"""Indexing with arrays of integers or booleans."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarion._core import aliasing
from clarion._core.dtypes import BOOL, INT64
from clarion._core.layout import broadcast_shape
from clarion._numpy import copies
from clarion._numpy.arguments import on_axis
from clarion._numpy.array import Array
from clarion._numpy.basic_indexing import is_advanced, locate
from clarion._numpy.copies import assign, is_borrowed, on_device_of, scalar_if_0d, view
from clarion._numpy.recording import positions, where
from clarion._numpy.routines import counting, moves
from clarion._numpy.routines.basics import dense, reachable
from clarion._numpy.routines.moves import NOWHERE, Selection
from clarion._runtime import host


class _Key:
    """A key taken apart: a view, and an array of indices for some of that view's axes."""

    def __init__(self, x: Array, key: Any) -> None:
        entries = [_entry(each) for each in (key if type(key) is tuple else (key,))]
        if sum(each is Ellipsis for each in entries) > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        spare = x.ndim - sum(map(_axes_taken, entries))
        if spare < 0:
            raise IndexError(
                f"too many indices for array: array is {x.ndim}-dimensional, "
                f"but {x.ndim - spare} were indexed"
            )
        basic: list[Any] = []
        self.indices: dict[int, Any] = {}
        self.may_repeat = False
        # For each index that is not known to be in range, the axis of `x` that it is for.
        self.unproven: dict[int, int] = {}
        axis = 0
        for entry in entries:
            if entry is Ellipsis:
                basic += [slice(None)] * spare
            elif entry is None or type(entry) is slice:
                basic.append(entry)
            elif entry.dtype == BOOL:
                self._add_mask(x, entry, axis, basic)
            else:
                self.indices[len(basic)], self.unproven[len(basic)] = entry, axis
                self.may_repeat |= entry.size > 1
                basic.append(slice(None))
            axis += spare if entry is Ellipsis else _axes_taken(entry)
        self.view = view(x, *locate(x._layout, (*basic, ...))[:2])
        # An ellipsis parts two indices even if it stands for no axis.
        advanced = [n for n, each in enumerate(entries) if hasattr(each, "dtype")]
        self.are_adjacent = advanced[-1] - advanced[0] == len(advanced) - 1

    def _add_mask(self, x: Array, mask: Any, axis: int, basic: list[Any]) -> None:
        for number, (extent, wanted) in enumerate(zip(mask.shape, x.shape[axis:]), axis):
            if extent != wanted and extent:
                raise IndexError(
                    f"boolean index did not match indexed array along axis {number}; size of axis "
                    f"is {wanted} but size of corresponding boolean axis is {extent}"
                )
        for index in counting.nonzero(on_device_of(x, mask).reshape(mask.shape or 1)):
            self.indices[len(basic)] = index
            basic.append(slice(None) if mask.ndim else None)


def _entry(entry: Any) -> Any:
    """A slice, None, the ellipsis, or an array of integers or booleans on either side."""
    if entry is None or entry is Ellipsis or type(entry) is slice:
        return entry
    if not isinstance(entry, Array):
        is_untyped = not hasattr(entry, "dtype")
        is_integer = hasattr(entry, "__index__") and is_untyped and not isinstance(entry, bool)
        entry = np.asarray(operator.index(entry) if is_integer else entry)
        entry = entry.astype(INT64) if is_untyped and not entry.size else entry
    if entry.dtype.kind not in "biu":
        raise IndexError(
            f"arrays used as indices must be of integer or boolean type, not {entry.dtype}"
        )
    return entry


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return 1 if type(entry) is slice or entry.dtype != BOOL else int(entry.ndim)


class _Located:
    """``is_bad`` is what the device finds of the indices that the host cannot see."""

    def __init__(self, x: Array, key: Any) -> None:
        self.key = parts = _Key(x, key)
        base, itemsize = parts.view, x.itemsize
        try:
            shape = broadcast_shape([each.shape for each in parts.indices.values()])
        except ValueError:
            shapes = " ".join(str(each.shape) for each in parts.indices.values())
            message = f"shape mismatch: indexing arrays could not be broadcast together: {shapes}"
            raise IndexError(message) from None
        self.is_bad: Array | None = None
        places = positions(x, 1).reshape([1] * len(shape))
        for axis, index in parts.indices.items():
            if axis in parts.unproven and (0 not in shape or not index.ndim):
                index = self._in_range(x, index, parts.unproven[axis], base.shape[axis])
            places = places + on_device_of(x, index).astype(INT64, copy=False) * (
                base.strides[axis] // itemsize
            )

        others = [axis for axis in range(base.ndim) if axis not in parts.indices]
        before = [axis for axis in others if parts.are_adjacent and axis < min(parts.indices)]
        after = others[len(before) :]
        shape = (*(base.shape[a] for a in before), *shape, *(base.shape[a] for a in after))
        for axis in reversed(before):
            steps = positions(x, base.shape[axis]) * (base.strides[axis] // itemsize)
            places = steps.reshape(-1 if steps.size else 0, *[1] * places.ndim) + places
        # As many of the last axes as have one stride between them are a run.
        while (
            run := aliasing.reshaped(tail := base._layout.permuted(after), (tail.size,))
        ) is None:
            axis = after.pop(0)
            places = places[..., None] + positions(x, base.shape[axis]) * (
                base.strides[axis] // itemsize
            )
        self.selection = Selection(base, shape, places, run.size, run.strides[0] // itemsize)

    def _in_range(self, x: Array, index: Any, axis: int, extent: int) -> Any:
        if not isinstance(index, Array) or not extent:
            lowest, highest = int(index.min()), int(index.max())
            if lowest < -extent or highest >= extent:
                bad = lowest if lowest < -extent else highest
                raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {extent}")
            return on_device_of(x, index).astype(INT64) % extent
        wide = on_device_of(x, index).astype(INT64, copy=False)
        is_outside = (wide < -extent) | (wide >= extent)
        self.is_bad = is_outside.any() if self.is_bad is None else self.is_bad | is_outside.any()
        return where(is_outside, 0, where(wide < 0, wide + extent, wide))

    def raise_later(self, x: Array, result: Array, spoils: bool) -> None:
        if self.is_bad is not None:
            error = IndexError(f"an array of indices is out of bounds for the shape {x.shape}")
            host.raise_later_if(self.is_bad, error, result, spoils)


def select(x: Array, key: Any) -> Array:
    if isinstance(key, Array) and key._layout.dtype is BOOL and key._layout.shape == x.shape:
        return counting.chosen(on_device_of(x, key), x)
    located = _Located(reachable(x), key)
    result = scalar_if_0d(moves.gather(located.selection))
    located.raise_later(x, result, spoils=True)
    return result


def values_for(x: Array, value: Any, ndim: int) -> Array:
    """In the dtype of ``x``, without the leading axes of extent 1 that it has too many."""
    if not isinstance(value, Array):
        value = copies.from_host(x._storage.runtime, np.asarray(value, x.dtype))
    while value.ndim > ndim and value.shape[0] == 1:
        value = value.reshape(value.shape[1:])
    return value.astype(x.dtype, copy=False)  # type: ignore[no-any-return]


def assign_to(x: Array, key: Any, value: Any) -> None:
    is_mask = getattr(key, "dtype", None) == BOOL and key.shape == x.shape[: key.ndim]
    if is_mask and np.ndim(value) == 0:
        # This fuses, and need not wait to learn how many elements there are.
        mask = on_device_of(x, key)[(..., *[None] * (x.ndim - key.ndim))]
        new = (
            values_for(x, value, 0) if isinstance(value, Array) else np.asarray(value, x.dtype)[()]
        )
        assign(x, where(mask, new, x))
        return
    is_vector = is_mask and key.ndim == x.ndim > 0 and np.ndim(value) == 1 and len(value) != 1
    if (
        is_vector
        and x._layout.writeable
        and x._layout.is_dense(range(x.ndim))
        and not is_borrowed(x)
    ):
        counting.place(on_device_of(x, key), values_for(x, value, 1), x)
        return

    def write(chosen: Selection, may_repeat: bool) -> None:
        moves.scatter(chosen, values_for(x, value, len(chosen.shape)), may_repeat)

    update(x, key, write)


def update(x: Array, key: Any, write: Callable[[Selection, bool], None]) -> None:
    """If an index is out of bounds, nothing is written."""
    if not x._layout.writeable:
        raise ValueError("assignment destination is read-only")
    target = copies.copy(x) if is_borrowed(x) else x
    located = _Located(target, key)
    chosen = located.selection
    if located.is_bad is not None:
        chosen = chosen._replace(places=where(located.is_bad, NOWHERE, chosen.places))
    write(chosen, located.key.may_repeat)
    assign(x, target)
    located.raise_later(x, x, spoils=False)


def has_arrays(key: Any) -> bool:
    return any(map(is_advanced, key if type(key) is tuple else (key,)))


def take_in_range(x: Array, indices: Array, axis: int = 0) -> Array:
    """``take`` for int64 indices that are known to be from 0 up to the extent."""
    if not x.flags.c_contiguous:
        # Indexing checks, but does not copy all of `x`.
        return scalar_if_0d(x[on_axis(axis, indices)])
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    run = math.prod(after)
    starts = positions(x, math.prod(before))[:, None] * x.shape[axis] if before else 0
    places = (starts + indices.ravel()) * run if before or after else indices
    shape = (*before, *indices.shape, *after)
    return scalar_if_0d(moves.gather(moves.Selection(dense(x), shape, places, run, 1)))


def take_along(x: Array, indices: Array, axis: int) -> Array:
    return x[key_along(x, indices, axis)]


def key_along(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.ndim != x.ndim:
        raise ValueError(
            f"indices of shape {indices.shape} need as many axes as the shape {x.shape}"
        )
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    ranges = [positions(x, n)[(..., *[None] * (x.ndim - 1 - a))] for a, n in enumerate(x.shape)]
    return (*ranges[:axis], indices, *ranges[axis + 1 :])
