"""Which results get a statement of their own, and which are computed where they are read."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import TypeAlias

from clarion._compiler.instructions import POSITION_SLOT, Instruction, Param, Target, View
from clarion._compiler.operations import EMPTY, PRODUCT, SCATTER
from clarion._compiler.planner import limits
from clarion._compiler.planner.index_maps import index_map
from clarion._core.layout import Shape

# A value that is read more than once is recomputed only if it is this cheap.
_MAX_RECOMPUTED_COST = 4
_MAX_RECOMPUTED_LOADS = 2
_NO_SLOTS: frozenset[int] = frozenset()
_Operands: TypeAlias = tuple[View | Param, ...]


class _Tree:
    """An instruction together with everything that is inlined into it."""

    __slots__ = ("cost", "indexed", "numbers", "operations", "reads", "views")

    def __init__(self, cost: int) -> None:
        self.operations, self.cost, self.views, self.numbers = 1, cost, 0, 0
        # Its reads of the storages that the tape writes, and the slots that it indexes.
        self.reads: tuple[tuple[View, Shape], ...] = ()
        self.indexed: frozenset[int] = _NO_SLOTS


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
        # By slot: who reads it and through which view, the latest first.
        self._uses: dict[int, list[tuple[int, View]]] = defaultdict(list)
        self._writes: dict[int, list[int]] = defaultdict(list)
        self._inlined: dict[int, _Tree] = {}
        self._reasons: dict[int, str] = {}

    def run(self) -> dict[int, str]:
        for position, instruction, operands in self._find_needed():
            tree = _Tree(0) if instruction.call else self._grow(instruction, operands)
            reason = self._why_illegal(position, tree) or self._why_wasteful(position, tree)
            if reason:
                self._reasons[position] = reason
            else:
                self._inlined[position] = tree
        return dict(sorted(self._reasons.items()))

    def _find_needed(self) -> list[tuple[int, Instruction, _Operands]]:
        """Each instruction whose effect can be seen, with its position and distinct operands."""
        needed, uses, live = [], self._uses, self._live
        for position in reversed(range(len(self._instructions))):
            instruction = self._instructions[position]
            written = instruction.written
            for view in written:
                if view.slot < 0 or view.slot in uses or view.slot in live:
                    break
            else:
                continue
            if not all(instruction.shape):
                continue
            operands = instruction.operands
            if len(operands) > 1 and len(set(operands)) < len(operands):
                operands = tuple(dict.fromkeys(operands))
            needed.append((position, instruction, operands))
            if instruction.new_bytes is None:
                for view in written:
                    self._writes[view.slot].append(position)
            for operand in operands:
                if isinstance(operand, View):
                    uses[operand.slot].append((position, operand))
        for positions in self._writes.values():
            positions.reverse()
        return needed[::-1]

    def _grow(self, instruction: Instruction, operands: _Operands) -> _Tree:
        """Inline this instruction's operands, less the largest while they do not fit a kernel."""
        while True:
            tree = self._measure(instruction, operands)
            if tree.operations == 1 or self._fits(tree, instruction.shape):
                return tree
            slots = [each.slot for each in operands if isinstance(each, View)]
            inlined = [slot for slot in slots if slot in self._inlined]
            largest = max(inlined, key=lambda slot: self._inlined[slot].operations)
            del self._inlined[largest]
            self._reasons[largest] = "the expression that reads it is too large"

    def _fits(self, tree: _Tree, shape: Shape) -> bool:
        rank = len(shape) - shape.count(1)
        return (
            tree.operations <= limits.MAX_STATEMENT_OPERATIONS
            and len(tree.indexed) <= limits.MAX_INDEXED_STORAGES
            and limits.most_parameter_bytes(rank, tree.views + 1, tree.numbers)
            <= self._target.max_parameter_size
        )

    def _measure(self, instruction: Instruction, operands: _Operands) -> _Tree:
        tree = _Tree(instruction.operation.cost)
        if instruction.out.is_indexed:
            tree.indexed |= {instruction.out.slot}
        for operand in operands:
            if isinstance(operand, Param):
                tree.numbers += 1 + (operand.dtype.kind == "c")
                continue
            if operand.is_indexed:
                tree.indexed |= self._storages_behind(operand.slot)
            if inner := self._inlined.get(operand.slot):
                tree.operations += inner.operations
                tree.cost += inner.cost
                tree.views += inner.views
                tree.numbers += inner.numbers
                tree.reads += inner.reads
                if inner.indexed and not operand.is_indexed:
                    tree.indexed |= inner.indexed
            else:
                tree.views += 1
                if operand.slot in self._writes:
                    tree.reads += ((operand, instruction.shape),)
        return tree

    def _storages_behind(self, slot: int) -> set[int]:
        """The slots that a read of this one comes to, through whatever is inlined."""
        if slot not in self._inlined:
            return {slot}
        sources = {x.slot for x in self._instructions[slot].operands if isinstance(x, View)}
        return set().union(*map(self._storages_behind, sources))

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
        uses = self._uses[position]
        for reader, view in uses:
            if reason := self._why_unreadable(instruction, tree, self._instructions[reader], view):
                return reason
        last_use = uses[0][0]
        for view, shape in tree.reads if last_use > position + 1 else ():
            writers = self._writes[view.slot]
            for writer in writers[bisect(writers, position) : bisect(writers, last_use - 1)]:
                write = self._instructions[writer]
                if any(view.overlaps(shape, out, write.shape) for out in write.written):
                    return "its input is overwritten before it is read"
        return None

    def _why_unreadable(
        self, producer: Instruction, tree: _Tree, reader: Instruction, view: View
    ) -> str | None:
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
        uses, is_indexed = self._uses[position], False
        for reader, view in uses:
            if self._instructions[reader].operation is PRODUCT:
                return "a matrix product reads it many times"
            is_indexed |= view.is_indexed
        if is_indexed and tree.views > _MAX_RECOMPUTED_LOADS:
            return "indexing each of its operands would cost more"
        if tree.cost <= _MAX_RECOMPUTED_COST and tree.views <= _MAX_RECOMPUTED_LOADS:
            return None
        if len(uses) > 1:
            return "it is costly and read more than once"
        reader, view = uses[0]
        if is_indexed:
            is_repeated = self._instructions[reader].size > self._instructions[position].size
            return "it is costly and indexed many times" if is_repeated else None
        if not all(view.strides):
            sides = zip(self._instructions[reader].shape, view.strides)
            if any(extent > 1 and not stride for extent, stride in sides):
                return "it is costly and broadcast"
        return None
