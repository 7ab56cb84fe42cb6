"""Questions about strided memory that NumPy answers exactly: overlap, and reshaping in place.

NumPy is shown arrays at made-up addresses. Nothing may ever read one, so none leaves this file.
"""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clarion._core.layout import Layout, Shape, reach
from clarion._native import example, greatest, least

# Far from zero, because offsets may be negative.
_ORIGIN = 1 << 61
# Slices of one array take a handful of steps. Beyond this many, assume the worst.
_MAX_OVERLAP_WORK = 1000


class Region(NamedTuple):
    """Some elements of one storage. Offset and strides are in bytes."""

    shape: Shape
    strides: Shape
    offset: int
    itemsize: int

    def each(self, function: Callable[[int], int]) -> "Region":
        shape, strides = tuple(map(function, self.shape)), tuple(map(function, self.strides))
        return Region(shape, strides, function(self.offset), self.itemsize)

    def span(self, axes: Sequence[int]) -> tuple[int, int]:
        """The first byte and the end of what is covered along these axes."""
        lowest, highest = reach([self.shape[x] for x in axes], [self.strides[x] for x in axes])
        return self.offset + lowest, self.offset + highest + self.itemsize

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.itemsize}",
            "data": (_ORIGIN + self.offset, True),
        }


@lru_cache(maxsize=4096)
def overlap(first: Region, second: Region, max_work: int = _MAX_OVERLAP_WORK) -> bool:
    """Whether two regions may share a byte. Columns and red-black sweeps do not."""
    try:
        return bool(np.shares_memory(first, second, max_work=max_work))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def may_overlap(first: Region, second: Region) -> bool:
    """:func:`overlap` for regions of symbols, with as few guards as will do.

    Yes is always a safe answer. A proof of no is looked for among the symbols' present values, and
    only the one that works is guarded.
    """
    regions = first, second
    examples = first.each(example), second.each(example)
    if overlap(*examples):
        return True
    if _are_apart(*examples):
        return not _are_apart(*regions)
    for which, region in enumerate(examples):
        for axis, period in enumerate(region.strides):
            if period and _interleave(*examples, abs(period)):
                return not _interleave(*regions, abs(regions[which].strides[axis]))
    return overlap(first.each(operator.index), second.each(operator.index))


def _are_apart(*regions: Region) -> bool:
    starts, ends = zip(*[each.span(range(len(each.shape))) for each in regions])
    return greatest(*starts) >= least(*ends)


def _interleave(first: Region, second: Region, period: int) -> bool:
    """Whether the two keep to different bytes of each period, as two columns do of each row."""
    (start, end), (other_start, other_end) = [
        each.span([axis for axis, stride in enumerate(each.strides) if stride % period])
        for each in (first, second)
    ]
    distance = (other_start - start) % period
    return end - start <= distance <= period - (other_end - other_start)


@lru_cache(maxsize=4096)
def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The view of ``layout`` with this shape of the same size, or None if it takes a copy."""
    region = Region(layout.shape, layout.strides, 0, layout.dtype.itemsize)
    try:
        strides = np.reshape(region, shape, copy=False).strides
    except ValueError:
        return None
    return layout.restrided(shape, strides)


def overlaps_itself(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether it may: each stride must step over all that the smaller ones cover."""
    covered = itemsize
    for step, extent in sorted((abs(s), n) for s, n in zip(strides, shape) if n > 1):
        if step < covered:
            return True
        covered += step * (extent - 1)
    return False
