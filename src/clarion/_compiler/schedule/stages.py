"""A reduction with too few rows to fill the device takes two stages: parts of rows, then rows."""

import math

from clarion._compiler.instructions import Target, View
from clarion._compiler.operations import ARG_REDUCTIONS, REDUCTIONS
from clarion._compiler.planner.expressions import Expression, Fused, Rewriter, leaf, walk
from clarion._compiler.planner.statements import Slots
from clarion._compiler.scalar.casts import part_count
from clarion._compiler.schedule.launches import Launch, Scheduled
from clarion._core.dtypes import INT64
from clarion._core.layout import dense_strides


def schedule(fused: Fused, slots: Slots, target: Target) -> list[tuple[Launch, Fused]]:
    """One or two launches, each with the work that it does."""
    reduces = any(value.phase for _, value in fused.stores)
    whole = Scheduled(fused, target, may_split=reduces and not fused.has_phases)
    if whole.tuning.splits == 1:
        return [(whole.launch(slots), fused)]
    stages = Stages(fused, slots)
    if whole.tuning.variant.merges_splits:
        parts = sum(part_count(view.dtype) for view in stages.partials.values())
        nbytes = parts * whole.tuning.splits * stages.rows * INT64.itemsize
        return [(whole.launch(slots, slots.add(nbytes)), fused)]
    first = Scheduled(stages.first, target, may_split=True)
    rest = stages.second(first.tuning.splits)
    second = Scheduled(rest, target, may_split=False)
    return [(first.launch(slots), stages.first), (second.launch(slots), rest)]


class Stages:
    """The first stage leaves each partial result in an array of shape (splits, *kept shape)."""

    def __init__(self, fused: Fused, slots: Slots) -> None:
        self._slots = slots
        self._kept = [axis for axis in range(len(fused.shape)) if axis not in fused.axes]
        self._kept_shape = tuple([fused.shape[axis] for axis in self._kept])
        self.rows = math.prod(self._kept_shape)
        self._row_stores = [store for store in fused.stores if fused.is_per_row(store[0])]
        nodes = walk(value for _, value in self._row_stores)
        self._handed_over = {x: _partial_results(x) for x in nodes if x.operation in REDUCTIONS}
        self.partials: dict[Expression, View] = {}
        for partials in self._handed_over.values():
            for partial in partials:
                strides = list(dense_strides(self._kept_shape, partial.dtype.itemsize))
                for axis in fused.axes:
                    strides.insert(axis, 0)
                self.partials[partial] = View(slots.add(0), partial.dtype, 0, tuple(strides))
        stores = [store for store in fused.stores if not fused.is_per_row(store[0])]
        stores += [(view, partial) for partial, view in self.partials.items()]
        self.first = fused._replace(stores=stores)

    def second(self, splits: int) -> Fused:
        """This also gives the partial results' slots their sizes."""
        for view in self.partials.values():
            self._slots.nbytes[view.slot] = splits * self.rows * view.dtype.itemsize

        def over_splits(view: View, stride: int = 0) -> View:
            return view.with_strides((*[view.strides[axis] for axis in self._kept], stride))

        def from_partials(node: Expression) -> Expression | None:
            if node in self._handed_over:
                views = [self.partials[each] for each in self._handed_over[node]]
                loads = [leaf(over_splits(x, self.rows * x.dtype.itemsize)) for x in views]
                return Expression(node.operation, node.dtype, tuple(loads))
            return leaf(over_splits(node.leaf)) if isinstance(node.leaf, View) else None

        rewriter = Rewriter()
        stores = [
            (over_splits(out), rewriter.copy(value, from_partials))
            for out, value in self._row_stores
        ]
        return Fused((*self._kept_shape, splits), (len(self._kept),), stores)


def _partial_results(reduction: Expression) -> list[Expression]:
    """What the first stage computes, as the operands of the same reduction in the second."""
    if reduction.operation not in ARG_REDUCTIONS:
        return [reduction]
    values = reduction.operands[0]
    return [Expression(ARG_REDUCTIONS[reduction.operation], values.dtype, (values,)), reduction]
