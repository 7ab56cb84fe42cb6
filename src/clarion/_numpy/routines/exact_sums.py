"""Adding floats at many places at once on a GPU, with the same result at every run.

Each sum is held as a long integer, to which atomic additions give the same value in any order. It
is exact, and is rounded once.
"""

from __future__ import annotations

import math

import numpy as np

from clarion._compiler.primitives.kernels import MOVES
from clarion._core.dtypes import FLOAT32, FLOAT64, INT64
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import ufunc, where
from clarion._numpy.routines.basics import empty
from clarion._runtime.primitives import Routine, within_group_limits

_add_reals = Routine(
    MOVES, "add_reals", "values places target is_bad", "sums", "count span unit width", True
)
_round_sums = Routine(MOVES, "round_sums", "sums", "target", "span unit width pairs")
# Fewer floats are sorted by place, which needs no wait and adds them in NumPy's order.
_LEAST_TERMS = 1 << 18
# Of the words that hold one sum. With more, a sort takes less memory.
_MOST_PAIRS = 3
# A work-item loads so many terms before it adds any, which hides the memory's latency.
_TERMS_PER_ITEM = 4


def suits(target: Array, count: int) -> bool:
    """Whether so many values can be added to the target in this way, and it pays."""
    return (
        count >= max(_LEAST_TERMS, target.size)
        and target.dtype in (FLOAT32, FLOAT64)
        and target.flags.forc
        and target._storage.runtime.target.schedule == "gpu"
        and target.device.capabilities.int64_atomics
    )


class Terms:
    """Dense values for a target. Making this starts the search for the range of their sizes."""

    def __init__(self, target: Array, values: Array) -> None:
        self._target, self._values = target, values
        self._ends = empty(target, (2, 2), target.dtype)
        # An integer has no -0.0, so that counts as not finite in the target.
        is_minus_zero = (target == 0) & ufunc("signbit", target)
        for row, x in zip(self._ends, (values, where(is_minus_zero, math.inf, target))):
            row[0], row[1] = where(x == 0, math.inf, abs(x)).min(), abs(x).max()
        self._ends._storage.start()

    @within_group_limits
    def add(self, places: Array, is_bad: Array | None = None) -> bool:
        """Add each value at its place, or none of them if the 0-d flag ``is_bad`` is set.

        Return False, with nothing written, if a term is not finite or their sizes are far apart,
        or the sums would take too much memory.
        """
        target, count, ends = self._target, self._values.size, self._ends.get()
        smallest, largest = float(ends[:, 0].min()), float(ends[:, 1].max())
        if not 0 < largest < math.inf:
            return False
        # A word has room for the carries of all terms, and for a sign.
        limits, width, span = np.finfo(target.dtype), 62 - count.bit_length(), target.size
        top, bottom = math.frexp(largest)[1], math.frexp(smallest)[1] - limits.nmant - 1
        pairs = -((bottom - top) // (2 * width))
        if pairs > _MOST_PAIRS or target._storage.runtime.pool.is_large(16 * pairs * span):
            return False
        sums, unit = empty(target, (pairs, span, 2), INT64), top - 2 * pairs * width
        sums[...] = 0
        _add_reals(
            2 * -(-(count + span) // _TERMS_PER_ITEM),
            (self._values, places, target, places if is_bad is None else is_bad, sums),
            (count, span, unit, width),
            extension="cl_khr_int64_base_atomics",
            is_refused="false" if is_bad is None else "*is_bad",
            pairs=pairs,
            each=_TERMS_PER_ITEM,
            as_bits="as_uint" if target.dtype is FLOAT32 else "as_ulong",
            fraction_bits=limits.nmant,
            bias=limits.maxexp - 1,
        )
        _round_sums(span, (sums, target), (span, unit, width, pairs))
        return True
