"""Queues that the caller made with PyOpenCL, on a context of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from clarion._runtime.driver.calls import call
from clarion._runtime.driver.device import Device, entered
from clarion._runtime.driver.discovery import devices
from clarion._runtime.driver.waiting import status_of

if TYPE_CHECKING:
    import pyopencl as cl

CommandQueue: TypeAlias = "cl.CommandQueue"
Markers: TypeAlias = "list[tuple[cl.CommandQueue, cl.Event]]"


class ForeignQueues:
    """Their commands are unknown to us, so markers stand in for a buffer's events."""

    def __init__(self, first: Any) -> None:
        import pyopencl as cl

        self._cl = cl
        self._queues: tuple[cl.CommandQueue, ...] = ()
        self.add(first)
        self._own_queue = call("clCreateCommandQueue", cl.CommandQueue, first.context, first.device)

    def add(self, queue: Any) -> bool:
        """Return whether it is new."""
        if not isinstance(queue, self._cl.CommandQueue):
            raise TypeError(f"expected a pyopencl.CommandQueue, not {type(queue).__name__}")
        if self._queues and queue.context != self._queues[0].context:
            raise ValueError("the queue belongs to another context than the allocator's first")
        if queue in self._queues:
            return False
        self._queues += (queue,)
        unordered = self._cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._is_ordered = len(self._queues) == 1 and not queue.properties & unordered
        return True

    def device(self) -> Device:
        """Clarion's device for the same hardware."""
        handle = self._queues[0].device
        known = [each for each in (*entered.devices[-1:], *devices()) if each._handle == handle]
        return known[0] if known else Device(handle)

    def create(self, nbytes: int) -> Any:
        cl, queue = self._cl, self._own_queue
        request = (queue.context, cl.mem_flags.READ_WRITE, nbytes)
        buffer = call("clCreateBuffer", cl.Buffer, *request)
        # This write makes the driver allocate now. It must be over before any of the caller's.
        event = call("clEnqueueFillBuffer", cl.enqueue_fill_buffer, queue, buffer, b"\0", 0, 1)
        call("clWaitForEvents", event.wait)
        return buffer

    def alias(self, buffer: cl.Buffer) -> Any:
        """Another Python object for the same memory."""
        return self._cl.Buffer.from_int_ptr(buffer.int_ptr)

    def mark(self) -> Markers:
        """The end of the work enqueued so far. One in-order queue needs no marks."""
        markers = []
        for queue in () if self._is_ordered else self._queues:
            markers.append((queue, call("clEnqueueMarker", self._cl.enqueue_marker, queue)))
            call("clFlush", queue.flush)
        return markers

    def order_after(self, markers: Markers) -> None:
        """Make every later command of every queue wait for those markers that are not yet over."""
        pending = [event for _, event in markers if status_of(event) > 0]
        for queue in self._queues if pending else ():
            call("clEnqueueBarrier", self._cl.enqueue_barrier, queue, pending)

    def finish(self) -> None:
        for queue in self._queues:
            call("clFinish", queue.finish)
