"""Discrete Fourier transforms of any length."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarion._api.creation import DeviceLike, asarray, blank, chosen_dtype, inexact
from clarion._api.joining import pad, roll
from clarion._api.ranges import arange
from clarion._array.arguments import Axes, as_axes, integers
from clarion._array.array import Array
from clarion._array.routines.transforms import transform
from clarion._core.dtypes import FLOAT16, FLOAT32

_Ints = Sequence[int] | None


def _rows(x: Any, axis: int) -> Array:
    array = asarray(x)
    if array.dtype.kind not in "fc" or array.dtype is FLOAT16:
        array = array.astype(np.result_type(inexact(array), FLOAT32))
    return array.swapaxes(axis, -1)


def _length(n: int | None, default: int) -> int:
    if (length := default if n is None else operator.index(n)) < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    return length


def _fitted(rows: Array, length: int) -> Array:
    missing = length - rows.shape[-1]
    if missing > 0:
        return pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, missing)])
    return rows[..., :length] if missing else rows


def _transformed(rows: Array, norm: str | None, is_inverse: bool) -> Array:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    root = 1 if norm == "ortho" else 2 * (is_inverse != (norm == "forward"))
    return transform(rows, is_inverse, root)


def _swapped(norm: str | None) -> str | None:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The transform along one axis, which is cut or padded to ``n`` points."""
    rows = _rows(x, axis)
    return _transformed(_fitted(rows, _length(n, rows.shape[-1])), norm, False).swapaxes(axis, -1)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of :func:`fft`."""
    rows = _rows(x, axis)
    return _transformed(_fitted(rows, _length(n, rows.shape[-1])), norm, True).swapaxes(axis, -1)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The frequencies of real input that are not negative."""
    if (array := asarray(x)).dtype.kind == "c":
        raise TypeError(f"rfft takes real numbers, not {array.dtype}")
    whole = fft(array, n, axis, norm).swapaxes(axis, -1)
    return whole[..., : whole.shape[-1] // 2 + 1].copy().swapaxes(axis, -1)


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of :func:`rfft`. ``n`` is the length of the result."""
    rows = _rows(array := asarray(x), axis)
    length = _length(n, 2 * (rows.shape[-1] - 1))
    half = _fitted(rows, length // 2 + 1)
    whole = blank(rows, (*rows.shape[:-1], length))
    whole[..., : length // 2 + 1] = half
    whole[..., length // 2 + 1 :] = half[..., 1 : (length + 1) // 2][..., ::-1].conj()
    real = _transformed(whole, norm, True).real
    # NumPy keeps float16 here, and nowhere else in these functions.
    return real.astype(FLOAT16 if array.dtype is FLOAT16 else real.dtype, "C").swapaxes(axis, -1)


def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real transform of a signal with Hermitian symmetry, of which ``x`` is one half."""
    return irfft(asarray(x).conj(), n, axis, _swapped(norm))


def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of :func:`hfft`."""
    return rfft(x, n, axis, _swapped(norm)).conj()


def _steps(x: Array, s: _Ints, axes: _Ints) -> list[tuple[int | None, int]]:
    """The length and the axis of each transform."""
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    if s is not None and len(s) != len(axes):
        raise ValueError(f"the shape {s} and the axes {axes} have different lengths")
    lengths = [None] * len(axes) if s is None else s
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in zip(lengths, axes)]


def _each(
    function: Callable[..., Array], x: Array, steps: Sequence[Any], norm: str | None
) -> Array:
    for n, axis in reversed(steps):
        x = function(x, n, axis, norm)
    return x


def fftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The transform along several axes."""
    return _each(fft, array := asarray(x), _steps(array, s, axes), norm)


def ifftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The inverse of :func:`fftn`."""
    return _each(ifft, array := asarray(x), _steps(array, s, axes), norm)


def rfftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The transform of real input along several axes, of which the last is halved."""
    *others, last = _steps(array := asarray(x), s, axes)
    return _each(fft, rfft(array, *last, norm), others, norm)


def irfftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The inverse of :func:`rfftn`."""
    *others, last = _steps(array := asarray(x), s, axes)
    return irfft(_each(ifft, array, others, norm), *last, norm)


def fft2(a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = None) -> Array:
    """:func:`fftn` over two axes."""
    return fftn(a, s, axes, norm)


def ifft2(a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = None) -> Array:
    """:func:`ifftn` over two axes."""
    return ifftn(a, s, axes, norm)


def rfft2(a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = None) -> Array:
    """:func:`rfftn` over two axes."""
    return rfftn(a, s, axes, norm)


def irfft2(a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = None) -> Array:
    """:func:`irfftn` over two axes."""
    return irfftn(a, s, axes, norm)


def _frequencies(counts: Array, n: int, d: float, dtype: Any) -> Array:
    return (counts * (1 / (n * d))).astype(chosen_dtype(counts._storage.runtime, dtype), copy=False)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: DeviceLike = None) -> Array:
    """The frequency of each result of :func:`fft`, for samples ``d`` apart."""
    counts = arange(_length(n, n), device=device)
    return _frequencies((counts + n // 2) % n - n // 2, n, d, dtype)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: DeviceLike = None) -> Array:
    """The frequency of each result of :func:`rfft`."""
    return _frequencies(arange(_length(n, n) // 2 + 1, device=device), n, d, dtype)


def _shifted(x: Array, axes: Axes, sign: int) -> Array:
    listed = as_axes(None, x.ndim) if axes is None else integers(axes, "axes")
    return roll(x, [sign * (x.shape[axis] // 2) for axis in listed], listed)


def fftshift(x: Any, /, axes: Axes = None) -> Array:
    """With the zero frequency in the middle."""
    return _shifted(asarray(x), axes, 1)


def ifftshift(x: Any, /, axes: Axes = None) -> Array:
    """The inverse of :func:`fftshift`."""
    return _shifted(asarray(x), axes, -1)
