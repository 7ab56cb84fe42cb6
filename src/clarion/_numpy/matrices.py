"""What the functions of linear algebra share: their operands' shapes and their results' dtypes."""

import math
from typing import Any

from numpy.linalg import LinAlgError

from clarion._core.dtypes import FLOAT16, DType
from clarion._numpy.arguments import promoted
from clarion._numpy.creation import asarray, inexact
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import eye


def as_square(x: Any) -> Array:
    array = asarray(x)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise LinAlgError(f"the last two dimensions must be square, and the shape is {array.shape}")
    return array


def result_dtype(*arrays: Array) -> DType:
    if any(each.dtype is FLOAT16 for each in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    return promoted(arrays[0]._storage.runtime, *map(inexact, arrays))


def as_stack(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def identities(like: Array, rows: int, columns: int, dtype: DType | None = None) -> Array:
    """An identity matrix for each matrix in the stack ``like``."""
    one = eye(rows, columns, dtype=dtype or result_dtype(like), device=like.device)
    return broadcast_to(one, (*like.shape[:-2], rows, columns)).copy()
