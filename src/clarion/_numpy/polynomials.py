"""Polynomials as vectors of their coefficients, highest first."""

import operator
from typing import Any

import numpy as np

from clarion._core.callsite import warn
from clarion._core.dtypes import INT64
from clarion._core.errors import Unsupported
from clarion._numpy import elementwise as ew
from clarion._numpy.arguments import promoted
from clarion._numpy.convolutions import convolve
from clarion._numpy.creation import as_arrays, asarray, full_like, ones, zeros
from clarion._numpy.joining import concatenate, pad
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import arange
from clarion._numpy.recording import positions
from clarion._numpy.sorting import sort
from clarion._numpy.splitting import atleast_1d, trim_zeros


def _vectors(*polynomials: Any) -> list[Array]:
    if any(isinstance(each, np.poly1d) for each in polynomials):
        raise Unsupported("a poly1d is on the host")
    vectors = [atleast_1d(each) for each in as_arrays(*polynomials)]
    if any(each.ndim > 1 or not each.size or each.dtype.kind == "b" for each in vectors):
        raise Unsupported("on the device, a polynomial is a vector of numbers")
    return vectors


def polyval(p: Any, x: Any) -> Array:
    """Evaluate a polynomial at ``x``. The coefficients start with that of the highest power."""
    if isinstance(x, np.poly1d):
        raise Unsupported("polyval does not compose polynomials on the device")
    coefficients, at = as_arrays(p, x)
    result: Array = full_like(at, 0)
    for each in coefficients:
        result = ew.add(result * at, each)
    return result


def _aligned(*polynomials: Any) -> list[Array]:
    longest = max(map(len, vectors := _vectors(*polynomials)))
    return [pad(each, [(longest - len(each), 0)]) for each in vectors]


def polyadd(a1: Any, a2: Any) -> Array:
    """The sum of two polynomials."""
    return ew.add(*_aligned(a1, a2))


def polysub(a1: Any, a2: Any) -> Array:
    """The difference of two polynomials."""
    return ew.subtract(*_aligned(a1, a2))


def polymul(a1: Any, a2: Any) -> Array:
    """The product of two polynomials, without their leading zeros."""
    trimmed = [trim_zeros(each, "f") for each in _vectors(a1, a2)]
    first, second = (x if x.size else zeros(1, x.dtype, device=x.device) for x in trimmed)
    return convolve(first, second)


def polydiv(u: Any, v: Any) -> tuple[Array, Array]:
    """The quotient and the remainder of two polynomials."""
    dividend, divisor = (each + 0.0 for each in _vectors(u, v))
    rest, scale = dividend.astype((dividend[0] + divisor[0]).dtype), 1 / divisor[0]
    steps = len(rest) - len(divisor) + 1
    quotient = zeros(max(steps, 1), rest.dtype, device=rest.device)
    for place in range(steps):
        quotient[place] = factor = scale * rest[place]
        rest[place : place + len(divisor)] -= factor * divisor
    # NumPy drops the leading coefficients that `allclose` takes for zero.
    is_kept = ~(abs(rest) <= 1e-8) | (positions(rest, len(rest)) == len(rest) - 1)
    return quotient, rest[int(is_kept.argmax()) :]


def _order(m: Any) -> int:
    if (order := int(m)) < 0:
        raise ValueError(f"the order must not be negative, and is {m}")
    return order


def polyder(p: Any, m: int = 1) -> Array:
    """The coefficients of a polynomial's derivative of order ``m``."""
    (result,) = _vectors(p)
    for _ in range(_order(m)):
        result = result[:-1] * arange(len(result) - 1, 0, -1, device=result.device)
    return result


def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    """A polynomial's antiderivative of order ``m``. The constants are ``k``, or zeros."""
    (result,), order = _vectors(p), _order(m)
    constants = atleast_1d(as_arrays(result, 0.0 if k is None else k)[1])
    if constants.ndim > 1 or (len(constants) != 1 and len(constants) < order):
        raise ValueError(f"k must be a number, or a vector of at least {order}")
    for step in range(order):
        powers = arange(len(result), 0, -1, device=result.device)
        result = concatenate([result / powers, constants[step % len(constants), None]])
    return result


def poly(seq_of_zeros: Any) -> Array:
    """The monic polynomial with these roots. It is real if they come in conjugate pairs."""
    (roots,) = _vectors(seq_of_zeros)
    if roots.dtype.kind not in "fc" or roots.itemsize < 4:
        roots = roots.astype(promoted(roots._storage.runtime, float))
    result = one = ones(1, roots.dtype, device=roots.device)
    for root in roots:
        result = convolve(result, concatenate([one, -root[None]]))
    is_real = roots.dtype.kind == "c" and (sort(roots) == sort(roots.conj())).all()
    return result.real.copy() if is_real else result


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    """The Vandermonde matrix: ``N`` powers of a vector as columns, the highest first by default."""
    if (values := asarray(x)).ndim != 1:
        raise ValueError(f"vander takes a vector, not the shape {values.shape}")
    count = len(values) if N is None else operator.index(N)
    values = values.astype(promoted(values._storage.runtime, values.dtype, INT64), copy=False)
    result = ones((len(values), count), values.dtype, device=values.device)
    powers = (result if increasing else result[:, ::-1])[:, 1:]
    powers[...] = values[:, None]
    powers[...] = powers.cumprod(1)
    return result


def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """Fit a polynomial of degree ``deg`` to the points, by least squares.

    ``full`` adds the residuals, rank, singular values and ``rcond``, and ``cov`` the covariances.
    """
    # Here, so that `import clarion` does not load linear algebra.
    from clarion._numpy.decompositions import lstsq
    from clarion._numpy.linear_algebra import inv

    (places, values), terms = (each + 0.0 for each in as_arrays(x, y)), int(deg) + 1
    if terms < 1:
        raise ValueError(f"the degree must not be negative, and is {deg}")
    if places.ndim != 1 or values.ndim not in (1, 2) or not 0 < len(places) == len(values):
        raise TypeError(f"shapes {places.shape} and {values.shape} are not of the same points")
    share = len(places) * np.finfo(places.dtype).eps if rcond is None else rcond
    matrix, across = vander(places, terms), (..., *[None] * (values.ndim - 1))
    if w is not None:
        if (weights := as_arrays(places, w)[1] + 0.0).shape != places.shape:
            raise TypeError(f"weights of shape {weights.shape} do not suit {len(places)} points")
        matrix *= weights[:, None]
        values *= weights[across]
    # Columns of equal length make the problem better conditioned.
    lengths = ew.sqrt((matrix * matrix).sum(0))
    matrix /= lengths
    solution, residuals, rank, singular_values = lstsq(matrix, values, share)
    coefficients = solution / lengths[across]
    if full:
        return coefficients, residuals, rank, singular_values, share
    if rank != terms:
        warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning)
    if not cov:
        return coefficients
    if cov != "unscaled" and len(places) <= terms:
        raise ValueError("scaling the covariances needs more points than coefficients")
    covariances = inv(matrix.T @ matrix) / (lengths[:, None] * lengths)
    scale = 1 if cov == "unscaled" else residuals / (len(places) - terms)
    return coefficients, covariances[across] * scale
