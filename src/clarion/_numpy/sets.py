"""Distinct elements and operations on sets, by sorting."""

from __future__ import annotations

from typing import Any, NamedTuple

from clarion._core.dtypes import BOOL, INT64, UINT64
from clarion._core.errors import Unsupported
from clarion._numpy.advanced_indexing import key_along, take_along, take_in_range
from clarion._numpy.arguments import as_axis
from clarion._numpy.creation import as_arrays, asarray, empty_like, ones, zeros
from clarion._numpy.elementwise import isnan
from clarion._numpy.indexing import flatnonzero
from clarion._numpy.joining import concatenate, diff
from clarion._numpy.manipulation import moveaxis
from clarion._numpy.ndarray import Array
from clarion._numpy.sorting import argsort, lexsort, searchsorted, sort

# For `isin` of up to this many values, comparing with each is faster than a sort, and fuses.
_MOST_COMPARED = 16
# Slices of up to this many elements are ordered by one sort for each element.
_MOST_KEYS = 4


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The sorted distinct elements, or the distinct slices along an axis.

    The options add the first index of each, the indices that rebuild the input, and the counts.
    """
    array = asarray(ar)
    axis = None if axis is None else as_axis(axis, array.ndim)
    items = array.ravel() if axis is None else moveaxis(array, axis, 0)
    if items.ndim > 1:
        order: Array | None = _order_of_slices(items)
    else:
        order = argsort(items) if return_index or return_inverse else None
    ordered = sort(items) if order is None else take_in_range(items, order)
    is_first = ones(len(items), BOOL, device=items.device)
    differs = ordered[1:] != ordered[:-1]
    is_first[1:] = differs if items.ndim == 1 else differs.any(tuple(range(1, items.ndim)))
    if equal_nan and items.ndim == 1:
        is_first[1:] &= ~(isnan(ordered[1:]) & isnan(ordered[:-1]))
    starts = flatnonzero(is_first)
    found = [take_in_range(ordered, starts)]
    found = [moveaxis(found[0], 0, axis)] if axis else found
    if order is not None:
        found += [take_in_range(order, starts)] if return_index else []
        if return_inverse:
            inverse = empty_like(order)
            inverse[order] = is_first.cumsum() - 1
            found.append(inverse.reshape(array.shape if axis is None else len(items)))
    found += [diff(starts, append=len(items))] if return_counts else []
    return tuple(found) if len(found) > 1 else found[0]


def _order_of_slices(x: Array) -> Array:
    """The indices that sort the slices along the first axis lexicographically."""
    if not x.size or x.dtype.kind == "c":
        raise Unsupported("unique takes slices with real elements on the device")
    columns = x.reshape(len(x), -1).T
    if len(columns) <= _MOST_KEYS:
        return lexsort(columns[::-1])
    # Neighbouring columns are joined by their ranks, which halves their number with each sort.
    ranks = _ranks(columns)
    while len(ranks) > 1:
        joined = ranks[::2] * len(x)
        joined[: len(ranks) // 2] += ranks[1::2]
        ranks = _ranks(joined)
    return argsort(ranks[0])


def _ranks(rows: Array) -> Array:
    """How many distinct elements of its row are below each. All NaN count as one."""
    ordered = take_along(rows, order := argsort(rows), 1)
    later, earlier = ordered[:, 1:], ordered[:, :-1]
    is_new = zeros(rows.shape, BOOL, device=rows.device)
    is_new[:, 1:] = (later != earlier) & ~isnan(earlier)
    ranks = empty_like(order)
    ranks[key_along(ranks, order, 1)] = is_new.cumsum(1)
    return ranks


def unique_values(x: Any, /) -> Array:
    """The distinct elements. Each NaN is distinct."""
    return unique(x, equal_nan=False)  # type: ignore[no-any-return]


def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct elements and their counts."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct elements, and the indices into them that rebuild ``x``."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct elements, their first indices, the inverse indices and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def isin(x1: Any, x2: Any, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of ``x1`` is among those of ``x2``."""
    array, others = as_arrays(x1, x2)
    others = others.ravel()
    if not others.size:
        found = zeros(array.shape, BOOL, device=array.device)
    elif others.size <= _MOST_COMPARED:
        found = (array[..., None] == others).any(-1)
    else:
        found = _are_among(array.ravel(), others).reshape(array.shape)
    return ~found if invert else found


def _are_among(values: Array, others: Array) -> Array:
    kinds = {values.dtype.kind, others.dtype.kind}
    if "c" in kinds:
        ranks = unique_inverse(concatenate([values, others])).inverse_indices
        return _are_among(ranks[: values.size], ranks[values.size :])
    if kinds == {"i", "u"} and UINT64 in (values.dtype, others.dtype):
        # Their common dtype is a float, which would round. Equal bits are equal below 2**63.
        wide = values.astype(INT64)
        return _are_among(wide, others.astype(INT64)) & (wide >= 0)
    ordered = sort(others)
    places = searchsorted(ordered, values).clip(0, others.size - 1)
    return take_in_range(ordered, places) == values


def union1d(ar1: Any, ar2: Any) -> Array:
    """The distinct elements of either array, in order."""
    return unique(concatenate((ar1, ar2), axis=None))  # type: ignore[no-any-return]


def intersect1d(ar1: Any, ar2: Any) -> Array:
    """The sorted distinct elements that are in both arrays."""
    both = sort(concatenate([unique(each) for each in as_arrays(ar1, ar2)]))
    return both[:-1][both[1:] == both[:-1]]


def setdiff1d(ar1: Any, ar2: Any) -> Array:
    """The distinct elements of the first array that the second lacks, in order."""
    values: Array = unique(ar1)
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any) -> Array:
    """The distinct elements that only one of the arrays has, in order."""
    both = sort(concatenate([unique(each) for each in as_arrays(ar1, ar2)]))
    differs = ones(both.size + 1, BOOL, device=both.device)
    differs[1:-1] = both[1:] != both[:-1]
    return both[differs[1:] & differs[:-1]]
