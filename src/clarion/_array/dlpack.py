"""DLPack. For OpenCL, a tensor's data is a ``cl_mem``, and its offset is given apart.

NumPy makes and takes the capsules, and so owns their lifetimes. It is shown arrays whose address is
that handle. Nothing may ever read one, so none leaves this file.
"""

import ctypes
from typing import Any

import numpy as np

from clarion._array import copies, exchange
from clarion._array.copies import A
from clarion._array.routines.basics import is_borrowed
from clarion._engine.runtime import Runtime
from clarion._engine.storage import Handle

CPU, OPENCL = (1, 0), (4, 0)
# By the capsule's name, how far into its struct the tensor lies.
_TENSOR_AT = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}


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


def _tensor_in(capsule: Any) -> _Tensor:
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if name not in _TENSOR_AT:
        raise BufferError(f"the capsule {name!r} is no DLPack tensor that is still unused")
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return _Tensor.from_address(address + _TENSOR_AT[name])


class _Phantom:
    def __init__(self, x: Handle, buffer: Any) -> None:
        layout, self.buffer = x._layout, buffer
        self.__array_interface__ = {
            "version": 3,
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype.str,
            "data": (buffer.int_ptr, not layout.writeable),
        }


def export(x: Handle, stream: Any, max_version: Any, device: Any, copy: bool | None) -> Any:
    wanted = OPENCL if device is None else tuple(map(int, device))
    if stream is not None or wanted not in (CPU, OPENCL) or (wanted == CPU and copy is False):
        raise BufferError(
            "an array is exported to OpenCL, or as a copy to the CPU, and with no stream; "
            f"asked for device {wanted}, copy={copy}, stream={stream!r}"
        )
    if wanted == CPU:
        return copies.to_host(x).__dlpack__(max_version=max_version)
    if not x._layout.size:
        capsule = np.empty(x._layout.shape, x._layout.dtype).__dlpack__(max_version=max_version)
        _tensor_in(capsule).data = None
    else:
        if copy or (copy is None and is_borrowed(x)) or x._layout.is_scalar:
            x = copies.copy(x)
        capsule = np.asarray(_Phantom(x, exchange.shared(x, None))).__dlpack__(
            max_version=max_version
        )
        _tensor_in(capsule).byte_offset = x._offset
    _tensor_in(capsule).device_type = OPENCL[0]
    return capsule


class _OnCpu:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def over_opencl(kind: type[A], runtime: Runtime, producer: Any) -> A:
    try:
        capsule = producer.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = producer.__dlpack__()
    tensor = _tensor_in(capsule)
    handle, offset = tensor.data, tensor.byte_offset
    tensor.device_type, tensor.device_id = CPU
    phantom = np.from_dlpack(_OnCpu(capsule))
    form = phantom.shape, phantom.strides, phantom.dtype, phantom.flags.writeable
    owner = phantom.base
    del phantom
    return exchange.over_buffer(kind, runtime, handle, offset, *form, owner=owner)
