"""Blocked Cholesky factors and Gaussian elimination, for stacks of shape (count, n, n)."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Any

from clarion._array.routines.basics import empty, positions
from clarion._array.routines.products import matmul
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.dtypes import INT32, DType
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

_FILE = Templates(__package__, "factors.cl")
_routine = partial(Routine, _FILE, is_partial=True)
_cholesky = _routine("cholesky", "matrix", "out", "n first width groups")
_pivot = _routine("pivot", "matrix", "panel origins swaps", "n first width height pitch")
_eliminate = _routine(
    "eliminate", "panel origins swaps", "matrix", "n first width height pitch groups"
)
_substitute = _routine("substitute", "", "matrix", "n first width pitch groups")
_substitute_one = _routine("substitute_one", "matrix", "out", "n width pitch columns")
_PIVOTED_PANEL = 32
# Small groups spread the columns beside a panel over many units. One group has a whole panel.
_COLUMNS_PER_GROUP, _SMALL_GROUP, _LARGEST_GROUP = 64, 32, 1024


@cache
def _fields(dtype: DType, panel: int, element: str = "0", has_diagonal: int = 1) -> dict[str, Any]:
    real, is_complex = dtypes.component(dtype), int(dtype.kind == "c")
    types = {"real": c_type(real), "number": c_type(real, 1 + is_complex)}
    return {
        "arithmetic": _FILE.fill("arithmetic", is_complex=is_complex, panel=panel, **types),
        "load_triangle": _FILE.fill("load_triangle", element=element),
        "upper_word": "as_int(largest)" if real.itemsize == 4 else "(int)(as_long(largest) >> 32)",
        "forward": _FILE.fill("forward", has_diagonal=has_diagonal),
    }


def _panel(x: Array) -> int:
    """The widest whose triangle fits in local memory, unless the matrices are small."""
    return 16 if x.shape[1] <= 16 else 64 if x.itemsize <= 8 else 32


def _group(x: Array, wanted: int) -> int:
    return min(wanted, x._storage.runtime.target.group_size)


def _team(x: Array) -> int:
    """The group that has a whole matrix. Wider numbers need more registers for each work-item."""
    n, largest = x.shape[1], x._storage.runtime.target.largest_group_size
    usual = _group(x, _SMALL_GROUP if n <= 2 * _SMALL_GROUP else _LARGEST_GROUP)
    return max(usual, largest * 4 // x.itemsize) if n > _LARGEST_GROUP else usual


def cholesky(stack: Array) -> Array:
    """What is above the diagonal is zero."""
    (count, n, _), panel = stack.shape, _panel(stack)
    matrix, out = stack.mT.copy(), empty(stack, stack.shape, stack.dtype)
    group = _group(stack, _SMALL_GROUP if n <= panel == 16 else _LARGEST_GROUP)
    out[...] = 0
    fields = _fields(stack.dtype, panel, "CONJUGATE(matrix[corner + column * n + row])")
    for first in range(0, n if count else 0, panel):
        stop = min(first + panel, n)
        groups = max(-(-(n - stop) // group), 1)
        numbers = (n, first, stop - first, groups)
        _cholesky(count * groups * group, (matrix, out), numbers, group=group, **fields)
        if stop < n:
            beside = out[:, first:stop, stop:]
            matrix[:, stop:, stop:] -= matmul(beside.conj().mT, beside)
    return out.mT


def eliminate(matrix: Array) -> Array:
    """Make the square part upper triangular, in place, and return how many rows were swapped.

    ``matrix`` is in C order, and may have more columns, which get the same operations on rows.
    What is left below the diagonal means nothing.
    """
    (count, n, pitch), size = matrix.shape, _panel(matrix)
    # A wide panel saves launches, but of wider numbers it would not fit in registers.
    if n <= _LARGEST_GROUP or matrix.itemsize > 4:
        size = min(size, _PIVOTED_PANEL)
    swaps, origins = empty(matrix, (count, n), INT32), empty(matrix, (count * n,), INT32)
    group, team = _group(matrix, _COLUMNS_PER_GROUP), _team(matrix)
    fields = _fields(matrix.dtype, size, "panel[column * height + row]", has_diagonal=0)
    for first in range(0, n if count else 0, size):
        stop, groups = min(first + size, n), -(-(pitch - first) // group)
        panel = empty(matrix, (count, stop - first, n - first), matrix.dtype)
        arrays, numbers = (panel, origins, swaps), (n, first, stop - first, n - first, pitch)
        _pivot(count * team, (matrix, *arrays), numbers, group=team, **fields)
        numbers_beside = (*numbers, groups)
        _eliminate(count * groups * group, (*arrays, matrix), numbers_beside, group=group, **fields)
        if stop < n:
            below = panel[:, :, stop - first :].mT
            matrix[:, stop:, stop:] -= matmul(below, matrix[:, first:stop, stop:])
    return (swaps != positions(matrix, n) % size).sum(-1)


def substitute(matrix: Array, columns: int) -> Array:
    """Solve what :func:`eliminate` left, for so many of the columns after the square."""
    (count, n, pitch), panel = matrix.shape, _panel(matrix)
    if n > panel and 0 < count * columns <= matrix._storage.runtime.target.compute_units:
        out, team = empty(matrix, (count, columns, n), matrix.dtype), _team(matrix)
        fields = _fields(matrix.dtype, panel)
        numbers = (n, panel, pitch, columns)
        _substitute_one(count * columns * team, (matrix, out), numbers, group=team, **fields)
        return out.mT.copy()
    group = _group(matrix, _SMALL_GROUP if panel == 16 else _LARGEST_GROUP)
    groups = -(-(pitch - n) // group)
    fields = _fields(matrix.dtype, panel, "matrix[last - column - row * pitch]")
    for first in reversed(range(0, n if count and groups else 0, panel)):
        stop = min(first + panel, n)
        place = (n, first, stop - first, pitch, groups)
        _substitute(count * groups * group, (matrix,), place, group=group, **fields)
        if first:
            matrix[:, :first, n:] -= matmul(
                matrix[:, :first, first:stop], matrix[:, first:stop, n:]
            )
    return matrix[:, :, n : n + columns].copy()
