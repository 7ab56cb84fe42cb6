"""Which results get a statement of their own, and which are computed where they are read."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from clarion._compiler.instructions import POSITION_SLOT, Instruction, Param, Target, View
from clarion._compiler.operations import EMPTY, PRODUCT, SCATTER
from clarion._compiler.planner import limits
from clarion._compiler.planner.index_maps import index_map
from clarion._core.layout import Shape

# A value that is read more than once is recomputed only if it is this cheap.
_MAX_RECOMPUTED_COST = 4
_MAX_RECOMPUTED_LOADS = 2


class _Tree(NamedTuple):
    """An instruction together with everything that is inlined into it."""

    operations: int
    cost: int
    views: int
    numbers: int
    reads: frozenset[tuple[View, Shape]]
    """Of the storages that the tape writes."""
    slots: frozenset[int] = frozenset()
    """Of all that it reads."""
    indexed: frozenset[int] = frozenset()


def choose_statements(
    instructions: Sequence[Instruction], live: Container[int], target: Target
) -> dict[int, str]:
    """Return the position of each instruction that is not inlined or dead, with the reason."""
    return _Inliner(instructions, live, target).run()


class _Inliner:
    def __init__(
        self, instructions: Sequence[Instruction], live: Container[int], target: Target
    ) -> None:
        self._instructions = instructions
        self._live = live
        self._target = target
        self._uses: dict[int, set[tuple[int, View]]] = defaultdict(set)
        self._writes: dict[int, list[int]] = defaultdict(list)
        self._inlined: dict[int, _Tree] = {}
        self._reasons: dict[int, str] = {}

    def run(self) -> dict[int, str]:
        for position in self._find_needed():
            tree = self._grow(self._instructions[position])
            reason = self._why_illegal(position, tree) or self._why_wasteful(position, tree)
            if reason:
                self._reasons[position] = reason
            else:
                self._inlined[position] = tree
        return dict(sorted(self._reasons.items()))

    def _find_needed(self) -> list[int]:
        needed = []
        for position in reversed(range(len(self._instructions))):
            instruction = self._instructions[position]
            slots = [view.slot for view in instruction.written]
            is_seen = any(slot < 0 or slot in self._live or slot in self._uses for slot in slots)
            if is_seen and all(instruction.shape):
                needed.append(position)
                for slot in slots * (instruction.new_bytes is None):
                    self._writes[slot].append(position)
                for operand in instruction.operands:
                    if isinstance(operand, View):
                        self._uses[operand.slot].add((position, operand))
        for positions in self._writes.values():
            positions.reverse()
        return needed[::-1]

    def _grow(self, instruction: Instruction) -> _Tree:
        """Inline this instruction's operands, less the largest while they do not fit a kernel."""
        if instruction.call:
            return _Tree(0, 0, 0, 0, frozenset())
        rank = len(instruction.shape) - instruction.shape.count(1)
        while True:
            tree = self._measure(instruction)
            arguments = limits.most_parameter_bytes(rank, tree.views + 1, tree.numbers)
            if (
                tree.operations <= limits.MAX_STATEMENT_OPERATIONS
                and len(tree.indexed) <= limits.MAX_INDEXED_STORAGES
                and arguments <= self._target.max_parameter_size
            ):
                return tree
            slots = [each.slot for each in instruction.operands if isinstance(each, View)]
            inlined = [slot for slot in slots if slot in self._inlined]
            if not inlined:
                return tree
            largest = max(inlined, key=lambda slot: self._inlined[slot].operations)
            del self._inlined[largest]
            self._reasons[largest] = "the expression that reads it is too large"

    def _measure(self, instruction: Instruction) -> _Tree:
        operations, cost, views, numbers = 1, instruction.operation.cost, 0, 0
        reads: set[tuple[View, Shape]] = set()
        slots: set[int] = set()
        indexed = {instruction.out.slot} if instruction.out.is_indexed else set()
        for operand in set(instruction.operands):
            if isinstance(operand, Param):
                numbers += 1 + (operand.dtype.kind == "c")
            elif inner := self._inlined.get(operand.slot):
                operations += inner.operations
                cost += inner.cost
                views += inner.views
                numbers += inner.numbers
                reads |= inner.reads
                slots |= inner.slots
                indexed |= inner.slots if operand.is_indexed else inner.indexed
            else:
                views += 1
                slots.add(operand.slot)
                indexed |= {operand.slot} if operand.is_indexed else set()
                if operand.slot in self._writes:
                    reads.add((operand, instruction.shape))
        return _Tree(
            operations, cost, views, numbers, frozenset(reads), frozenset(slots), frozenset(indexed)
        )

    def _why_illegal(self, position: int, tree: _Tree) -> str | None:
        instruction = self._instructions[position]
        if instruction.new_bytes is None:
            return "it writes to an existing array"
        if position in self._live:
            return "the program still holds it"
        if instruction.axes:
            return "it is a reduction"
        if position in self._writes or instruction.operation is EMPTY:
            return "it is later updated in place"
        last_use = 0
        for reader, view in self._uses[position]:
            last_use = max(last_use, reader)
            if reason := self._why_unreadable(position, tree, self._instructions[reader], view):
                return reason
        for view, shape in tree.reads:
            writers = self._writes[view.slot]
            for writer in writers[bisect(writers, position) : bisect(writers, last_use - 1)]:
                write = self._instructions[writer]
                if any(view.overlaps(shape, out, write.shape) for out in write.written):
                    return "its input is overwritten before it is read"
        return None

    def _why_unreadable(
        self, position: int, tree: _Tree, reader: Instruction, view: View
    ) -> str | None:
        producer = self._instructions[position]
        if reader.call:
            return "a sort, scan or other primitive reads it"
        if reader.operation is SCATTER and any(x.slot == reader.out.slot for x, _ in tree.reads):
            return "it is written by index into the array that it is made from"
        if view.is_indexed:
            is_flat = view.dtype is producer.out.dtype and self._is_flat(producer)
            return None if is_flat else "it is indexed, and its operands lie in another order"
        is_whole = view == producer.out and reader.shape == producer.shape
        if not is_whole and index_map(producer, view, reader.shape) is None:
            return "it is read through a reshape that joins axes"
        return None

    def _is_flat(self, instruction: Instruction) -> bool:
        """Whether an element's place in the result is also its place in each operand."""
        out = instruction.out
        for view in instruction.operands:
            if isinstance(view, Param):
                continue
            if view.is_indexed or view.slot == POSITION_SLOT or instruction.may_stream:
                return False
            if not any(view.strides):
                continue
            own = [stride * out.dtype.itemsize for stride in view.strides]
            if own != [stride * view.dtype.itemsize for stride in out.strides]:
                return False
            if view.slot in self._inlined:
                inner = self._instructions[view.slot]
                if view.dtype is not inner.out.dtype or not self._is_flat(inner):
                    return False
        return True

    def _why_wasteful(self, position: int, tree: _Tree) -> str | None:
        for reader, _ in self._uses[position]:
            if self._instructions[reader].operation is PRODUCT:
                return "a matrix product reads it many times"
        is_indexed = any(view.is_indexed for _, view in self._uses[position])
        if is_indexed and tree.views > _MAX_RECOMPUTED_LOADS:
            return "indexing each of its operands would cost more"
        if tree.cost <= _MAX_RECOMPUTED_COST and tree.views <= _MAX_RECOMPUTED_LOADS:
            return None
        (reader, view), *others = self._uses[position]
        if others:
            return "it is costly and read more than once"
        shape = self._instructions[reader].shape
        if is_indexed:
            is_repeated = self._instructions[reader].size > self._instructions[position].size
            return "it is costly and indexed many times" if is_repeated else None
        if any(extent > 1 and not stride for extent, stride in zip(shape, view.strides)):
            return "it is costly and broadcast"
        return None
