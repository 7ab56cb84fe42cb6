"""A kernel's description, which holds no extent, offset or number, and its source."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from clarion._compiler.scalar.lowering import KernelNode
from clarion._core.dtypes import DType

NAME = "KERNEL_NAME"
"""Stands for the kernel's name until the source, from which the name is made, is complete."""

ZERO, UNIT, OTHER = range(3)
"""The classes of stride. Only the last is an argument."""


class Access(NamedTuple):
    buffer: int | None
    """None for a position."""
    dtype: DType
    strides: int
    """Which set of strides. Accesses that differ only in offset share their index arithmetic."""
    is_indexed: bool = False


class Blocking(NamedTuple):
    """Of a matrix product."""

    left: int
    right: int
    """The accesses that move down the rows of a tile, and across its columns."""
    left_run: int
    right_run: int
    """The neighbouring elements that each load takes."""
    tall: int
    wide: int
    """The rows and the columns that a work-item has."""
    across: int
    """The work-items in a row of the group."""
    uses_mma: bool


class Variant(NamedTuple):
    """The choices of a schedule that show in the source."""

    skeleton: str
    group_size: int
    is_wide: bool
    """Whether indices have 64 bits."""
    chunk: int = 1
    """Elements that a work-item takes at a time."""
    is_packed: bool = False
    """Whether those are neighbours, moved by aligned vector accesses.

    Under the CPU schedule, whether whole vectors have a loop apart from the tail's.
    """
    is_resident: bool = False
    """Whether a row is short enough to be held from one pass to the next."""
    has_tail: bool = True
    """Whether the last chunk of a line may be incomplete."""
    depth: int = 1
    """Chunks, or under the CPU schedule vectors, that a work-item of a reduction holds at once."""
    merges_splits: bool = False
    """Whether the last work-group to finish a row merges its splits, in place of a second kernel.

    The kernel then takes two more buffers: one for the partial results, and one of counters.
    """
    blocking: Blocking | None = None
    is_stacked: bool = False
    """Whether a chunk has one element from each of several neighbouring lines."""


class Tuning(NamedTuple):
    """What a schedule chose for one nest."""

    variant: Variant
    groups: int
    arguments: dict[str, int]
    splits: int = 1
    """Into how many parts each row is cut."""


class KernelSpec(NamedTuple):
    variant: Variant
    nodes: tuple[KernelNode, ...]
    stores: tuple[tuple[int, int], ...]
    accesses: tuple[Access, ...]
    stride_classes: tuple[tuple[int, ...], ...]
    kept_rank: int
    reduced_rank: int
    tuning_names: tuple[str, ...]


class KernelSource(NamedTuple):
    """A kernel that takes ``buffers`` pointers and then one struct. Sources can be concatenated."""

    name: str
    text: str
    buffers: int


def named_source(skeleton: str, sections: Iterable[str], buffers: int) -> KernelSource:
    text = "\n\n".join(sections) + "\n"
    name = f"{skeleton}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return KernelSource(name, text.replace(NAME, name), buffers)
