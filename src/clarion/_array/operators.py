"""Python's operators on arrays."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from typing import Any, Self, TypeVar

import numpy as np

from clarion._array import elementwise, fallback
from clarion._array.elementwise import DEVICE_NUMBERS
from clarion._array.function_protocol import has_own_rules
from clarion._compiler.operations import COMPARISONS, UFUNCS
from clarion._core.errors import Unsupported
from clarion._engine import fast_path
from clarion._engine.storage import Handle

_A = TypeVar("_A", bound=Handle)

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


def _on_host(name: str, operands: tuple[Any, ...], kind: type[Handle], in_place: bool) -> Any:
    # Python's operator and not the ufunc: a matrix has a product of its own.
    function = getattr(operator, "i" * in_place + _OPERATORS[name].rstrip("_" * in_place))
    return fallback.on_host(kind, f"numpy.{name}", function, operands, {})


def _unary(name: str) -> Callable[[_A], _A]:
    operation = UFUNCS[name]
    return fast_path.unary(operation, lambda x, _: elementwise.apply(type(x), operation, (x,)))


def _binary(
    name: str, *, reflected: bool = False, in_place: bool = False
) -> Callable[[_A, Any], _A]:
    operation = UFUNCS[name]
    # A power depends on the values of its operands, and so may a comparison with an int.
    is_plain = name != "power"
    plain_numbers = DEVICE_NUMBERS - {int} if name in COMPARISONS else DEVICE_NUMBERS

    def method(self: _A, other: Any) -> _A:
        kind = type(self)
        operands = (other, self) if reflected else (self, other)
        # A scalar cannot change, so `+=` rebinds it.
        out = self if in_place and not self._layout.is_scalar else None
        if is_plain and (type(other) is kind or type(other) in plain_numbers):
            return self._storage.runtime.current.tape.record(kind, operation, operands, out)
        if name == "power" and not reflected and type(other) in DEVICE_NUMBERS:
            return elementwise.power_operator(self, other, out)
        if type(other) is kind or type(other) in DEVICE_NUMBERS:
            return elementwise.apply(kind, operation, operands, out)
        if name in ("equal", "not_equal") and not (is_array_like(other) or _is_foreign(other)):
            if isinstance(other, str | bytes) or _equals_only_itself(other):
                # Like NaN, these equal no element.
                return elementwise.apply(kind, operation, (self, math.nan))
            # NumPy asks the object about each element.
            return _on_host(name, operands, kind, False)  # type: ignore[no-any-return]
        if out is not None and _is_foreign(other) and hasattr(other, "__array__"):
            # Its reflected operator would rebind the name, and leave this array as it was.
            operands = (self, other := np.asarray(other))
        # As with NumPy's integers, `[0] * n` repeats the list.
        is_count = name == "multiply" and self._layout.is_scalar and self._layout.dtype.kind in "iu"
        if not is_array_like(other) or (is_count and isinstance(other, list | tuple)):
            return NotImplemented  # type: ignore[no-any-return]
        if not has_own_rules(type(other)):
            with suppress(Unsupported):
                return elementwise.apply(kind, operation, operands, out)
        return _on_host(name, operands, kind, out is not None)  # type: ignore[no-any-return]

    if in_place or not is_plain:
        return method
    return fast_path.binary(operation, method, DEVICE_NUMBERS, reflected)


def _three_ways(name: str) -> tuple[Callable[[_A, Any], _A], ...]:
    return _binary(name), _binary(name, reflected=True), _binary(name, in_place=True)


class Operators(Handle):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _three_ways("add")
    __sub__, __rsub__, __isub__ = _three_ways("subtract")
    __mul__, __rmul__, __imul__ = _three_ways("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _three_ways("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _three_ways("floor_divide")
    __mod__, __rmod__, __imod__ = _three_ways("remainder")
    __pow__, __rpow__, __ipow__ = _three_ways("power")
    __and__, __rand__, __iand__ = _three_ways("bitwise_and")
    __or__, __ror__, __ior__ = _three_ways("bitwise_or")
    __xor__, __rxor__, __ixor__ = _three_ways("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _three_ways("left_shift")
    __rshift__, __rrshift__, __irshift__ = _three_ways("right_shift")

    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")

    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("absolute")
    __invert__ = _unary("invert")

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return other // self, other % self
