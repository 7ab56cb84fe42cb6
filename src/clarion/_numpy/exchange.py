"""Device memory that another library on the same context can reach.

Work on it waits for that library's queue, if one is known, and ends before its call returns.
"""

from typing import Any

from clarion._core.callsite import caller
from clarion._core.layout import Shape, layout_of, reach
from clarion._numpy import copies
from clarion._numpy.copies import is_borrowed
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime import host
from clarion._runtime.driver import foreign_objects
from clarion._runtime.tape import Runtime, Storage


def shared(x: Array, queue: Any) -> Any:
    """A PyOpenCL buffer with all of the array's memory, which it keeps alive."""
    if is_borrowed(x):
        raise BufferError("an array in the caller's own memory cannot be shared without a copy")
    storage = x._storage
    host.prepare(storage, writes=True)
    assert storage.block is not None
    allocation = storage.block.allocation
    storage.exposures += allocation.sharers is None
    storage.runtime.pool.share(allocation, queue)
    return foreign_objects.alias(allocation.handle.int_ptr, keeps=storage.block)


def over_buffer(
    runtime: Runtime,
    handle: int | None,
    offset: int,
    shape: Shape,
    strides: Shape,
    dtype: Any,
    is_writeable: bool,
    *,
    owner: object,
    queue: Any = None,
) -> Array:
    layout = layout_of(shape, strides, runtime.dtype(dtype), is_writeable)
    if not (layout.size and handle):
        return copies.wrap(Storage(runtime, 0), layout)
    buffer = foreign_objects.alias(handle, keeps=owner)
    if buffer.context != runtime.device.context:
        raise BufferError("the memory belongs to another context than the device's, device.context")
    lowest, highest = (offset + end for end in reach(shape, strides))
    size = layout.dtype.itemsize
    if lowest < 0 or highest + size > buffer.size or any(n % size for n in (offset, *strides)):
        raise BufferError(
            f"shape {shape} with strides {strides} at offset {offset} does not lie, aligned, in a "
            f"buffer of {buffer.size} bytes"
        )
    block = runtime.pool.adopting(buffer, caller())
    runtime.pool.share(block.allocation, queue)
    return copies.wrap(host.exposed(runtime, block), layout, offset)


def over_pyopencl(runtime: Runtime, array: Any) -> Array:
    handle = foreign_objects.settled(array)
    form = array.offset, array.shape, array.strides, array.dtype, True
    return over_buffer(runtime, handle and handle.int_ptr, *form, owner=handle, queue=array.queue)


def _to_pyopencl(self: Array, queue: Any, /) -> Any:
    layout = self._layout
    foreign_objects.check_queue(queue, self._storage.runtime.device.context)
    if layout.is_scalar or not layout.writeable:
        raise ValueError("PyOpenCL has no read-only arrays: give it a copy")
    buffer = shared(self, queue) if layout.size else None
    return foreign_objects.array(
        queue, layout.shape, layout.dtype, buffer, self._offset, layout.strides
    )


add_methods(to_pyopencl=_to_pyopencl)
