"""Command queues, and the ordering of commands across them."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from typing import TYPE_CHECKING, Any

from clarion._core.counters import count, launch_tally
from clarion._core.errors import DriverError
from clarion._driver.calls import announce, call, interceptors, raise_typed

if TYPE_CHECKING:
    import pyopencl as cl
    from numpy.typing import NDArray

    from clarion._driver.programs import Kernel

MAX_IN_FLIGHT = 128
"""Commands that a queue holds before the host waits for the older half."""


class Buffer:
    """Device memory, with its last write and its last read on each queue.

    These outlive any one owner, so a buffer that is reused stays ordered after its former work.
    """

    __slots__ = ("handle", "nbytes", "reads", "write")

    def __init__(self, context: cl.Context, nbytes: int) -> None:
        import pyopencl as cl

        self.handle = call("clCreateBuffer", cl.Buffer, context, cl.mem_flags.READ_WRITE, nbytes)
        self.nbytes = nbytes
        self.write: tuple[Queue, cl.Event] | None = None
        self.reads: dict[Queue, cl.Event] = {}


class Queue:
    """An in-order queue. Each command declares the buffers that it reads and writes."""

    def __init__(self, context: cl.Context) -> None:
        import pyopencl as cl

        self._cl = cl
        self._handle = call("clCreateCommandQueue", cl.CommandQueue, context)
        self._in_flight: deque[cl.Event] = deque()
        self._zeros: Buffer | None = None
        self._throttle = threading.Lock()
        self._launched = launch_tally()
        _queues.add(self)

    def launch(
        self,
        kernel: Kernel,
        sizes: tuple[tuple[int, ...], tuple[int, ...]],
        arguments: Sequence[Any],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
        receipts: list[Any],
    ) -> None:
        """Enqueue a kernel with these global and local sizes.

        Its event is appended to ``receipts`` if and only if it was enqueued, whatever is raised.
        """
        waits = self._prepare(reads, writes)
        before = len(receipts)
        name = "clSetKernelArg"
        try:
            # Setting arguments and enqueueing are two calls on an object that threads share.
            kernel.lock.acquire()
            if interceptors:
                announce(name)
            kernel.set_args(*arguments)
            name = "clEnqueueNDRangeKernel"
            if interceptors:
                announce(name)
            command = (self._handle, kernel.handle, sizes[0], sizes[1], None, waits)
            # No bytecode runs between the enqueue and the append, so Ctrl-C cannot part them.
            receipts.extend(starmap(self._cl.enqueue_nd_range_kernel, (command,)))
            self._note(receipts[-1], reads, writes)
        except BaseException as error:
            if len(receipts) > before:
                self._note(receipts[-1], reads, writes)
            raise_typed(name, error)
        finally:
            kernel.lock.release()
        self._launched[0] += 1

    def write(self, buffer: Buffer, host: NDArray[Any]) -> None:
        """Copy contiguous host memory to the start of a buffer, and wait."""
        self._copy("clEnqueueWriteBuffer", buffer.handle, host, {}, (), (buffer,))
        count("bytes_uploaded", host.nbytes)

    def read(self, buffer: Buffer, offset: int, host: NDArray[Any]) -> None:
        """Fill contiguous host memory from a buffer, and wait."""
        options = {"src_offset": offset}
        self._copy("clEnqueueReadBuffer", host, buffer.handle, options, (buffer,), ())
        count("bytes_downloaded", host.nbytes)

    def zeros(self, count: int) -> Buffer:
        """32-bit counters for this queue's kernels alone. Each kernel must leave them at zero."""
        if self._zeros is None or self._zeros.nbytes < 4 * count:
            buffer = Buffer(self._handle.context, 4 * count)
            command = (self._handle, buffer.handle, bytes(4), 0, buffer.nbytes)
            call("clEnqueueFillBuffer", self._cl.enqueue_fill_buffer, *command)
            self._zeros = buffer
        return self._zeros

    def make_resident(self, buffer: Buffer) -> None:
        """Drivers allocate at first use. Make that now, so that a shortage shows now."""
        undefined = self._cl.mem_migration_flags.CONTENT_UNDEFINED
        command = (self._handle, [buffer.handle], undefined)
        event = call("clEnqueueMigrateMemObjects", self._cl.enqueue_migrate_mem_objects, *command)
        self._note(event, (), (buffer,))

    def flush(self) -> None:
        try:
            if interceptors:
                announce("clFlush")
            self._handle.flush()
        except Exception as error:
            raise_typed("clFlush", error)

    def finish(self) -> None:
        done = len(self._in_flight)
        call("clFinish", self._handle.finish)
        with self._throttle:
            self._forget(done)

    def _copy(
        self,
        name: str,
        target: Any,
        source: Any,
        options: dict[str, int],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
    ) -> None:
        # Waiting in the queue would hold up other threads' copies behind this one.
        for event in self._prepare(reads, writes) or ():
            call("clWaitForEvents", event.wait)
        call(name, lambda: self._cl.enqueue_copy(self._handle, target, source, **options))
        for buffer in writes:
            buffer.write = None
            buffer.reads.clear()

    def _prepare(self, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> list[cl.Event] | None:
        """Make room for one more command, and return the events that it must wait for."""
        if len(self._in_flight) >= MAX_IN_FLIGHT:
            self._wait_for_older_half()
        foreign = []
        for buffer in reads:
            if buffer.write is not None and buffer.write[0] is not self:
                foreign.append(buffer.write)
        for buffer in writes:
            if buffer.write is not None and buffer.write[0] is not self:
                foreign.append(buffer.write)
            if buffer.reads:
                for read in buffer.reads.copy().items():
                    if read[0] is not self:
                        foreign.append(read)
        if not foreign:
            return None
        # Another queue's command need never start unless that queue is flushed.
        for queue in {queue for queue, _ in foreign}:
            queue.flush()
        return [event for _, event in foreign]

    def _note(self, event: cl.Event, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> None:
        for buffer in reads:
            buffer.reads[self] = event
        for buffer in writes:
            buffer.write = (self, event)
            if buffer.reads:
                buffer.reads = {}
        self._in_flight.append(event)

    def _wait_for_older_half(self) -> None:
        with self._throttle:
            excess = len(self._in_flight) - MAX_IN_FLIGHT // 2
            if excess > 0:
                self.flush()
                call("clWaitForEvents", self._in_flight[excess - 1].wait)
                self._forget(excess)

    def _forget(self, finished: int) -> None:
        for _ in range(min(finished, len(self._in_flight))):
            self._in_flight.popleft()


_queues: weakref.WeakSet[Queue] = weakref.WeakSet()


@atexit.register
def _drain() -> None:
    """Drivers crash if the interpreter unloads them under a running kernel."""
    for queue in list(_queues):
        with suppress(DriverError):
            queue.finish()
