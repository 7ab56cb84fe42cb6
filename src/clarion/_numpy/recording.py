"""Recording elementwise operations on what a program passes: arrays, numbers, lists and more."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._compiler.operations import COMPARISONS, POSITION, UFUNCS, WHERE, Operation
from clarion._core.dtypes import FLOAT32, FLOAT64, INT64, DType
from clarion._core.errors import Unsupported
from clarion._core.layout import dense_layout
from clarion._numpy.arguments import as_shape, check_out, promoted
from clarion._numpy.copies import as_dtype, from_host
from clarion._numpy.ndarray import Array
from clarion._runtime import host
from clarion._runtime.loops import NUMBER_TYPES
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Runtime

DEVICE_NUMBERS = NUMBER_TYPES - {np.longdouble, np.clongdouble}

# For each ufunc, the name of Python's operator without its underscores.
OPERATORS = {
    "less": "lt", "less_equal": "le", "equal": "eq", "not_equal": "ne", "greater": "gt",
    "greater_equal": "ge", "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv",
    "floor_divide": "floordiv", "remainder": "mod", "power": "pow", "bitwise_and": "and",
    "bitwise_or": "or", "bitwise_xor": "xor", "left_shift": "lshift", "right_shift": "rshift",
    "negative": "neg", "positive": "pos", "absolute": "abs", "invert": "invert",
}  # fmt: skip
# NumPy computes these powers with other functions, which are exact as well as fast.
_SPECIAL_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


def apply(operation: Operation, operands: Sequence[Any], out: Array | None = None) -> Array:
    if out is not None:
        check_out(out)
    arrays = [each for each in (out, *operands) if isinstance(each, Array)]
    runtime = arrays[0]._storage.runtime if arrays else runtime_of()
    operands = [as_operand(runtime, each) for each in operands]
    if operation.name == "power":
        return _power(runtime, operands[0], operands[1], out)
    try:
        return runtime.current.tape.record(Array, operation, operands, out)
    except OverflowError:
        fitting = _with_large_integers(operation, operands)
        if fitting is None:
            raise
    return runtime.current.tape.record(Array, operation, fitting, out)


def _with_large_integers(operation: Operation, operands: Sequence[Any]) -> Sequence[Any] | None:
    """Equivalent operands, where NumPy takes a Python int that does not fit the dtype."""
    if len(operands) == 1:
        return [np.uint64(operands[0])]
    if operation is WHERE:
        # Before 2.5, NumPy wraps it. The one that is installed decides.
        dtypes = [x if type(x) is int else np.zeros((), dtype_of(x)) for x in operands[1:]]
        wrapped = np.where([True, False], *dtypes)
        return [operands[0], *(y if type(x) is int else x for x, y in zip(operands[1:], wrapped))]
    if operation.name not in COMPARISONS or any(dtype_of(x).kind not in "iu" for x in operands):
        return None
    if all(type(x) is int for x in operands):
        return [sorted(operands).index(x) for x in operands]
    # The integer is outside the dtype's range, so it compares as an infinity does.
    return [(math.inf if x > 0 else -math.inf) if type(x) is int else x for x in operands]


def as_operand(runtime: Runtime, value: Any) -> Any:
    """Convert to what the tape takes: a Clarion array or a number."""
    if type(value) in NUMBER_TYPES or isinstance(value, Array):
        return value
    if isinstance(value, np.ndarray):
        if hasattr(value, "mask"):
            raise Unsupported("a masked array's mask would be lost: pass its .filled(value)")
        if value.ndim == 0 and value.dtype.kind in "biufc":
            return value[()]
    return from_host(runtime, value)


def power_operator(base: Array, exponent: Any, out: Array | None) -> Array:
    """``array ** number``. NumPy's operator has three shortcuts that its ``power`` lacks."""
    if not base._layout.is_scalar and type(exponent) is (float if exponent == 0.5 else int):
        is_inexact = base._layout.dtype.kind in "fc"
        if exponent == 2 or (is_inexact and exponent in _SPECIAL_POWERS):
            return ufunc(_SPECIAL_POWERS[exponent], base, out=out)
    return ufunc("power", base, exponent, out=out)


def _power(runtime: Runtime, base: Any, exponent: Any, out: Array | None) -> Array:
    record = runtime.current.tape.record
    if isinstance(base, Array) and not isinstance(exponent, Array):
        result = _small_power(base, exponent, out)
        if result is not None:
            return result
    if type(exponent) is float:
        return record(Array, UFUNCS["power"], (base, exponent), out)
    base_type, exponent_type = map(dtype_of, (base, exponent))
    # With a signed exponent, a base of uint64 makes the power a float.
    is_float = base_type == np.uint64 and type(exponent) is not int
    if base_type.kind not in "biu" or exponent_type.kind != "i" or is_float:
        return record(Array, UFUNCS["power"], (base, exponent), out)
    error = ValueError("Integers to negative integer powers are not allowed.")
    result = record(Array, UFUNCS["power"], (base, exponent))
    if isinstance(exponent, Array) and result._layout.size:
        is_bad = record(Array, UFUNCS["less"], (exponent, 0)).any()
        host.raise_later_if(is_bad, error, result)
    elif result._layout.size and exponent < 0:
        raise error
    # A result that failed is not written.
    return result if out is None else record(Array, UFUNCS["positive"], (result,), out)


def _small_power(base: Array, exponent: Any, out: Array | None) -> Array | None:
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
        return ufunc(_SPECIAL_POWERS[exponent], base, out=out)
    square = ufunc("square", base)
    return ufunc("multiply", square, base if exponent == 3 else square, out=out)


def dtype_of(operand: Any) -> DType:
    return operand._layout.dtype if isinstance(operand, Array) else np.dtype(type(operand))


def ufunc(name: str, x: Array, *others: Any, out: Array | None = None) -> Array:
    return apply(UFUNCS[name], (x, *others), out)


def positions(like: Array, count: int) -> Array:
    return positions_on(like._storage.runtime, count)


def positions_on(runtime: Runtime, count: int) -> Array:
    return runtime.current.tape.record(Array, POSITION, (), dense_layout(as_shape(count), INT64))


def where(condition: Array, first: Any, second: Any) -> Array:
    tape = condition._storage.runtime.current.tape
    return tape.record(Array, WHERE, (condition, first, second))
