"""An array as a NumPy array, as bytes, lists or one Python number, or on another device."""

from __future__ import annotations

import math
import operator
import sys
from contextlib import nullcontext
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._core.callsite import describe
from clarion._numpy import borrowers, copies, loans
from clarion._numpy.dispatch import numpys_method
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime import host
from clarion._runtime.driver.device import Device
from clarion._runtime.runtime import runtime_of
from clarion._runtime.stream import Stream


def _get(self: Array, *, out: NDArray[Any] | None = None, blocking: bool = True) -> NDArray[Any]:
    return copies.to_host(self, out, blocking)


def _to_device(
    self: Array, device: Device | int | str, /, *, stream: Stream | None = None
) -> Array:
    if not isinstance(stream, Stream | None):
        raise TypeError(f"stream must be a clarion.Stream, not {type(stream).__name__}")
    runtime = runtime_of(device)
    if runtime is self._storage.runtime:
        return self
    with stream or nullcontext():
        return copies.from_host(runtime, self.get())


def _tobytes(self: Array, order: Any = "C") -> bytes:
    return self.get().tobytes(order)


def _bytes(self: Array) -> bytes:
    is_count = not self._layout.shape and self._layout.dtype.kind in "iu"
    return bytes(self.get().item()) if is_count else self.tobytes()


def _tofile(self: Array, file: Any, sep: str = "", format: str = "%s") -> None:
    self.get().tofile(file, sep, format)


def _tolist(self: Array) -> Any:
    return self.get().tolist()


def _lent(x: Array, frame: FrameType | None, names_dtype: bool) -> NDArray[Any] | None:
    """Lend the array if the code converting it in ``frame`` is a library's, else give None."""
    if frame is None or x._layout.is_scalar or not x._layout.size:
        return None
    need = borrowers.need_of(x, frame, names_dtype)
    if need != "doubtful loan":
        return loans.lend(x) if need == "loan" else None
    return loans.lend(
        x,
        f"the compiled function called at {describe(frame.f_code, frame.f_lasti)} wrote to a "
        "Clarion array, which it may have taken for a copy: call it through a variable",
    )


def _array(self: Array, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    if not copy and (dtype is None or dtype == self._layout.dtype):
        lent = _lent(self, sys._getframe().f_back, dtype is not None)
        if lent is not None:
            return lent
    if copy is False:
        raise ValueError("an array on a device cannot become a NumPy array without a copy")
    return np.asarray(self.get(), dtype)


def _array_interface(self: Array) -> dict[str, Any]:
    # For Python code that asks by name, as Pillow does. NumPy itself would prefer it to
    # `__array__`, and would then overlook `copy=False`.
    if "__array_interface__" not in sys._getframe(1).f_code.co_names:
        raise AttributeError("__array_interface__")
    if (lent := _lent(self, sys._getframe(1), False)) is not None:
        span: Any = lent.base
        place = {"data": span, "offset": lent.ctypes.data - span.ctypes.data}
        return {**lent.__array_interface__, **place, "strides": lent.strides}
    copy = np.asarray(self.get(), order="C")
    return {**copy.__array_interface__, "data": copy, "strides": copy.strides}


def only_element(self: Array, error: type[Exception]) -> NDArray[Any]:
    if self._layout.size != 1:
        shape = self._layout.shape
        raise error(f"only an array of one element is a number, not one of shape {shape}")
    return copies.to_host(self)


def _number(self: Array) -> Any:
    value = host.number(self)
    return only_element(self, TypeError).item() if value is None else value


def _bool(self: Array) -> bool:
    if (value := host.number(self)) is not None:
        return bool(value)
    if self._layout.size != 1:
        raise ValueError(
            f"The truth value of an array of shape {self._layout.shape} is ambiguous. "
            "Use a.any() or a.all()"
        )
    return bool(copies.to_host(self))


def _int(self: Array) -> int:
    value = host.number(self)
    return int(only_element(self, TypeError) if value is None else value)


def _float(self: Array) -> float:
    value = host.number(self)
    return float(only_element(self, TypeError) if value is None else value)


def _complex(self: Array) -> complex:
    return complex(only_element(self, TypeError))


def _index(self: Array) -> int:
    shape, dtype = self._layout.shape, self._layout.dtype
    if shape or dtype.kind not in "iu":
        raise TypeError(f"an array of {dtype} and shape {shape} is not an integer")
    return operator.index(_number(self))


def _round(self: Array, ndigits: int | None = None) -> Any:
    if shape := self._layout.shape:
        raise TypeError(f"round() takes a number; use .round() on an array of shape {shape}")
    return round(_number(self)) if ndigits is None else self.round(ndigits)


def _floor(self: Array) -> int:
    return math.floor(_number(self))  # type: ignore[no-any-return]


def _ceil(self: Array) -> int:
    return math.ceil(_number(self))  # type: ignore[no-any-return]


def _is_integer(self: Array) -> bool:
    return float(self).is_integer()


def _as_integer_ratio(self: Array) -> tuple[int, int]:
    return _number(self).as_integer_ratio()  # type: ignore[no-any-return]


def _bit_count(self: Array) -> int:
    return operator.index(self).bit_count()


def _hash(self: Array) -> int:
    if not self._layout.is_scalar:
        raise TypeError("unhashable type: 'clarion.Array'")
    return hash(_number(self))


add_methods(
    get=_get,
    to_device=_to_device,
    tobytes=_tobytes,
    __bytes__=_bytes,
    tofile=_tofile,
    tolist=_tolist,
    __array__=_array,
    __bool__=_bool,
    __int__=_int,
    __float__=_float,
    __complex__=_complex,
    __index__=_index,
    __round__=_round,
    __floor__=_floor,
    __ceil__=_ceil,
    __trunc__=_int,
    is_integer=_is_integer,
    as_integer_ratio=_as_integer_ratio,
    bit_count=_bit_count,
    __hash__=_hash,
    __array_interface__=property(_array_interface),
    byteswap=numpys_method("byteswap"),
    getfield=numpys_method("getfield"),
    setfield=numpys_method("setfield"),
    dump=numpys_method("dump"),
    dumps=numpys_method("dumps"),
)
