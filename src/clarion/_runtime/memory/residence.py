"""Where each allocation's contents are: leases keep them on the device, and spills move them."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from clarion._core.activity import tell, watchers
from clarion._core.counters import count
from clarion._core.dtypes import UINT8
from clarion._runtime.driver.buffers import Buffer, Bytes
from clarion._runtime.driver.device import Device
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.holdings import Holdings
from clarion._runtime.memory.pieces import copy_on_host
from clarion._runtime.memory.spill_space import SpillSpace
from clarion._runtime.memory.staging import Staging
from clarion._runtime.memory.transfer import Copy

POLL_SECONDS = 2e-3


class Residence(Holdings):
    """Leases and spills. A lease keeps allocations where they are while they are used.

    A user adds its allocations to ``leases``, and then reads ``is_leaving``. A spill sets that
    flag, and then reads the leases. So one always sees the other, and a launch needs no lock.
    """

    staging: Staging

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.device = device
        self._spill_space = SpillSpace(may_use_ram=not device.capabilities.unified_memory)
        self._spills = 0

    @contextmanager
    def lease(self, *allocations: Allocation) -> Iterator[Sequence[Allocation]]:
        """Keep the allocations from spilling during the block. Pass the result to ``place``."""
        key = object()
        try:
            self.take_lease(key, allocations)
            yield allocations
        finally:
            self.leases.pop(key, None)

    def take_lease(self, key: object, allocations: Collection[Allocation]) -> None:
        """A cheaper :meth:`lease` for hot paths. The caller must pop the key from ``leases``."""
        # The lock lets a spill that has begun finish first.
        with self._lock:
            self.leases[key] = allocations

    def _copy(self, buffer: Buffer, copy: Copy) -> None:
        if watchers:
            # So that a profile does not count the wait for a kernel as the transfer's own time.
            copy.wait_until_usable(self.device, buffer)
        began = time.perf_counter_ns()
        copy.run(self.device, self.staging, buffer)
        tell("upload" if copy.to_device else "download", began, nbytes=copy.nbytes)
        count("bytes_uploaded" if copy.to_device else "bytes_downloaded", copy.nbytes)

    def home(self, allocation: Allocation, writes: bool) -> Bytes:
        """The host memory of a leased allocation that is not on the device."""
        with self._lock:
            old = allocation.home
            allocation.unset = None if writes else allocation.unset
            if old is not None and (old.flags.writeable or not writes):
                return old
            home = self._spill_space.take(allocation.requested)
            if old is not None:
                copy_on_host(old, UINT8, home, to_dense=True)
            allocation.home = home
            return home

    def evicted(self, allocation: Allocation, writes: bool) -> Bytes:
        """Spill an allocation that is neither fixed nor mapped, and return its host memory."""
        while True:
            with self._lock:
                if allocation.handle is None or self.spill(allocation):
                    return self.home(allocation, writes)
            # Another thread has it on lease, for one launch or one copy.
            time.sleep(POLL_SECONDS)

    def spill(self, allocation: Allocation) -> bool:
        """Move the contents to the host, unless something keeps them on the device."""
        with self._lock:
            self._collect()
            if allocation.handle is None or allocation not in self._live:
                return False
            memory = Allocation(
                allocation.nbytes, allocation.kind, 0, allocation.site, self._released
            )
            began = time.perf_counter_ns()
            memory.is_pooled, reusable_bytes = allocation.is_pooled, allocation.reusable_bytes
            try:
                allocation.reusable_bytes, allocation.is_leaving = 0, True
                if self._is_held(allocation):
                    return False
                home = self._spill_space.take(allocation.requested)
                self._copy(allocation, Copy(home, UINT8, 0, to_device=False))
                allocation.home = home
                memory.take_from(allocation)
            finally:
                if allocation.handle is not None:
                    allocation.reusable_bytes, allocation.home = reusable_bytes, None
                allocation.is_leaving = False
            self._spills += 1
            tell("spill", began, nbytes=allocation.requested)
            if self.debugger:
                self.debugger.note("spilled", allocation)
            self._give_up(memory)
            return True

    def _is_held(self, allocation: Allocation) -> bool:
        leases = list(self.leases.values())
        return allocation.is_fixed or bool(allocation.maps) or any(allocation in x for x in leases)
