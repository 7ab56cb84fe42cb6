"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._core.errors import Unsupported
from clarion._numpy import dispatch
from clarion._numpy.arguments import as_axes, promoted
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import as_arrays, blank
from clarion._numpy.dispatch import as_method
from clarion._numpy.elementwise import multiply
from clarion._numpy.manipulation import broadcast_arrays, moveaxis
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.operators import is_array_like
from clarion._numpy.routines import products


def matmul(x1: Any, x2: Any, /) -> Array:
    """The product of matrices, or of stacks of them, which broadcast."""
    return products.matmul(*as_arrays(x1, x2))


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Sum products over these axes of each, or over the last and the first ``axes`` of them."""
    first, second = as_arrays(x1, x2)
    if not isinstance(axes, Sequence) and not getattr(axes, "ndim", 0):
        axes = range(-axes, 0), range(axes)
    own, other = axes
    own, other = as_axes(own, first.ndim), as_axes(other, second.ndim)
    summed = [first.shape[axis] for axis in own]
    if summed != [second.shape[axis] for axis in other]:
        raise ValueError(
            f"shapes {first.shape} and {second.shape} differ along axes {own} and {other}"
        )
    first, second = (
        moveaxis(first, own, range(-len(own), 0)),
        moveaxis(second, other, range(len(own))),
    )
    rows, columns = first.shape[: first.ndim - len(own)], second.shape[len(own) :]
    terms = math.prod(summed)
    result = first.reshape(math.prod(rows), terms) @ second.reshape(terms, math.prod(columns))
    return result.reshape(rows + columns)


def dot(a: Any, b: Any, out: Array | None = None) -> Array:
    """The sum of products over the last axis of ``a`` and the last but one of ``b``."""
    first, second = as_arrays(a, b)
    has_scalar = not (first.ndim and second.ndim)
    if isinstance(out, Array):
        dtype = promoted(first._storage.runtime, first.dtype, second.dtype)
        # NumPy's BLAS path is strict about `out`. Other products with a scalar are `multiply`.
        if has_scalar and (dtype.char not in "fdFD" or max(first.ndim, second.ndim) > 2):
            return multiply(first, second, out)
        if out.dtype != dtype or not out.flags.c_contiguous:
            raise ValueError(f"the out of dot must be an array of {dtype} in C order")
    if has_scalar:
        return deliver(first * second, out)
    if second.ndim <= 2:
        return deliver(matmul(first, second), out)
    return deliver(tensordot(first, second, (-1, -2)), out)


def inner(a: Any, b: Any, /) -> Array:
    """The sum of products over the last axis of both."""
    first, second = as_arrays(a, b)
    return (
        scalar_if_0d(tensordot(first, second, (-1, -1)))
        if first.ndim and second.ndim
        else first * second
    )


def outer(a: Any, b: Any, out: Array | None = None) -> Array:
    """The product of every element of ``a`` with every element of ``b``."""
    first, second = as_arrays(a, b)
    column, row = (each if each.ndim == 1 else each.ravel() for each in (first, second))
    return multiply(column[:, None], row, out)


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The dot products of vectors along an axis. The first is conjugated."""
    first, second = (moveaxis(each, axis, -1) for each in as_arrays(x1, x2))
    if first.shape[-1] != second.shape[-1]:
        raise ValueError(
            f"vectors of {first.shape[-1]} and {second.shape[-1]} elements have no dot product"
        )
    return (first.conj()[..., None, :] @ second[..., None])[..., 0, 0][()]


def vdot(a: Any, b: Any, /) -> Array:
    """The dot product of the flattened arrays. The first is conjugated."""
    return vecdot(*(each.ravel() for each in as_arrays(a, b)))


def kron(a: Any, b: Any) -> Array:
    """The Kronecker product."""
    first, second = as_arrays(a, b)
    ndim = max(first.ndim, second.ndim)
    own, other = ((1,) * (ndim - x.ndim) + x.shape for x in (first, second))
    blocks = first.reshape([n for x in own for n in (x, 1)]) * second.reshape(
        [n for x in other for n in (1, x)]
    )
    return scalar_if_0d(blocks.reshape([x * y for x, y in zip(own, other)]))


def cross(a: Any, b: Any, *, axis: int | None = None) -> Array:
    """The cross products of vectors of three elements, which by default lie along the last axis."""
    axis = -1 if axis is None else axis
    first, second = (moveaxis(each, axis, -1) for each in as_arrays(a, b))
    if (first.shape[-1], second.shape[-1]) != (3, 3):
        raise Unsupported(
            f"cross takes vectors of 3 elements, not shapes {first.shape} and {second.shape}"
        )
    first, second = broadcast_arrays(first, second)
    result = blank(first, first.shape, (first * second).dtype)
    for k, (i, j) in enumerate([(1, 2), (2, 0), (0, 1)]):
        result[..., k] = first[..., i] * second[..., j] - first[..., j] * second[..., i]
    return moveaxis(result, -1, axis)


def _matmul(self: Array, other: Any) -> Array:
    if type(other) is Array:
        return products.matmul(self, other)
    return _dispatched(self, other, other)


def _rmatmul(self: Array, other: Any) -> Array:
    return _dispatched(other, self, other)


def _imatmul(self: Array, other: Any) -> Array:
    return deliver((self @ other).astype(self.dtype, casting="same_kind", copy=False), self)


def _dispatched(first: Any, second: Any, other: Any) -> Array:
    if not is_array_like(other):
        return NotImplemented  # type: ignore[no-any-return]
    return dispatch.call_ufunc(np.matmul, "__call__", (first, second), {})  # type: ignore[no-any-return]


add_methods(
    __matmul__=_matmul,
    __rmatmul__=_rmatmul,
    __imatmul__=_imatmul,
    dot=as_method(np.dot),
)


def matvec(x1: Any, x2: Any, /) -> Array:
    """The products of the matrices in the last two axes with the vectors in the last."""
    matrices, vectors = as_arrays(x1, x2)
    if matrices.ndim < 2 or not vectors.ndim:
        raise ValueError(f"shapes {matrices.shape} and {vectors.shape} are no matrix and vector")
    return matmul(matrices, vectors[..., None])[..., 0]


def vecmat(x1: Any, x2: Any, /) -> Array:
    """The products of conjugated vectors with matrices."""
    vectors, matrices = as_arrays(x1, x2)
    return matvec(matrices.mT, vectors.conj())
