"""How each dtype is held in memory and in registers, and the casts between dtypes.

In registers a float16 is a float32 that was rounded to half precision, and a complex number is
two reals. So no device needs half arithmetic, and complex arithmetic vectorises.
"""

import numpy as np

from clarion._compiler.scalar.ir import Parts, Value, select
from clarion._core import dtypes
from clarion._core.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    DType,
)

# The exponent biases of float32 and float16 differ by 112, and their fractions by 13 bits.
_REBIAS = 112 << 23
_EXTRA_BITS = 13


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def memory_type(dtype: DType) -> DType:
    return {BOOL: UINT8, FLOAT16: UINT16}.get(dtype, dtypes.component(dtype))


def param_type(dtype: DType) -> DType:
    return FLOAT32 if dtype is FLOAT16 else memory_type(dtype)


def from_memory(stored: Value, dtype: DType) -> Value:
    if dtype is FLOAT16:
        return half_from_bits(stored)
    return stored.to(BOOL) if dtype is BOOL else stored


def to_memory(value: Value, dtype: DType) -> Value:
    return half_bits(value) if dtype is FLOAT16 else value.to(memory_type(dtype))


def cast(parts: Parts, target: DType) -> Parts:
    if target is BOOL and len(parts) == 2:
        return (parts[0].to(BOOL) | parts[1].to(BOOL),)
    real = _cast_real(parts[0], dtypes.component(target))
    if target.kind != "c":
        return (real,)
    return real, parts[1].to(real.dtype) if len(parts) == 2 else real.like(0)


def _cast_real(value: Value, target: DType) -> Value:
    if target is FLOAT16:
        return round_to_half(_narrow_to_odd(value) if value.dtype is FLOAT64 else value.to(FLOAT32))
    if value.dtype.kind == "f" and target.kind in "iu":
        return _float_to_integer(value, target)
    return value.to(target)


def _float_to_integer(value: Value, target: DType) -> Value:
    """Truncate. NaN is 0; other values saturate in int32 or int64 and then wrap to the target."""
    if target is UINT64:
        return select(value < 0, _saturate(value, INT64).to(UINT64), _saturate(value, UINT64))
    return _saturate(value, INT64 if target in (UINT32, INT64) else INT32).to(target)


def _saturate(value: Value, target: DType) -> Value:
    # The saturating conversions of OpenCL C get NaN wrong on some drivers.
    limits = np.iinfo(target)
    too_large, too_small = value >= float(limits.max + 1), value < float(limits.min)
    safe = select(too_large | too_small | value.ne(value), 0, value)
    return select(too_large, limits.max, select(too_small, limits.min, safe.to(target)))


def _narrow_to_odd(value: Value) -> Value:
    """To float32, making the last bit odd if any is lost, so that rounding again is exact."""
    narrow = value.to(FLOAT32)
    bits, back = narrow.bits_as(UINT32), narrow.to(FLOAT64)
    truncated = bits - (abs(back) > abs(value)).to(UINT32)
    return (truncated | back.ne(value).to(UINT32)).bits_as(FLOAT32)


def round_to_half(value: Value) -> Value:
    return half_from_bits(half_bits(value))


def half_bits(value: Value) -> Value:
    """The nearest float16, ties to even."""
    if value.op == "reinterpret" and isinstance(value.detail, Value):
        return value.detail
    magnitude = abs(value)
    bits = magnitude.bits_as(UINT32)
    normal = (bits - _REBIAS + 0xFFF + ((bits >> _EXTRA_BITS) & 1)) >> _EXTRA_BITS
    # In a sum with 0.5 the last bit is worth 2**-24, the smallest float16.
    subnormal = (magnitude + 0.5).bits_as(UINT32) - value.like(0.5).bits_as(UINT32)
    result = select(magnitude < 2.0**-14, subnormal, normal)
    result = select(value.ne(value), 0x7E00, select(magnitude >= 65520.0, 0x7C00, result))
    return (result | ((value.bits_as(UINT32) >> 16) & 0x8000)).to(UINT16)


def half_from_bits(stored: Value) -> Value:
    bits = stored.to(UINT32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << _EXTRA_BITS) + _REBIAS
    subnormal = (magnitude.to(INT32).to(FLOAT32) * 2.0**-24).bits_as(UINT32)
    result = select(magnitude >= 0x7C00, normal + _REBIAS, normal)
    result = select(magnitude < 0x400, subnormal, result) | ((bits & 0x8000) << 16)
    # Remembering the bits lets a store take them as they are.
    return stored.graph.make("reinterpret", FLOAT32, (result,), stored)
