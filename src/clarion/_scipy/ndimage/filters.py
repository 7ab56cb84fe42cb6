"""Linear filters.

Terms are added in SciPy's order, and each pass is rounded to the output's dtype as SciPy's is. An
integer result is cut towards zero, so a difference in the last bit would show.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import DType
from clarion._core.errors import Unsupported
from clarion._numpy.arguments import as_axis, promoted
from clarion._numpy.copies import as_dtype
from clarion._numpy.execution import asnumpy
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import ufunc
from clarion._numpy.routines.basics import working_dtype
from clarion._scipy.ndimage.arguments import (
    Output,
    Window,
    as_image,
    chosen_axes,
    converted,
    per_axis,
)
from clarion._scipy.stencils import folded

_EPSILON = float(np.finfo(float).eps)
Pass = Callable[[Array], Array]


def in_passes(x: Array, passes: Iterable[Pass], dtype: DType) -> Array:
    for each in passes:
        x = converted(each(x), dtype)
    return converted(x, dtype)


def _dtype_of_sums(x: Array, window: Window) -> DType:
    dtype = working_dtype(x)
    return promoted(x._storage.runtime, dtype, 1j) if window.values.dtype.kind == "c" else dtype


def along(x: Array, line: Window, mode: Any, cval: Any) -> Array:
    """The correlation with weights that lie along one axis, in the working dtype."""
    dtype = _dtype_of_sums(x, line)
    weights = line.values.ravel().astype(dtype if line.values.dtype.kind == "c" else float)
    terms = _in_order(list(line.over(x, mode, cval)), weights.tolist(), dtype)
    return folded(operator.add, (x * weight for x, weight in terms))


def _in_order(taps: list[Array], weights: list[Any], dtype: DType) -> Iterator[Any]:
    """Each weight with what it multiplies. Two that are equal or opposite share a product."""
    middle, is_odd = divmod(len(taps), 2)
    for combine, sign in ((operator.add, 1), (operator.sub, -1)) if is_odd else ():
        # As in SciPy, two equal infinities are a pair, though their difference is NaN.
        if not any(abs(weights[k] - sign * weights[~k]) > _EPSILON for k in range(middle)):
            yield as_dtype(taps[middle], dtype), weights[middle]
            for k in range(middle):
                yield combine(as_dtype(taps[k], dtype), as_dtype(taps[~k], dtype)), weights[k]
            return
    for k in range(-1, len(taps) - 1):
        yield as_dtype(taps[k], dtype), weights[k]


def line_pass(weights: Any, x: Array, axis: int, mode: Any, cval: Any, origin: Any = 0) -> Pass:
    return partial(along, line=line_of(weights, x, axis, origin), mode=mode, cval=cval)


def line_of(weights: Any, x: Array, axis: int, origin: Any) -> Window:
    return Window.of(weights, x, [as_axis(axis, x.ndim)], origin, "the weights")


def _conjugated(window: Window) -> Window:
    return window._replace(values=window.values.conj())


def _filter1d(turn: Callable[[Window], Window]) -> Callable[..., Array]:
    def function(
        input: Any,
        weights: Any,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: int = 0,
    ) -> Array:
        line = turn(line_of(weights, x := as_image(input), axis, origin))
        out = Output.of(output, x, kind=line.values.dtype.kind)
        return out.take(along(x, line, mode, cval), x)

    return function


def _filter(turn: Callable[[Window], Window]) -> Callable[..., Array]:
    def function(
        input: Any,
        weights: Any,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        x = as_image(input)
        window = turn(Window.of(weights, x, chosen_axes(axes, x), origin, "the weights"))
        out = Output.of(output, x, kind=window.values.dtype.kind)
        values = window.values.astype(_dtype_of_sums(x, window))
        return out.take(window.over(x, mode, cval).weighted_sum(values, abs(values) > _EPSILON), x)

    return function


correlate1d, convolve1d = _filter1d(_conjugated), _filter1d(Window.flipped)
correlate, convolve = _filter(_conjugated), _filter(Window.flipped)
correlate1d.__doc__ = "The sum of each element's neighbours along an axis, times their weights."
convolve1d.__doc__ = "Convolve an image with a vector of weights along one axis."
correlate.__doc__ = "The sum of each element's neighbours, times their weights."
convolve.__doc__ = "Convolve an image with weights: :func:`correlate` with them reversed."


def _gaussian(sigma: Any, order: int, truncate: float, radius: Any) -> NDArray[Any]:
    """The weights that correlate with a derivative of the bell curve."""
    radius = int(truncate * (sigma := float(sigma)) + 0.5) if radius is None else radius
    if not isinstance(radius, Integral) or radius < 0 or order < 0:
        raise ValueError(f"Radius must be a nonnegative integer, as must order: {radius}, {order}")
    places, variance = np.arange(int(radius), -int(radius) - 1, -1), sigma * sigma
    bell = np.exp(-0.5 / variance * places**2)
    # The derivative of p times the bell is (p' - x p / variance) times the bell.
    factor = np.ones(1)
    for _ in range(order):
        factor = np.polyadd(np.append(factor * (-1 / variance), 0), np.polyder(factor))
    return np.asarray(np.polyval(factor, places) * (bell / bell.sum()))


def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """Smooth along an axis by a Gaussian, or by its derivative of some ``order``."""
    return correlate1d(input, _gaussian(sigma, order, truncate, radius), axis, output, mode, cval)


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    """Smooth by a Gaussian, or by its derivatives, along each axis in turn."""
    out, axes = Output.of(output, x := as_image(input)), chosen_axes(axes, x)
    given = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    rows = zip(axes, *(per_axis(each, len(axes), name) for name, each in given.items()))
    passes = [
        line_pass(_gaussian(width, degree, truncate, reach), x, axis, border, cval)
        for axis, width, degree, border, reach in rows
        if width > 1e-15
    ]
    return out.take(in_passes(x, passes, out.dtype), x)


def _mean_along(x: Array, line: Window, mode: Any, cval: Any) -> Array:
    dtype, taps = working_dtype(x), line.over(x, mode, cval)
    return folded(operator.add, (as_dtype(each, dtype) for each in taps)) / line.values.size


def box_line(size: Any, x: Array, axis: int, origin: Any) -> Window:
    if size < 1:
        raise RuntimeError(f"the size of a filter is at least 1, not {size}")
    return line_of(np.ones(int(size), bool), x, axis, origin)


def box_passes(
    function: Callable[..., Array], x: Array, axes: Any, size: Any, mode: Any, origin: Any
) -> Iterator[Pass]:
    """A pass of ``function`` for each axis along which a box has more than one element."""
    given = {"size": size, "mode": mode, "origin": origin}
    rows = zip(axes, *(per_axis(each, len(axes), name) for name, each in given.items()))
    for axis, extent, border, shift in rows:
        if extent > 1:
            yield partial(function, line=box_line(extent, x, axis, shift), mode=border)


def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """The mean of so many neighbours along an axis."""
    line = box_line(size, x := as_image(input), axis, origin)
    return Output.of(output, x).take(_mean_along(x, line, mode, cval), x)


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """The mean over a box, along each axis in turn."""
    out, mean = Output.of(output, x := as_image(input)), partial(_mean_along, cval=cval)
    passes = box_passes(mean, x, chosen_axes(axes, x), size, mode, origin)
    return out.take(in_passes(x, passes, out.dtype), x)


def _slope(smoothing: list[int], x: Array, axis: int, output: Any, mode: Any, cval: Any) -> Array:
    out, modes, first = Output.of(output, x), per_axis(mode, x.ndim, "mode"), as_axis(axis, x.ndim)
    passes = [
        line_pass([-1, 0, 1] if each == first else smoothing, x, each, modes[each], cval)
        for each in sorted(range(x.ndim), key=first.__ne__)
    ]
    return out.take(in_passes(x, passes, out.dtype), x)


def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Array:
    """The central difference along an axis, smoothed by 1, 2, 1 along the others."""
    return _slope([1, 2, 1], as_image(input), axis, output, mode, cval)


def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Array:
    """The central difference along an axis, smoothed by 1, 1, 1 along the others."""
    return _slope([1, 1, 1], as_image(input), axis, output, mode, cval)


def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Array:
    """The sum of the second differences along the axes."""
    out, axes = Output.of(output, x := as_image(input)), chosen_axes(axes, x)
    parts = [
        converted(line_pass([1, -2, 1], x, axis, border, cval)(x), out.dtype)
        for axis, border in zip(axes, per_axis(mode, len(axes), "mode"))
    ]
    return out.take(folded(operator.add, parts or [x]), x)


def _gaussian_derivatives(
    x: Array, sigma: Any, order: int, out: Output, mode: Any, axes: Any, options: dict[str, Any]
) -> list[Array]:
    """Along each axis. As in SciPy, the mode of that axis serves all of its passes."""
    axes = chosen_axes(axes, x)
    widths = dict(zip(axes, per_axis(asnumpy(sigma).tolist(), len(axes), "sigma")))
    sigmas = [widths.get(axis, 0) for axis in range(x.ndim)]
    return [
        gaussian_filter(
            x, sigmas, order * np.eye(x.ndim, dtype=int)[axis], out.dtype, border, **options
        )
        for axis, border in zip(axes, per_axis(mode, len(axes), "mode"))
    ]


def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Array:
    """The sum of the second derivatives of the smoothed image."""
    out = Output.of(output, x := as_image(input))
    parts = _gaussian_derivatives(x, sigma, 2, out, mode, axes, kwargs | {"cval": cval})
    return out.take(folded(operator.add, parts or [x]), x)


def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> Array:
    """The length of the gradient of the smoothed image."""
    out = Output.of(output, x := as_image(input))
    if len(chosen_axes(axes, x)) < x.ndim:
        raise Unsupported("some versions of SciPy smooth along the other axes too")
    parts = _gaussian_derivatives(x, sigma, 1, out, mode, axes, kwargs | {"cval": cval})
    squares = [each * each for each in parts]
    return out.take(ufunc("sqrt", folded(operator.add, squares)) if parts else x, x)
