"""QR, eigenvalues and singular values, of matrices or stacks of them, and what is built on them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from clarion._core.dtypes import INT32, component
from clarion._core.errors import Unsupported
from clarion._numpy import elementwise as ew
from clarion._numpy.advanced_indexing import take_along
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, zeros
from clarion._numpy.joining import concatenate
from clarion._numpy.matrices import as_square, as_stack, identities, result_dtype
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import tril
from clarion._numpy.routines import decompositions
from clarion._numpy.routines.basics import from_mapped_memory, is_host_the_device, working_dtype
from clarion._numpy.sorting import argsort


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _matrices(x: Any) -> Array:
    if (array := asarray(x)).ndim < 2:
        raise LinAlgError(f"a matrix has at least two dimensions, and the shape is {array.shape}")
    result_dtype(array)
    return array


def _finished(matrix: Array, results: list[Array]) -> list[Array]:
    """With the leading axes and the precision of the matrix that they came from."""
    dtype, batch = result_dtype(matrix), matrix.shape[:-2]
    return [
        x.astype(dtype if x.dtype.kind == "c" else component(dtype), "C").reshape(
            batch + x.shape[1:]
        )
        for x in results
    ]


def _with_lapack(function: Any, matrix: Array, **options: Any) -> list[Array]:
    def results(values: Any) -> Any:
        found = function(values, **options)
        return found if isinstance(found, tuple) else [found]

    return from_mapped_memory(results, matrix)


def _nothing(matrix: Array, *shape: int, is_real: bool = False) -> Array:
    dtype = component(result_dtype(matrix)) if is_real else result_dtype(matrix)
    return zeros(matrix.shape[:-2] + shape, dtype, device=matrix.device)


def qr(x: Any, /, mode: str = "reduced") -> Any:
    """A unitary Q and an upper triangular R whose product is the matrix, with NumPy's signs.

    ``mode`` is ``"reduced"``, ``"complete"`` for a square Q, ``"r"`` for R alone, or ``"raw"``.
    """
    if mode not in ("reduced", "complete", "r", "raw"):
        raise Unsupported(f"qr has no mode {mode!r} on the device")
    matrix = _matrices(x)
    m, n = matrix.shape[-2:]
    inner = m if mode == "complete" else min(m, n)
    if not matrix.size and mode == "raw":
        found = [_nothing(matrix, n, m), _nothing(matrix, inner)]
    elif not matrix.size:
        found = [identities(matrix, m, inner), _nothing(matrix, inner, n)]
    elif is_host_the_device(matrix):
        found = _with_lapack(np.linalg.qr, matrix, mode=mode)
    else:
        reflections, upper = decompositions.reflected(as_stack(matrix), min(m, n))
        if mode == "raw":
            upper[..., :inner] += tril(reflections.vectors.mT, -1)
            packed, taus = _finished(matrix, [upper, reflections.taus])
            return packed.mT, taus
        found = [] if mode == "r" else [decompositions.unitary(reflections, inner)]
        found = _finished(matrix, [*found, upper[:, :inner]])
    return found[-1] if mode == "r" else tuple(found) if mode == "raw" else QRResult(*found)


def _eigh(x: Any, triangle: str, has_vectors: bool) -> list[Array]:
    if (triangle := triangle.upper()) not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    n = (matrix := _matrices(as_square(x))).shape[-1]
    if not matrix.size:
        return [_nothing(matrix, n, is_real=True), _nothing(matrix, n, n)]
    if is_host_the_device(matrix):
        function = np.linalg.eigh if has_vectors else np.linalg.eigvalsh
        return _with_lapack(function, matrix, UPLO=triangle)
    lower = as_stack(matrix if triangle == "L" else matrix.mT.conj())
    return _finished(matrix, decompositions.eigh(lower, has_vectors))


def eigh(x: Any, /, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only the lower or the upper triangle is read.
    """
    return EighResult(*_eigh(x, UPLO, has_vectors=True))


def eigvalsh(x: Any, /, UPLO: str = "L") -> Array:
    """The ascending eigenvalues of a Hermitian matrix."""
    return _eigh(x, UPLO, has_vectors=False)[0]


