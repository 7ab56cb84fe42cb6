"""Combining each element with its neighbours, as plain array code on shifted views.

So a filter is a stencil like any other, and fuses with the work that reads its result.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.layout import Shape
from clarion._numpy.copies import as_dtype
from clarion._numpy.creation import asarray, zeros
from clarion._numpy.execution import compute
from clarion._numpy.joining import padded
from clarion._numpy.ndarray import Array
from clarion._numpy.splitting import sliding_window_view

# A longer series is launched in parts, which all have one kernel.
_TERMS_AT_ONCE = 16
# On fewer elements, recording a term takes the host longer than the device takes to compute it.
LARGE = 1 << 14


def extended(x: Array, widths: Sequence[tuple[int, int]], mode: str, fill: Any = 0) -> Array:
    """``mode`` is one of NumPy's ``pad``. The dtype of ``x`` can hold ``fill``."""
    if not any(map(any, widths)):
        return x
    result = padded(x, widths, mode, [(fill, fill)] * x.ndim)
    # Read in place, its border would be cut into a part for each shift, each with a kernel.
    if result.size >= LARGE:
        compute(result)
    return result


class Neighbours:
    """For each place in a window, the view that has that neighbour of every element."""

    def __init__(self, padded: Array, window: Shape) -> None:
        self.padded, self.window = padded, window
        self.shape = tuple(n - k + 1 for n, k in zip(padded.shape, window, strict=True))

    def at(self, place: Sequence[int]) -> Array:
        view: Array = self.padded[(*(slice(k, k + n) for k, n in zip(place, self.shape)), ...)]
        return view

    def __iter__(self) -> Iterator[Array]:
        """In C's order of the window."""
        cuts = [[slice(k, k + n) for k in range(size)] for size, n in zip(self.window, self.shape)]
        return map(self.padded.__getitem__, itertools.product(*cuts, [...]))

    def within(self, footprint: NDArray[np.bool]) -> Iterator[Array]:
        return itertools.compress(self, footprint.ravel().tolist())

    def weighted_sum(self, weights: NDArray[Any], footprint: NDArray[np.bool]) -> Array:
        """In the dtype of the weights, and in C's order of the window unless that is inexact."""
        dtype, device = weights.dtype, self.padded.device
        if not footprint.any():
            return zeros(self.shape, dtype, device=device)
        if weights.size > 4 * _TERMS_AT_ONCE and np.prod(self.shape) < weights.size:
            terms = sliding_window_view(self.padded, self.window) * asarray(weights, device=device)
            axes = tuple(range(weights.ndim, terms.ndim))
            total: Array = terms.sum(axes, dtype, where=asarray(footprint, device=device))
            return total
        pairs = zip(self.within(footprint), weights[footprint])
        return folded(Array.__add__, (as_dtype(x, dtype) * weight for x, weight in pairs))


def folded(combine: Callable[[Array, Array], Array], terms: Iterable[Array]) -> Array:
    """Combine them from the left."""
    result = next(terms := iter(terms))
    for count, term in enumerate(terms, 1):
        result = combine(result, term)
        del term
        if count % _TERMS_AT_ONCE == 0 and result.size >= LARGE:
            compute(result)
    return result
