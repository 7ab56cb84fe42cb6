"""The table of operations: their names, types and costs. ``scalar`` has their arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from clarion._core.dtypes import BOOL, INT64, DType, canonical, component
from clarion._native import REDUCING, Role
from clarion._native import Operation as Operation

OperandType: TypeAlias = DType | type[int] | type[float] | type[complex]
"""A dtype, or the type of a Python number, which adapts to the other operands."""

_Resolver: TypeAlias = Callable[[Sequence[OperandType]], Sequence[DType]]

# Costs are in additions. They only decide whether a value is recomputed or stored.
_FREE, _CHEAP, _COSTLY = 0, 1, 10


def common_type(types: Sequence[OperandType]) -> DType:
    return canonical(np.result_type(*(t() if isinstance(t, type) else t for t in types)))


def _like_numpy(ufunc: np.ufunc, types: Sequence[OperandType]) -> Sequence[DType]:
    if all(isinstance(each, type) for each in types):
        types = [np.dtype(each) for each in types]
    return [canonical(dtype) for dtype in ufunc.resolve_dtypes((*types, None))]


_CHEAP_UFUNCS = """
    absolute add bitwise_and bitwise_or bitwise_xor ceil conjugate copysign equal floor greater
    greater_equal invert isfinite isinf isnan left_shift less less_equal logical_and logical_not
    logical_or logical_xor maximum minimum multiply negative not_equal positive right_shift rint
    sign signbit square subtract trunc
"""
_COSTLY_UFUNCS = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh divide exp exp2 expm1
    floor_divide hypot log log10 log1p log2 logaddexp nextafter power reciprocal remainder sin sinh
    sqrt tan tanh
"""

UFUNCS: dict[str, Operation] = {
    name: Operation(name, cost, partial(_like_numpy, getattr(np, name)))
    for cost, names in ((_CHEAP, _CHEAP_UFUNCS), (_COSTLY, _COSTLY_UFUNCS))
    for name in names.split()
}
"""The elementwise operations that NumPy has as ufuncs, by NumPy's name."""

COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})

WHERE = Operation("where", _CHEAP, lambda types: [BOOL, *[common_type(types[1:])] * 3], Role.WHERE)

CAST = Operation("cast", _FREE, lambda types: [common_type(types)] * 2, Role.CAST)
"""Copies its operand, converted to the dtype of the destination."""

EMPTY = Operation("empty", _FREE, lambda types: [], Role.EMPTY)
"""Makes an array and sets no element. Unlike an allocation, it takes no memory until it runs."""

POSITION = Operation("position", _FREE, lambda types: [INT64], Role.POSITIONAL)
"""Has no operands, and gives each element its index in C order. Ranges are made from it."""

NOWHERE = -(1 << 63)
"""The place at which SCATTER writes nothing."""


def _by_place(types: Sequence[OperandType]) -> Sequence[DType]:
    return [common_type(types[:1]), INT64, common_type(types[:1])]


GATHER = Operation("gather", _COSTLY, _by_place, Role.GATHER)
"""Reads its first operand, as many elements further on as its second says."""

SCATTER = Operation("scatter", _CHEAP, _by_place, Role.SCATTER)
"""Writes its first operand, as many elements further on as its second says."""

INDEXING = {
    name: Operation(name, _CHEAP, lambda types: [INT64] * 3) for name in ("in_range", "if_outside")
}
"""Of an index and an extent. ``in_range`` counts it from 0, and makes it 0 if it is out of bounds.
``if_outside`` is the place 0 if it is out of bounds, and otherwise NOWHERE."""

_SCALING: dict[str, Callable[[DType], Sequence[DType]]] = {
    "scaled_magnitude": lambda x: [x, x],
    "real_product": lambda x: [x, component(x), component(x)],
    "complex_product": lambda x: [x] * 4,
    "exponent": lambda x: [x, INT64],
    "fixed_log2": lambda x: [x, INT64],
    "times_power_of_two": lambda x: [x, INT64, x],
}


def _by_first(loop: Callable[[DType], Sequence[DType]]) -> _Resolver:
    return lambda types: loop(common_type(types[:1]))


SCALING = {name: Operation(name, _COSTLY, _by_first(loop)) for name, loop in _SCALING.items()}
"""The steps of products that must not overflow on the way: see ``scalar/scaling.py``."""

LOG2_FRACTION_BITS = 24
"""``fixed_log2`` is the base-2 logarithm of a magnitude, with this many bits after the point."""

REDUCTIONS: dict[str, Operation] = {
    name: Operation(name, _CHEAP, lambda types: [common_type(types)] * 2)
    for name in ("sum", "prod", "min", "max", "scaled_prod", "mantissa_prod")
} | {
    name: Operation(name, _CHEAP, lambda types: [common_type(types), INT64], Role.POSITIONAL)
    for name in ("argmin", "argmax")
}
REDUCING.update(REDUCTIONS)

PRODUCT = Operation("matmul", _COSTLY, lambda types: [common_type(types)] * 3)
"""The sum of its two operands' products. Each is a TERM, which may be fused with its addition."""

TERM = "matmul"

ARG_REDUCTIONS = {"argmin": "min", "argmax": "max"}
"""Each takes a second operand, the position, and returns it where this reduction finds its own."""
