"""Stable sorts along the last axis, and searches in what is sorted."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._compiler.primitives.kernels import SORTS
from clarion._core import dtypes
from clarion._core.dtypes import INT32, INT64, DType
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, where
from clarion._numpy.routines import scans
from clarion._numpy.routines.basics import (
    allocated,
    as_bits,
    dense,
    empty,
    is_host_the_device,
    on_mapped_memory,
)
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_NUMBERS = "length flip tiles shift"
_by_rank = Routine(SORTS, "by_rank", "source", "out order", "start stop length flip")
_count_digits = Routine(SORTS, "count_digits", "source", "counts", _NUMBERS)
_distribute = Routine(SORTS, "distribute", "source earlier ends", "out order", _NUMBERS)
_search = Routine(SORTS, "search", "source values", "out", "count length flip is_right")
_LONGEST_RANKED = 256
# In one launch, which a weak GPU must finish before a display's watchdog resets it.
_MOST_COMPARISONS = 1 << 31
# For each work-item of a tile: in bytes, and for a short row in elements.
_STAGED_BYTES, _SHORT_TILE = 64, 4


@cache
def _key(dtype: DType) -> str:
    key, is_nan = "(bits) ^ sign" if dtype.kind == "i" else "(bits)", "0"
    if dtype.kind == "f":
        infinity = np.array(np.inf, dtype).view(dtypes.unsigned(dtype))
        is_nan = f"((bits) & all >> 1) > (source_t){infinity}UL"
        key = "(bits) > sign ? (source_t)~(bits) : (bits) | sign"
    return SORTS.fill("key", key=key, is_nan=is_nan)


def _reversing(dtype: DType) -> np.ufunc:
    """It reverses the order of all values but NaN, and is its own inverse."""
    return np.negative if dtype.kind == "f" else np.invert


def sort(x: Array, is_descending: bool = False) -> Array:
    """For any dtype but a complex one."""

    def on_host(out: NDArray[Any], values: NDArray[Any]) -> None:
        if is_descending:
            _reversing(x.dtype)(values, out=out).sort()
            _reversing(x.dtype)(out, out=out)
        else:
            out[...] = values
            out.sort()
        # Only the signs of zeros can show that this sort is not stable.
        if x.dtype.kind == "f" and np.signbit(zeros := values[values == 0]).any():
            out[out == 0] = zeros

    if x.size and is_host_the_device(x):
        return on_mapped_memory(on_host, allocated(x, x.shape, x.dtype), x)
    return _sorted(x, is_descending, has_values=True, has_order=False)[0]


def argsort(x: Array, is_descending: bool = False) -> Array:
    def on_host(out: NDArray[Any], values: NDArray[Any]) -> None:
        out[...] = (_reversing(x.dtype)(values) if is_descending else values).argsort(kind="stable")

    if not (x.size and is_host_the_device(x)):
        return _sorted(x, is_descending, has_values=False, has_order=True)[1]
    if x.itemsize == 4 and _LONGEST_RANKED < x.shape[-1] <= 1 << 32:
        # With its position below it each key is unique, and NumPy's fastest sort will do.
        keys = _as_ordered_integers(x, is_descending)
        return sort(keys << 32 | positions(x, x.shape[-1])) & 0xFFFFFFFF
    return on_mapped_memory(on_host, allocated(x, x.shape, INT64), x)


def _as_ordered_integers(x: Array, is_descending: bool) -> Array:
    """Elements of 32 bits, as int64 in the range of int32."""
    if x.dtype.kind != "f":
        keys: Array = x.astype(INT64) - (x.dtype.kind == "u") * (1 << 31)
        return ~keys if is_descending else keys
    bits = as_bits(x).astype(INT64)
    size = bits & 0x7FFFFFFF
    keys = where(bits > size, -size, size)
    return where(size > 0x7F800000, 0x7FFFFFFF, -keys if is_descending else keys)


def sorted_with_order(x: Array, bits: int) -> tuple[Array, Array]:
    """Of unsigned integers that have no more than so many bits, which saves passes."""
    return _sorted(x, False, has_values=True, has_order=True, bits=max(bits, 1))


def _ranked(x: Array, flip: int) -> tuple[Array, Array]:
    out, order = empty(x, x.shape, x.dtype), empty(x, x.shape, INT64)
    if x.size:
        length, arrays = x.shape[-1], (as_bits(dense(x)), as_bits(out), order)
        most = _MOST_COMPARISONS // length
        for start in range(0, x.size, most):
            stop = min(start + most, x.size)
            _by_rank(stop - start, arrays, (start, stop, length, flip), key=_key(x.dtype))
    return out, order


@within_group_limits
def _sorted(
    x: Array, is_descending: bool, has_values: bool, has_order: bool, bits: int = 0
) -> tuple[Array, Array]:
    length, flip = x.shape[-1], -is_descending
    if length <= _LONGEST_RANKED or not x.size:
        return _ranked(x, flip)
    runtime, target = x._storage.runtime, target_for(SORTS, x)
    index = INT32 if x.size < 1 << 31 else INT64
    staged = max(x.itemsize, index.itemsize * has_order, 4)
    each = _STAGED_BYTES // staged if length > _SHORT_TILE * target.group_size else _SHORT_TILE
    rows, tiles = x.size // length, -(-length // (each * target.group_size))
    items, tile = rows * tiles * target.group_size, _tile(x.dtype, each)
    fields = _ranking(target.has_warps, 1 if runtime.device.kind == "cpu" else each)
    values, order = dense(x), empty(x, (1,), index)
    shifts = range(0, bits or 8 * x.itemsize, 8)
    for shift in shifts:
        numbers, is_last = (length, flip, tiles, shift), shift == shifts[-1]
        counts = empty(x, (rows * 256 * tiles,), index)
        _count_digits(items, (as_bits(values), counts), numbers, tile=tile)
        inputs = as_bits(values), order, scans.scan("add", counts, 0, index)
        keeps_values = has_values or not is_last
        values = empty(x, x.shape if keeps_values else (1,), x.dtype)
        order = empty(x, x.shape if has_order else (1,), INT64 if is_last else index)
        _distribute(
            items,
            (*inputs, as_bits(values), order),
            numbers,
            tile=tile,
            staged="uint" if staged == 4 else "ulong",
            keeps_values=int(keeps_values),
            has_order=int(has_order),
            **fields,
        )
        del inputs
    return values, order


@cache
def _tile(dtype: DType, each: int) -> str:
    return SORTS.fill("tile", key=_key(dtype), each=each)


@cache
def _ranking(has_warps: bool, unrolled: int) -> dict[str, Any]:
    """Unrolling keeps a GPU's values in registers, but barriers make a CPU's compile slow."""
    return {
        "prefix": scans.prefix(),
        "unrolled": unrolled,
        "rank": SORTS.fill("rank_by_votes" if has_warps else "rank_by_masks"),
        "masks": "" if has_warps else "local uint masks[TEAMS][256];",
        "clear_masks": "" if has_warps else "masks[team][digit] = 0;",
    }


@within_group_limits
def search(ordered: Array, values: Array, is_right: bool) -> Array:
    """Both have one dtype, which is not complex."""
    out = empty(values, values.shape, INT64)
    if not ordered.size:
        out[...] = 0
    elif out.size:
        arrays = as_bits(dense(ordered)), as_bits(dense(values)), out
        _search(out.size, arrays, (out.size, ordered.size, 0, is_right), key=_key(values.dtype))
    return out
