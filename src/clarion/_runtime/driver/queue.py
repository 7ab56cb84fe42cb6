"""Command queues, and the ordering of commands across them."""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from clarion._core.activity import tell, watchers
from clarion._core.errors import DriverError
from clarion._native import MAX_IN_FLIGHT, CompiledKernel
from clarion._runtime.driver import waiting
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.calls import announce, call, failure, raise_typed
from clarion._runtime.driver.timestamps import QueuePair, wait_list

if TYPE_CHECKING:
    import pyopencl as cl
    from numpy.typing import NDArray


class Queue(QueuePair):
    """An in-order queue. Each command declares the buffers that it reads and writes."""

    def __init__(self, context: cl.Context, name: str, device: cl.Device | None = None) -> None:
        super().__init__(context, device)
        self.name = name
        self._last_mark: cl.Event | None = None
        self._poll_nanoseconds = waiting.poll_nanoseconds(self.device)
        self._zeros: Buffer | None = None
        self._throttle = threading.RLock()
        _queues.add(self)

    _in_flight: deque[cl.Event]
    _failure = staticmethod(failure)

    def _set_arguments(self, kernel: CompiledKernel, arguments: Sequence[Any]) -> None:
        call("clSetKernelArg", kernel.handle.set_args, *arguments)

    def copy(
        self, buffer: Buffer, offset: int, host: NDArray[Any], to_device: bool, blocking: bool
    ) -> cl.Event:
        """Copy between contiguous host memory and a buffer, from ``offset`` bytes into it."""
        reads, writes = ((), (buffer,)) if to_device else ((buffer,), ())
        name = "clEnqueueWriteBuffer" if to_device else "clEnqueueReadBuffer"
        ends = (buffer.handle, host) if to_device else (host, buffer.handle)
        place = {"dst_offset" if to_device else "src_offset": offset}
        command = partial(self._cl.enqueue_copy, is_blocking=blocking, **place)
        if blocking:
            self.wait_until_usable(reads, writes)
            # In a profile, this changes to the queue with timestamps.
            self._prepare((), ())
            event: cl.Event = call(name, command, self._handle, *ends)
        else:
            announce(name)
            # The events must be noted in the order of their commands.
            with self._copying:
                waits = wait_list(self._prepare(reads, writes))
                try:
                    event = command(self._handle, *ends, wait_for=waits)
                except Exception as error:
                    raise_typed(name, error)
                # Dropping the event of an unfinished copy would block, with the GIL held.
                self._note(event, reads, writes)
            self.flush()
        for watcher in watchers:
            watcher.copied("upload" if to_device else "download", host.nbytes, self, event)
        return event

    def wait_until_usable(self, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> None:
        """Wait on the host. Waiting in a shared queue would hold up other threads' copies."""
        for buffer in reads:
            if (write := buffer.write) and write[0] is not self:
                write[0].wait(write[1], "a transfer's array")
        for buffer in writes:
            for queue, event in buffer.commands():
                if queue is not self:
                    queue.wait(event, "a transfer's array")

    def fill(self, buffer: Buffer, pattern: bytes, nbytes: int | None = None) -> None:
        """Fill the buffer's first ``nbytes``, or all of it."""
        with self._copying:
            # This may change which of the driver's queues is in use.
            waits = wait_list(self._prepare((), (buffer,)))
            command = (self._handle, buffer.handle, pattern, 0, nbytes or buffer.nbytes)
            event = call("clEnqueueFillBuffer", self._cl.enqueue_fill_buffer, *command, waits)
            self._note(event, (), (buffer,))

    def zeros(self, count: int) -> Buffer:
        """32-bit counters for this queue's kernels alone. Each kernel must leave them at zero."""
        if self._zeros is None or self._zeros.nbytes < 4 * count:
            buffer = Buffer(4 * count)
            buffer.create(self._handle.context)
            self.fill(buffer, bytes(4))
            self._zeros = buffer
        return self._zeros

    def make_resident(self, buffer: Buffer) -> None:
        """Drivers allocate at first use. Make that now, so that a shortage shows now."""
        # A migration would be the usual way, but NVIDIA's driver has crashed with several queued.
        self.fill(buffer, b"\0", 1)

    def finish(self) -> None:
        for last in filter(None, (self._last(), self._last_mark)):
            self.wait(last)
        self._last_mark = None
        call("clFinish", self._handle.finish)
        self.sweep()

    def _last(self) -> cl.Event | None:
        try:
            return self._in_flight[-1]
        except IndexError:
            return None

    def mark(self, others: Iterable[Queue] = ()) -> cl.Event:
        """An event with timestamps, for the end of all that this queue and the others have now."""
        ends = [last for queue in others if (last := queue._last()) is not None]
        self._last_mark = event = self._stamp_after(ends)
        return event

    def _marker(self) -> cl.Event:
        marker: cl.Event = call("clEnqueueMarker", self._cl.enqueue_marker, self._handle)
        self.flush()
        return marker

    def hold_until(self, event: cl.Event) -> None:
        self._close_event()
        barrier = call("clEnqueueBarrier", self._cl.enqueue_barrier, self._handle, [event])
        self._note(barrier, (), ())

    def is_idle(self) -> bool:
        return not self._in_flight

    def is_over(self, event: cl.Event) -> bool:
        if waiting.status_of(event) <= 0:
            return True
        self.flush()
        return False

    def wait(self, event: cl.Event, what: str = "") -> None:
        """Wait for one of this queue's commands, or for one whose queue has been flushed."""
        if not self._poll_nanoseconds:
            self.flush()
        elif self.is_over(event):
            # This raises if the command failed.
            return call("clWaitForEvents", event.wait)
        began = time.perf_counter_ns()
        waiting.until_over(event, self._poll_nanoseconds)
        call("clWaitForEvents", event.wait)
        return tell("wait", began, what or self.name)

    def sweep(self) -> None:
        """Forget the commands that are over. Waiting for a copy lets go of its host memory."""
        if not self._in_flight:
            return
        with self._throttle:
            in_flight, count = self._in_flight, len(self._in_flight)
            # The queue is in order, so one question often does for all.
            are_over = count > 1 and waiting.status_of(in_flight[count - 1]) == 0
            for _ in range(count):
                if not (are_over or waiting.status_of(in_flight[0]) == 0):
                    break
                if type(event := in_flight.popleft()) is self._cl.NannyEvent:
                    call("clWaitForEvents", event.wait)

    def _wait_for_older_half(self) -> None:
        with self._throttle:
            excess = len(self._in_flight) - MAX_IN_FLIGHT // 2
            if excess > 0:
                self.wait(self._in_flight[excess - 1], "room in the queue")
                for _ in range(excess):
                    self._in_flight.popleft()


def local_memory(nbytes: int) -> Any:
    """The argument for a pointer to local memory."""
    import pyopencl as cl

    return cl.LocalMemory(nbytes)


_queues: weakref.WeakSet[Queue] = weakref.WeakSet()


@atexit.register
def drain() -> None:
    """Drivers crash if the interpreter unloads them under a running kernel."""
    for queue in list(_queues):
        with suppress(DriverError):
            queue.finish()
    waiting.join_waiters()
