"""Householder's reflections on stacks of matrices: QR, and reductions to a tridiagonal problem.

A stack has the shape (count, lines, length): each line is a column of its matrix. It is in the
working dtype, is not empty, and is scaled so that its largest elements are near 1.
"""

from __future__ import annotations

from functools import cache, partial
from typing import Any, NamedTuple

from clarion._compiler.primitives.kernels import REFLECTIONS, arithmetic
from clarion._compiler.schedule.gpu_tuning import power_of_two
from clarion._core.dtypes import DType, component
from clarion._numpy.ndarray import Array
from clarion._numpy.routines.basics import dense, empty
from clarion._numpy.routines.products import matmul, subtract_product
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_routine = partial(Routine, REFLECTIONS, is_partial=True)
_PLACE = "lines length reflections first stop"
_reflect_in_registers = _routine(
    "reflect_in_registers", "", "matrix vectors taus", f"{_PLACE} groups"
)
_reflect_panel = _routine(
    "reflect_panel", "", "matrix vectors taus sums", f"{_PLACE} span groups step"
)
_condense = _routine("condense", "", "matrix vectors taus products bands", "n groups begin end")
_block_factor = _routine("block_factor", "gram taus", "out", "width")
_reflect_each = _routine(
    "reflect_each",
    "vectors taus",
    "matrix",
    "count lines length reflections matrix_step line_step is_adjoint",
)
_PANEL, _BLOCK = 32, 64
# Lines of up to this length are reflected one by one, and longer ones by matrix products.
_SHORT_LINE = 64
_SMALL_GROUP, _LARGEST_GROUP = 32, 1024
# One group takes all the steps of a matrix with so few lines left.
_LINES_FOR_ONE_GROUP = 64
# Of a panel, a work-item holds at most so many rows, and a strip so many bytes of each row.
_MOST_ROWS_HELD, _STRIP_BYTES = 16, 64
# The bytes of registers that a work-item can spare for a strip, on NVIDIA and elsewhere.
_ROOM = {True: 512, False: 256}
_LEAST_SPAN, _LINES_PER_GROUP = 1024, 8


