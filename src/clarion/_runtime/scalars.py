"""Python and NumPy numbers as operands. They are kernel arguments, never part of the source."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from clarion._compiler.operations import OperandType
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, DType

Converter: TypeAlias = Callable[[Any], tuple[float, ...]]
"""Gives the Python numbers that a launch packs for one operand."""

NUMBER_TYPES: frozenset[type] = frozenset(
    [bool, int, float, complex, *(k for k in np.sctypeDict.values() if np.dtype(k).kind in "biufc")]
)


def operand_type(kind: type) -> OperandType:
    """Python's int, float and complex adapt to the other operands; the rest have a dtype."""
    if kind in (int, float, complex):
        return kind
    return BOOL if kind is bool else dtypes.canonical(kind)


@cache
def converter(kind: type, dtype: DType) -> Converter:
    """Convert as NumPy does, with its OverflowError for a Python int that does not fit."""

    def through_numpy(number: Any) -> tuple[float, ...]:
        converted = dtype.type(number).item()
        return (converted.real, converted.imag) if dtype.kind == "c" else (converted,)

    lowest: float
    highest: float
    if kind is int and dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif kind in (int, float) and dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        lowest, highest = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    else:
        return through_numpy
    return lambda number: (number,) if lowest <= number <= highest else through_numpy(number)
