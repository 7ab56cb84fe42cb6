"""Eigenvalues and eigenvectors of real symmetric tridiagonal matrices.

Their bands have the shape (count, 2, n): the diagonal, and the elements beside it with a last zero.
Nothing here waits for the device.
"""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from clarion._compiler.primitives.kernels import TRIDIAGONAL, arithmetic
from clarion._compiler.scalar.c_types import c_type
from clarion._core.dtypes import INT32, DType, signed
from clarion._numpy.ndarray import Array
from clarion._numpy.routines.basics import dense, empty
from clarion._numpy.routines.products import matmul
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_routine, _JOIN = partial(Routine, TRIDIAGONAL, is_partial=True), "count n padded span"
_bisect = _routine("bisect", "bands", "values", "count n wanted")
_leaves = _routine("leaves", "bands", "values vectors", "count n padded")
_deflate = _routine("deflate", "bands values vectors", "reals integers", _JOIN)
_find_roots = _routine("find_roots", "bands", "reals integers", _JOIN)
_rank_roots = _routine("rank_roots", "bands", "reals integers values", _JOIN)
_mix = _routine("mix", "bands", "reals integers out", f"{_JOIN} columns")
_SMALL_LEAF, _LEAF = 8, 32
# Work-items are few and long, so small groups spread them over the most units.
_GROUP = 32


@cache
def _code(dtype: DType) -> dict[str, Any]:
    casts = {"as_bits": f"as_{c_type(signed(dtype))}", "as_real": f"as_{c_type(dtype)}"}
    start = TRIDIAGONAL.fill("start", arithmetic=arithmetic(dtype), **casts)
    return casts | {"start": start, "join": TRIDIAGONAL.fill("join", start=start)}


def _fields(bands: Array) -> dict[str, Any]:
    return _code(bands.dtype) | {"group": min(_GROUP, target_for(TRIDIAGONAL, bands).group_size)}


@within_group_limits
def eigenvalues(bands: Array, wanted: int) -> Array:
    """The ``wanted`` largest, in rising order. Unless that is all, none of them may be negative."""
    count, _, n = bands.shape
    values = empty(bands, (count, wanted), bands.dtype)
    _bisect(values.size, (bands, values), (count, n, wanted), **_fields(bands))
    return values


@within_group_limits
def eigensystem(bands: Array, wanted: int) -> tuple[Array, Array]:
    """All eigenvalues in rising order, and as columns the eigenvectors of the ``wanted`` first.

    This is Cuppen's divide and conquer. If it fails, some eigenvalue is NaN.
    """
    (count, _, n), fields = bands.shape, _fields(bands)
    span = _SMALL_LEAF if n <= _SMALL_LEAF else _LEAF
    padded = max(1 << (n - 1).bit_length(), span)
    places = count * padded
    values = empty(bands, (count, padded), bands.dtype)
    vectors = empty(bands, (places // span, span, span), bands.dtype)
    _leaves(places, (bands, values, vectors), (count, n, padded), leaf=span, **fields)
    while span < padded:
        scratch = [empty(bands, (count, 6, padded), dtype) for dtype in (bands.dtype, INT32)]
        numbers, columns = (count, n, padded, span), wanted if 2 * span == padded else 2 * span
        mixes = empty(bands, (places // span, span, columns), bands.dtype)
        _deflate(places // (2 * span), (bands, values, vectors, *scratch), numbers, **fields)
        _find_roots(places, (bands, *scratch), numbers, **fields)
        _rank_roots(places, (bands, *scratch, values), numbers, **fields)
        _mix(places, (bands, *scratch, mixes), (*numbers, columns), **fields)
        span *= 2
        vectors = dense(matmul(vectors, mixes)).reshape(-1, span, columns)
    return values[:, :n], vectors[:, :n, :wanted]
