"""Resampling an image: at any points, or shifted, zoomed, rotated or mapped by a matrix."""

import math
import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.callsite import warn
from clarion._core.dtypes import component
from clarion._core.errors import Unsupported
from clarion._core.layout import Shape
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import as_shape
from clarion._numpy.creation import as_arrays, zeros
from clarion._numpy.execution import asnumpy
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import ufunc
from clarion._numpy.routines.basics import working_dtype
from clarion._scipy.ndimage.arguments import Output, as_image, per_axis, positions_along
from clarion._scipy.ndimage.splines import Spline, check_order


def _resampled(
    x: Array,
    points: Iterable[Array],
    shape: Shape,
    output: Any,
    order: int,
    *how: Any,
    axes: Sequence[int] = (),
) -> Array:
    """The points are drawn only once the spline is made, so that they fuse with its sums."""
    check_order(order)
    if not (x.ndim and shape):
        raise RuntimeError("an image and its result need at least one axis")
    out = Output.of(output, x, shape)
    if not math.prod(shape):
        return out.take(zeros(shape, out.dtype, device=x.device), x)
    if not x.size:
        raise Unsupported("an empty image has no values to resample")
    axes = axes or range(x.ndim)
    values = Spline(x, axes, order, *how).at(dict(zip(axes, points)))
    if out.dtype.kind == "b" and order < 2:
        values = abs(values) >= 1
    if out.dtype.kind in "iu":
        limits = np.iinfo(out.dtype)
        values = ew.add(values, ew.copysign(0.5, values))
        values = ufunc("minimum", ufunc("maximum", values, float(limits.min)), float(limits.max))
    return out.take(values if values.shape == shape else broadcast_to(values, shape).copy(), x)


def _grid(x: Array, shape: Shape, axis: int) -> Array:
    """The result's own coordinate along an axis."""
    return positions_along(x, shape, axis).astype(component(working_dtype(x)))


def _mapped(x: Array, shape: Shape, axes: Any, row: NDArray[Any], offset: float) -> Array:
    terms = [_grid(x, shape, axis) * factor for axis, factor in zip(axes, row.tolist())]
    coordinate: Array = reduce(operator.add, terms[1:], terms[0] + float(offset))
    return coordinate


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """The image's values at points, whose coordinates lie along a first axis."""
    x, given = as_arrays(input, coordinates)
    x, given = as_image(x), as_image(given, is_real=True)
    if given.ndim < 2 or len(given) != x.ndim:
        raise RuntimeError(f"coordinates of shape {given.shape} do not suit {x.ndim} axes")
    points = (each.astype(component(working_dtype(x)), copy=False) for each in given)
    return _resampled(x, points, given.shape[1:], output, order, mode, cval, prefilter)


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """At each place ``o`` of the result, the image's value at ``matrix @ o + offset``.

    The matrix may be its diagonal alone, or have the offset as a last column.
    """
    x, matrix = as_image(input), asnumpy(matrix).astype(float)
    shape = output.shape if isinstance(output, Array | np.ndarray) else x.shape
    shape, rank = shape if output_shape is None else as_shape(output_shape), x.ndim
    if matrix.shape == (rank + 1, rank + 1) and matrix[-1].tolist() != [0] * rank + [1]:
        raise ValueError(f"the last row of a homogeneous matrix is 0, ..., 1, not {matrix[-1]}")
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if matrix.shape != (rank, len(shape)) and not matrix.shape == (rank,) == (len(shape),):
        raise RuntimeError(f"a matrix of shape {matrix.shape} does not map {shape} to {x.shape}")
    rows = list(enumerate(zip(matrix, per_axis(offset, rank, "offset"))))
    if matrix.ndim == 1:
        points = ((_grid(x, shape, k) + float(at / a)) * float(a) for k, (a, at) in rows)
    else:
        points = (_mapped(x, shape, range(len(shape)), row, at) for _, (row, at) in rows)
    return _resampled(x, points, shape, output, order, mode, cval, prefilter)


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """Move an image by any distance along each axis."""
    distances = per_axis(shift, (x := as_image(input)).ndim, "shift")
    points = (_grid(x, x.shape, axis) - float(by) for axis, by in enumerate(distances))
    return _resampled(x, points, x.shape, output, order, mode, cval, prefilter)


def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """Scale an image. The centres of its corner pixels stay, or with ``grid_mode`` their edges."""
    factors = per_axis(zoom, (x := as_image(input)).ndim, "zoom")
    shape = as_shape([round(float(n * each)) for n, each in zip(x.shape, factors)])
    if prefilter and set(map(float, factors)) == {1}:
        check_order(order)
        return Output.of(output, x).take(x, x)
    if grid_mode and x.dtype.kind == "c":
        raise Unsupported("some versions of SciPy ignore grid_mode for a complex image")
    if grid_mode and mode in ("constant", "wrap"):
        warn(f"It is recommended to use mode = grid-{mode} with grid_mode", UserWarning)
    pairs = enumerate(zip(x.shape, shape))
    if grid_mode:
        points = ((_grid(x, shape, k) + 0.5) * (old / new) - 0.5 for k, (old, new) in pairs)
    else:
        points = (_grid(x, shape, k) * ((old - 1) / max(new - 1, 1)) for k, (old, new) in pairs)
    return _resampled(x, points, shape, output, order, mode, cval, prefilter)


def _turning(degrees: float) -> NDArray[Any]:
    """The matrix of a rotation, which is exact for whole quarters."""
    quarters = math.floor(abs(degrees) / 90 + 0.5)
    rest = math.radians(abs(degrees) - 90 * quarters)
    unit = complex(math.cos(rest), math.sin(rest)) * 1j ** (quarters % 4)
    cosine, sine = unit.real, unit.imag * math.copysign(1, degrees)
    return np.array([[cosine, sine], [-sine, cosine]])


def rotate(
    input: Any,
    angle: float,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """Turn an image about its centre by so many degrees. With ``reshape``, all of it is kept."""
    x, axes = as_image(input), list(axes)
    plane = sorted({int(k) % x.ndim for k in axes if k in range(-x.ndim, x.ndim)})
    if len(axes) != 2 or len(plane) != 2:
        raise ValueError(f"a rotation needs two axes of the image's {x.ndim}, not {axes}")
    matrix, old = _turning(float(angle)), np.take(x.shape, plane)
    new = (abs(matrix * old).sum(1) + 0.5).astype(int) if reshape else old
    extents = dict(enumerate(x.shape)) | dict(zip(plane, new.tolist()))
    shape, offsets = tuple(extents.values()), (old - 1) / 2 - matrix @ ((new - 1) / 2)
    points = (_mapped(x, shape, plane, row, at) for row, at in zip(matrix, offsets))
    return _resampled(x, points, shape, output, order, mode, cval, prefilter, axes=plane)
