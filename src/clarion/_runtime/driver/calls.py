"""The seam through which every OpenCL call passes.

Here a failure becomes a typed exception, and tests can watch, fail or stall any call. The native
core makes its few calls itself, and tells the same interceptors.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_char_p, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, TypeVar

from clarion._core.errors import BuildError, DeviceMemoryError, DriverError
from clarion._native import announce as announce
from clarion._native import core, interceptors

_Result = TypeVar("_Result")

Sizes: TypeAlias = tuple[tuple[int, ...], tuple[int, ...] | None, tuple[int, ...] | None]
"""Of a launch: the global size, the local size and the global offset."""

Interceptor: TypeAlias = Callable[[str], None]
"""Is told the name of each call before it is made, and may raise or sleep."""

_OUT_OF_MEMORY = {
    "MEM_OBJECT_ALLOCATION_FAILURE",
    "OUT_OF_HOST_MEMORY",
    "OUT_OF_RESOURCES",
    "INVALID_BUFFER_SIZE",
    "MAP_FAILURE",
}
_LIKELY_CAUSES = {
    "BUILD_PROGRAM_FAILURE": "the driver's compiler rejected the source",
    "COMPILER_NOT_AVAILABLE": "this driver was installed without its compiler",
    "DEVICE_NOT_AVAILABLE": "another process holds the device exclusively",
    "DEVICE_NOT_FOUND": "the driver is installed, but its hardware is absent or not accessible",
    "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": "an earlier command failed on the device",
    "INVALID_BINARY": "the binary was made by another driver",
    "INVALID_BUFFER_SIZE": "the request exceeds the device's largest allocation",
    "INVALID_BUILD_OPTIONS": "the driver does not know a build option",
    "INVALID_COMMAND_QUEUE": "an earlier kernel faulted, or the device was reset",
    "INVALID_CONTEXT": "objects of different devices were mixed, or the device was reset",
    "INVALID_WORK_GROUP_SIZE": "the kernel needs more registers than a group of this size has",
    "MAP_FAILURE": "the host has no room to map or pin the memory",
    "MEM_OBJECT_ALLOCATION_FAILURE": "the device is out of memory",
    "OUT_OF_HOST_MEMORY": "the host is out of memory",
    "OUT_OF_RESOURCES": "the device is out of memory or registers, or an earlier kernel faulted",
    "PLATFORM_NOT_FOUND_KHR": "no OpenCL driver is installed",
}


def call(name: str, function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Return ``function(*arguments)``, which makes the OpenCL call ``name``."""
    try:
        announce(name)
        return function(*arguments)
    except Exception as error:
        raise_typed(name, error)


def raise_typed(name: str, error: BaseException) -> NoReturn:
    """Raise Clarion's exception for an error of PyOpenCL's, and any other as it is."""
    import pyopencl as cl

    if isinstance(error, cl.Error):
        raise failure(name, error.code) from error
    raise error


def failure(name: str, code: int) -> DriverError:
    """The exception for the call ``name`` having returned ``code``."""
    import pyopencl as cl

    code_name = cl.status_code.to_string(code, "UNKNOWN_ERROR_%d")  # type: ignore[operator]
    cause = _LIKELY_CAUSES.get(code_name, "a fault in Clarion or in the driver")
    kind = DriverError
    if name == "clBuildProgram":
        kind = BuildError
    elif code_name in _OUT_OF_MEMORY:
        kind = DeviceMemoryError
    error = kind(f"{name} failed with CL_{code_name} ({code}). Likely cause: {cause}.")
    error.call, error.code, error.code_name = name, code, f"CL_{code_name}"
    return error


@cache
def extension_function(platform: int, name: str, signature: tuple[Any, ...]) -> Any:
    """A function that PyOpenCL lacks. ``signature`` has the ctypes of its result and arguments."""
    lookup = _loader_function("clGetExtensionFunctionAddressForPlatform")
    lookup.restype, lookup.argtypes = c_void_p, (c_void_p, c_char_p)
    address = lookup(platform, name.encode())
    if not address:
        raise DriverError(f"the driver lists an extension, but not its function {name}")
    return ctypes.CFUNCTYPE(*signature)(address)


@cache
def connect_native_core() -> None:
    """Fill the table through which the native core calls OpenCL."""
    for name in core.DRIVER_CALLS:
        core.set_driver_call(name, loader_address(name))


def loader_address(name: str) -> int:
    """Of a function in the OpenCL loader that PyOpenCL uses."""
    return ctypes.cast(_loader_function(name), c_void_p).value or 0


def _loader_function(name: str) -> Any:
    """A function of the OpenCL loader that PyOpenCL was linked with."""
    import pyopencl as cl

    # On Linux and macOS a lookup in a module also searches the libraries that it needs. On Windows
    # it does not: the loader is a renamed copy that came with the wheel, or else the system's.
    module = Path(cl._cl.__file__)
    bundled = sorted(module.parent.parent.glob("pyopencl.libs/[Oo]pen[Cc][Ll]*.dll"))
    for library in (module, *bundled, "OpenCL.dll"):
        with suppress(OSError, AttributeError):
            return getattr(ctypes.CDLL(str(library)), name)
    raise DriverError(f"cannot find the OpenCL loader that {module} uses, to call {name}")


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    interceptors.append(interceptor)
    try:
        yield
    finally:
        interceptors.remove(interceptor)


def _refuse(name: str) -> None:
    raise DriverError(
        "OpenCL cannot be used in a process that was forked after Clarion's first use. "
        "Start processes with multiprocessing.get_context('spawn')."
    )


def refuse_calls_after_fork() -> None:
    """A driver's threads do not survive ``fork``, so a call in the child would hang."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: interceptors.append(_refuse))
