"""Discrete Fourier transforms of any length."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarion._core.dtypes import FLOAT16, FLOAT32, DType, component
from clarion._core.layout import Axes
from clarion._numpy.arguments import as_axes, integers, promoted
from clarion._numpy.creation import DeviceLike, asarray, blank, empty_like, inexact
from clarion._numpy.joining import pad, roll
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import arange
from clarion._numpy.recording import positions, where
from clarion._numpy.reductions import widened
from clarion._numpy.routines.basics import is_host_the_device, on_mapped_memory
from clarion._numpy.routines.transforms import transform

_Ints = Sequence[int] | None


def _length(n: int | None, default: int) -> int:
    if (length := default if n is None else operator.index(n)) < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    return length


def _fitted(rows: Array, length: int) -> Array:
    missing = length - rows.shape[-1]
    if missing > 0:
        return pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, missing)])
    return rows[..., :length] if missing else rows


def _scale(length: int, norm: str | None, is_inverse: bool, dtype: DType) -> float:
    """What the sums are multiplied by. NumPy computes it in the input's precision."""
    if norm == "ortho":
        return float(1 / np.sqrt(dtype.type(length)))
    return float(1 / dtype.type(length)) if is_inverse != (norm == "forward") else 1


def _along(name: str, x: Any, n: int | None, axis: int, norm: str | None) -> Array:
    """NumPy's function of this name: fft, ifft, rfft or irfft."""
    array = asarray(x)
    rows = array.astype(inexact(array), copy=False).swapaxes(axis, -1)
    length = _length(n, 2 * (rows.shape[-1] - 1) if name == "irfft" else rows.shape[-1])
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if name == "rfft" and rows.dtype.kind == "c":
        raise TypeError(f"rfft takes real numbers, not {rows.dtype}")
    real = component(rows.dtype)
    dtype = real if name == "irfft" else promoted(rows._storage.runtime, real, 1j)
    if real is FLOAT16 and length > np.finfo(real).max.item():
        # NumPy's scale would overflow, and make every result zero.
        rows, real = widened(rows), FLOAT32
    rows = _fitted(rows, length // 2 + 1 if name == "irfft" else length)
    if rows.size and is_host_the_device(rows):
        shape = (*rows.shape[:-1], length // 2 + 1 if name == "rfft" else length)
        function = np.errstate(all="ignore")(getattr(np.fft, name))
        result = empty_like(rows, dtype, shape=shape)
        on_mapped_memory(lambda out, a: function(a, length, -1, norm, out), result, rows)
        return result.swapaxes(axis, -1)
    is_inverse = name.startswith("i")
    rows = _mirrored(rows, length) if name == "irfft" else rows
    result = transform(widened(rows), is_inverse, _scale(length, norm, is_inverse, real))
    if name == "rfft":
        result = _with_real_ends(result[..., : length // 2 + 1], length)
    return (result.real.astype(dtype, "C") if name == "irfft" else result).swapaxes(axis, -1)


def _with_real_ends(half: Array, length: int) -> Array:
    """A real signal's frequencies 0 and ``length / 2`` have no imaginary part. Drop any."""
    if half.dtype.kind != "c":
        return half
    places = positions(half, half.shape[-1])
    return where((places == 0) | (2 * places == length), half.real, half)


def _mirrored(half: Array, length: int) -> Array:
    """All the frequencies of a real signal, from those that are not negative."""
    whole = blank(half, (*half.shape[:-1], length))
    whole[..., : length // 2 + 1] = _with_real_ends(half, length)
    whole[..., length // 2 + 1 :] = half[..., 1 : (length + 1) // 2][..., ::-1].conj()
    return whole


def _swapped(norm: str | None) -> str | None:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The discrete Fourier transform along one axis, which is cut or padded to ``n`` points."""
    return _along("fft", x, n, axis, norm)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of :func:`fft`."""
    return _along("ifft", x, n, axis, norm)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The discrete Fourier transform of real input, without its negative frequencies."""
    return _along("rfft", x, n, axis, norm)


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of :func:`rfft`. ``n`` is the length of the result."""
    return _along("irfft", x, n, axis, norm)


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
    lengths = [-1] * len(axes) if s is None else s
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in zip(lengths, axes)]


def _each(
    function: Callable[..., Array], x: Array, steps: Sequence[Any], norm: str | None
) -> Array:
    for n, axis in reversed(steps):
        x = function(x, n, axis, norm)
    return x


def _untransformed(theirs: Callable[..., Any], x: Array) -> Array:
    """Whether no axis at all is an error, and which, depends on the version of NumPy."""
    theirs(np.empty(0), axes=())
    return x


def fftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The discrete Fourier transform along several axes."""
    return _each(fft, array := asarray(x), _steps(array, s, axes), norm)


def ifftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The inverse of :func:`fftn`."""
    return _each(ifft, array := asarray(x), _steps(array, s, axes), norm)


def rfftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The transform of real input along several axes, of which the last is halved."""
    if not (steps := _steps(array := asarray(x), s, axes)):
        return _untransformed(np.fft.rfftn, array)
    return _each(fft, rfft(array, *steps[-1], norm), steps[:-1], norm)


def irfftn(x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = None) -> Array:
    """The inverse of :func:`rfftn`."""
    if not (steps := _steps(array := asarray(x), s, axes)):
        return _untransformed(np.fft.irfftn, array)
    n, axis = steps.pop()
    n = 2 * (array.shape[axis] - 1) if s is None else n
    return irfft(_each(ifft, array, steps[::-1], norm), n, axis, norm)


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


def _spacing(n: int, d: Any) -> Any:
    if not isinstance(n, int | np.integer | Array):
        raise ValueError(f"n should be an integer, not {n!r}")
    return 1.0 / (n * d)


def _frequencies(counts: Array, spacing: Any, dtype: Any) -> Array:
    result: Array = counts * spacing
    return result if dtype is None else result.astype(dtype, copy=False)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: DeviceLike = None) -> Array:
    """The frequency of each result of :func:`fft`, for samples ``d`` apart."""
    spacing, n = _spacing(n, d), operator.index(n)
    if n < 0:
        raise ValueError(f"n must not be negative, and is {n}")
    return _frequencies((arange(n, device=device) + n // 2) % n - n // 2, spacing, dtype)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: DeviceLike = None) -> Array:
    """The frequency of each result of :func:`rfft`."""
    spacing, n = _spacing(n, d), operator.index(n)
    return _frequencies(arange(n // 2 + 1, device=device), spacing, dtype)


def _shifted(x: Array, axes: Axes, sign: int) -> Array:
    listed = as_axes(None, x.ndim) if axes is None else integers(axes, "axes")
    return roll(x, [sign * (x.shape[axis] // 2) for axis in listed], listed)


def fftshift(x: Any, /, axes: Axes = None) -> Array:
    """Reorder a spectrum so that the zero frequency is in the middle."""
    return _shifted(asarray(x), axes, 1)


def ifftshift(x: Any, /, axes: Axes = None) -> Array:
    """The inverse of :func:`fftshift`."""
    return _shifted(asarray(x), axes, -1)
