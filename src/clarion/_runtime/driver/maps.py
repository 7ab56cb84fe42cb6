"""Mapping a buffer to the host."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from clarion._core.errors import DriverError
from clarion._runtime.driver.buffers import Buffer, Bytes, OpenMap
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.queue import Queue

_sharing_maps = threading.RLock()


@contextmanager
def mapped(
    queue: Queue, buffer: Buffer, offset: int, nbytes: int, reads: bool, writes: bool
) -> Iterator[Bytes]:
    """The memory itself, for a buffer that the host can reach."""
    buffer.wait()
    if buffer.coherent is not None:
        yield buffer.coherent[offset : offset + nbytes]
        return
    if not buffer.handle.flags & queue._cl.mem_flags.USE_HOST_PTR:
        memory = map_region(queue, buffer, offset, nbytes, reads, writes)
        try:
            yield memory
        finally:
            _unmap(queue, memory)
        return
    # NVIDIA's driver cannot have a region of coarse-grained SVM mapped twice.
    with _sharing_maps:
        if buffer.open_map is None:
            buffer.open_map = OpenMap(map_region(queue, buffer, 0, buffer.nbytes, True, True))
        shared = buffer.open_map
        shared.users += 1
    try:
        yield shared.memory[offset : offset + nbytes]
    finally:
        with _sharing_maps:
            shared.users -= 1
            if not shared.users:
                buffer.open_map = None
                _unmap(queue, shared.memory)


def _unmap(queue: Queue, memory: Bytes) -> None:
    mapping: Any = memory.base
    unmap, event = partial(call, "clEnqueueUnmapMemObject", mapping.release, queue._handle), None
    try:
        queue.wait(event := unmap())
    except DriverError:
        # The program may go on, and a command on a buffer that is still mapped is undefined.
        with suppress(DriverError):
            queue.wait(event or unmap())
        raise


def map_region(
    queue: Queue, buffer: Buffer, offset: int, nbytes: int, reads: bool, writes: bool
) -> Bytes:
    """The array's base holds the buffer, and unmaps it when it is dropped."""
    kinds = queue._cl.map_flags
    flags = kinds.READ | writes * kinds.WRITE if reads else kinds.WRITE_INVALIDATE_REGION
    command = (queue._handle, buffer.handle, flags, offset, (nbytes,), "uint8")
    memory: Bytes = call("clEnqueueMapBuffer", queue._cl.enqueue_map_buffer, *command)[0]
    return memory
