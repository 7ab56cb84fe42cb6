"""Copies: casts on the device, and transfers to and from the host."""

import warnings
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from clarion._array.arguments import axis_order, layout_like, promoted
from clarion._compiler.operations import CAST
from clarion._core import dtypes
from clarion._core.dtypes import DType
from clarion._core.layout import Layout, Shape, dense_layout, layout_of
from clarion._driver.buffers import Kind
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
    kind: type[A],
    runtime: Runtime,
    data: Any,
    dtype: DType | None = None,
    order: str = "K",
    *,
    memory: Kind = "device",
    blocking: bool = True,
    may_borrow: bool = False,
) -> A:
    """Upload anything that NumPy makes an array of, as it is now."""
    # An array of real numbers is cast piece by piece, on its way.
    is_real = isinstance(data, np.ndarray) and data.dtype in dtypes.ALL and data.dtype.kind != "c"
    values = np.asarray(data, None if is_real else dtype)
    if dtype is None and hasattr(data, "dtype"):
        dtype = runtime.dtype(values.dtype)
    elif dtype is None:
        dtype = promoted(runtime, values.dtype)
    source, pool = layout_on_host(values), runtime.pool
    values = values.transpose(axis_order(source, order))
    if (
        may_borrow
        and isinstance(data, np.memmap)
        and data.mode == "r"
        and values.flags.c_contiguous
        and values.dtype == dtype
        and values.nbytes > min(pool.limit // 2, pool.max_allocation)
    ):
        storage = host.backed_by(runtime, values)
    else:
        storage = host.upload(runtime, values, dtype, memory, blocking)
    return wrap(kind, storage, layout_like(source, dtype, order))


def beside(like: A, value: Any) -> A:
    """An array as it is, and anything else uploaded to the device of ``like``."""
    kind = type(like)
    return value if isinstance(value, kind) else from_host(kind, like._storage.runtime, value)


def as_mask(kind: type[A], runtime: Runtime, where: Any) -> A:
    """NumPy's ``where=``."""
    where = where if hasattr(where, "dtype") else np.asarray(where, dtypes.BOOL)
    if where.dtype != dtypes.BOOL:
        raise TypeError(f"where must be an array of bool, not of {where.dtype}")
    return where if isinstance(where, kind) else from_host(kind, runtime, where)


def layout_on_host(values: NDArray[Any]) -> Layout:
    return layout_of(values.shape, values.strides, dtypes.canonical(values.dtype))


def to_host(x: Handle, out: NDArray[Any] | None = None, blocking: bool = True) -> NDArray[Any]:
    """``out``, or a new NumPy array whose axes lie in memory in the order of those of ``x``."""
    layout = x._layout
    if layout.size == 1 and out is None:
        element = np.empty(layout.shape, layout.dtype)
        host.download(x._storage, x._offset, layout.dtype, element, blocking)
        return element
    order = axis_order(layout if out is None else layout_on_host(_checked(out, layout)), "K")
    # Starting x first leaves its plan the same whether or not a copy follows.
    host.start(x._storage)
    if not layout.is_dense(order):
        x = x._storage.runtime.current.tape.record(
            type(x), CAST, (x,), dense_layout(layout.shape, layout.dtype, order)
        )
    if out is not None:
        host.download(x._storage, x._offset, layout.dtype, out.transpose(order), blocking)
        return out
    host.start(x._storage)
    result = np.empty([layout.shape[axis] for axis in order], layout.dtype)
    host.download(x._storage, x._offset, layout.dtype, result, blocking)
    return result if order == tuple(range(len(order))) else result.transpose(inverse(order))


def _checked(out: object, layout: Layout) -> NDArray[Any]:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype.newbyteorder("=") != layout.dtype:
        raise TypeError(f"out has dtype {out.dtype}, not {layout.dtype}")
    if out.shape != layout.shape:
        raise ValueError(f"out has shape {out.shape}, not {layout.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return out


def inverse(permutation: Shape) -> Shape:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))
