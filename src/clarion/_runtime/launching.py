"""Launching one kernel on allocations, wherever their contents are."""

from typing import Any, NamedTuple

from clarion._compiler.schedule.launches import Launch
from clarion._core.activity import Described, watchers
from clarion._core.callsite import Site
from clarion._native import Arguments, core
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.programs import CompiledKernel
from clarion._runtime.driver.queue import Queue
from clarion._runtime.kernels import KernelCache
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.pool import Pool


class Bound(NamedTuple):
    """The part of an allocation that one pointer argument of a kernel may access."""

    allocation: Allocation
    offset: int
    nbytes: int
    writes: bool


class Launcher(core.Launcher):
    """The Python half of the native launcher: placing memory, profiling and checked launches."""

    pool: Pool
    queue: Queue

    def __init__(self, pool: Pool, queue: Queue, kernels: KernelCache) -> None:
        super().__init__(pool, queue)
        self.kernels = kernels

    def _place(self, allocations: list[Allocation]) -> bool:
        if any(each.is_borrowed for each in allocations):
            return False
        self.pool.place(allocations, self.queue)
        for allocation in allocations:
            allocation.stamp = self.pool.now()
        return True

    def _counters(self, count: int) -> Buffer:
        return self.pool.retrying(self.queue, self.queue.zeros, count)

    def _scratch(self, nbytes: int, site: Site) -> Allocation:
        """Allocate a buffer for this queue's kernels alone. It is outside the pool's accounts."""
        scratch = Allocation(nbytes, "device", nbytes, site, self.pool._released)
        scratch.is_fixed = True
        self.pool.retrying(self.queue, scratch.create, self.pool.device.context)
        return scratch

    def _before_watched(self, launch: Launch, given: Arguments) -> Described:
        described, queue = launch.described(given), self.queue
        # Not `any`: every watcher must be asked, since each counts the launches.
        queue.skips_timing = not sum(each.wants_times(described, queue) for each in watchers)
        return described

    def _checked(
        self,
        launch: Launch,
        kernel: CompiledKernel,
        allocations: list[Allocation],
        counters: Buffer | None,
        given: Arguments,
        receipts: list[Any],
    ) -> CompiledKernel | None:
        """Launch under the sanitizer and return None, or return a kernel to launch unchecked."""
        sizes, packed = launch.packed(given)
        arguments = [each.handle for each in (*allocations, *filter(None, [counters]))]
        bound = {
            place: Bound(each, 0, each.requested, place >= launch.read_only)
            for place, each in enumerate(allocations)
        }
        unchecked: CompiledKernel | None = kernel.checked.launch(
            self.queue, sizes, [*arguments, packed], bound, receipts
        )
        return unchecked
