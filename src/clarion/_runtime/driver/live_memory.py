"""Memory that the host and a running kernel see at once."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int32, c_size_t, c_uint64, c_void_p
from typing import TYPE_CHECKING

from clarion._runtime.driver import maps
from clarion._runtime.driver.buffers import Buffer, Bytes
from clarion._runtime.driver.calls import call, extension_function, failure

if TYPE_CHECKING:
    from clarion._runtime.driver.device import Device

_READ_WRITE = _LOCATION_HOST_NV = 1
_CREATE_NV = (c_void_p, c_void_p, c_uint64, c_uint64, c_size_t, c_void_p, POINTER(c_int32))


def allocate(device: Device, nbytes: int) -> tuple[Buffer, Bytes]:
    """For a device with the capability ``live_memory``."""
    import pyopencl as cl

    connection, buffer = device._connect(), Buffer(nbytes)
    if device.capabilities.svm == "fine":
        buffer.create(connection.context, "fine SVM", cl.svm_mem_flags.SVM_ATOMICS)
        assert buffer.coherent is not None
        return buffer, buffer.coherent
    # NVIDIA has no fine-grained SVM, but can keep a buffer on the host and map it in place.
    create = extension_function(device._handle.platform.int_ptr, "clCreateBufferNV", _CREATE_NV)
    status = c_int32()
    request = (_READ_WRITE, _LOCATION_HOST_NV, nbytes, None, ctypes.byref(status))
    if not (pointer := call("clCreateBufferNV", create, connection.context.int_ptr, *request)):
        raise failure("clCreateBufferNV", status.value)
    buffer.handle = cl.Buffer.from_int_ptr(pointer, retain=False)
    return buffer, maps.map_region(connection.upload, buffer, 0, nbytes, reads=True, writes=True)
