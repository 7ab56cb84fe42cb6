"""Sorting, searching and running totals, along any axis and for any dtype."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from clarion._array import copies, elementwise, views
from clarion._array.arguments import as_axis, on_axis, promoted
from clarion._array.routines import moves, sorts
from clarion._array.routines.basics import dense, positions, where
from clarion._core.dtypes import INT64
from clarion._core.errors import Unsupported
from clarion._engine import host

if TYPE_CHECKING:
    from clarion._array.array import Array


def along(x: Array, axis: int | None) -> tuple[Array, int]:
    """An axis of None means the flattened array."""
    x = x.ravel() if axis is None or not x.ndim else x
    return x, 0 if axis is None else as_axis(axis, x.ndim)


def take_in_range(x: Array, indices: Array, axis: int = 0) -> Array:
    """``take`` for int64 indices that are known to be from 0 up to the extent."""
    if not x.flags.c_contiguous:
        # Indexing checks, but does not copy all of `x`.
        return views.scalar_if_0d(x[on_axis(axis, indices)])
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    run = math.prod(after)
    starts = positions(x, math.prod(before))[:, None] * x.shape[axis] if before else 0
    places = (starts + indices.ravel()) * run if before or after else indices
    shape = (*before, *indices.shape, *after)
    return views.scalar_if_0d(moves.gather(moves.Selection(dense(x), shape, places, run, 1)))


def take_along(x: Array, indices: Array, axis: int) -> Array:
    return x[key_along(x, indices, axis)]


def key_along(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.ndim != x.ndim:
        raise ValueError(
            f"indices of shape {indices.shape} need as many axes as the shape {x.shape}"
        )
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    ranges = [positions(x, n)[(..., *[None] * (x.ndim - 1 - a))] for a, n in enumerate(x.shape)]
    return (*ranges[:axis], indices, *ranges[axis + 1 :])


def _last(x: Array, axis: int | None) -> tuple[Array, int]:
    x, axis = along(x, axis)
    return views.swapaxes(x, axis, -1), axis


def sort(x: Array, axis: int | None, is_descending: bool = False) -> Array:
    rows, axis = _last(x, axis)
    if x.dtype.kind == "c":
        result = take_along(rows, argsort(rows, -1, is_descending), rows.ndim - 1)
    else:
        result = sorts.sort(rows, is_descending)
    return views.swapaxes(result, axis, -1)


def argsort(x: Array, axis: int | None, is_descending: bool = False) -> Array:
    rows, axis = _last(x, axis)
    return views.swapaxes(by_keys(keys_of(rows, is_descending), is_descending), axis, -1)


def keys_of(x: Array, is_descending: bool = False) -> list[Array]:
    """The real keys that order an array, for :func:`by_keys`."""
    if x.dtype.kind != "c":
        return [x]
    # In either direction, NumPy puts those with a NaN last, by which of their parts it is in.
    real, imaginary = x.real, x.imag
    rank = (real != real) * np.int8(2) + (imaginary != imaginary)
    return [imaginary, real, -rank if is_descending else rank]


def by_keys(keys: list[Array], is_descending: bool = False) -> Array:
    """The order along the last axis, in which the last key counts most."""
    order = sorts.argsort(keys[0], is_descending)
    for key in keys[1:]:
        further = sorts.argsort(take_along(key, order, key.ndim - 1), is_descending)
        order = take_along(order, further, key.ndim - 1)
    return order


def searchsorted(ordered: Array, values: Any, side: str, sorter: Any) -> Array:
    if ordered.ndim != 1:
        raise ValueError(f"searchsorted needs a 1-d array, not one of shape {ordered.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    runtime = ordered._storage.runtime
    wanted = copies.beside(ordered, elementwise.as_operand(type(ordered), runtime, values))
    dtype = promoted(runtime, ordered.dtype, wanted.dtype)
    if dtype.kind == "c":
        raise Unsupported("searchsorted does not take complex numbers")
    ordered = ordered if sorter is None else _in_order(ordered, copies.beside(ordered, sorter))
    ordered = ordered.astype(dtype, copy=False)
    return views.scalar_if_0d(
        sorts.search(ordered, wanted.astype(dtype, copy=False), side == "right")
    )


def _in_order(x: Array, sorter: Array) -> Array:
    if sorter.ndim != 1 or sorter.dtype.kind not in "iu":
        raise TypeError(f"sorter must be a vector of integers, not {sorter.ndim}-d {sorter.dtype}")
    if sorter.shape != x.shape:
        raise ValueError(f"sorter has shape {sorter.shape}, not {x.shape}")
    is_outside = (sorter < 0) | (sorter >= x.size)
    result = take_in_range(x, where(is_outside, 0, sorter).astype(INT64))
    host.raise_later_if(is_outside.any(), ValueError("Sorter index out of range."), result)
    return result
