"""A plain kernel that moves memory as fast as the device will."""

import struct
from collections.abc import Callable
from importlib import resources

from clarion._array.array import Array
from clarion._compiler.schedule.kernel import KernelSource
from clarion._compiler.schedule.nest import ceil_div

ARRAYS_MOVED = 3
_VECTOR_BYTES = 16


def plain_kernel(a: Array, b: Array, out: Array) -> Callable[[], None]:
    """A function that launches ``out = a + b`` on whole arrays that have been computed."""
    runtime = a._storage.runtime
    text = resources.files(__package__).joinpath("bandwidth.cl").read_text()
    (kernel,) = runtime.kernels([KernelSource("add_vectors", text, ARRAYS_MOVED)])
    buffers = [block.allocation for each in (a, b, out) if (block := each._storage.block)]
    count, group = a.nbytes // _VECTOR_BYTES, runtime.target.group_size
    arguments = [*(buffer.handle for buffer in buffers), struct.pack("q", count)]
    sizes = (ceil_div(count, group) * group,), (group,), None
    queue = runtime.current.tape.queue
    return lambda: queue.launch(kernel, sizes, arguments, buffers[:2], buffers[2:], [])
