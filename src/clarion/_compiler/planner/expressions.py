"""Expressions over views: the form in which fused work goes from the planner to a schedule."""

from typing import NamedTuple

from clarion._compiler.instructions import Param, View
from clarion._core.dtypes import DType
from clarion._core.layout import Shape
from clarion._native import Expression as Expression
from clarion._native import Rewriter as Rewriter
from clarion._native import walk as walk


def leaf(source: View | Param) -> Expression:
    """The leaf of an indexed view is no value, but where a gather counts its places from."""
    if isinstance(source, Param):
        return Expression("param", source.dtype, (), source)
    return Expression("origin" if source.is_indexed else "load", source.dtype, (), source)


def cast(value: Expression, dtype: DType) -> Expression:
    return value if value.dtype is dtype else Expression("cast", dtype, (value,))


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
