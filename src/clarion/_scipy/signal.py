"""Convolution and correlation of arrays of any rank, by their sums or by FFTs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._core.dtypes import BOOL, FLOAT16, FLOAT64, DType
from clarion._core.errors import Unsupported
from clarion._core.layout import Shape
from clarion._numpy import convolutions, fourier
from clarion._numpy.arguments import as_axes, promoted
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, zeros
from clarion._numpy.manipulation import flip
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import ufunc
from clarion._scipy.stencils import Neighbours, extended

_BOUNDARIES = {
    "fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap",
    "symm": "symmetric", "symmetric": "symmetric",
}  # fmt: skip
# With more weights than this, three FFTs are faster than the sums.
_MOST_WEIGHTS = 100
# Sums of integers up to this size come out of FFTs in float64 well within a half.
_EXACT_IN_FFTS = 2.0**42


def _pair(in1: Any, in2: Any) -> list[Array]:
    a, b = as_arrays(in1, in2)
    if a.ndim != b.ndim:
        raise ValueError(f"the two arrays must have one rank, not the shapes {a.shape}, {b.shape}")
    return [a, b]


def _region(a: Shape, b: Shape, mode: str, axes: Sequence[int]) -> list[slice]:
    """What a mode keeps of the full convolution along these axes. The others broadcast."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    differences = [a[k] - b[k] for k in axes]
    if mode == "valid" and min(differences, default=0) < 0 < max(differences):
        raise ValueError(f"for the mode 'valid', one of {a} and {b} must fit inside the other")
    region = []
    for axis, (m, n) in enumerate(zip(a, b)):
        whole = m + n - 1 if axis in axes else max(m, n)
        kept = (
            m if mode == "same" else abs(m - n) + 1 if mode == "valid" and axis in axes else whole
        )
        region.append(slice((whole - kept) // 2, (whole + kept) // 2))
    return region


def _common_dtype(a: Array, b: Array) -> DType:
    dtype = promoted(a._storage.runtime, a.dtype, b.dtype)
    if dtype in (BOOL, FLOAT16) or not (a.size and b.size):
        raise Unsupported("the device does not convolve bools, float16 or empty arrays")
    return dtype


def _by_sums(
    a: Array, b: Array, region: Sequence[slice], border: str = "constant", fill: Any = 0
) -> Array:
    dtype = _common_dtype(a, b)
    if b.size > a.size and border == "constant" and not fill:
        a, b = b, a
    reaches = [(k - 1 - cut.start, cut.stop - n) for cut, n, k in zip(region, a.shape, b.shape)]
    widths = [(max(before, 0), max(after, 0)) for before, after in reaches]
    padded = extended(a.astype(dtype, copy=False), widths, border, fill)
    padded = padded[tuple(slice(max(-x, 0), y if y < 0 else None) for x, y in reaches)]
    weights = flip(b).get().astype(dtype)
    sums = Neighbours(padded, b.shape).weighted_sum(weights, np.ones(b.shape, bool))
    return sums.astype(dtype, "C", copy=False)


def _fast_length(least: int) -> int:
    """A length whose only prime factors are 2, 3 and 5."""
    odd: list[int] = [3**i * 5**j for i in range(5) for j in range(4)]
    return min(each << ((least - 1) // each).bit_length() for each in odd)


def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    """The convolution along some axes or all, by FFTs. The other axes broadcast."""
    a, b = _pair(in1, in2)
    if not a.ndim:
        return scalar_if_0d(a * b)
    if not (a.size and b.size):
        return zeros(0, device=a.device)
    if not (chosen := as_axes(tuple(axes) if np.iterable(axes) else axes, a.ndim)):
        raise ValueError("axes must name at least one axis")
    # Along an axis of extent 1, a convolution is a product.
    axes = [axis for axis in sorted(chosen) if 1 not in (a.shape[axis], b.shape[axis])]
    if any(
        m != n and 1 not in (m, n) and k not in axes
        for k, (m, n) in enumerate(zip(a.shape, b.shape))
    ):
        raise ValueError(f"incompatible shapes: {a.shape} and {b.shape} differ outside the axes")
    region = _region(a.shape, b.shape, mode, axes)
    if not axes:
        return (a * b)[tuple(region)].copy()
    lengths = [_fast_length(a.shape[k] + b.shape[k] - 1) for k in axes]
    is_complex = "c" in (a.dtype.kind, b.dtype.kind)
    there, back = (fourier.fftn, fourier.ifftn) if is_complex else (fourier.rfftn, fourier.irfftn)
    whole = back(there(a, lengths, axes) * there(b, lengths, axes), lengths, axes)
    return whole[tuple(region)].copy()


def _suits_ffts(a: Array, b: Array, region: Sequence[slice]) -> bool:
    kept, terms = math.prod(cut.stop - cut.start for cut in region), min(a.size, b.size)
    if kept * terms <= _MOST_WEIGHTS * (a.size + b.size):
        return False
    if a.dtype.kind in "fc" or b.dtype.kind in "fc":
        return True
    sizes = (abs(each.astype(np.float32)).max() for each in (a, b))
    return a._storage.runtime.fp64 and bool(math.prod(sizes) * terms < _EXACT_IN_FFTS)


def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    """The convolution: all of it, the ``same`` shape as the first array, or what is ``valid``.

    ``method`` is ``"direct"``, ``"fft"``, or ``"auto"`` for the faster.
    """
    a, b = _pair(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"method must be 'auto', 'direct' or 'fft', not {method!r}")
    if not a.ndim:
        return scalar_if_0d(a * b)
    region, dtype = _region(a.shape, b.shape, mode, range(a.ndim)), _common_dtype(a, b)
    if method == "fft" or (method == "auto" and _suits_ffts(a, b, region)):
        if dtype.kind in "fc":
            return fftconvolve(a, b, mode).astype(dtype, copy=False)
        wide = promoted(a._storage.runtime, FLOAT64)
        sums = ufunc("rint", fftconvolve(a.astype(wide), b.astype(wide), mode))
        return sums.astype(np.int64).astype(dtype)
    if a.ndim == 1 and min(a.size, b.size) > 16 and (mode != "same" or a.size >= b.size):
        return convolutions.convolve(a, b, mode)
    return _by_sums(a, b, region)


def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    """The cross-correlation: a convolution with the second array reversed and conjugated."""
    a, b = _pair(in1, in2)
    return convolve(a, flip(b).conj(), mode, method)


def _planar(a: Array, b: Array, mode: str, boundary: str, fillvalue: Any, shift: int) -> Array:
    """In the mode ``same``, the result of an even extent is moved on by ``shift``."""
    if a.ndim != 2:
        raise ValueError(f"both arrays must have two axes, not the shapes {a.shape}, {b.shape}")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}")
    if (fill := np.asarray(fillvalue)).size != 1:
        raise ValueError(f"fillvalue must be one number, not {fillvalue!r}")
    dtype = np.result_type(a.dtype, b.dtype)
    try:
        fill = np.array(fill.item(), dtype)
    except (OverflowError, TypeError) as error:
        raise ValueError(f"fillvalue {fillvalue!r} does not fit the dtype {dtype}") from error
    region = _region(a.shape, b.shape, mode, (0, 1))
    if mode == "valid":
        return _by_sums(a, b, region)
    moves = [shift * (mode == "same" and n % 2 == 0) for n in b.shape]
    region = [slice(cut.start + by, cut.stop + by) for cut, by in zip(region, moves)]
    return _by_sums(a, b, region, _BOUNDARIES[boundary], fill.item())


def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    """The convolution of two matrices. The first is extended by ``fill``, ``wrap`` or ``symm``."""
    a, b = _pair(in1, in2)
    return _planar(a, b, mode, boundary, fillvalue, 0)


def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    """The cross-correlation of two matrices, with the boundaries of :func:`convolve2d`."""
    a, b = _pair(in1, in2)
    if mode == "valid" and b.size > a.size and "c" in (a.dtype.kind, b.dtype.kind):
        raise Unsupported("some versions of SciPy conjugate the smaller array, whichever it is")
    return _planar(a, flip(b).conj(), mode, boundary, fillvalue, 1)
