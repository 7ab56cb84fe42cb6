"""Gathering statements into kernels."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from clarion._compiler.instructions import POSITION_SLOT, Param, Target, View, axis_cost
from clarion._compiler.planner import limits
from clarion._compiler.planner.expressions import Expression, Rewriter, leaf
from clarion._compiler.planner.statements import Invocation, Statement, Swap
from clarion._core.layout import Shape

# How many of the latest kernels a statement is offered to, which keeps planning linear.
_WINDOW = 8
# Up to this many elements, one launch beats two however few work-items share it.
_SMALL_KERNEL = 1 << 15
# Rows this short stay in cache between phases, whichever way they lie in memory.
_SHORT_ROW = 64
_MOST_SCALAR_STORES = 3


class Group:
    """Statements over one shape that run as one kernel.

    Once a reduction has joined, so may statements that have one element for each of its rows.
    """

    def __init__(self, first: Statement, reason: str) -> None:
        self.shape = first.shape
        self.axes: Shape = ()
        self.reason = reason
        self.statements: list[Statement] = []
        self.stores: dict[int, tuple[View, Expression]] = {}
        self._loads: dict[int, set[View]] = defaultdict(set)
        self._views: set[View] = set()
        self._params: set[Param] = set()
        self._rewriter = Rewriter()
        self._accumulator_bytes = 0
        self._reduces_fastest_axis = False
        self.add(first)

    def shares_array_with(self, statement: Statement) -> bool:
        slots = statement.slots
        return not (self._loads.keys().isdisjoint(slots) and self.stores.keys().isdisjoint(slots))

    def add(self, statement: Statement) -> None:
        value = self._rewriter.copy(statement.value, self._forward)
        out, *views = self._embedded(statement)
        for view in views:
            if view.slot != POSITION_SLOT:
                self._loads[view.slot].add(view)
        self._views.update(views, [out])
        self._params.update(statement.params)
        self.stores[out.slot] = (out, value)
        self.statements.append(statement)
        self._accumulator_bytes += _accumulator_bytes(statement)
        if statement.axes and not self.axes:
            self.axes = statement.axes
            loads = [view for views in self._loads.values() for view in views]
            axes = reversed(range(len(self.shape)))
            fastest = min(axes, key=lambda axis: axis_cost(axis, loads))
            self._reduces_fastest_axis = fastest in self.axes

    def _forward(self, node: Expression) -> Expression | None:
        """A load takes the value that the kernel has stored there, or else the group's shape."""
        if not isinstance(view := node.leaf, View):
            return None
        if view.slot in self.stores:
            return self.stores[view.slot][1]
        return node if len(view.strides) == len(self.shape) else leaf(self._embed(view))

    def why_illegal(self, statement: Statement, target: Target) -> str | None:
        if statement.shape != self.shape:
            is_per_row = self.axes and not (statement.axes or statement.out.is_indexed)
            if not is_per_row or statement.shape != self._kept_shape():
                return f"its shape is {statement.shape}, not {self.shape}"
        elif statement.is_product or self.statements[0].is_product:
            return "a matrix product shares its kernel only with work on its result"
        elif statement.axes and self.axes and statement.axes != self.axes:
            return "it reduces other axes"
        # Disjoint parts of one array could share a kernel too, but a loop over rows or elements
        # would then compile a kernel for every pattern of indices that it makes.
        for view in (statement.out, *statement.loads):
            stored = self.stores.get(view.slot)
            if stored and (view.is_indexed or stored[0] != self._embed(view)):
                return "it uses other elements of an array that the kernel writes"
        out = self._embed(statement.out)
        for view in self._loads.get(out.slot, ()):
            if view.conflicts_with(out, self.shape):
                return "it overwrites elements that other work-items read"
        return None if self._has_room(statement, target) else "the kernel is full"

    def _has_room(self, statement: Statement, target: Target) -> bool:
        views = self._views.union(self._embedded(statement))
        params, rank = self._params.union(statement.params), len(self.shape)
        return (
            len(self._rewriter.known) + statement.nodes <= limits.MAX_KERNEL_NODES
            and len({x.slot for x in views if x.is_indexed}) <= limits.MAX_INDEXED_STORAGES
            and limits.parameters_fit(rank, views, params, target.max_parameter_size)
            and self._accumulator_bytes + _accumulator_bytes(statement)
            <= limits.MAX_ACCUMULATOR_BYTES
        )

    def why_wasteful(self, statement: Statement, target: Target) -> str | None:
        if not self.shape and len(self.stores) >= _MOST_SCALAR_STORES:
            return "a kernel of many scalars would take long to compile, and seldom be used again"
        stored = [self.stores[view.slot][1] for view in statement.loads if view.slot in self.stores]
        if statement.shape != self.shape or not any(value.phase for value in stored):
            return None
        # This starts another phase, and then a row cannot be shared out among work-groups.
        size, rows = math.prod(self.shape), math.prod(self._kept_shape())
        if size <= _SMALL_KERNEL or size <= rows * _SHORT_ROW:
            return None
        if rows < target.compute_units:
            return "it needs a reduction that has too few rows to fill the device"
        if not self._reduces_fastest_axis:
            return "it needs a reduction whose rows are scattered in memory"
        return None

    def _kept_shape(self) -> Shape:
        return tuple([n for axis, n in enumerate(self.shape) if axis not in self.axes])

    def _embedded(self, statement: Statement) -> list[View]:
        """A statement's store and then its other views, over the group's shape."""
        views = [statement.out, *statement.views]
        return views if len(statement.shape) == len(self.shape) else list(map(self._embed, views))

    def _embed(self, view: View) -> View:
        """Restate a view that has one element per row over the group's whole shape."""
        if len(view.strides) == len(self.shape):
            return view
        strides = list(view.strides)
        for axis in self.axes:
            strides.insert(axis, 0)
        return view.with_strides(tuple(strides))


