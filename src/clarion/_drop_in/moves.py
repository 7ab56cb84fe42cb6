"""Moving a content between the host and the device, while its proxies keep their views."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core import dtypes
from clarion._core.aliasing import overlaps_itself
from clarion._core.dtypes import UINT8
from clarion._core.layout import Layout, layout_of, reach
from clarion._native.drop_in import Content, is_for_device, set_state, state_of
from clarion._numpy import copies
from clarion._numpy.ndarray import Array
from clarion._runtime import host
from clarion._runtime.tape import Runtime


def _as_bytes(memory: NDArray[Any]) -> NDArray[Any]:
    """Return the bytes of a contiguous array, in memory order."""
    axes = np.argsort(memory.strides)[::-1]
    return memory.transpose(axes).reshape(-1).view(UINT8)


def _can_move(view: NDArray[Any], memory: NDArray[Any], offset: int, fp64: bool) -> bool:
    if not is_for_device(view) or (dtypes.needs_fp64(view.dtype) and not fp64):
        return False
    lowest, highest = reach(view.shape, view.strides)
    if offset + lowest < 0 or offset + highest + view.itemsize > memory.nbytes:
        return False
    if view.flags.writeable and overlaps_itself(view.shape, view.strides, view.itemsize):
        return False
    return not any(each % view.itemsize for each in (offset, *view.strides))


def _layout(view: NDArray[Any]) -> Layout:
    return layout_of(view.shape, view.strides, dtypes.canonical(view.dtype), view.flags.writeable)


def move_up(content: Content, runtime: Runtime) -> bool:
    """Move a content to the device. Return False if it must stay, as when it is shared."""
    views = content.take_views()
    if views is None:
        return False
    try:
        memory = content.memory
        offsets = [view.ctypes.data - memory.ctypes.data for _, view in views]
        is_dense = reach(memory.shape, memory.strides) == (0, memory.nbytes - memory.itemsize)
        if not (is_dense and _can_move(memory, memory, 0, runtime.fp64)):
            return False
        if not all(_can_move(x, memory, at, runtime.fp64) for (_, x), at in zip(views, offsets)):
            return False
        storage = host.upload(runtime, _as_bytes(memory), UINT8, "device", True)
        arrays = [copies.wrap(storage, _layout(x), at) for (_, x), at in zip(views, offsets)]
        content.layout, content.storage = _layout(memory), storage
        for (proxy, _), array in zip(views, arrays):
            set_state(proxy, None, array)
        # A library may still have the address of lent memory, so that is not freed.
        content.memory = memory if content.was_lent and memory.flags.owndata else None
        return True
    finally:
        if content.storage is None:
            for proxy, view in views:
                set_state(proxy, view, None)


def bring_home(content: Content) -> None:
    """Move a content to the host."""
    storage, layout, memory = content.storage, content.layout, content.memory
    if storage is None:
        return
    if memory is None and layout is None:
        memory = np.empty(content.nbytes, UINT8)
    elif memory is None:
        memory = np.ndarray(layout.shape, layout.dtype, strides=layout.strides)
    memory.flags.writeable = True
    host.download(storage, 0, UINT8, whole := _as_bytes(memory))
    views, owner = [], None
    # The oldest proxy that views all of the memory gets the array that owns it.
    for proxy in reversed(content.proxies()):
        array = state_of(proxy)[2]
        own = array._layout
        if owner is None and own == layout and not array._offset:
            view = owner = memory
        else:
            view = np.ndarray(own.shape, own.dtype, whole, array._offset, own.strides)
            view.flags.writeable = own.writeable
        views.append((proxy, view))
    memory.flags.writeable = layout is None or layout.writeable
    content.memory = memory
    for proxy, view in views:
        set_state(proxy, view, None)
    content.storage = None


def upload(values: NDArray[Any], runtime: Runtime) -> Array:
    """Upload a copy for one operation. It is read-only, since a write to it would be lost."""
    array = copies.from_host(runtime, values)
    layout = array._layout
    return copies.wrap(array._storage, layout_of(layout.shape, layout.strides, layout.dtype, False))


def read(array: Array) -> Any:
    """Download a scalar, or an array that is too small to need a proxy."""
    layout = array._layout
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    return copies.to_host(array)[()] if layout.is_scalar else copies.to_host(array)


def rebased(view: NDArray[Any], memory: NDArray[Any]) -> NDArray[Any]:
    """Return the same view with ``memory`` as its base, if it could go to the device."""
    offset = view.ctypes.data - memory.ctypes.data
    if view.flags.writeable or not memory.flags.forc or not _can_move(view, memory, offset, True):
        return view
    result = np.ndarray(view.shape, view.dtype, _as_bytes(memory), offset, view.strides)
    result.flags.writeable = False
    return result
