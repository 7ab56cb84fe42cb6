"""Vectors of the numbers that NumPy makes of a stream's words, by its own algorithms.

Where NumPy rejects words and tries again, all attempts are made at once and then compacted.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._compiler.primitives.kernels import STREAMS
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT32, UINT32, UINT64, DType
from clarion._numpy import elementwise as ew
from clarion._numpy.creation import asarray, empty, zeros
from clarion._numpy.formulas import FORMULAS, formula
from clarion._numpy.ndarray import Array
from clarion._numpy.random.streams import Stream
from clarion._numpy.recording import apply, positions
from clarion._numpy.routines import basics, scans
from clarion._numpy.routines.counting import Counted
from clarion._runtime.primitives import Routine, within_group_limits

_attempt = Routine(STREAMS, "attempt", "words layers cores", "values ends yields", "count")
_follow = Routine(STREAMS, "follow", "ends reach yields", "chosen", "count")
# This bounds the memory of a draw, and the time of the one group that makes MT19937's words.
_MOST_ATTEMPTS = 1 << 23
_LAYERS = 256


class _Attempts(NamedTuple):
    values: Array
    is_kept: Array | None = None
    ends: Array | None = None
    """The word after each attempt's last, if they differ in length."""


def _drawn(
    stream: Stream,
    count: int,
    dtype: DType,
    bits: int,
    share: float,
    attempts: Callable[[Array], _Attempts],
) -> Array:
    """An attempt takes so many ``bits`` of the words, and about that ``share`` of them are kept."""
    out, done, width, spare = empty(count, dtype), 0, 32 if bits <= 32 else 64, 0
    with stream.lock:
        while missing := count - done:
            # One round nearly always suffices.
            spare = 0 if share == 1 else 2 * spare + 32 + 8 * math.isqrt(missing)
            tried = -(-min(int(missing / share) + spare, _MOST_ATTEMPTS) // 32) * 32
            values, is_kept, ends = attempts(stream.words(tried * bits // width, width))
            taken = used = min(missing, tried)
            if is_kept is not None:
                kept = Counted(is_kept)
                values, taken, used = kept.chosen(values), min(kept.count, missing), tried
                if ends is not None:
                    used = int(kept.chosen(ends)[taken - 1]) if taken else 0
                elif taken == missing:
                    used = int(kept.chosen()[taken - 1]) + 1
            out[done : done + taken] = values[:taken]
            if used:
                stream.skip(-(-used * bits // width), width)
            done += taken
    return out


def uniforms(stream: Stream, count: int, dtype: DType = FLOAT64) -> Array:
    def attempts(words: Array) -> _Attempts:
        if dtype is FLOAT64:
            return _Attempts(stream.as_doubles(words))
        return _Attempts((words >> 8).astype(FLOAT32) * 2.0**-24)

    return _drawn(stream, count, dtype, 8 * dtype.itemsize, 1, attempts)


def polar_pairs(stream: Stream, count: int) -> Array:
    """Twice so many normal numbers, by Marsaglia's polar method, as ``RandomState`` has it."""

    def squares(points: Array) -> Array:
        return points.real * points.real + points.imag * points.imag

    def attempts(words: Array) -> _Attempts:
        points = (2 * stream.as_doubles(words) - 1).view(COMPLEX128)
        return _Attempts(points, ((sizes := squares(points)) < 1) & (sizes != 0))

    sizes = squares(points := _drawn(stream, count, COMPLEX128, 128, math.pi / 4, attempts))
    factors = ew.sqrt(-2 * ew.log(sizes) / sizes)
    return (factors[:, None] * points.view(FLOAT64).reshape(count, 2)[:, ::-1]).ravel()


class _Ziggurat(NamedTuple):
    """Which bits of a word make an attempt: spare ones, the layer, any sign, and the size."""

    is_normal: int
    spare_bits: int
    size_bits: int


_ZIGGURATS = {
    ("standard_normal", FLOAT64): _Ziggurat(1, 0, 52),
    ("standard_normal", FLOAT32): _Ziggurat(1, 0, 23),
    ("standard_exponential", FLOAT64): _Ziggurat(0, 3, 53),
}


@cache
def _tables(name: str, dtype: DType) -> tuple[NDArray[Any], NDArray[Any]]:
    """The layers' widths and heights, and the sizes below which an attempt is in a layer's core.

    NumPy does not publish them. A word of size 1 makes it draw a layer's width, from which the
    rest follow.
    """
    form, bits = _ZIGGURATS[name, FLOAT64], np.random.SFC64(0)
    draw, state, widths = getattr(np.random.Generator(bits), name), bits.state, np.empty(_LAYERS)
    for layer in range(_LAYERS):
        state["state"]["state"][:] = (layer | _LAYERS << form.is_normal) << form.spare_bits, 0, 0, 0
        bits.state = state
        widths[layer] = draw()
    edges, whole = widths * 2.0**form.size_bits, 2.0 ** _ZIGGURATS[name, dtype].size_bits
    heights = np.exp(-edges * edges / 2 if form.is_normal else -edges)
    inner = np.roll(edges, 1)
    heights[0], inner[1] = 1, 0
    layers = np.concatenate([edges / whole, heights]).astype(dtype)
    return layers, np.rint(inner / edges * whole).astype(UINT64)


def ziggurat(stream: Stream, count: int, name: str, dtype: DType) -> Array:
    """What the ``Generator`` method of that name draws. The device must have float64."""
    tables = [asarray(each) for each in _tables(name, dtype)]
    unit = stream.double if dtype is FLOAT64 else "(word >> 8) * 0x1p-24f"

    @within_group_limits
    def attempts(words: Array) -> _Attempts:
        size, fields = words.size, _ZIGGURATS[name, dtype]._asdict()
        values, ends, yields = (basics.empty(words, (size,), x) for x in (dtype, INT32, BOOL))
        arrays = basics.dense(words), *tables, values, ends, yields
        _attempt(size, arrays, (size,), unit=unit, **fields)
        chosen = zeros(size, BOOL)
        _follow(size, (ends, scans.scan("maximum", ends, 0, INT32), yields, chosen), (size,))
        return _Attempts(values, chosen, ends)

    return _drawn(stream, count, dtype, 8 * dtype.itemsize, 0.96, attempts)


def up_to(stream: Stream, count: int, most: int, dtype: DType, is_masked: bool) -> Array:
    """Unsigned numbers from 0 to ``most``, of the size of ``dtype``.

    ``RandomState`` masks a word and rejects what is too large. ``Generator`` has Lemire's method.
    """
    unsigned = dtypes.unsigned(dtype) if dtype is not BOOL else dtypes.UINT8
    if not most:
        return zeros(count, unsigned)
    bits = 1 if dtype is BOOL else min(8 * dtype.itemsize, 32 if most < 1 << 32 else 64)
    is_masked |= most == (1 << bits) - 1
    mask, rejected = (1 << most.bit_length()) - 1, (1 << bits) % (most + 1)

    def attempts(words: Array) -> _Attempts:
        if bits < 32:
            shifts = positions(words, 32 // bits).astype(UINT32) * bits
            words = (words[:, None] >> shifts & (1 << bits) - 1).ravel()
        if is_masked:
            values, is_kept = words & mask, (words & mask) <= most
        elif bits < 64:
            products = words.astype(UINT64) * (most + 1)
            values, is_kept = products >> bits, (products & (1 << bits) - 1) >= rejected
        else:
            high_product = formula(FORMULAS, "high_product", UINT64, UINT64, UINT64, UINT64)
            values = apply(high_product, (words, np.uint64(most + 1)))
            is_kept = words * (most + 1) >= rejected
        return _Attempts(values.astype(unsigned), is_kept if rejected else None)

    share = (most + 1) / (mask + 1) if is_masked else 1 - rejected / (1 << bits)
    # A share of exactly 1 promises that nothing is rejected.
    return _drawn(stream, count, unsigned, bits, min(share, 1 - 1e-9 * bool(rejected)), attempts)
