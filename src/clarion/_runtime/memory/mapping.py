"""A scoped NumPy view of a block's bytes."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from clarion._core.dtypes import UINT8
from clarion._core.errors import MemoryUseError
from clarion._runtime.driver import maps
from clarion._runtime.driver.buffers import Bytes
from clarion._runtime.driver.calls import call
from clarion._runtime.memory.blocks import Allocation, Block
from clarion._runtime.memory.pool import Pool
from clarion._runtime.memory.transfer import Copy

_MODES = {"r": (True, False), "w": (False, True), "rw": (True, True)}
_lock = threading.RLock()


def parse_mode(mode: str) -> tuple[bool, bool]:
    """Return whether a map with this mode reads, and whether it writes."""
    if mode not in _MODES:
        raise ValueError(f"mode must be 'r', 'w' or 'rw', not {mode!r}")
    return _MODES[mode]


def is_reachable(pool: Pool, allocation: Allocation) -> bool:
    """Whether the host can use the memory itself."""
    is_here = allocation.kind != "device" or allocation.is_borrowed
    return is_here or pool.device.capabilities.unified_memory


def _wait_for_sharers(allocation: Allocation) -> None:
    for queue in allocation.sharers or ():
        call("clFinish", queue.finish)


def claim(allocation: Allocation) -> None:
    """Prepare for a use on the device: wait for other libraries, and refuse mapped memory."""
    _wait_for_sharers(allocation)
    if allocation.maps:
        raise MemoryUseError("this memory is mapped to the host: leave `with ... .map()` first")


@contextmanager
def mapped(
    pool: Pool, block: Block, start: int, nbytes: int, reads: bool, writes: bool, bars: bool = True
) -> Iterator[Bytes]:
    """Yield a host view of some bytes. With ``bars``, the device may not use them meanwhile."""
    allocation, this = block.allocation, (start, start + nbytes, writes)
    user = block.user() if block.user else None
    if user is not None:
        if user.loans is not None:
            user.loans.write_back()
        user.settle()
    _wait_for_sharers(allocation)
    with _lock:
        for first, stop, other_writes in allocation.maps:
            if (writes or other_writes) and first < start + nbytes and start < stop:
                raise MemoryUseError(
                    f"bytes {first} to {stop} are already mapped, and one of the two maps writes"
                )
        allocation.maps += (this,) * bars
        allocation.unset = None if writes else allocation.unset
    try:
        with (
            pool.lease(allocation),
            _open(pool, allocation, start, nbytes, reads, writes) as memory,
        ):
            view = memory.view()
            view.flags.writeable = writes
            yield view
    finally:
        if bars:
            with _lock:
                others = list(allocation.maps)
                others.remove(this)
                allocation.maps = tuple(others)
        if bars and user is not None and user.loans is not None and not allocation.maps:
            user.loans.refresh()


@contextmanager
def _open(
    pool: Pool, allocation: Allocation, start: int, nbytes: int, reads: bool, writes: bool
) -> Iterator[Bytes]:
    if allocation.handle is None:
        yield pool.home(allocation, writes)[start : start + nbytes]
    elif is_reachable(pool, allocation):
        queue = pool.device._connect().download
        with ExitStack() as stack:
            request = (allocation, start, nbytes, reads, writes)
            yield pool.retrying(queue, lambda: stack.enter_context(maps.mapped(queue, *request)))
    else:
        staged = np.empty(nbytes, np.uint8)
        if reads:
            pool.copy(allocation, Copy(staged, UINT8, start, to_device=False))
        # If the body raises, a half-written copy is not written back.
        yield staged
        if writes:
            pool.copy(allocation, Copy(staged, UINT8, start, to_device=True))
