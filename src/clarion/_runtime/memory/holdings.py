"""A pool's bookkeeping: the allocations in use, those cached, and those being freed."""

import threading

from clarion._core import settings
from clarion._native import core
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.cache import Cache
from clarion._runtime.memory.debug import Debugger

SMALL_SHARE = 8
"""The staging ring may take the limit divided by this, and the cache may always keep as much."""

# With this many busy buffers of one size cached, wait for one instead of making another. That is
# enough for an upload, a kernel and a download to run at once, each with the next one waiting.
_MOST_PASSED_OVER = 6


class Holdings(core.Pool):
    def __init__(self, device: Device) -> None:
        self.limit = settings.memory_limit(device.capabilities.global_memory)
        self.max_allocation = device.capabilities.max_allocation
        self.debugger = Debugger(device, self.live) if settings.memory_debug() else None
        self._lock = threading.RLock()
        self._live: set[Allocation] = set()
        self._cache: Cache[Allocation] = Cache()
        # On their way back to the driver, which frees a buffer only when its commands are over.
        self._retiring: list[Allocation] = []

    def live(self) -> list[Allocation]:
        with self._lock:
            self._collect()
            return list(self._live)

    def _from_cache(self, size: int) -> Allocation | None:
        if self.debugger:
            return None
        with self._lock:
            # Another thread may have reserved its room, and be about to shrink the cache.
            fits = self._in_use + size <= self.limit
            allocation = self._cache.take(("device", size)) if fits else None
            if allocation is not None:
                allocation.reusable_bytes = size
                self._live.add(allocation)
                self._in_use += size
            return allocation

    def _take_for(self, writer: Queue, wanted: Allocation, spare: int) -> Allocation | None:
        """Take a cached buffer for ``writer`` to write.

        Return None if there is none, or if each would make it wait for another queue while the
        budget has room for a new one.
        """
        key = (wanted.kind, wanted.nbytes)
        if not self.is_overlapping:
            return self._cache.take(key)
        candidates = self._cache.with_key(key)
        for candidate in reversed(candidates):
            if not candidate.would_hold_up(writer):
                return self._cache.remove(candidate)
        if candidates and (len(candidates) >= _MOST_PASSED_OVER or self._cached() > spare):
            return self._cache.remove(candidates[0])
        return None

    def in_use(self) -> int:
        """The bytes in use. This takes no lock, so it may be slightly out of date."""
        return self._in_use - self._released.nbytes

    def collect(self) -> None:
        with self._lock:
            self._collect()

    def _collect(self) -> None:
        """Cache or free the allocations that were dropped. The caller holds the lock."""
        for allocation in self._released.drain():
            self._live.discard(allocation)
            allocation.home = None
            if self.debugger:
                self.debugger.note("released", allocation)
            if allocation.handle is not None:
                self._give_up(allocation)
        if self._retiring:
            self._retiring = [each for each in self._retiring if each.is_busy()]

    def _give_up(self, memory: Allocation) -> None:
        self._in_use -= memory.nbytes
        memory.reusable_bytes = 0
        if not memory.is_pooled:
            self._retiring.append(memory)
            return
        if self.debugger:
            self.debugger.poison(memory)
        self._cache.add((memory.kind, memory.nbytes), memory, memory.nbytes)
        most = self.cache_limit
        if most is None:
            # Enough for a loop to find all of its buffers again.
            most = max(self._peak, self.limit // SMALL_SHARE)
        if self._cache.nbytes > most:
            self._retiring += self._cache.shrink(most)

    def _cached(self) -> int:
        return self._cache.nbytes + sum(each.nbytes for each in self._retiring)

    def _shrink_cache(self, most: int) -> int:
        """Free cached buffers until at most this much is left. Return the bytes freed."""
        with self._lock:
            self._collect()
            if self._cached() <= most:
                return 0
            self._retiring += self._cache.shrink(most)
            doomed = self._retiring[:]
        for memory in doomed:
            memory.wait()
        self.collect()
        return sum(memory.nbytes for memory in doomed)

    def set_cache_limit(self, limit: int | None) -> None:
        self.cache_limit = limit
        if limit is not None:
            self._shrink_cache(limit)
