"""Filters that choose among an element's neighbours: the least, the greatest, or one between."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from clarion._compiler.operations import Operation
from clarion._compiler.scalar.c_types import c_type
from clarion._core.callsite import warn
from clarion._core.dtypes import BOOL, UINT8, DType
from clarion._core.errors import Unsupported
from clarion._numpy.advanced_indexing import take_in_range
from clarion._numpy.creation import asarray, blank
from clarion._numpy.execution import asnumpy, compute
from clarion._numpy.formulas import defined_by
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import apply, positions, ufunc
from clarion._numpy.routines.basics import working_dtype
from clarion._numpy.sorting import sort
from clarion._scipy.ndimage.arguments import (
    Output,
    Window,
    as_image,
    chosen_axes,
    converted,
    in_dtype,
    per_axis,
)
from clarion._scipy.ndimage.filters import box_line, box_passes, in_passes
from clarion._scipy.stencils import LARGE, Neighbours, folded

_MOST_IN_A_NETWORK, _MOST_SORTED_AT_ONCE = 49, 1 << 24
_RUN = 8


def _extreme_along(x: Array, line: Window, mode: Any, cval: Any, name: str) -> Array:
    """A long window is covered by shorter ones, whose extremes its neighbours share."""
    padded, size, run = line.over(x, mode, cval).padded, line.values.size, 1
    axis = int(np.argmax(line.values.shape))
    while run < size:
        wider = size if size <= 2 * _RUN * run else _RUN * run
        starts, count = [*range(0, wider - run, run), wider - run], padded.shape[axis] - wider + run
        views = (padded[(*[slice(None)] * axis, slice(k, k + count))] for k in starts)
        padded, run = folded(partial(ufunc, name), views), wider
    return padded


def _extreme_within(
    x: Array, window: Window, heights: Any, mode: Any, cval: Any, name: str
) -> Array:
    terms = window.over(x, mode, in_dtype(cval, x.dtype)).within(window.values)
    if heights is None:
        return folded(partial(ufunc, name), terms)
    # SciPy adds the first height in double precision, and the others in the image's own dtype.
    first, *rest = (heights[window.values] * (-1 if name == "minimum" else 1)).tolist()
    wide, own = working_dtype(x), UINT8 if x.dtype is BOOL else x.dtype
    start: Array = next(terms).astype(wide) + first
    if not rest:
        return start
    raised = (each.astype(own, copy=False) + in_dtype(h, own) for each, h in zip(terms, rest))
    return ufunc(name, start, folded(partial(ufunc, name), raised).astype(wide))


def extreme(
    name: str,
    x: Array,
    size: Any,
    footprint: Any,
    structure: Any,
    out: Output,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    is_flipped: bool = False,
) -> Array:
    """The ``minimum`` or ``maximum`` over a window, less or plus a structure's heights."""
    axes, turn = chosen_axes(axes, x), Window.flipped if is_flipped else lambda window: window
    _warn_if_both(size, footprint)
    footprint = None if footprint is None else asnumpy(footprint).astype(bool)
    if footprint is not None and not footprint.any():
        raise ValueError("the footprint has no element that is true")
    if structure is None and (footprint is None or footprint.all()):
        if footprint is None and size is None:
            raise RuntimeError("a filter needs a size or a footprint")

        def one_axis(image: Array, line: Window, mode: Any) -> Array:
            return _extreme_along(image, turn(line), mode, cval, name)

        box = size if footprint is None else footprint.shape
        return out.take(
            in_passes(x, box_passes(one_axis, x, axes, box, mode, origin), out.dtype), x
        )
    footprint = np.ones(np.shape(structure), bool) if footprint is None else footprint
    window, heights = turn(Window.of(footprint, x, axes, origin, "the footprint")), None
    if structure is not None:
        heights = turn(Window.of(structure, x, axes, origin, "the structure")).values.astype(float)
        if heights.shape != window.values.shape:
            raise RuntimeError("the structure and the footprint must have one shape")
    return out.take(_extreme_within(x, window, heights, mode, cval, name), x)


def _warn_if_both(size: Any, footprint: Any) -> None:
    if size is not None and footprint is not None:
        warn("ignoring size because footprint is set", UserWarning)


