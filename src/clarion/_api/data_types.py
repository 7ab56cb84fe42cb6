"""Questions about dtypes, which NumPy answers, and casts."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._api.creation import DeviceLike, asarray
from clarion._array.array import Array
from clarion._core.dtypes import DType


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray) else value


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Array:
    """The elements as another dtype. With ``copy=False``, ``x`` itself if it will do."""
    result = (x if isinstance(x, Array) else asarray(x)).astype(dtype, copy=copy)
    return result if device is None else result.to_device(device)


def can_cast(from_: Any, to: DTypeLike, /, casting: Any = "safe") -> bool:
    """Whether a dtype, or an array's, casts to another under the rule ``casting``."""
    return bool(np.can_cast(_dtype_of(from_), to, casting))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that NumPy 2 promotes these arrays, dtypes and numbers to."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class FloatInfo:
    """NumPy's ``finfo``, with its limits as Python's floats."""

    def __init__(self, dtype: Any) -> None:
        self._info = np.finfo(dtype)

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_info"), name)
        return float(value) if isinstance(value, np.floating) and value.itemsize <= 8 else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FloatInfo) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self._info)


def finfo(dtype: Any) -> FloatInfo:
    """The limits of a floating-point dtype, or of an array's."""
    return FloatInfo(_dtype_of(dtype))


def iinfo(int_type: Any) -> "np.iinfo[Any]":
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(int_type))