class Reflections(NamedTuple):
    """For each matrix, the product of I - tau v v* over its vectors. The j-th has j zeros first."""

    vectors: Array
    taus: Array

    def part(self, which: slice, start: int = 0) -> Reflections:
        """Some of them, for the elements from ``start`` on."""
        return Reflections(self.vectors[:, which, start:], self.taus[:, which])

    def apply(self, lines: Array, is_diagonal: bool = False) -> Array:
        """Multiply each line by the product, in place. Diagonal lines need less of the work."""
        count, length = self.vectors.shape[1:]
        if length <= _SHORT_LINE:
            self._reflect(lines, is_adjoint=False)
            return lines
        for first in reversed(range(0, count, _BLOCK)):
            block = self.part(slice(first, first + _BLOCK), first)
            block._reflect(lines[:, first * is_diagonal :, first:], is_adjoint=False)
        return lines

    @within_group_limits
    def _reflect(self, lines: Array, is_adjoint: bool) -> None:
        (count, width, length), taus = self.vectors.shape, dense(self.taus)
        fields: dict[str, Any] = {"arithmetic": arithmetic(lines.dtype)}
        fields["group"] = min(_BLOCK, target_for(REFLECTIONS, lines).group_size)
        if length <= _SHORT_LINE:
            steps = [stride // lines.itemsize for stride in lines.strides[:2]]
            numbers = (*lines.shape, width, *steps, int(is_adjoint))
            arrays = dense(self.vectors), taus, lines
            _reflect_each(count * lines.shape[1], arrays, numbers, **fields)
            return
        conjugates = self.vectors.conj()
        gram = dense(matmul(conjugates, self.vectors.mT))
        factor = empty(lines, gram.shape, gram.dtype)
        items = count * width * fields["group"]
        _block_factor(items, (gram, taus, factor), (width,), most_width=_BLOCK, **fields)
        shares = matmul(matmul(lines, conjugates.mT), factor.conj().mT if is_adjoint else factor)
        subtract_product(lines, shares, self.vectors)


@cache
def _fields(dtype: DType) -> dict[str, Any]:
    shared = {name: REFLECTIONS.fill(name) for name in ("reflection", "group_sum")}
    return shared | {"start": REFLECTIONS.fill("start", arithmetic=arithmetic(dtype))}


def _blank(lines: Array, number: int) -> Reflections:
    count, _, length = lines.shape
    vectors = empty(lines, (count, number, length), lines.dtype)
    vectors[...] = 0
    return Reflections(vectors, empty(lines, (count, number), lines.dtype))


@within_group_limits
def triangulated(stack: Array, number: int) -> tuple[Reflections, Array]:
    """Q, of so many reflections, and the lines of Q* times the matrix, which begin with R."""
    (count, lines, length), target = stack.shape, target_for(REFLECTIONS, stack)
    matrix, found = stack.copy(), _blank(stack, number)
    group = min(target.group_size, _SMALL_GROUP if length <= _SHORT_LINE else _LARGEST_GROUP)
    widest = max(target.group_size, min(target.largest_group_size, _LARGEST_GROUP))
    fields = _fields(stack.dtype) | {"panel": _PANEL}
    for first in range(0, number, _PANEL):
        stop, rows = min(first + _PANEL, number), length - first
        place = (lines, length, number, first, stop)
        if (each := int(power_of_two(-(-rows // group)))) <= _MOST_ROWS_HELD:
            row_bytes = min(_STRIP_BYTES, _ROOM[target.has_warps] // each, 8 * stack.itemsize)
            strips = {"each": each, "strip": row_bytes // stack.itemsize, "group": group}
            _reflect_in_registers(count * group, (matrix, *found), (*place, 1), **fields, **strips)
        else:
            span = max(-(-rows // -(-2 * target.compute_units // count)), _LEAST_SPAN)
            groups = -(-rows // span)
            arrays = matrix, *found, empty(stack, (count, 2, groups + 1, _PANEL), stack.dtype)
            for step in range(stop - first + 1):
                numbers = (*place, span, groups, step)
                _reflect_panel(count * groups * widest, arrays, numbers, group=widest, **fields)
        if stop < lines:
            found.part(slice(first, stop), first)._reflect(matrix[:, stop:, first:], True)
    return found, matrix


@within_group_limits
def condensed(stack: Array, is_hermitian: bool) -> tuple[Reflections, Array]:
    """Reflections, and the bands of a real tridiagonal matrix T, as ``tridiagonal`` takes them.

    A Hermitian matrix is Q T Q*. Any other square one is Q B P', where Q has the even reflections,
    P the odd ones, and B is upper bidiagonal. T then has twice its order: zeros on the diagonal,
    and beside that the elements of B, row by row.
    """
    (count, n, _), target = stack.shape, target_for(REFLECTIONS, stack)
    per_line = 1 if is_hermitian else 2
    matrix, found = stack.copy(), _blank(stack, steps := per_line * n)
    products = empty(stack, (count, 2, n), stack.dtype)
    bands = empty(stack, (count, 2, steps), component(stack.dtype))
    group = min(target.group_size, _SMALL_GROUP if n <= _SMALL_GROUP // 2 else _LARGEST_GROUP)
    fields = _fields(stack.dtype) | {"is_hermitian": int(is_hermitian), "group": group}
    arrays, last = (matrix, *found, products, bands), per_line * max(n - _LINES_FOR_ONE_GROUP, 0)
    for step in range(last):
        groups = -(-(n - 1 - step // per_line) // _LINES_PER_GROUP)
        _condense(count * groups * group, arrays, (n, groups, step, step + 1), **fields)
    _condense(count * group, arrays, (n, 1, last, steps), **fields)
    return found, bands