def svd(
    x: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """The singular value decomposition ``U, S, Vh``, with the singular values descending."""
    if hermitian:
        return _hermitian_svd(x, compute_uv)
    matrix = _matrices(x)
    m, n = matrix.shape[-2:]
    if not matrix.size:
        rows, columns = (m, n) if full_matrices else (min(m, n),) * 2
        values = _nothing(matrix, min(m, n), is_real=True)
        found = [values, identities(matrix, m, rows), identities(matrix, columns, n)]
    elif is_host_the_device(matrix):
        options = {"full_matrices": full_matrices, "compute_uv": compute_uv}
        found = _with_lapack(np.linalg.svd, matrix, **options)
        return SVDResult(*found) if compute_uv else found[0]
    else:
        found = _finished(matrix, decompositions.svd(as_stack(matrix), compute_uv, full_matrices))
    return SVDResult(found[1], found[0], found[2]) if compute_uv else found[0]


def _hermitian_svd(x: Any, has_vectors: bool) -> Any:
    values, *vectors = _eigh(x, "L", has_vectors)
    last = values.ndim - 1
    order = argsort(abs(values))[..., ::-1]
    values = take_along(values, order, last)
    if not has_vectors:
        return abs(values)
    left = take_along(vectors[0], order[..., None, :], last + 1)
    return SVDResult(left, abs(values), ew.where(values[..., None, :] < 0, -left, left).conj().mT)


def svdvals(x: Any, /) -> Array:
    """The singular values of a matrix, descending."""
    return svd(x, compute_uv=False)  # type: ignore[no-any-return]


def _cutoff(values: Array, share: Any) -> Array:
    """That share of the largest singular value, with an axis to broadcast along."""
    shares = asarray(share, device=values.device)[..., None]
    return values.max(-1, keepdims=True, initial=0) * shares


def matrix_rank(x: Any, /, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The rank: how many singular values exceed ``tol``, or ``rtol`` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("tol and rtol cannot both be given")
    if (matrix := asarray(x)).ndim < 2:
        return int(matrix.any())
    values = svd(matrix, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        limit = asarray(tol, device=matrix.device)[..., None]
    else:
        rounding = max(matrix.shape[-2:]) * np.finfo(values.dtype).eps
        limit = _cutoff(values, rounding if rtol is None else rtol)
    return (values > limit).sum(-1)


def pinv(x: Any, /, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    """The pseudo-inverse. Singular values up to ``rcond`` or ``rtol`` times the largest count as 0.

    The default is 1e-15, and ``rtol=None`` means the rounding of the matrix.
    """
    matrix = asarray(x)
    if rcond is not None and rtol is not ...:
        raise ValueError("rcond and rtol cannot both be given")
    if rcond is None and rtol is None:
        rtol = max(matrix.shape[-2:]) * np.finfo(matrix.dtype).eps
    share = rcond if rcond is not None else 1e-15 if rtol is ... else rtol
    if matrix.ndim >= 2 and 0 in matrix.shape[-2:]:
        return matrix.mT.copy()
    left, values, right = svd(matrix, False, hermitian=hermitian)
    inverses = ew.where(values > _cutoff(values, share), 1 / values, 0)
    return right.conj().mT @ (inverses[..., None] * left.conj().mT)  # type: ignore[no-any-return]


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    """Solve ``a @ x == b`` by least squares, choosing the shortest ``x``.

    Return ``x``, the residuals, the rank and the singular values. Singular values up to ``rcond``
    times the largest count as zero.
    """
    matrix, given = as_arrays(a, b)
    if matrix.ndim != 2 or given.ndim not in (1, 2) or len(matrix) != len(given):
        raise LinAlgError(f"shapes {matrix.shape} and {given.shape} make no system of equations")
    dtype, (m, n) = result_dtype(matrix, given), matrix.shape
    columns = given[:, None] if given.ndim == 1 else given
    if is_host_the_device(matrix):
        rcond = None if rcond is None else float(rcond)
        found = from_mapped_memory(lambda x, y: np.linalg.lstsq(x, y, rcond), matrix, given)
        return found[0], found[1], scalar_if_0d(found[2]), found[3]
    working = working_dtype(matrix, given)
    both = concatenate([matrix.astype(working, copy=False), columns.astype(working, copy=False)], 1)
    if m > n > 0:
        # Q is never formed: what is given is reflected along with the matrix.
        both = decompositions.reflected(both[None], n)[1][0]
    columns, rest = both[:n, n:], both[n:, n:]
    left, values, right = svd(both[:n, :n], full_matrices=False)
    is_kept = values > _cutoff(values, _least_share(rcond, max(m, n), values))
    shares = ew.where(is_kept[:, None], left.conj().mT @ columns / values[:, None], 0)
    solution = (right.conj().mT @ shares).astype(dtype, "C")
    rank = is_kept.sum(dtype=INT32)
    residuals = (rest.conj() * rest).real.sum(0)[: None if m > n and rank == n else 0]
    real = component(dtype)
    solution = solution.reshape(n, *given.shape[1:])
    return solution, residuals.astype(real), rank, values.astype(real)


def _least_share(rcond: Any, order: int, values: Array) -> float:
    """LAPACK takes its own rounding in place of an ``rcond`` that is not between 0 and 1."""
    epsilon = float(np.finfo(values.dtype).eps)
    return order * epsilon if rcond is None else float(rcond) if 0 < rcond < 1 else epsilon / 2
