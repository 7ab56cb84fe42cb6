"""Checking a launch's sizes and arguments against the kernel's signature."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clarion._core import dtypes
from clarion._core.callsite import describe
from clarion._core.dtypes import BOOL, UINT8
from clarion._kernels.types import CType, is_object
from clarion._numpy import sharing
from clarion._numpy.arguments import integers
from clarion._numpy.ndarray import Array
from clarion._runtime.driver import foreign_objects
from clarion._runtime.driver.calls import Sizes
from clarion._runtime.driver.user_programs import Parameter
from clarion._runtime.memory.buffer import Buffer
from clarion._runtime.tape import Runtime


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a kernel's ``local`` pointer: scratch memory that each work-group gets.

    Parameters
    ----------
    nbytes : int
        The size for one work-group.

    Raises
    ------
    ValueError
        If ``nbytes`` is not positive.

    Examples
    --------
    >>> program = xp.Program('''
    ...     kernel void swap_pairs(global int *x, local int *pair) {
    ...         pair[get_local_id(0)] = x[get_global_id(0)];
    ...         barrier(CLK_LOCAL_MEM_FENCE);
    ...         x[get_global_id(0)] = pair[1 - get_local_id(0)];
    ...     }
    ... ''')
    >>> x = xp.asarray([1, 2, 3, 4], "int32")
    >>> program.swap_pairs(4, 2, x, xp.LocalMemory(2 * x.itemsize))
    >>> x.tolist()
    [2, 1, 4, 3]
    """

    __module__ = "clarion"

    nbytes: int

    def __post_init__(self) -> None:
        if operator.index(self.nbytes) <= 0:
            raise ValueError(f"local memory needs a positive number of bytes, not {self.nbytes}")


class Pointed(NamedTuple):
    """An array that is passed for a pointer parameter."""

    array: Array
    writes: bool
    alignment: int


class Freed(NamedTuple):
    """A freed buffer that was passed to a checked kernel. The sanitizer reports it."""

    nbytes: int
    remark: str


class Foreign(NamedTuple):
    """One of PyOpenCL's objects."""

    handle: Any
    offset: int = 0
    nbytes: int | None = None
    """None unless it is plain memory."""


def checked_sizes(
    global_size: Any, local_size: Any, offset: Any, required: tuple[int, ...], is_uniform: bool
) -> Sizes:
    """Check a launch's sizes. ``required`` is the kernel's ``reqd_work_group_size``, or zeros."""
    size = integers(global_size, "the global size")
    if not 1 <= len(size) <= 3 or min(size) < 0:
        raise ValueError(f"the global size needs one to three extents, none negative: {size}")
    local = None if local_size is None else integers(local_size, "the local size")
    if any(required):
        local = local or required[: len(size)]
        if (*local, 1, 1)[:3] != required:
            raise ValueError(f"the kernel requires the local size {required}, not {local}")
    start = None if offset is None else integers(offset, "the global offset")
    for name, given, least in (("local size", local, 1), ("global offset", start, 0)):
        if given is not None and (len(given) != len(size) or min(given) < least):
            raise ValueError(f"the {name} {given} does not suit the global size {size}")
    if local and is_uniform and any(map(operator.mod, size, local)):
        raise ValueError(f"the global size {size} is not a multiple of the local size {local}")
    return size, local, start


def converter(
    runtime: Runtime, parameter: Parameter, type: CType, is_checked: bool
) -> Callable[[Any], Any]:
    """Return the function that checks and converts one parameter's argument.

    That function gives bytes, None or one of this module's classes. It has a fast path for plain
    arrays and numbers.
    """
    in_full = partial(_converted, runtime, parameter, type, is_checked=is_checked)
    dtype, writes = type.dtype, not parameter.is_const
    if parameter.space in ("global", "constant") and dtype is not None:

        def pointer(value: Any) -> Any:
            if value.__class__ is Array and value._storage.runtime is runtime:
                layout = value._layout
                if layout.dtype is dtype and layout.writeable and not layout.is_scalar:
                    return Pointed(value, writes, type.size)
            return in_full(value)

        return pointer
    if parameter.space != "private" or dtype is None or type.lanes > 1:
        return in_full
    pack = struct.Struct(dtype.char).pack
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    lowest, highest = int(limits.min), int(limits.max)
    kinds = (int, float) if dtype.kind == "f" else (int,)
    return lambda x: pack(x) if x.__class__ in kinds and lowest <= x <= highest else in_full(x)


