"""The scalar IR: branch-free arithmetic on bools, integers, float32 and float64.

Every primitive means the same on every device. What OpenCL C leaves undefined, or defines unlike
NumPy, is ruled out here or spelled out by the code that builds on it.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any, TypeAlias

from clarion._core.dtypes import BOOL, DType, unsigned

Operand: TypeAlias = "Value | float"
Parts: TypeAlias = tuple["Value", ...]
"""One element: a single value, or a real and an imaginary part."""


class Graph:
    """The values of one kernel. Asking twice for the same value gives the same object."""

    def __init__(self) -> None:
        self.values: dict[object, Value] = {}

    def make(
        self, op: str, dtype: DType, args: tuple[Value, ...] = (), detail: Any = None
    ) -> Value:
        # The repr tells 0.0 from -0.0, and finds NaN again.
        key = (op, dtype, args, repr(detail))
        if (value := self.values.get(key)) is None:
            value = self.values[key] = Value(self, len(self.values), op, dtype, args, detail)
        return value

    def constant(self, number: float, dtype: DType) -> Value:
        return self.make("constant", dtype, (), dtype.type(number).item())

    def variable(self, name: str, dtype: DType) -> Value:
        """A value that the surrounding C code provides."""
        return self.make("variable", dtype, (), name)


class Value:
    """One value for each element. Integer arithmetic wraps.

    ``==`` is identity, so that values can be keys; :meth:`eq` and :meth:`ne` compare elements.
    """

    __slots__ = ("args", "detail", "dtype", "graph", "number", "op", "varies")

    def __init__(
        self, graph: Graph, number: int, op: str, dtype: DType, args: tuple[Value, ...], detail: Any
    ) -> None:
        self.graph = graph
        self.number = number
        self.op = op
        self.dtype = dtype
        self.args = args
        self.detail = detail
        # Whether it differs between the elements of one row of a reduction.
        self.varies: bool = any(arg.varies for arg in args)

    def like(self, other: Operand) -> Value:
        """``other`` as a value of this one's dtype."""
        value = other if isinstance(other, Value) else self.graph.constant(other, self.dtype)
        assert value.dtype is self.dtype, f"{value.dtype} mixed with {self.dtype}"
        return value

    def _with(self, op: str, other: Operand, dtype: DType | None = None) -> Value:
        return self.graph.make(op, self.dtype if dtype is None else dtype, (self, self.like(other)))

    def __add__(self, other: Operand) -> Value:
        return self._with("+", other)

    def __sub__(self, other: Operand) -> Value:
        return self._with("-", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._with("*", other)

    def __truediv__(self, other: Operand) -> Value:
        """For integers this truncates, and the caller rules out a zero divisor and overflow."""
        return self._with("/", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Value:
        return self._with("&", other)

    def __or__(self, other: Operand) -> Value:
        return self._with("|", other)

    def __xor__(self, other: Operand) -> Value:
        return self._with("^", other)

    def __lshift__(self, other: Operand) -> Value:
        """Any value if the count is not less than the width, and likewise to the right."""
        return self._with("<<", other)

    def __rshift__(self, other: Operand) -> Value:
        return self._with(">>", other)

    def __lt__(self, other: Operand) -> Value:
        return self._with("<", other, BOOL)

    def __le__(self, other: Operand) -> Value:
        return self._with("<=", other, BOOL)

    def __gt__(self, other: Operand) -> Value:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Value:
        return self._with("==", other, BOOL)

    def ne(self, other: Operand) -> Value:
        return self._with("!=", other, BOOL)

    def __neg__(self) -> Value:
        return (
            self.graph.make("negate", self.dtype, (self,)) if self.dtype.kind == "f" else 0 - self
        )

    def __invert__(self) -> Value:
        return self.graph.make("invert", self.dtype, (self,))

    def __abs__(self) -> Value:
        if self.dtype.kind != "f":
            return select(self < 0, -self, self)
        return (self.bits_as(unsigned(self.dtype)) & ~self._sign_mask()).bits_as(self.dtype)

    def with_sign_of(self, other: Value) -> Value:
        bits = unsigned(self.dtype)
        sign = other.bits_as(bits) & self._sign_mask()
        return (abs(self).bits_as(bits) | sign).bits_as(self.dtype)

    def _sign_mask(self) -> Value:
        return self.graph.constant(1 << (8 * self.dtype.itemsize - 1), unsigned(self.dtype))

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the kernel runs: use select")

    def to(self, dtype: DType) -> Value:
        """Convert. The caller keeps a float within the range of the integer that it becomes."""
        if dtype is self.dtype:
            return self
        return self.ne(0) if dtype is BOOL else self.graph.make("convert", dtype, (self,))

    def bits_as(self, dtype: DType) -> Value:
        return self if dtype is self.dtype else self.graph.make("reinterpret", dtype, (self,))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    model = if_true if isinstance(if_true, Value) else if_false
    assert isinstance(model, Value), "one side must give the dtype"
    args = (condition, model.like(if_true), model.like(if_false))
    return model.graph.make("select", model.dtype, args)


def choose(condition: Value, if_true: tuple[Operand, ...], if_false: Parts) -> Parts:
    return tuple(select(condition, x, y) for x, y in zip(if_true, if_false))


def call(function: str, first: Value, *others: Operand) -> Value:
    """A function of OpenCL C, or of ``helpers.cl``, whose arguments and result have one type."""
    return first.graph.make("call", first.dtype, (first, *map(first.like, others)), function)


def required(roots: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """The values that must be computed to get from ``known`` to ``roots``, arguments first."""
    found: set[Value] = set()
    pending = list(roots)
    while pending:
        value = pending.pop()
        if value not in found and value not in known:
            found.add(value)
            pending += value.args
    return sorted(found, key=lambda value: value.number)
