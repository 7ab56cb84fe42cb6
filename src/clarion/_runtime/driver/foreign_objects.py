"""PyOpenCL's buffers and arrays, as kernels' arguments and as memory that arrays share."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from clarion._runtime.driver.calls import call

if TYPE_CHECKING:
    import pyopencl as cl


def is_array(value: Any) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def is_svm(value: Any) -> bool:
    import pyopencl as cl

    # The class is absent when PyOpenCL was built for OpenCL 1.2, as it is on macOS.
    return isinstance(value, getattr(cl, "SVMPointer", ()))


def settled(array: Any) -> Any:
    """An array's memory, once the work on it is over. None if it is empty."""
    call("clWaitForEvents", array.finish)
    if array.queue is not None:
        call("clFinish", array.queue.finish)
    return array.base_data


def alias(pointer: int, keeps: object) -> Any:
    """A buffer object for a ``cl_mem``, which holds on to something else too."""
    import pyopencl as cl

    buffer: Any = call("clRetainMemObject", cl.Buffer.from_int_ptr, pointer)
    buffer.keeps = keeps
    return buffer


def check_queue(queue: Any, context: cl.Context) -> None:
    import pyopencl as cl

    if not isinstance(queue, cl.CommandQueue) or queue.context != context:
        raise ValueError(f"expected a pyopencl.CommandQueue on device.context, not {queue!r}")


def array(queue: Any, shape: Any, dtype: Any, data: Any, offset: int, strides: Any) -> Any:
    from pyopencl.array import Array

    return Array(queue, shape, dtype, data=data, offset=offset if data else 0, strides=strides)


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
    if is_array(value) and not is_object:
        if not value.flags.c_contiguous:
            raise ValueError("a PyOpenCL array must be contiguous, in C order")
        if settled(value) is None:
            return None, 0, None
        value, offset, nbytes = value.base_data, value.offset, value.nbytes
    is_opaque = isinstance(value, cl.Image | cl.Sampler | cl.Pipe)
    is_memory = isinstance(value, cl.MemoryObjectHolder) or is_svm(value)
    if is_opaque != is_object or not (is_opaque or is_memory):
        return None
    if getattr(value, "context", context) != context:
        raise ValueError(
            "it belongs to another context: make it on the device's own, device.context"
        )
    return value, offset, None if is_opaque else nbytes or value.size


def placement(memory: Any) -> tuple[int | None, int, bool, bool]:
    """The buffer that it is a part of, or None for SVM; where in that; may it be read; written."""
    import pyopencl as cl

    if is_svm(memory):
        return None, memory.svm_ptr, True, True
    whole, flags = memory, memory.flags
    # For a buffer over SVM, Intel's driver names a parent that it then does not know.
    with suppress(cl.Error):
        whole = memory.associated_memobject or memory
    permissions = not flags & cl.mem_flags.WRITE_ONLY, not flags & cl.mem_flags.READ_ONLY
    return whole.int_ptr, 0 if whole is memory else memory.offset, *permissions
