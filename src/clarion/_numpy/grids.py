"""Grids of indices and of coordinates."""

import math
from typing import Any

import numpy as np

from clarion._core.dtypes import DType
from clarion._numpy import fallback
from clarion._numpy.arguments import as_shape, promoted
from clarion._numpy.creation import as_arrays
from clarion._numpy.joining import stack
from clarion._numpy.manipulation import broadcast_arrays
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import arange
from clarion._runtime.runtime import runtime_of


class _Grid:
    """Index it with one slice for each axis, to make coordinate arrays on the device.

    ``mgrid`` gives full grids, stacked, and ``ogrid`` gives arrays that broadcast to them. An
    imaginary step, as in ``mgrid[0:1:5j]``, is a number of points that includes both ends.
    """

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and not np.iscomplexobj(key.step):
            return arange(key.start, key.stop, key.step)
        slices = [_numbers_of(each) for each in ((key,) if isinstance(key, slice) else key)]
        if any(np.ndim(x) for each in slices for x in each):
            grid = np.ogrid if self._is_sparse else np.mgrid
            on_host = tuple(slice(*each) for each in slices)
            key = on_host[0] if isinstance(key, slice) else on_host
            return fallback.on_host("a grid between arrays", grid.__getitem__, (key,), {})
        sizes = [x for start, stop, step in slices for x in (start, stop, abs(step))]
        dtype = promoted(runtime_of(), 0, *sizes)
        lines = [_line(start, stop, step, dtype) for start, stop, step in slices]
        if isinstance(key, slice):
            return lines[0]
        return _spread([x if self._is_sparse else x.astype(dtype) for x in lines], self._is_sparse)


def _numbers_of(key: slice) -> tuple[Any, ...]:
    given = (0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step)
    return tuple(x.get()[()] if isinstance(x, Array) else x for x in given)


def _line(start: Any, stop: Any, step: Any, dtype: DType) -> Any:
    """One axis of a grid, in NumPy's arithmetic for grids, which rounds unlike ``arange``."""
    if np.iscomplexobj(step):
        count = int(abs(step))
        step = 1 if count == 1 else (stop - start) / float(count - 1)
    else:
        count = math.ceil((stop - start) / step)
    return arange(count, dtype=dtype) * step + start


def _spread(lines: list[Array], is_sparse: bool) -> Any:
    axes = range(len(lines))
    shaped = [
        line[tuple(slice(None) if n == axis else None for n in axes)]
        for axis, line in enumerate(lines)
    ]
    return tuple(shaped) if is_sparse else stack(broadcast_arrays(*shaped))


mgrid, ogrid = _Grid(is_sparse=False), _Grid(is_sparse=True)


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """For each axis of a shape, every element's index along it."""
    lines = [arange(extent, dtype=dtype) for extent in as_shape(dimensions)]
    return _spread(lines, sparse) if lines or sparse else arange(0, dtype=dtype)


def ix_(*args: Any) -> tuple[Array, ...]:
    """Turn index vectors into a key that selects every combination of them."""
    lines = as_arrays(*args)
    if any(line.ndim != 1 for line in lines):
        raise ValueError("Cross index must be 1 dimensional")
    lines = [x if x.size or hasattr(own, "dtype") else x.astype(int) for x, own in zip(lines, args)]
    return tuple(_spread([x.nonzero()[0] if x.dtype.kind == "b" else x for x in lines], True))


def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    """Call a function on one index array for each axis of ``shape``, and return its result."""
    return function(*indices(shape, dtype), **kwargs)
