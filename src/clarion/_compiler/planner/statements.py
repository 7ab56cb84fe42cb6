"""Statements: one store each, with everything that is inlined into it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from clarion._compiler.instructions import POSITION_SLOT, Instruction, Param, View
from clarion._compiler.operations import CAST, EMPTY, GATHER, POSITION, PRODUCT, TERM
from clarion._compiler.planner.expressions import Expression, cast, leaf, walk
from clarion._compiler.planner.forwarding import Forwarder, Part
from clarion._compiler.planner.index_maps import index_map
from clarion._core.dtypes import INT64
from clarion._core.layout import Shape, dense_strides

# The old block is held for that long.
_MOST_STATEMENTS_BETWEEN_SWAPS = 4
MOST_SWAPPED_AXES = 4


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
        self.is_product = False
        self.views: list[View] = []
        self.loads: list[View] = []
        self.params: list[Param] = []
        # That of the store, and then those of the loads.
        self.slots = [out.slot]
        for node in nodes:
            if (source := node.leaf) is None:
                self.is_product |= node.operation == TERM
            elif isinstance(source, View):
                self.views.append(source)
                if (slot := source.slot) != POSITION_SLOT:
                    self.loads.append(source)
                    self.slots.append(slot)
            else:
                self.params.append(source)


class Swap(NamedTuple):
    """Completes a write that went to a new block: copy the rest of ``out`` there, and swap.

    If the array's next write is to the same elements, it goes to the old block, where the rest is.
    """

    position: int
    shape: Shape
    out: View
    replacement: int


class Invocation(NamedTuple):
    """A primitive's launch, which shares its kernel with nothing."""

    position: int
    instruction: Instruction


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
    instructions: Sequence[Instruction], reasons: dict[int, str], slots: Slots, forwarder: Forwarder
) -> Iterator[Statement | Swap | Invocation]:
    # By slot: the latest write, if it was a swap, and the number of its statement.
    swaps: dict[int, tuple[Swap, int]] = {}
    for number, (position, reason) in enumerate(reasons.items()):
        instruction = instructions[position]
        if instruction.operation is EMPTY:
            continue
        if instruction.call:
            for view in instruction.written:
                swaps.pop(view.slot, None)
                forwarder.forget([view.slot])
            yield Invocation(position, instruction)
            continue
        statement = _expand(instructions, reasons, position, reason)
        out, shape = statement.out, statement.shape
        is_map = not (statement.axes or out.is_indexed)
        parts = forwarder.parts(shape, statement.value, statement.loads) if is_map else None
        earlier, when = swaps.pop(out.slot, (None, 0))
        written = _written_to(out, statement, parts, reason)
        if not _reads_what_others_write(written, out, shape):
            for each in written:
                forwarder.wrote(each.shape, each.out, each.value)
            yield from written
            continue
        # Work-items would read what others have written, so the values go elsewhere first.
        assert not out.is_indexed, "the operands of a scatter are never in its own storage"
        forwarder.forget([out.slot])
        reason = "it overwrites its own input"
        if _is_worth_swapping(shape, out, instruction.swappable_bytes):
            is_repeat = earlier and (earlier.out, earlier.shape) == (out, shape)
            if earlier and is_repeat and number - when <= _MOST_STATEMENTS_BETWEEN_SWAPS:
                replacement = earlier.replacement
            else:
                replacement = slots.add(instruction.swappable_bytes)
                slots.addressed_like[replacement] = out.slot
            yield from _written_to(out.in_slot(replacement), statement, parts, reason)
            swaps[out.slot] = Swap(position, shape, out, replacement), number
            yield swaps[out.slot][0]
        else:
            itemsize = out.dtype.itemsize
            order = sorted(range(len(shape)), key=lambda axis: -abs(out.strides[axis]))
            strides = dense_strides(shape, itemsize, order)
            elsewhere = View(slots.add(math.prod(shape) * itemsize), out.dtype, 0, strides)
            yield from _written_to(elsewhere, statement, parts, reason)
            yield Statement(position, statement.reason, shape, (), out, leaf(elsewhere))


def _written_to(
    out: View, whole: Statement, parts: Sequence[Part] | None, reason: str
) -> list[Statement]:
    if parts is not None:
        return [
            Statement(whole.position, reason, x.shape, (), x.place(out), x.value) for x in parts
        ]
    if out is whole.out:
        return [whole]
    return [Statement(whole.position, reason, whole.shape, (), out, whole.value)]


