"""Queues that the caller made with PyOpenCL, on a context of their own."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from clarion._driver.calls import call
from clarion._driver.device import Device, entered
from clarion._driver.discovery import devices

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
        pending = [event for _, event in markers if event.command_execution_status > 0]
        for queue in self._queues if pending else ():
            call("clEnqueueBarrier", self._cl.enqueue_barrier, queue, pending)

    def finish(self) -> None:
        for queue in self._queues:
            call("clFinish", queue.finish)


def local_bytes(value: Any) -> int | None:
    """The size of a ``pyopencl.LocalMemory``, or None for anything else."""
    import pyopencl as cl

    return value.size if isinstance(value, cl.LocalMemory) else None


def as_argument(
    value: Any, context: cl.Context, is_object: bool
) -> tuple[Any, int, int | None] | None:
    """What a kernel is given for one of PyOpenCL's objects, with its offset and size, or None.

    ``is_object`` asks for an image, a sampler or the like, and not for plain memory.
    """
    import pyopencl as cl

    offset, nbytes = 0, None
    if type(value).__module__ == "pyopencl.array" and not is_object:
        if not value.flags.c_contiguous:
            raise ValueError("a PyOpenCL array must be contiguous, in C order")
        call("clWaitForEvents", value.finish)
        if value.queue is not None:
            call("clFinish", value.queue.finish)
        if value.base_data is None:
            return None, 0, None
        value, offset, nbytes = value.base_data, value.offset, value.nbytes
    is_opaque = isinstance(value, cl.Image | cl.Sampler | cl.Pipe)
    if is_opaque != is_object or not (
        is_opaque or isinstance(value, cl.MemoryObjectHolder | cl.SVMPointer)
    ):
        return None
    if getattr(value, "context", context) != context:
        raise ValueError(
            "it belongs to another context: make it on the device's own, device.context"
        )
    return value, offset, None if is_opaque else nbytes or value.size


def placement(memory: Any) -> tuple[int | None, int, bool, bool]:
    """The buffer that it is a part of, or None for SVM; where in that; may it be read; written."""
    import pyopencl as cl

    if isinstance(memory, cl.SVMPointer):
        return None, memory.svm_ptr, True, True
    whole, flags = memory, memory.flags
    # For a buffer over SVM, Intel's driver names a parent that it then does not know.
    with suppress(cl.Error):
        whole = memory.associated_memobject or memory
    permissions = not flags & cl.mem_flags.WRITE_ONLY, not flags & cl.mem_flags.READ_ONLY
    return whole.int_ptr, 0 if whole is memory else memory.offset, *permissions
