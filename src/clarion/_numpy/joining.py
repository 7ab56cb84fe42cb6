"""Making larger arrays out of smaller ones."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._core.dtypes import INT64
from clarion._core.errors import Unsupported
from clarion._core.layout import Axes, Shape, ShapeLike
from clarion._numpy.advanced_indexing import take_in_range
from clarion._numpy.arguments import (
    SINCE_NUMPY_2_6,
    along,
    as_axis,
    as_shape,
    check_out,
    integers,
    on_axis,
)
from clarion._numpy.copies import deliver
from clarion._numpy.creation import as_arrays, as_integers, asarray, blank, with_common_dtype
from clarion._numpy.dispatch import as_method
from clarion._numpy.elementwise import where
from clarion._numpy.manipulation import broadcast_to, expand_dims
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.ranges import arange
from clarion._numpy.routines import scans
from clarion._numpy.splitting import atleast_1d, atleast_2d, atleast_3d

_NOT_GIVEN: Any = vars(np)["_NoValue"]


def concatenate(
    arrays: Iterable[Any],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """Join arrays along an existing axis, or flattened if ``axis`` is None."""
    if not (given := list(arrays)):
        raise ValueError("need at least one array to concatenate")
    if out is not None:
        check_out(out)
        if dtype is not None:
            raise TypeError("concatenate takes out or dtype, not both")
    if dtype is out is None and casting == "same_kind" and _are_alike(given):
        parts, common = given, given[0]._layout.dtype
    else:
        parts, common = with_common_dtype(given, dtype if out is None else out.dtype, wraps=True)
    parts = [each.ravel() for each in parts] if axis is None else parts
    if not (ndim := len(parts[0]._layout.shape)):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    shapes = tuple([each._layout.shape for each in parts])
    shape, places = _joined(shapes, as_axis(0 if axis is None else axis, ndim))
    result = blank(parts[0], shape, common)
    for each, place in zip(parts, places):
        is_ready = each._layout.dtype is common and casting == "same_kind"
        result[place] = each if is_ready else each.astype(common, casting=casting, copy=False)
    return deliver(result, out)


def _are_alike(values: Sequence[Any]) -> bool:
    return set(map(type, values)) == {Array} and len({x._layout.dtype for x in values}) == 1


@lru_cache(maxsize=64)
def _joined(shapes: tuple[Shape, ...], axis: int) -> tuple[Shape, list[Any]]:
    """The result's shape, and the key of each part in it."""
    first, start = shapes[0], 0
    before, after = first[:axis], first[axis + 1 :]
    for each in shapes:
        if len(each) != len(first) or (each[:axis], each[axis + 1 :]) != (before, after):
            raise ValueError(f"shapes {first} and {each} differ outside axis {axis}")
    places = [on_axis(axis, slice(start, start := start + each[axis])) for each in shapes]
    return (*before, start, *after), places


concat = concatenate


def stack(
    arrays: Iterable[Any],
    /,
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """Join arrays of one shape along a new axis."""
    parts = as_arrays(*arrays)
    if len(shapes := {each.shape for each in parts}) > 1:
        raise ValueError(f"all input arrays must have the same shape, not {sorted(shapes)}")
    return concatenate(
        [expand_dims(each, operator.index(axis)) for each in parts],
        axis,
        out,
        dtype=dtype,
        casting=casting,
    )


def vstack(
    tup: Iterable[Any], *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Array:
    """Join arrays as rows."""
    return concatenate(map(atleast_2d, as_arrays(*tup)), dtype=dtype, casting=casting)


def hstack(
    tup: Iterable[Any], *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Array:
    """Join arrays side by side."""
    parts = [each if each._layout.shape else atleast_1d(each) for each in as_arrays(*tup)]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Iterable[Any]) -> Array:
    """Join arrays along the third axis."""
    return concatenate(map(atleast_3d, as_arrays(*tup)), 2)


def column_stack(tup: Iterable[Any]) -> Array:
    """Join arrays as columns."""
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in as_arrays(*tup)], 1)


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    """A new array with ``values`` at the end."""
    return concatenate(as_arrays(arr, values), axis)


