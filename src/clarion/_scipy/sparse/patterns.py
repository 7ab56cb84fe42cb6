"""Where a sparse array's entries are, and sums over its rows and its columns.

A pattern never changes, so it keeps what is derived from it. Whoever makes one checks that its
entries are inside its shape, since the kernel does not.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from clarion._compiler.primitives.kernels import SPARSE
from clarion._compiler.scalar.c_types import c_type
from clarion._core.dtypes import INT32, INT64, UINT64, DType, component
from clarion._core.layout import layout_of
from clarion._numpy.advanced_indexing import take_in_range
from clarion._numpy.arguments import promoted
from clarion._numpy.copies import wrap
from clarion._numpy.creation import zeros
from clarion._numpy.indexing import flatnonzero
from clarion._numpy.joining import append, diff, pad
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions
from clarion._numpy.routines.basics import dense, empty
from clarion._numpy.running_totals import cumsum
from clarion._numpy.sorting import argsort, lexsort, searchsorted
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_NAMES = "starts indices order values x", "out", "first stop width"
_sum_segments = Routine(SPARSE, "sum_segments", *_NAMES)
_sum_short_segments = Routine(SPARSE, "sum_short_segments", *_NAMES)
_MOST_LANES, _ENTRIES_PER_LANE = 32, 4
# A work-item adds at most twice so many entries. A longer row is summed in pieces.
_PIECE = {"gpu": 32, "cpu": 1 << 14}
_COLUMNS_PER_ITEM = {"gpu": 1, "cpu": 8}


def taken(values: Array, places: Array) -> Array:
    return take_in_range(values, places.astype(INT64, copy=False))


def index_dtype(*extents: int) -> DType:
    return INT32 if max(extents) < 1 << 31 else INT64


def frozen(x: Array, dtype: DType) -> Array:
    """A read-only copy."""
    x = x.astype(dtype, "C")
    return wrap(x._storage, layout_of(x.shape, x.strides, dtype, False), x._offset)


def _owners(starts: Array, count: int) -> Array:
    """For each of so many entries, the number of its segment."""
    return searchsorted(starts, positions(starts, count).astype(starts.dtype), "right") - 1


class Segments:
    """Runs of entries that follow each other, or that do so when they are taken in some ``order``.

    Sums have a fixed order of terms, which on a CPU is that of the entries.
    """

    def __init__(
        self, starts: Array, count: int, indices: Array | None = None, order: Array | None = None
    ) -> None:
        """``starts`` ends with the ``count`` of entries. ``indices`` are in the runs' order."""
        self.starts, self._count, self.indices, self.order = starts, count, indices, order
        self._schedule = starts._storage.runtime.target.schedule
        share = count // (max(starts.size - 1, 1) * _ENTRIES_PER_LANE)
        lanes = min(1 << max(share.bit_length() - 1, 0), _MOST_LANES)
        self._lanes = lanes if self._schedule == "gpu" else 1

    @cached_property
    def _in_pieces(self) -> tuple[Segments, Segments] | None:
        """If some runs are long: their pieces, and the runs of pieces that they are made of."""
        piece, lengths = _PIECE[self._schedule] * self._lanes, diff(self.starts)
        if self._count <= 2 * piece or lengths.max() <= 2 * piece:
            return None
        firsts = pad(cumsum(-(-lengths // piece)), (1, 0))
        owners = _owners(firsts, count := int(firsts[-1]))
        starts = (
            taken(self.starts, owners) + (positions(firsts, count) - taken(firsts, owners)) * piece
        )
        starts = append(starts, self._count).astype(self.starts.dtype)
        pieces = Segments(starts, self._count, self.indices, self.order)
        pieces._lanes, pieces._in_pieces = self._lanes, None
        return pieces, Segments(firsts, count)

    def sums(self, x: Array, values: Array | None = None) -> Array:
        """For each run, the sum of its rows of ``x``, or of its values times the indexed rows."""
        dtype = promoted(
            x._storage.runtime, *(each.dtype for each in (x, values) if each is not None)
        )
        if not (self._count and x.size):
            return zeros((self.starts.size - 1, *x.shape[1:]), dtype, device=x.device)
        # Unsigned integers wrap as every smaller type would, and their overflow is defined.
        x = dense(x, dtype if dtype.kind in "fc" else UINT64)
        if values is not None:
            values = dense(values, dtype if values.dtype.kind == "c" else None)
        return self._summed(x, values).astype(dtype, copy=False)

    @within_group_limits
    def _summed(self, x: Array, values: Array | None) -> Array:
        if self._in_pieces is not None:
            pieces, runs = self._in_pieces
            return runs._summed(pieces._summed(x, values), None)
        target, width = target_for(SPARSE, x), x.size // len(x)
        out = empty(x, (self.starts.size - 1, *x.shape[1:]), x.dtype)
        lanes = min(self._lanes, target.group_size) if width < _MOST_LANES else 1
        each = _COLUMNS_PER_ITEM[self._schedule] if width > 1 else 1
        fields: dict[str, Any] = {
            "lanes": lanes,
            "each": each,
            "strips": "(width + EACH - 1) / EACH" if width > 1 else 1,
            "stride": "width" if width > 1 else 1,
            "entry": "k" if self.order is None else "order[k]",
            "line": "entry" if values is None else "indices[k]",
            "valued": 0 if values is None else "entry",
            "term": _term(x, values),
            "merge_lanes": SPARSE.fill("merge_lanes") if lanes > 1 else "",
        }
        # The kernel does not read what stands in for an array that it lacks.
        given = (self.starts if x is None else x for x in (self.indices, self.order, values))
        arrays, cells = (self.starts, *given, x, out), len(out) * -(-width // each)
        is_short = self._schedule == "gpu" and lanes == width == 1
        routine = _sum_short_segments if is_short else _sum_segments
        launches = -(-self._count * width // (target.launch_budget or 1 << 62))
        for first in range(0, cells, at_once := -(-cells // launches)):
            stop = min(first + at_once, cells)
            routine((stop - first) * lanes, arrays, (first, stop, width), **fields)
        return out


def _term(x: Array, values: Array | None) -> str:
    if values is None:
        return "factor"
    if values.dtype.kind == "c":
        return "value.x * factor + value.y * (out_t)(-factor.y, factor.x)"
    return f"({c_type(component(x.dtype))})value * factor"


class Pattern:
    """The row and the column of each entry. It is compressed if it has the starts of its rows."""

    def __init__(
        self,
        shape: tuple[int, int],
        rows: Array | None,
        columns: Array,
        starts: Array | None = None,
    ) -> None:
        self.shape, self.count = shape, columns.size
        self.dtype = dtype = index_dtype(*shape, self.count)
        self.columns = frozen(columns, dtype)
        self.starts = None if starts is None else frozen(starts, dtype)
        if rows is not None:
            self.rows = frozen(rows, dtype)

    @classmethod
    def of_sorted(cls, shape: tuple[int, int], rows: Array, columns: Array) -> Pattern:
        return cls(shape, None, columns, _starts(rows, shape[0]))

    @cached_property
    def rows(self) -> Array:
        assert self.starts is not None
        return frozen(_owners(self.starts, self.count), self.dtype)

    @cached_property
    def by_rows(self) -> Segments:
        if self.starts is None:
            return self._grouped(self.rows, self.columns, self.shape[0])
        return Segments(self.starts, self.count, self.columns)

    @cached_property
    def by_columns(self) -> Segments:
        return self._grouped(self.columns, self.rows, self.shape[1])

    def _grouped(self, keys: Array, others: Array, extent: int) -> Segments:
        order = argsort(keys).astype(self.dtype)
        starts = _starts(taken(keys, order), extent).astype(self.dtype)
        return Segments(starts, self.count, taken(others, order), order)


def _starts(ordered: Array, extent: int) -> Array:
    return searchsorted(ordered, positions(ordered, extent + 1).astype(ordered.dtype))


def merged(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
    """The entries by row and then by column, with those that share a place added up."""
    if not values.size:
        return rows, columns, values.copy()
    order = lexsort([columns, rows])
    rows, columns = taken(rows, order), taken(columns, order)
    is_new = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    firsts = flatnonzero(pad(is_new, (1, 0), constant_values=np.True_))
    sums = Segments(append(firsts, values.size), values.size, order=order).sums(values)
    return taken(rows, firsts), taken(columns, firsts), sums
