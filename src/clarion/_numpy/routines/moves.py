"""Reading and writing elements at computed places."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from clarion._compiler.operations import GATHER, NOWHERE, SCATTER, Operation
from clarion._compiler.primitives.kernels import MOVES
from clarion._core import aliasing
from clarion._core.dtypes import INT32, INT64, UINT32, UINT64
from clarion._core.layout import Layout, Shape, dense_layout, reach
from clarion._numpy.copies import wrap
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, ufunc, where
from clarion._numpy.routines import exact_sums, sorts
from clarion._numpy.routines.basics import dense, empty, unaliased
from clarion._numpy.routines.combining import folded
from clarion._runtime import host
from clarion._runtime.primitives import Routine, reserve, within_group_limits

_routine = partial(Routine, MOVES, is_partial=True)
_compete = _routine("compete", "places", "winners", "count lowest")
_fold_in_turn = _routine("fold_in_turn", "values places", "target", "count run step")
_fold_by_index = _routine("fold_by_index", "values indices is_bad", "target", "count span")
_fold_sorted = _routine(
    "fold_sorted", "values keys order", "target", "start stop run step lowest span"
)
_add_integers = _routine("add_integers", "values places", "target", "count")
_MAX_COMPETITORS = (1 << 31) - 1
# One work-item folds all that goes to a place. Past this many values, a launch could last long
# enough for a display's watchdog.
_LONGEST_FOLD = 1 << 18
_FEW_LAUNCHES = 4
# They start far from any number that memory is likely to hold.
_flag_values = itertools.count(int.from_bytes(os.urandom(7)) + (0x5A << 56))


class Selection(NamedTuple):
    """Each element of ``origins``, moved on by as many elements as ``places`` says.

    ``origins`` is a view of ``base`` that stands still along the axes that ``places`` moves along.
    """

    base: Array
    origins: Array
    places: Array

    @property
    def shape(self) -> Shape:
        return self.origins._layout.shape


def at_places(vector: Array, places: Array) -> Selection:
    """The elements of a dense vector at places that are known to be in range."""
    return Selection(vector, _everywhere(vector, places.shape), places)


def gather(chosen: Selection) -> Array:
    layout = dense_layout(chosen.shape, chosen.origins._layout.dtype)
    return _record(GATHER, chosen.origins, (chosen.origins, chosen.places), layout)


def _write(origins: Array, places: Array, values: Array | int) -> None:
    _record(SCATTER, origins, (values, places), origins)


def _record(
    operation: Operation, indexed: Array, operands: Sequence[Array | int], into: Array | Layout
) -> Array:
    """Record work that may reach any element of ``indexed``, which must be on the device whole."""
    tape = indexed._storage.runtime.current.tape
    is_large = indexed._layout.size and reserve([indexed])
    result = tape.record(Array, operation, operands, into)
    if is_large:
        tape.flush()
    return result


@within_group_limits
def scatter(chosen: Selection, values: Array, may_repeat: bool) -> None:
    """``values`` has the dtype of the base, and broadcasts to the selection's shape."""
    origins, places = chosen.origins, chosen.places
    # This raises if the values do not suit the shape.
    broadcast_to(values, chosen.shape)
    if not origins.size:
        return
    values, places = (x.copy() if x._storage is origins._storage else x for x in (values, places))
    host.check_update(origins, values, places)
    if may_repeat and values.size > 1 and places.size > 1:
        places = _last_of_each(chosen.base, places)
    _write(origins, places, values)


def new_flag(like: Array) -> tuple[Array, int]:
    """Return a flag, and the value that raises it. No two share a value, so none needs clearing."""
    return empty(like, (), INT64), next(_flag_values)


def flag_if_any(places: Array, shape: Shape) -> tuple[Array, int]:
    """Return a flag, and the value that it gets if any of these places is 0 and not NOWHERE.

    The places are broadcast to ``shape``, so that the kernel of the work with that shape sets it.
    """
    flag, raised = new_flag(places)
    _write(_everywhere(flag, shape), places, raised)
    return flag, raised


