"""Arrays whose memory others can reach: over a buffer, over the caller's own, or mapped."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import DType
from clarion._core.layout import layout_of, reach
from clarion._numpy.copies import wrap
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime import host
from clarion._runtime.memory.buffer import Buffer, borrow
from clarion._runtime.memory.mapped_files import memmap_under
from clarion._runtime.memory.mapping import parse_mode
from clarion._runtime.tape import Runtime, Storage


def over_buffer(runtime: Runtime, buffer: Buffer, dtype: DType, count: int) -> Array:
    if operator.index(count) < 0:
        count, rest = divmod(buffer.nbytes, dtype.itemsize)
        if rest:
            raise ValueError(f"{buffer.nbytes} bytes are not a whole number of {dtype} elements")
    if count * dtype.itemsize > buffer.nbytes:
        raise ValueError(f"{count} elements of {dtype} do not fit in {buffer.nbytes} bytes")
    _check_aligned(dtype, buffer._offset)
    block = buffer._usable()
    storage = Storage(runtime, 0) if block is None else host.exposed(runtime, block)
    layout = layout_of((count,), (dtype.itemsize,), dtype, buffer._writeable)
    return wrap(storage, layout, buffer._offset)


def borrowed(runtime: Runtime, values: NDArray[Any]) -> Array:
    if not values.dtype.isnative:
        raise ValueError(f"the byte order of {values.dtype.str} cannot be used without a copy")
    dtype = runtime.dtype(values.dtype)
    layout = layout_of(values.shape, values.strides, dtype, values.flags.writeable)
    storage, offset = Storage(runtime, 0), 0
    if values.size:
        block, offset = borrow(runtime.pool, values)
        _check_aligned(dtype, *values.strides)
        storage = host.exposed(runtime, block)
    if (memmap := memmap_under(values)) is not None:
        storage.memmap = memmap
    return wrap(storage, layout, offset)


def _memmap_attribute(name: str) -> property:
    """A property that forwards to the ``numpy.memmap`` under an array in a mapped file."""

    def attribute(x: Array) -> Any:
        if x._storage.memmap is None:
            raise AttributeError(f"only an array in a mapped file has the attribute {name!r}")
        return getattr(x._storage.memmap, name)

    return property(attribute)


def _check_aligned(dtype: DType, *distances: int) -> None:
    for distance in distances:
        if distance % dtype.itemsize:
            raise ValueError(
                f"an offset or stride of {distance} bytes is not a whole number of {dtype} "
                "elements, so this memory cannot be used without a copy"
            )


@contextmanager
def mapped(x: Array, mode: str, bars: bool = True) -> Iterator[NDArray[Any]]:
    layout, (reads, writes) = x._layout, parse_mode(mode)
    if writes and (layout.is_scalar or not layout.writeable):
        raise ValueError(f"cannot map a read-only array or a scalar with mode {mode!r}")
    if not layout.size:
        yield np.empty(layout.shape, layout.dtype)
        return
    lowest, highest = reach(layout.shape, layout.strides)
    before, nbytes = -lowest, highest - lowest + layout.dtype.itemsize
    # The gaps between the elements go back with them, so they must be read first.
    reads |= nbytes != layout.nbytes
    with host.mapped(x._storage, x._offset - before, nbytes, reads, writes, bars) as memory:
        view = np.ndarray(layout.shape, layout.dtype, memory, before, layout.strides)
        try:
            yield view
        finally:
            view.flags.writeable = False


def _map(self: Array, mode: str = "rw") -> AbstractContextManager[NDArray[Any]]:
    return mapped(self, mode)


add_methods(
    map=_map,
    flush=_memmap_attribute("flush"),
    filename=_memmap_attribute("filename"),
    mode=_memmap_attribute("mode"),
    offset=_memmap_attribute("offset"),
)
