"""The loop nest of a kernel: its axes ordered for memory, and merged wherever they can be."""

import math
from collections.abc import Sequence
from itertools import repeat
from operator import eq, floordiv, mul
from typing import NamedTuple

from clarion._compiler.instructions import View, axis_cost
from clarion._core.layout import Shape
from clarion._native import greatest


class Nest(NamedTuple):
    """Kept axes, then reduced ones, each slowest first. There is always a kept axis."""

    kept: Shape
    reduced: Shape
    strides: list[Shape]
    """For each view, in elements."""
    reduced_is_fastest: bool

    @property
    def rows(self) -> int:
        return math.prod(self.kept)

    @property
    def row_length(self) -> int:
        return math.prod(self.reduced)

    @property
    def span(self) -> int:
        """The most elements that lie between a view's first and its last."""
        lasts = [extent - 1 for extent in self.kept + self.reduced]
        return greatest(*[sum(map(mul, map(abs, each), lasts)) for each in set(self.strides)])

    def with_kept_axes(self, order: Sequence[int]) -> "Nest":
        def reordered(items: Shape) -> Shape:
            return (*[items[axis] for axis in order], *items[len(order) :])

        return self._replace(kept=reordered(self.kept), strides=list(map(reordered, self.strides)))


def make_nest(shape: Shape, axes: Shape, views: Sequence[View], weights: Sequence[View]) -> Nest:
    """``weights`` are the views whose traffic counts, each as often as it should count."""
    if not shape:
        # One element: let it share the kernel of a contiguous array.
        return Nest((1,), (), [(1,)] * len(views), False)
    if len(shape) == 1:
        strides: list[Shape] = [(view.strides[0] // view.dtype.itemsize,) for view in views]
        if axes:
            return Nest((1,), shape, [(0, *each) for each in strides], True)
        return Nest(shape, (), strides, False)
    sizes = [view.dtype.itemsize for view in views]
    # By axis: each view's stride, in elements.
    steps = [tuple(map(floordiv, each, sizes)) for each in zip(*[x.strides for x in views])]
    costs = [axis_cost(axis, weights) for axis in range(len(shape))]
    # Each merged axis, as its extent and the fastest axis in it.
    kept: list[tuple[int, int]] = []
    reduced: list[tuple[int, int]] = []
    for axis in sorted(range(len(shape)), key=costs.__getitem__, reverse=True):
        merged, extent = reduced if axis in axes else kept, shape[axis]
        if merged and all(map(eq, steps[merged[-1][1]], map(mul, steps[axis], repeat(extent)))):
            extent = merged.pop()[0] * extent
        merged.append((extent, axis))
    padding = [] if kept else [(0,) * len(views)]
    return Nest(
        tuple([extent for extent, _ in kept]) or (1,),
        tuple([extent for extent, _ in reduced]),
        list(zip(*padding, *[steps[axis] for _, axis in kept + reduced])),
        bool(reduced) and (not kept or costs[reduced[-1][1]] <= costs[kept[-1][1]]),
    )


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
