"""Elementwise operations on whatever a program passes: arrays, numbers, lists, NumPy arrays."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from clarion._array import reductions, views
from clarion._array.arguments import check_out, is_weak, promoted
from clarion._array.copies import A, as_dtype, from_host
from clarion._compiler.operations import COMPARISONS, UFUNCS, WHERE, Operation
from clarion._core.dtypes import FLOAT32, FLOAT64, DType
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
        fitting = _with_large_integers(operation, operands)
        if fitting is None:
            raise
    return runtime.current.tape.record(kind, operation, fitting, out)


def _with_large_integers(operation: Operation, operands: Sequence[Any]) -> Sequence[Any] | None:
    """Equivalent operands, where NumPy takes a Python int that does not fit the dtype."""
    if len(operands) == 1:
        return [np.uint64(operands[0])]
    if operation is WHERE:
        # Before 2.5, NumPy wraps it. The one that is installed decides.
        dtypes = [x if type(x) is int else np.zeros((), _dtype_of(x)) for x in operands[1:]]
        wrapped = np.where([True, False], *dtypes)
        return [operands[0], *(y if type(x) is int else x for x, y in zip(operands[1:], wrapped))]
    if operation.name not in COMPARISONS or any(_dtype_of(x).kind not in "iu" for x in operands):
        return None
    if all(type(x) is int for x in operands):
        return [sorted(operands).index(x) for x in operands]
    # This one is beyond every element.
    return [(math.inf if x > 0 else -math.inf) if type(x) is int else x for x in operands]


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


def power_operator(base: A, exponent: Any, out: A | None) -> A:
    """``array ** number``. NumPy's operator has three shortcuts that its ``power`` lacks."""
    if not base._layout.is_scalar and type(exponent) is (float if exponent == 0.5 else int):
        is_inexact = base._layout.dtype.kind in "fc"
        if exponent == 2 or (is_inexact and exponent in _SPECIAL_POWERS):
            return _ufunc(_SPECIAL_POWERS[exponent], base, out=out)
    return _ufunc("power", base, exponent, out=out)


def _power(kind: type[A], runtime: Runtime, base: Any, exponent: Any, out: A | None) -> A:
    record = runtime.current.tape.record
    if isinstance(base, Handle) and not isinstance(exponent, Handle):
        result = _small_power(cast(A, base), exponent, out)
        if result is not None:
            return result
    base_type, exponent_type = map(_dtype_of, (base, exponent))
    # With a signed exponent, a base of uint64 makes the power a float.
    is_float = base_type == np.uint64 and type(exponent) is not int
    if base_type.kind not in "biu" or exponent_type.kind != "i" or is_float:
        return record(kind, UFUNCS["power"], (base, exponent), out)
    error = ValueError("Integers to negative integer powers are not allowed.")
    result = record(kind, UFUNCS["power"], (base, exponent))
    if isinstance(exponent, Handle) and result._layout.size:
        is_bad = reductions.any_or_all("max", record(kind, UFUNCS["less"], (exponent, 0)))
        host.raise_later_if(is_bad, error, result)
    elif result._layout.size and exponent < 0:
        raise error
    # A result that failed is not written.
    return result if out is None else record(kind, UFUNCS["positive"], (result,), out)


def _small_power(base: A, exponent: Any, out: A | None) -> A | None:
    """The common powers, by operations that are closer than ``pow`` and ten times as fast."""
    if exponent not in (2, 3, 4, 1, 0.5, -1):
        return None
    dtype = base._layout.dtype
    if dtype.kind != "f" or type(exponent) not in (int, float):
        dtype = promoted(base._storage.runtime, dtype, exponent)
    is_wide = dtype in (FLOAT32, FLOAT64)
    if dtype.kind == "b" or not (is_wide or exponent in (1, 2)):
        return None
    # NumPy's scalars take the root with pow, which differs at -0.0 and -inf.
    if exponent == 0.5 and base._layout.is_scalar:
        return None
    base = as_dtype(base, dtype)
    if exponent in _SPECIAL_POWERS:
        return _ufunc(_SPECIAL_POWERS[exponent], base, out=out)
    square = _ufunc("square", base)
    return _ufunc("multiply", square, base if exponent == 3 else square, out=out)


def _dtype_of(operand: Any) -> DType:
    return operand._layout.dtype if isinstance(operand, Handle) else np.dtype(type(operand))


def clip(x: A, lowest: Any, highest: Any, out: A | None = None) -> A:
    dtype = x._layout.dtype
    if dtype.kind in "iu":
        # A Python int beyond the dtype's range clips nothing.
        if type(lowest) is int and lowest <= np.iinfo(dtype).min:
            lowest = None
        if type(highest) is int and highest >= np.iinfo(dtype).max:
            highest = None
    if lowest is None and highest is None:
        return _ufunc("positive", x, out=out)
    if lowest is None:
        return _ufunc("minimum", x, highest, out=out)
    if highest is None:
        return _ufunc("maximum", x, lowest, out=out)
    if dtype.kind != "f" or not {type(lowest), type(highest)} <= {int, float}:
        # All three are promoted together: neither bound is rounded to a narrower dtype first.
        runtime = x._storage.runtime
        lowest, highest = (as_operand(type(x), runtime, each) for each in (lowest, highest))
        kinds = [each if is_weak(each) else _dtype_of(each) for each in (lowest, highest)]
        x = as_dtype(x, promoted(runtime, dtype, *kinds))
    if x._layout.dtype.kind == "c":
        return _bounded("minimum", _bounded("maximum", x, lowest), highest, out)
    return _ufunc("minimum", _ufunc("maximum", x, lowest), highest, out=out)


def _bounded(name: str, x: A, bound: Any, out: A | None = None) -> A:
    """In NumPy's clip, a bound's NaN imaginary part counts only if the real parts do not decide."""
    bound = as_dtype(bound, x._layout.dtype) if isinstance(bound, Handle) else bound
    real = views.part(bound, False) if isinstance(bound, Handle) else bound.real
    is_inside = _ufunc("greater" if name == "maximum" else "less", views.part(x, False), real)
    return _ufunc(name, x, apply(type(x), WHERE, (is_inside, x, bound)), out=out)


def _ufunc(name: str, x: A, *others: Any, out: A | None = None) -> A:
    return apply(type(x), UFUNCS[name], (x, *others), out)