def _reads_what_others_write(parts: Sequence[Statement], out: View, shape: Shape) -> bool:
    if len(parts) == 1:
        return any(view.conflicts_with(parts[0].out, parts[0].shape) for view in parts[0].loads)
    return any(
        view.slot == out.slot and view != each.out and view.overlaps(each.shape, out, shape)
        for each in parts
        for view in each.loads
    )


def _is_worth_swapping(shape: Shape, out: View, storage_bytes: int) -> bool:
    """Whether copying the gaps beats copying the written elements, which costs far less each."""
    nbytes = math.prod(shape) * out.dtype.itemsize
    return len(shape) <= MOST_SWAPPED_AXES and 0 < 7 * storage_bytes <= 8 * nbytes


def _expand(
    instructions: Sequence[Instruction], stored: dict[int, str], position: int, reason: str
) -> Statement:
    root = instructions[position]
    root = _squeezed(root) if 1 in root.shape else root
    value = _Expander(instructions, stored, root.shape).compute(root, root.operands)
    return Statement(position, reason, root.shape, root.axes, root.out, value)


def _squeezed(instruction: Instruction) -> Instruction:
    """The same arithmetic without the axes of extent 1."""
    long_axes = [axis for axis, extent in enumerate(instruction.shape) if extent > 1]

    def squeeze(view: View) -> View:
        return view.with_strides(tuple([view.strides[axis] for axis in long_axes]))

    return Instruction(
        operation=instruction.operation,
        dtypes=instruction.dtypes,
        shape=tuple([instruction.shape[axis] for axis in long_axes]),
        operands=tuple([squeeze(x) if isinstance(x, View) else x for x in instruction.operands]),
        out=squeeze(instruction.out),
        axes=tuple([long_axes.index(axis) for axis in instruction.axes if axis in long_axes]),
    )


class _Expander:
    """Turns operands into expressions over one shape, entering the results that are not stored."""

    def __init__(
        self, instructions: Sequence[Instruction], stored: dict[int, str], shape: Shape
    ) -> None:
        self._instructions, self._stored, self._shape = instructions, stored, shape
        self._slots = range(len(instructions))
        self._expanded: dict[View | Param, Expression] = {}

    def compute(self, instruction: Instruction, operands: Sequence[View | Param]) -> Expression:
        if instruction.operation is GATHER:
            assert isinstance(operands[0], View)
            return self._gather(operands[0], cast(self._value(operands[1]), INT64))
        # A comprehension would add a frame to each level of this recursion, which is slow.
        values = []
        for operand in operands:
            values.append(self._value(operand))
        return _applied(instruction, values)

    def _value(self, source: View | Param) -> Expression:
        if (value := self._expanded.get(source)) is not None:
            return value
        if (
            isinstance(source, Param)
            or source.slot in self._stored
            or source.slot not in self._slots
        ):
            value = leaf(source)
        else:
            producer = self._instructions[source.slot]
            if source == producer.out and self._shape == producer.shape:
                value = self.compute(producer, producer.operands)
            else:
                value = self._mapped(producer, source)
        self._expanded[source] = value
        return value

    def _gather(self, view: View, places: Expression) -> Expression:
        """A result that is not stored is computed from its operands' elements at those places."""
        if view.slot in self._stored or view.slot not in self._slots:
            return Expression(GATHER.name, view.dtype, (leaf(view), places))
        producer, values, own_size = self._instructions[view.slot], [], view.dtype.itemsize
        for operand in producer.operands:
            if isinstance(operand, Param):
                values.append(self._value(operand))
            elif any(operand.strides):
                size = operand.dtype.itemsize
                offset = operand.offset + view.offset // own_size * size
                strides = tuple([stride // own_size * size for stride in view.strides])
                values.append(
                    self._gather(View(operand.slot, operand.dtype, offset, strides, True), places)
                )
            else:
                values.append(self._value(operand.with_strides((0,) * len(self._shape))))
        return _applied(producer, values)

    def _mapped(self, producer: Instruction, view: View) -> Expression:
        mapping = index_map(producer, view, self._shape)
        assert mapping is not None, "affine maps compose"
        operands = [mapping.apply(x) if isinstance(x, View) else x for x in producer.operands]
        value = self.compute(producer, operands)
        return Expression(mapping.part, view.dtype, (value,)) if mapping.part else value


def _applied(instruction: Instruction, operands: Iterable[Expression]) -> Expression:
    operation, dtypes, dtype = instruction.operation, instruction.dtypes, instruction.out.dtype
    values = tuple(map(cast, operands, dtypes))
    if operation is CAST or operation is POSITION:
        return cast(values[0], dtype)
    if operation is PRODUCT:
        return Expression("sum", dtype, (Expression(TERM, dtype, values),))
    return cast(Expression(operation.name, dtypes[-1], values), dtype)
