"""The device's timestamps, which only a queue that was made for them can give."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clarion._native import core
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.calls import call, connect_native_core

if TYPE_CHECKING:
    import pyopencl as cl


class QueuePair(core.Queue):
    """Two of the driver's queues, one with timestamps. ``_handle`` is the one in use."""

    def __init__(self, context: cl.Context, device: cl.Device | None) -> None:
        import pyopencl as cl

        connect_native_core()
        self._cl = cl
        self._handle = self._plain = call("clCreateCommandQueue", cl.CommandQueue, context, device)
        self._timed: cl.CommandQueue | None = None
        self.device = self._handle.device
        self._stamped = Buffer(4)
        # Any thread may enqueue a copy, so the handle must not change meanwhile.
        self._copying = threading.RLock()

    def _stamp_after(self, ends: list[cl.Event]) -> cl.Event:
        """An event with timestamps that follows these, and all that is in the queue."""
        timed = self._timed_handle()
        if self._stamped.handle is None:
            self._stamped.create(timed.context)
        after = [self._after(self._handle, timed, ends)]
        # NVIDIA's markers have no timestamps.
        command = (timed, self._stamped.handle, b"\0", 0, 1, after)
        event: cl.Event = call("clEnqueueFillBuffer", self._cl.enqueue_fill_buffer, *command)
        call("clFlush", timed.flush)
        return event

    def _timed_handle(self) -> cl.CommandQueue:
        if self._timed is None:
            request = (self._plain.context, self.device)
            timing = self._cl.command_queue_properties.PROFILING_ENABLE
            self._timed = call("clCreateCommandQueue", self._cl.CommandQueue, *request, timing)
        return self._timed

    def _after(
        self, first: cl.CommandQueue, second: cl.CommandQueue, waits: list[cl.Event]
    ) -> cl.Event:
        """A marker in ``second`` that follows everything in ``first``."""
        for handle in dict.fromkeys((first, second)):
            waits = [call("clEnqueueMarker", self._cl.enqueue_marker, handle, wait_list(waits))]
            call("clFlush", handle.flush)
        return waits[0]

    def _set_timing(self, is_timing: bool) -> None:
        with self._copying:
            handle = self._timed_handle() if is_timing else self._plain
            self._after(self._handle, handle, [])
            self._handle, self.is_timing = handle, is_timing


def wait_list(events: Sequence[cl.Event] | None) -> list[cl.Event] | None:
    """Return events in the form that PyOpenCL takes, since some may be the native core's."""
    return [core.in_pyopencl(each) for each in events] if events else None


def times_of(event: cl.Event) -> tuple[int, int]:
    """When a timed command that is over began and ended, in the device's nanoseconds."""
    return call("clGetEventProfilingInfo", lambda: (event.profile.start, event.profile.end))


def queued_at(event: cl.Event) -> int:
    return call("clGetEventProfilingInfo", lambda: event.profile.queued)


def without_memory(event: cl.Event) -> cl.Event:
    """The same event. A copy's own keeps the host's array alive, so that it seems to be shared."""
    import pyopencl as cl

    return cl.Event.from_int_ptr(event.int_ptr)
