"""Everyday numerical tools: derivatives, interpolation and small formulas."""

import math
from typing import Any

import numpy as np

from clarion._core.dtypes import BOOL, FLOAT64
from clarion._core.errors import Unsupported
from clarion._core.layout import Axes
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import SINCE_NUMPY_2_6, as_axes, as_axis, on_axis, promoted
from clarion._numpy.creation import as_arrays, asarray, chosen_dtype, empty_like, inexact
from clarion._numpy.joining import diff
from clarion._numpy.manipulation import moveaxis
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import linspace
from clarion._numpy.sorting import searchsorted


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
) -> Array:
    """Powers of ``base`` whose exponents are evenly spaced."""
    if np.ndim(base):
        raise Unsupported("logspace takes one base on the device")
    result = ew.power(base, linspace(start, stop, num, endpoint))
    return result if dtype is None else result.astype(dtype)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None
) -> Array:
    """Numbers from ``start`` to ``stop``, each the same multiple of the one before."""
    ends = [x for x in (start, stop) if not np.ndim(x) and not np.iscomplexobj(x)]
    if len(ends) < 2 or (dtype is not None and np.dtype(dtype).kind != "f"):
        raise Unsupported("geomspace gives floats between two real numbers on the device")
    first, last = map(float, ends)
    if not (first and last):
        raise ValueError("Geometric sequence cannot include zero")
    if not 0 < (last := last * (sign := math.copysign(1, first))) < math.inf > abs(first):
        raise Unsupported("geomspace takes finite ends of one sign on the device")
    result = logspace(math.log10(abs(first)), math.log10(last), num, endpoint)
    result[len(result) - bool(endpoint) :], result[:1] = last, abs(first)
    return (result * sign).astype(result.dtype if dtype is None else dtype, copy=False)


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, by central differences.

    ``varargs`` gives each axis a spacing, or a vector of coordinates.
    """
    x = asarray(f)
    if x.dtype is BOOL:
        # Only NumPy's formula of second order for uneven coordinates does not subtract.
        is_possible = edge_order != 1 and any(map(np.ndim, varargs))
        raise (Unsupported if is_possible else TypeError)("gradient takes numbers, not bool")
    x, axes = x.astype(inexact(x), copy=False), as_axes(axis, x.ndim)
    if len(varargs) not in (0, len(axes)) and (len(varargs) > 1 or np.ndim(varargs[0])):
        raise TypeError(f"gradient was given {len(varargs)} spacings for {len(axes)} axes")
    results = []
    for each, step in zip(axes, [*varargs, *[varargs[0] if varargs else 1.0] * len(axes)]):
        if edge_order > 2 or x.shape[each] <= edge_order:
            raise ValueError(
                f"shape {x.shape} has no gradient of edge_order {edge_order} along axis {each}"
            )
        results.append(empty_like(x))
        y, out = moveaxis(x, each, 0), moveaxis(results[-1], each, 0)
        if np.ndim(step):
            out[1:-1], out[0], out[-1] = _slopes_at(y, asarray(step, device=x.device), edge_order)
        else:
            out[1:-1], out[0], out[-1] = _even_slopes(y, step, edge_order)
    return results[0] if len(results) == 1 else tuple(results)


def _even_slopes(y: Array, step: Any, edge_order: int) -> list[Array]:
    """The slopes for even spacing: at the inner points, at the first point and at the last."""
    inner = (y[2:] - y[:-2]) / (2.0 * step)
    if edge_order == 1:
        return [inner, (y[1] - y[0]) / step, (y[-1] - y[-2]) / step]
    first = -1.5 / step * y[0] + 2.0 / step * y[1] + -0.5 / step * y[2]
    return [inner, first, 0.5 / step * y[-3] + -2.0 / step * y[-2] + 1.5 / step * y[-1]]


def _slopes_at(y: Array, places: Array, edge_order: int) -> list[Array]:
    """The slopes for uneven spacing, from parabolas through three points, in NumPy's arithmetic."""
    if places.shape != y.shape[:1]:
        raise ValueError(f"coordinates of shape {places.shape} do not suit {len(y)} points")
    widths = diff(places.astype(inexact(places)))
    left, right = (each[(..., *[None] * (y.ndim - 1))] for each in (widths[:-1], widths[1:]))
    span = left + right
    divisors = left * span, left * right, right * span

    def weighted(part: Any, *numerators: Array) -> Array:
        neighbours = y[:-2], y[1:-1], y[2:]
        a, b, c = ((n / d)[part] * v[part] for n, d, v in zip(numerators, divisors, neighbours))
        return a + b + c

    if edge_order == 1:
        first, last = (y[1] - y[0]) / widths[0], (y[-1] - y[-2]) / widths[-1]
    else:
        first = weighted(0, -(2.0 * left + right), span, -left)
        last = weighted(-1, right, -span, 2.0 * right + left)
    uneven = weighted(..., -right, right - left, left), first, last
    # With even spacing, a point's own value is not used for its slope, even if it is NaN.
    is_even, even = (widths == widths[0]).all(), _even_slopes(y, widths[0], edge_order)
    return [ew.where(is_even, *pair) for pair in zip(even, uneven)]


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    """Remove the jumps between neighbouring angles, by adding multiples of ``period``."""
    angles = asarray(p)
    dtype = promoted(angles._storage.runtime, angles.dtype, getattr(period, "dtype", period))
    if dtype.kind != "f":
        raise Unsupported(f"unwrap computes in floats on the device, not in {dtype}")
    # Before 2.6, the differences of integers wrap.
    steps = diff(angles.astype(dtype, copy=False) if SINCE_NUMPY_2_6 else angles, axis=axis)
    half = period / 2
    least = (steps + half) % period - half
    least = ew.where((least == -half) & (steps > 0), half, least)
    jumps = ew.where(abs(steps) < (half if discont is None else discont), 0, least - steps)
    result = angles.astype(dtype)
    moveaxis(result, axis, 0)[1:] += moveaxis(jumps, axis, 0).cumsum(0)
    return result


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoidal rule."""
    heights = asarray(y)
    own = as_axis(axis, heights.ndim)
    if x is not None:
        places = asarray(x, device=heights.device)
        dx = (
            diff(places)[(..., *[None] * (heights.ndim - 1 - own))]
            if places.ndim == 1
            else diff(places, axis=axis)
        )
    later, earlier = (heights[on_axis(own, x)] for x in (slice(1, None), slice(-1)))
    return (ew.multiply(later + earlier, dx) / 2.0).sum(axis)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Array:
    """Interpolate linearly at ``x`` between points with ascending ``xp`` and the values ``fp``."""
    wanted, places, values = as_arrays(x, xp, fp)
    if not (wanted.size or places.size):
        raise Unsupported("whether interp may have no points at all depends on NumPy's version")
    if places.ndim != 1 or places.shape != values.shape or not places.size:
        raise ValueError(
            f"xp and fp must be vectors of one length, not {places.shape} and {values.shape}"
        )
    if "c" in (wanted.dtype.kind, places.dtype.kind):
        raise TypeError(f"x and xp must be real, not {wanted.dtype} and {places.dtype}")
    runtime = wanted._storage.runtime
    at, places = (each.astype(chosen_dtype(runtime, None)) for each in (wanted.ravel(), places))
    values = values.astype(promoted(runtime, values.dtype, FLOAT64))
    low = (searchsorted(places, at, "right") - 1).clip(0, places.size - 1)
    high = (low + 1).clip(0, places.size - 1)
    start, stop, first, last = places[low], places[high], values[low], values[high]

    def line(first: Array, last: Array, slope: Array) -> Array:
        # Beside an infinite value, NumPy tries from the other end, and then takes a level line.
        found = slope * (at - start) + first
        found = ew.where(ew.isnan(found), slope * (at - stop) + last, found)
        return ew.where(ew.isnan(found) & (first == last), first, found)

    if values.dtype.kind == "c":
        result, per_unit = empty_like(first), 1 / (stop - start)
        result.real = line(first.real, last.real, (last - first).real * per_unit)
        result.imag = line(first.imag, last.imag, (last - first).imag * per_unit)
    else:
        result = line(first, last, (last - first) / (stop - start))
    result = ew.where(at == start, first, ew.where(ew.isnan(at), at, result))
    result = first if places.size == 1 else result
    result = ew.where(at < places[0], _outside(left, values[0]), result)
    result = ew.where(at > places[-1], _outside(right, values[-1]), result)
    return result.reshape(wanted.shape) if wanted.ndim else result[0]


def _outside(given: Any, default: Array) -> Any:
    """The value of :func:`interp` beyond one end."""
    if given is None:
        return default
    if np.ndim(given) or (np.iscomplexobj(given) and default.dtype.kind != "c"):
        raise TypeError(f"left and right must be numbers that suit {default.dtype}, not {given!r}")
    return given.astype(default.dtype) if isinstance(given, Array) else default.dtype.type(given)


def angle(z: Any, deg: bool = False) -> Array:
    """The phase angle of each complex number, in radians, or with ``deg`` in degrees."""
    array = asarray(z)
    result = ew.arctan2(array.imag if array.dtype.kind == "c" else 0, array.real)
    return result * (180 / math.pi) if deg else result


def sinc(x: Any) -> Array:
    """``sin(pi * x) / (pi * x)``, and 1 at zero."""
    angles = asarray(x) * math.pi
    return ew.where(angles == 0, 1, ew.sin(angles) / angles)[()]
