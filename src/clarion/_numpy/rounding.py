"""Rounding to a number of decimals."""

import math
import operator
from typing import Any

from clarion._compiler.operations import UFUNCS
from clarion._numpy.arguments import check_out
from clarion._numpy.copies import as_dtype, assign, copy, scalar_if_0d
from clarion._numpy.creation import asarray
from clarion._numpy.dispatch import or_on_host
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.recording import apply


def round(x: Any, /, decimals: int = 0, out: Array | None = None) -> Array:
    """Round to this many decimals, ties to even."""
    return _round(asarray(x), decimals, out)


around = round


def _round(x: Array, /, decimals: int = 0, out: Array | None = None) -> Array:
    """Like NumPy, scale by a power of ten, round, and scale back.

    Each of those steps is stored in ``out``, so its dtype decides how they round.
    """
    decimals, dtype = operator.index(decimals), x._layout.dtype
    if out is not None:
        check_out(out)
        if out._layout.size != x._layout.size:
            raise ValueError(f"out has shape {out._layout.shape}, not {x._layout.shape}")
    if dtype.kind in "iu" and decimals >= 0:
        return apply(UFUNCS["positive"], (x,), out)
    if decimals == 0:
        return apply(UFUNCS["rint"], (x,), out)
    if dtype.kind == "b" and out is None:
        raise TypeError(f"cannot round booleans to {decimals} decimals")
    if dtype.kind == "c":
        if out is not None and out._layout.dtype.kind != "c":
            raise TypeError(f"out must be complex, not {out._layout.dtype}")
        result = copy(x) if out is None else out
        for part in (operator.attrgetter("real"), operator.attrgetter("imag")):
            assign(part(result), _round(part(x), decimals))
        return scalar_if_0d(result) if out is None else out
    scale = _power_of_ten(abs(decimals))
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scaled = apply(UFUNCS[there], (x, scale), out)
    whole = apply(UFUNCS["rint"], (scaled,), out)
    result = apply(UFUNCS[back], (whole, scale), out)
    return as_dtype(result, dtype) if out is None else out


def _power_of_ten(exponent: int) -> float:
    """Multiply by ten repeatedly, as NumPy does. That rounds past 1e22, and overflows at 1e309."""
    return math.prod([10.0] * min(exponent, 309))


add_methods(round=or_on_host(_round))
