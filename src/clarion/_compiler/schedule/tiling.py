"""Cutting fused work into tiles, for arrays that do not fit on the device at once."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from clarion._compiler.instructions import POSITION_SLOT, View
from clarion._compiler.operations import REDUCTIONS
from clarion._compiler.planner.expressions import Expression, Fused, Rewriter, leaf, walk
from clarion._compiler.planner.statements import Slots
from clarion._compiler.schedule.nest import ceil_div
from clarion._core.layout import Shape, dense_strides
from clarion._native import Symbol

# A tile reduces at least this many elements, so that its partial results are few.
_MIN_REDUCED = 256
_ALIGNED_ELEMENTS = 8


class Box(NamedTuple):
    origin: Shape
    shape: Shape
    split: int
    """Which part of its rows this is."""

    def offset_of(self, view: View) -> int:
        return view.offset + sum(start * stride for start, stride in zip(self.origin, view.strides))


def views_of(fused: Fused) -> tuple[list[View], list[View]]:
    """The loads and the stores."""
    leaves = {node.leaf: None for node in walk(value for _, value in fused.stores)}
    loads = [x for x in leaves if isinstance(x, View) and x.slot != POSITION_SLOT]
    return loads, [out for out, _ in fused.stores]


def moved(
    fused: Fused, shape: Shape, load: Callable[[View], View], store: Callable[[View], View]
) -> Fused:
    """The same work over another shape, with each view replaced."""

    def replace(node: Expression) -> Expression | None:
        return leaf(load(node.leaf)) if isinstance(node.leaf, View) else None

    rewriter = Rewriter()
    stores = [(store(out), rewriter.copy(value, replace)) for out, value in fused.stores]
    return Fused(shape, fused.axes, stores)


def value_of(size: int, registers: Sequence[int]) -> int:
    return registers[size.register] if isinstance(size, Symbol) else size


def evaluated(fused: Fused, registers: Sequence[int]) -> Fused:
    """A plan's work on one tape: with each symbol's value in its place."""

    def values(sizes: Shape) -> Shape:
        return tuple([value_of(size, registers) for size in sizes])

    def concrete(view: View) -> View:
        return view._replace(offset=value_of(view.offset, registers), strides=values(view.strides))

    return moved(fused, values(fused.shape), concrete, concrete)


def first_phase_apart(fused: Fused, slots: Slots) -> tuple[Fused, Fused]:
    """Work that stores the first phase's reductions in new slots, and the rest of the work."""
    kept_shape = tuple([1 if axis in fused.axes else n for axis, n in enumerate(fused.shape)])
    results: dict[Expression, View] = {}
    for node in walk(value for _, value in fused.stores):
        if node.operation in REDUCTIONS and node.phase == 1:
            dense = dense_strides(kept_shape, node.dtype.itemsize)
            strides = tuple([0 if axis in fused.axes else s for axis, s in enumerate(dense)])
            slot = slots.add(math.prod(kept_shape) * node.dtype.itemsize)
            results[node] = View(slot, node.dtype, 0, strides)
    rewriter = Rewriter()
    rest = [
        (out, rewriter.copy(value, lambda node: leaf(results[node]) if node in results else None))
        for out, value in fused.stores
    ]
    first = [(view, node) for node, view in results.items()]
    return fused._replace(stores=first), fused._replace(stores=rest)


def moving_axes(view: View) -> list[int]:
    """The axes along which a view moves, slowest first."""
    axes = [axis for axis, stride in enumerate(view.strides) if stride]
    return sorted(axes, key=lambda axis: -abs(view.strides[axis]))


def tile_shape(fused: Fused, streamed: Collection[View], most_bytes: int) -> Shape | None:
    """A shape whose streamed views take at most this much, in long runs, or None if none does."""
    shape = list(fused.shape)
    steps = {
        axis: min(abs(view.strides[axis]) for view in streamed if view.strides[axis])
        for axis in range(len(shape))
        if any(view.strides[axis] for view in streamed)
    }

    def nbytes(view: View) -> int:
        return view.dtype.itemsize * math.prod([shape[axis] for axis in moving_axes(view)])

    while sum(map(nbytes, streamed)) > most_bytes:
        reduced = math.prod([shape[axis] for axis in fused.axes])
        whole = fused.axes if fused.has_phases or reduced < 2 * _MIN_REDUCED else ()
        candidates = [axis for axis in steps if shape[axis] > 1 and axis not in whole]
        if not candidates:
            return None
        longest = max(candidates, key=lambda axis: shape[axis] * steps[axis])
        half = ceil_div(shape[longest], 2)
        shape[longest] = half + (-half % _ALIGNED_ELEMENTS if half > 8 * _ALIGNED_ELEMENTS else 0)
    return tuple(shape)


def tile_counts(fused: Fused, tile: Shape) -> Shape:
    return tuple([int(ceil_div(extent, side)) for extent, side in zip(fused.shape, tile)])


def box(fused: Fused, tile: Shape, number: int) -> Box:
    counts = tile_counts(fused, tile)
    places = [int(place) for place in np.unravel_index(number, counts)] if counts else []
    split = 0
    for axis in fused.axes:
        split = split * counts[axis] + places[axis]
    origin = tuple([place * step for place, step in zip(places, tile)])
    shape = tuple([min(step, n - start) for n, step, start in zip(fused.shape, tile, origin)])
    return Box(origin, shape, split)
