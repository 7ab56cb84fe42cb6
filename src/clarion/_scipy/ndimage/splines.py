"""B-splines: the coefficients of one that passes through an image, and its value at any point."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import INT64
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import ufunc, where
from clarion._numpy.routines import moves
from clarion._numpy.routines.basics import dense, working_dtype
from clarion._scipy.ndimage.arguments import (
    Output,
    as_image,
    bordered,
    in_dtype,
    pad_mode,
    positions_along,
)
from clarion._scipy.ndimage.filters import Pass, in_passes, line_pass
from clarion._scipy.stencils import folded

# The coefficients of an image that is extended in these ways are extended in the same way.
_PERIODIC = {"reflect": "reflect", "grid-mirror": "reflect", "grid-wrap": "wrap"}
# For the modes that have no such symmetry, SciPy filters an image with this much of its border.
_BORDER = 12


def check_order(order: int, least: int = 0) -> None:
    if not least <= operator.index(order) <= 5:
        raise RuntimeError(f"the order of a spline is from {least} to 5, not {order}")


def _weights(t: Any, order: int) -> list[Any]:
    """Of the ``order + 1`` coefficients, at a point that is ``t`` into its piece of the spline."""
    if order == 1:
        return [first := 1 - t, 1 - first]
    if order == 3:
        u = 1 - t
        tails, squares = [u * u * u * (1 / 6), t * t * t * (1 / 6)], [t * t, u * u]
        inner = [square * (x * 0.5 - 1) + 2 / 3 for square, x in zip(squares, (t, u))]
        return [tails[0], *inner, tails[1]]
    weights = [1.0]
    for n in range(1, order + 1):
        pairs = enumerate(zip([0.0, *weights], [*weights, 0.0]))
        weights = [((t + (n - k)) * a + ((k + 1) - t) * b) / n for k, (a, b) in pairs]
    return weights


@cache
def _inverse_filter(order: int) -> NDArray[Any]:
    """The weights that undo the spline's smoothing, for as far as they are above a rounding.

    A sum of neighbours has no chain from one element to the next, as the recursive form has.
    """
    samples = np.trim_zeros(np.array(_weights(0.0 if order % 2 else 0.5, order)))
    poles = [z.real for z in np.roots(samples) if abs(z) < 1]
    reach = math.ceil(math.log(2**-53) / math.log(max(map(abs, poles))))
    distances = abs(np.arange(-reach, reach + 1))
    factors = [(1 - z) / (1 + z) * z**distances for z in poles]
    weights: NDArray[Any] = reduce(lambda a, b: np.convolve(a, b, "same"), factors)
    return np.asarray((weights + weights[::-1]) / 2)


def _prefilter(x: Array, order: int, axis: int, mode: str) -> Pass:
    pad_mode(mode)
    border = _PERIODIC.get(mode, "reflect" if mode == "nearest" else "mirror")
    return line_pass(_inverse_filter(order), x, axis, border, 0.0)


def _coefficients(x: Array, order: int, axes: Sequence[int], output: Any, mode: str) -> Array:
    is_default = output is np.float64
    out = Output(working_dtype(x)) if is_default else Output.of(output, x)
    passes = [_prefilter(x, order, axis, mode) for axis in axes if order > 1]
    return out.take(in_passes(x, passes, out.dtype), x)


def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients of the splines that pass through the lines along an axis."""
    check_order(order)
    return _coefficients(as_image(input), order, [axis], output, mode)


