"""Matrix products. They are recorded as reductions, so what follows one fuses with it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._compiler.operations import PRODUCT, REDUCTIONS
from clarion._core import aliasing, dtypes
from clarion._core.dtypes import BOOL, FLOAT16, FLOAT32, INT32, DType
from clarion._core.layout import Layout, Shape, broadcast_shape
from clarion._numpy.arguments import Reduce
from clarion._numpy.copies import as_dtype, wrap
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, where
from clarion._numpy.reductions import sum_or_prod
from clarion._numpy.routines import half_products
from clarion._numpy.routines.basics import allocated, empty, is_host_the_device, on_mapped_memory

# With no more multiplications than this in a product, the work before it fuses with it too.
_MOST_FUSED = 512
_MOST_UNROLLED = 4
# With fewer, four real products cost less than a copy of the right operand.
_FEW_ROWS = 32
_LEAST_FOR_BLAS = 1 << 22


def matmul(left: Array, right: Array) -> Array:
    shape, other = left._layout.shape, right._layout.shape
    if not (shape and other):
        raise ValueError(f"matmul takes no 0-d operand: the shapes are {shape} and {other}")
    if shape[-1] != (terms := other[-min(len(other), 2)]):
        raise ValueError(
            f"matmul: shapes {shape} and {other} have a mismatch in their core "
            f"dimension: {shape[-1]} is not {terms}"
        )
    dtype, working = _dtypes(left._layout.dtype, right._layout.dtype, left._storage.runtime.fp64)
    if dtype is FLOAT16 and min(len(shape), len(other)) > 1:
        left, right = as_dtype(left, dtype), as_dtype(right, dtype)
        rows = _as_rows(left._layout) if len(other) == 2 < len(shape) else None
        tall = left if rows is None else wrap(left._storage, rows, left._offset)
        if (found := half_products.product(tall, right)) is not None:
            return found if rows is None else _as_stack(found, shape)
    if not left._layout.dtype is right._layout.dtype is working:
        left, right = (as_dtype(as_dtype(x, dtype), working) for x in (left, right))
    if len(other) == 1 and len(shape) <= 2 and not (shape[1:] and _suits_blas(left)):
        return as_dtype(_summed(left * right, 1), dtype)
    if len(other) == 1:
        return as_dtype(_product(left, right[:, None]), dtype)[..., 0]
    if len(shape) == 1:
        if len(other) == 2 and not _suits_blas(right):
            return as_dtype(_summed(left[:, None] * right, 2), dtype)
        return as_dtype(_product(left[None], right), dtype)[..., 0, :]
    if len(other) == 2 < len(shape) and (rows := _as_rows(left._layout)) is not None:
        # A stack times one matrix is one product.
        result = as_dtype(_product(wrap(left._storage, rows, left._offset), right), dtype)
        return _as_stack(result, shape)
    return as_dtype(_product(left, right), dtype)


def _as_stack(rows: Array, left_shape: Shape) -> Array:
    """The product of a stack's rows and one matrix, as a stack that is no view."""
    whole = rows.reshape(*left_shape[:-1], rows.shape[1])
    return wrap(whole._storage, whole._layout, whole._offset)


def _summed(terms: Array, from_end: int) -> Array:
    """Sum an axis in the terms' own dtype, without the checks that ``sum`` makes."""
    shape = terms._layout.shape
    if shape[-from_end] < 2:
        return sum_or_prod("sum", terms, -from_end, terms.dtype, False)
    how = ((len(shape) - from_end,), False)
    return terms._storage.runtime.current.tape.record(Array, REDUCTIONS["sum"], (terms,), how)


@lru_cache
def _dtypes(left: DType, right: DType, fp64: bool) -> tuple[DType, DType]:
    """The result's, and the one to work in. Small integers wrap alike in 32 bits."""
    dtype = dtypes.narrowed(dtypes.canonical(np.result_type(left, right)), fp64)
    if dtype is BOOL or dtype is FLOAT16:
        return dtype, FLOAT32
    return dtype, INT32 if dtype.kind in "iu" and dtype.itemsize < 4 else dtype


def _suits_blas(matrix: Array) -> bool:
    """For a product with a vector, which otherwise fuses with the work before and after it."""
    return (
        matrix.size >= _LEAST_FOR_BLAS
        and min(matrix.shape[-2:]) > 1
        and matrix.dtype.kind in "fc"
        and is_host_the_device(matrix)
        and matrix._storage.writer is None
        and matrix.itemsize in matrix.strides[-2:]
    )


