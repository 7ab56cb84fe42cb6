"""Counting: the elements that a mask chooses, and how many fall in each bin."""

from __future__ import annotations

from functools import cache
from typing import Any

from clarion._compiler.primitives.kernels import COUNTING
from clarion._core.dtypes import BOOL, INT32, INT64
from clarion._numpy.array import Array
from clarion._numpy.routines import scans
from clarion._numpy.routines.basics import as_bits, dense, empty, unaliased
from clarion._runtime import host
from clarion._runtime.primitives import Routine, target_for, within_group_limits

MOST_TALLIED = (1 << 31) - 1
"""Of elements, and of bins: the counters have 32 bits."""

_count_chosen = Routine(COUNTING, "count_chosen", "mask", "counts", "count")
_compact = Routine(COUNTING, "compact", "mask source ends", "out", "count", is_partial=True)
_tally = Routine(COUNTING, "tally", "source edges", "counts", "count span bin_count")
_MASK_TILE = 4096
_LOCAL_BINS = (1024, 7168)
_GROUPS_PER_UNIT, _SHORTEST_SPAN = 8, 1 << 13


def _group_size(x: Array) -> int:
    target = target_for(COUNTING, x)
    return target.group_size if target.schedule == "gpu" else 1


@within_group_limits
def chosen(mask: Array, source: Array | None = None) -> Array:
    """The elements of ``source`` where a mask of its shape is true, or else their flat positions.

    It waits for the device, which alone knows how many there are.
    """
    counted = _Counted(mask)
    out = empty(mask, (counted.count,), INT64 if source is None else source.dtype)
    if source is None:
        counted.move("out[start + n] = first + chosen[n];", counted.mask, out)
    elif out.size:
        counted.move("out[start + n] = source[first + chosen[n]];", dense(source), out)
    return out


@within_group_limits
def place(mask: Array, values: Array, target: Array) -> None:
    """The reverse, into a dense ``target`` of the mask's shape and the dtype of the vector."""
    counted = _Counted(unaliased(mask, target))
    if values.size != counted.count:
        raise ValueError(
            f"boolean array indexing assignment cannot assign {values.size} input values to the "
            f"{counted.count} output values where the mask is true"
        )
    values = unaliased(values, target)
    host.check_update(target, values)
    counted.move("out[first + chosen[n]] = source[start + n];", values, target)


class _Counted:
    """A mask, with how many elements it chooses up to the end of each of its tiles."""

    def __init__(self, mask: Array) -> None:
        self.mask, self.count = mask, 0
        if not mask.size:
            return
        mask, group = dense(mask, BOOL), _group_size(mask)
        # The mask is read four bytes at a time.
        self.mask = mask = mask.copy() if mask._offset % 4 else mask
        tiles = -(-mask.size // _MASK_TILE)
        self._items = tiles * group
        self._options: dict[str, Any] = {"group": group, "tile": _mask_tile(_MASK_TILE // group)}
        counts = empty(mask, (tiles,), INT64)
        _count_chosen(self._items, (mask, counts), (mask.size,), **self._options)
        self._ends = scans.scan("add", counts, 0, INT64) if tiles > 1 else counts
        self.count = int(self._ends[-1:].get()[0])

    def move(self, statement: str, source: Array, out: Array) -> None:
        if self.count:
            arrays = self.mask, as_bits(source), self._ends, as_bits(out)
            _compact(self._items, arrays, (self.mask.size,), move=statement, **self._options)


@cache
def _mask_tile(each: int) -> str:
    return COUNTING.fill("mask_tile", each=each, prefix=scans.prefix())


def nonzero(x: Array) -> tuple[Array, ...]:
    if not x.ndim:
        raise ValueError("nonzero does not take a 0-d array: use atleast_1d")
    flat, found = chosen(x), []
    for extent in x.shape[:0:-1]:
        flat, index = divmod(flat, max(extent, 1))
        found.append(index)
    return (flat, *reversed(found))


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
    if edges is None:
        start, find_bin = "", "if ((ulong)value >= (ulong)bins) continue; const int bin = value;"
    else:
        start = "const source_t lowest = edges[0], highest = edges[bins];\n"
        start += "const source_t scale = bins / (highest - lowest);"
        find_bin = COUNTING.fill("find_bin")
    if groups:
        source = dense(x)
        _tally(
            groups * group,
            (source, source if edges is None else dense(edges), counts),
            (x.size, span, bins),
            group=group,
            local_bins=local_bins,
            start=start,
            find_bin=find_bin,
        )
    return counts.sum(0)
