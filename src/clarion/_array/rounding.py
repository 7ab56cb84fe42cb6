"""Rounding to a number of decimals."""

import math
import operator

from clarion._array import elementwise, views
from clarion._array.arguments import check_out
from clarion._array.copies import A, as_dtype, copy
from clarion._array.indexing import assign
from clarion._compiler.operations import UFUNCS


def round_to(x: A, decimals: int, out: A | None = None) -> A:
    """Ties go to even. Like NumPy, this scales by a power of ten, rounds, and scales back.

    Each of those steps is stored in ``out``, so its dtype decides how they round.
    """
    decimals, dtype, kind = operator.index(decimals), x._layout.dtype, type(x)
    if out is not None:
        check_out(out)
        if out._layout.size != x._layout.size:
            raise ValueError(f"out has shape {out._layout.shape}, not {x._layout.shape}")
    if dtype.kind in "iu" and decimals >= 0:
        return elementwise.apply(kind, UFUNCS["positive"], (x,), out)
    if decimals == 0:
        return elementwise.apply(kind, UFUNCS["rint"], (x,), out)
    if dtype.kind == "b" and out is None:
        raise TypeError(f"cannot round booleans to {decimals} decimals")
    if dtype.kind == "c":
        if out is not None and out._layout.dtype.kind != "c":
            raise TypeError(f"out must be complex, not {out._layout.dtype}")
        result = copy(x) if out is None else out
        for is_imaginary in (False, True):
            assign(
                views.part(result, is_imaginary), round_to(views.part(x, is_imaginary), decimals)
            )
        return views.scalar_if_0d(result) if out is None else out
    scale = _power_of_ten(abs(decimals))
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scaled = elementwise.apply(kind, UFUNCS[there], (x, scale), out)
    whole = elementwise.apply(kind, UFUNCS["rint"], (scaled,), out)
    result = elementwise.apply(kind, UFUNCS[back], (whole, scale), out)
    return as_dtype(result, dtype) if out is None else out


def _power_of_ten(exponent: int) -> float:
    """By repeated products, as NumPy does. Past 1e22 they round, and past 1e308 overflow."""
    return math.prod([10.0] * min(exponent, 309))
