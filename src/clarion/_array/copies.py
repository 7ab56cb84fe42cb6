"""Copies: casts on the device, and transfers to and from the host."""

import warnings
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from clarion._array.arguments import axis_order, layout_like
from clarion._compiler.operations import CAST
from clarion._core import dtypes
from clarion._core.dtypes import DType
from clarion._core.layout import Layout, Shape, layout_of
from clarion._engine import host
from clarion._engine.runtime import Runtime
from clarion._engine.storage import Handle, Storage

A = TypeVar("A", bound=Handle)


def wrap(kind: type[A], storage: Storage, layout: Layout, offset: int = 0) -> A:
    array = kind()
    array._storage = storage
    array._layout = layout
    array._offset = offset
    return array


def copy(x: A, dtype: DType | None = None, order: str = "K", is_scalar: bool = False) -> A:
    layout = layout_like(x._layout, x._layout.dtype if dtype is None else dtype, order, is_scalar)
    return x._storage.runtime.current.tape.record(type(x), CAST, (x,), layout)


def as_dtype(x: A, dtype: DType) -> A:
    """``x`` itself if it has this dtype. A scalar stays a scalar."""
    return x if x._layout.dtype is dtype else copy(x, dtype, "K", x._layout.is_scalar)


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)


def from_host(
    kind: type[A], runtime: Runtime, data: Any, dtype: DType | None = None, order: str = "K"
) -> A:
    """Upload anything that NumPy makes an array of, as it is now."""
    values = np.asarray(data, dtype)
    if hasattr(data, "dtype"):
        dtype = runtime.dtype(values.dtype)
    else:
        dtype = dtypes.narrowed(dtypes.canonical(values.dtype), runtime.fp64)
    source = layout_on_host(values)
    contiguous = np.ascontiguousarray(values.transpose(axis_order(source, order)), dtype)
    return wrap(kind, host.upload(runtime, contiguous), layout_like(source, dtype, order))


def layout_on_host(values: NDArray[Any]) -> Layout:
    return layout_of(values.shape, values.strides, dtypes.canonical(values.dtype))


def to_host(x: Handle) -> NDArray[Any]:
    """A new NumPy array, whose axes lie in memory in the same order as those of ``x``."""
    layout = x._layout
    order = axis_order(layout, "K")
    # Starting x first leaves its plan the same whether or not a copy follows.
    host.start(x._storage)
    if not layout.is_dense(order):
        x = copy(x)
    result = np.empty([layout.shape[axis] for axis in order], layout.dtype)
    host.download(x._storage, x._offset, result)
    return result if order == tuple(range(len(order))) else result.transpose(inverse(order))


def inverse(permutation: Shape) -> Shape:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
