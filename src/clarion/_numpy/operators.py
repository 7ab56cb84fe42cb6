"""Python's operators on arrays."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from clarion._compiler.operations import COMPARISONS, UFUNCS
from clarion._core.errors import Unsupported
from clarion._numpy import fallback, recording
from clarion._numpy.array import Array, add_methods
from clarion._numpy.dispatch import has_own_rules
from clarion._numpy.recording import DEVICE_NUMBERS
from clarion._runtime import fast_path

_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv",
    "floor_divide": "floordiv", "remainder": "mod", "power": "pow", "bitwise_and": "and_",
    "bitwise_or": "or_", "bitwise_xor": "xor", "left_shift": "lshift", "right_shift": "rshift",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip


def _is_foreign(other: Any) -> bool:
    """Another library's array, such as Dask's or xarray's."""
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
    function = getattr(operator, "i" * in_place + _OPERATORS[name].rstrip("_" * in_place))
    return fallback.on_host(f"numpy.{name}", function, operands, {})


def _unary(name: str) -> Callable[[Array], Array]:
    operation = UFUNCS[name]
    return fast_path.unary(operation, lambda x, _: recording.apply(operation, (x,)))


def _binary(
    name: str, *, reflected: bool = False, in_place: bool = False
) -> Callable[[Array, Any], Array]:
    operation = UFUNCS[name]
    # A power depends on the values of its operands, and so may a comparison with an int.
    is_plain = name != "power"
    plain_numbers = DEVICE_NUMBERS - {int} if name in COMPARISONS else DEVICE_NUMBERS

    def method(self: Array, other: Any) -> Array:
        operands = (other, self) if reflected else (self, other)
        # A scalar cannot change, so `+=` rebinds it.
        out = self if in_place and not self._layout.is_scalar else None
        if is_plain and (type(other) is Array or type(other) in plain_numbers):
            return self._storage.runtime.current.tape.record(Array, operation, operands, out)
        if name == "power" and not reflected and type(other) in DEVICE_NUMBERS:
            return recording.power_operator(self, other, out)
        if type(other) is Array or type(other) in DEVICE_NUMBERS:
            return recording.apply(operation, operands, out)
        if name in ("equal", "not_equal") and not (is_array_like(other) or _is_foreign(other)):
            if isinstance(other, str | bytes) or _equals_only_itself(other):
                # Like NaN, these equal no element.
                return recording.apply(operation, (self, math.nan))
            # NumPy asks the object about each element.
            return _on_host(name, operands, False)  # type: ignore[no-any-return]
        if out is not None and _is_foreign(other) and hasattr(other, "__array__"):
            # Its reflected operator would rebind the name, and leave this array as it was.
            operands = (self, other := np.asarray(other))
        # As with NumPy's integers, `[0] * n` repeats the list.
        is_count = name == "multiply" and self._layout.is_scalar and self._layout.dtype.kind in "iu"
        if not is_array_like(other) or (is_count and isinstance(other, list | tuple)):
            return NotImplemented  # type: ignore[no-any-return]
        if not has_own_rules(type(other)):
            with suppress(Unsupported):
                return recording.apply(operation, operands, out)
        return _on_host(name, operands, out is not None)  # type: ignore[no-any-return]

    if in_place or not is_plain:
        return method
    return fast_path.binary(operation, method, DEVICE_NUMBERS, reflected)


def _methods_for(name: str) -> dict[str, Callable[[Array, Any], Array]]:
    short = _OPERATORS[name].rstrip("_")
    if name in COMPARISONS:
        return {f"__{short}__": _binary(name)}
    return {
        f"__{short}__": _binary(name),
        f"__r{short}__": _binary(name, reflected=True),
        f"__i{short}__": _binary(name, in_place=True),
    }


def _contains(self: Array, value: Any) -> bool:
    matches = self == value
    return isinstance(matches, Array) and bool(matches.any())


add_methods(
    **{key: method for name in _OPERATORS for key, method in _methods_for(name).items()},
    __neg__=_unary("negative"),
    __pos__=_unary("positive"),
    __abs__=_unary("absolute"),
    __invert__=_unary("invert"),
    __divmod__=lambda self, other: (self // other, self % other),
    __rdivmod__=lambda self, other: (other // self, other % self),
    __contains__=_contains,
)
