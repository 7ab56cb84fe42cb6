"""Intel's unified shared memory, through ctypes: PyOpenCL has no allocator for it."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import POINTER, c_int32, c_size_t, c_uint32, c_void_p
from typing import TYPE_CHECKING, Any

from clarion._runtime.driver.calls import call, extension_function, failure

if TYPE_CHECKING:
    import pyopencl as cl

_REQUEST = (c_void_p, c_size_t, c_uint32, POINTER(c_int32))
_SIGNATURES = {
    "clHostMemAllocINTEL": (c_void_p, c_void_p, *_REQUEST),
    "clSharedMemAllocINTEL": (c_void_p, c_void_p, c_void_p, *_REQUEST),
    "clMemBlockingFreeINTEL": (c_int32, c_void_p, c_void_p),
}
_OUT_OF_RESOURCES = -5


def _function(platform: int, name: str) -> Any:
    return extension_function(platform, name, _SIGNATURES[name])


class Allocation:
    def __init__(self, context: cl.Context, nbytes: int, alignment: int, is_shared: bool) -> None:
        device = context.devices[0]
        platform, status = device.platform.int_ptr, c_int32()
        name = "clSharedMemAllocINTEL" if is_shared else "clHostMemAllocINTEL"
        owners = (context.int_ptr, device.int_ptr)[: 1 + is_shared]
        request = (None, nbytes, alignment, ctypes.byref(status))
        self.address: int = call(name, _function(platform, name), *owners, *request)
        if not self.address:
            raise failure(name, status.value or _OUT_OF_RESOURCES)
        free = _function(platform, "clMemBlockingFreeINTEL")
        weakref.finalize(self, _free, free, context, self.address).atexit = False


def _free(free: Any, context: cl.Context, address: int) -> None:
    free(context.int_ptr, address)
