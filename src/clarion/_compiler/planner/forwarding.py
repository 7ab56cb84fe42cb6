"""Reading joins, rolls, pads and repeats in place: from the arrays that they are copies of.

Such a result is written box by box. A statement that reads it is cut into parts that each meet one
box, and each part reads that box's source. If all readers do so, the result is never stored.
"""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from clarion._compiler.instructions import Instruction, Param, Target, View
from clarion._compiler.operations import CAST, EMPTY, UFUNCS
from clarion._compiler.planner import limits
from clarion._compiler.planner.expressions import Expression, Rewriter, leaf, walk
from clarion._compiler.planner.index_maps import IndexMap, index_map
from clarion._core.layout import Shape

# Each part is a launch, and often another kernel. A smaller result is cheaper to copy.
_LEAST_BYTES = {"cpu": 1 << 20, "gpu": 1 << 22}
_MOST_PARTS, _MOST_BOXES, _MOST_RECOMPUTED_NODES = 27, 27, 8
_SHORTEST_LINE = 16


class Part(NamedTuple):
    shape: Shape
    value: Expression
    place: Callable[[View], View]
    """Restates a view over the whole statement's shape over this part's."""


class _Box(NamedTuple):
    """Its value's views have a stride for each axis of the result, and start at its corner."""

    corner: Shape
    shape: Shape
    value: Expression

    def holds(self, corner: Sequence[int], shape: Sequence[int]) -> bool:
        sides = zip(self.corner, self.shape, corner, shape)
        return all(own <= start and start + n <= own + extent for own, extent, start, n in sides)

    def meets(self, other: "_Box") -> bool:
        sides = zip(self.corner, self.shape, other.corner, other.shape)
        return all(start < own + extent and own < start + n for own, extent, start, n in sides)


def _moved(value: Expression, move: Callable[[View], View]) -> Expression:
    return Rewriter().copy(
        value, lambda x: leaf(move(x.leaf)) if isinstance(x.leaf, View) else None
    )


def _is_cheap(node: Expression) -> bool:
    if node.operation in UFUNCS:
        return UFUNCS[node.operation].cost <= 1
    return node.operation in ("load", "param", CAST.name)


def _views(value: Expression) -> list[View]:
    return [node.leaf for node in walk([value]) if isinstance(node.leaf, View)]


