"""Blocked Cholesky factors and Gaussian elimination, for stacks of shape (count, n, n).

As in NumPy, the work and its results are in double precision, provided that the device has it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from clarion._compiler.primitives.kernels import FACTORS, arithmetic
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.schedule.gpu_source import bounded_waits
from clarion._compiler.schedule.gpu_tuning import power_of_two
from clarion._core import dtypes
from clarion._core.dtypes import INT32, UINT64, DType
from clarion._numpy.ndarray import Array
from clarion._numpy.routines.basics import dense, empty, working_dtype
from clarion._numpy.routines.moves import new_flag
from clarion._numpy.routines.products import matmul, subtract_product
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_routine = partial(Routine, FACTORS, is_partial=True)
_cholesky = _routine("cholesky", "matrix", "out", "n first width groups")
_pivot = _routine("pivot", "", "panel moves swaps", "n first width height")
_pivot_across_groups = _routine(
    "pivot_across_groups",
    "",
    "panel moves swaps rolls mail",
    "n first width height groups patience",
)
_pivot_if_absent = _routine(
    "pivot_if_absent", "rolls", "panel moves swaps", "n first width height groups"
)
_eliminate = _routine("eliminate", "panel moves", "matrix", "n first width height pitch groups")
_substitute = _routine("substitute", "", "matrix", "n first width pitch groups")
_substitute_one = _routine("substitute_one", "matrix", "out", "n first end width pitch columns")
_update = _routine(
    "update",
    "left",
    "matrix",
    "n width pitch groups height columns read written left_step row_step term_step",
)
_solve_small = _routine("solve_small", "matrix given", "out pivots swaps", "count columns")
_invert_small = _routine("invert_small", "matrix", "out flag", "count raised")
# A work-item has room in its registers for a matrix of up to this order.
MOST_HELD = 4
_NARROW_PANEL, _ROWS_PER_SOLVE, _BAND = 32, 512, 1024
# Up to so many elements, a complex update takes longer to record as a real product than to run.
_MOST_UPDATED = 1 << 21
# In bytes: half of what a GPU has, which leaves the rest for addresses and the work in hand.
_ITEM_REGISTERS, _GROUP_REGISTERS = 256, 128 << 10
# Small groups spread the columns beside a panel over many units. One group has a whole panel.
_COLUMNS_PER_GROUP, _SMALL_GROUP, _LARGEST_GROUP = 64, 32, 1024
# One group pivots a matrix of up to this order as fast as several do.
_MOST_FOR_ONE_GROUP = 1024
# A unit has the registers for two groups that pivot together. They number rows in 16 bits.
_GROUPS_PER_UNIT, _MOST_NUMBERED = 2, (1 << 16) - 1
# How often a group looks for the others before it leaves: for about a millisecond.
_PATIENCE = 2048


@cache
def _fields(dtype: DType, panel: int, element: str = "0", has_diagonal: int = 1) -> dict[str, Any]:
    return {
        "start": FACTORS.fill("panel", arithmetic=arithmetic(dtype), panel=panel),
        "load_triangle": FACTORS.fill("load_triangle", element=element),
        "key": FACTORS.fill("key", bits=c_type(dtypes.signed(dtypes.component(dtype)))),
        "forward": FACTORS.fill("forward", has_diagonal=has_diagonal),
    }


def _panel(x: Array) -> int:
    """The widest whose triangle fits in local memory, unless the matrices are small."""
    return 16 if x.shape[1] <= 16 else 64 if x.itemsize <= 8 else 32


def _group(x: Array, wanted: int) -> int:
    return min(wanted, target_for(FACTORS, x).group_size)


def _team(x: Array) -> int:
    """The group that has a whole matrix. Wider numbers need more registers for each work-item."""
    n, target = x.shape[1], target_for(FACTORS, x)
    usual = _group(x, _SMALL_GROUP if n <= 2 * _SMALL_GROUP else _LARGEST_GROUP)
    if n <= _LARGEST_GROUP:
        # A complex division is slow enough to repay the barriers of a larger group.
        return max(
            usual,
            target.largest_group_size // 2 * (x.dtype.kind == "c" and n > usual > _SMALL_GROUP),
        )
    return max(usual, target.largest_group_size * 4 // x.itemsize)


@within_group_limits
def cholesky(stack: Array) -> Array:
    """What is above the diagonal is zero. So is a pivot on it that was not positive."""
    matrix = stack.mT.astype(working_dtype(stack), "C")
    (count, n, _), panel = stack.shape, _panel(matrix)
    out = empty(stack, stack.shape, matrix.dtype)
    group = _group(stack, _SMALL_GROUP if n <= panel == 16 else _LARGEST_GROUP)
    out[...] = 0
    fields = _fields(matrix.dtype, panel, "CONJUGATE(matrix[corner + column * n + row])")
    for first in range(0, n if count else 0, panel):
        stop = min(first + panel, n)
        groups = max(-(-(n - stop) // group), 1)
        numbers = (n, first, stop - first, groups)
        _cholesky(count * groups * group, (matrix, out), numbers, group=group, **fields)
        # A band of rows takes each of its own panels' updates, and all earlier ones at once.
        start, end = (
            (0, stop + _BAND) if stop % _BAND == 0 else (first, stop - stop % _BAND + _BAND)
        )
        if stop < n:
            beside = out[:, start:stop, stop:]
            subtract_product(
                matrix[:, stop:end, stop:], beside[..., : end - stop].conj().mT, beside
            )
    return out.mT


@within_group_limits
def solve(matrix: Array, given: Array) -> tuple[Array, Array]:
    """The solutions, in any order in memory, and the pivots. ``given`` is (count, n, columns)."""
    count, n, columns = given.shape
    if matrix.size and n <= MOST_HELD:
        return _solved_in_registers(matrix, given)[:2]
    # Rows of whole vectors let the matrix products use aligned accesses.
    both = empty(matrix, (count, n, n + columns + -(n + columns) % 4), working_dtype(matrix, given))
    both[..., :n], both[..., n : n + columns], both[..., n + columns :] = matrix, given, 0
    _eliminate_in_place(both)
    return _substituted(both, columns), both.diagonal(0, 1, 2)


@within_group_limits
def pivots(matrix: Array) -> tuple[Array, Array]:
    """The diagonal of U, and how many rows were swapped."""
    if matrix.size and matrix.shape[1] <= MOST_HELD:
        return _solved_in_registers(matrix, matrix[..., :0])[1:]
    swaps = _eliminate_in_place(upper := matrix.astype(working_dtype(matrix), "C"))
    return upper.diagonal(0, 1, 2), swaps


def _solved_in_registers(matrix: Array, given: Array) -> tuple[Array, Array, Array]:
    """The solutions, the pivots and the number of swaps. Each column repeats the elimination."""
    (count, n, columns), dtype = given.shape, working_dtype(matrix, given)
    matrix, out = dense(matrix, dtype), empty(matrix, (count, n, max(columns, 1)), dtype)
    found = empty(matrix, (count, n), dtype), empty(matrix, (count,), INT32)
    _solve_small(
        count * max(columns, 1),
        (matrix, dense(given, dtype) if columns else matrix, out, *found),
        (count, columns),
        **_small_fields(dtype, n),
    )
    return out[..., :columns], *found


@within_group_limits
def small_inverses(matrix: Array) -> Array | None:
    """For matrices of an order up to MOST_HELD, in one kernel. Return None if one is singular."""
    dtype, n = working_dtype(matrix), matrix.shape[-1]
    out, (flag, raised) = empty(matrix, matrix.shape, dtype), new_flag(matrix)
    arrays, numbers = (dense(matrix, dtype), out, flag), (matrix.size // (n * n), raised)
    _invert_small(matrix.size // n, arrays, numbers, **_small_fields(dtype, n))
    return None if flag.item() == raised else out


@cache
def _small_fields(dtype: DType, order: int) -> dict[str, Any]:
    eliminate = FACTORS.fill("eliminate_small")
    return {"arithmetic": arithmetic(dtype), "order": order, "eliminate": eliminate}


def _eliminate_in_place(matrix: Array) -> Array:
    """Make the square part upper triangular, in place, and return how many rows were swapped.

    ``matrix`` is in C order, and may have more columns, which get the same operations on rows.
    What is left below the diagonal means nothing.
    """
    (count, n, pitch), size = matrix.shape, _pivoted_panel(matrix)
    swaps, moves = empty(matrix, (count, n), INT32), empty(matrix, (count, 2, size), INT32)
    group, pivot = _group(matrix, _COLUMNS_PER_GROUP), _pivoter(matrix, size, moves, swaps)
    fields = _fields(matrix.dtype, size, "panel[column * height + row]", has_diagonal=0)
    for first in range(0, n if count else 0, size):
        stop, groups = min(first + size, n), -(-(pitch - first) // group)
        panel = matrix[:, first:, first:stop].mT.copy()
        numbers = (n, first, stop - first, n - first)
        pivot(panel, numbers)
        beside = (*numbers, pitch, groups)
        _eliminate(count * groups * group, (panel, moves, matrix), beside, group=group, **fields)
        if stop < n:
            below = panel[:, :, stop - first :].mT
            _subtract(matrix, below, stop, first, stop, fields)
    return swaps.sum(-1)


def _pivoter(
    matrix: Array, size: int, moves: Array, swaps: Array
) -> Callable[[Array, tuple[int, ...]], None]:
    """A function that factors one panel: in a single group, or in several if they can meet."""
    (count, n, _), target, team = matrix.shape, target_for(FACTORS, matrix), _team(matrix)
    fields = _fields(matrix.dtype, size) | _strips(n, team, matrix.itemsize)
    arrays, group = (moves, swaps), size * matrix.itemsize // 4

    def in_one_group(panel: Array, numbers: tuple[int, ...]) -> None:
        _pivot(count * team, (panel, *arrays), numbers, group=team, **fields)

    is_large = count > 0 and n > _MOST_FOR_ONE_GROUP
    if not (is_large and target.has_global_fence and group <= target.group_size):
        return in_one_group
    room = _GROUPS_PER_UNIT * target.compute_units // count
    most = min(room, -(-n // group), _MOST_NUMBERED // group)
    if most < 2:
        return in_one_group
    rolls = empty(matrix, (count, n), INT32)
    mail = empty(matrix, (count, 2, most, group + 1), UINT64)
    rolls[...] = mail[...] = 0
    alone = FACTORS.fill("pivot", **fields)
    together: dict[str, Any] = _fields(matrix.dtype, size) | {"bounded_waits": bounded_waits()}

    def across_groups(panel: Array, numbers: tuple[int, ...]) -> None:
        if (groups := -(-panel.shape[2] // group)) > most:
            in_one_group(panel, numbers)
            return
        shared, items = (panel, *arrays, rolls, mail), count * groups * group
        _pivot_across_groups(items, shared, (*numbers, groups, _PATIENCE), group=group, **together)
        _pivot_if_absent(
            count * team, (rolls, panel, *arrays), (*numbers, groups), group=team, pivot=alone
        )

    return across_groups


def _subtract(
    matrix: Array, left: Array, top: int, first: int, column: int, fields: dict[str, Any]
) -> None:
    """From a column on, take ``left`` times the rows at ``first`` from those at ``top``."""
    (count, height, width), (_, n, pitch) = left.shape, matrix.shape
    if matrix.dtype.kind != "c" or count * height * (pitch - column) > _MOST_UPDATED:
        rows = matrix[:, top : top + height, column:]
        subtract_product(rows, left, matrix[:, first : first + width, column:])
        return
    group = _group(matrix, _COLUMNS_PER_GROUP)
    groups, starts = -(-(pitch - column) // group), (first * pitch + column, top * pitch + column)
    numbers = (n, width, pitch, groups, height, pitch - column, *starts)
    steps = [stride // left.itemsize for stride in left.strides]
    items = count * -(-height // 16) * groups * group
    _update(items, (left, matrix), (*numbers, *steps), group=group, **fields)


def _pivoted_panel(x: Array) -> int:
    """A wide panel saves launches. Its square must fit in local memory, with room to spare."""
    widest, room = _panel(x), x._storage.runtime.target.local_memory * 3 // 4
    fits = widest * widest * x.itemsize <= room
    return widest if fits and x.shape[1] > 2 * widest else min(widest, _NARROW_PANEL)


def _strips(n: int, team: int, itemsize: int) -> dict[str, Any]:
    """How much of a panel each work-item holds. What is too much for registers is not unrolled."""
    rows, room = power_of_two(-(-n // team)), min(_ITEM_REGISTERS, _GROUP_REGISTERS // team)
    strip = 8 if rows * 8 * itemsize <= room else 4
    unrolled = rows if rows * strip * itemsize <= room else 1
    return {
        "rows_each": rows,
        "strip": strip,
        "unrolled": unrolled,
        "catch_up": FACTORS.fill("catch_up", unrolled=unrolled),
        "finish_pivot_rows": FACTORS.fill("finish_pivot_rows"),
    }


def _substituted(matrix: Array, columns: int) -> Array:
    """Solve what elimination left, for so many of the columns after the square."""
    (count, n, pitch), panel = matrix.shape, _panel(matrix)
    if n > panel and 0 < count * columns <= matrix._storage.runtime.target.compute_units:
        return _substitute_few(matrix, columns)
    group = _group(matrix, _SMALL_GROUP if panel == 16 else _COLUMNS_PER_GROUP)
    groups = -(-(pitch - n) // group)
    fields = _fields(matrix.dtype, panel, "matrix[last - column - row * pitch]")
    for first in reversed(range(0, n if count and groups else 0, panel)):
        stop = min(first + panel, n)
        place = (n, first, stop - first, pitch, groups)
        _substitute(count * groups * group, (matrix,), place, group=group, **fields)
        if first:
            _subtract(matrix, matrix[:, :first, first:stop], 0, first, n, fields)
    return matrix[:, :, n : n + columns]


def _substitute_few(matrix: Array, columns: int) -> Array:
    """A group has each column, but only near the diagonal: the whole device does the rest."""
    (count, n, pitch), panel, team = matrix.shape, _panel(matrix), _team(matrix)
    out, fields = empty(matrix, (count, columns, n), matrix.dtype), _fields(matrix.dtype, panel)
    for first in reversed(range(0, n, _ROWS_PER_SOLVE)):
        end = min(first + _ROWS_PER_SOLVE, n)
        if end < n:
            rows = matrix[:, first:end]
            rows[:, :, n : n + columns] -= matmul(rows[:, :, end:n], out[:, :, end:].mT)
        numbers = (n, first, end, panel, pitch, columns)
        _substitute_one(count * columns * team, (matrix, out), numbers, group=team, **fields)
    return out.mT
