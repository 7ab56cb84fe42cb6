"""Making arrays. Fills and ranges take no memory unless they must be stored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._compiler.operations import CAST, EMPTY
from clarion._core import dtypes
from clarion._core.dtypes import FLOAT64, INT64, DType
from clarion._core.errors import Unsupported
from clarion._core.layout import Layout, Shape, ShapeLike, check_dimensions, dense_layout
from clarion._numpy import copies, exchange, sharing
from clarion._numpy.arguments import (
    as_device_dtype,
    as_order,
    as_shape,
    axis_order,
    is_weak,
    layout_like,
    lies_in,
    means_fortran,
    promoted,
)
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime.driver import foreign_objects
from clarion._runtime.driver.buffers import Kind
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.device import DeviceLike as DeviceLike
from clarion._runtime.loops import NUMBER_TYPES
from clarion._runtime.memory.buffer import Buffer
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime

_COMPLEX = (complex, np.complexfloating)

_REQUIREMENTS = {
    "C_CONTIGUOUS": "C", "CONTIGUOUS": "C", "F_CONTIGUOUS": "F", "FORTRAN": "F", "ALIGNED": "A",
    "WRITEABLE": "W", "OWNDATA": "O", "ENSUREARRAY": "E", **{letter: letter for letter in "CFAWOE"},
}  # fmt: skip


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    kind: Kind | None = None,
    blocking: bool = True,
) -> Array:
    """Convert to an array on a device. Host data is uploaded as it is at this call.

    Parameters
    ----------
    obj : array_like
        Anything that NumPy makes an array of, or a PyOpenCL array.
    dtype : dtype, optional
        The default is the dtype that NumPy would choose.
    order : {"K", "C", "F", "A"}, optional
        The layout in memory.
    device : Device, int or str, optional
        The default is the device of ``obj``, else this thread's.
    copy : bool, optional
        By default a suitable Clarion array is returned itself, and anything else is copied. True
        always copies. False never does: it uses a NumPy or PyOpenCL array's own memory.
    kind : {"device", "host", "shared"}, optional
        Make a copy in this kind of memory. See :func:`clarion.memory.allocate`.
    blocking : bool
        If false, do not wait for the upload. ``obj`` must then stay unchanged until the next
        :func:`synchronize`.

    Returns
    -------
    Array
        Unlike in NumPy, writing to it does not change a NumPy ``obj``, unless ``copy=False``.

    Raises
    ------
    ValueError
        If ``copy=False`` and a copy is needed.

    Examples
    --------
    >>> xp.asarray([[1, 2], [3, 4]], "float32")
    Array([[1., 2.],
           [3., 4.]], dtype=float32)
    """
    if type(obj) is Array and dtype is order is device is copy is None and kind is None:
        return copies.copy(obj) if obj._layout.is_scalar else obj
    order = "K" if order is None else as_order(order, "CFAK")
    runtime = _runtime(device, obj)
    if foreign_objects.is_array(obj):
        if obj.context != runtime.device.context and copy is not False:
            return asarray(obj.get(), dtype, order, device=device, kind=kind)
        obj, copy = exchange.over_pyopencl(runtime, obj), copy is not False
    target = None if dtype is None else as_device_dtype(runtime, dtype)
    is_here = isinstance(obj, Array) and obj._storage.runtime is runtime
    may_share = not copy and kind is None
    # "A" chooses the order of a copy, but does not ask for one.
    needed = "K" if order == "A" else order
    if is_here and may_share and (target is None or target is obj.dtype) and lies_in(obj, needed):
        return asarray(obj)
    if copy is False:
        if may_share and isinstance(obj, np.ndarray) and (target is None or target == obj.dtype):
            borrowed = sharing.borrowed(runtime, obj)
            if lies_in(borrowed, needed):
                return borrowed
        raise ValueError(f"copy=False, but this {type(obj).__name__} must be copied to be used")
    if isinstance(obj, list | tuple) and _holds_arrays(obj):
        return asarray(_stacked(obj, target, order, device), kind=kind)
    if not is_here:
        return copies.from_host(
            runtime,
            obj,
            target,
            order,
            memory=kind or "device",
            blocking=blocking,
            may_borrow=may_share,
        )
    if kind not in (None, "device"):
        result = copies.allocate(*_layout_like(obj, target, order, None, None), kind)
        result[...] = obj
        return result
    copies.warn_if_imaginary_is_lost(obj.dtype, obj.dtype if target is None else target)
    return copies.copy(obj, target, order)


def as_arrays(*values: Any) -> list[Array]:
    """Convert values to arrays. New ones go to the device of the first that is an array already."""
    if set(map(type, values)) == {Array}:
        return list(values)
    device = next((each.device for each in values if isinstance(each, Array)), None)
    return [each if isinstance(each, Array) else asarray(each, device=device) for each in values]


def as_integers(values: Any, name: str, casting: Any) -> Any:
    """Indices or counts as int64, left on the host if they are there.

    As in NumPy, an array must cast under this rule, while numbers and lists are truncated.
    """
    is_array = isinstance(values, np.ndarray | Array)
    if not is_array:
        return np.array(values.item() if isinstance(values, np.generic) else values, INT64)
    is_scalar = isinstance(values, Array) and values._layout.is_scalar
    if not (is_scalar or np.can_cast(values.dtype, INT64, casting)):
        raise TypeError(
            f"{name} of {values.dtype} cannot be cast to int64 under the rule {casting!r}"
        )
    return values.astype(INT64, copy=False)


def with_common_dtype(
    values: Sequence[Any], dtype: DTypeLike | None = None, wraps: bool = False
) -> tuple[list[Array], DType]:
    """Like :func:`as_arrays`, but also return the common dtype. Python's numbers adapt to it.

    An integer that does not fit raises OverflowError, or with ``wraps`` wraps around.
    """
    arrays = as_arrays(*values)
    runtime = arrays[0]._storage.runtime
    kinds = [x if is_weak(x) else array.dtype for x, array in zip(values, arrays)]
    common = chosen_dtype(runtime, dtype, np.result_type(*kinds))
    values = [wrapped(x, common) for x in values] if wraps else values
    return [
        asarray(x, promoted(runtime, common, x), device=array.device) if is_weak(x) else array
        for x, array in zip(values, arrays)
    ], common


def wrapped(value: Any, dtype: DType) -> Any:
    """A Python integer modulo the range of an integer dtype. Anything else is left as it is."""
    if type(value) is int and dtype.kind in "iu":
        return np.asarray(value).astype(dtype).item()
    return value


def _holds_arrays(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    if Array in kinds or kinds.isdisjoint((list, tuple)):
        return Array in kinds
    return any(_holds_arrays(item) for item in items if isinstance(item, list | tuple))


def _device_within(items: Sequence[Any]) -> Device | None:
    for item in items:
        if isinstance(item, Array):
            return item.device
        if isinstance(item, list | tuple) and (device := _device_within(item)) is not None:
            return device
    return None


def _row(item: Any, dtype: DType | None, runtime: Runtime) -> Any:
    """Convert one item of a nested list. A number stays on the host, and an array is not copied.

    An upload or a copy for each item of a long list would make kernels with very many arguments.
    """
    if isinstance(item, Array) and item._storage.runtime is runtime:
        return item
    if type(item) in (bool, int, float, complex):
        number = np.asarray(item, dtype)
        return number.astype(chosen_dtype(runtime, None, number.dtype))[()]
    return asarray(item, dtype, device=runtime.device)


def _stacked(items: Sequence[Any], dtype: DType | None, order: str, device: DeviceLike) -> Array:
    """Make an array of nested lists that hold Clarion arrays, by joining those on the device."""
    if device is None:
        device = _device_within(items)
    runtime = runtime_of(device)
    rows = [_row(item, dtype, runtime) for item in items]
    shapes = list(dict.fromkeys(row.shape for row in rows))
    if len(shapes) > 1:
        raise ValueError(f"the requested array has an inhomogeneous shape: parts are {shapes}")
    # NumPy promotes in order, by pairs: int8, uint8 and then float16 make float32.
    # An empty list has no dtype to offer.
    kinds = dict.fromkeys(
        row.dtype for x, row in zip(items, rows) if row.size or hasattr(x, "dtype")
    )
    kinds = kinds or {rows[0].dtype: None}
    common = reduce(np.promote_types, kinds) if dtype is None else dtype
    layout = _layout(
        (len(rows), *shapes[0]), chosen_dtype(runtime, None, common), "F" if order == "F" else "C"
    )
    result = copies.allocate(runtime, layout)
    for number, row in enumerate(rows):
        result[number] = row
    return result


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str = "K",
    ndmin: int = 0,
    device: DeviceLike = None,
) -> Array:
    """Like :func:`asarray`, but a copy by default, with at least ``ndmin`` axes.

    ``device`` is Clarion's own, and says where the array goes, as for :func:`get_device`.
    """
    check_dimensions(ndmin)
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> Array:
    """Convert to a C-contiguous array with at least one axis, copying only if necessary."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> Array:
    """Convert to a Fortran-contiguous array with at least one axis, copying only if necessary."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


asanyarray = asarray


def require(a: Any, dtype: DTypeLike | None = None, requirements: Any = None) -> Array:
    """Return ``a`` if it has this dtype and these flags, such as "C" and "W", and else a copy."""
    wanted = {_REQUIREMENTS[each.upper()] for each in requirements or ()}
    if wanted >= {"C", "F"}:
        raise ValueError('Cannot specify both "C" and "F" order')
    order = "F" if "F" in wanted else "C" if "C" in wanted else "A"
    result = array(a, dtype, copy=None, order=order)
    return result if all(result.flags[each] for each in wanted - {"E"}) else result.copy(order)


def copy(a: Any, order: str = "K") -> Array:
    """A copy of ``a``, which costs nothing unless it must be stored."""
    return array(a, order=order)


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Array:
    """A 1-d array over the bytes of a :class:`clarion.memory.Buffer`, or of the caller's own."""
    if not isinstance(buffer, Buffer):
        values = np.frombuffer(buffer, dtype, count, offset)
        if not (values.dtype.isnative and values.flags.aligned):
            raise Unsupported(f"these bytes of {values.dtype.str} cannot be used without a copy")
        return asarray(values, copy=False)
    runtime = runtime_of(buffer.device)
    return sharing.over_buffer(runtime, buffer.view(offset), as_device_dtype(runtime, dtype), count)


