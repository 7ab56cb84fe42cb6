"""Casts, views as another dtype, and questions about dtypes, which NumPy answers."""

from __future__ import annotations

import inspect
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from clarion._core.dtypes import DType
from clarion._core.errors import Unsupported
from clarion._core.layout import layout_of
from clarion._numpy import copies
from clarion._numpy.arguments import as_device_dtype, lies_in
from clarion._numpy.copies import view
from clarion._numpy.creation import DeviceLike, asarray
from clarion._numpy.dispatch import or_on_host
from clarion._numpy.ndarray import Array, add_methods


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray) else value


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Array:
    """The elements as another dtype. With ``copy=False``, ``x`` itself if it is suitable."""
    result = (x if isinstance(x, Array) else asarray(x)).astype(dtype, copy=copy)
    return result if device is None else result.to_device(device)


def can_cast(from_: Any, to: DTypeLike, /, casting: Any = "safe") -> bool:
    """Whether a dtype, or an array's, casts to another under the rule ``casting``."""
    return bool(np.can_cast(_dtype_of(from_), to, casting))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that NumPy 2 promotes these arrays, dtypes and numbers to."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class FloatInfo:
    """NumPy's ``finfo``, with its limits as Python's floats."""

    def __init__(self, dtype: Any) -> None:
        self._info = np.finfo(dtype)

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_info"), name)
        return float(value) if isinstance(value, np.floating) and value.itemsize <= 8 else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FloatInfo) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self._info)


def finfo(dtype: Any) -> FloatInfo:
    """The limits of a floating-point dtype, or of an array's.

    Notes
    -----
    Nothing runs on the device. Unlike NumPy's, it is a function and not a class, and the limits are
    Python floats, as the array API standard asks.
    """
    return FloatInfo(_dtype_of(dtype))


def iinfo(int_type: Any) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's.

    Notes
    -----
    Nothing runs on the device. Unlike NumPy's, it is a function and not a class.
    """
    return np.iinfo(_dtype_of(int_type))


def _astype(
    self: Array,
    dtype: DTypeLike,
    order: str = "K",
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Array:
    target, order = as_device_dtype(self._storage.runtime, dtype), order or "K"
    if casting != "unsafe" and not np.can_cast(self.dtype, target, casting):
        raise TypeError(f"Cannot cast from {self.dtype} to {target} under the rule {casting!r}")
    if not copy and target is self.dtype and lies_in(self, order):
        return self
    copies.warn_if_imaginary_is_lost(self.dtype, target)
    return copies.copy(self, target, order, self._layout.is_scalar)


def _reinterpreted(x: Array, dtype: DType) -> Array:
    layout, old, new = x._layout, x._layout.dtype.itemsize, dtype.itemsize
    shape, strides = layout.shape, layout.strides
    if old != new:
        is_dense = bool(shape) and (strides[-1] == old or shape[-1] <= 1)
        if not is_dense or any(n % new for n in (shape[-1] * old, x._offset, *strides[:-1])):
            raise ValueError(
                f"{layout.dtype} of shape {shape} and strides {strides} cannot be viewed as "
                f"{dtype}: the last axis must be contiguous, and hold whole, aligned elements"
            )
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*strides[:-1], new)
    if layout.is_scalar:
        return copies.copy(view(x, layout_of(shape, strides, dtype)), is_scalar=True)
    return view(x, layout_of(shape, strides, dtype, layout.writeable))


def _view(self: Array, dtype: DTypeLike | None = None, type: Any = None) -> Array:
    if type is None and inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
        dtype, type = None, dtype
    if type is not None and type.__name__ != "ndarray":
        raise Unsupported(f"there is no {type.__name__} on a device")
    return _reinterpreted(
        self,
        self._layout.dtype if dtype is None else as_device_dtype(self._storage.runtime, dtype),
    )


add_methods(
    astype=or_on_host(_astype),
    view=or_on_host(_view),
)