def _product(left: Array, right: Array) -> Array:
    (rows, terms), columns = left._layout.shape[-2:], right._layout.shape[-1]
    dtype, has_blas = left._layout.dtype, is_host_the_device(left)
    if 1 < terms <= _MOST_UNROLLED and rows * columns * terms > _MOST_FUSED:
        return _unrolled(left, right)
    is_vector = min(rows, columns) == 1 and not _suits_blas(left if columns == 1 else right)
    if is_vector or terms == 1 or rows * columns * terms <= _MOST_FUSED:
        return _summed(left[..., None] * right[..., None, :, :], 2)
    if dtype.kind == "c" and not has_blas and rows >= _FEW_ROWS:
        parts = _product(*as_real_factors(left, right))
        return wrap(parts._storage, parts.view(dtype)._layout, parts._offset)
    if dtype.kind == "c" or (dtype.kind == "f" and has_blas):
        shape = _shape_of_product(left._layout.shape, right._layout.shape)
        out = (allocated if has_blas else empty)(left, shape, dtype)
        if has_blas:
            return on_mapped_memory(_with_blas, out, left, right) if out.size else out
        out.real = _product(left.real, right.real) - _product(left.imag, right.imag)
        out.imag = _product(left.real, right.imag) + _product(left.imag, right.real)
        return out
    first, second, reduce = _spread(left._layout, right._layout)
    operands = (
        wrap(left._storage, first, left._offset),
        wrap(right._storage, second, right._offset),
    )
    return left._storage.runtime.current.tape.record(Array, PRODUCT, operands, reduce)


def as_real_factors(left: Array, right: Array) -> tuple[Array, Array]:
    """Real matrices whose product has that of these complex ones, part by part.

    Each row of ``right`` is followed by that row times i.
    """
    real, (*batch, terms, columns) = dtypes.component(left.dtype), right.shape
    left, right = (x if x.strides[-1] == x.itemsize else x.copy() for x in (left, right))
    parts = right.view(real).reshape(*batch, terms, 1, columns, 2)
    is_second = positions(right, 2) == 1
    turned = where(is_second, parts[..., ::-1], -parts[..., ::-1])
    rows = where(is_second[:, None, None], turned, parts).astype(real, "C", copy=False)
    return left.view(real), rows.reshape(*batch, 2 * terms, 2 * columns)


def subtract_product(target: Array, left: Array, right: Array) -> None:
    """``target -= left @ right``, in the product's own kernel. The rows of ``target`` are dense."""
    if target.dtype.kind == "c" and target.size and not is_host_the_device(target):
        left, right = as_real_factors(left, right)
        target = target.view(left.dtype)
    target -= matmul(left, right)


def _unrolled(left: Array, right: Array) -> Array:
    """So few terms are plain arithmetic, which fuses with the work before and after it."""
    total = left[..., :1] * right[..., :1, :]
    for term in range(1, left._layout.shape[-1] - 1):
        total = total + left[..., term : term + 1] * right[..., term : term + 1, :]
    last = left[..., -1:] * right[..., -1:, :]
    # A sum starts from zero, so that of -0.0 is 0.0.
    return (total + last + 0).astype(total._layout.dtype, "C", copy=False)


@lru_cache(maxsize=1024)
def _as_rows(stack: Layout) -> Layout | None:
    return (
        aliasing.reshaped(stack, (math.prod(stack.shape[:-1]), stack.shape[-1]))
        if stack.size
        else None
    )


@lru_cache(maxsize=1024)
def _shape_of_product(left: Shape, right: Shape) -> Shape:
    return (*broadcast_shape([left[:-2], right[:-2]]), left[-2], right[-1])


@lru_cache(maxsize=1024)
def _spread(left: Layout, right: Layout) -> tuple[Layout, Layout, Reduce]:
    """Views that broadcast to (..., rows, terms, columns), and the reduction of the terms."""
    *batch, terms, columns = right.shape
    return (
        left.restrided((*left.shape, 1), (*left.strides, 0)),
        right.restrided((*batch, 1, terms, columns), (*right.strides[:-2], 0, *right.strides[-2:])),
        Reduce((max(len(left.shape), len(right.shape)) - 1,), False),
    )


@np.errstate(all="ignore")
def _with_blas(out: NDArray[Any], left: NDArray[Any], right: NDArray[Any]) -> None:
    np.matmul(left, right, out=out)
