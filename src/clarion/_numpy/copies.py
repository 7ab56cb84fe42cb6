"""Views and copies: casts and assignments on the device, and transfers to and from the host."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._compiler.operations import CAST
from clarion._core import dtypes
from clarion._core.callsite import warn
from clarion._core.dtypes import DType
from clarion._core.layout import Layout, Shape, dense_layout, layout_of
from clarion._native import array_over, is_same_view
from clarion._native import view as view
from clarion._numpy.arguments import axis_order, check_out, layout_like, promoted
from clarion._numpy.ndarray import Array
from clarion._runtime import host
from clarion._runtime.driver.buffers import Kind
from clarion._runtime.loops import NUMBER_TYPES
from clarion._runtime.tape import Runtime

# By the kind of a dtype, the numbers that can be assigned to it as they are.
_PLAIN_NUMBERS: dict[str, set[type]] = {
    "b": {bool},
    "i": {int},
    "u": {int},
    "f": {int, float},
    "c": {int, float, complex},
}


wrap = partial(array_over, Array)
"""``wrap(storage, layout, offset=0)`` is an array over that memory, with no base."""


def allocate(runtime: Runtime, layout: Layout, kind: Kind = "device") -> Array:
    """Return an uninitialised array that has its memory now."""
    return wrap(host.allocate(runtime, layout.nbytes, kind), layout)


def copy(x: Array, dtype: DType | None = None, order: str = "K", is_scalar: bool = False) -> Array:
    layout = layout_like(x._layout, x._layout.dtype if dtype is None else dtype, order, is_scalar)
    return x._storage.runtime.current.tape.record(Array, CAST, (x,), layout)


def as_dtype(x: Array, dtype: DType) -> Array:
    """``x`` itself if it has this dtype. A scalar stays a scalar."""
    return x if x._layout.dtype is dtype else copy(x, dtype, "K", x._layout.is_scalar)


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warn(message, np.exceptions.ComplexWarning)


def from_host(
    runtime: Runtime,
    data: Any,
    dtype: DType | None = None,
    order: str = "K",
    *,
    memory: Kind = "device",
    blocking: bool = True,
    may_borrow: bool = False,
) -> Array:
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
    return wrap(storage, layout_like(source, dtype, order))


def on_device_of(like: Array, value: Any) -> Array:
    """Return ``value`` if it is an array, and otherwise upload it to the device of ``like``."""
    return value if isinstance(value, Array) else from_host(like._storage.runtime, value)


def as_mask(runtime: Runtime, where: Any) -> Array:
    """Convert NumPy's ``where=`` argument to a boolean array."""
    where = where if hasattr(where, "dtype") else np.asarray(where, dtypes.BOOL)
    if where.dtype != dtypes.BOOL:
        raise TypeError(f"where must be an array of bool, not of {where.dtype}")
    return where if isinstance(where, Array) else from_host(runtime, where)


def layout_on_host(values: NDArray[Any]) -> Layout:
    return layout_of(values.shape, values.strides, dtypes.canonical(values.dtype))


def to_host(x: Array, out: NDArray[Any] | None = None, blocking: bool = True) -> NDArray[Any]:
    """Download into ``out``, or into a new NumPy array with the same order in memory as ``x``."""
    layout = x._layout
    if layout.size == 1 and out is None:
        element = np.empty(layout.shape, layout.dtype)
        host.download(x._storage, x._offset, layout.dtype, element, blocking)
        return element
    order = axis_order(layout if out is None else layout_on_host(_checked(out, layout)), "K")
    # Starting x first leaves its plan the same whether or not a copy follows.
    x._storage.start()
    if not layout.is_dense(order):
        x = x._storage.runtime.current.tape.record(
            Array, CAST, (x,), dense_layout(layout.shape, layout.dtype, order)
        )
    if out is not None:
        host.download(x._storage, x._offset, layout.dtype, out.transpose(order), blocking)
        return out
    x._storage.start()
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


def scalar_if_0d(x: Array) -> Array:
    """Turn a 0-d result into an immutable scalar, for functions where NumPy returns a scalar."""
    return x if x._layout.shape or x._layout.is_scalar else copy(x, is_scalar=True)


def is_borrowed(x: Array) -> bool:
    block = x._storage.block
    return block is not None and block.allocation.is_borrowed


def assign(target: Array, value: Any, checks_scalars: bool = False) -> None:
    """``target[...] = value``, with the result that NumPy gives where the two overlap.

    With ``checks_scalars``, a device scalar that may not fit a signed integer target is downloaded,
    so that NumPy's error is raised. The program's own assignments ask for that.
    """
    layout, runtime = target._layout, target._storage.runtime
    if checks_scalars and layout.dtype.kind == "i" and _may_not_fit(value, layout.dtype):
        value = to_host(value)[()]
    if type(value) in NUMBER_TYPES:
        if (
            type(value) not in _PLAIN_NUMBERS[layout.dtype.kind]
            and type(value) is not layout.dtype.type
        ):
            # NumPy refuses here what a cast would hide: a NaN or a large float for an integer.
            value = np.array([value], layout.dtype)[0]
    else:
        if not isinstance(value, Array):
            value = from_host(runtime, np.asarray(value, layout.dtype))
        source = value._layout
        if is_same_view(value, target) and layout.writeable:
            return
        if source.dtype is not layout.dtype:
            warn_if_imaginary_is_lost(source.dtype, layout.dtype)
        surplus = len(source.shape) - len(layout.shape)
        if surplus > 0 and set(source.shape[:surplus]) == {1}:
            trimmed = source.permuted(range(surplus, len(source.shape)))
            value = wrap(value._storage, trimmed, value._offset)
    runtime.current.tape.record(Array, CAST, (value,), target)


def _may_not_fit(value: Any, dtype: DType) -> bool:
    if not (isinstance(value, Array) and value._layout.is_scalar):
        return False
    return value._layout.dtype is not dtype and not np.can_cast(value._layout.dtype, dtype)


def deliver(result: Array, out: Array | None) -> Array:
    """Put a result in the caller's ``out``, if there is one."""
    if out is None:
        return result
    check_out(out)
    if out._layout.shape != result._layout.shape:
        raise ValueError(f"out has shape {out._layout.shape}, not {result._layout.shape}")
    assign(out, result)
    return out
