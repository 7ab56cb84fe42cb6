"""Rounding to a number of decimals."""

import operator

from clarion._array import elementwise, views
from clarion._array.copies import A, as_dtype, copy
from clarion._array.indexing import assign
from clarion._compiler.operations import UFUNCS


def round_to(x: A, decimals: int) -> A:
    """Ties go to even. Like NumPy, this scales by a power of ten, rounds, and scales back."""
    decimals, dtype = operator.index(decimals), x._layout.dtype
    if dtype.kind in "iu" and decimals >= 0:
        return copy(x, is_scalar=not x._layout.shape)
    if decimals == 0:
        return elementwise.apply(type(x), UFUNCS["rint"], (x,))
    if dtype.kind == "b":
        raise TypeError(f"cannot round booleans to {decimals} decimals")
    if dtype.kind == "c":
        result = copy(x)
        for is_imaginary in (False, True):
            assign(
                views.part(result, is_imaginary), round_to(views.part(x, is_imaginary), decimals)
            )
        return views.scalar_if_0d(result)
    scale = float(f"1e{abs(decimals)}")
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    whole = round_to(elementwise.apply(type(x), UFUNCS[there], (x, scale)), 0)
    return as_dtype(elementwise.apply(type(x), UFUNCS[back], (whole, scale)), dtype)
