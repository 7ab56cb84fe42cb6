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


def schedule(fused: Fused, slots: Slots, target: Target) -> list[Launch]:
    reduces = any(value.phase for _, value in fused.stores)
    whole = Scheduled(fused, target, may_split=reduces and not fused.has_phases)
    if whole.tuning.splits == 1:
        return [whole.launch(slots)]

    kept = [axis for axis in range(len(fused.shape)) if axis not in fused.axes]
    kept_shape = tuple([fused.shape[axis] for axis in kept])
    rows = math.prod(kept_shape)
    row_stores = [store for store in fused.stores if fused.is_per_row(store[0])]
    reductions = [x for x in walk(value for _, value in row_stores) if x.operation in REDUCTIONS]
    handed_over = {reduction: _partial_results(reduction) for reduction in reductions}

    if whole.tuning.variant.merges_splits:
        parts = sum(part_count(x.dtype) for each in handed_over.values() for x in each)
        return [whole.launch(slots, slots.add(parts * whole.tuning.splits * rows * INT64.itemsize))]

    # The first stage leaves each partial result in an array of shape (splits, *kept_shape).
    scratch: dict[Expression, View] = {}
    for partials in handed_over.values():
        for partial in partials:
            strides = list(dense_strides(kept_shape, partial.dtype.itemsize))
            for axis in fused.axes:
                strides.insert(axis, 0)
            scratch[partial] = View(slots.add(0), partial.dtype, 0, tuple(strides))
    stores = [store for store in fused.stores if not fused.is_per_row(store[0])]
    stores += [(view, partial) for partial, view in scratch.items()]
    first = Scheduled(fused._replace(stores=stores), target, may_split=True)
    splits = first.tuning.splits
    for view in scratch.values():
        slots.nbytes[view.slot] = splits * rows * view.dtype.itemsize

    def over_splits(view: View, stride: int = 0) -> View:
        return view.with_strides((*[view.strides[axis] for axis in kept], stride))

    def from_scratch(node: Expression) -> Expression | None:
        if node in handed_over:
            views = [over_splits(scratch[x], rows * x.dtype.itemsize) for x in handed_over[node]]
            return Expression(node.operation, node.dtype, tuple(map(leaf, views)))
        return leaf(over_splits(node.leaf)) if isinstance(node.leaf, View) else None

    rewriter = Rewriter()
    stores = [(over_splits(out), rewriter.copy(value, from_scratch)) for out, value in row_stores]
    second = Scheduled(Fused((*kept_shape, splits), (len(kept),), stores), target, may_split=False)
    return [first.launch(slots), second.launch(slots)]


def _partial_results(reduction: Expression) -> list[Expression]:
    """What the first stage computes, as the operands of the same reduction in the second."""
    if reduction.operation not in ARG_REDUCTIONS:
        return [reduction]
    values = reduction.operands[0]
    return [Expression(ARG_REDUCTIONS[reduction.operation], values.dtype, (values,)), reduction]
