"""The one path by which NumPy computes on the host in Clarion's place. It is always counted."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from sys import _getframe
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core import dtypes, settings
from clarion._core.activity import tell
from clarion._core.aliasing import overlaps_itself
from clarion._core.callsite import frame_outside
from clarion._core.counters import count
from clarion._core.errors import FallbackError, FallbackWarning, Unsupported
from clarion._core.layout import layout_of
from clarion._numpy import copies
from clarion._numpy.arguments import promoted
from clarion._numpy.copies import assign, from_host, to_host
from clarion._numpy.ndarray import Array
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime

_warned: set[str] = set()


def on_host(
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    """Call ``function`` on host copies, write back those that it changes, and upload its arrays.

    A call that neither takes an array of Clarion's nor gives an array is no fallback.
    """
    if dtypes.is_exact.get():
        raise Unsupported(f"{name} is not on the device for these arguments")
    call, began = _Call(name), time.perf_counter_ns()
    result = call.run(function, arguments, options)
    if call.is_counted:
        tell("fallback", began, name)
    return result


def announce(name: str, policy: str) -> None:
    """Count a fallback that is about to happen. The policy may warn of it or forbid it."""
    if policy == "error":
        raise FallbackError(f"{name} would run on the host, and CLARION_FALLBACK=error")
    if policy == "warn" and name not in _warned:
        _warned.add(name)
        frame = frame_outside(("clarion", "numpy"), _getframe())
        message = f"{name} runs on the host, in NumPy"
        warnings.warn_explicit(message, FallbackWarning, frame.f_code.co_filename, frame.f_lineno)
    count("host_fallbacks")


def mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Apply ``convert`` to a value, or to the leaves of nested lists, tuples and named tuples."""
    if type(value) in (list, tuple):
        return type(value)([mapped(each, convert) for each in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([mapped(each, convert) for each in value])
    return convert(value)


def _view_like(array: Array, copy: NDArray[Any], view: NDArray[Any]) -> Array:
    """Turn NumPy's ``view`` of a downloaded ``copy`` into the same view of ``array``.

    Where there is no such view, return a read-only upload, so that no write is silently lost.
    """
    if copy.strides == array._layout.strides and view.dtype == copy.dtype and view.flags.aligned:
        is_safe = not overlaps_itself(view.shape, view.strides, view.itemsize)
        is_safe &= view.flags.writeable
        layout = layout_of(view.shape, view.strides, array._layout.dtype, is_safe)
        return copies.view(array, layout, view.ctypes.data - copy.ctypes.data)
    result = from_host(array._storage.runtime, view)
    layout = result._layout
    return copies.view(result, layout_of(layout.shape, layout.strides, layout.dtype, False))


class _Call:
    """One fallback: it downloads the arguments, writes back changes, and uploads the results."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._runtime: Runtime | None = None
        # Keyed by id: each array, its host copy, and that copy's bytes before the call.
        self._copies: dict[int, tuple[Array, NDArray[Any], bytes]] = {}
        self._given: list[Any] = []

    @property
    def is_counted(self) -> bool:
        return self._runtime is not None

    def run(
        self, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        lowered = [self._down(each) for each in arguments]
        result = function(*lowered, **{key: self._down(x) for key, x in options.items()})
        for array, copy, before in self._copies.values():
            if copy.tobytes() != before:
                assign(array, copy)
        return mapped(result, self._up)

    def _down(self, value: Any) -> Any:
        # A list without arrays stays the caller's own, which the function may change.
        found: list[bool] = []
        mapped(value, lambda each: found.append(isinstance(each, Array | np.ndarray)))
        return mapped(value, self._copy_of) if any(found) else value

    def _copy_of(self, value: Any) -> Any:
        if not isinstance(value, Array):
            self._given += [value] * isinstance(value, np.ndarray)
            return value
        if id(value) not in self._copies:
            self._begin(value._storage.runtime)
            copy = to_host(value)
            copy.flags.writeable = value._layout.writeable
            self._copies[id(value)] = (value, copy, copy.tobytes())
        copy = self._copies[id(value)][1]
        return copy[()] if value._layout.is_scalar else copy

    def _up(self, value: Any) -> Any:
        if type(value) is not np.ndarray or any(value is each for each in self._given):
            return value
        is_for_device = dtypes.is_supported(value.dtype) and value.dtype.isnative
        for array, copy, _ in self._copies.values():
            if value is copy:
                return array
            if np.may_share_memory(value, copy):
                if is_for_device:
                    return _view_like(array, copy, value)
                # A write to it would be lost.
                value.flags.writeable = False
        if not is_for_device:
            return value
        runtime = self._begin(self._runtime or runtime_of())
        dtype = promoted(runtime, value.dtype)
        return from_host(runtime, value, dtype)

    def _begin(self, runtime: Runtime) -> Runtime:
        if self._runtime is None:
            self._runtime = runtime
            announce(self._name, settings.fallback() or "warn")
        return self._runtime
