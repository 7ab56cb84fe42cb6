"""The loop nest of a kernel: its axes ordered for memory, and merged wherever they can be."""

import math
from collections.abc import Sequence
from operator import mul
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
        steps = [view.strides[0] // view.dtype.itemsize for view in views]
        if axes:
            return Nest((1,), shape, [(0, step) for step in steps], True)
        return Nest(shape, (), [(step,) for step in steps], False)
    strides = [[stride // view.dtype.itemsize for stride in view.strides] for view in views]
    costs = [axis_cost(axis, weights) for axis in range(len(shape))]
    order = sorted(range(len(shape)), key=lambda axis: costs[axis], reverse=True)

    def merge(members: list[int]) -> list[tuple[int, int]]:
        """Each merged axis, as its extent and the fastest axis in it."""
        merged: list[tuple[int, int]] = []
        for axis in members:
            if merged and all(s[merged[-1][1]] == s[axis] * shape[axis] for s in strides):
                merged[-1] = (merged[-1][0] * shape[axis], axis)
            else:
                merged.append((shape[axis], axis))
        return merged

    kept = merge([axis for axis in order if axis not in axes])
    reduced = merge([axis for axis in order if axis in axes])
    padding = () if kept else (0,)
    return Nest(
        tuple([extent for extent, _ in kept]) or (1,),
        tuple([extent for extent, _ in reduced]),
        [(*padding, *[s[axis] for _, axis in kept + reduced]) for s in strides],
        bool(reduced) and (not kept or costs[reduced[-1][1]] <= costs[kept[-1][1]]),
    )


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
