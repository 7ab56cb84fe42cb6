"""Blocked LU and Cholesky factors, and triangular solves, of stacks of shape (count, n, n)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clarion._array.routines.basics import empty, positions
from clarion._array.routines.products import matmul
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.dtypes import INT64
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

_FILE = Templates(__package__, "factors.cl")
_lu = Routine(_FILE, "lu", "", "matrix rows", "n first stop")
_cholesky = Routine(_FILE, "cholesky", "", "matrix", "n first stop")
_substitute = Routine(
    _FILE,
    "substitute",
    "triangle",
    "x",
    "count n columns has_unit_diagonal "
    "triangle_batch triangle_row triangle_column x_batch x_row x_column",
)
_PANEL = 32


def _fields(x: Array) -> dict[str, Any]:
    arithmetic = _FILE.fill("arithmetic", is_complex=int(x.dtype.kind == "c"))
    return {"arithmetic": arithmetic, "real": c_type(dtypes.component(x.dtype))}


def _panels(n: int) -> list[tuple[int, int]]:
    return [(first, min(first + _PANEL, n)) for first in range(0, n, _PANEL)]


def _items(stack: Array) -> int:
    return len(stack) * stack._storage.runtime.target.group_size


def lu(stack: Array) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, the row that each of their rows was, and the count of swaps."""
    n, matrix = stack.shape[-1], stack.copy()
    rows = empty(stack, (len(stack), n + 1), INT64)
    rows[...] = positions(stack, n + 1) % max(n, 1)
    for first, stop in _panels(n) if stack.size else ():
        _lu(_items(stack), (matrix, rows), (n, first, stop), **_fields(stack))
        if stop < n:
            right = matrix[:, first:stop, stop:]
            solve_lower(matrix[:, first:stop, first:stop], right, has_unit_diagonal=True)
            matrix[:, stop:, stop:] -= matmul(matrix[:, stop:, first:stop], right)
    return matrix, rows[:, :n], rows[:, n]


def cholesky(stack: Array) -> Array:
    """What is above the diagonal means nothing."""
    n, matrix = stack.shape[-1], stack.copy()
    for first, stop in _panels(n) if stack.size else ():
        _cholesky(_items(stack), (matrix,), (n, first, stop), **_fields(stack))
        if stop < n:
            below = matrix[:, stop:, first:stop]
            matrix[:, stop:, stop:] -= matmul(below, below.conj().mT)
    return matrix


def solve_lower(triangle: Array, x: Array, has_unit_diagonal: bool) -> None:
    """In place."""
    count, n, columns = x.shape
    for first, stop in _panels(n) if x.size else ():
        corner, part = triangle[:, first:stop, first:stop], x[:, first:stop]
        steps = [stride // x.itemsize for stride in (*corner.strides, *part.strides)]
        numbers = (count * columns, stop - first, columns, has_unit_diagonal, *steps)
        _substitute(count * columns, (corner, part), numbers, **_fields(x))
        if stop < n:
            x[:, stop:] -= matmul(triangle[:, stop:, first:stop], part)
