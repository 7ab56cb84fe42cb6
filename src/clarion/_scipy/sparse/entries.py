"""The entries of a sparse array, from what its constructor is given."""

import operator
from typing import Any, NamedTuple

from clarion._core.dtypes import FLOAT16, INT64
from clarion._numpy.creation import as_arrays, asarray, zeros
from clarion._numpy.indexing import nonzero
from clarion._numpy.joining import diff, stack
from clarion._numpy.ndarray import Array
from clarion._scipy.sparse.patterns import Pattern


class Entries(NamedTuple):
    values: Array
    pattern: Pattern
    is_transposed: bool = False
    """The pattern's rows are the array's columns."""


def is_scipys(value: Any) -> bool:
    return any(each.__module__.startswith("scipy.sparse._base") for each in type(value).__mro__)


def as_extents(shape: Any) -> tuple[int, int]:
    extents = tuple(map(operator.index, shape))
    if len(extents) != 2 or min(extents) < 0:
        raise ValueError(f"a sparse array has two axes, and the shape is {shape}")
    return extents[0], extents[1]


def as_values(values: Any, dtype: Any, copy: bool) -> Array:
    found = asarray(values, dtype, copy=copy or None)
    if found.dtype is FLOAT16:
        raise ValueError("a sparse array cannot have the dtype float16")
    return found


def _indices(values: Array, given: Any, name: str) -> tuple[Array, int]:
    """With the least extent that holds them."""
    indices = asarray(given, device=values.device)
    if indices.ndim != 1 or indices.shape != values.shape:
        raise ValueError(
            f"data and {name} must be vectors of one length: {values.shape}, {indices.shape}"
        )
    indices = indices if indices.dtype.kind == "i" else indices.astype(INT64)
    lowest, highest = stack([indices.min(initial=0), indices.max(initial=-1)]).tolist()
    if lowest < 0:
        raise ValueError(f"{name} has a negative index, {lowest}")
    return indices, highest + 1


def _within(shape: Any, needed: tuple[int, ...]) -> tuple[int, int]:
    if shape is None and not all(needed):
        raise ValueError("a sparse array with no entry needs a shape")
    m, n = as_extents(needed if shape is None else shape)
    if needed[0] > m or needed[1] > n:
        raise ValueError(f"the indices need the shape {needed}, and it is {m, n}")
    return m, n


def of_coordinates(values: Array, coordinates: Any, shape: Any) -> Entries:
    if len(coordinates) != 2:
        raise ValueError(f"a sparse array has two axes, not {len(coordinates)}")
    (rows, m), (columns, n) = (_indices(values, *x) for x in zip(coordinates, ("row", "col")))
    return Entries(values, Pattern(_within(shape, (m, n)), rows, columns))


def of_compressed(
    values: Array, indices: Any, indptr: Any, shape: Any, is_transposed: bool
) -> Entries:
    values, indices, starts = as_arrays(values, indices, indptr)
    if starts.ndim != 1 or not starts.size or (starts[0] != 0) | (diff(starts) < 0).any():
        raise ValueError("indptr must be a vector that rises from 0")
    if (count := int(starts[-1])) > values.size or values.shape != indices.shape:
        raise ValueError(
            f"indptr ends at {count}: data has {values.size} and indices {indices.size}"
        )
    values, step = values[:count], -1 if is_transposed else 1
    indices, extent = _indices(values, indices[:count], "indices")
    shape = _within(shape, (starts.size - 1, extent)[::step])[::step]
    if starts.size != shape[0] + 1:
        raise ValueError(f"indptr must have {shape[0] + 1} numbers, not {starts.size}")
    return Entries(values, Pattern(shape, None, indices, starts), is_transposed)


def of_scipys(matrix: Any, dtype: Any) -> Entries:
    matrix = matrix if matrix.format in ("csr", "csc", "coo") else matrix.tocsr()
    values, shape = as_values(matrix.data, dtype, copy=True), as_extents(matrix.shape)
    if matrix.format == "coo":
        return of_coordinates(values, (matrix.row, matrix.col), shape)
    return of_compressed(values, matrix.indices, matrix.indptr, shape, matrix.format == "csc")


def of_dense(values: Array) -> Entries:
    shape, (rows, columns) = as_extents(values.shape), nonzero(values)
    return Entries(values[rows, columns], Pattern(shape, rows, columns))


def of_nothing(shape: Any, dtype: Any) -> Entries:
    none = zeros(0, INT64)
    return Entries(as_values(zeros(0), dtype, copy=False), Pattern(as_extents(shape), none, none))
