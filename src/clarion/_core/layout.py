"""How an array's elements lie in memory."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from clarion._native import (
    MAX_DIMENSIONS,
    Layout,
    broadcast_shape,
    broadcast_strides,
    check_dimensions,
    dense_layout,
    layout_of,
    memory_order,
)

__all__ = [
    "MAX_DIMENSIONS", "Axes", "Layout", "Shape", "ShapeLike", "broadcast_shape",
    "broadcast_strides", "check_dimensions", "dense_layout", "dense_strides", "layout_of",
    "memory_order", "reach",
]  # fmt: skip

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None


def dense_strides(shape: Shape, itemsize: int, order: Iterable[int] | None = None) -> Shape:
    strides = [0] * len(shape)
    step = itemsize
    for axis in reversed(range(len(shape)) if order is None else tuple(order)):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The offsets of the lowest and highest elements from the first one, in the strides' unit."""
    lowest = highest = 0
    for extent, stride in zip(shape, strides):
        if (end := stride * (extent - 1)) < 0:
            lowest += end
        else:
            highest += end
    return lowest, highest
