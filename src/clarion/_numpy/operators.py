"""Python's operators on arrays."""

import math
import operator
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from clarion._compiler.operations import CAST, UFUNCS
from clarion._core.errors import Unsupported
from clarion._native import connect_arrays
from clarion._numpy import fallback, recording
from clarion._numpy.dispatch import has_own_rules
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.recording import DEVICE_NUMBERS, OPERATORS


def _is_foreign(other: Any) -> bool:
    """Whether it is another library's array, such as Dask's or xarray's."""
    return has_own_rules(type(other)) and not isinstance(other, np.ndarray)


def is_array_like(other: Any) -> bool:
    """Whether to take an operand, or to let it try its own reflected operator."""
    if _is_foreign(other):
        return False
    return isinstance(other, Number | list | tuple | range) or hasattr(other, "__array__")


def _equals_only_itself(other: Any) -> bool:
    kind: Any = type(other)
    is_plain = kind.__eq__ is object.__eq__ and kind.__ne__ is object.__ne__
    return other is None or (is_plain and not hasattr(kind, "__len__"))


def _on_host(name: str, operands: tuple[Any, ...], in_place: bool) -> Any:
    # Python's operator and not the ufunc: a matrix has a product of its own.
    function = getattr(operator, f"__{'i' * in_place}{OPERATORS[name]}__")
    return fallback.on_host(f"numpy.{name}", function, operands, {})


def _operate(self: Array, name: str, other: Any, is_reflected: bool, out: Array | None) -> Any:
    """A binary operator, for the operands that the native core does not record by itself."""
    operation, operands = UFUNCS[name], (other, self) if is_reflected else (self, other)
    if name == "power" and not is_reflected and type(other) in DEVICE_NUMBERS:
        return recording.power_operator(self, other, out)
    if type(other) is Array or type(other) in DEVICE_NUMBERS:
        return recording.apply(operation, operands, out)
    if name in ("equal", "not_equal") and not (is_array_like(other) or _is_foreign(other)):
        if isinstance(other, str | bytes) or _equals_only_itself(other):
            # Like NaN, these equal no element.
            return recording.apply(operation, (self, math.nan))
        # NumPy asks the object about each element.
        return _on_host(name, operands, False)
    if out is not None and _is_foreign(other) and hasattr(other, "__array__"):
        # Its reflected operator would rebind the name, and leave this array as it was.
        operands = (self, other := np.asarray(other))
    # As with NumPy's integers, `[0] * n` repeats the list.
    is_count = name == "multiply" and self._layout.is_scalar and self._layout.dtype.kind in "iu"
    if not is_array_like(other) or (is_count and isinstance(other, list | tuple)):
        return NotImplemented
    if not has_own_rules(type(other)):
        with suppress(Unsupported):
            return recording.apply(operation, operands, out)
    return _on_host(name, operands, out is not None)


def _contains(self: Array, value: Any) -> bool:
    matches = self == value
    return isinstance(matches, Array) and bool(matches.any())


connect_arrays(Array, UFUNCS | {"cast": CAST})
add_methods(
    _operate=_operate,
    __divmod__=lambda self, other: (self // other, self % other),
    __rdivmod__=lambda self, other: (other // self, other % self),
    __contains__=_contains,
)
