"""What each reduction starts from, and how it merges two partial results."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clarion._compiler.operations import ARG_REDUCTIONS
from clarion._compiler.scalar import scaling
from clarion._compiler.scalar.elementwise import apply
from clarion._compiler.scalar.ir import Parts, Value, choose, select
from clarion._compiler.scalar.real_math import is_finite

_MERGES = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
# What each does to an element first, and its merge.
_SCALED_PRODUCTS = {
    "scaled_prod": (scaling.normalized_scaled, scaling.multiply_scaled),
    "mantissa_prod": (scaling.mantissa_of, scaling.multiply_mantissas),
}


class Reducer(NamedTuple):
    """A merge that gives the same result, but for rounding, in any order."""

    inputs: Parts
    identity: Parts
    merge: Callable[[Parts, Parts], Parts]
    is_compensated: bool
    """Whether a running total must go through :func:`add_compensated`."""


def reducer(name: str, operands: Sequence[Parts]) -> Reducer:
    """An arg reduction's state is the value's parts, then its position."""
    values = operands[0]
    if name in ARG_REDUCTIONS:
        (position,) = operands[1]
        identity = (*_identity(ARG_REDUCTIONS[name], values), *_identity("min", (position,)))
        merge = partial(_merge_positions, "greater_equal" if name == "argmax" else "less_equal")
        return Reducer((*values, position), identity, merge, False)
    if name in _SCALED_PRODUCTS:
        prepare, multiply = _SCALED_PRODUCTS[name]
        return Reducer(prepare(values), _identity("prod", values), multiply, False)
    is_float_sum = name == "sum" and values[0].dtype.kind == "f"
    return Reducer(
        values, _identity(name, values), lambda x, y: apply(_MERGES[name], (x, y)), is_float_sum
    )


def add_compensated(total: Value, error: Value, addend: Value) -> tuple[Value, Value]:
    """Kahan's step: the error of a total does not grow with the number of addends."""
    corrected = addend - error
    new_total = total + corrected
    new_error = (new_total - total) - corrected
    # An infinite total has a NaN error, which must not turn the total into NaN.
    return new_total, select(is_finite(new_error), new_error, 0)


def _identity(name: str, like: Parts) -> Parts:
    first = like[0]
    if name in ("sum", "prod"):
        return (first.like(name == "prod"), first.like(0))[: len(like)]
    lowest: float
    highest: float
    if first.dtype.kind in "iu":
        lowest, highest = np.iinfo(first.dtype).min, np.iinfo(first.dtype).max
    else:
        lowest, highest = (False, True) if first.dtype.kind == "b" else (-math.inf, math.inf)
    return (first.like(lowest if name == "max" else highest),) * len(like)


def _merge_positions(matches: str, first: Parts, second: Parts) -> Parts:
    """A NaN beats every number, and the earlier position wins a tie."""
    x, y = first[:-1], second[:-1]
    (x_is_nan,), (y_is_nan,) = apply("isnan", [x]), apply("isnan", [y])
    x_holds = select(x_is_nan, True, apply(matches, [x, y])[0])
    y_holds = select(y_is_nan, True, apply(matches, [y, x])[0])
    return choose(select(first[-1] < second[-1], x_holds, ~y_holds), first, second)
