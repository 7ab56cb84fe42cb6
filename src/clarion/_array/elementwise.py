"""Elementwise operations on whatever a program passes: arrays, numbers, lists, NumPy arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._array import reductions
from clarion._array.arguments import check_out
from clarion._array.copies import A, from_host
from clarion._compiler.operations import COMPARISONS, UFUNCS, Operation
from clarion._core.dtypes import FLOAT32, FLOAT64
from clarion._core.errors import Unsupported
from clarion._engine import host
from clarion._engine.runtime import Runtime, runtime_of
from clarion._engine.scalars import NUMBER_TYPES
from clarion._engine.storage import Handle

DEVICE_NUMBERS = NUMBER_TYPES - {np.longdouble, np.clongdouble}

# NumPy computes these powers with other functions, which are exact as well as fast.
_SPECIAL_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


def apply(kind: type[A], operation: Operation, operands: Sequence[Any], out: A | None = None) -> A:
    if out is not None:
        check_out(out)
    arrays = [each for each in (out, *operands) if isinstance(each, Handle)]
    runtime = arrays[0]._storage.runtime if arrays else runtime_of()
    operands = [as_operand(kind, runtime, each) for each in operands]
    if operation.name == "power":
        return _power(kind, runtime, operands[0], operands[1], out)
    try:
        return runtime.current.tape.record(kind, operation, operands, out)
    except OverflowError:
        if operation.name not in COMPARISONS:
            raise
    if all(type(x) is int for x in operands):
        return runtime.current.tape.record(
            kind, operation, [sorted(operands).index(x) for x in operands], out
        )
    # NumPy compares integers with a Python int of any size. This one is beyond all of them.
    beyond = [(math.inf if x > 0 else -math.inf) if type(x) is int else x for x in operands]
    return runtime.current.tape.record(kind, operation, beyond, out)


def as_operand(kind: type[A], runtime: Runtime, value: Any) -> Any:
    """An array or a number."""
    if type(value) in NUMBER_TYPES or isinstance(value, Handle):
        return value
    if isinstance(value, np.ndarray):
        if hasattr(value, "mask"):
            raise Unsupported("a masked array's mask would be lost: pass its .filled(value)")
        if value.ndim == 0 and value.dtype.kind in "biufc":
            return value[()]
    return from_host(kind, runtime, value)


def _power(kind: type[A], runtime: Runtime, base: Any, exponent: Any, out: A | None) -> A:
    record = runtime.current.tape.record
    base_kind, exponent_kind = map(_kind_of, (base, exponent))
    if isinstance(base, Handle) and type(exponent) in (int, float):
        is_exact = base_kind in "fc" or (
            base_kind in "iu" and exponent_kind == "i" and exponent > 0
        )
        # NumPy's scalars take the root with pow, which differs at -0.0 and -inf.
        is_exact &= exponent != 0.5 or not base._layout.is_scalar
        if is_exact and exponent in _SPECIAL_POWERS:
            return record(kind, UFUNCS[_SPECIAL_POWERS[exponent]], (base,), out)
        is_wide = base._layout.dtype in (FLOAT32, FLOAT64)
        if exponent in (3, 4) and is_wide and (out is None or out._layout.dtype.kind == "f"):
            # This is closer than OpenCL's `pow` need be, and ten times as fast.
            square = record(kind, UFUNCS["square"], (base,))
            return record(
                kind, UFUNCS["multiply"], (square, base if exponent == 3 else square), out
            )
    if base_kind in "biu" and exponent_kind == "i" and not _is_uint64(base):
        error = ValueError("Integers to negative integer powers are not allowed.")
        if isinstance(exponent, Handle):
            negative = record(kind, UFUNCS["less"], (exponent, 0))
            is_bad = reductions.any_or_all("max", negative)
            result = record(kind, UFUNCS["power"], (base, exponent), out)
            host.raise_later_if(is_bad, error, result if out is None else None)
            return result
        if exponent < 0:
            raise error
    return record(kind, UFUNCS["power"], (base, exponent), out)


def _kind_of(operand: Any) -> str:
    return (operand._layout.dtype if isinstance(operand, Handle) else np.dtype(type(operand))).kind


def _is_uint64(operand: Any) -> bool:
    """With a signed exponent, such a base makes the power a float."""
    dtype = operand._layout.dtype if isinstance(operand, Handle) else type(operand)
    return bool(dtype == np.uint64)


def clip(x: A, lowest: Any, highest: Any, out: A | None = None) -> A:
    dtype = x._layout.dtype
    if dtype.kind in "iu":
        # A Python int beyond the dtype's range clips nothing.
        if type(lowest) is int and lowest <= np.iinfo(dtype).min:
            lowest = None
        if type(highest) is int and highest >= np.iinfo(dtype).max:
            highest = None
    if lowest is None:
        return _ufunc("minimum", x, x if highest is None else highest, out=out)
    if highest is None:
        return _ufunc("maximum", x, lowest, out=out)
    return _ufunc("minimum", _ufunc("maximum", x, lowest), highest, out=out)


def _ufunc(name: str, x: A, *others: Any, out: A | None = None) -> A:
    return apply(type(x), UFUNCS[name], (x, *others), out)