def _runtime(device: DeviceLike, like: Any = None) -> Runtime:
    return (
        like._storage.runtime if device is None and isinstance(like, Array) else runtime_of(device)
    )


def chosen_dtype(runtime: Runtime, requested: DTypeLike | None, default: Any = FLOAT64) -> DType:
    if requested is None:
        return dtypes.narrowed(dtypes.canonical(default), runtime.fp64)
    return as_device_dtype(runtime, requested)


def inexact(x: Array) -> DType:
    """The dtype of the mean of an array."""
    return x.dtype if x.dtype.kind in "fc" else chosen_dtype(x._storage.runtime, None)


def _layout(shape: ShapeLike, dtype: DType, order: str) -> Layout:
    shape = as_shape(shape)
    axes = range(len(shape))
    return dense_layout(
        shape, dtype, axes if as_order(order or "C", "CF") == "C" else reversed(axes)
    )


def _layout_like(
    x: Any, dtype: DTypeLike | None, order: str, shape: ShapeLike | None, device: DeviceLike
) -> tuple[Runtime, Layout]:
    runtime, order = _runtime(device, x), order or "K"
    model = x._layout if isinstance(x, Array) else copies.layout_on_host(np.asarray(x))
    axes = axis_order(model, order)
    shape = model.shape if shape is None else as_shape(shape)
    target = chosen_dtype(runtime, dtype, model.dtype)
    if len(shape) != len(axes):
        return runtime, _layout(shape, target, "F" if means_fortran(model, order.upper()) else "C")
    return runtime, dense_layout(shape, target, axes)


