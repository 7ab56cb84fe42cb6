"""Expressions over views: the form in which fused work goes from the planner to a schedule."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from clarion._compiler.instructions import Param, View
from clarion._compiler.operations import REDUCTIONS
from clarion._core.dtypes import DType
from clarion._core.layout import Shape


class Expression:
    """An operation on other expressions, or a leaf. Equal only to itself."""

    __slots__ = ("dtype", "leaf", "operands", "operation", "phase")

    def __init__(
        self,
        operation: str,
        dtype: DType,
        operands: tuple["Expression", ...] = (),
        leaf: View | Param | None = None,
    ) -> None:
        self.operation = operation
        self.dtype = dtype
        self.operands = operands
        self.leaf = leaf
        # How many reductions must finish, one after the other, before this is known.
        phase = 0
        for operand in operands:
            if operand.phase > phase:
                phase = operand.phase
        self.phase: int = phase + (operation in REDUCTIONS)


def leaf(source: View | Param) -> Expression:
    """The leaf of an indexed view is no value, but where a gather counts its places from."""
    if isinstance(source, Param):
        return Expression("param", source.dtype, (), source)
    return Expression("origin" if source.is_indexed else "load", source.dtype, (), source)


def cast(value: Expression, dtype: DType) -> Expression:
    return value if value.dtype is dtype else Expression("cast", dtype, (value,))


def walk(roots: Iterable[Expression]) -> list[Expression]:
    """Every expression under the roots, once, operands first."""
    seen: dict[Expression, None] = {}
    _visit(roots, seen)
    return list(seen)


def _visit(expressions: Iterable[Expression], seen: dict[Expression, None]) -> None:
    for expression in expressions:
        if expression not in seen:
            if expression.operands:
                _visit(expression.operands, seen)
            seen[expression] = None


class Rewriter:
    """Copies expressions, merging the equal ones."""

    def __init__(self) -> None:
        self.known: dict[object, Expression] = {}

    def copy(
        self, root: Expression, replace: Callable[[Expression], Expression | None]
    ) -> Expression:
        """Where ``replace`` returns an expression, that is used and its subject is not entered."""
        return self._copy(root, replace, {})

    # A recursive closure would be a reference cycle, and keep whatever `replace` holds alive.
    def _copy(
        self,
        old: Expression,
        replace: Callable[[Expression], Expression | None],
        copies: dict[Expression, Expression],
    ) -> Expression:
        new = copies.get(old)
        if new is None:
            new = replace(old)
            if new is None:
                operands = tuple([self._copy(each, replace, copies) for each in old.operands])
                new = Expression(old.operation, old.dtype, operands, old.leaf)
            key = (new.operation, new.dtype, new.operands, new.leaf)
            new = copies[old] = self.known.setdefault(key, new)
        return new


class Fused(NamedTuple):
    """The work of one kernel. Every load sees memory as it was before any of the stores."""

    shape: Shape
    axes: Shape
    stores: list[tuple[View, Expression]]

    def is_per_row(self, view: View) -> bool:
        """Whether a view has one element for each result of the reduction."""
        if view.is_indexed or not self.axes:
            return False
        return not any(view.strides[axis] for axis in self.axes)

    @property
    def has_phases(self) -> bool:
        """Whether a reduction's result is spread back over the axes that it reduced."""
        return any(value.phase > self.is_per_row(view) for view, value in self.stores)
