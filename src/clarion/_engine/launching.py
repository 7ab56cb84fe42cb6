"""Launching one kernel on allocations, wherever their contents are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarion._compiler.schedule.launches import Launch
from clarion._core.activity import watchers
from clarion._core.callsite import Site
from clarion._core.errors import DeviceMemoryError
from clarion._driver.programs import Kernel
from clarion._driver.queue import Queue
from clarion.memory._blocks import Allocation
from clarion.memory._pool import Pool


class Bound(NamedTuple):
    """The part of an allocation that a kernel's pointer is given."""

    allocation: Allocation
    offset: int
    nbytes: int
    writes: bool


def leased(pool: Pool, queue: Queue, allocations: list[Allocation]) -> list[Any] | None:
    """Place allocations, and give their handles, or None if one is the caller's own memory.

    They stay until the caller, who has the queue's turn, empties ``pool.leases[queue]``.
    """
    stamp, handles = next(pool.clock), []
    pool.leases[queue] = allocations
    for allocation in allocations:
        if allocation.is_leaving or (handle := allocation.handle) is None:
            return _placed(pool, queue, allocations)
        allocation.stamp = stamp
        handles.append(handle)
    return handles


def _placed(pool: Pool, queue: Queue, allocations: list[Allocation]) -> list[Any] | None:
    if any(each.is_borrowed for each in allocations):
        return None
    pool.place(allocations, queue)
    for allocation in allocations:
        allocation.stamp = next(pool.clock)
    return [each.handle for each in allocations]


def launch_on(
    pool: Pool,
    queue: Queue,
    launch: Launch,
    kernel: Kernel,
    allocations: list[Allocation],
    numbers: Sequence[float],
    receipts: list[Any],
    site: Site,
) -> bool:
    """Return False, having done nothing, if the caller's own memory is among the allocations.

    ``receipts`` grows by one if and only if the kernel was enqueued.
    """
    try:
        if (arguments := leased(pool, queue, allocations)) is None:
            return False
        if launch.counters:
            arguments.append(pool.retrying(queue, queue.zeros, launch.counters).handle)
        arguments.append(launch.pack(numbers))
        reads, writes = allocations[: launch.read_only], allocations[launch.read_only :]
        if watchers:
            queue.skips_timing = True
            for watcher in watchers:
                queue.skips_timing &= not watcher.wants_times(launch, queue)
        if kernel.checked is not None:
            bound = {
                place: Bound(each, 0, each.requested, place >= launch.read_only)
                for place, each in enumerate(allocations)
            }
            kernel = kernel.checked.launch(pool, queue, launch, arguments, bound, receipts)
        try:
            if kernel is not None:
                queue.launch(kernel, launch.sizes, arguments, reads, writes, receipts)
        except DeviceMemoryError:
            command = (kernel, launch.sizes, arguments, reads, writes, receipts)
            pool.retrying(queue, queue.launch, *command)
    finally:
        pool.leases[queue], queue.skips_timing = (), False
    for watcher in watchers:
        watcher.launched(launch, site, pool, queue, receipts[-1])
    return True
