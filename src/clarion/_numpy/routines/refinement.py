"""Iterative refinement of ill-conditioned systems, for devices that have only float32.

A solution is corrected by solving for its residual. That gains accuracy only if the residual is
nearly exact, so it is made from products of short numbers, which float32 sums without rounding.
"""

from __future__ import annotations

from clarion._core.dtypes import FLOAT32, INT32
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import where
from clarion._numpy.routines import factors

# Pivots that differ by more than this factor are the sign of an ill-conditioned matrix.
_PIVOT_RATIO = 256
_MOST_STEPS = 12
_BITS, _EXPONENT_MASK = 24, 0x7F800000


def is_ill_conditioned(pivots: Array) -> Array:
    """For each matrix of a stack. A singular one counts."""
    sizes = abs(pivots)
    is_small = sizes < sizes.max(-1, keepdims=True, initial=0) / _PIVOT_RATIO
    return (is_small | (sizes == 0)).any(-1)


def refined(matrix: Array, given: Array, solution: Array) -> Array:
    """Correct each column of each solution for as long as its corrections shrink."""
    previous = size = _largest(solution, -2)
    for _ in range(_MOST_STEPS):
        correction, _pivots = factors.solve(matrix, _residual(matrix, given, solution))
        change = _largest(correction, -2)
        is_better = change < previous
        solution = where(is_better, solution + correction, solution)
        previous = where(is_better, change, 0)
        if not (previous > size * 2.0**-_BITS).any():
            break
    return solution


def _largest(x: Array, axis: int) -> Array:
    return abs(x).max(axis, keepdims=True)


def _residual(matrix: Array, given: Array, solution: Array) -> Array:
    """``given - matrix @ solution``, in nearly twice the precision of float32."""
    terms = matrix.shape[-1] * (2 if matrix.dtype.kind == "c" else 1)
    bits = (_BITS - (terms - 1).bit_length()) // 2
    (a0, a1, a2), (x0, x1, x2) = _slices(matrix, -1, bits), _slices(solution, -2, bits)
    # The first three products are exact, and the last is too small for its rounding to matter.
    total, lost = given, a0 @ x2 + a1 @ (x1 + x2) + a2 @ solution
    for product in (a0 @ x0, a0 @ x1, a1 @ x0):
        # Knuth's two-sum finds what the subtraction rounds away.
        difference = total - product
        taken = total - difference
        lost = lost + ((product - taken) - (total - (difference + taken)))
        total = difference
    result: Array = total - lost
    return result


def _slices(x: Array, axis: int, bits: int) -> tuple[Array, Array, Array]:
    """Three arrays whose sum is ``x``: its leading bits, its next bits, and the rest.

    Along the axis, each of the first two holds whole multiples of one power of two.
    """
    unit = (_largest(x, axis).view(INT32) & _EXPONENT_MASK).view(FLOAT32) * 2.0 ** (1 - bits)
    # A unit of zero, as for a row of zeros, would give NaN.
    unit = unit.clip(2.0**-100)
    high = (x / unit).round() * unit
    unit = unit * 2.0**-bits
    middle = ((x - high) / unit).round() * unit
    return high, middle, x - high - middle