def _extreme_filters(name: str) -> tuple[Callable[..., Array], Callable[..., Array]]:
    def along_an_axis(
        input: Any,
        size: int,
        axis: int = -1,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: int = 0,
    ) -> Array:
        line = box_line(size, x := as_image(input, is_real=True), axis, origin)
        return Output.of(output, x).take(_extreme_along(x, line, mode, cval, name), x)

    def in_a_window(
        input: Any,
        size: Any = None,
        footprint: Any = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        out = Output.of(output, x := as_image(input, is_real=True))
        return extreme(name, x, size, footprint, None, out, mode, cval, origin, axes)

    along_an_axis.__doc__ = f"The {name} of so many neighbours along an axis."
    in_a_window.__doc__ = f"The {name} over a box of some ``size``, or over a footprint."
    return along_an_axis, in_a_window


minimum_filter1d, minimum_filter = _extreme_filters("minimum")
maximum_filter1d, maximum_filter = _extreme_filters("maximum")


def _exchanges(start: int, count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort of a power of two of places."""
    if count > 1:
        yield from _exchanges(start, count // 2)
        yield from _exchanges(start + count // 2, count // 2)
        yield from _merging(range(start, start + count))


def _merging(places: range) -> Iterator[tuple[int, int]]:
    if len(places) == 2:
        yield places[0], places[1]
    else:
        yield from (*_merging(places[::2]), *_merging(places[1::2]))
        yield from zip(places[1:-1:2], places[2::2])


@cache
def _selection(count: int, rank: int, dtype: DType) -> Operation:
    """A sorting network, without the exchanges that cannot reach the chosen place."""
    needed, lines, kind = {rank}, [f"return x{rank};"], c_type(dtype)
    for a, b in reversed(list(_exchanges(0, 1 << (count - 1).bit_length()))):
        if b < count and not needed.isdisjoint((a, b)):
            needed |= {a, b}
            lines.append(f"t = x{a}; x{a} = t < x{b} ? t : x{b}; x{b} = t > x{b} ? t : x{b};")
    parameters = ", ".join(f"{kind} x{n}" for n in range(count))
    text = "\n".join([f"{kind} formula({parameters}) {{ {kind} t;", *reversed(lines), "}"])
    return defined_by(text, *[dtype] * (count + 1))


def _by_sorting(neighbours: Neighbours, window: Window, rank: int) -> Array:
    padded = neighbours.padded
    every = positions(padded, padded.size).reshape(padded.shape)
    corners = Neighbours(every, neighbours.window).at([0] * padded.ndim).ravel()
    steps = np.ravel_multi_index(np.nonzero(window.values), padded.shape)
    offsets, flat = asarray(steps, device=padded.device), padded.ravel()
    result, at_once = blank(padded, corners.shape), max(_MOST_SORTED_AT_ONCE // steps.size, 1)
    for start in range(0, corners.size, at_once):
        part = slice(start, start + at_once)
        result[part] = sort(take_in_range(flat, corners[part, None] + offsets))[:, rank]
        if corners.size > at_once:
            compute(result)
    return result.reshape(neighbours.shape)


def _ranked(
    choose: Callable[[int], int],
    input: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Array:
    """``choose`` gives the rank among so many neighbours."""
    out, axes = Output.of(output, x := as_image(input, is_real=True)), chosen_axes(axes, x)
    _warn_if_both(size, footprint)
    if footprint is None and size is None:
        raise RuntimeError("a filter needs a size or a footprint")
    footprint = np.ones(per_axis(size, len(axes), "size")) if footprint is None else footprint
    window = Window.of(asnumpy(footprint).astype(bool), x, axes, origin, "the footprint")
    rank = choose(count := int(window.values.sum()))
    if not -count <= rank < count:
        raise RuntimeError(f"there is no rank {rank} among the {count} elements of the footprint")
    if (rank := rank % count) in (0, count - 1):
        # A box for `extreme` has its extents in the order of `axes`, and this window's are not.
        origins = [reach - n // 2 for reach, n in zip(window.before, window.values.shape)]
        if not isinstance(mode, str):
            modes = dict(zip(axes, per_axis(mode, len(axes), "mode")))
            mode = [modes.get(axis, "constant") for axis in range(x.ndim)]
        name = "maximum" if rank else "minimum"
        return extreme(name, x, None, window.values, None, out, mode, cval, origins, None)
    if x.ndim == 1 and count < window.values.size:
        raise Unsupported("some versions of SciPy ignore the holes in the footprint of a vector")
    numbers = converted(x, UINT8) if x.dtype is BOOL else x
    neighbours = window.over(numbers, mode, in_dtype(cval, numbers.dtype))
    if count > _MOST_IN_A_NETWORK or x.size < LARGE:
        return out.take(_by_sorting(neighbours, window, rank) if x.size else x, x)
    network = _selection(count, rank, numbers.dtype)
    return out.take(apply(network, list(neighbours.within(window.values))), x)


def rank_filter(
    input: Any,
    rank: int,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """The value of this rank among each pixel's neighbours. A negative rank counts from the end."""
    if not hasattr(rank, "__index__"):
        raise TypeError(f"rank must be an integer, not {rank!r}")
    return _ranked(lambda _: int(rank), input, size, footprint, output, mode, cval, origin, axes)


def median_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """The median of each pixel's neighbours. Of an even number, it takes the higher middle one."""
    return _ranked(lambda n: n // 2, input, size, footprint, output, mode, cval, origin, axes)


def percentile_filter(
    input: Any,
    percentile: float,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    """A percentile of each pixel's neighbours. A negative percentile counts back from 100."""
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"a percentile is from -100 to 100, not {percentile}")
    percent = percentile + 100.0 * (percentile < 0)

    def choose(count: int) -> int:
        return min(math.floor(count * percent / 100), count - 1)

    return _ranked(choose, input, size, footprint, output, mode, cval, origin, axes)
