"""The windows of signal processing, and the Bessel function that Kaiser's is made of."""

import math
from typing import Any

from clarion._numpy import elementwise as ew
from clarion._numpy.creation import asarray, inexact, ones
from clarion._numpy.formulas import FORMULAS, formula
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import arange
from clarion._numpy.recording import apply
from clarion._numpy.reductions import widened


def _window(length: float, *weights: float) -> Array:
    """A window that is a weighted sum of cosines, centred on its middle."""
    if (length := float(length)) <= 1:
        return ones(int(length == 1))
    angles = math.pi * arange(1.0 - length, length, 2) / (length - 1)
    terms = (weight * ew.cos(n * angles) for n, weight in enumerate(weights[1:], 1))
    return sum(terms, weights[0])  # type: ignore[return-value]


def hanning(M: int) -> Array:
    """Hann's window of ``M`` points."""
    return _window(M, 0.5, 0.5)


def hamming(M: int) -> Array:
    """Hamming's window of ``M`` points."""
    return _window(M, 0.54, 0.46)


def blackman(M: int) -> Array:
    """Blackman's window of ``M`` points."""
    return _window(M, 0.42, 0.5, 0.08)


def bartlett(M: int) -> Array:
    """The triangular window of ``M`` points."""
    if (length := float(M)) <= 1:
        return ones(int(length == 1))
    return 1 - abs(arange(1.0 - length, length, 2)) / (length - 1)


def kaiser(M: int, beta: float) -> Array:
    """Kaiser's window of ``M`` points, which is narrower for a larger ``beta``."""
    if (length := float(M)) == 1:
        return ones(1)
    places = (arange(0.0, length) - (middle := (length - 1) / 2)) / middle
    return i0(float(beta) * ew.sqrt(1 - places * places)) / i0(float(beta))


def i0(x: Any) -> Array:
    """The modified Bessel function of the first kind and order 0."""
    if (array := asarray(x)).dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    wide = widened(array.astype(dtype := inexact(array), copy=False))
    operation = formula(FORMULAS, "bessel_i0", wide.dtype, wide.dtype, wide.dtype)
    return apply(operation, (wide,)).astype(dtype, copy=False)[...]
