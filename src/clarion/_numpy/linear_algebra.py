"""Determinants, triangular factors, solutions and powers, of matrices or stacks of them."""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from clarion._core.dtypes import DType, component
from clarion._core.layout import Shape, broadcast_shape
from clarion._numpy import elementwise as ew
from clarion._numpy import products, splitting
from clarion._numpy.arguments import as_axis
from clarion._numpy.copies import as_dtype, scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, empty
from clarion._numpy.manipulation import broadcast_to, moveaxis
from clarion._numpy.matrices import as_square, as_stack, identities, result_dtype
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import eye
from clarion._numpy.routines import factors
from clarion._numpy.routines.basics import is_host_the_device, on_mapped_memory
from clarion._numpy.routines.refinement import is_ill_conditioned, refined


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _with_lapack(function: Any, shape: Shape, dtype: DType, *arrays: Array) -> Array:
    def compute(result: NDArray[Any], *given: NDArray[Any]) -> None:
        with np.errstate(all="ignore"):
            result[...] = function(*given)

    return on_mapped_memory(compute, empty(shape, dtype, device=arrays[0].device), *arrays)


def cholesky(x: Any, /, *, upper: bool = False) -> Array:
    """The triangular Cholesky factor of a Hermitian, positive definite matrix."""
    dtype = result_dtype(matrix := as_square(x))
    if is_host_the_device(matrix):
        return _with_lapack(partial(np.linalg.cholesky, upper=upper), matrix.shape, dtype, matrix)
    factor = factors.cholesky(as_stack(matrix.mT if upper else matrix))
    if (diagonal(factor).real == 0).any():
        raise LinAlgError("Matrix is not positive definite")
    return (factor.mT if upper else factor).astype(dtype, "C").reshape(matrix.shape)


def solve(x1: Any, x2: Any, /) -> Array:
    """Solve ``x1 @ x == x2`` for ``x``. ``x2`` is a vector, or a stack of matrices."""
    matrix, given = as_arrays(x1, x2)
    dtype = result_dtype(as_square(matrix), given)
    if given.ndim == 1:
        return solve(matrix, given[:, None])[..., 0]
    if given.ndim < 2 or matrix.shape[-1] != given.shape[-2]:
        raise ValueError(f"shapes {matrix.shape} and {given.shape} make no system of equations")
    batch = broadcast_shape([matrix.shape[:-2], given.shape[:-2]])
    n, columns = given.shape[-2:]
    if is_host_the_device(matrix):
        return _with_lapack(np.linalg.solve, (*batch, n, columns), dtype, matrix, given)
    matrix, given = (as_stack(broadcast_to(x, batch + x.shape[-2:])) for x in (matrix, given))
    solution, pivots = factors.solve(matrix, given)
    solution = solution.astype(dtype, "C")
    # Without float64, the one wait also finds the solutions that need refinement.
    is_suspect = pivots == 0 if matrix._storage.runtime.fp64 else is_ill_conditioned(pivots)
    if is_suspect.any():
        if (pivots == 0).any():
            raise LinAlgError("Singular matrix")
        if columns:
            solution[is_suspect] = refined(
                *(x[is_suspect].astype(dtype) for x in (matrix, given, solution))
            )
    return solution.reshape(*batch, n, columns)


def inv(x: Any, /) -> Array:
    """The inverse of a square matrix, or of each in a stack."""
    dtype = result_dtype(matrix := as_square(x))
    is_small = matrix.size and matrix.shape[-1] <= factors.MOST_HELD
    # Without float64, a solution may need refinement.
    if is_small and matrix._storage.runtime.fp64 and not is_host_the_device(matrix):
        if (inverses := factors.small_inverses(matrix)) is None:
            raise LinAlgError("Singular matrix")
        return as_dtype(inverses, dtype)
    return solve(matrix, eye(matrix.shape[-1], dtype=dtype, device=matrix.device))


