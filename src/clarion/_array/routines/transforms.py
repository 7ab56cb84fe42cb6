"""Fourier transforms of complex arrays along the last axis, of any length and without scaling."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from clarion._array.routines.basics import (
    dense,
    empty,
    is_host_the_device,
    on_mapped_memory,
    positions,
)
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.dtypes import DType
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

_stockham = Routine(
    Templates(__package__, "transforms.cl"), "stockham", "source", "out", "count length done sign"
)
_RADICES = (4, 2, 3, 5, 7)


def transform(x: Array, is_inverse: bool) -> Array:
    if not x.size or x.shape[-1] == 1:
        return x.copy()
    if is_host_the_device(x):
        function = partial(np.fft.ifft, norm="forward") if is_inverse else np.fft.fft
        return on_mapped_memory(lambda out, a: function(a, out=out), empty(x, x.shape, x.dtype), x)
    length, sign, radices = x.shape[-1], 1 if is_inverse else -1, list[int]()
    for radix in _RADICES:
        while length // math.prod(radices) % radix == 0:
            radices.append(radix)
    if math.prod(radices) < length:
        return _bluestein(x, sign)
    real, values, done = dtypes.component(x.dtype), dense(x), 1
    for radix in radices:
        arrays, count = (values, empty(x, x.shape, x.dtype)), x.size // radix
        fields: dict[str, Any] = {
            "real": c_type(real),
            "radix": str(radix),
            "roots": _roots(radix, real),
        }
        _stockham(count, arrays, (count, length, done, sign), **fields)
        values, done = arrays[1], done * radix
    return values


def _roots(radix: int, real: DType) -> str:
    def literal(value: float) -> str:
        return repr(0.0 if abs(value) < 1e-15 else value) + "f" * (real.itemsize == 4)

    angles = [2 * math.pi * k / radix for k in range(radix)]
    return ", ".join(f"(out_t)({literal(math.cos(a))}, {literal(math.sin(a))})" for a in angles)


def _bluestein(x: Array, sign: int) -> Array:
    """A transform is a convolution with a chirp, which can be padded to a power of two."""
    length = x.shape[-1]
    padded, k = 1 << (2 * length - 2).bit_length(), positions(x, length)
    # The square is reduced in integers, where it is exact.
    turns = ((k * k + length) % (2 * length) - length).astype(dtypes.component(x.dtype))
    chirp: Array = np.exp(turns * (sign * math.pi / length) * 1j)  # type: ignore[assignment]
    signal, kernel = empty(x, (*x.shape[:-1], padded), x.dtype), empty(x, (padded,), x.dtype)
    signal[..., :length], signal[..., length:] = x * chirp, 0
    kernel[...] = 0
    kernel[:length], kernel[:-length:-1] = chirp.conj(), chirp[1:].conj()
    product = transform(signal, is_inverse=False) * transform(kernel, is_inverse=False)
    return transform(product, is_inverse=True)[..., :length] * chirp / padded
