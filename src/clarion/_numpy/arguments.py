"""Checking shapes, axes and orders, with NumPy's exception types."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarion._core import dtypes
from clarion._core.dtypes import DType
from clarion._core.errors import Unsupported
from clarion._core.layout import (
    MAX_DIMENSIONS,
    Axes,
    Layout,
    Shape,
    broadcast_strides,
    dense_layout,
    memory_order,
)
from clarion._numpy.ndarray import Array
from clarion._runtime.tape import Runtime

# More than an array has dimensions, since some functions take an axis several times.
_MOST_INTEGERS = 1024

SINCE_NUMPY_2_6 = np.lib.NumpyVersion(np.__version__) >= "2.6.0"


def integers(value: Any, name: str) -> Shape:
    """One integer or a sequence of them, as a tuple."""
    if type(value) is int:
        return (value,)
    is_sequence = type(value) is tuple or (
        isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    )
    try:
        if not is_sequence:
            return (operator.index(value),)
        found = tuple(map(operator.index, islice(value, _MOST_INTEGERS + 1)))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of them, not {value!r}") from None
    if len(found) > _MOST_INTEGERS:
        raise ValueError(
            f"{name} has more than {_MOST_INTEGERS} entries, "
            f"and an array has at most {MAX_DIMENSIONS} dimensions"
        )
    return found


def as_shape(value: Any) -> Shape:
    shape = integers(value, "a shape")
    if min(shape, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed: {shape}")
    return shape


def as_axes(axis: Axes, ndim: int) -> Shape:
    """Normalise axes to non-negative numbers, in the order given. None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    return _normalized(integers(axis, "axis"), ndim)


@lru_cache(maxsize=1024)
def _normalized(axes: Shape, ndim: int) -> Shape:
    normal = normalize_axis_tuple(axes, ndim, allow_duplicate=True)
    if len(set(normal)) < len(normal):
        raise ValueError(f"repeated axis in {axes}")
    return normal


def as_axis(axis: Any, ndim: int) -> int:
    """Normalise one axis to a non-negative number."""
    return normalize_axis_index(operator.index(axis), ndim)


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies an index to one axis."""
    return (*[slice(None)] * axis, index)


def as_device_dtype(runtime: Runtime, requested: Any) -> DType:
    """Resolve a dtype that the program asked for. A foreign byte order raises ``Unsupported``."""
    dtype = runtime.dtype(requested)
    if dtype is not requested and not np.dtype(requested).isnative:
        raise Unsupported(f"dtype {np.dtype(requested).str} has not the device's byte order")
    return dtype


def promoted(runtime: Runtime, *operands: Any) -> DType:
    """Promote dtypes and Python numbers as NumPy does, narrowed if the device lacks float64."""
    return dtypes.narrowed(dtypes.canonical(np.result_type(*operands)), runtime.fp64)


def is_weak(value: object) -> bool:
    """Whether it is a Python number, which adapts to the dtype of the other operands."""
    return type(value) in (int, float, complex)


class Reduce(NamedTuple):
    """The axes that a reduction removes, and whether the result keeps them with length 1."""

    axes: Shape
    keepdims: bool


def check_out(out: object) -> None:
    if not isinstance(out, Array) or out._layout.is_scalar:
        kind = "a scalar" if isinstance(out, Array) else type(out).__name__
        raise (Unsupported if isinstance(out, np.ndarray) else TypeError)(
            f"out must be a Clarion array, not {kind}"
        )


def as_order(order: str, allowed: str) -> str:
    if not isinstance(order, str) or len(order) != 1 or order.upper() not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))} (got {order!r})")
    return order.upper()


def means_fortran(layout: Layout, order: str) -> bool:
    """Whether ``order`` means Fortran's. "A" does if the layout is dense in that order only."""
    axes = range(len(layout.shape))
    if order == "A":
        return layout.is_dense(reversed(axes)) and not layout.is_dense(axes)
    return order == "F"


@lru_cache(maxsize=4096)
def axis_order(layout: Layout, order: str) -> Shape:
    """The axes, slowest first, that one of NumPy's orders means for a copy of this layout."""
    order, axes = as_order(order, "CFAK"), tuple(range(len(layout.shape)))
    if order == "K":
        return memory_order(len(axes), [broadcast_strides(layout, layout.shape)])
    return axes[::-1] if means_fortran(layout, order) else axes


@lru_cache(maxsize=4096)
def layout_like(layout: Layout, dtype: DType, order: str, is_scalar: bool = False) -> Layout:
    return dense_layout(layout.shape, dtype, axis_order(layout, order), is_scalar)


def lies_in(x: Array, order: str) -> bool:
    """Whether an array already has the layout that a copy in this order would have."""
    return order == "K" or x._layout.is_dense(axis_order(x._layout, order))


def along(x: Array, axis: int | None) -> tuple[Array, int]:
    """Return the array and a non-negative axis. An axis of None, or a 0-d array, flattens it."""
    x = x.ravel() if axis is None or not x.ndim else x
    return x, 0 if axis is None else as_axis(axis, x.ndim)
