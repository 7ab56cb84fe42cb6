"""Fourier transforms along the last axis, of any length and with any order in memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from clarion._compiler.instructions import Target
from clarion._compiler.primitives.kernels import TRANSFORMS
from clarion._compiler.scalar.c_types import c_type
from clarion._core import dtypes
from clarion._core.dtypes import COMPLEX64, DType
from clarion._core.layout import Layout, Shape, memory_order
from clarion._numpy import copies
from clarion._numpy.manipulation import transpose
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, where
from clarion._numpy.routines.basics import dense, empty
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_NUMBERS = "lines length inner done sign before_bits shrink_bits after_bits"
_pass = Routine(TRANSFORMS, "pass", "source", "out", _NUMBERS)
_PRIMES = (13, 11, 7, 5, 3, 2)
# A pass whose lines are scattered takes enough of them side by side to fill this much.
_COALESCED_BYTES = 64
# A turned value, or a part of a sum, can be this many times as large as any result.
_HEADROOM = 4
# Bluestein's method rescales a row whose size is beyond the first, or its inverse, by the second.
_EXTREME, _RESCALING = 2.0**40, 2.0**64
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


class _Pass(NamedTuple):
    items: int
    lines: int
    done: int
    fields: dict[str, Any]


@within_group_limits
def transform(x: Array, is_inverse: bool, scale: float = 1) -> Array:
    """The sums are multiplied by ``scale``, which is about 1 / length or more, and at most 1.

    ``x`` is real or complex, with parts of 32 or 64 bits.
    """
    (dtype, order), length = _form(x._layout), x.shape[-1]
    if not x.size or length == 1:
        return x.astype(dtype)
    laid_out, axis = transpose(x, order), order.index(x.ndim - 1)
    inner, target = math.prod(laid_out.shape[axis + 1 :]), target_for(TRANSFORMS, x)
    passes = _passes(x.size, length, inner, x.dtype, target)
    if not passes:
        return _bluestein(x.astype(dtype, copy=False), is_inverse, scale)
    values, sign = dense(laid_out), -1 if is_inverse else 1
    points = tuple([x.size // each.lines for each in passes])
    for each, factors in zip(passes, _factors(points, scale, dtypes.component(dtype))):
        numbers = (each.lines, length, inner, each.done, sign, *factors)
        # In this order, the result before last is dropped first.
        source = values
        values = empty(x, laid_out.shape, dtype)
        flops = round(5 * x.size * math.log2(x.size / each.lines))
        _pass(each.items, (source, values), numbers, flops=flops, **each.fields)
    return transpose(values, copies.inverse(order))


@lru_cache(maxsize=256)
def _form(layout: Layout) -> tuple[DType, Shape]:
    """The dtype of the result, and the order of its axes in memory."""
    dtype = dtypes.canonical(np.result_type(layout.dtype, COMPLEX64))
    return dtype, memory_order(len(layout.shape), [layout.strides])


@lru_cache(maxsize=256)
def _factors(points: tuple[int, ...], scale: float, real: DType) -> list[list[int]]:
    """The bits of each pass's ``before``, ``shrink`` and ``after``, whose product is ``scale``.

    All but the last are powers of two, so there is only one rounding.
    """
    halvings, rows = math.ceil(-math.log2(scale)), []
    for count in points:
        taken = min(halvings, (count - 1).bit_length())
        halvings -= taken
        rows.append([1, 0.5**taken, 1])
    rows[0][0] = 1 / _HEADROOM
    rows[-1][2] = scale / math.prod(map(math.prod, rows))
    return np.array(rows, real).view(dtypes.signed(real)).tolist()  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _passes(size: int, length: int, inner: int, source: DType, target: Target) -> list[_Pass]:
    """None if the length has a large prime factor."""
    real, primes, group = dtypes.component(source), list[int](), target.group_size
    for prime in _PRIMES:
        while length // math.prod(primes) % prime == 0:
            primes.append(prime)
    if math.prod(primes) < length:
        return []
    each = 64 // real.itemsize
    while each > 2 and group * each * 2 * real.itemsize * 9 // 8 > target.local_memory:
        each //= 2
    is_whole = length <= group * each and inner == 1
    most = length if is_whole else max(group * each * 2 * real.itemsize // _COALESCED_BYTES, 2)
    passes, done = list[_Pass](), 1
    for points in _shared_out(primes, most):
        common = TRANSFORMS.fill(
            "common",
            real=c_type(real),
            index="uint" if size < 1 << 31 else "ulong",
            points=points,
            has_odd_factor=int(primes[0] > 2),
            as_real=f"as_{c_type(real)}",
            bits=c_type(dtypes.signed(real)),
            loaded="source[place]" if passes or source.kind == "c" else "(out_t)(source[place], 0)",
        )
        ends = (length == points and inner == 1, done * inner == 1)
        # A short line is padded by more than an eighth, so fewer of them may fit.
        room = target.local_memory // (2 * real.itemsize * (points + points // 16 | 1))
        lines = max(group * each // points, 1)
        lines = lines if points <= each and points & -points == points else min(lines, room)
        fields = _stages(points, each, real, ends, is_first=done == 1)
        fields |= {"common": common, "at_once": lines}
        passes.append(_Pass(-(-size // (points * lines)) * group, size // points, done, fields))
        done *= points
    return passes


def _shared_out(primes: list[int], most: int) -> list[int]:
    """The fewest products of these falling primes, about equal, that are ``most`` or one prime."""
    for count in range(1, len(primes)):
        products = [1] * count
        for prime in primes:
            products[products.index(min(products))] *= prime
        if max(products) <= max(most, primes[0]):
            return products
    return primes


def _radices(points: int, each: int) -> Iterator[int]:
    while points > 1:
        odd = next(prime for prime in _PRIMES if points % prime == 0)
        yield (radix := min(each, points & -points) if points % 2 == 0 else odd)
        points //= radix


def _stages(
    points: int, each: int, real: DType, are_along: tuple[bool, bool], is_first: bool
) -> dict[str, Any]:
    """``are_along`` says, of the loads and of the stores, whether a line is contiguous."""
    stages, done, locate = [], 1, TRANSFORMS.fill("locate")
    for radix in _radices(points, each):
        is_last, bits = done * radix == points, radix.bit_length() - 1
        reversed_t = " | ".join(f"(t >> {bit} & 1) << {bits - 1 - bit}" for bit in range(bits))
        rebase = "coarse = t < 4 ? base : TIMES(coarse, base);"
        twiddle = TRANSFORMS.fill("twiddle", has_base=int(done == 1), rebase=[rebase] * (done == 1))
        load = [TRANSFORMS.fill("load_global", locate=locate)] if done == 1 else []
        if done > 1 or not is_first:
            load.append(
                TRANSFORMS.fill("load_local" if done > 1 else "turn_global", twiddle=twiddle)
            )
        store, place = (
            "store_global" if is_last else "store_local",
            "t" if radix % 2 else reversed_t,
        )
        stages.append(
            TRANSFORMS.fill(
                "stage",
                radix=radix,
                done=done,
                before=1 << (done - 1).bit_length(),
                after=1 << (done * radix - 1).bit_length(),
                roots=_roots(radix, radix, real) if radix % 2 else _roots(8, 16, real),
                which=TRANSFORMS.fill("which_along" if are_along[done > 1] else "which_across"),
                load=load,
                loaded=[_BARRIER] * (done > 1 and not is_last),
                butterflies=TRANSFORMS.fill(f"{'odd' if radix % 2 else 'even'}_butterflies"),
                store=TRANSFORMS.fill(store, locate=locate, reversed=f"({place})"),
                stored=[_BARRIER] * (not is_last),
            )
        )
        done *= radix
    return {
        "exchange": "local out_t exchange[LINES * PITCH];" * (len(stages) > 1),
        "stages": "\n".join(stages),
    }


def _roots(count: int, order: int, real: DType) -> str:
    def literal(value: float) -> str:
        return repr(0.0 if abs(value) < 1e-15 else value) + "f" * (real.itemsize == 4)

    angles = [-2 * math.pi * k / order for k in range(count)]
    return ", ".join(f"(out_t)({literal(math.cos(a))}, {literal(math.sin(a))})" for a in angles)


def _bluestein(x: Array, is_inverse: bool, scale: float) -> Array:
    """A transform is a convolution with a chirp, which can be padded to a power of two."""
    length, sign, real = x.shape[-1], 1 if is_inverse else -1, dtypes.component(x.dtype)
    padded, k = 1 << (2 * length - 2).bit_length(), positions(x, length)
    # The square is reduced in integers, where it is exact.
    turns = ((k * k + length) % (2 * length) - length).astype(real)
    chirp: Array = np.exp(turns * (sign * math.pi / length) * 1j)  # type: ignore[assignment]
    signal, kernel = empty(x, (*x.shape[:-1], padded), x.dtype), empty(x, (padded,), x.dtype)
    # The convolution's sums are far larger than the results, so rows must be of moderate size.
    size = abs(x).max(-1, keepdims=True)
    factor = where(size > _EXTREME, real.type(1 / _RESCALING), real.type(1))
    factor = where(size < 1 / _EXTREME, real.type(_RESCALING), factor)
    signal[..., :length], signal[..., length:] = x * factor * chirp, 0
    kernel[...] = 0
    kernel[:length], kernel[:-length:-1] = chirp.conj(), chirp[1:].conj()
    product = transform(signal, is_inverse=False) * transform(kernel, is_inverse=False)
    convolved = transform(product, is_inverse=True, scale=1 / padded)[..., :length]
    result: Array = convolved * chirp * (scale / factor)
    return result