class Forwarder:
    """Tell it of every write, in order."""

    def __init__(
        self, instructions: Sequence[Instruction], live: Container[int], target: Target
    ) -> None:
        self._instructions, self._target = instructions, target
        # By the slot of each result that may be read in place.
        self._boxes: dict[int, list[_Box]] = {
            slot: []
            for slot, each in enumerate(instructions)
            if each.operation in (EMPTY, CAST) and each.new_bytes is not None and slot not in live
        }
        # By a slot, the results whose boxes read it.
        self._copies: dict[int, set[int]] = {}

    def forget(self, slots: Iterable[int]) -> None:
        """These are written in a way that cannot be forwarded."""
        for slot in slots:
            for each in (slot, *self._copies.pop(slot, ())):
                self._boxes.pop(each, None)

    def wrote(self, shape: Shape, out: View, value: Expression) -> None:
        boxes = self._boxes.get(out.slot)
        box = None if boxes is None else self._box(shape, out, value)
        self.forget([out.slot])
        if boxes is None or box is None or len(boxes) == _MOST_BOXES or any(map(box.meets, boxes)):
            return
        self._boxes[out.slot] = [*boxes, box]
        for view in _views(value):
            self._copies.setdefault(view.slot, set()).add(out.slot)

    def _box(self, shape: Shape, out: View, value: Expression) -> _Box | None:
        result = self._instructions[out.slot]
        if (result.new_bytes or 0) < _LEAST_BYTES[self._target.schedule]:
            return None
        nodes = walk([value])
        if out.is_indexed or len(nodes) > _MOST_RECOMPUTED_NODES or not all(map(_is_cheap, nodes)):
            return None
        if any(view.slot == out.slot for view in _views(value)):
            return None
        if (mapping := _in_order(result, out, shape)) is None or (0, 0) in mapping.steps:
            return None
        own = {axis: number for number, (axis, _) in enumerate(mapping.steps)}

        def by_axis(items: Shape, otherwise: int) -> Shape:
            return tuple(
                [items[own[x]] if x in own else otherwise for x in range(len(result.shape))]
            )

        moved = _moved(value, lambda view: view.with_strides(by_axis(view.strides, 0)))
        return _Box(mapping.origin, by_axis(shape, 1), moved)

    def parts(self, shape: Shape, value: Expression, loads: Sequence[View]) -> list[Part] | None:
        """Cut a map that has these loads. Return None if it is to stay as it is."""
        wanted = [view for view in loads if self._boxes.get(view.slot)]
        if not wanted or any(view.is_indexed for view in loads):
            return None
        shape, refine = self._refined(shape, wanted)
        mappings: dict[View, IndexMap] = {}
        cuts = [[0, extent] for extent in shape]
        for view in wanted:
            result, is_whole = self._instructions[view.slot], self._is_one_box(view.slot)
            mapping = (index_map if is_whole else _in_order)(result, refine(view), shape)
            if mapping is None or mapping.part:
                continue
            mappings[view] = mapping
            for box in () if is_whole else self._boxes[view.slot]:
                for (axis, step), own, extent in zip(mapping.steps, cuts, shape):
                    if step and 0 < (cut := box.corner[axis] - mapping.origin[axis]) < extent:
                        own += [cut] * (cut not in own)
        if not mappings or math.prod([len(each) - 1 for each in cuts]) > _MOST_PARTS:
            return None
        parts = []
        for spans in itertools.product(*[itertools.pairwise(sorted(each)) for each in cuts]):
            if (part := self._part(spans, value, mappings, refine)) is None:
                return None
            parts.append(part)
        return parts

    def _is_one_box(self, slot: int) -> bool:
        first, *others = self._boxes[slot]
        return not others and first.shape == self._instructions[slot].shape

    def _refined(self, shape: Shape, views: Sequence[View]) -> tuple[Shape, Callable[[View], View]]:
        """Split the axes that join several of a result's, as that of a repeat does."""
        axes = [(axis, 1, extent) for axis, extent in enumerate(shape)]
        for view in views:
            for place in self._instructions[view.slot].out.strides:
                for number, (axis, factor, extent) in enumerate(axes):
                    stride = view.strides[axis] * factor
                    if not 0 < stride < place < stride * extent or place % stride:
                        continue
                    if (
                        extent % (inner := place // stride) == 0
                        and place >= _SHORTEST_LINE * view.dtype.itemsize
                    ):
                        axes[number : number + 1] = [
                            (axis, factor * inner, extent // inner),
                            (axis, factor, inner),
                        ]
                        break

        def refine(view: View) -> View:
            return view.with_strides(
                tuple([view.strides[axis] * factor for axis, factor, _ in axes])
            )

        return tuple([extent for _, _, extent in axes]), refine

    def _part(
        self,
        spans: Sequence[tuple[int, int]],
        value: Expression,
        mappings: dict[View, IndexMap],
        refine: Callable[[View], View],
    ) -> Part | None:
        long_axes = [axis for axis, (start, stop) in enumerate(spans) if stop - start > 1]
        own = IndexMap(
            tuple([start for start, _ in spans]), tuple([(x, 1) for x in long_axes]), None
        )
        forwarded: dict[View | Param | None, Expression] = {}
        for view, mapping in mappings.items():
            if self._is_one_box(view.slot):
                whole = _moved(self._boxes[view.slot][0].value, mapping.apply)
                forwarded[view] = _moved(whole, own.apply)
                continue
            corner, extents = list(mapping.origin), [1] * len(mapping.origin)
            for (axis, step), (start, stop) in zip(mapping.steps, spans):
                if step:
                    corner[axis], extents[axis] = corner[axis] + start, stop - start
            box = next((x for x in self._boxes[view.slot] if x.holds(corner, extents)), None)
            if box is None:
                return None
            origin = tuple([start - first for start, first in zip(corner, box.corner)])
            inside = IndexMap(origin, tuple([mapping.steps[axis] for axis in long_axes]), None)
            forwarded[view] = _moved(box.value, inside.apply)
        place = partial(_placed, own, refine)

        def restate(node: Expression) -> Expression | None:
            if not isinstance(node.leaf, View):
                return None
            return forwarded.get(node.leaf) or leaf(place(node.leaf))

        value = Rewriter().copy(Rewriter().copy(value, restate), lambda _: None)
        leaves = [node.leaf for node in walk([value])]
        views, params = ([x for x in leaves if isinstance(x, kind)] for kind in (View, Param))
        nbytes = limits.most_parameter_bytes(len(long_axes), len(views) + 1, 2 * len(params))
        if len(leaves) > limits.MAX_KERNEL_NODES or nbytes > self._target.max_parameter_size:
            return None
        return Part(tuple([spans[axis][1] - spans[axis][0] for axis in long_axes]), value, place)


def _placed(part: IndexMap, refine: Callable[[View], View], view: View) -> View:
    return part.apply(refine(view))


def _in_order(result: Instruction, view: View, shape: Shape) -> IndexMap | None:
    """The map behind a view, if each axis stands still or moves forward along one of its own."""
    mapping = index_map(result, view, shape) if view.dtype is result.out.dtype else None
    if mapping is None or any(step not in (0, 1) for _, step in mapping.steps):
        return None
    axes = [axis for axis, step in mapping.steps if step]
    return mapping if len(set(axes)) == len(axes) else None
