"""The copy that completes a write which went to a new block."""

import math
from functools import cache

from clarion._compiler.instructions import Target
from clarion._compiler.planner.statements import MOST_SWAPPED_AXES, Swap
from clarion._compiler.schedule.kernel import KernelSource, named_source
from clarion._compiler.schedule.launches import Launch
from clarion._compiler.schedule.nest import ceil_div
from clarion._compiler.templates import Templates
from clarion._core.activity import Cost
from clarion._core.layout import reach
from clarion._native import greatest

_TEMPLATES = Templates(__package__, "gaps.cl")


def schedule_gap_copy(swap: Swap, nbytes: int, target: Target) -> Launch:
    out, itemsize = swap.out, swap.out.dtype.itemsize
    lowest = out.offset + reach(swap.shape, out.strides)[0]
    levels = sorted((abs(s) // itemsize, n) for n, s in zip(swap.shape, out.strides))
    run = 1
    while levels and levels[0][0] == run:
        run *= levels.pop(0)[1]
    counts, gaps = [1] * MOST_SWAPPED_AXES, [0] * MOST_SWAPPED_AXES
    inside = run
    for level, (stride, extent) in enumerate(levels, 1):
        counts[-level], gaps[-level] = extent, stride - inside
        inside *= extent
    total = nbytes // itemsize - math.prod(swap.shape)
    values = (*counts, *gaps, run, itemsize, lowest, total)
    return Launch(
        source=_source(target.group_size),
        groups=greatest(ceil_div(total, target.group_size), 1),
        group_size=target.group_size,
        slots=[out.slot, swap.replacement],
        read_only=1,
        fields=[*[(8, value) for value in values], (8, None, min(out.slot, 0))],
        work=Cost(2 * total * itemsize, operations=("copy",)),
    )


@cache
def _source(group_size: int) -> KernelSource:
    return named_source("copy_gaps", [_TEMPLATES.fill("copy_gaps", group_size=group_size)], 2)
