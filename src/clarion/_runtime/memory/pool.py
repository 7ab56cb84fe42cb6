"""One device's memory: handing out blocks, and putting their contents on the device."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from clarion._core.callsite import Site
from clarion._core.dtypes import UINT8
from clarion._core.errors import DeviceMemoryError
from clarion._core.sizes import format_size
from clarion._native import size_class
from clarion._runtime.driver import huge_pages
from clarion._runtime.driver.buffers import Bytes, Kind, mechanism_for
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory.blocks import Allocation, Block
from clarion._runtime.memory.clients import asking
from clarion._runtime.memory.pieces import copy_on_host
from clarion._runtime.memory.pressure import Pressure
from clarion._runtime.memory.residence import POLL_SECONDS
from clarion._runtime.memory.transfer import Copy

_MAX_ATTEMPTS = 10_000

# Not the module's own generator, whose sequence belongs to the program.
_jitter = random.Random()


class Pool(Pressure):
    """One device's allocator. It hands out whole buffers, rounded up to size classes.

    A released buffer is reused at once, even while commands still use it. It keeps their events, so
    another queue that writes it waits for them, and the same queue does not have to.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        # Set by the runtime. It launches recorded work, and returns whether there was any.
        self.start_pending_work: Callable[[], bool] = lambda: False
        self._misses = 0

    def _new_allocation(self, nbytes: int, site: Site, kind: Kind, pooled: bool) -> Allocation:
        size = size_class(nbytes)
        if not pooled or nbytes <= self.max_allocation < size:
            size = nbytes
        allocation = Allocation(size, kind, nbytes, site, self._released)
        allocation.is_pooled = pooled
        self._live.add(allocation)
        if self.debugger:
            self.debugger.note("allocated", allocation)
        return allocation

    def _unless_it_holds_up(self, allocation: Allocation, writer: Queue) -> Allocation | None:
        """Return a reused allocation if ``writer`` need not wait for it, and else release it.

        It is also released if the driver fails. :meth:`place` then chooses from the whole cache.
        """
        is_taken = False
        try:
            is_taken = not allocation.would_hold_up(writer)
        finally:
            if not is_taken:
                self._released.give_back(allocation)
        return allocation if is_taken else None

    def borrowing(self, memory: Bytes, site: Site) -> Block:
        """A block whose contents are in host memory that is not ours."""
        block = self.block(memory.nbytes, site, pooled=False)
        block.allocation.home, block.allocation.unset = memory, None
        return block

    def stop_borrowing(self, block: Block) -> None:
        """Copy a borrowed block's contents to the pool's own host memory, unless that is done."""
        with self._lock:
            if block.allocation.home is not None:
                self.home(block.allocation, writes=True)

    def adopting(self, handle: Any, site: Site) -> Block:
        """A block over another library's buffer. It counts against the limit."""
        block = self.block(handle.size, site, pooled=False)
        with self._lock:
            block.allocation.is_fixed, block.allocation.handle = True, handle
            self._in_use += handle.size
            self._peak = max(self._peak, self._in_use)
        return block

    def share(self, allocation: Allocation, queue: Any) -> None:
        """Share an allocation with another library, whose commands the pool cannot see.

        From now on it is never spilled and never reused.
        """
        with self.lease(allocation) as leased:
            self.place(leased, self.device._connect().upload)
            allocation.is_fixed, allocation.is_pooled, allocation.reusable_bytes = True, False, 0
        known = allocation.sharers or ()
        allocation.sharers = known if queue is None or queue in known else (*known, queue)
        allocation.unset = None
        allocation.wait()

    def place(self, leased: Sequence[Allocation], queue: Queue) -> None:
        """Put a lease's allocations on the device, all at once, or raise DeviceMemoryError."""
        largest = max(each.nbytes for each in leased)
        if largest > self.max_allocation:
            obstacle = f"its largest allocation is {format_size(self.max_allocation)}"
            raise self._refusal(largest, obstacle)
        needed = sum(x.nbytes for x in leased if not (x.is_fixed and x.handle is not None))
        for _ in range(_MAX_ATTEMPTS if needed <= self.limit else 0):
            if all(self._place(allocation, queue) for allocation in leased):
                return
            if asking.is_asking or self._immovable() + self.clients.total() + needed > self.limit:
                break
            # Other threads' leases take the room. Drop ours for a moment, to avoid a deadlock.
            keys = [key for key, each in self.leases.copy().items() if each is leased]
            self.leases.update(dict.fromkeys(keys, ()))
            time.sleep(POLL_SECONDS * _jitter.random())
            with self._lock:
                self.leases.update(dict.fromkeys(keys, leased))
        raise self._refusal(needed)

    def place_new(self, allocation: Allocation, writer: Queue | None = None) -> None:
        """Place an allocation that the program has just asked for, or else keep it on the host."""
        queue = self.device._connect().upload
        allocation.first_writer = writer
        try:
            with self.lease(allocation) as leased:
                return self.place(leased, queue)
        except DeviceMemoryError:
            if not allocation.is_fixed:
                self.home(allocation, writes=True)
                return None
            # Running the recorded work may release memory that only it still needs.
            if asking.is_asking or not self.start_pending_work():
                raise
        with self.lease(allocation) as leased:
            return self.place(leased, queue)

    def _place(self, allocation: Allocation, queue: Queue) -> bool:
        """Put one allocation on the device. Return False if the budget has no room."""
        with self._lock:
            if allocation.handle is not None:
                return True
        # An upload must not wait behind the kernels of a stream.
        queue = queue if allocation.home is None else self.device._connect().upload
        memory = self._obtain(allocation, queue)
        if memory is None:
            return False
        try:
            if (home := allocation.home) is not None:
                self.retrying(queue, self._copy, memory, Copy(home, UINT8, 0, to_device=True))
            with self._lock:
                # Two threads may hold leases on one spilled array.
                if allocation.handle is None:
                    allocation.stamp = self.now()
                    allocation.take_from(memory)
                    allocation.home = allocation.first_writer = None
                    if allocation.kind == "device" and allocation.is_pooled and not self.debugger:
                        allocation.reusable_bytes = allocation.nbytes
        finally:
            if memory.handle is not None:
                self._released.give_back(memory)
        return True

    def _obtain(self, wanted: Allocation, queue: Queue) -> Allocation | None:
        """Get device memory like ``wanted``, from the cache or new, and count it as in use."""
        size = wanted.nbytes
        for _ in self._remedies(lambda: self._excess(size)):
            others = self.clients.total()
            with self._lock:
                self._collect()
                if self._in_use + size + others <= self.limit:
                    spare = self.limit - self._in_use - size - others
                    writer = wanted.first_writer or queue
                    # This asks the driver, which may fail, so nothing is counted before it.
                    memory = self._take_for(writer, wanted, spare) if wanted.is_pooled else None
                    self._in_use += size
                    self._peak = max(self._peak, self._in_use)
                    break
        else:
            return None
        try:
            if memory is not None:
                self._hits += 1
                if self.debugger:
                    self.debugger.check_poison(memory)
                return memory
            self._misses += 1
            self._shrink_cache(self.limit - self._in_use - others)
            return self.retrying(queue, self._create, wanted, queue)
        except BaseException:
            self._in_use -= size
            raise

    def _create(self, like: Allocation, queue: Queue) -> Allocation:
        memory = Allocation(like.nbytes, like.kind, like.requested, like.site, self._released)
        mechanism = mechanism_for(like.kind, self.device.capabilities)
        memory.create(self.device._connect().context, mechanism)
        if like.kind == "device":
            if self.device.kind == "cpu" and self.device.capabilities.unified_memory:
                huge_pages.advise(memory, self.device._connect().upload)
            queue.make_resident(memory)
        if self.debugger:
            self.debugger.poison(memory)
        return memory

    def copy(self, allocation: Allocation, copy: Copy) -> None:
        """Copy to or from an allocation, wherever its contents are."""
        allocation.unset = None if copy.to_device else allocation.unset
        try:
            self.take_lease(copy, (allocation,))
            with self._lock:
                home = self.home(allocation, copy.to_device) if allocation.handle is None else None
            if home is None:
                queue = self.device._connect().upload
                self.retrying(queue, self._copy, allocation, copy)
            else:
                copy_on_host(copy.host, copy.dtype, home[copy.offset :], copy.to_device)
        finally:
            self.leases.pop(copy, None)

    def stats(self) -> dict[str, int]:
        """The fields of the public ``MemoryStats``."""
        with self._lock:
            homes = [each.home for each in self.live() if not each.is_borrowed]
            return {
                "in_use": self._in_use,
                "cached": self._cached(),
                "spilled": sum(x.nbytes for x in homes if x is not None and x.flags.writeable),
                "staging": sum(self.staging.usage()),
                "peak": self._peak,
                "limit": self.limit,
                "hits": self._hits,
                "misses": self._misses,
                "spills": self._spills,
                "pinning_failures": self.staging.failures,
            }


pools: dict[Device, Pool] = {}
_creation_lock = threading.RLock()


def pool_of(device: Device) -> Pool:
    pool = pools.get(device)
    if pool is None:
        with _creation_lock:
            pool = pools[device] = pools.get(device) or Pool(device)
    return pool
