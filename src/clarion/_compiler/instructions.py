"""What the planner is given: recorded instructions, and the device to plan for.

Extents, strides, offsets and sizes may be symbols, which behave as integers and record what is
asked of them. ``_native/symbols.pxi`` says how that makes a plan serve other shapes.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from clarion._compiler.operations import Operation
from clarion._core.aliasing import Region, may_overlap
from clarion._core.dtypes import DType
from clarion._core.layout import Shape
from clarion._native import BASE_ALIGNMENT as BASE_ALIGNMENT
from clarion._native import POSITION_SLOT as POSITION_SLOT


class View(NamedTuple):
    """Elements of one storage, one for each point of the shape that is being iterated.

    A storage is named by its slot: an instruction's new result has the instruction's position
    on the tape, and storages from before the tape count down from -1. Offset and strides are in
    bytes, and an axis of extent 1 has stride 0. A view of ``POSITION_SLOT`` reads no memory: each
    element is its own offset. An input's offsets count from a base that is known only at launch.
    """

    slot: int
    dtype: DType
    offset: int
    strides: Shape
    is_indexed: bool = False
    """Whether computed places are added to it, so that it may reach any part of its storage."""

    def region(self, shape: Shape) -> Region:
        return Region(shape, self.strides, self.offset, self.dtype.itemsize)

    def overlaps(self, shape: Shape, other: "View", other_shape: Shape) -> bool:
        return self.slot == other.slot and (
            self.is_indexed
            or other.is_indexed
            or may_overlap(self.region(shape), other.region(other_shape))
        )

    def conflicts_with(self, out: "View", shape: Shape) -> bool:
        """Whether one work-item may read through this view what another writes to ``out``."""
        if self.slot != out.slot or (not out.is_indexed and self == out):
            return False
        return self.overlaps(shape, out, shape)

    def in_slot(self, slot: int) -> "View":
        return View(slot, *self[1:])

    def with_strides(self, strides: Shape) -> "View":
        return View(self.slot, self.dtype, self.offset, strides, self.is_indexed)


class Param(NamedTuple):
    """A number that is given at launch. A complex one takes two places."""

    place: int
    dtype: DType


class Call(NamedTuple):
    """The launch of a primitive. Its instruction's operands are its arrays, then its numbers."""

    groups: int
    nbytes: int
    flops: int
    written: tuple[View, ...]


@dataclass(slots=True, eq=False, repr=False)
class Instruction:
    """``out = operation(*operands)`` at every point of ``shape``."""

    operation: Operation
    shape: Shape
    operands: tuple[View | Param, ...]
    dtypes: tuple[DType, ...]
    """What each operand is cast to, then the dtype of the result before it is cast to ``out``."""
    out: View
    axes: Shape = ()
    """The axes that are reduced."""
    new_bytes: int | None = None
    """The size of the storage that this creates, or None if it writes to an existing one."""
    swappable_bytes: int = 0
    """For a write to a storage whose block may be replaced, that storage's size."""
    may_stream: bool = False
    """Whether an operand may not be on the device as a whole."""
    call: Call | None = None

    @property
    def written(self) -> tuple[View, ...]:
        return self.call.written if self.call else (self.out,)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Target(NamedTuple):
    """What the compiler needs to know of a device."""

    schedule: str
    compute_units: int
    group_size: int
    """Work-items in a group under the GPU schedule: a power of two."""
    max_parameter_size: int
    has_deep_stack: bool
    """Whether large private arrays are cheap. A GPU reserves them for every thread it can hold."""
    has_global_fence: bool
    """Whether a work-group can publish results to the others, which OpenCL 1.2 does not promise."""
    largest_group_size: int = 0
    """Of a kernel that gains from more than ``group_size``, where any kernel may have so many."""
    has_warps: bool = False
    """Whether kernels may use NVIDIA's instructions that work across 32 work-items."""
    local_memory: int = 32 << 10
    has_double_mma: bool = False
    """Whether kernels may use NVIDIA's instruction for products of float64 matrices."""
    narrow_limit: int = (1 << 31) - (1 << 20)
    """Indices below this are 32 bits wide. The slack is for those that overshoot a loop's end."""
    launch_budget: int = 0
    """The most work for one launch, counted in additions, or zero for any amount."""

    def within(self, limit: int) -> "Target":
        """For a kernel whose groups may have only this many work-items."""
        return self._replace(
            group_size=min(self.group_size, 1 << limit.bit_length() - 1),
            largest_group_size=0,
            has_warps=False,
            has_double_mma=False,
        )


def axis_cost(axis: int, views: Iterable[View]) -> tuple[int, int]:
    """How poor a choice an axis is for the innermost loop: how many views jump, and how far."""
    count = distance = 0
    for slot, dtype, _, strides, _ in views:
        if slot != POSITION_SLOT and (jump := abs(strides[axis])) > dtype.itemsize:
            count, distance = count + 1, distance + jump
    return count, distance
