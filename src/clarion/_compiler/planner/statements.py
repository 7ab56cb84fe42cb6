"""Statements: one store each, with everything that is inlined into it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clarion._compiler.instructions import POSITION_SLOT, Instruction, Param, View
from clarion._compiler.operations import BLANK, CAST, POSITION, PRODUCT, TERM
from clarion._compiler.planner.expressions import Expression, cast, leaf, walk
from clarion._compiler.planner.index_maps import index_map
from clarion._core.layout import Shape, dense_strides, memory_order

# The old block is held for that long.
_MOST_STATEMENTS_BETWEEN_SWAPS = 4


class Statement:
    """``out = value`` over a shape that has no axis of extent 1."""

    def __init__(
        self, position: int, reason: str, shape: Shape, axes: Shape, out: View, value: Expression
    ) -> None:
        self.position = position
        self.reason = reason
        self.shape = shape
        self.axes = axes
        self.out = out
        self.value = value
        nodes = walk([value])
        self.nodes = len(nodes)
        self.is_product = any(node.operation == TERM for node in nodes)
        self.views = [node.leaf for node in nodes if isinstance(node.leaf, View)]
        self.loads = [view for view in self.views if view.slot != POSITION_SLOT]
        self.params = [node.leaf for node in nodes if isinstance(node.leaf, Param)]


class Swap(NamedTuple):
    """Completes a write that went to a new block: copy the rest of ``out`` there, and swap.

    If the array's next write is to the same elements, it goes to the old block, where the rest is.
    """

    position: int
    shape: Shape
    out: View
    replacement: int


class Slots:
    """The storages that a plan allocates: the tape's results, then the planner's own."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.nbytes = [instruction.new_bytes or 0 for instruction in instructions]
        # A replacement block is addressed like the storage that it replaces.
        self.addressed_like: dict[int, int] = {}

    def add(self, nbytes: int) -> int:
        self.nbytes.append(nbytes)
        return len(self.nbytes) - 1


def make_statements(
    instructions: Sequence[Instruction], reasons: dict[int, str], slots: Slots
) -> Iterator[Statement | Swap]:
    # By slot: the latest write, if it was a swap, and the number of its statement.
    swaps: dict[int, tuple[Swap, int]] = {}
    updated = {x.out.slot for x in map(instructions.__getitem__, reasons) if x.new_bytes is None}
    for number, (position, reason) in enumerate(reasons.items()):
        instruction = instructions[position]
        if instruction.operation is BLANK and position in updated:
            continue
        statement = _expand(instructions, reasons, position, reason)
        out, shape = statement.out, statement.shape
        earlier, when = swaps.pop(out.slot, (None, 0))
        if all(view == out or not view.overlaps(out, shape) for view in statement.loads):
            yield statement
            continue
        # Work-items would read what others have written, so the values go elsewhere first.
        reason = "it overwrites its own input"
        if instruction.swappable_bytes:
            is_repeat = earlier and (earlier.out, earlier.shape) == (out, shape)
            if earlier and is_repeat and number - when <= _MOST_STATEMENTS_BETWEEN_SWAPS:
                replacement = earlier.replacement
            else:
                replacement = slots.add(instruction.swappable_bytes)
                slots.addressed_like[replacement] = out.slot
            elsewhere = out._replace(slot=replacement)
            yield Statement(position, reason, shape, (), elsewhere, statement.value)
            swaps[out.slot] = Swap(position, shape, out, replacement), number
            yield swaps[out.slot][0]
        else:
            itemsize = out.dtype.itemsize
            strides = dense_strides(shape, itemsize, memory_order(len(shape), [out.strides]))
            elsewhere = View(slots.add(math.prod(shape) * itemsize), out.dtype, 0, strides)
            yield Statement(position, reason, shape, (), elsewhere, statement.value)
            yield Statement(position, statement.reason, shape, (), out, leaf(elsewhere))


def _expand(
    instructions: Sequence[Instruction], stored: dict[int, str], position: int, reason: str
) -> Statement:
    root = instructions[position]
    long_axes = [axis for axis, extent in enumerate(root.shape) if extent > 1]
    shape = tuple([root.shape[axis] for axis in long_axes])
    expanded: dict[View | Param, Expression] = {}

    def squeeze(view: View) -> View:
        return view.with_strides(tuple([view.strides[axis] for axis in long_axes]))

    def read(source: View | Param) -> Expression:
        if source not in expanded:
            expanded[source] = leaf(source) if isinstance(source, Param) else read_view(source)
        return expanded[source]

    def read_view(view: View) -> Expression:
        if view.slot < 0 or view.slot == POSITION_SLOT or view.slot in stored:
            return leaf(view)
        producer = instructions[view.slot]
        if view == producer.out and shape == producer.shape:
            return compute(producer, producer.operands)
        mapping = index_map(producer, view, shape)
        assert mapping is not None, "affine maps compose"
        operands = [mapping.apply(x) if isinstance(x, View) else x for x in producer.operands]
        value = compute(producer, operands)
        return Expression(mapping.part, view.dtype, (value,)) if mapping.part else value

    def compute(instruction: Instruction, operands: Sequence[View | Param]) -> Expression:
        values = tuple([cast(read(x), dtype) for x, dtype in zip(operands, instruction.dtypes)])
        if instruction.operation in (BLANK, CAST, POSITION):
            return cast(values[0], instruction.out.dtype)
        if instruction.operation is PRODUCT:
            dtype = instruction.out.dtype
            return Expression("sum", dtype, (Expression(TERM, dtype, values),))
        result = Expression(instruction.operation.name, instruction.dtypes[-1], values)
        return cast(result, instruction.out.dtype)

    value = compute(root, [squeeze(x) if isinstance(x, View) else x for x in root.operands])
    axes = tuple([long_axes.index(axis) for axis in root.axes if axis in long_axes])
    return Statement(position, reason, shape, axes, squeeze(root.out), value)
