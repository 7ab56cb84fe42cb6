"""A CPU driver's buffers as host memory, for BLAS and NumPy's sort, with no map for each use.

A map is two round trips to the driver's threads, which take milliseconds while BLAS's threads spin.
OpenCL lets a buffer's address change between maps. So it is kept only from the two drivers that
are known to compute on the mapped memory itself, and only once a probe has seen them do so.
"""

from functools import cache

import numpy as np

from clarion._runtime.driver import maps
from clarion._runtime.driver.buffers import Buffer, Bytes, Span
from clarion._runtime.driver.capabilities import INTEL_CPU, POCL
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue

_PROBE_BYTES = 512


@cache
def is_possible(device: Device) -> bool:
    is_host = device.kind == "cpu" and device.capabilities.unified_memory
    if not is_host or device.platform not in (POCL, INTEL_CPU):
        return False
    queue, probe = device._connect().download, Buffer(_PROBE_BYTES)
    probe.create(device.context)
    queue.fill(probe, b"\0")
    memory = memory_of(probe, queue)
    queue.fill(probe, b"\1")
    probe.wait()
    return bool(memory.all())


def memory_of(buffer: Buffer, queue: Queue) -> Bytes:
    """The caller must wait for the commands that use it."""
    if buffer.in_place is None:
        with maps.mapped(queue, buffer, 0, buffer.nbytes, reads=True, writes=False) as mapped:
            address = mapped.ctypes.data
        buffer.in_place = np.asarray(Span(address, buffer.nbytes, buffer.handle))
    return buffer.in_place
