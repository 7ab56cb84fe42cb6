"""Every tape seen so far, as a tree: recording an operation is one step down from a node.

A step that was taken before is one lookup, which yields the checked layout of the result. The
node where a tape ends holds its plans.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clarion._compiler.instructions import POSITION_SLOT, Instruction, Param, View
from clarion._compiler.operations import ARG_REDUCTIONS, CAST, POSITION, WHERE, Operation
from clarion._compiler.scalar.casts import part_count
from clarion._compiler.schedule.gaps import is_worth_swapping
from clarion._core import dtypes
from clarion._core.dtypes import INT64, DType
from clarion._core.layout import (
    Layout,
    Shape,
    broadcast_shape,
    broadcast_strides,
    dense_layout,
    dense_strides,
    memory_order,
)
from clarion._engine.scalars import Converter, converter, operand_type

if TYPE_CHECKING:
    from clarion._engine.executor import Executable


class Reduce(NamedTuple):
    """Where a reduction's result goes: a new array without these axes, or with them at 1."""

    axes: Shape
    keepdims: bool


class Node:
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

    def __init__(self, parent: Node | None = None) -> None:
        self.parent = parent
        self.children: dict[tuple[Any, ...], Node] = {}
        # By the set of live results, and by the reference counts that led to that set.
        self.plans: dict[frozenset[int] | tuple[int, ...], Executable] = {}
        self.position: int = parent.position + 1 if parent else -1
        # For each operand that is a number: its place among the operands, and its converter.
        self.converters: list[tuple[int, Converter]] = []
        # How many numbers the tape holds here. The first is always zero.
        self.numbers: int = parent.numbers if parent else 1

    def instructions(self) -> list[Instruction]:
        found, node = [], self
        while node.parent is not None:
            found.append(node.instruction)
            node = node.parent
        return found[::-1]


def grow(parent: Node, key: tuple[Any, ...], is_early: bool, fp64: bool) -> Node:
    """Check an operation, raising what NumPy would, and add its node.

    The key is the operation, the destination, then three entries for each operand: an array's
    slot, layout and offset, or a number's type between two Nones. The destination is None for the
    usual new array, a :class:`Layout` or :class:`Reduce` for another, or for a write, the
    array's slot, layout and offset and the size of its storage: zero if it must keep its block.
    """
    operation: Operation = key[0]
    destination = key[1]
    sources = list(zip(key[2::3], key[3::3], key[4::3]))
    layouts = [form for _, form, _ in sources if isinstance(form, Layout)]
    types = [x.dtype if isinstance(x, Layout) else operand_type(x) for _, x, _ in sources]
    loop = [dtypes.narrowed(dtype, fp64) for dtype in operation.resolve(types)]
    shape = broadcast_shape([layout.shape for layout in layouts])
    node = Node(parent)
    node.is_early = is_early
    axes: Shape = ()
    slot, offset, new_bytes, swappable_bytes = node.position, 0, None, 0

    if isinstance(destination, Reduce):
        axes = destination.axes
        # A matrix product is in C order, whatever its operands are in.
        source = layouts[0].restrided(shape, (0,) * len(shape)) if layouts[1:] else layouts[0]
        node.layout, out_strides = _reduced(operation, source, destination, loop[-1])
    else:
        if destination is None:
            order = memory_order(len(shape), [broadcast_strides(x, shape) for x in layouts])
            # NumPy's ufuncs give a scalar in place of a 0-d array, but its `where` does not.
            is_scalar = not shape and operation is not WHERE
            node.layout = dense_layout(shape, loop[-1], order, is_scalar)
        elif isinstance(destination, Layout):
            node.layout = destination
        else:
            slot, node.layout, offset, storage_bytes = destination
            _check_output(operation, loop[-1], shape, node.layout)
            swappable_bytes = storage_bytes if is_worth_swapping(node.layout, storage_bytes) else 0
        shape = node.layout.shape
        out_strides = broadcast_strides(node.layout, shape)
    if slot == node.position:
        new_bytes = node.layout.nbytes

    operands: list[View | Param] = []
    for place, (source_slot, form, source_offset) in enumerate(sources):
        if isinstance(form, Layout):
            strides = broadcast_strides(form, shape)
            operands.append(View(source_slot, form.dtype, source_offset, strides))
        else:
            if operation is CAST:
                loop = [node.layout.dtype] * 2
            operands.append(Param(node.numbers, loop[place]))
            node.converters.append((place, converter(form, loop[place])))
            node.numbers += part_count(loop[place])
    if operation is POSITION or operation.name in ARG_REDUCTIONS:
        operands.append(_positions(shape, axes or tuple(range(len(shape)))))
        loop.append(INT64)

    out = View(slot, node.layout.dtype, offset, out_strides)
    node.instruction = Instruction(
        operation, shape, tuple(operands), tuple(loop), out, axes, new_bytes, swappable_bytes
    )
    parent.children[key] = node
    return node


def _check_output(operation: Operation, dtype: DType, shape: Shape, out: Layout) -> None:
    if not out.writeable:
        raise ValueError("assignment destination is read-only")
    if operation is CAST:
        return
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"Cannot cast ufunc {operation.name!r} output from {dtype!r} to {out.dtype!r} "
            "with casting rule 'same_kind'"
        )
    if broadcast_shape([shape, out.shape]) != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {out.shape} "
            f"doesn't match the broadcast shape {broadcast_shape([shape, out.shape])}"
        )


def _reduced(
    operation: Operation, source: Layout, how: Reduce, dtype: DType
) -> tuple[Layout, Shape]:
    """The layout of the result, and its strides over the shape of the source."""
    ndim = len(source.shape)
    shape = tuple([1 if axis in how.axes else n for axis, n in enumerate(source.shape)])
    # NumPy's positions are in C order, whatever the source's is.
    models = [] if operation.name in ARG_REDUCTIONS else [broadcast_strides(source, source.shape)]
    full = dense_layout(shape, dtype, memory_order(ndim, models))
    kept = [axis for axis in range(ndim) if how.keepdims or axis not in how.axes]
    layout = full.permuted(kept) if kept else dense_layout((), dtype, is_scalar=True)
    return layout, broadcast_strides(full, source.shape)


def _positions(shape: Shape, axes: Shape) -> View:
    """Each element's index in C order among these axes."""
    counted = tuple([n if axis in axes else 1 for axis, n in enumerate(shape)])
    strides = dense_strides(counted, INT64.itemsize)
    return View(POSITION_SLOT, INT64, 0, tuple([s * (n > 1) for n, s in zip(counted, strides)]))
