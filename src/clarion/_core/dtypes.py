"""The dtypes that live on a device. They are NumPy's own objects."""

from typing import Any, TypeAlias

import numpy as np

from clarion._core.errors import Unsupported
from clarion._native import is_exact as is_exact

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
INT16: DType = np.dtype("int16")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT8: DType = np.dtype("uint8")
UINT16: DType = np.dtype("uint16")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

INTEGERS = (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)
ALL = (BOOL, *INTEGERS, FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)

_BY_KIND_AND_SIZE = {(dtype.kind, dtype.itemsize): dtype for dtype in ALL}
_SINGLE_PRECISION = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


def canonical(dtype: Any) -> DType:
    """Return the one object for this dtype, in native byte order, so that ``is`` compares."""
    found = np.dtype(dtype)
    try:
        return _BY_KIND_AND_SIZE[found.kind, found.itemsize]
    except KeyError:
        names = ", ".join(each.name for each in ALL)
        raise Unsupported(f"dtype {found} cannot live on a device; use one of: {names}") from None


def is_supported(dtype: DType) -> bool:
    return (dtype.kind, dtype.itemsize) in _BY_KIND_AND_SIZE


def needs_fp64(dtype: DType) -> bool:
    return dtype in _SINGLE_PRECISION


def narrowed(dtype: DType, fp64: bool) -> DType:
    """On a device without fp64, turn a default or promoted dtype into its single-precision form."""
    if fp64 or dtype not in _SINGLE_PRECISION:
        return dtype
    if is_exact.get():
        raise Unsupported(f"the device has no {dtype}")
    return _SINGLE_PRECISION[dtype]


def component(dtype: DType) -> DType:
    """The dtype of the real and imaginary parts."""
    return _BY_KIND_AND_SIZE["f", dtype.itemsize // 2] if dtype.kind == "c" else dtype


def unsigned(dtype: DType) -> DType:
    return _BY_KIND_AND_SIZE["u", dtype.itemsize]


def signed(dtype: DType) -> DType:
    return _BY_KIND_AND_SIZE["i", dtype.itemsize]
