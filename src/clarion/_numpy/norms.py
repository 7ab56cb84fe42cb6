"""Norms of vectors and matrices, and condition numbers."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarion._core.dtypes import FLOAT16, component
from clarion._core.layout import Axes
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import as_axes
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import asarray, inexact
from clarion._numpy.decompositions import svdvals
from clarion._numpy.linear_algebra import inv, slogdet
from clarion._numpy.manipulation import moveaxis
from clarion._numpy.matrices import as_square, identities, result_dtype
from clarion._numpy.ndarray import Array
from clarion._numpy.reductions import widened


def vector_norm(
    x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float | None = 2
) -> Array:
    """The norm of the elements along these axes, or of all."""
    array = asarray(x)
    array, axis = array.astype(inexact(array), copy=False), as_axes(axis, array.ndim)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    if ord is None or ord == 2:
        return ew.sqrt((array.conj() * array).real.sum(axis, keepdims=keepdims))
    sizes = abs(array)
    if math.isinf(ord):
        return (
            sizes.max(axis, keepdims=keepdims, initial=0)
            if ord > 0
            else sizes.min(axis, keepdims=keepdims)
        )
    if ord == 0:
        return (sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    if ord == 1:
        return sizes.sum(axis, keepdims=keepdims)
    powers = (sizes**ord).astype(sizes.dtype, copy=False)
    return powers.sum(axis, keepdims=keepdims) ** float(np.reciprocal(ord, dtype=sizes.dtype))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of the matrices in the last two axes. 2, -2 and ``"nuc"`` use singular values."""
    array = asarray(x)
    if ord in (None, "fro", "f"):
        return vector_norm(array, axis=(-2, -1), keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        as_axes((-2, -1), array.ndim)
        orders = {2: math.inf, -2: -math.inf, "nuc": 1}
        found = vector_norm(svdvals(array), axis=-1, ord=orders[ord])
        return found[..., None, None] if keepdims else found
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"Invalid norm order {ord!r} for matrices")
    sums = vector_norm(array, axis=-2 if abs(ord) == 1 else -1, keepdims=True, ord=1)
    return vector_norm(sums, axis=(-2, -1), keepdims=keepdims, ord=math.copysign(math.inf, ord))


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis, a matrix norm over two, or by default the 2-norm of all."""
    array = asarray(x)
    axes = as_axes(axis, array.ndim)
    is_euclidean = ord is None or (ord, array.ndim) in ((2, 1), ("f", 2), ("fro", 2))
    if array.dtype is FLOAT16 and axis is None and is_euclidean:
        # NumPy takes a dot product here, which does not round each square.
        return ew.sqrt((widened(array) ** 2).sum(keepdims=keepdims).astype(FLOAT16))
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm takes one axis or two, not {len(axes)}")
    result = matrix_norm(moveaxis(array, axes, (-2, -1)), keepdims=keepdims, ord=ord)
    return moveaxis(result, (-2, -1), axes) if keepdims else result


def cond(x: Any, p: Any = None) -> Array:
    """The condition number: a matrix's norm times its inverse's, or infinity if it is singular."""
    matrix = asarray(x)
    if 0 in matrix.shape[-2:]:
        raise LinAlgError(f"an empty matrix, of shape {matrix.shape}, has no condition number")
    if p in (None, 2, -2):
        values = svdvals(matrix)
        result = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        n, dtype = as_square(matrix).shape[-1], result_dtype(matrix)
        is_singular = slogdet(matrix).sign == 0
        inverse = inv(ew.where(is_singular[..., None, None], identities(matrix, n, n), matrix))
        result = matrix_norm(matrix, ord=p) * matrix_norm(inverse, ord=p)
        result = ew.where(is_singular, math.nan, result).astype(component(dtype))
    is_infinite = ew.isnan(result) & ~ew.isnan(matrix).any((-2, -1))
    return scalar_if_0d(ew.where(is_infinite, math.inf, result))