def tensorinv(a: Any, ind: int = 2) -> Array:
    """The inverse for ``tensordot`` over the first ``ind`` axes."""
    if ind <= 0:
        raise ValueError(f"ind must be positive, not {ind}")
    shape = (tensor := asarray(a)).shape
    return inv(tensor.reshape(math.prod(shape[ind:]), -1)).reshape(shape[ind:] + shape[:ind])


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Array:
    """The ``x`` for which ``tensordot(a, x, x.ndim)`` is ``b``, once ``axes`` are moved last."""
    tensor, given = as_arrays(a, b)
    if axes is not None:
        tensor = moveaxis(tensor, axes, range(-len(axes), 0))
    n = math.prod(shape := tensor.shape[given.ndim - tensor.ndim :])
    if tensor.size != n * n:
        raise LinAlgError(f"shapes {tensor.shape} and {given.shape} make no square system")
    return solve(tensor.reshape(n, n), given.ravel()).reshape(shape)


def _pivots(matrix: Array) -> tuple[Array, Array]:
    """The diagonal of U in the working precision, and the sign of the permutation."""
    pivots, swaps = factors.pivots(as_stack(matrix))
    signs = (1 - 2 * (swaps % 2)).astype(pivots.real.dtype).reshape(matrix.shape[:-2])
    return pivots.reshape(matrix.shape[:-1]), signs


def _sign_and_logarithm(pivots: Array, signs: Array) -> tuple[Array, Array]:
    """As in LAPACK, one pivot of zero makes a matrix singular, even beside a NaN."""
    sizes, is_singular = abs(pivots), (pivots == 0).any(-1)
    if pivots.dtype.kind == "c":
        units = ew.where(ew.isinf(pivots), math.nan, ew.sign(pivots))
    else:
        units = ew.where(pivots < 0, -1, 1).astype(pivots.dtype)
    return (
        ew.where(is_singular, 0, units.prod(-1) * signs),
        ew.where(is_singular, -math.inf, ew.log(sizes).sum(-1)),
    )


def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    dtype = result_dtype(matrix := as_square(x))
    if is_host_the_device(matrix) and matrix.size:
        both = _with_lapack(np.linalg.slogdet, (2, *matrix.shape[:-2]), dtype, matrix)
        return SlogdetResult(both[0], both[1].real.copy())
    sign, logarithm = _sign_and_logarithm(*_pivots(matrix))
    return SlogdetResult(
        scalar_if_0d(sign.astype(dtype)), scalar_if_0d(logarithm.astype(component(dtype)))
    )


def det(x: Any, /) -> Array:
    """The determinant of a square matrix, or of each in a stack."""
    dtype = result_dtype(matrix := as_square(x))
    if is_host_the_device(matrix) and matrix.size:
        return _with_lapack(np.linalg.det, matrix.shape[:-2], dtype, matrix)[()]
    pivots, signs = _pivots(matrix)
    sign, logarithm = _sign_and_logarithm(pivots, signs)
    # The plain product is the more exact, provided that no part of it can overflow or underflow.
    is_safe = abs(ew.log(abs(pivots))).sum(-1) < -math.log(np.finfo(pivots.dtype).tiny)
    result = ew.where(is_safe, pivots.prod(-1) * signs, sign * ew.exp(logarithm))
    return scalar_if_0d(result.astype(dtype))


def matrix_power(x: Any, n: int, /) -> Array:
    """A matrix multiplied by itself ``n`` times, or its inverse ``-n`` times."""
    base, n = as_square(x), operator.index(n)
    base, result = inv(base) if n < 0 else base, None
    if abs(n) == 3:
        # This is NumPy's order, which decides the rounding.
        return base @ base @ base
    for place, bit in enumerate(reversed(f"{abs(n):b}")):
        base = base @ base if place else base
        if bit == "1":
            result = base if result is None else result @ base
    if result is None:
        return identities(base, base.shape[-1], base.shape[-1], base.dtype)
    return result


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A diagonal of the last two axes."""
    return splitting.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum along a diagonal of the last two axes."""
    return diagonal(x, offset=offset).sum(-1, dtype)


def outer(x1: Any, x2: Any, /) -> Array:
    """The outer product of two vectors."""
    first, second = as_arrays(x1, x2)
    if first.ndim != 1 or second.ndim != 1:
        raise ValueError(f"outer takes vectors, not shapes {first.shape} and {second.shape}")
    return products.outer(first, second)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross products of vectors of three elements."""
    arrays = as_arrays(x1, x2)
    if any(each.shape[as_axis(axis, each.ndim)] != 3 for each in arrays):
        raise ValueError(
            f"cross takes vectors of 3 elements, not shapes {[x.shape for x in arrays]}"
        )
    return products.cross(*arrays, axis=axis)
