"""The pool of device buffers."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from clarion._core import settings
from clarion._core.errors import DeviceMemoryError
from clarion._core.settings import format_size
from clarion._driver.device import Device
from clarion._driver.queue import Buffer, Queue

_Result = TypeVar("_Result")

_SMALLEST_CLASS = 512
# The share of the limit that released buffers may occupy.
_CACHE_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class MemoryStats:
    """A pool at one moment. Sizes are in bytes."""

    in_use: int
    cached: int
    """Released by arrays and kept for reuse."""
    peak: int
    """The most that was ever in use."""
    limit: int
    hits: int
    """Requests served from the cache."""
    misses: int
    """Requests that went to the driver."""


class Block:
    """The right to use one buffer. Dropping it returns the buffer to the pool."""

    __slots__ = ("_released", "buffer")

    def __init__(self, buffer: Buffer, released: deque[Buffer]) -> None:
        self.buffer = buffer
        self._released = released

    def __del__(self) -> None:
        # The collector may run this anywhere, even inside the pool, so it takes no lock.
        self._released.append(self.buffer)


@lru_cache(maxsize=1024)
def size_class(nbytes: int) -> int:
    """Round up to one of eight sizes per doubling."""
    step = max(1 << max(nbytes.bit_length() - 4, 0), _SMALLEST_CLASS)
    return -(-nbytes // step) * step


class Pool:
    """Whole buffers in size classes, the least recently released freed first.

    A buffer is reused at once, even while commands still use it. It keeps their events, so
    whichever queue writes it next waits for them, and its own queue need not.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._max_allocation = device.capabilities.max_allocation
        self.limit = settings.memory_limit(device.capabilities.global_memory)
        self._lock = threading.RLock()
        self._released: deque[Buffer] = deque()
        self._by_size: dict[int, deque[Buffer]] = {}
        self._by_age: OrderedDict[Buffer, None] = OrderedDict()
        self._in_use = self._cached = self._peak = self._hits = self._misses = 0

    def allocate(self, nbytes: int, queue: Queue) -> Block:
        """Return a block of at least ``nbytes``, which is positive, for first use on ``queue``."""
        size = size_class(nbytes)
        if nbytes <= self._max_allocation < size:
            size = self._max_allocation
        try:
            self._lock.acquire()
            released = self._released
            # In a steady loop the buffer just released is the one wanted, and is still counted.
            if released and released[0].nbytes == size:
                self._hits += 1
                return Block(released.popleft(), released)
            self._collect()
            same_size = self._by_size.get(size)
            if same_size:
                buffer = same_size.pop()
                del self._by_age[buffer]
                self._cached -= size
                self._hits += 1
                self._take(size)
                return Block(buffer, released)
            self._make_room(nbytes, size)
            self._misses += 1
            self._take(size)
        finally:
            self._lock.release()
        try:
            return Block(self.retrying(queue, self._create, size, queue), self._released)
        except BaseException:
            with self._lock:
                self._in_use -= size
            raise

    def retrying(self, queue: Queue, command: Callable[..., _Result], *arguments: Any) -> _Result:
        """Run one driver command. If memory is short, free what can be freed and try again."""
        try:
            return command(*arguments)
        except DeviceMemoryError:
            self.recover(queue)
        return command(*arguments)

    def recover(self, queue: Queue) -> None:
        """Free what can be freed, after a command on ``queue`` found the memory short."""
        self.trim()
        # The driver frees a buffer only when the commands that use it are over.
        queue.finish()

    def trim(self, nbytes: int | None = None) -> int:
        with self._lock:
            self._collect()
            before = self._cached
            self._shrink_cache(0 if nbytes is None else before - nbytes)
            return before - self._cached

    def set_limit(self, limit: int) -> None:
        with self._lock:
            self.limit = limit
            self._collect()
            self._shrink_cache(limit - self._in_use)

    def stats(self) -> MemoryStats:
        with self._lock:
            self._collect()
            return MemoryStats(
                in_use=self._in_use,
                cached=self._cached,
                peak=self._peak,
                limit=self.limit,
                hits=self._hits,
                misses=self._misses,
            )

    def _create(self, size: int, queue: Queue) -> Buffer:
        buffer = Buffer(self._device._connect().context, size)
        queue.make_resident(buffer)
        return buffer

    def _take(self, size: int) -> None:
        self._in_use += size
        if self._in_use > self._peak:
            self._peak = self._in_use

    def _collect(self) -> None:
        while self._released:
            buffer = self._released.popleft()
            self._in_use -= buffer.nbytes
            self._cached += buffer.nbytes
            self._by_age[buffer] = None
            try:
                self._by_size[buffer.nbytes].append(buffer)
            except KeyError:
                self._by_size[buffer.nbytes] = deque([buffer])

    def _make_room(self, nbytes: int, size: int) -> None:
        if size > self._max_allocation:
            obstacle = f"its largest allocation is {format_size(self._max_allocation)}"
        elif self._in_use + size > self.limit:
            obstacle = (
                f"{format_size(self._in_use)} is in use, and the limit is {format_size(self.limit)}"
            )
        else:
            self._shrink_cache(min(self.limit - self._in_use - size, self.limit * _CACHE_SHARE))
            return
        raise DeviceMemoryError(
            f"cannot allocate {format_size(nbytes)} on {self._device.name}: {obstacle}"
        )

    def _shrink_cache(self, most: float) -> None:
        while self._by_age and self._cached > most:
            oldest, _ = self._by_age.popitem(last=False)
            self._by_size[oldest.nbytes].popleft()
            self._cached -= oldest.nbytes


_pools: dict[Device, Pool] = {}


def pool_of(device: Device) -> Pool:
    return _pools.get(device) or _pools.setdefault(device, Pool(device))