def roll(x: Any, /, shift: ShapeLike, axis: Axes = None) -> Array:
    """Shift the elements along these axes, or the flattened array, wrapping round at the ends."""
    array = asarray(x)
    # NumPy takes a float here, as `np.round(n / 2)` is.
    if type(shift) is not int:
        if (shifts := np.asarray(shift)).ndim > 1:
            raise ValueError(f"shift must be a number or a vector, not of shape {shifts.shape}")
        shift = [int(each) for each in shifts.flat]
    if axis is None:
        return roll(array.ravel(), sum(integers(shift, "shift")), 0).reshape(array.shape)
    pieces = _rolled_pieces(array.shape, integers(axis, "axis"), integers(shift, "shift"))
    if len(pieces) == 1:
        return array.copy("K")
    result = blank(array)
    for place, source in pieces:
        result[place] = array[source]
    return result


@lru_cache(maxsize=256)
def _rolled_pieces(shape: Shape, axes: Shape, shifts: Shape) -> list[tuple[Any, ...]]:
    """Where each piece goes, and where it comes from."""
    totals = [0] * len(shape)
    for axis, by in np.broadcast(axes, shifts):
        totals[as_axis(axis, len(shape))] += int(by)
    parts = [
        [(slice(by, None), slice(None, -by)), (slice(None, by), slice(-by, None))]
        if (by := total % max(extent, 1))
        else [(slice(None), slice(None))]
        for extent, total in zip(shape, totals)
    ]
    return [tuple(zip(*each)) for each in itertools.product(*parts)]


def tile(x: Any, reps: ShapeLike, /) -> Array:
    """Repeat the whole array, this many times along each axis."""
    array, counts = asarray(x), as_shape(reps)
    shape = (1,) * (len(counts) - array.ndim) + array.shape
    counts = (1,) * (len(shape) - len(counts)) + counts
    spaced = array.reshape([n for extent in shape for n in (1, extent)])
    repeated = broadcast_to(spaced, [n for pair in zip(counts, shape) for n in pair])
    return repeated.copy().reshape(list(map(operator.mul, counts, shape)))


def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Array:
    """Repeat each element, by one count for all or by a count for each."""
    array, axis = along(asarray(x), axis)
    before, extent, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    rule = "same_kind" if SINCE_NUMPY_2_6 else "safe"
    counts = np.asarray(repeats) if type(repeats) is int else as_integers(repeats, "repeats", rule)
    if counts.ndim > 1:
        raise ValueError(f"repeats must be a number or a vector, not of shape {counts.shape}")
    if counts.size == 1:
        (count,) = as_shape(int(counts.item()))
        repeated = broadcast_to(expand_dims(array, axis + 1), (*before, extent, count, *after))
        return repeated.copy().reshape(*before, extent * count, *after)
    if counts.shape != (extent,) or (counts < 0).any():
        raise ValueError(
            f"repeats needs {extent} counts, none negative; its shape is {counts.shape}"
        )
    ends = scans.scan("add", as_arrays(array, counts)[1], 0, INT64)
    places = arange(int(ends[-1]) if extent else 0, device=array.device)
    return take_in_range(array, ends.searchsorted(places, "right"), axis)


