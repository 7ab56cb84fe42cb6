"""The array class: its attributes, indexing and copies. Each other family of methods is a base."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Literal, NoReturn, final

import numpy as np
from numpy.typing import DTypeLike

from clarion._array import (
    copies,
    elementwise,
    function_protocol,
    selecting,
    ufunc_protocol,
    views,
)
from clarion._array.arguments import ShapeLike, as_device_dtype, as_shape, axis_order
from clarion._array.copies import wrap
from clarion._array.export_methods import ExportMethods
from clarion._array.facets import Flags, Flat
from clarion._array.function_methods import FunctionMethods
from clarion._array.function_protocol import or_on_host
from clarion._array.indexing import HasArrays, assign, locate
from clarion._array.number_methods import NumberMethods
from clarion._array.operators import Operators, is_array_like
from clarion._array.reduction_methods import ReductionMethods
from clarion._array.reductions import deliver
from clarion._array.rounding import round_to
from clarion._array.routines.products import matmul
from clarion._array.view_methods import ViewMethods
from clarion._compiler.operations import CAST, UFUNCS
from clarion._core.dtypes import DType
from clarion._core.layout import Shape
from clarion._driver.device import Device


@final
class Array(
    NumberMethods, Operators, ViewMethods, ReductionMethods, FunctionMethods, ExportMethods
):
    """An n-dimensional array on a device, which behaves as NumPy's does.

    Make one with :func:`asarray` or another creation function. Operations are recorded, and run
    as fused kernels when a result is needed. Where NumPy would give a scalar, the result is a 0-d
    array that cannot change.
    """

    __module__ = "clarion"
    # `_base` is set on a view, and on an array when the first view of it is made.
    __slots__ = ("__weakref__", "_base")
    _base: Array | None
    # Above NumPy's 0, so that Dask joins and multiplies mixed chunks on the device.
    __array_priority__ = 1.0

    @property
    def shape(self) -> Shape:
        """The extent of each axis."""
        return self._layout.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        try:
            self._layout = self.reshape(shape, copy=False)._layout
        except ValueError as error:
            self.reshape(shape)
            raise AttributeError(str(error)) from None

    @property
    def dtype(self) -> DType:
        """The type of the elements: a NumPy dtype."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all of the elements."""
        return self._layout.nbytes

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next along each axis."""
        return self._layout.strides

    @property
    def device(self) -> Device:
        """The device that holds the elements."""
        return self._storage.runtime.device

    @property
    def flags(self) -> Flags:
        """Whether it is contiguous, and writeable."""
        return Flags(self)

    def setflags(
        self, write: bool | None = None, align: bool | None = None, uic: bool | None = None
    ) -> None:
        """Set ``flags.writeable``. An array is always aligned, and never writes back."""
        if uic or not (align or align is None):
            raise ValueError("only the flag writeable can be changed")
        if write is not None:
            self.flags.writeable = write

    @property
    def base(self) -> Array | None:
        """The array whose memory a view shows, or None for one that is not a view."""
        return getattr(self, "_base", None)

    @property
    def flat(self) -> Flat:
        """The elements in C order, to iterate, read or assign."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value

    def __getitem__(self, key: Any) -> Array:
        try:
            layout, shift, is_element = locate(self._layout, key)
        except HasArrays:
            return selecting.select(self, key)
        if self._layout.is_scalar and not is_element:
            return views.view(self, layout, shift)
        # The rest is `views.view`, without the call.
        selected = Array()
        selected._storage, selected._layout = self._storage, layout
        selected._offset = self._offset + shift
        if is_element:
            return self._storage.runtime.current.tape.record(Array, CAST, (selected,))
        try:
            base = self._base
        except AttributeError:
            base = self._base = None
        selected._base = self if base is None else base
        return selected

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._layout.is_scalar:
            raise TypeError(f"a {self.dtype} scalar does not support item assignment")
        try:
            layout, shift, _ = locate(self._layout, key)
        except HasArrays:
            return selecting.assign_to(self, key, value)
        return assign(wrap(Array, self._storage, layout, self._offset + shift), value, True)

    def item(self, *index: Any) -> Any:
        """One element as a Python number: the only one, or that at a flat or full index."""
        if not index:
            return self._only_element(ValueError).item()
        key = index[0] if len(index) == 1 else index
        return (self[key] if isinstance(key, tuple) else self.reshape(-1)[key]).item()

    def __delitem__(self, key: Any) -> NoReturn:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        if not self._layout.shape:
            raise TypeError("len() of a 0-d array")
        return self._layout.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not self._layout.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        matches = self == value
        return isinstance(matches, Array) and bool(matches.any())

    def copy(self, order: str = "C") -> Array:
        """A copy, which costs nothing unless it must be stored."""
        return copies.copy(self, None, order or "C", self._layout.is_scalar)

    def __copy__(self) -> Array:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy("K")

    @or_on_host
    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """The elements as another dtype. With ``copy=False``, this array if it will do."""
        target, order = as_device_dtype(self._storage.runtime, dtype), order or "K"
        if casting != "unsafe" and not np.can_cast(self.dtype, target, casting):
            raise TypeError(f"Cannot cast from {self.dtype} to {target} under the rule {casting!r}")
        if not copy and target is self.dtype and self._lies_in(order):
            return self
        copies.warn_if_imaginary_is_lost(self.dtype, target)
        return copies.copy(self, target, order, self._layout.is_scalar)

    def _lies_in(self, order: str) -> bool:
        return order == "K" or self._layout.is_dense(axis_order(self._layout, order))

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape and the size in place. New elements are zero.

        Views would keep the old memory, so they are an error unless ``refcheck`` is false.
        """
        extents = as_shape(shape[0] if len(shape) == 1 else shape) if shape else self.shape
        views.resize(self, extents, refcheck)

    def fill(self, value: Any) -> None:
        """Set every element to one value."""
        if np.ndim(value):
            raise ValueError(f"fill takes one value, not an array of shape {np.shape(value)}")
        self[...] = value

    def conj(self) -> Array:
        """The complex conjugate. As in NumPy, an array that is not complex is returned itself."""
        is_complex = self.dtype.kind == "c"
        return elementwise.apply(Array, UFUNCS["conjugate"], (self,)) if is_complex else self

    conjugate = conj

    @or_on_host
    def clip(self, min: Any = None, max: Any = None, out: Array | None = None) -> Array:
        """Limit the elements to a range. Either bound may be None."""
        return elementwise.clip(self, min, max, out)

    @or_on_host
    def round(self, decimals: int = 0, out: Array | None = None) -> Array:
        """Round to this many decimals, ties to even."""
        return round_to(self, decimals, out)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return ufunc_protocol.dispatch(Array, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if not all(issubclass(each, Array | np.ndarray) for each in types):
            return NotImplemented
        # Dask asks in this way whether we have structured dtypes. A fallback would say yes.
        if function is np.empty_like and np.dtype(options.get("dtype")).names:
            return NotImplemented
        return function_protocol.call(Array, function, arguments, options)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *(f"{year}.12" for year in range(2021, 2026))):
            raise ValueError(f"the array API standard has no version {api_version!r} up to 2025.12")
        return sys.modules["clarion"]

    def __matmul__(self, other: Any) -> Array:
        if type(other) is Array:
            return matmul(self, other)
        return _product(self, other, other)

    def __rmatmul__(self, other: Any) -> Array:
        return _product(other, self, other)

    def __imatmul__(self, other: Any) -> Array:
        return deliver((self @ other).astype(self.dtype, casting="same_kind", copy=False), self)


def _product(first: Any, second: Any, other: Any) -> Array:
    if not is_array_like(other):
        return NotImplemented  # type: ignore[no-any-return]
    return ufunc_protocol.dispatch(Array, np.matmul, "__call__", (first, second), {})  # type: ignore[no-any-return]
