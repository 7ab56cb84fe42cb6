"""The methods by which an array's elements leave it: for the host, a file or another library."""

from __future__ import annotations

import operator
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._array import (
    copies,
    dlpack,
    exchange,
    pickling,
    printing,
    sharing,
)
from clarion._driver.device import Device
from clarion._engine.runtime import runtime_of
from clarion._engine.storage import Handle
from clarion._engine.stream import Stream


class ExportMethods(Handle):
    __slots__ = ()

    flush = sharing.memmap_attribute("flush", "Call it to write a mapped file's changes to disk.")
    filename = sharing.memmap_attribute("filename", "The path of a mapped file.")
    mode = sharing.memmap_attribute("mode", "How a file is mapped: 'r', 'r+', 'w+' or 'c'.")
    offset = sharing.memmap_attribute("offset", "Where in a mapped file the map starts, in bytes.")

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (), pickling.state_of(self, operator.index(protocol))

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickling.restore(self, state)

    def get(self, *, out: NDArray[Any] | None = None, blocking: bool = True) -> NDArray[Any]:
        """Run what is needed, and copy the elements to ``out`` or to a new NumPy array.

        With ``blocking=False`` the result must not be touched before the next ``synchronize``.
        """
        return copies.to_host(self, out, blocking)

    def map(self, mode: str = "rw") -> AbstractContextManager[NDArray[Any]]:
        """Lend the elements to the host as a NumPy array. See :meth:`clarion.memory.Buffer.map`."""
        return sharing.mapped(self, mode)

    def to_device(self, device: Device | int | str, /, *, stream: Stream | None = None) -> Self:
        """This array if it is on ``device``, and otherwise a copy there, made on ``stream``."""
        if not isinstance(stream, Stream | None):
            raise TypeError(f"stream must be a clarion.Stream, not {type(stream).__name__}")
        runtime = runtime_of(device)
        if runtime is self._storage.runtime:
            return self
        with stream or nullcontext():
            return copies.from_host(type(self), runtime, self.get())

    def tobytes(self, order: Any = "C") -> bytes:
        """The elements as bytes."""
        return self.get().tobytes(order)

    def __bytes__(self) -> bytes:
        is_count = not self._layout.shape and self._layout.dtype.kind in "iu"
        return bytes(self.get().item()) if is_count else self.tobytes()

    def tofile(self, file: Any, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file, as bytes or as text."""
        self.get().tofile(file, sep, format)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.get().tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on a device cannot become a NumPy array without a copy")
        return np.asarray(self.get(), dtype)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # For Python code that asks by name, as Pillow does. NumPy itself would prefer it to
        # `__array__`, and would then overlook `copy=False`.
        if "__array_interface__" not in sys._getframe(1).f_code.co_names:
            raise AttributeError("__array_interface__")
        host = np.asarray(self.get(), order="C")
        return {**host.__array_interface__, "data": host, "strides": host.strides}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.OPENCL

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        """Its OpenCL buffer, or with ``dl_device=(1, 0)`` a copy on the CPU."""
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def to_pyopencl(self, queue: Any, /) -> Any:
        """A ``pyopencl.array.Array`` over the same memory. The queue is on ``device.context``."""
        return exchange.to_pyopencl(self, queue)

    def __repr__(self) -> str:
        return printing.as_repr(self)

    def _repr_html_(self) -> str:
        return printing.as_html(self)

    def __str__(self) -> str:
        return printing.as_str(self)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self._layout.shape else format(self.get()[()], spec)
