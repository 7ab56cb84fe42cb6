"""Indexing with arrays of integers or booleans."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from clarion._compiler.operations import CAST, INDEXING, NOWHERE
from clarion._core.aliasing import overlaps_itself
from clarion._core.dtypes import BOOL, INT64
from clarion._core.layout import Layout, broadcast_shape, dense_layout
from clarion._native import is_advanced, locate
from clarion._numpy import copies, selections
from clarion._numpy.copies import assign, is_borrowed, on_device_of, scalar_if_0d, view, wrap
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, ufunc, where
from clarion._numpy.routines import counting, exact_sums, moves
from clarion._numpy.routines.basics import dense, reachable, unaliased
from clarion._numpy.routines.moves import Selection
from clarion._runtime import host

# With fewer, a pass over the indices costs less than one more kernel to compile.
_MANY_INDICES = 1 << 18


class _Key:
    """A parsed key: the view that its slices give, and index arrays for some of its axes."""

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
        self.view = view(x, *locate(x._layout, (*basic, ...)))
        # An ellipsis separates two indices even if it stands for no axis.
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
    """Normalise one part of a key: a slice, None, the ellipsis, or a host or device index array."""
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
    """The elements that a key selects, as offsets into the array's memory.

    ``outside`` checks the indices that are on the device: it is 0 where one is out of bounds, and
    NOWHERE elsewhere. With ``is_proven``, the indices are known to be in range.
    """

    def __init__(self, x: Array, key: Any, is_proven: bool = False) -> None:
        self.key = parts = _Key(x, key)
        parts.unproven = {} if is_proven else parts.unproven
        base, itemsize = parts.view, x.itemsize
        try:
            shape = broadcast_shape([each.shape for each in parts.indices.values()])
        except ValueError:
            shapes = " ".join(str(each.shape) for each in parts.indices.values())
            message = f"shape mismatch: indexing arrays could not be broadcast together: {shapes}"
            raise IndexError(message) from None
        others = [axis for axis in range(base.ndim) if axis not in parts.indices]
        before = [axis for axis in others if parts.are_adjacent and axis < min(parts.indices)]
        after = others[len(before) :]
        self._spread = (..., *[None] * len(after))
        self.outside: Array | None = None
        places: Array | None = None
        for axis, index in parts.indices.items():
            if axis in parts.unproven and (0 not in shape or not index.ndim):
                index = self._in_range(x, index, parts.unproven[axis], base.shape[axis])
            else:
                index = _clamped(on_device_of(x, index)[self._spread], base.shape[axis])
            step = base.strides[axis] // itemsize
            index = index if step == 1 else index * step
            places = index if places is None else places + index
        assert places is not None
        first, last = base._layout.permuted(before), base._layout.permuted(after)
        layout = first.restrided(
            first.shape + shape + last.shape, first.strides + (0,) * len(shape) + last.strides
        )
        self.selection = Selection(base, wrap(base._storage, layout, base._offset), places)

    def _in_range(self, x: Array, index: Any, axis: int, extent: int) -> Array:
        is_on_host = not isinstance(index, Array) or not extent
        if is_on_host:
            lowest, highest = int(index.min()), int(index.max())
            if lowest < -extent or highest >= extent:
                bad = lowest if lowest < -extent else highest
                raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {extent}")
        index = on_device_of(x, index)[self._spread]
        if not is_on_host:
            outside = _apply("if_outside", index, extent)
            self.outside = (
                outside if self.outside is None else ufunc("maximum", self.outside, outside)
            )
        return _clamped(index, extent)


def _apply(name: str, index: Array, extent: int) -> Array:
    return index._storage.runtime.current.tape.record(Array, INDEXING[name], (index, extent))


def _clamped(index: Array, extent: int) -> Array:
    """Clamp an index to its axis. Even valid ones need it: spare work-items compute on padding."""
    return _apply("in_range", index, extent)


def _out_of_bounds(x: Array) -> IndexError:
    return IndexError(f"an array of indices is out of bounds for the shape {x.shape}")


def _is_leading_mask(key: Any, x: Array) -> bool:
    if type(key) is not Array or key._layout.dtype is not BOOL:
        return False
    return key._layout.shape == x._layout.shape[: len(key._layout.shape)]


def _chooser(
    mask: Array, known: dict[Any, Any] | None = None, arrays: int = 1
) -> Callable[[Array], Array]:
    """Count a mask once, and return a function that gives ``x[mask]`` for any ``x``.

    ``arrays`` is about how often that function will be called.
    """
    counted = counting.Counted(mask, known)
    # One list of places serves them all, and their gathers fuse with what follows.
    places = counted.chosen() if arrays > 1 and counted.count else None

    def choose(x: Array) -> Array:
        if x._layout.shape == mask._layout.shape:
            if places is None:
                return counted.chosen(x)
            return moves.gather(moves.at_places(dense(x), places))
        if not mask.ndim:
            return x[None][: counted.count].copy()
        return moves.gather(_Located(reachable(x), counted.nonzero(), is_proven=True).selection)

    return choose


def select(x: Array, key: Any) -> Array:
    if _is_leading_mask(key, x):
        selected = selections.select(x, key, _chooser)
        return _chooser(key)(x) if selected is None else selected
    if isinstance(key, Array) and key.dtype.kind in "iu" and key.ndim and x.ndim and len(x):
        # The fast path for the commonest key, one array of integers.
        key = key[(..., *[None] * (x.ndim - 1))] if x.ndim > 1 else key
        chosen = _along(x, key, 0)
        outside: Array | None = _apply("if_outside", key, len(x))
    else:
        located = _Located(reachable(x), key)
        chosen, outside = located.selection, located.outside
        del located
    if outside is None:
        return scalar_if_0d(moves.gather(chosen))
    flag, raised = moves.flag_if_any(
        outside, chosen.shape if chosen.origins.size else outside.shape
    )
    del outside
    result = scalar_if_0d(moves.gather(chosen))
    del chosen
    host.raise_later_if(flag, _out_of_bounds(x), result, raised=raised)
    return result


def values_for(x: Array, value: Any, ndim: int) -> Array:
    """Convert a value to the dtype of ``x``, and drop surplus leading axes of length 1."""
    if not isinstance(value, Array):
        runtime, value = x._storage.runtime, np.asarray(value, x.dtype)
        if not value.ndim:
            return runtime.current.tape.record(Array, CAST, (value[()],), dense_layout((), x.dtype))
        value = copies.from_host(runtime, value)
    while value.ndim > ndim and value.shape[0] == 1:
        value = value.reshape(value.shape[1:])
    return value.astype(x.dtype, copy=False)  # type: ignore[no-any-return]


def _fuses(x: Array, mask: Array, value: Array) -> bool:
    """Record ``x[mask] = value`` as one map, if the value is a selection by the same mask.

    Return whether that was done.
    """
    layout, own = x._layout, value._selection
    if own is None or not _is_plain_target(layout):
        return False
    is_alike = own.empty._layout.shape[1:] == layout.shape[len(mask._layout.shape) :]
    if not (is_alike and (found := selections.spread(value, mask))):
        return False
    values, chosen = found
    if values._layout.dtype is not layout.dtype:
        values = values.astype(layout.dtype)
    x._storage.runtime.current.tape.record(Array, CAST, (where(chosen, values, x),), x)
    return True


@lru_cache(maxsize=1024)
def _is_plain_target(layout: Layout) -> bool:
    itemsize = layout.dtype.itemsize
    return layout.writeable and not overlaps_itself(layout.shape, layout.strides, itemsize)


def assign_to(x: Array, key: Any, value: Any) -> None:
    if selections.is_selected(value) and _is_leading_mask(key, x) and _fuses(x, key, value):
        return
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
    """Call ``write`` on the elements that a key selects. One bad index cancels the whole write."""
    if not x._layout.writeable:
        raise ValueError("assignment destination is read-only")
    target = copies.copy(x) if is_borrowed(x) else x
    located = _Located(target, key)
    chosen, may_repeat = located.selection, located.key.may_repeat
    is_bad = None if located.outside is None else (located.outside == 0).any()
    del located
    if is_bad is not None:
        chosen = chosen._replace(places=where(is_bad, NOWHERE, chosen.places))
    write(chosen, may_repeat)
    del chosen
    assign(x, target)
    if is_bad is not None:
        host.raise_later_if(is_bad, _out_of_bounds(x), x, spoils=False)


def added_by_index(x: Array, key: Any, value: Any) -> bool:
    """Do ``add.at`` for a vector and as many indices as values. Return False if it is not done.

    The kernel reads the indices as they are, which saves a pass that would make places of them.
    """
    is_plain = type(key) is type(value) is Array and key.dtype.kind in "iu"
    is_plain = is_plain and x.ndim == 1 and x.size > 0 and key.shape == value.shape
    if not (is_plain and x._layout.writeable and x.flags.c_contiguous) or is_borrowed(x):
        return False
    is_in_turn = x._storage.runtime.target.schedule == "cpu" and key.size >= _MANY_INDICES
    if not (is_in_turn or exact_sums.suits(x, key.size)):
        return False
    indices, values = unaliased(key, x), unaliased(values_for(x, value, key.ndim), x)
    host.check_update(x, values, indices)
    terms = None if is_in_turn else exact_sums.Terms(x, values)
    # The device checks the indices while the host waits for the terms' range.
    is_bad = (_apply("if_outside", indices, x.size) == 0).any()
    is_bad._storage.start()
    if terms is None:
        moves.add_in_turn(x, indices, values, is_bad)
    elif not terms.add(indices, is_bad):
        return False
    host.raise_later_if(is_bad, _out_of_bounds(x), x, spoils=False)
    return True


def has_arrays(key: Any) -> bool:
    return any(map(is_advanced, key if type(key) is tuple else (key,)))


def take_in_range(x: Array, indices: Array, axis: int = 0) -> Array:
    """``take`` for int64 indices that are known to be from 0 up to the extent."""
    spread = indices[(..., *[None] * (x.ndim - 1 - axis))]
    return scalar_if_0d(moves.gather(_along(x, spread, axis)))


def _along(x: Array, indices: Array, axis: int) -> Selection:
    """Select along one axis. ``indices`` ends in an axis of length 1 for each later axis."""
    x = reachable(x)
    own, rank = x._layout, indices.ndim - (x.ndim - 1 - axis)
    shape, strides, step = own.shape, own.strides, own.strides[axis] // own.dtype.itemsize
    layout = own.restrided(
        (*shape[:axis], *indices._layout.shape[:rank], *shape[axis + 1 :]),
        (*strides[:axis], *[0] * rank, *strides[axis + 1 :]),
    )
    places = _clamped(indices, shape[axis])
    return Selection(x, wrap(x._storage, layout, x._offset), places if step == 1 else places * step)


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