def _filled(runtime: Runtime, layout: Layout, value: Any) -> Array:
    """Record a fill. As in NumPy, any value but a Python integer is cast without a check."""
    dtype = layout.dtype
    if type(value) not in NUMBER_TYPES:
        values = value if isinstance(value, Array) else np.asarray(value)
        while values.ndim > len(layout.shape) and len(values) == 1:
            values = values[0]
        value = asarray(values, dtype, device=runtime.device)
    elif type(value) is not int and (dtype.kind in "iu" or isinstance(value, _COMPLEX)):
        value = np.asarray(value).astype(dtype)[()]
    return runtime.current.tape.record(Array, CAST, (value,), layout)


def blank(like: Array, shape: Shape | None = None, dtype: DType | None = None) -> Array:
    """Return an uninitialised array. The caller must write every element.

    Unlike :func:`empty`, it takes no memory until those writes run. Without a ``shape``, it has the
    layout of ``like``.
    """
    dtype = like.dtype if dtype is None else dtype
    layout = layout_like(like._layout, dtype, "K") if shape is None else dense_layout(shape, dtype)
    runtime = like._storage.runtime
    if layout.nbytes > min(runtime.pool.limit // 2, runtime.pool.max_allocation):
        # This may fail, and should do so here, where it takes no other work with it.
        return copies.allocate(runtime, layout)
    return runtime.current.tape.record(Array, EMPTY, (), layout)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    kind: Kind = "device",
) -> Array:
    """An array whose elements are uninitialised.

    ``kind`` is Clarion's own: ``"device"``, ``"host"`` or ``"shared"`` memory, as for
    :func:`clarion.memory.allocate`.
    """
    runtime = runtime_of(device)
    return copies.allocate(runtime, _layout(shape, chosen_dtype(runtime, dtype), order), kind)


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    """An array of ``fill_value``, which also gives the dtype unless one is named."""
    runtime = _runtime(device, fill_value)
    default = fill_value.dtype if isinstance(fill_value, Array) else np.asarray(fill_value).dtype
    return _filled(
        runtime, _layout(shape, chosen_dtype(runtime, dtype, default), order), fill_value
    )


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    """An array of zeros."""
    return full(shape, 0.0, dtype, order, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike = None
) -> Array:
    """An array of ones."""
    return full(shape, 1.0, dtype, order, device=device)


