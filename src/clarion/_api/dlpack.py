"""Taking other libraries' arrays through DLPack."""

from typing import Any

import numpy as np

from clarion._api.creation import DeviceLike, asarray
from clarion._array import dlpack
from clarion._array.array import Array
from clarion._driver.discovery import get_device
from clarion._engine.runtime import runtime_of


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """An array over OpenCL memory of the device's context, or of any that can be had on the CPU.

    What is on the CPU is copied unless ``copy=False``, which uses the other library's memory.
    """
    if isinstance(x, Array):
        if copy is False and device is not None and get_device(device) is not x.device:
            raise BufferError(
                f"an array on {x.device!r} cannot be on another device without a copy"
            )
        return asarray(x, device=device, copy=copy)
    where = x.__dlpack_device__()[0]
    if where == dlpack.OPENCL[0]:
        return asarray(dlpack.over_opencl(Array, runtime_of(device), x, copy), copy=copy)
    is_on_cpu = where == dlpack.CPU[0]
    values = dlpack.over_cpu(x, copy) if is_on_cpu else np.from_dlpack(x, device="cpu", copy=copy)
    return asarray(values, device=device, copy=copy)
