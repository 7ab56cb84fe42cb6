"""Huge pages for a CPU device's large buffers. NumPy asks Linux for them, and drivers do not."""

import ctypes
import mmap
from contextlib import suppress

from clarion._core.errors import DriverError
from clarion._runtime.driver import maps
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.queue import Queue

_LEAST_BYTES = 4 << 20


def advise(buffer: Buffer, queue: Queue) -> None:
    """Call it before anything is written. It is only advice, so a failure is passed over."""
    if buffer.nbytes < _LEAST_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        return
    with suppress(DriverError), maps.mapped(queue, buffer, 0, buffer.nbytes, False, True) as memory:
        skipped = -memory.ctypes.data % mmap.PAGESIZE
        start, length = memory.ctypes.data + skipped, buffer.nbytes - skipped
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(start),
            ctypes.c_size_t(length - length % mmap.PAGESIZE),
            mmap.MADV_HUGEPAGE,
        )
