"""B-splines: the coefficients of one that passes through an image, and its value at any point."""

import math
import operator
from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import INT64
from clarion._numpy.array import Array
from clarion._numpy.recording import positions, ufunc, where
from clarion._numpy.routines import moves
from clarion._numpy.routines.basics import dense
from clarion._scipy.ndimage.arguments import Output, as_image, bordered, pad_mode, working_dtype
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
    return (weights + weights[::-1]) / 2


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


def interpolated(
    x: Array, points: dict[int, Array], order: int, mode: str, cval: Any, prefilter: bool
) -> Array:
    """The spline's values at points, which have a coordinate for each axis of ``points``.

    Along any other axis of ``x``, the points and the result have the same axis.
    """
    border, margin = pad_mode(mode), order + 2

    def widths(width: int) -> list[tuple[int, int]]:
        return [(width * (axis in points),) * 2 for axis in range(x.ndim)]

    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            x = bordered(x, widths(_BORDER), border, x.dtype.type(cval) if border != "edge" else 0)
            points = {axis: at + _BORDER for axis, at in points.items()}
        x = _coefficients(x, order, list(points), np.float64, mode)
    border = "reflect" if mode in ("constant", "wrap") else border
    # With a margin, all of a point's coefficients are at fixed steps from the first.
    padded, dtype = dense(bordered(x, widths(margin), border, cval)), working_dtype(x)
    steps = [stride // padded.itemsize for stride in padded.strides]
    corner: Any = 0
    is_inside: Any = True
    weights = {}
    for axis, extent in enumerate(x.shape):
        if axis not in points:
            lines = positions(x, extent).reshape(extent, *[1] * (x.ndim - 1 - axis))
            corner = corner + lines * steps[axis]
            continue
        at = _folded_back(points[axis], extent, mode)
        is_inside = is_inside & ((at >= 0) & (at <= extent - 1) if mode == "constant" else at == at)
        reach = order // 2 + 1 if mode in ("grid-constant", "nearest") else 1
        at = ufunc("minimum", where(at > -reach, at, -reach), extent - 1 + reach)
        at = at if order % 2 else at + 0.5
        piece = ufunc("floor", at)
        corner = corner + (piece.astype(INT64) + (margin - order // 2)) * steps[axis]
        weights[steps[axis]] = _weights(at - piece, order) if order else []

    def coefficient(offset: int) -> Array:
        return moves.gather(moves.at_places(padded.ravel()[offset:], corner)).astype(
            dtype, copy=False
        )

    def nested(offset: int, rest: list[tuple[int, list[Array]]]) -> Array:
        if not rest:
            return coefficient(offset)
        (step, factors), *inner = rest
        return reduce(
            operator.add, (nested(offset + k * step, inner) * w for k, w in enumerate(factors))
        )

    if order == 1:
        # In SciPy's order, since a result that is rounded to an integer is often a tie.
        choices = product(*([(0, low), (step, high)] for step, (low, high) in weights.items()))
        parts = (zip(*each) for each in choices)
        terms = (reduce(operator.mul, factors, coefficient(sum(at))) for at, factors in parts)
        values = folded(operator.add, terms)
    else:
        values = nested(0, list(weights.items()) if order else [])
    return where(is_inside, values, dtype.type(cval))
