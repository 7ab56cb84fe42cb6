"""Elementwise functions that are made of other operations. Dispatch adds a ufunc's options."""

import math
from typing import Any

import numpy as np

from clarion._core.errors import Unsupported
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import is_weak
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, chosen_dtype
from clarion._numpy.ndarray import Array
from clarion._numpy.reductions import widened


def in_loop_dtypes(ufunc: np.ufunc, *operands: Any) -> list[Array]:
    """Cast the operands to the dtypes in which NumPy's ufunc would compute."""
    are_weak = [is_weak(x) for x in operands]
    are_weak = [False] * len(operands) if all(are_weak) else are_weak
    given = [x if weak else asarray(x) for x, weak in zip(operands, are_weak)]
    types = [type(x) if weak else x.dtype for x, weak in zip(given, are_weak)]
    runtime = given[are_weak.index(False)]._storage.runtime
    loop = ufunc.resolve_dtypes((*types, *[None] * ufunc.nout))
    chosen = [chosen_dtype(runtime, None, each) for each in loop]
    return [
        dtype.type(x) if weak else x.astype(dtype, copy=False)
        for x, weak, dtype in zip(given, are_weak, chosen)
    ]


def _where(condition: Any, first: Any, second: Any) -> Array:
    return scalar_if_0d(ew.where(condition, first, second))


def _times_ratio(x: Array, numerator: float, denominator: float) -> Array:
    """Multiply by a ratio, which is rounded as NumPy rounds it: for float16, in float32."""
    wide = widened(x)
    ratio = wide.dtype.type(numerator) / wide.dtype.type(denominator)
    return ew.multiply(wide, ratio).astype(x.dtype, copy=False)


@ew.public_unary
def deg2rad(x: Any, /) -> Array:
    """Convert angles from degrees to radians."""
    return _times_ratio(in_loop_dtypes(np.deg2rad, x)[0], math.pi, 180)


@ew.public_unary
def rad2deg(x: Any, /) -> Array:
    """Convert angles from radians to degrees."""
    return _times_ratio(in_loop_dtypes(np.rad2deg, x)[0], 180, math.pi)


radians, degrees = deg2rad, rad2deg


@ew.public_unary
def fabs(x: Any, /) -> Array:
    """The magnitude of real numbers, as floats."""
    return ew.copysign(in_loop_dtypes(np.fabs, x)[0], 1)


@ew.public_binary
def float_power(x1: Any, x2: Any, /) -> Array:
    """``x1 ** x2``, in at least double precision."""
    return ew.power(*in_loop_dtypes(np.float_power, x1, x2))


@ew.public_binary
def fmax(x1: Any, x2: Any, /) -> Array:
    """The greater of each pair, or whichever is not NaN."""
    return _where(ew.isnan(x2), x1, ew.where(ew.isnan(x1), x2, ew.maximum(x1, x2)))


@ew.public_binary
def fmin(x1: Any, x2: Any, /) -> Array:
    """The lesser of each pair, or whichever is not NaN."""
    return _where(ew.isnan(x2), x1, ew.where(ew.isnan(x1), x2, ew.minimum(x1, x2)))


@ew.public_binary
def fmod(x1: Any, x2: Any, /) -> Array:
    """The remainder of ``x1 / x2``, with the sign of ``x1`` as in C."""
    first, second = in_loop_dtypes(np.fmod, x1, x2)
    if first.dtype.kind == "f":
        return ew.copysign(ew.remainder(abs(first), abs(second)), first)
    rest = ew.remainder(first, second)
    return _where((rest != 0) & ((rest < 0) != (first < 0)), rest - second, rest)


@ew.public_binary
def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    """``x1 // x2`` and ``x1 % x2``."""
    return ew.floor_divide(x1, x2), ew.remainder(x1, x2)


@ew.public_binary
def logaddexp2(x1: Any, x2: Any, /) -> Array:
    """``log2(2**x1 + 2**x2)``, without overflow on the way."""
    given = as_arrays(*in_loop_dtypes(np.logaddexp2, x1, x2))
    x, y = map(widened, given)
    general = ew.maximum(x, y) + ew.log1p(ew.exp2(-abs(x - y))) * math.log2(math.e)
    return scalar_if_0d(ew.where(x == y, x + 1, general).astype(given[0].dtype, copy=False))


@ew.public_binary
def heaviside(x1: Any, x2: Any, /) -> Array:
    """The step function: 0 where ``x1`` is negative, 1 where it is positive, and ``x2`` at zero."""
    x, at_zero = in_loop_dtypes(np.heaviside, x1, x2)
    return _where(x == 0, at_zero, ew.maximum(ew.sign(x), 0))


def _real(x: Any) -> Array:
    if (array := asarray(x)).dtype.kind == "c":
        raise Unsupported(f"a number of {array.dtype} has no sign")
    return array


def fix(x: Any) -> Array:
    """Round towards zero."""
    return ew.trunc(x)


def isposinf(x: Any) -> Array:
    """Whether each element is plus infinity."""
    return _real(x) == math.inf


def isneginf(x: Any) -> Array:
    """Whether each element is minus infinity."""
    return _real(x) == -math.inf


def isreal(x: Any) -> Array:
    """Whether each imaginary part is zero."""
    return asarray(x).imag == 0


def iscomplex(x: Any) -> Array:
    """Whether each imaginary part is not zero."""
    return asarray(x).imag != 0


def real_if_close(a: Any, tol: float = 100) -> Array:
    """Return the real parts if all imaginary parts are below ``tol``, and else the array itself.

    A ``tol`` above 1 is a multiple of the dtype's machine epsilon.
    """
    if (array := asarray(a)).dtype.kind != "c":
        return array
    limit = np.finfo(array.dtype).eps * tol if tol > 1 else tol
    return array.real if (abs(array.imag) < limit).all() else array


def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Array:
    """Like :func:`asarray`, but raise ValueError if there is a NaN or an infinity."""
    array = asarray(a, dtype, order=order)
    if array.dtype.kind in "fc" and not ew.isfinite(array).all():
        raise ValueError("array must not contain infs or NaNs")
    return array
