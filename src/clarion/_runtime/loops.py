"""Which dtypes an operation works in, by NumPy's rules, and how numbers become its operands.

Numbers are kernel arguments, never part of the source.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from clarion._compiler import interpreter
from clarion._compiler.operations import OperandType, Operation
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, INT64, DType
from clarion._native import Loop, Role

NUMBER_TYPES: frozenset[type] = frozenset(
    [bool, int, float, complex, *(k for k in np.sctypeDict.values() if np.dtype(k).kind in "biufc")]
)


def operand_type(kind: type) -> OperandType:
    """Python's int, float and complex adapt to the other operands; the rest have a dtype."""
    if kind in (int, float, complex):
        return kind
    return BOOL if kind is bool else dtypes.canonical(kind)


def loop_of(
    operation: Operation, types: Sequence[DType | type], out: DType | None, writes: bool, fp64: bool
) -> Loop:
    """``types`` has each array's dtype and each number's type. ``out`` is the destination's."""
    given = [None if isinstance(each, type) else each for each in types]
    resolved = operation.resolve([operand_type(x) if isinstance(x, type) else x for x in types])
    loop = [dtypes.narrowed(dtype, fp64) for dtype in resolved]
    if out is None:
        out = loop[-1]
    elif operation.role is Role.EMPTY:
        loop = [out]
    elif operation.role in (Role.CAST, Role.SCATTER):
        if given[0] is None:
            loop[0] = loop[-1] = out
    elif writes and not np.can_cast(loop[-1], out, "same_kind"):
        raise TypeError(
            f"Cannot cast ufunc {operation.name!r} output from {loop[-1]!r} to {out!r} "
            "with casting rule 'same_kind'"
        )
    if operation.role is Role.POSITIONAL:
        loop.append(INT64)
    found = Loop(operation, tuple(loop), out, tuple([partial(_parts, dtype) for dtype in loop]))
    interpreter.choose_cases(found, given, out)
    return found


def _parts(dtype: DType, number: Any) -> tuple[float, ...]:
    """Convert as NumPy does, with its OverflowError for a Python int that does not fit."""
    converted = dtype.type(number).item()
    return (converted.real, converted.imag) if dtype.kind == "c" else (converted,)
