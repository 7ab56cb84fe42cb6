"""What the routines share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np

from clarion._compiler.operations import EMPTY
from clarion._core import dtypes
from clarion._core.dtypes import FLOAT64, DType
from clarion._core.layout import Layout, Shape, dense_layout, layout_of
from clarion._numpy import copies, sharing
from clarion._numpy.arguments import promoted
from clarion._numpy.copies import is_borrowed
from clarion._numpy.ndarray import Array
from clarion._runtime import host
from clarion._runtime.in_place import call_in_place
from clarion._runtime.tape import Runtime


def empty(like: Array, shape: Shape, dtype: DType) -> Array:
    """Return an uninitialised array, whose memory the plan allocates and releases."""
    return like._storage.runtime.current.tape.record(Array, EMPTY, (), dense_layout(shape, dtype))


def allocated(like: Array, shape: Shape, dtype: DType) -> Array:
    """Return an uninitialised array that has its memory now, for the host to fill."""
    return copies.allocate(like._storage.runtime, dense_layout(shape, dtype))


def working_dtype(*arrays: Array) -> DType:
    """NumPy's factors and SciPy's filters are in double precision, where the device has it."""
    return promoted(arrays[0]._storage.runtime, FLOAT64, *(each.dtype for each in arrays))


def reachable(x: Array) -> Array:
    """With any strides, but in memory that a kernel can be given."""
    return copies.copy(x) if is_borrowed(x) else x


def dense(x: Array, dtype: DType | None = None) -> Array:
    """In C order, and in memory that a kernel can be given."""
    is_ready = _is_ready(x._layout, dtype) and not is_borrowed(x)
    return x if is_ready else copies.copy(x, dtype, "C")


@lru_cache(maxsize=1024)
def _is_ready(layout: Layout, dtype: DType | None) -> bool:
    return (dtype is None or dtype is layout.dtype) and layout.is_dense(range(len(layout.shape)))


def unaliased(values: Array, target: Array) -> Array:
    """Dense, and in other memory than ``target``."""
    return values.copy() if values._storage is target._storage else dense(values)


def as_bits(x: Array) -> Array:
    """The same memory as unsigned integers, so that one kernel serves every dtype of a size."""
    return copies.wrap(x._storage, _as_bits(x._layout), x._offset)


@lru_cache(maxsize=1024)
def _as_bits(layout: Layout) -> Layout:
    dtype = layout.dtype if layout.dtype.itemsize > 8 else dtypes.unsigned(layout.dtype)
    return layout_of(layout.shape, layout.strides, dtype)


def is_host_the_device(x: Array) -> bool:
    """Whether BLAS or NumPy's sort, on the array's own memory, is the schedule for this device."""
    return is_the_host(x._storage.runtime)


def is_the_host(runtime: Runtime) -> bool:
    return runtime.target.schedule == "cpu" and runtime.device.capabilities.unified_memory


def on_mapped_memory(function: Callable[..., object], out: Array, *inputs: Array) -> Array:
    """``function`` is given NumPy's views of ``out``, which it must fill, and of the inputs."""
    for each in inputs:
        each._storage.check_is_on(out._storage.runtime)
    try:
        if not call_in_place(function, (out, *inputs)):
            _call_on_maps(function, out, inputs)
    except np.linalg.LinAlgError:
        # The matrix may be singular only because an earlier operation failed.
        for each in inputs:
            host.prepare(each._storage, writes=False)
        raise
    for each in inputs:
        host.pass_on_checks(each, out)
    return out


def _call_on_maps(function: Callable[..., object], out: Array, inputs: Sequence[Array]) -> None:
    with ExitStack() as stack:
        views = _views(stack, inputs)
        function(stack.enter_context(sharing.mapped(out, "w")), *views)


def _views(stack: ExitStack, inputs: Sequence[Array]) -> list[Any]:
    # The program made no map, so its other threads may go on reading the inputs.
    return [stack.enter_context(sharing.mapped(each, "r", bars=False)) for each in inputs]


def from_mapped_memory(function: Callable[..., Sequence[Any]], *inputs: Array) -> list[Array]:
    """As :func:`on_mapped_memory`, for a function that makes its own results, which are copied."""
    runtime = inputs[0]._storage.runtime
    for each in inputs:
        each._storage.check_is_on(runtime)
    with ExitStack() as stack, np.errstate(all="ignore"):
        results = function(*_views(stack, inputs))
    return [copies.from_host(runtime, x, promoted(runtime, x.dtype)) for x in results]
