"""An array of one element as a Python number. Most of these read it from the device."""

import math
import operator
from typing import Any

from numpy.typing import NDArray

from clarion._array.copies import to_host
from clarion._array.rounding import round_to
from clarion._engine.storage import Handle


class NumberMethods(Handle):
    __slots__ = ()

    def _only_element(self, error: type[Exception]) -> NDArray[Any]:
        if self._layout.size != 1:
            shape = self._layout.shape
            raise error(f"only an array of one element is a number, not one of shape {shape}")
        return to_host(self)

    def _number(self) -> Any:
        return self._only_element(TypeError).item()

    def __bool__(self) -> bool:
        if self._layout.size != 1:
            raise ValueError(
                f"The truth value of an array of shape {self._layout.shape} is ambiguous. "
                "Use a.any() or a.all()"
            )
        return bool(to_host(self))

    def __int__(self) -> int:
        return int(self._only_element(TypeError))

    def __float__(self) -> float:
        return float(self._only_element(TypeError))

    def __complex__(self) -> complex:
        return complex(self._only_element(TypeError))

    def __index__(self) -> int:
        shape, dtype = self._layout.shape, self._layout.dtype
        if shape or dtype.kind not in "iu":
            raise TypeError(f"an array of {dtype} and shape {shape} is not an integer")
        return operator.index(self._number())

    def __round__(self, ndigits: int | None = None) -> Any:
        if shape := self._layout.shape:
            raise TypeError(f"round() takes a number; use .round() on an array of shape {shape}")
        return round(self._number()) if ndigits is None else round_to(self, ndigits)

    def __floor__(self) -> int:
        return math.floor(self._number())  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self._number())  # type: ignore[no-any-return]

    def __trunc__(self) -> int:
        return int(self)

    def is_integer(self) -> bool:
        """Whether a number is whole."""
        return float(self).is_integer()

    def as_integer_ratio(self) -> tuple[int, int]:
        """A number as an exact fraction."""
        return self._number().as_integer_ratio()  # type: ignore[no-any-return]

    def bit_count(self) -> int:
        """The ones in the magnitude of an integer."""
        return operator.index(self).bit_count()

    def __hash__(self) -> int:
        if not self._layout.is_scalar:
            raise TypeError("unhashable type: 'clarion.Array'")
        return hash(self._number())
