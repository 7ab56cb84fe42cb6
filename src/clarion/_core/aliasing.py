"""Questions about strided memory that NumPy answers exactly: overlap, and reshaping in place.

NumPy is shown arrays at made-up addresses. Nothing may ever read one, so none leaves this file.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clarion._core.layout import Layout, Shape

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
