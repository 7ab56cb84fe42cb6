"""Reading and writing elements at computed places."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from clarion._array import views
from clarion._array.routines import sorts
from clarion._array.routines.basics import as_bits, dense, empty, reachable
from clarion._array.routines.combining import folded
from clarion._compiler.templates import Templates
from clarion._core.dtypes import INT32, INT64
from clarion._core.layout import Shape, reach
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

NOWHERE = -(1 << 63)
"""A place that is not written."""

_FILE = Templates(__package__, "moves.cl")
_routine = partial(Routine, _FILE, is_partial=True)
_gather = _routine("gather", "source places", "out", "count run step")
_scatter = _routine("scatter", "values places", "target", "count run step value_step")
_enter = _routine("enter", "places", "winners", "count lowest")
_compete = _routine("compete", "places", "winners", "count lowest")
_drop_losers = _routine("drop_losers", "places winners", "kept", "count lowest")
_fold_at = _routine("fold_at", "values places order", "target", "count run step")
_MAX_COMPETITORS = (1 << 31) - 1


class Selection(NamedTuple):
    """Elements of ``base``, in the C order of ``shape``: a run from each of ``places``.

    Places count elements from the first one of ``base``, and runs that differ do not overlap.
    """

    base: Array
    shape: Shape
    places: Array
    run: int = 1
    step: int = 0

    @property
    def size(self) -> int:
        return self.places.size * self.run


def gather(chosen: Selection) -> Array:
    out = empty(chosen.base, chosen.shape, chosen.base.dtype)
    if chosen.size:
        arrays = as_bits(chosen.base), dense(chosen.places), as_bits(out)
        _gather(chosen.size, arrays, (chosen.size, chosen.run, chosen.step))
    return out


def scatter(chosen: Selection, values: Array, may_repeat: bool) -> None:
    """``values`` has the dtype of the base, and broadcasts to the selection's shape."""
    spread = views.broadcast_to(values, chosen.shape)
    if not chosen.size:
        return
    is_uniform = values.size == 1
    values = _apart(values if is_uniform else spread, chosen.base)
    places = dense(chosen.places)
    if may_repeat and not is_uniform and places.size > 1:
        places = _last_of_each(chosen.base, places)
    numbers = (chosen.size, chosen.run, chosen.step, int(not is_uniform))
    _scatter(chosen.size, (as_bits(values), places, as_bits(chosen.base)), numbers)


def _apart(values: Array, target: Array) -> Array:
    return values.copy() if values._storage is target._storage else dense(values)


def _last_of_each(base: Array, places: Array) -> Array:
    if places.size > _MAX_COMPETITORS:
        raise ValueError(f"an assignment takes at most {_MAX_COMPETITORS:,} indices")
    lowest, highest = (end // base.itemsize for end in reach(base.shape, base.strides))
    winners, kept = empty(base, (highest - lowest + 1,), INT32), empty(base, places.shape, INT64)
    numbers = (places.size, lowest)
    _enter(places.size, (places, winners), numbers)
    _compete(places.size, (places, winners), numbers)
    _drop_losers(places.size, (places, winners, kept), numbers)
    return kept


def fold_at(name: str, chosen: Selection, values: Array) -> None:
    """As ``ufunc.at``: a place that is repeated takes each of its values in turn."""
    spread = views.broadcast_to(values, chosen.shape)
    if chosen.size:
        places = chosen.places.ravel()
        order = sorts.argsort(places)
        ordered = gather(Selection(reachable(places), order.shape, order))
        arrays = _apart(spread, chosen.base), ordered, order, chosen.base
        numbers = (chosen.size, chosen.run, chosen.step)
        _fold_at(chosen.size, arrays, numbers, folded=folded(name, values.dtype))
