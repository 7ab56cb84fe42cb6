"""Grids of indices and of coordinates."""

from typing import Any

import numpy as np

from clarion._api.creation import together
from clarion._api.joining import stack
from clarion._api.manipulation import broadcast_arrays
from clarion._api.ranges import arange, linspace
from clarion._array.arguments import as_shape
from clarion._array.array import Array


class _Grid:
    """Index it with slices. A step that is imaginary is a count of points, with both ends."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: Any) -> Any:
        lines = [
            linspace(x.start or 0, x.stop, int(abs(x.step)))
            if np.iscomplexobj(x.step)
            else arange(x.start or 0, x.stop, x.step)
            for x in (key if isinstance(key, tuple) else (key,))
        ]
        if not isinstance(key, tuple):
            return lines[0]
        dtype = np.result_type(*(line.dtype for line in lines))
        return _spread([line.astype(dtype) for line in lines], self._is_sparse)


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
    """Indices that choose the cross product of these sequences."""
    lines = [
        x.nonzero()[0] if x.dtype.kind == "b" else x if x.size else x.astype(int)
        for x in together(*args)
    ]
    if any(line.ndim != 1 for line in lines):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(_spread(lines, is_sparse=True))


def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    """What a function gives for the indices of a shape."""
    return function(*indices(shape, dtype), **kwargs)
