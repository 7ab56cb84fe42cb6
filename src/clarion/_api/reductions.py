"""Sums, statistics, searches and truth tests over any axes."""

from typing import Any

from numpy.typing import DTypeLike

from clarion._api.creation import asarray
from clarion._array.arguments import Axes
from clarion._array.array import Array
from clarion._core.dtypes import BOOL


def sum(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Add the elements along ``axis``, or all of them. See :meth:`Array.sum`."""
    return asarray(x).sum(axis, dtype, out, keepdims, initial, where)


def prod(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Multiply the elements along ``axis``, or all of them. See :meth:`Array.prod`."""
    return asarray(x).prod(axis, dtype, out, keepdims, initial, where)


def mean(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Average the elements along ``axis``, or all of them."""
    return asarray(x).mean(axis, dtype, out, keepdims, where=where)


def _one_of(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof:
        raise ValueError(f"give ddof or correction, not both: {ddof} and {correction}")
    return ddof if correction is None else correction


def var(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> Array:
    """The variance. ``ddof``, which the standard calls ``correction``, is taken off the count."""
    return asarray(x).var(axis, dtype, out, _one_of(ddof, correction), keepdims, where=where)


def std(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
) -> Array:
    """The standard deviation: the square root of :func:`var`."""
    return asarray(x).std(axis, dtype, out, _one_of(ddof, correction), keepdims, where=where)


def min(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The least element along ``axis``, or of all. Any NaN makes it NaN."""
    return asarray(x).min(axis, out, keepdims, initial, where)


def max(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """The greatest element along ``axis``, or of all. Any NaN makes it NaN."""
    return asarray(x).max(axis, out, keepdims, initial, where)


def any(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Whether any element along ``axis``, or any at all, is not zero."""
    return asarray(x).any(axis, out, keepdims, where=where)


def all(
    x: Any,
    /,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """Whether no element along ``axis``, or none at all, is zero."""
    return asarray(x).all(axis, out, keepdims, where=where)


def argmin(
    x: Any, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first NaN, else of the first least element. Flat without ``axis``."""
    return asarray(x).argmin(axis, out, keepdims=keepdims)


def argmax(
    x: Any, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first NaN, else of the first greatest element. Flat without ``axis``."""
    return asarray(x).argmax(axis, out, keepdims=keepdims)


def count_nonzero(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements along ``axis``, or in all, are not zero."""
    return asarray(x).astype(BOOL, copy=False).sum(axis, keepdims=keepdims)


amin, amax = min, max