def _accumulator_bytes(statement: Statement) -> int:
    return limits.accumulator_bytes(statement.value) if statement.axes else 0


Kernel: TypeAlias = Group | Swap | Invocation


def make_groups(
    statements: Iterable[Statement | Swap | Invocation], target: Target
) -> list[Kernel]:
    """Put each statement in the latest kernel that shares an array with it and will take it."""
    kernels: list[Kernel] = []
    last_write: dict[int, int] = defaultdict(int)
    last_use: dict[int, int] = defaultdict(int)
    for statement in statements:
        number = len(kernels)
        if isinstance(statement, Invocation):
            operands = statement.instruction.operands
            read = [view.slot for view in operands if isinstance(view, View)]
            written = [view.slot for view in statement.instruction.written]
            kernels.append(statement)
        elif isinstance(statement, Swap):
            read, written = [statement.replacement], [statement.out.slot]
            kernels.append(statement)
        else:
            written, read = statement.slots[:1], statement.slots[1:]
            # A statement may share a kernel with what it depends on, but not run before it.
            depended_on = last_use[written[0]], *map(last_write.__getitem__, read)
            earliest = max(number - _WINDOW, *depended_on)
            number = _place(statement, kernels, earliest, target)
        for slot in written:
            last_write[slot] = number
        for slot in written + read:
            if last_use[slot] < number:
                last_use[slot] = number
    return kernels


def _place(statement: Statement, kernels: list[Kernel], earliest: int, target: Target) -> int:
    reason = "it shares no array with a kernel that it could join"
    for number in reversed(range(earliest, len(kernels))):
        group = kernels[number]
        if isinstance(group, Group) and group.shares_array_with(statement):
            refusal = group.why_illegal(statement, target) or group.why_wasteful(statement, target)
            if refusal is None:
                group.add(statement)
                return number
            reason = refusal
    kernels.append(Group(statement, reason))
    return len(kernels) - 1
