"""What fused work must move and compute at the least, to set its measured time against."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from clarion._compiler.instructions import POSITION_SLOT, View
from clarion._compiler.operations import REDUCTIONS
from clarion._compiler.planner.expressions import Fused, walk
from clarion._compiler.schedule.tiling import evaluated, value_of
from clarion._core.activity import Cost
from clarion._core.dtypes import needs_fp64
from clarion._core.layout import Shape, reach


def total_cost(parts: Iterable[Fused | Cost], registers: Sequence[int]) -> Cost:
    """The sum for the parts of one launch, whose symbols have their values in ``registers``."""
    costs = [
        _cost_of(evaluated(part, registers)) if isinstance(part, Fused) else part for part in parts
    ]
    return Cost(
        sum(value_of(cost.nbytes, registers) for cost in costs),
        sum(value_of(cost.flops, registers) for cost in costs),
        any(cost.is_double for cost in costs),
        tuple({name: None for cost in costs for name in cost.operations}),
    )


def _cost_of(work: Fused) -> Cost:
    """Each function of floats counts as one operation, however many instructions it takes."""
    nodes = walk(value for _, value in work.stores)
    loads = {x.leaf for x in nodes if isinstance(x.leaf, View) and x.leaf.slot != POSITION_SLOT}
    computed = [node for node in nodes if node.operands and node.operation != "cast"]
    # A value of the last phase that is stored per row is computed once per row.
    per_row = not work.has_phases and bool(work.axes)
    floats = [
        node
        for node in computed
        if node.dtype.kind in "fc"
        and node.operation not in ("gather", "scatter")
        and not (per_row and node.phase and node.operation not in REDUCTIONS)
    ]
    # The flag of a bad index is as good as never written.
    stores = [
        out
        for out, x in work.stores
        if not out.is_indexed or x.operands[1].operation != "if_outside"
    ]
    return Cost(
        _bytes(loads, work.shape) + _bytes(stores, work.shape),
        math.prod(work.shape) * sum(1 + (node.dtype.kind == "c") for node in floats),
        any(needs_fp64(node.dtype) for node in floats),
        tuple(dict.fromkeys(node.operation for node in computed)) or ("copy",),
    )


def _bytes(views: Iterable[View], shape: Shape) -> int:
    """Views of one array that overlap, as a stencil's do, count no more than what they span."""
    by_slot: dict[int, list[View]] = defaultdict(list)
    for view in views:
        by_slot[view.slot].append(view)
    total = 0
    for group in by_slot.values():
        if any(view.is_indexed for view in group):
            total += math.prod(shape) * max(view.dtype.itemsize for view in group)
            continue
        sizes, ends = 0, []
        for view in group:
            extents = [extent for extent, stride in zip(shape, view.strides) if stride]
            sizes += math.prod(extents) * view.dtype.itemsize
            lowest, highest = reach(shape, view.strides)
            ends += [view.offset + lowest, view.offset + highest + view.dtype.itemsize]
        total += min(sizes, max(ends) - min(ends))
    return total
