"""DLPack. For OpenCL, a tensor's data is a ``cl_mem``, and its offset is a separate field.

NumPy makes and consumes the capsules, and so manages their lifetimes. It is given arrays whose
address is that handle. Reading one would crash, so none leaves this file.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._numpy import copies, exchange
from clarion._numpy.copies import is_borrowed
from clarion._numpy.creation import DeviceLike, asarray
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime.driver.discovery import get_device
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime

CPU, OPENCL = (1, 0), (4, 0)
_VERSIONED = b"dltensor_versioned"
# By the capsule's name, how far into its struct the tensor lies.
_TENSOR_AT = {b"dltensor": 0, _VERSIONED: 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}
_IS_COPIED = 1 << 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def _opened(capsule: Any) -> tuple[_Tensor, ctypes.c_uint64]:
    """Return a capsule's tensor and flags. Before DLPack 1.0 there are no flags, so they are 0."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if name not in _TENSOR_AT:
        raise BufferError(f"the capsule {name!r} is no DLPack tensor that is still unused")
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    address += _TENSOR_AT[name]
    flags = ctypes.c_uint64.from_address(address - 8) if name == _VERSIONED else ctypes.c_uint64()
    return _Tensor.from_address(address), flags


def _is_read_only(x: Array) -> bool:
    return x._layout.is_scalar or not x._layout.writeable


class _Phantom:
    """An array for NumPy to export, whose address is really a ``cl_mem``."""

    def __init__(self, x: Array, buffer: Any) -> None:
        layout, self.buffer = x._layout, buffer
        self.__array_interface__ = {
            "version": 3,
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype.str,
            "data": (buffer.int_ptr, _is_read_only(x)),
        }


def _export(
    x: Array,
    *,
    stream: Any = None,
    max_version: Any = None,
    dl_device: Any = None,
    copy: bool | None = None,
) -> Any:
    """Export the array's OpenCL buffer, or with ``dl_device=(1, 0)`` a copy on the CPU."""
    wanted = OPENCL if dl_device is None else tuple(map(int, dl_device))
    if stream is not None or wanted not in (CPU, OPENCL) or (wanted == CPU and copy is False):
        raise BufferError(
            "an array is exported to OpenCL, or as a copy to the CPU, and with no stream; "
            f"asked for device {wanted}, copy={copy}, stream={stream!r}"
        )
    if copy is None:
        copy = wanted == CPU or is_borrowed(x) or x._layout.is_scalar
    if wanted == CPU:
        shown = copies.to_host(x)
    elif x._layout.size:
        x = copies.copy(x) if copy else x
        shown = np.asarray(_Phantom(x, exchange.shared(x, None)))
    else:
        shown = np.empty(x._layout.shape, x._layout.dtype)
        shown.flags.writeable = copy or not _is_read_only(x)
    capsule = shown.__dlpack__(max_version=max_version)
    tensor, flags = _opened(capsule)
    # NumPy has set the read-only flag, but knows nothing of our copy.
    flags.value |= _IS_COPIED if copy else 0
    if wanted == OPENCL:
        tensor.device_type = OPENCL[0]
        tensor.data, tensor.byte_offset = (tensor.data, x._offset) if shown.size else (None, 0)
    return capsule


class _OnCpu:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def _capsule_of(producer: Any, copy: bool | None) -> Any:
    try:
        capsule = producer.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = producer.__dlpack__()
    if copy is False and _opened(capsule)[1].value & _IS_COPIED:
        raise BufferError("copy=False, but the other library can only give a copy of this array")
    return capsule


def _over_cpu(producer: Any, copy: bool | None) -> NDArray[Any]:
    return np.from_dlpack(_OnCpu(_capsule_of(producer, copy)))


def _over_opencl(runtime: Runtime, producer: Any, copy: bool | None) -> Array:
    capsule = _capsule_of(producer, copy)
    tensor, _ = _opened(capsule)
    handle, offset = tensor.data, tensor.byte_offset
    tensor.device_type, tensor.device_id = CPU
    phantom = np.from_dlpack(_OnCpu(capsule))
    form = phantom.shape, phantom.strides, phantom.dtype, phantom.flags.writeable
    owner = phantom.base
    del phantom
    return exchange.over_buffer(runtime, handle, offset, *form, owner=owner)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """Import another library's array through DLPack.

    OpenCL memory is shared, and must belong to the device's context. Memory on the CPU is copied,
    unless ``copy=False``, which uses it in place.
    """
    if isinstance(x, Array):
        if copy is False and device is not None and get_device(device) is not x.device:
            raise BufferError(
                f"an array on {x.device!r} cannot be on another device without a copy"
            )
        return asarray(x, device=device, copy=copy)
    where = x.__dlpack_device__()[0]
    if where == OPENCL[0]:
        return asarray(_over_opencl(runtime_of(device), x, copy), copy=copy)
    is_on_cpu = where == CPU[0]
    values = _over_cpu(x, copy) if is_on_cpu else np.from_dlpack(x, device="cpu", copy=copy)
    return asarray(values, device=device, copy=copy)


add_methods(__dlpack__=_export, __dlpack_device__=lambda self: OPENCL)
