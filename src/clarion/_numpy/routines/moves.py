"""Reading and writing elements at computed places."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from clarion._compiler.templates import Templates
from clarion._core.dtypes import INT32, INT64, UINT32, UINT64
from clarion._core.layout import Shape, reach
from clarion._numpy.array import Array
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.recording import where
from clarion._numpy.routines import sorts
from clarion._numpy.routines.basics import as_bits, dense, empty, unaliased
from clarion._numpy.routines.combining import folded
from clarion._runtime import host
from clarion._runtime.routines import Routine, within_group_limits

NOWHERE = -(1 << 63)
"""A place that is not written."""

_FILE = Templates(__package__, "moves.cl")
_routine = partial(Routine, _FILE, is_partial=True)
_gather = _routine("gather", "source places", "out", "count run step")
_scatter = _routine("scatter", "values places", "target", "count run step value_step")
_enter = _routine("enter", "places", "winners", "count lowest")
_compete = _routine("compete", "places", "winners", "count lowest")
_drop_losers = _routine("drop_losers", "places winners", "kept", "count lowest")
_fold_in_turn = _routine("fold_in_turn", "values places", "target", "count run step")
_fold_sorted = _routine(
    "fold_sorted", "values keys order", "target", "start stop run step lowest span"
)
_MAX_COMPETITORS = (1 << 31) - 1
# One work-item folds all that goes to a place. Past this many values, a launch could last long
# enough for a display's watchdog.
_LONGEST_FOLD = 1 << 18
_FEW_LAUNCHES = 4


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


@within_group_limits
def gather(chosen: Selection) -> Array:
    out = empty(chosen.base, chosen.shape, chosen.base.dtype)
    if chosen.size:
        arrays = as_bits(chosen.base), dense(chosen.places), as_bits(out)
        _gather(chosen.size, arrays, (chosen.size, chosen.run, chosen.step))
    return out


@within_group_limits
def scatter(chosen: Selection, values: Array, may_repeat: bool) -> None:
    """``values`` has the dtype of the base, and broadcasts to the selection's shape."""
    spread = broadcast_to(values, chosen.shape)
    if not chosen.size:
        return
    is_uniform = values.size == 1
    values = unaliased(values if is_uniform else spread, chosen.base)
    places = dense(chosen.places)
    host.check_update(chosen.base, values, places)
    if may_repeat and not is_uniform and places.size > 1:
        places = _last_of_each(chosen.base, places)
    numbers = (chosen.size, chosen.run, chosen.step, int(not is_uniform))
    _scatter(chosen.size, (as_bits(values), places, as_bits(chosen.base)), numbers)


def _reached(base: Array) -> tuple[int, int]:
    """Its lowest place, and how many there are from that to its highest."""
    lowest, highest = (end // base.itemsize for end in reach(base.shape, base.strides))
    return lowest, highest - lowest + 1


def _last_of_each(base: Array, places: Array) -> Array:
    if places.size > _MAX_COMPETITORS:
        raise ValueError(f"an assignment takes at most {_MAX_COMPETITORS:,} indices")
    lowest, span = _reached(base)
    winners, kept = empty(base, (span,), INT32), empty(base, places.shape, INT64)
    numbers = (places.size, lowest)
    _enter(places.size, (places, winners), numbers)
    _compete(places.size, (places, winners), numbers)
    _drop_losers(places.size, (places, winners, kept), numbers)
    return kept


@within_group_limits
def fold_at(name: str, chosen: Selection, values: Array) -> None:
    """As ``ufunc.at``: a place that is repeated takes each of its values in turn."""
    spread = broadcast_to(values, chosen.shape)
    if not chosen.size:
        return
    base, places, fold = chosen.base, chosen.places.ravel(), folded(name, values.dtype)
    values, numbers = unaliased(spread, base), (chosen.size, chosen.run, chosen.step)
    host.check_update(base, values, places)
    if base._storage.runtime.target.schedule == "cpu":
        _fold_in_turn(1, (values, dense(places), base), numbers, group=1, folded=fold)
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
            (stop - start) * chosen.run,
            (values, keys, order, base),
            (start, stop, chosen.run, chosen.step, lowest, span),
            folded=fold,
        )