def empty_like(
    x: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """An uninitialised array with the shape and dtype of ``x``."""
    return copies.allocate(*_layout_like(x, dtype, order, shape, device))


def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """An array of ``fill_value``, with the shape and dtype of ``x``."""
    return _filled(*_layout_like(x, dtype, order, shape, device), fill_value)


def zeros_like(
    x: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """An array of zeros, with the shape and dtype of ``x``."""
    return full_like(x, 0, dtype, order, shape=shape, device=device)


def ones_like(
    x: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    """An array of ones, with the shape and dtype of ``x``."""
    return full_like(x, 1, dtype, order, shape=shape, device=device)


def as_array(x: Any) -> Array:
    """Like :func:`asarray`, but a scalar stays a scalar."""
    return x if type(x) is Array else asarray(x)


def _copy(self: Array, order: str = "C") -> Array:
    return copies.copy(self, None, order or "C", self._layout.is_scalar)


def _deepcopy(self: Array, memo: object) -> Array:
    return self.copy("K")


def _fill(self: Array, value: Any) -> None:
    if np.ndim(value):
        raise ValueError(f"fill takes one value, not an array of shape {np.shape(value)}")
    self[...] = value


add_methods(
    copy=_copy,
    __deepcopy__=_deepcopy,
    fill=_fill,
    __copy__=lambda self: self.copy("K"),
)
