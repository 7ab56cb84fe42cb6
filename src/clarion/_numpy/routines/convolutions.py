"""Long convolutions on a GPU, where a reduction would be bound by its loads."""

from __future__ import annotations

from clarion._compiler.primitives.kernels import CONVOLUTIONS
from clarion._numpy.ndarray import Array
from clarion._numpy.routines.basics import dense, empty
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_slide = Routine(
    CONVOLUTIONS, "slide", "signal taps", "out", "length width reach start count", is_partial=True
)
_SUMS_PER_ITEM, _GROUP = 9, 128
# Fewer taps fuse with the work around them, and fewer sums would leave most of the device idle.
_LEAST_TAPS, _LEAST_SUMS = 16, 1 << 15


def is_worth_a_kernel(taps: Array, count: int) -> bool:
    is_gpu = taps._storage.runtime.target.schedule == "gpu"
    return is_gpu and taps.dtype.kind == "f" and taps.size >= _LEAST_TAPS and count >= _LEAST_SUMS


@within_group_limits
def slid(signal: Array, taps: Array, reach: int, count: int) -> Array:
    """So many sums of ``taps[k] * signal[i + k - reach]``, over what lies inside the signal."""
    target, out = target_for(CONVOLUTIONS, signal), empty(signal, (count,), signal.dtype)
    group, arrays = min(_GROUP, target.group_size), (dense(signal), dense(taps), out)
    tiles = -(-count // (tile := group * _SUMS_PER_ITEM))
    allowed = target.launch_budget // (tile * taps.size) if target.launch_budget else tiles
    for first in range(0, tiles, at_once := max(allowed, target.compute_units)):
        groups = min(at_once, tiles - first)
        numbers, flops = (signal.size, taps.size, reach, first * tile, count), 2 * tile * taps.size
        _slide(
            groups * group, arrays, numbers, group=group, flops=groups * flops, each=_SUMS_PER_ITEM
        )
    return out
