"""Norms, determinants, factors and solutions, of matrices or stacks of them."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from clarion._api import elementwise as ew
from clarion._api import products, splitting
from clarion._api.creation import asarray, empty, inexact, together
from clarion._api.manipulation import broadcast_to, moveaxis
from clarion._api.ranges import eye
from clarion._array import fallback
from clarion._array.arguments import Axes, as_axes, as_axis, promoted
from clarion._array.array import Array
from clarion._array.routines import factors
from clarion._array.routines.basics import is_host_the_device, on_mapped_memory
from clarion._array.views import scalar_if_0d
from clarion._core.dtypes import FLOAT16
from clarion._core.layout import Shape, broadcast_shape


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _square(x: Any) -> Array:
    array = asarray(x)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise LinAlgError(f"the last two dimensions must be square, and the shape is {array.shape}")
    return array


def _inexact(x: Array) -> Array:
    if x.dtype is FLOAT16:
        raise TypeError("array type float16 is unsupported in linalg")
    return x.astype(inexact(x), copy=False)


def _stack(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def _with_lapack(function: Any, *arrays: Array, shape: Shape | None = None) -> Array:
    """The result is like the last argument, unless it has a shape of its own."""

    def compute(result: NDArray[Any], *given: NDArray[Any]) -> None:
        with np.errstate(all="ignore"):
            result[...] = function(*given)

    like = arrays[-1]
    out = empty(like.shape if shape is None else shape, like.dtype, device=like.device)
    return on_mapped_memory(compute, out, *arrays)


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The triangular factor of a Hermitian matrix that is positive definite."""
    matrix = _inexact(_square(x))
    if upper:
        return cholesky(matrix.mT).mT
    if is_host_the_device(matrix):
        return _with_lapack(np.linalg.cholesky, matrix)
    factor = factors.cholesky(_stack(matrix))
    if not (diagonal(factor).real > 0).all():
        raise LinAlgError("Matrix is not positive definite")
    return factor.copy().reshape(matrix.shape)


def solve(x1: Any, x2: Any, /) -> Array:
    """The ``x`` for which ``x1 @ x`` is ``x2``: a vector, or a stack of matrices."""
    matrix, given = map(_inexact, together(x1, x2))
    if given.ndim == 1:
        return solve(matrix, given[:, None])[..., 0]
    if given.ndim < 2 or _square(matrix).shape[-1] != given.shape[-2]:
        raise ValueError(f"shapes {matrix.shape} and {given.shape} make no system of equations")
    dtype = promoted(matrix._storage.runtime, matrix.dtype, given.dtype)
    batch = broadcast_shape([matrix.shape[:-2], given.shape[:-2]])
    matrix, given = (
        broadcast_to(x.astype(dtype, copy=False), batch + x.shape[-2:]) for x in (matrix, given)
    )
    if is_host_the_device(matrix):
        return _with_lapack(np.linalg.solve, matrix, given)
    n, columns = given.shape[-2:]
    # Rows of whole vectors let the matrix products use aligned accesses.
    both = empty((*batch, n, n + columns + -(n + columns) % 4), dtype, device=matrix.device)
    both[..., :n], both[..., n : n + columns], both[..., n + columns :] = matrix, given, 0
    factors.eliminate(_stack(both))
    solution = factors.substitute(_stack(both), columns)
    if (diagonal(both) == 0).any():
        raise LinAlgError("Singular matrix")
    return solution.reshape(given.shape)


def inv(x: Any, /) -> Array:
    """The inverse."""
    matrix = _inexact(_square(x))
    return solve(matrix, eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device))


