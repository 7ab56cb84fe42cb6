"""Exact answers about strided memory, from NumPy: overlap, and reshaping without a copy.

NumPy is given arrays at made-up addresses. Reading one would crash, so none leaves this file.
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
# NumPy's overlap solver needs a few steps for slices. Past this many, assume an overlap.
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
        """The range of bytes that the region covers along these axes, as a start and an end."""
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
    """Like :func:`overlap`, for regions whose sizes are symbols. It adds few guards to the plan.

    True is always a safe answer. Proofs that the regions are disjoint are tried on the symbols'
    current values, and only the one that succeeds becomes a guard.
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
    """Whether the two use different bytes of each period, as two columns do of each row."""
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
    """Whether elements may overlap. They cannot if each stride spans all axes of smaller stride."""
    covered = itemsize
    for step, extent in sorted((abs(s), n) for s, n in zip(strides, shape) if n > 1):
        if step < covered:
            return True
        covered += step * (extent - 1)
    return False
