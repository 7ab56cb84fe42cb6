"""What ``array.flags`` and ``array.flat`` give."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clarion._array.routines.basics import is_borrowed
from clarion._array.views import overlaps_itself
from clarion._core.layout import layout_of

if TYPE_CHECKING:
    from clarion._array.array import Array

_LETTERS = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
    "X": "writebackifcopy",
}


class Flags:
    __slots__ = ("_array",)
    aligned, writebackifcopy = True, False

    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._layout.is_dense(range(self._array.ndim))

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return self._array._layout.is_dense(reversed(range(self._array.ndim)))

    fortran = f_contiguous

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def writeable(self) -> bool:
        return self._array._layout.writeable and not self._array._layout.is_scalar

    @writeable.setter
    def writeable(self, value: bool) -> None:
        old = self._array._layout
        if value and not (self.writeable or self._may_be_written()):
            raise ValueError("this array cannot be made writeable: copy it")
        if not old.is_scalar:
            self._array._layout = layout_of(old.shape, old.strides, old.dtype, bool(value))

    def _may_be_written(self) -> bool:
        x = self._array
        if x._layout.is_scalar or x._storage.exposures or is_borrowed(x):
            return False
        is_allowed = x.base is None or x.base._layout.writeable
        return is_allowed and not overlaps_itself(x.shape, x.strides, x.itemsize)

    def __getitem__(self, key: str) -> bool:
        name = _LETTERS.get(key, key.lower())
        if name.startswith("_") or not hasattr(self, name):
            raise KeyError(key)
        return bool(getattr(self, name))

    def __setitem__(self, key: str, value: bool) -> None:
        if _LETTERS.get(key, key.lower()) != "writeable":
            raise KeyError(f"only WRITEABLE can be set, not {key!r}")
        self.writeable = value

    def __repr__(self) -> str:
        return "\n".join(f"  {name.upper()} : {self[name]}" for name in _LETTERS.values())


def _compared(comparison: Any) -> Any:
    return lambda flat, other: comparison(flat.base.reshape(-1), other)


class Flat:
    """The elements in C order."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._visited = 0

    @property
    def base(self) -> Array:
        return self._array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self._visited == len(self):
            raise StopIteration
        self._visited += 1
        return self._array[np.unravel_index(self._visited - 1, self._array.shape)]

    def __getitem__(self, key: Any) -> Array:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        flat = self._array.reshape(-1)
        if isinstance(key, int | np.integer):
            flat[key] = value
        else:
            is_here = isinstance(value, type(flat))
            values = value if is_here else np.asarray(value, flat.dtype)
            if values.size == 1:
                flat[key] = values.reshape(())
            elif values.size:
                is_list = isinstance(key, np.ndarray | type(flat)) and key.dtype.kind != "b"
                shape = key.shape if is_list else flat[key].shape
                flat[key] = values if values.shape == shape else np.resize(values, shape)
        if flat._storage is not self._array._storage:
            self._array[...] = flat.reshape(self._array.shape)

    def copy(self) -> Array:
        return self._array.flatten()

    __eq__, __ne__ = _compared(operator.eq), _compared(operator.ne)
    __lt__, __le__ = _compared(operator.lt), _compared(operator.le)
    __gt__, __ge__ = _compared(operator.gt), _compared(operator.ge)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._array, dtype).ravel()
