"""Calling a NumPy function on arrays' own memory, where the device is the host."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.activity import tell, watchers
from clarion._runtime.driver import in_place
from clarion._runtime.tape import Handle


def call_in_place(function: Callable[..., object], arrays: Sequence[Handle]) -> bool:
    """Call ``function`` on NumPy's views of arrays, or return False if they must be mapped.

    The first array must be new, and is the only one that may be written.
    """
    runtime, blocks, allocations = arrays[0]._storage.runtime, [], []
    if not in_place.is_possible(runtime.device):
        return False
    for each in arrays:
        (storage := each._storage).start()
        if storage.block is None or storage.exposures or storage.loans or not each._layout.size:
            return False
        # Another thread's write may give the storage a new block meanwhile.
        blocks.append(storage.block)
        allocations.append(storage.block.allocation)
    pool, key = runtime.pool, object()
    views: list[NDArray[Any]] = []
    try:
        pool.take_lease(key, allocations)
        for each, allocation in zip(arrays, allocations):
            if allocation.handle is None:
                return False
            if (memory := allocation.in_place) is None:
                queue = runtime.device._connect().download
                memory = pool.retrying(queue, in_place.memory_of, allocation, queue)
            if views:
                allocation.wait_until_written()
            else:
                if allocation.write or allocation.reads:
                    allocation.wait()
                allocation.write, allocation.reads, allocation.unset = None, {}, None
            layout = each._layout
            views.append(
                np.ndarray(layout.shape, layout.dtype, memory, each._offset, layout.strides)
            )
        began = time.perf_counter_ns() if watchers else 0
        function(*views)
        if began:
            tell("library", began)
    finally:
        pool.leases.pop(key, None)
    return True
