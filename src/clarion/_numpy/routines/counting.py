"""Counting: the elements that a mask chooses, and how many fall in each bin."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from clarion._compiler.primitives.kernels import COUNTING
from clarion._core.dtypes import BOOL, INT32, INT64
from clarion._numpy.ndarray import Array
from clarion._numpy.routines import scans
from clarion._numpy.routines.basics import as_bits, dense, empty, unaliased
from clarion._runtime import host
from clarion._runtime.primitives import Routine, target_for, within_group_limits

MOST_TALLIED = (1 << 31) - 1
"""Of elements, and of bins: the counters have 32 bits."""

_count_chosen = Routine(COUNTING, "count_chosen", "mask", "counts", "count")
_compact = Routine(COUNTING, "compact", "mask source ends", "out", "count", is_partial=True)
_tally = Routine(COUNTING, "tally", "source edges", "counts", "count span bin_count")
_weigh = Routine(COUNTING, "weigh", "source edges weights", "totals", "count span bin_count")
_MASK_TILE, _FEW_TILES = 4096, 256
_LOCAL_BINS = (1024, 7168)
# For each number of bins, how many warps have room for a row each.
_WEIGHED_BINS, _WARP = {1024: 4, 4096: 1}, 32
_GROUPS_PER_UNIT, _SHORTEST_SPAN = 8, 1 << 13


def _group_size(x: Array) -> int:
    target = target_for(COUNTING, x)
    return target.group_size if target.schedule == "gpu" else 1


def chosen(mask: Array, source: Array | None = None) -> Array:
    """The elements of ``source`` where a mask of its shape is true, or else their positions."""
    return Counted(mask).chosen(source)


def place(mask: Array, values: Array, target: Array) -> None:
    """The reverse, into a dense ``target`` of the mask's shape and the dtype of the vector."""
    counted = Counted(unaliased(mask, target))
    if values.size != counted.count:
        raise ValueError(
            f"boolean array indexing assignment cannot assign {values.size} input values to the "
            f"{counted.count} output values where the mask is true"
        )
    values = unaliased(values, target)
    host.check_update(target, values)
    counted.move("out[first + chosen[n]] = source[start + n];", values, target)


class Counted:
    """A mask, with how many elements it chooses in each of its tiles.

    Making one waits for the device, which alone knows that. ``known`` keeps counts for next time,
    and belongs to the mask's storage as long as nothing writes that.
    """

    def __init__(self, mask: Array, known: dict[Any, Any] | None = None) -> None:
        self.mask, self.count, self._size = mask, 0, mask.size
        known, key = {} if known is None else known, (mask._layout, mask._offset)
        if self._size:
            mask = dense(mask, BOOL)
            # The mask is read four bytes at a time.
            self.mask = mask.copy() if mask._offset % 4 else mask
            self._tiles = -(-self._size // _MASK_TILE)
            self._is_summed = int(self._tiles > _FEW_TILES)
            if key not in known:
                ends = self._count()
                known.clear()
                known[key] = ends, int((ends[-1:] if self._is_summed else ends).get().sum())
            self._ends, self.count = known[key]

    def _run(self, routine: Routine, arrays: Sequence[Array], **fields: Any) -> None:
        group = _group_size(self.mask)
        tile = _mask_tile(_MASK_TILE // group)
        routine(self._tiles * group, arrays, (self._size,), group=group, tile=tile, **fields)

    @within_group_limits
    def _count(self) -> Array:
        counts = empty(self.mask, (self._tiles,), INT64)
        self._run(_count_chosen, (self.mask, counts))
        return scans.scan("add", counts, 0, INT64) if self._is_summed else counts

    @within_group_limits
    def move(self, statement: str, source: Array, out: Array) -> None:
        if self.count:
            arrays = self.mask, as_bits(source), self._ends, as_bits(out)
            self._run(_compact, arrays, move=statement, is_summed=self._is_summed)

    def chosen(self, source: Array | None = None) -> Array:
        out = empty(self.mask, (self.count,), INT64 if source is None else source.dtype)
        if source is None:
            self.move("out[start + n] = first + chosen[n];", self.mask, out)
        elif self.count:
            self.move("out[start + n] = source[first + chosen[n]];", dense(source), out)
        return out

    def nonzero(self) -> tuple[Array, ...]:
        flat, found = self.chosen(), []
        for extent in self.mask.shape[:0:-1]:
            flat, index = divmod(flat, max(extent, 1))
            found.append(index)
        return (flat, *reversed(found))


@cache
def _mask_tile(each: int) -> str:
    return COUNTING.fill("mask_tile", each=each, prefix=scans.prefix())


def nonzero(x: Array) -> tuple[Array, ...]:
    if not x.ndim:
        raise ValueError("nonzero does not take a 0-d array: use atleast_1d")
    return Counted(x).nonzero()


@within_group_limits
def tally(x: Array, bins: int, edges: Array | None = None) -> Array:
    """How many elements fall in each bin, of which there is at least one.

    ``edges`` has the dtype of ``x``, which is float32 or float64. Without it, each element is the
    number of its bin. Those that are in no bin are passed over.
    """
    group, units = _group_size(x), x._storage.runtime.target.compute_units
    span = max(-(-x.size // (units * _GROUPS_PER_UNIT * 8 * group)) * 8 * group, _SHORTEST_SPAN)
    groups = -(-x.size // span)
    local_bins = next((most for most in _LOCAL_BINS if bins <= most), 0)
    counts = empty(x, (groups if local_bins else 1, bins), INT32)
    if not local_bins:
        counts[...] = 0
    if groups:
        source = dense(x)
        _tally(
            groups * group,
            (source, source if edges is None else dense(edges), counts),
            (x.size, span, bins),
            group=group,
            local_bins=local_bins,
            **_finding(edges),
        )
    return counts.sum(0)


def _finding(edges: Array | None) -> dict[str, Any]:
    if edges is None:
        find_bin = "if ((ulong)value >= (ulong)bins) continue; const int bin = value;"
        return {"start": "", "find_bin": find_bin}
    start = "const source_t lowest = edges[0], highest = edges[bins];\n"
    start += "const source_t scale = bins / (highest - lowest);"
    return {"start": start, "find_bin": COUNTING.fill("find_bin")}


@within_group_limits
def weigh(x: Array, weights: Array, bins: int, edges: Array | None = None) -> Array | None:
    """Like :func:`tally`, but sum weights, in an order that is the same at every run.

    Return None if that needs a sort: for many bins, or on a GPU whose work-items cannot vote.
    """
    target = target_for(COUNTING, x)
    room = next((most for most in _WEIGHED_BINS if bins <= most), 0)
    is_alone = target.schedule == "cpu"
    if not (room and x.size and weights.dtype.kind == "f" and (is_alone or target.has_warps)):
        return None
    lanes, teams = (1, 1) if is_alone else (_WARP, _WEIGHED_BINS[room])
    wanted = target.compute_units * teams * (_GROUPS_PER_UNIT if is_alone else 4)
    span = max(-(-x.size // (wanted * 8 * lanes)) * 8 * lanes, room)
    rows = -(-x.size // (span * teams)) * teams
    totals, source = empty(x, (rows, bins), weights.dtype), dense(x)
    _weigh(
        rows * lanes,
        (source, source if edges is None else dense(edges), dense(weights), totals),
        (x.size, span, bins),
        group=teams * lanes,
        local_bins=room,
        add=COUNTING.fill("add_alone" if is_alone else "add_in_turns"),
        **_finding(edges),
    )
    return totals.sum(0)
