"""Sorting and searching. Every sort is stable, and puts NaN last."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._core.dtypes import INT64
from clarion._core.errors import Unsupported
from clarion._numpy import copies, dispatch, recording
from clarion._numpy.advanced_indexing import take_along, take_in_range
from clarion._numpy.arguments import along, as_axis, promoted
from clarion._numpy.copies import assign, scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray
from clarion._numpy.dispatch import as_method
from clarion._numpy.manipulation import swapaxes
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.recording import where
from clarion._numpy.routines import sorts
from clarion._numpy.splitting import atleast_1d
from clarion._runtime import host


def _check_method(kind: str | None, stable: bool | None, descending: bool | None) -> None:
    """Check a sort's options, by NumPy's sort of an empty array. A stable sort suits them all."""
    if kind is not None and descending is not None:
        raise ValueError("kind and descending cannot both be given: leave out kind")
    if kind is not None or type(stable) not in (bool, type(None)):
        np.empty(0).sort(kind=kind, stable=stable)  # type: ignore[arg-type]


def sort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool | None = None,
    stable: bool | None = None,
) -> Array:
    """A sorted copy, along an axis or of the flattened array. NaN is last in either order."""
    _check_method(kind, stable, descending)
    if not (array := asarray(x)).ndim and axis is not None:
        raise np.exceptions.AxisError(axis, 0)
    return _sorted(array, axis, bool(descending))


def argsort(
    x: Any,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool | None = None,
    stable: bool | None = None,
) -> Array:
    """The indices that would sort the array."""
    _check_method(kind, stable, descending)
    return _order(asarray(x), axis, bool(descending))


def sort_complex(a: Any) -> Array:
    """A sorted copy along the last axis, as complex numbers."""
    ordered = sort(a)
    is_narrow = ordered.dtype.kind == "c" or (ordered.dtype.kind in "iu" and ordered.itemsize < 4)
    least = np.complex64 if is_narrow else np.complex128
    return ordered.astype(promoted(ordered._storage.runtime, ordered.dtype, least), copy=False)


def _ranks_checked(x: Any, kth: Any, axis: int | None, kind: str) -> Array:
    array, ranks = asarray(x), np.asarray(kth)
    extent = array.size if axis is None else array.shape[as_axis(axis, array.ndim)]
    if kind != "introselect" or ranks.dtype.kind not in "iu" or ranks.ndim > 1:
        raise Unsupported(f"partition takes integers and 'introselect', not {kth!r} and {kind!r}")
    if array.size and ((ranks < -extent) | (ranks >= extent)).any():
        raise ValueError(f"kth(={kth}) out of bounds ({extent})")
    return array


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    """A copy with the elements of rank ``kth`` in their sorted positions."""
    return sort(_ranks_checked(a, kth, axis, kind), axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Array:
    """The indices that would partition the array."""
    return argsort(_ranks_checked(atleast_1d(a), kth, axis, kind), axis)


def lexsort(keys: Sequence[Any] | Array, axis: int = -1) -> Array:
    """The indices that sort by several keys. The last key is the primary one."""
    if not (arrays := as_arrays(*keys)):
        raise TypeError("lexsort needs at least one key")
    if len({each.shape for each in arrays}) != 1:
        raise ValueError(f"lexsort needs keys of one shape, not {[each.shape for each in arrays]}")
    if not arrays[0].ndim:
        return lexsort([each[None] for each in arrays], axis)[0]
    parts = [part for each in arrays for part in _keys_of(each.swapaxes(axis, -1))]
    return _by_keys(parts).swapaxes(axis, -1)


def _last(x: Array, axis: int | None) -> tuple[Array, int]:
    x, axis = along(x, axis)
    return swapaxes(x, axis, -1), axis


def _sorted(x: Array, axis: int | None, is_descending: bool = False) -> Array:
    rows, axis = _last(x, axis)
    if x.dtype.kind == "c":
        result = take_along(rows, _order(rows, -1, is_descending), rows.ndim - 1)
    else:
        result = sorts.sort(rows, is_descending)
    return swapaxes(result, axis, -1)


def _order(x: Array, axis: int | None, is_descending: bool = False) -> Array:
    rows, axis = _last(x, axis)
    return swapaxes(_by_keys(_keys_of(rows, is_descending), is_descending), axis, -1)


def _keys_of(x: Array, is_descending: bool = False) -> list[Array]:
    """The real keys that order an array, for :func:`_by_keys`."""
    if x.dtype.kind != "c":
        return [x]
    # In either direction, NumPy puts numbers with a NaN last, ordered by which part has it.
    real, imaginary = x.real, x.imag
    rank = (real != real) * np.int8(2) + (imaginary != imaginary)
    return [imaginary, real, -rank if is_descending else rank]


def _by_keys(keys: list[Array], is_descending: bool = False) -> Array:
    """The indices that sort along the last axis by several keys. The last is the primary one."""
    order = sorts.argsort(keys[0], is_descending)
    for key in keys[1:]:
        further = sorts.argsort(take_along(key, order, key.ndim - 1), is_descending)
        order = take_along(order, further, key.ndim - 1)
    return order


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """The index in the sorted vector ``x1`` at which each element of ``x2`` would be inserted."""
    ordered = as_arrays(x1, x2)[0]
    if ordered.ndim != 1:
        raise ValueError(f"searchsorted needs a 1-d array, not one of shape {ordered.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    runtime = ordered._storage.runtime
    wanted = copies.on_device_of(ordered, recording.as_operand(runtime, x2))
    dtype = promoted(runtime, ordered.dtype, wanted.dtype)
    if dtype.kind == "c":
        raise Unsupported("searchsorted does not take complex numbers")
    ordered = (
        ordered if sorter is None else _in_order(ordered, copies.on_device_of(ordered, sorter))
    )
    ordered = ordered.astype(dtype, copy=False)
    return scalar_if_0d(sorts.search(ordered, wanted.astype(dtype, copy=False), side == "right"))


def _in_order(x: Array, sorter: Array) -> Array:
    if sorter.ndim != 1 or sorter.dtype.kind not in "iu":
        raise TypeError(f"sorter must be a vector of integers, not {sorter.ndim}-d {sorter.dtype}")
    if sorter.shape != x.shape:
        raise ValueError(f"sorter has shape {sorter.shape}, not {x.shape}")
    is_outside = (sorter < 0) | (sorter >= x.size)
    result = take_in_range(x, where(is_outside, 0, sorter).astype(INT64))
    host.raise_later_if(is_outside.any(), ValueError("Sorter index out of range."), result)
    return result


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    """The index of the bin that each element falls in. The edges may ascend or descend."""
    array, edges = as_arrays(x, bins)
    if "c" in (array.dtype.kind, edges.dtype.kind):
        raise TypeError("digitize does not take complex numbers")
    if edges.ndim != 1:
        raise ValueError(f"bins must be 1-d, not of shape {edges.shape}")
    side, earlier, later = "left" if right else "right", edges[:-1], edges[1:]
    if not (earlier <= later).all():
        # The first two unequal edges give the direction. With a NaN, NumPy takes it as falling.
        is_rising = bool((earlier < later)[(earlier != later).argmax()])
        if (earlier > later if is_rising else earlier < later).any():
            raise ValueError("bins must be monotonically increasing or decreasing")
        if not is_rising:
            return (edges.size - searchsorted(edges[::-1], array, side)).astype(INT64, copy=False)
    return searchsorted(edges, array, side)


def _sort(
    self: Array,
    axis: int = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> None:
    arguments = (self, operator.index(axis), kind)
    options = {"stable": stable} | ({} if order is None else {"order": order})
    options |= {} if descending is None else {"descending": descending}
    assign(self, dispatch.call(np.sort, arguments, options))


def _partition(
    self: Array, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None
) -> None:
    arguments = (self, kth, operator.index(axis), kind, order)
    assign(self, dispatch.call(np.partition, arguments, {}))


add_methods(
    sort=_sort,
    partition=_partition,
    argsort=as_method(np.argsort),
    argpartition=as_method(np.argpartition),
    searchsorted=as_method(np.searchsorted),
)