def _pivots(matrix: Array) -> tuple[Array, Array]:
    """The diagonal of U, and the sign of the permutation."""
    swaps = factors.eliminate(both := _stack(matrix).copy())
    signs = (1 - 2 * (swaps % 2)).astype(matrix.real.dtype).reshape(matrix.shape[:-2])
    return diagonal(both).reshape(matrix.shape[:-1]), signs


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    if is_host_the_device(matrix := _inexact(_square(x))) and matrix.size:
        both = _with_lapack(np.linalg.slogdet, matrix, shape=(2, *matrix.shape[:-2]))
        return SlogdetResult(both[0], both[1].real.copy())
    pivots, signs = _pivots(matrix)
    return SlogdetResult(ew.sign(pivots).prod(-1) * signs + 0, ew.log(abs(pivots)).sum(-1))


def det(x: Any, /) -> Array:
    """The determinant."""
    if is_host_the_device(matrix := _inexact(_square(x))) and matrix.size:
        return _with_lapack(np.linalg.det, matrix, shape=matrix.shape[:-2])[()]
    pivots, signs = _pivots(matrix)
    # The plain product is the more exact, unless a part of it overflows or underflows.
    plain = pivots.prod(-1)
    scaled = ew.sign(pivots).prod(-1) * ew.exp(ew.log(abs(pivots)).sum(-1))
    return ew.where(ew.isfinite(plain) & (plain != 0), plain, scaled) * signs + 0


def matrix_power(x: Any, n: int, /) -> Array:
    """A matrix multiplied by itself ``n`` times, or its inverse ``-n`` times."""
    base, n = _square(x), operator.index(n)
    base, result = inv(base) if n < 0 else base, None
    for place, bit in enumerate(reversed(f"{abs(n):b}")):
        base = base @ base if place else base
        if bit == "1":
            result = base.copy() if result is None else result @ base
    if result is None:
        return broadcast_to(
            eye(base.shape[-1], dtype=base.dtype, device=base.device), base.shape
        ).copy()
    return result


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A diagonal of the last two axes."""
    return splitting.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum along a diagonal of the last two axes."""
    return diagonal(x, offset=offset).sum(-1, dtype)


def outer(x1: Any, x2: Any, /) -> Array:
    """The outer product of two vectors."""
    first, second = together(x1, x2)
    if first.ndim != 1 or second.ndim != 1:
        raise ValueError(f"outer takes vectors, not shapes {first.shape} and {second.shape}")
    return products.outer(first, second)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross products of vectors of three elements."""
    arrays = together(x1, x2)
    if any(each.shape[as_axis(axis, each.ndim)] != 3 for each in arrays):
        raise ValueError(
            f"cross takes vectors of 3 elements, not shapes {[x.shape for x in arrays]}"
        )
    return products.cross(*arrays, axis=axis)


def vector_norm(
    x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float | None = 2
) -> Array:
    """The norm of the elements along these axes, or of all."""
    array = asarray(x)
    array = array.astype(inexact(array), copy=False)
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
    return (sizes ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of the last two axes. Orders 2, -2 and ``"nuc"`` need the singular values."""
    array = asarray(x)
    if ord in ("fro", "f"):
        return vector_norm(array, axis=(-2, -1), keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        options = {"keepdims": keepdims, "ord": ord}
        found = fallback.on_host(
            Array, "numpy.linalg.matrix_norm", np.linalg.matrix_norm, (array,), options
        )
        return scalar_if_0d(asarray(found, device=array.device))
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"Invalid norm order {ord!r} for matrices")
    sums = vector_norm(array, axis=-2 if abs(ord) == 1 else -1, keepdims=True, ord=1)
    return vector_norm(sums, axis=(-2, -1), keepdims=keepdims, ord=math.copysign(math.inf, ord))


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis, a matrix norm over two, or by default the 2-norm of all."""
    array = asarray(x)
    axes = as_axes(axis, array.ndim)
    if len(axes) == 1 or (ord is None and (axis is None or len(axes) == 2)):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm takes one axis or two, not {len(axes)}")
    result = matrix_norm(moveaxis(array, axes, (-2, -1)), keepdims=keepdims, ord=ord)
    return moveaxis(result, (-2, -1), axes) if keepdims else result
