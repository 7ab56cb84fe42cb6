"""A pool for programs that use PyOpenCL directly."""

from __future__ import annotations

import operator
import threading
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from clarion._core.errors import MemoryUseError
from clarion._native import size_class
from clarion._runtime.driver.foreign import CommandQueue, ForeignQueues, Markers
from clarion._runtime.memory.cache import Cache
from clarion._runtime.memory.clients import Severity
from clarion._runtime.memory.pool import pool_of


@dataclass(eq=False)
class _Held:
    buffer: Any
    nbytes: int
    requested: int = 0
    markers: Markers = field(default_factory=list)


class _Loan:
    """An attribute of the buffer that the caller got. When it dies, the memory is released."""

    def __init__(self, held: _Held, allocator: Allocator) -> None:
        self._held: _Held | None = held
        # This keeps the allocator, and so its share of the budget, as long as its buffers.
        self._allocator = allocator

    def __call__(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            self._allocator._released.append(held)

    __del__ = __call__

    def sub_region(self, *arguments: Any, **options: Any) -> Any:
        if self._held is None:
            raise MemoryUseError("this buffer has been released")
        region = self._held.buffer.get_sub_region(*arguments, **options)
        region._loan = self
        return region


class Allocator:
    """A replacement for ``pyopencl.tools.MemoryPool`` that shares Clarion's memory budget.

    Clarion's arrays spill to make room for it, and it frees its cache when they need room.

    Parameters
    ----------
    queue : pyopencl.CommandQueue
        A queue on your own context.
    *more_queues : pyopencl.CommandQueue
        Every other queue that uses the buffers. A released buffer is reused only after the commands
        that all these queues held at its release.

    Raises
    ------
    ValueError
        If the queues belong to different contexts.

    Examples
    --------
    >>> import pyopencl as cl
    >>> context = xp.get_device().context
    >>> allocator = xp.memory.Allocator(cl.CommandQueue(context))
    >>> allocator.add_queue(cl.CommandQueue(context))
    >>> buffer = allocator.allocate(1000)  # or give `allocator=allocator` to pyopencl.array
    >>> buffer.size == allocator.alloc_size(allocator.bin_number(1000))
    True
    >>> del buffer
    >>> allocator.active_blocks, allocator.held_blocks
    (0, 1)
    >>> allocator.free_held()
    >>> allocator.managed_bytes
    0
    >>> allocator.stop_holding()
    """

    __module__ = "clarion.memory"

    def __init__(self, queue: CommandQueue, *more_queues: CommandQueue) -> None:
        self._queues = ForeignQueues(queue)
        self._pool = pool_of(self._queues.device())
        self._lock = threading.RLock()
        self._released: deque[_Held] = deque()
        self._cache: Cache[_Held] = Cache()
        self._active_blocks = self._active_bytes = self._in_use = 0
        self._is_holding = True
        for other in more_queues:
            self.add_queue(other)
        self._pool.clients.add(client := _Client(self))
        weakref.finalize(self, self._pool.clients.remove, client)

    def add_queue(self, queue: CommandQueue) -> None:
        """Declare another queue that uses the buffers. Do so before it uses any.

        Parameters
        ----------
        queue : pyopencl.CommandQueue
            A queue on the allocator's context.

        Raises
        ------
        ValueError
            If the queue belongs to another context.
        """
        with self._lock:
            # What is cached, or has been reused, was ordered against the earlier queues alone.
            if self._queues.add(queue):
                self._queues.finish()

    def allocate(self, size: int) -> Any:
        """Take a buffer from the cache, or from the driver. Calling the allocator does the same.

        Parameters
        ----------
        size : int
            The least number of bytes.

        Returns
        -------
        pyopencl.Buffer or None
            None if ``size`` is zero. A buffer returns to the cache when it is dropped or released.

        Raises
        ------
        ValueError
            If ``size`` is negative.
        DeviceMemoryError
            If no room can be made.
        """
        if (size := operator.index(size)) <= 0:
            if size:
                raise ValueError(f"cannot allocate a negative number of bytes: {size}")
            return None
        nbytes = size_class(size)
        nbytes = size if size <= self._pool.max_allocation < nbytes else nbytes
        with self._lock:
            self._collect()
            held = self._cache.take(nbytes)
            self._in_use += nbytes if held else 0
        if held is None:
            self._pool.make_room(nbytes)
            queue = self._pool.device._connect().upload
            held = _Held(self._pool.retrying(queue, self._queues.create, nbytes), nbytes)
            with self._lock:
                self._in_use += nbytes
        with self._lock:
            held.requested = size
            self._active_blocks += 1
            self._active_bytes += size
        buffer = self._queues.alias(held.buffer)
        buffer.release = loan = _Loan(held, self)
        buffer.get_sub_region = loan.sub_region
        buffer.bind_to_queue, buffer.unbind_from_queue = self.add_queue, lambda: None
        self._queues.order_after(held.markers)
        return buffer

    __call__ = allocate

    def free_held(self) -> None:
        """Give every cached buffer back to the driver."""
        self._shrink(0)

    def stop_holding(self) -> None:
        """Free the cache, and keep nothing from now on."""
        self._is_holding = False
        self.free_held()

    @staticmethod
    def bin_number(size: int) -> int:
        """Find the size class that serves a request.

        Parameters
        ----------
        size : int
            The bytes requested.

        Returns
        -------
        int
            The number of the class, for :meth:`alloc_size`.
        """
        return size_class(size)

    @staticmethod
    def alloc_size(bin_number: int) -> int:
        """Find the size of the buffers in a size class.

        Parameters
        ----------
        bin_number : int
            A result of :meth:`bin_number`.

        Returns
        -------
        int
            The size in bytes.
        """
        return bin_number

    @property
    def held_blocks(self) -> int:
        """How many buffers are cached."""
        return len(self._collected()._cache)

    @property
    def active_blocks(self) -> int:
        """How many buffers the program holds."""
        return self._collected()._active_blocks

    @property
    def active_bytes(self) -> int:
        """The bytes that were asked for in the buffers that the program holds."""
        return self._collected()._active_bytes

    @property
    def managed_bytes(self) -> int:
        """The bytes taken from the driver, cached or not."""
        return self._collected()._in_use + self._cache.nbytes

    def _collected(self) -> Allocator:
        with self._lock:
            self._collect()
        return self

    def _collect(self) -> None:
        # Markers made now come after every command that was enqueued before these releases.
        if count := len(self._released):
            markers = self._queues.mark()
            with suppress(IndexError):
                for _ in range(count):
                    held = self._released.popleft()
                    held.markers = markers
                    self._in_use -= held.nbytes
                    self._active_blocks -= 1
                    self._active_bytes -= held.requested
                    if self._is_holding:
                        self._cache.add(held.nbytes, held, held.nbytes)

    def _shrink(self, most: int) -> None:
        with self._lock:
            self._collect()
            is_smaller = bool(self._cache.shrink(most))
        # The driver frees a buffer only when the commands that use it are over.
        if is_smaller:
            self._queues.finish()


class _Client:
    """Counts an allocator in the device's budget, without keeping the allocator alive."""

    name = "PyOpenCL allocator"
    priority = 0

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = weakref.ref(allocator)

    def usage(self) -> tuple[int, int]:
        allocator = self._allocator()
        return (allocator._collected()._in_use, allocator._cache.nbytes) if allocator else (0, 0)

    def release(self, nbytes: int, severity: Severity) -> None:
        if allocator := self._allocator():
            allocator._shrink(allocator._collected()._cache.nbytes - nbytes)
