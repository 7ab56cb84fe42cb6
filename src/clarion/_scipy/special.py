"""Special functions of real numbers. They fuse like NumPy's elementwise functions."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib import NumpyVersion

from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from clarion._core.errors import Unsupported
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import is_weak, promoted
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, with_common_dtype
from clarion._numpy.formulas import FORMULAS, formula
from clarion._numpy.manipulation import broadcast_arrays
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import apply, ufunc, where

_FILE = Templates(__package__, "special.cl")


@cache
def _least_dtype() -> DType:
    """What small integers and float16 become. It is float32 since SciPy 1.18, or without SciPy."""
    from importlib import metadata

    versions = [each.version for each in metadata.distributions(name="scipy")]
    return FLOAT64 if versions and NumpyVersion(versions[0]) < "1.18.0.dev0" else FLOAT32


def _as_reals(*values: Any, least: DType | None = None) -> list[Array]:
    """In float32 if all are, and else in a dtype that holds ``least``, or SciPy's usual one."""
    arrays = as_arrays(*values)
    if any(each.dtype.kind == "c" for each in arrays):
        raise Unsupported("the device has special functions of real numbers only")
    if all(each.dtype is FLOAT32 for each in arrays):
        return arrays
    types = [x if is_weak(x) else y.dtype for x, y in zip(values, arrays)]
    common = np.result_type(*types)
    if least is None:
        least = FLOAT64 if common == FLOAT64 else _least_dtype()
    # Each array is converted alone, so int8 beside uint16 does not count as int32.
    own = [common] if any(map(is_weak, values)) else [np.result_type(x, least) for x in types]
    dtype = promoted(arrays[0]._storage.runtime, *own, least)
    return [each.astype(dtype, copy=False) for each in arrays]


def _put(result: Array, out: Any) -> Array:
    """As a ufunc fills ``out``."""
    if out is None:
        return scalar_if_0d(result)
    if not isinstance(out, Array):
        raise Unsupported("out is not on the device")
    return ufunc("positive", result, out=out)


def _in_c(
    sections: str, description: str, least: DType | None = None, file: Templates = _FILE
) -> Callable[..., Array]:
    def function(x: Any, /, out: Any = None) -> Array:
        dtype = (operands := _as_reals(x, least=least))[0].dtype
        return _put(apply(formula(file, sections, dtype, dtype, dtype), operands), out)

    function.__doc__ = description
    return function


erf = _in_c("erf", "The error function.")
erfc = _in_c("erfc", "One less the error function.")
erfinv = _in_c("inverse_erf erfinv", "The inverse of the error function.", FLOAT32)
ndtr = _in_c("ndtr", "The chance that a standard normal number is below ``x``.")
ndtri = _in_c("inverse_erf ndtri", "The inverse of :func:`ndtr`.", FLOAT32)
gamma = _in_c("gamma", "The gamma function.")
gammaln = _in_c("gammaln", "The logarithm of the magnitude of the gamma function.")
digamma = _in_c("digamma", "The derivative of the logarithm of the gamma function.")
logit = _in_c("logit", "The logarithm of ``x / (1 - x)``.", FLOAT64)
j0 = _in_c("bessel_j j0", "The Bessel function of the first kind and order 0.")
j1 = _in_c("bessel_j j1", "The Bessel function of the first kind and order 1.")
i0 = _in_c("bessel_i0", "The modified Bessel function of order 0.", file=FORMULAS)
i1 = _in_c("i1", "The modified Bessel function of order 1.")


def expit(x: Any, /, out: Any = None) -> Array:
    """The logistic function, ``1 / (1 + exp(-x))``."""
    return _put(1 / (1 + ew.exp(-_as_reals(x)[0])), out)


def xlogy(x: Any, y: Any, /, out: Any = None) -> Array:
    """``x * log(y)``, and 0 where ``x`` is 0 and ``y`` is a number."""
    x, y = _as_reals(x, y)
    return _put(where((x == 0) & (y == y), 0, x * ew.log(y)), out)


def softmax(x: Any, axis: Any = None) -> Array:
    """``exp(x)`` divided by its sum along an axis, without overflow."""
    powers = ew.exp((x := asarray(x)) - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """The logarithm of the sum of ``b * exp(a)``, without overflow.

    With ``return_sign``, that of its magnitude, and its sign.
    """
    given, dtype = with_common_dtype([a] if b is None else [a, b])
    reals = _as_reals(*(x.astype(dtype, copy=False) for x in given), least=FLOAT64)
    a, *factors = broadcast_arrays(*reals)
    if not a.ndim:
        raise Unsupported("a single number has no axis to sum along")
    a = where(factors[0] == 0, -math.inf, a) if factors else a
    top = a.max(axis, keepdims=True, initial=-math.inf)
    # The largest terms are summed apart, so that log1p keeps the digits of the others.
    is_top, scale = a == top, factors[0] if factors else a.dtype.type(1)
    lead = where(is_top, scale, 0).sum(axis, keepdims=True)
    rest = where(is_top, 0, ew.exp(a - top) * scale).sum(axis, keepdims=True)
    ratio, total = rest / lead, where(top == -math.inf, 0, lead + rest)
    size = where(abs(ratio) < 0.5, ew.log(abs(lead)) + ew.log1p(ratio), ew.log(abs(total))) + top
    found = [size, ew.sign(total)] if return_sign else [where(total < 0, math.nan, size)]
    found = [each.astype(dtype) for each in found] if dtype is FLOAT16 else found
    found = found if keepdims else [scalar_if_0d(each.squeeze(axis)) for each in found]
    return tuple(found) if return_sign else found[0]
