"""QR, Hermitian eigenproblems and singular values, for stacks of shape (count, m, n).

No stack may be empty. The results are in the working dtype, with any order in memory.
"""

from __future__ import annotations

from typing import Any

from numpy.linalg import LinAlgError

from clarion._compiler.primitives.kernels import ROTATIONS, arithmetic
from clarion._core.dtypes import DType, component
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, ufunc, where
from clarion._numpy.reductions import scaling
from clarion._numpy.routines import tridiagonal
from clarion._numpy.routines.basics import dense, empty, working_dtype
from clarion._numpy.routines.factors import MOST_HELD
from clarion._numpy.routines.moves import new_flag
from clarion._numpy.routines.reflections import Reflections, condensed, triangulated
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_rotate_small = Routine(ROTATIONS, "rotate_small", "matrix", "values vectors flag", "count raised")
# Work-items are few and long, so small groups spread them over the most units.
_SMALL_GROUP = 64
_NO_EIGENVALUES = "Eigenvalues did not converge"


def _normalized(x: Array, axis: Any) -> tuple[Array, Array, Array]:
    """``x`` scaled to near 1 by a power of two, the exponent, and whether ``x`` is finite."""
    x = x.astype(working_dtype(x), copy=False)
    sizes = ufunc("maximum", abs(x.real), abs(x.imag)) if x.dtype.kind == "c" else abs(x)
    largest = sizes.max(axis, keepdims=True)
    exponents = scaling("exponent", largest)
    return _scaled(x, -exponents), exponents, ufunc("isfinite", largest)


def _scaled(x: Array, exponents: Array) -> Array:
    return scaling("times_power_of_two", x, exponents)


def _diagonal_lines(like: Array, shape: tuple[int, int, int], dtype: DType, values: Any) -> Array:
    lines = empty(like, shape, dtype)
    lines[...] = where(positions(like, shape[1])[:, None] == positions(like, shape[2]), values, 0)
    return lines


def reflected(stack: Array, number: int) -> tuple[Reflections, Array]:
    """The Q of so many leading columns, and Q* times the matrix, which has their R."""
    lines, exponents, _ = _normalized(stack.mT, -1)
    reflections, lines = triangulated(lines, number)
    return reflections, _scaled(lines, exponents).mT


def unitary(reflections: Reflections, columns: int, signs: Any = 1) -> Array:
    """The first columns of their product, each times its sign."""
    count, _, length = (vectors := reflections.vectors).shape
    lines = _diagonal_lines(vectors, (count, columns, length), vectors.dtype, signs)
    return reflections.apply(lines, is_diagonal=True).mT


def eigh(stack: Array, has_vectors: bool) -> list[Array]:
    """The eigenvalues, and on request the eigenvectors. Only the lower triangle is read."""
    if (n := stack.shape[-1]) <= MOST_HELD:
        return _eigh_in_registers(stack)[: 1 + has_vectors]
    above = positions(stack, n) - positions(stack, n)[:, None]
    whole = where(above < 0, stack, where(above > 0, stack.mT.conj(), stack.real))
    lines, exponents, is_finite = _normalized(whole.mT, (1, 2))
    reflections, bands = condensed(lines, is_hermitian=True)
    found = []
    if has_vectors:
        values, vectors = tridiagonal.eigensystem(bands, n)
        found.append(reflections.apply(vectors.mT.astype(lines.dtype, "C")).mT)
    else:
        values = tridiagonal.eigenvalues(bands, n)
    values = where(is_finite[:, 0], _scaled(values, exponents[:, 0]), float("nan"))
    if ufunc("isnan", values).any():
        raise LinAlgError(_NO_EIGENVALUES)
    return [values, *found]


@within_group_limits
def _eigh_in_registers(stack: Array) -> list[Array]:
    (count, n, _), dtype = stack.shape, working_dtype(stack)
    found = [empty(stack, (count, n), component(dtype)), empty(stack, stack.shape, dtype)]
    flag, raised = new_flag(stack)
    fields: dict[str, Any] = {"arithmetic": arithmetic(dtype), "order": n}
    fields["group"] = min(_SMALL_GROUP, target_for(ROTATIONS, stack).group_size)
    _rotate_small(count, (dense(stack, dtype), *found, flag), (count, raised), **fields)
    # LAPACK has a formula for the smallest matrices, which passes NaN on.
    if n > 2 and flag.item() == raised:
        raise LinAlgError(_NO_EIGENVALUES)
    return found


def svd(stack: Array, has_vectors: bool, is_full: bool = False) -> list[Array]:
    """The singular values, and on request U and V*."""
    count, m, n = stack.shape
    if m < n:
        values, *vectors = svd(stack.mT, has_vectors, is_full)
        return [values, *(each.mT for each in reversed(vectors))]
    lines, exponents, is_finite = _normalized(stack.mT, (1, 2))
    outer, lines = triangulated(lines, n) if m > n else (None, lines)
    inner, bands = condensed(lines[..., :n], is_hermitian=False)
    values = _scaled(tridiagonal.eigenvalues(bands, n)[:, ::-1], exponents[:, 0])
    is_solved, found = is_finite.all(), []
    if has_vectors:
        left, right, has_converged = _bidiagonal_vectors(bands, lines.dtype)
        is_solved = is_solved & has_converged
        left = inner.part(slice(0, None, 2)).apply(left)
        if outer is not None:
            tall = _diagonal_lines(left, (count, m if is_full else n, m), left.dtype, 1)
            tall[:, :n, :n] = left
            left = outer.apply(tall)
        found = [left.mT, inner.part(slice(1, None, 2)).apply(right)]
    if not is_solved:
        raise LinAlgError("SVD did not converge")
    return [values, *found]


def _bidiagonal_vectors(bands: Array, dtype: DType) -> tuple[Array, Array, Array]:
    """As lines, the left and the right singular vectors, and whether they were found.

    The eigenvector of each negative eigenvalue has the elements of v and of -u in turn. Two u or
    two v are orthogonal only to within a rounding over the larger of their singular values. A QR
    in falling order mends that, at the cost of a rounding in the matrix, and completes the basis.
    """
    count, n = len(bands), bands.shape[-1] // 2
    values, vectors = tridiagonal.eigensystem(bands, n)
    halves = vectors.reshape(count, n, 2, n).transpose(2, 0, 3, 1).reshape(2 * count, n, n)
    reflections, triangles = triangulated(halves, n)
    is_left = positions(bands, 2 * count)[:, None] >= count
    signs = where((triangles.diagonal(0, 1, 2) < 0) != is_left, -1, 1)
    lines = unitary(reflections, n, signs[..., None]).mT.astype(dtype, copy=False)
    return lines[count:], lines[:count], ufunc("isfinite", values).all()
