"""The methods of an array that show its elements in another shape, order or dtype."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from clarion._array import (
    views,
)
from clarion._array.arguments import Axes, ShapeLike, as_device_dtype
from clarion._array.function_protocol import or_on_host
from clarion._core.errors import Unsupported
from clarion._engine.storage import Handle


class ViewMethods(Handle):
    __slots__ = ()

    @or_on_host
    def view(self, dtype: DTypeLike | None = None, type: Any = None) -> Self:
        """The same memory, as another dtype if one is given."""
        if type is None and inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
            dtype, type = None, dtype
        if type is not None and type.__name__ != "ndarray":
            raise Unsupported(f"there is no {type.__name__} on a device")
        return views.reinterpreted(
            self,
            self._layout.dtype if dtype is None else as_device_dtype(self._storage.runtime, dtype),
        )

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        return views.transpose(self)

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        return views.matrix_transpose(self)

    @property
    def real(self) -> Self:
        """A view of the real parts."""
        return views.part(self, is_imaginary=False)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value  # type: ignore[index]

    @property
    def imag(self) -> Self:
        """A view of the imaginary parts, or read-only zeros if the dtype is not complex."""
        return views.part(self, is_imaginary=True)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self._layout.dtype.kind != "c":
            raise TypeError(f"an array of {self._layout.dtype} has no imaginary part to set")
        self.imag[...] = value  # type: ignore[index]

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Self:
        """The same elements in another shape: a view wherever NumPy's would be one."""
        if not shape:
            raise TypeError("reshape() needs a shape")
        extents: ShapeLike = shape[0] if len(shape) == 1 else shape
        return views.reshape(self, extents, order, copy)

    def transpose(self, *axes: Any) -> Self:
        """A view with the axes in the order given, or reversed."""
        order: Sequence[int] | None = axes[0] if len(axes) == 1 else axes or None
        return views.transpose(self, order)

    def swapaxes(self, axis1: int, axis2: int, /) -> Self:
        """A view with two axes swapped."""
        return views.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axes = None) -> Self:
        """A view without these axes of extent 1, or without all such."""
        return views.squeeze(self, axis)

    def ravel(self, order: str = "C") -> Self:
        """The elements along one axis: a view if they lie without gaps."""
        return views.ravel(self, order)

    def flatten(self, order: str = "C") -> Self:
        """A copy of the elements along one axis."""
        return views.ravel(self, order, must_copy=True)
