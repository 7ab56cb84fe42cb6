"""Comparing whole arrays, exactly or within a tolerance."""

from typing import Any

import numpy as np

from clarion._core.errors import Unsupported
from clarion._numpy.creation import as_arrays, inexact
from clarion._numpy.elementwise import isfinite, isnan
from clarion._numpy.ndarray import Array


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether each ``abs(a - b)`` is at most ``atol + rtol * abs(b)``."""
    arrays = as_arrays(a, b)
    rtol, atol = (x if np.isscalar(x) else as_arrays(arrays[0], x)[1] for x in (rtol, atol))
    x, y = (
        given if isinstance(given, int | float | complex) else array
        for given, array in zip((a, b), arrays)
    )
    x = x if isinstance(x, Array) or isinstance(y, Array) else arrays[0]
    y = y.astype(inexact(y), copy=False) if isinstance(y, Array) else y + 0.0
    result: Array = ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(arrays[1])) | (x == y)
    return result | (isnan(arrays[0]) & isnan(arrays[1])) if equal_nan else result


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether :func:`isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and elements."""
    try:
        x, y = as_arrays(a1, a2)
    except ValueError as error:
        # NumPy answers False for a ragged list.
        raise Unsupported(str(error)) from error
    return x.shape == y.shape and bool(((x == y) | (isnan(x) & isnan(y) & equal_nan)).all())


def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays broadcast to the same elements."""
    try:
        x, y = as_arrays(a1, a2)
    except ValueError as error:
        raise Unsupported(str(error)) from error
    extents = zip(x.shape[::-1], y.shape[::-1])
    return all(m == n or 1 in (m, n) for m, n in extents) and bool((x == y).all())
