"""Cutting heavy work into several launches.

The system resets a GPU that drives a display if one kernel runs for long: 2 seconds on Windows.
"""

import math
from functools import partial

from clarion._compiler.instructions import Target, View
from clarion._compiler.operations import TERM, UFUNCS
from clarion._compiler.planner.expressions import Expression, Fused, walk
from clarion._compiler.planner.statements import Slots
from clarion._compiler.scalar.casts import part_count
from clarion._compiler.schedule import tiling
from clarion._compiler.schedule.nest import ceil_div
from clarion._compiler.schedule.stages import Stages
from clarion._compiler.schedule.tiling import Box
from clarion._core.dtypes import needs_fp64
from clarion._core.layout import Shape

# In additions: what a load or an operation outside the table costs, and any element at the most.
_OTHER_COST, _MOST_COST = 4, 1 << 16
# Most GPUs are this much slower in float64, or more.
_DOUBLE_COST = 16
# With more rows than this, partial results would take much memory, so rows stay whole.
_FEW_ROWS = 1 << 16
_ALIGNED_ELEMENTS = 128
# Work on more elements fails for want of memory, and should do so before it is cut into millions.
_ENDLESS = 1 << 52


def slices(fused: Fused, slots: Slots, target: Target) -> list[Fused]:
    """Parts that do the work when they run in order, each within the target's launch budget."""
    if not target.launch_budget or math.prod(fused.shape) * _MOST_COST <= target.launch_budget:
        return [fused]
    if math.prod(fused.shape) > _ENDLESS:
        return [fused]
    shape = _slice_shape(fused, target.launch_budget // _element_cost(fused, target))
    if shape == fused.shape:
        return [fused]
    counts = tiling.tile_counts(fused, shape)
    splits = math.prod([counts[axis] for axis in fused.axes])
    last, split_bytes = [], {}
    if splits > 1 and any(fused.is_per_row(out) for out, _ in fused.stores):
        stages = Stages(fused, slots)
        fused, last = stages.first, [stages.second(splits)]
        split_bytes = {x.slot: slots.nbytes[x.slot] // splits for x in stages.partials.values()}

    def within(box: Box, view: View) -> View:
        return view._replace(offset=box.offset_of(view) + box.split * split_bytes.get(view.slot, 0))

    parts = []
    for number in range(math.prod(counts)):
        box = tiling.box(fused, shape, number)
        parts.append(tiling.moved(fused, box.shape, partial(within, box), partial(within, box)))
    return parts + last


def _element_cost(fused: Fused, target: Target) -> int:
    def cost(node: Expression) -> int:
        own = UFUNCS[node.operation].cost if node.operation in UFUNCS else _OTHER_COST
        is_slow = needs_fp64(node.dtype) and node.operands and not target.has_double_mma
        return own * part_count(node.dtype) ** 2 * (_DOUBLE_COST if is_slow else 1)

    nodes = walk(value for _, value in fused.stores)
    # A matrix product loads each operand for many terms, and its other work is done per result.
    terms = [node for node in nodes if node.operation == TERM]
    return cost(terms[0]) // _OTHER_COST if terms else sum(map(cost, nodes))


def _slice_shape(fused: Fused, most_elements: int) -> Shape:
    shape = list(fused.shape)
    while math.prod(shape) > most_elements:
        kept = [axis for axis in range(len(shape)) if axis not in fused.axes]
        cuts_rows = not fused.has_phases and math.prod([shape[axis] for axis in kept]) <= _FEW_ROWS
        axes = [axis for axis in (*kept, *fused.axes * cuts_rows) if shape[axis] > 1]
        if not axes:
            break
        longest = max(axes, key=shape.__getitem__)
        half = ceil_div(shape[longest], 2)
        shape[longest] = half + (-half % _ALIGNED_ELEMENTS if half > _ALIGNED_ELEMENTS else 0)
    return tuple(shape)
