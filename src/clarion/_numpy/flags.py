"""What ``array.flags`` gives."""

from __future__ import annotations

from clarion._core.aliasing import overlaps_itself
from clarion._core.layout import layout_of
from clarion._numpy.copies import is_borrowed
from clarion._numpy.ndarray import Array, add_methods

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


def _setflags(
    self: Array, write: bool | None = None, align: bool | None = None, uic: bool | None = None
) -> None:
    if uic or not (align or align is None):
        raise ValueError("only the flag writeable can be changed")
    if write is not None:
        self.flags.writeable = write


add_methods(
    setflags=_setflags,
    flags=property(Flags),
)