def _everywhere(x: Array, shape: Shape) -> Array:
    """A view that has the first element of ``x`` at every point of a shape."""
    return wrap(x._storage, x._layout.restrided(shape, (0,) * len(shape)), x._offset)


def _reached(base: Array) -> tuple[int, int]:
    """Its lowest place, and how many there are from that to its highest."""
    lowest, highest = (end // base.itemsize for end in reach(base.shape, base.strides))
    return lowest, highest - lowest + 1


def _last_of_each(base: Array, places: Array) -> Array:
    if places.size > _MAX_COMPETITORS:
        raise ValueError(f"an assignment takes at most {_MAX_COMPETITORS:,} indices")
    lowest, span = _reached(base)
    winners, places = empty(base, (span,), INT32), dense(places)
    own = where(places == NOWHERE, NOWHERE, places - lowest)
    _write(_everywhere(winners, places.shape), own, -1)
    _compete(places.size, (places, winners), (places.size, lowest))
    found = gather(at_places(winners, ufunc("maximum", own, 0)))
    return where(found == positions(base, places.size).reshape(places.shape), places, NOWHERE)


def _runs(chosen: Selection) -> tuple[Array, int, int]:
    """The first place of each run of evenly spaced elements, in C order, their length and step."""
    layout, places = chosen.origins._layout, chosen.places
    rank, itemsize = len(layout.shape), layout.dtype.itemsize
    first = rank - next((n for n, extent in enumerate(places.shape[::-1]) if extent > 1), rank)
    while True:
        tail = layout.permuted(range(first, rank))
        if (run := aliasing.reshaped(tail, (tail.size,))) is not None:
            break
        first += 1
    places = places.reshape(((1,) * (rank - places.ndim) + places.shape)[:first])
    for axis, (extent, stride) in enumerate(zip(layout.shape[:first], layout.strides)):
        if stride:
            steps = positions(places, extent) * (stride // itemsize)
            places = places + steps.reshape(extent, *[1] * (first - 1 - axis))
    return broadcast_to(places, layout.shape[:first]).ravel(), run.size, run.strides[0] // itemsize


@within_group_limits
def fold_at(name: str, chosen: Selection, values: Array) -> None:
    """As ``ufunc.at``: a place that is repeated takes each of its values in turn."""
    spread = broadcast_to(values, chosen.shape)
    if not spread.size:
        return
    base, (places, run, step), fold = chosen.base, _runs(chosen), folded(name, values.dtype)
    values, numbers = unaliased(spread, base), (spread.size, run, step)
    host.check_update(base, values, places)
    if base._storage.runtime.target.schedule == "cpu":
        _fold_in_turn(1, (values, dense(places), base), numbers, group=1, folded=fold)
        return
    if name == "add" and run == 1 and _added_at(base, dense(places), values):
        return
    lowest, span = _reached(base)
    keys = where(places == NOWHERE, span, places - lowest).astype(
        UINT32 if span < 1 << 32 else UINT64
    )
    keys, order = sorts.sorted_with_order(keys, span.bit_length())
    count, each = keys.size, _LONGEST_FOLD
    if count > _FEW_LAUNCHES * each and not (keys[each:] == keys[:-each]).any():
        each = count
    for start in range(0, count, each):
        stop = min(start + each, count)
        _fold_sorted(
            (stop - start) * run,
            (values, keys, order, base),
            (start, stop, run, step, lowest, span),
            folded=fold,
        )


@within_group_limits
def add_in_turn(vector: Array, indices: Array, values: Array, is_bad: Array) -> None:
    """For a CPU. All arrays are dense. Nothing is added if the 0-d flag ``is_bad`` is set."""
    arrays, fold = (values, indices, is_bad, vector), folded("add", values.dtype)
    _fold_by_index(1, arrays, (values.size, vector.size), group=1, folded=fold)


def _added_at(base: Array, places: Array, values: Array) -> bool:
    """Add with atomic operations on integers, whose order cannot matter. Return False if not."""
    if base.dtype.kind in "iu" and base.itemsize >= 4:
        _add_integers(values.size, (values, places, base), (values.size,))
        return True
    return exact_sums.suits(base, values.size) and exact_sums.Terms(base, values).add(places)