def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients of the spline that passes through an image."""
    check_order(order, least=2)
    return _coefficients(x := as_image(input), order, range(x.ndim), output, mode)


def _folded_back(at: Array, extent: int, mode: str) -> Array:
    """Where a coordinate outside the image finds its value: less than a step from the image."""
    last = extent - 1
    if mode in ("constant", "grid-constant", "nearest"):
        return at
    if not last:
        return at * 0
    if mode == "grid-wrap":
        return at - extent * ufunc("floor", at / extent)
    if mode == "wrap":
        below, above = at + last * (ufunc("trunc", -at / last) + 1), at % last
        return where(at < 0, below, where(at > last, above, at))
    if mode == "mirror":
        turned = abs(at) % (2 * last)
        is_beyond = where(at < 0, turned > last, turned >= extent)
        return where(is_beyond, 2 * last - turned, turned)
    turned = abs(at) % (2 * extent)
    below = where(turned > extent, 2 * extent - turned, turned - 1)
    return where(at < 0, below, where(turned >= extent, 2 * extent - turned - 1, turned))


def _nested_sum(
    coefficient: Callable[[int], Array], offset: int, axes: list[tuple[int, list[Array]]]
) -> Array:
    """Each axis has its step in the coefficients, and its weights."""
    if not axes:
        return coefficient(offset)
    (step, weights), *inner = axes
    terms = (_nested_sum(coefficient, offset + k * step, inner) * w for k, w in enumerate(weights))
    total: Array = reduce(operator.add, terms)
    return total


def _flat_sum(
    coefficient: Callable[[int], Array], offset: int, axes: list[tuple[int, list[Array]]]
) -> Array:
    """The same in SciPy's order, since rounding a linear result to an integer often meets a tie."""
    choices = product(*([(k * step, w) for k, w in enumerate(weights)] for step, weights in axes))
    parts = (zip(*each) for each in choices)
    terms = (reduce(operator.mul, factors, coefficient(offset + sum(at))) for at, factors in parts)
    return folded(operator.add, terms)


class Spline:
    """The spline of an image along some of its axes. Along the others, lines are kept apart."""

    def __init__(
        self, x: Array, axes: Sequence[int], order: int, mode: str, cval: Any, prefilter: bool
    ) -> None:
        self._order, self._mode, self._cval, self._shift = order, mode, cval, 0
        border, self._margin = pad_mode(mode), order + 2

        def widths(width: int) -> list[tuple[int, int]]:
            return [(width * (axis in axes),) * 2 for axis in range(x.ndim)]

        if prefilter and order > 1:
            if mode in ("nearest", "grid-constant"):
                x, self._shift = (
                    bordered(x, widths(_BORDER), border, in_dtype(cval, x.dtype)),
                    _BORDER,
                )
            x = _coefficients(x, order, axes, np.float64, mode)
        border = "reflect" if mode in ("constant", "wrap") else border
        self._shape, self._dtype = x.shape, working_dtype(x)
        # With a margin, all of a point's coefficients are at fixed steps from the first.
        self._padded = dense(bordered(x, widths(self._margin), border, cval))

    def at(self, points: dict[int, Array]) -> Array:
        """The points have a coordinate for each of its axes."""
        corner: Any = 0
        is_inside: Any = True
        weights, order, mode = [], self._order, self._mode
        for axis, (extent, stride) in enumerate(zip(self._shape, self._padded.strides)):
            step = stride // self._padded.itemsize
            if axis not in points:
                corner = corner + positions_along(self._padded, self._shape, axis) * step
                continue
            at = _folded_back(
                points[axis] + self._shift if self._shift else points[axis], extent, mode
            )
            is_inside = is_inside & (
                (at >= 0) & (at <= extent - 1) if mode == "constant" else at == at
            )
            # This also keeps a NaN or an infinity from reading outside the array.
            reach = order // 2 + 1 if mode in ("grid-constant", "nearest") else 1
            at = ufunc("minimum", where(at > -reach, at, -reach), extent - 1 + reach)
            piece = ufunc("floor", at := at if order % 2 else at + 0.5)
            corner = corner + (piece.astype(INT64) + (self._margin - order // 2)) * step
            weights += [(step, _weights(at - piece, order))] if order else []
        add_up = _flat_sum if order == 1 else _nested_sum
        values = add_up(partial(self._coefficient, corner), 0, weights)
        return where(is_inside, values, self._dtype.type(self._cval))

    def _coefficient(self, corner: Array, offset: int) -> Array:
        chosen = moves.at_places(self._padded.ravel()[offset:], corner)
        return moves.gather(chosen).astype(self._dtype, copy=False)
