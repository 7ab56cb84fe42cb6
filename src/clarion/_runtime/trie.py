"""Every tape seen so far, as a tree: recording an operation is one step down from a node.

A step that was taken before is one lookup, which yields the checked layout of the result. The
node where a tape ends holds its plans.
"""

from __future__ import annotations

from typing import Any

from clarion._compiler.instructions import Instruction, Param, View
from clarion._compiler.scalar.casts import part_count
from clarion._core.layout import Layout
from clarion._runtime.executable import Executable
from clarion._runtime.inference import outcome_of
from clarion._runtime.scalars import Converter


class TrieNode:
    __slots__ = (
        "children",
        "converters",
        "instruction",
        "is_early",
        "layout",
        "numbers",
        "parent",
        "plans",
        "position",
    )

    layout: Layout
    """Of the new result, or of the view that is written."""
    instruction: Instruction
    is_early: bool
    """Whether a tape that ends here is too short to be cut."""

    def __init__(self, parent: TrieNode | None = None) -> None:
        self.parent = parent
        self.children: dict[tuple[Any, ...], TrieNode] = {}
        # By the set of live results, and by the reference counts that led to that set.
        self.plans: dict[frozenset[int] | tuple[int, ...], Executable] = {}
        self.position: int = parent.position + 1 if parent else -1
        # For each operand that is a number: its place among the operands, and its converter.
        self.converters: tuple[tuple[int, Converter], ...] = ()
        # How many numbers the tape holds here. The first is always zero.
        self.numbers: int = parent.numbers if parent else 1

    def instructions(self) -> list[Instruction]:
        found, node = [], self
        while node.parent is not None:
            found.append(node.instruction)
            node = node.parent
        return found[::-1]


def grow(parent: TrieNode, key: tuple[Any, ...], is_early: bool, fp64: bool) -> TrieNode:
    """Check an operation, raising what NumPy would, and add its node.

    The key is the operation, the destination, then three entries for each operand: an array's
    slot, layout and offset, or a number's type between two Nones. The destination is None for the
    usual new array, a :class:`Layout` or :class:`Reduce` for another, or for a write, the
    array's slot, layout and offset and the size of its storage: zero if it must keep its block.
    """
    operation, destination = key[:2]
    node = TrieNode(parent)
    slot, offset = node.position, 0
    if type(destination) is tuple:
        slot, offset, destination = destination[0], destination[2], destination[1::2]
    layout, shape, loop, strides, axes, converters, positions, swappable_bytes = outcome_of(
        operation, destination, key[3::3], fp64
    )
    operands: list[View | Param] = []
    for place, source_slot in enumerate(key[2::3]):
        if source_slot is None:
            operands.append(Param(node.numbers, loop[place]))
            node.numbers += part_count(loop[place])
        else:
            source, source_offset = key[3 * place + 3 : 3 * place + 5]
            operands.append(View(source_slot, source.dtype, source_offset, strides[place]))
    out = View(slot, layout.dtype, offset, strides[-1])
    new_bytes = layout.nbytes if slot == node.position else None
    node.instruction = Instruction(
        operation, shape, (*operands, *positions), loop, out, axes, new_bytes, swappable_bytes
    )
    node.layout, node.converters, node.is_early = layout, converters, is_early
    parent.children[key] = node
    return node
