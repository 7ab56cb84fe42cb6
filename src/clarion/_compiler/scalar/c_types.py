"""The types in which OpenCL C holds the values of the scalar IR."""

from clarion._core import dtypes
from clarion._core.dtypes import BOOL, DType

_C_TYPES = {
    # A true bool is 1 as a scalar and -1 in a vector, as comparisons in OpenCL C give it.
    BOOL: "int",
    dtypes.INT8: "char",
    dtypes.INT16: "short",
    dtypes.INT32: "int",
    dtypes.INT64: "long",
    dtypes.UINT8: "uchar",
    dtypes.UINT16: "ushort",
    dtypes.UINT32: "uint",
    dtypes.UINT64: "ulong",
    dtypes.FLOAT32: "float",
    dtypes.FLOAT64: "double",
}


def c_type(dtype: DType, width: int = 1) -> str:
    return _C_TYPES[dtype] + (str(width) if width > 1 else "")
