"""Arrays put together from pieces or rules: blocks, edits and index sets."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarion._core.dtypes import BOOL, INT64
from clarion._core.errors import Unsupported
from clarion._numpy import fallback
from clarion._numpy.arguments import as_axis, as_shape
from clarion._numpy.creation import array, as_arrays, asarray, blank, ones, with_common_dtype
from clarion._numpy.dispatch import has_own_rules
from clarion._numpy.indexing import compress, nonzero
from clarion._numpy.joining import concatenate
from clarion._numpy.ndarray import Array
from clarion._numpy.ranges import arange, as_whole, linspace, tril


class _Joiner:
    """Index it with arrays, numbers and slices, to join them on the device.

    ``r_`` joins along the first axis, and ``c_`` joins columns. A string directive, such as
    ``"r"``, sends the call through the host fallback.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._joined(key if isinstance(key, tuple) else (key,))
        except Unsupported:
            theirs = getattr(np, self._name).__getitem__
            return fallback.on_host(f"numpy.{self._name}", theirs, (key,), {})

    def _joined(self, items: tuple[Any, ...]) -> Array:
        if not items or any(isinstance(x, str) or has_own_rules(type(x)) for x in items):
            raise Unsupported("there are no directives on the device")
        parts, dtype = with_common_dtype(
            [_range_of(x) if isinstance(x, slice) else x for x in items]
        )
        parts = [array(each, dtype, copy=None, ndmin=1) for each in parts]
        if self._name == "r_":
            return concatenate(parts)
        return concatenate([x[:, None] if x.ndim == 1 else x for x in parts], -1)


def _range_of(key: slice) -> Any:
    if np.iscomplexobj(key.step):
        return linspace(0 if key.start is None else key.start, key.stop, int(abs(key.step)))
    return arange(key.start, key.stop, key.step)


r_, c_ = _Joiner("r_"), _Joiner("c_")


def block(arrays: Any) -> Array:
    """Join nested lists of arrays: the innermost along the last axis, and so on outwards."""

    def leaves(item: Any, depth: int) -> list[tuple[int, int]]:
        if isinstance(item, tuple) or (isinstance(item, list) and not item):
            raise Unsupported("block takes lists that are not empty")
        if isinstance(item, list):
            return [leaf for each in item for leaf in leaves(each, depth + 1)]
        return [(depth, np.ndim(item))]

    def joined(item: Any, left: int) -> Array:
        if not left:
            return array(item, copy=None, ndmin=max(*depths, *ranks))
        return concatenate([joined(each, left - 1) for each in item], -left)

    depths, ranks = zip(*leaves(arrays, 0))
    if len(set(depths)) > 1:
        raise ValueError(f"List depths are mismatched: they are {sorted(set(depths))}")
    return joined(arrays, depths[0]) if depths[0] else array(arrays)


def _along(arr: Any, axis: int | None) -> tuple[Array, int]:
    """Like :func:`arguments.along`, but a 0-d array has no axis 0, as NumPy has it here."""
    x = asarray(arr)
    return (x.ravel(), 0) if axis is None else (x, as_axis(axis, x.ndim))


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    """A copy without the slices that ``obj`` selects along an axis."""
    x, axis = _along(arr, axis)
    if not isinstance(obj, slice | Array):
        index = np.asarray(obj)
        obj = index if index.size or isinstance(obj, np.ndarray) else index.astype(INT64)
    if not isinstance(obj, slice) and obj.dtype == BOOL and obj.shape != (x.shape[axis],):
        raise ValueError(f"a boolean index needs an element for each of {x.shape[axis]}")
    is_kept = ones(x.shape[axis], BOOL, device=x.device)
    is_one = isinstance(obj, np.ndarray) and obj.size == 1 and obj.dtype.kind in "iu"
    is_kept[obj.item() if is_one else obj] = False
    return compress(is_kept, x, axis)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """A copy with values inserted before an index along an axis."""
    if isinstance(obj, slice) or np.ndim(obj) or isinstance(obj, bool):
        raise Unsupported("insert takes one index on the device")
    x, axis = _along(arr, axis)
    place, extent = operator.index(obj), x.shape[axis]
    if not -extent <= place <= extent:
        raise IndexError(f"index {place} is out of bounds for axis {axis} with size {extent}")
    new = array(values, x.dtype, copy=None, ndmin=x.ndim, device=x.device)
    rows = x.transpose(axis, *(each for each in range(x.ndim) if each != axis))
    middle = blank(x, (len(new), *rows.shape[1:]))
    middle[...] = new
    back = (*range(1, axis + 1), 0, *range(axis + 1, x.ndim))
    return concatenate(
        [each.transpose(back) for each in (rows[:place], middle, rows[place:])], axis
    )


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float) -> Array:
    """A matrix with ones at and below diagonal ``k``."""
    shape = [max(as_whole(extent), 0) for extent in (N, N if M is None else M)]
    return tril(ones(shape, dtype), k)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The indices at and below diagonal ``k`` of an ``n`` by ``m`` matrix."""
    return nonzero(tri(n, m, k, BOOL))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The indices at and above diagonal ``k`` of an ``n`` by ``m`` matrix."""
    return nonzero(~tri(n, m, as_whole(k) - 1, BOOL))


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The indices of the main diagonal."""
    return (arange(n),) * ndim


def _matrix_shape(arr: Any) -> tuple[int, ...]:
    if len(shape := np.shape(arr)) != 2:
        raise ValueError(f"input array must be 2-d, not of shape {shape}")
    return tuple(shape)


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    """The indices at and below diagonal ``k`` of a matrix with the shape of ``arr``."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    """The indices at and above diagonal ``k`` of a matrix with the shape of ``arr``."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    """The indices of the main diagonal of ``arr``, whose axes must all have one length."""
    if len(shape := np.shape(arr)) < 2 or len(set(shape)) > 1:
        raise ValueError(f"an array of shape {shape} has no main diagonal")
    return diag_indices(shape[0], len(shape))


def ravel_multi_index(multi_index: Any, dims: Any) -> Array:
    """Convert one index array for each axis of the shape ``dims`` into flat indices."""
    indices, shape = as_arrays(*multi_index), as_shape(dims)
    if not shape or len(indices) != len(shape) or any(x.dtype.kind not in "iu" for x in indices):
        raise Unsupported(f"the shape {shape} needs an array of integers for each axis")
    if math.prod(shape) >= 2**63:
        raise ValueError(f"the shape {shape} has too many elements for an index")
    flat: Any = 0
    is_bad: Any = False
    for index, extent in zip(indices, shape):
        flat, is_bad = flat * extent + index.astype(INT64), is_bad | (index < 0) | (index >= extent)
    if is_bad.any():
        raise ValueError(f"invalid entry in coordinates array, for the shape {shape}")
    return flat  # type: ignore[no-any-return]
