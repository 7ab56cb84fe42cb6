"""The copy that completes a write which went to a new block."""

import math
import struct
from functools import cache

from clarion._compiler.instructions import Target
from clarion._compiler.planner.statements import Swap
from clarion._compiler.schedule.kernel import KernelSource, named_source
from clarion._compiler.schedule.launches import Launch
from clarion._compiler.schedule.nest import ceil_div
from clarion._compiler.templates import Templates
from clarion._core.activity import Cost
from clarion._core.layout import Layout, reach

_TEMPLATES = Templates(__package__, "gaps.cl")
_LEVELS = 4


def is_worth_swapping(out: Layout, storage_bytes: int) -> bool:
    """Whether copying the gaps beats copying the written elements, which costs far less each."""
    return 0 < 7 * storage_bytes <= 8 * out.nbytes and len(out.shape) <= _LEVELS


def schedule_gap_copy(swap: Swap, nbytes: int, target: Target) -> Launch:
    out, itemsize = swap.out, swap.out.dtype.itemsize
    lowest = out.offset + reach(swap.shape, out.strides)[0]
    levels = sorted((abs(s) // itemsize, n) for n, s in zip(swap.shape, out.strides))
    run = 1
    while levels and levels[0][0] == run:
        run *= levels.pop(0)[1]
    counts, gaps = [1] * _LEVELS, [0] * _LEVELS
    inside = run
    for level, (stride, extent) in enumerate(levels, 1):
        counts[-level], gaps[-level] = extent, stride - inside
        inside *= extent
    total = nbytes // itemsize - math.prod(swap.shape)
    return Launch(
        source=_source(target.group_size),
        groups=max(ceil_div(total, target.group_size), 1),
        group_size=target.group_size,
        reads=[out.slot, swap.replacement],
        writes=[swap.replacement],
        constants=struct.pack("12q", *counts, *gaps, run, itemsize, lowest, total),
        places=[min(out.slot, 0)],
        layout="q",
        work=Cost(2 * total * itemsize, operations=("copy",)),
    )


@cache
def _source(group_size: int) -> KernelSource:
    return named_source("copy_gaps", [_TEMPLATES.fill("copy_gaps", group_size=group_size)], 2)
