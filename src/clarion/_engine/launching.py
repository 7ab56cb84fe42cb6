"""Launching one kernel on allocations, wherever their contents are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarion._compiler.schedule.launches import Launch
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


def launch_on(
    pool: Pool,
    queue: Queue,
    launch: Launch,
    kernel: Kernel,
    allocations: list[Allocation],
    numbers: Sequence[float],
    receipts: list[Any],
) -> bool:
    """Return False, having done nothing, if the caller's own memory is among the allocations.

    ``receipts`` grows by one if and only if the kernel was enqueued.
    """
    stamp, arguments = next(pool.clock), []
    try:
        pool.leases[queue] = allocations
        for allocation in allocations:
            if allocation.is_leaving or allocation.handle is None:
                if any(each.is_borrowed for each in allocations):
                    return False
                pool.place(allocations, queue)
                break
        for allocation in allocations:
            allocation.stamp = stamp
            arguments.append(allocation.handle)
        if launch.counters:
            arguments.append(pool.retrying(queue, queue.zeros, launch.counters).handle)
        arguments.append(launch.pack(numbers))
        reads, writes = allocations[: launch.read_only], allocations[launch.read_only :]
        if kernel.checked is not None:
            bound = {
                place: Bound(each, 0, each.requested, place >= launch.read_only)
                for place, each in enumerate(allocations)
            }
            kernel = kernel.checked.launch(pool, queue, launch, arguments, bound, receipts)
            if kernel is None:
                return True
        try:
            queue.launch(kernel, launch.sizes, arguments, reads, writes, receipts)
        except DeviceMemoryError:
            command = (kernel, launch.sizes, arguments, reads, writes, receipts)
            pool.retrying(queue, queue.launch, *command)
    finally:
        pool.leases[queue] = ()
    return True