def resize(a: Any, new_shape: ShapeLike) -> Array:
    """The elements, repeated as often as it takes to fill a shape."""
    flat, shape = asarray(a).ravel(), as_shape(new_shape)
    flat = flat if flat.size else asarray([0], flat.dtype, device=flat.device)
    return tile(flat, -(-math.prod(shape) // flat.size))[: math.prod(shape)].reshape(shape)


def pad(
    array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = _NOT_GIVEN
) -> Array:
    """Pad each axis, with constants or by ``edge``, ``wrap``, ``reflect`` or ``symmetric``."""
    x = asarray(array)
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or isinstance(
        pad_width, dict
    ):
        raise Unsupported(f"pad has no mode {mode!r} on the device")
    if constant_values is not _NOT_GIVEN and mode != "constant":
        raise ValueError(f"the mode {mode!r} of pad takes no constant_values")
    if np.asarray(pad_width).dtype.kind != "i":
        raise TypeError(f"pad_width must be signed integers, not {pad_width!r}")
    widths = [
        as_shape(each) for each in np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).tolist()
    ]
    values = _constants(0 if constant_values is _NOT_GIVEN else constant_values, x)
    return padded(x, widths, mode, values)


def padded(x: Array, widths: Sequence[Sequence[int]], mode: str, values: Any) -> Array:
    """``pad`` without its checks. ``values`` has a pair of constants for each axis."""
    result = blank(x, tuple([n + sum(w) for n, w in zip(x.shape, widths)]))
    middle = [slice(before, before + n) for n, (before, _) in zip(x.shape, widths)]
    result[tuple(middle)] = x
    for axis, (extent, (before, after)) in enumerate(zip(x.shape, widths)):
        whole, rest = (slice(None),) * axis, middle[axis + 1 :]
        for side, (start, stop) in enumerate([(-before, 0), (extent, extent + after)]):
            if start == stop:
                continue
            place = (*whole, slice(before + start, before + stop), *rest)
            if mode == "constant":
                result[place] = values[axis][side]
            elif mirror := _as_slice(start, stop, extent, mode):
                result[place] = result[(*whole, *middle[axis:])][(*whole, mirror)]
            else:
                sources = _folded_back(arange(start, stop, device=x.device), extent, mode)
                result[place] = result[(*whole, slice(None), *rest)][(*whole, sources + before)]
    return result


def _constants(given: Any, x: Array) -> NDArray[Any]:
    """A pair for each axis. Each is converted as in an assignment, which refuses what a cast hides.

    NumPy assigns one value or one pair as its own scalars, and more than that as Python's numbers.
    """
    if type(given) in (int, float):
        return np.array([[np.array(given)[()]] * 2] * x.ndim, x.dtype)
    values = np.asarray(given)
    pairs = np.broadcast_to(values.reshape(()) if values.size == 1 else values, (x.ndim, 2))
    is_shared = values.ndim < 3 and values.size <= 2 and values.shape != (2, 1)
    return np.array([list(pair) for pair in pairs] if is_shared else pairs.tolist(), x.dtype)


def _as_slice(start: int, stop: int, extent: int, mode: str) -> slice | None:
    """The slice that a padding copies, or None if the padding is longer than the axis."""
    width, is_before, skipped = stop - start, start < 0, int(mode == "reflect")
    if mode == "edge" and extent:
        return slice(0, 1) if is_before else slice(extent - 1, extent)
    if width + skipped > extent:
        return None
    if mode == "wrap":
        return slice(extent - width, extent) if is_before else slice(0, width)
    first = width - 1 + skipped if is_before else extent - 1 - skipped
    return slice(first, first - width if first >= width else None, -1)


def _folded_back(places: Array, extent: int, mode: str) -> Array:
    if not extent:
        raise ValueError(f"an empty axis cannot be extended by the mode {mode!r}")
    if mode == "edge" or extent == 1:
        return places.clip(0, extent - 1)
    if mode == "wrap":
        return places % extent
    period = 2 * extent - 2 * (mode == "reflect")
    places = places % period
    return where(places < extent, places, period - places - (mode == "symmetric"))


def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """The differences of neighbours along an axis, taken ``n`` times."""
    array = asarray(x)
    if n == 0:
        return array
    if n < 0 or not array.ndim:
        raise ValueError(
            f"diff needs an axis and an order of at least 0: shape {array.shape}, n={n}"
        )
    axis = as_axis(axis, array.ndim)
    if prepend is not None or append is not None:
        edge = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
        parts: Sequence[Array] = as_arrays(*(x for x in (prepend, array, append) if x is not None))
        array = concatenate([x if x.ndim else broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = array[on_axis(axis, slice(1, None))], array[on_axis(axis, slice(None, -1))]
        array = later != earlier if array.dtype.kind == "b" else later - earlier
    return array


add_methods(
    repeat=as_method(np.repeat),
)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    """The differences of neighbours in the flattened array, between any given ends."""
    flat = asarray(ary).ravel()
    begin, end = (flat[:0] if x is None else as_arrays(flat, x)[1] for x in (to_begin, to_end))
    return concatenate([begin.ravel(), flat[1:] - flat[:-1], end.ravel()], dtype=flat.dtype)
