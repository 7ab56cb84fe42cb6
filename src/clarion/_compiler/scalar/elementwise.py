"""One elementwise operation, for any dtype."""

import operator
from collections.abc import Callable, Sequence

from clarion._compiler.operations import TERM
from clarion._compiler.scalar import complex_math, real_math, scaling
from clarion._compiler.scalar.casts import cast, round_to_half
from clarion._compiler.scalar.formulas import Formula, in_registers
from clarion._compiler.scalar.ir import Parts, Value, choose
from clarion._core.dtypes import BOOL, FLOAT16, DType

_LOGICAL: dict[str, Callable[..., Value]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}


def apply(name: str, operands: Sequence[Parts], dtype: DType | None = None) -> Parts:
    """``dtype`` is the result's. It matters for casts, and for float16, which must be rounded."""
    if name == "cast":
        assert dtype is not None
        return cast(operands[0], dtype)
    if isinstance(name, Formula):
        assert dtype is not None
        values = tuple(each[0] for each in operands)
        result = values[0].graph.make("formula", in_registers(dtype), values, name)
        return (round_to_half(result) if dtype is FLOAT16 else result,)
    name = "multiply" if name == TERM else name
    if name == "where":
        return choose(operands[0][0], operands[1], operands[2])
    if name in _LOGICAL:
        return (_LOGICAL[name](*(cast(each, BOOL)[0] for each in operands)),)
    if name in scaling.RULES:
        return scaling.RULES[name](*operands)
    if len(operands[0]) == 2:
        return complex_math.RULES[name](*operands)
    reals = [each[0] for each in operands]
    if dtype is FLOAT16 and name == "nextafter":
        return (real_math.half_nextafter(*reals),)
    result = real_math.RULES[reals[0].dtype.kind][name](*reals)
    return (round_to_half(result) if dtype is FLOAT16 else result,)