def _converted(
    runtime: Runtime, parameter: Parameter, type: CType, value: Any, is_checked: bool
) -> Any:
    if parameter.space == "private" and not is_object(parameter):
        return _bytes_of(type, value)
    if parameter.space == "local":
        nbytes = (
            value.nbytes if isinstance(value, LocalMemory) else foreign_objects.local_bytes(value)
        )
        if nbytes is None:
            raise TypeError(f"expected LocalMemory(nbytes), not {_named(value)}")
        return LocalMemory(nbytes)
    if is_object(parameter) or not (value is None or isinstance(value, Array | Buffer)):
        return _foreign(runtime, parameter, type, value)
    if value is None:
        return None
    if value.device is not runtime.device:
        raise ValueError(f"it is on {value.device!r}, and the program is for {runtime.device!r}")
    if isinstance(value, Array):
        _check_elements(type, value.dtype)
    elif is_checked and value._freed_at is not None:
        return Freed(value.nbytes, f"was freed at {describe(*value._freed_at)}")
    else:
        value = sharing.over_buffer(runtime, value, UINT8, -1)
    if not parameter.is_const and (value._layout.is_scalar or not value._layout.writeable):
        raise ValueError("it is read-only, so the kernel must declare the pointer const")
    # A struct's alignment is not known, and is at most that of the largest vector.
    return Pointed(value, not parameter.is_const, type.size if type.dtype else 16)


def _named(value: Any) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")


def _check_elements(type: CType, dtype: np.dtype[Any]) -> None:
    if type.dtype is None or (dtype == BOOL and type.dtype.itemsize == 1):
        return
    if (dtypes.component(dtype) if dtype.kind == "c" else dtype) != type.dtype:
        raise TypeError(f"expected an array of {type.dtype}, not of {dtype}")


def _foreign(runtime: Runtime, parameter: Parameter, type: CType, value: Any) -> Foreign:
    context = runtime.device._connect().context
    if (found := foreign_objects.as_argument(value, context, is_object(parameter))) is None:
        wanted = (
            "a PyOpenCL object" if is_object(parameter) else "an array or a buffer on the device"
        )
        advice = ": upload it with asarray" if isinstance(value, np.ndarray | list) else ""
        raise TypeError(f"expected {wanted}, not {_named(value)}{advice}")
    if (dtype := getattr(value, "dtype", None)) is not None and dtype.kind != "V":
        _check_elements(type, dtype)
    return Foreign(*found)


def _bytes_of(type: CType, value: Any) -> bytes:
    if isinstance(value, Array):
        if value.size > type.lanes:
            raise TypeError(f"expected a value, not an array of shape {value.shape}")
        value = value.get()
    is_record = isinstance(value, np.ndarray | np.void) and value.dtype.kind == "V"
    if type.dtype is None or is_record:
        try:
            content = value.tobytes() if is_record else bytes(memoryview(value))
        except TypeError:
            raise TypeError(f"expected a NumPy record or bytes, not {_named(value)}") from None
        if len(content) != type.size:
            raise TypeError(f"expected {type.size} bytes, not {len(content)}")
        return content
    items = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(items, complex) and type.lanes == 2:
        items = (items.real, items.imag)
    items = list(items) if isinstance(items, list | tuple) else [items]
    if len(items) != type.lanes:
        raise TypeError(f"expected {type.lanes} number{'s' * (type.lanes > 1)}, not {len(items)}")
    is_float = type.dtype.kind == "f"
    for item in items:
        if not isinstance(item, (int, float, np.number) if is_float else (int, np.integer)) or (
            isinstance(item, np.complexfloating)
        ):
            raise TypeError(
                f"expected {'a real number' if is_float else 'an integer'}, not {item!r}"
            )
        if is_float and math.isfinite(item) and math.fabs(item) > float(np.finfo(type.dtype).max):
            raise OverflowError(f"{item!r} is too large for {type.dtype}")
    numbers = [float(item) if is_float else int(item) for item in items]
    return np.array(numbers, type.dtype).tobytes().ljust(type.size, b"\0")
