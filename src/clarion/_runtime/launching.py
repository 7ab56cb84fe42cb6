"""Launching one kernel on allocations, wherever their contents are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from clarion._compiler.schedule.launches import Launch
from clarion._core.activity import watchers
from clarion._core.callsite import Site
from clarion._core.errors import DeviceMemoryError
from clarion._runtime.driver.programs import CompiledKernel
from clarion._runtime.driver.queue import Queue
from clarion._runtime.kernels import KernelCache
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.pool import Pool


class Bound(NamedTuple):
    """The part of an allocation that a kernel's pointer is given."""

    allocation: Allocation
    offset: int
    nbytes: int
    writes: bool


class Launcher:
    """One stream's way to its device."""

    __slots__ = ("kernels", "pool", "queue")

    def __init__(self, pool: Pool, queue: Queue, kernels: KernelCache) -> None:
        self.pool, self.queue, self.kernels = pool, queue, kernels

    def lease(self, allocations: list[Allocation]) -> list[Any] | None:
        """Place allocations, and give their handles, or None if one is the caller's own memory.

        They stay until the caller, who holds the tape's lock, empties ``pool.leases[queue]``.
        """
        pool = self.pool
        stamp, handles = next(pool.clock), []
        pool.leases[self.queue] = allocations
        for allocation in allocations:
            if allocation.is_leaving or (handle := allocation.handle) is None:
                return self._place(allocations)
            allocation.stamp = stamp
            handles.append(handle)
        return handles

    def _place(self, allocations: list[Allocation]) -> list[Any] | None:
        if any(each.is_borrowed for each in allocations):
            return None
        self.pool.place(allocations, self.queue)
        for allocation in allocations:
            allocation.stamp = next(self.pool.clock)
        return [each.handle for each in allocations]

    def launch(
        self,
        launch: Launch,
        kernel: CompiledKernel,
        allocations: list[Allocation],
        numbers: Sequence[float],
        receipts: list[Any],
        site: Site,
    ) -> bool:
        """Return False, having done nothing, if the caller's own memory is among the allocations.

        ``receipts`` grows by one if and only if the kernel was enqueued.
        """
        pool, queue = self.pool, self.queue
        try:
            if (arguments := self.lease(allocations)) is None:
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
