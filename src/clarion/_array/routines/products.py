"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clarion._array import copies, views
from clarion._array.routines.basics import (
    as_bits,
    empty,
    is_host_the_device,
    on_mapped_memory,
    positions,
    reachable,
)
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, FLOAT16, FLOAT32, INT32, INT64, DType
from clarion._core.layout import Shape, broadcast_shape
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

_matmul = Routine(
    Templates(__package__, "products.cl"),
    "matmul",
    "left right left_starts right_starts",
    "out",
    "rows columns terms left_row left_term right_term right_column",
)
# A product with no more multiplications than this is a reduction, which fuses with its neighbours.
_MOST_FUSED = 512


def matmul(left: Array, right: Array) -> Array:
    if not (left.ndim and right.ndim):
        raise ValueError(
            f"matmul takes no 0-d operand: the shapes are {left.shape} and {right.shape}"
        )
    first = left[None] if left.ndim == 1 else left
    second = right[:, None] if right.ndim == 1 else right
    if first.shape[-1] != second.shape[-2]:
        raise ValueError(
            f"matmul: shapes {left.shape} and {right.shape} have a mismatch in their core "
            f"dimension: {first.shape[-1]} is not {second.shape[-2]}"
        )
    common = dtypes.canonical(np.result_type(left.dtype, right.dtype))
    dtype = dtypes.narrowed(common, left._storage.runtime.fp64)
    working = _working(dtype)
    result = _product(
        *(x.astype(dtype, copy=False).astype(working, copy=False) for x in (first, second))
    )
    result = result.astype(dtype, copy=False)
    return result[
        (
            *[slice(None)] * (result.ndim - 2),
            *[0 if x.ndim == 1 else slice(None) for x in (left, right)],
        )
    ]


def _working(dtype: DType) -> DType:
    """Small integers wrap alike in 32 bits."""
    if dtype is BOOL or dtype is FLOAT16:
        return FLOAT32
    return INT32 if dtype.kind in "iu" and dtype.itemsize < 4 else dtype


def _product(left: Array, right: Array) -> Array:
    (rows, terms), columns = left.shape[-2:], right.shape[-1]
    batch = broadcast_shape([left.shape[:-2], right.shape[:-2]])
    if min(rows, columns) == 1 or rows * columns * terms <= _MOST_FUSED or 0 in batch:
        return (left[..., None] * right[..., None, :, :]).sum(-2, left.dtype)
    out = empty(left, (*batch, rows, columns), left.dtype)
    if left.dtype.kind in "fc" and is_host_the_device(left):
        return on_mapped_memory(_with_blas, out, left, right)
    if left.dtype.kind == "c":
        out.real = _product(left.real, right.real) - _product(left.imag, right.imag)
        out.imag = _product(left.real, right.imag) + _product(left.imag, right.real)
        return out
    left, right = reachable(left), reachable(right)
    group = left._storage.runtime.target.group_size
    across = 1 << (group.bit_length() - 1) // 2
    tiles = -(-rows // (4 * group // across)) * -(-columns // (4 * across)) * math.prod(batch)
    steps = [stride // left.itemsize for stride in (*left.strides[-2:], *right.strides[-2:])]
    is_real = left.dtype.kind == "f"
    first, second, result = (x if is_real else as_bits(x) for x in (left, right, out))
    _matmul(
        tiles * group,
        (first, second, _starts(left, batch), _starts(right, batch), result),
        (rows, columns, terms, *steps),
        flops=2 * out.size * terms * is_real,
        across=across,
        multiply_add="fma(a, b, c)" if is_real else "a * b + c",
    )
    return out


def _with_blas(out: NDArray[Any], left: NDArray[Any], right: NDArray[Any]) -> None:
    with np.errstate(all="ignore"):
        np.matmul(left, right, out=out)


def _starts(x: Array, batch: Shape) -> Array:
    """Where each matrix of the broadcast batch begins, in elements."""
    spread = views.broadcast_to(x, (*batch, *x.shape[-2:]))
    starts = positions(x, 1)
    for extent, stride in zip(batch, spread.strides):
        starts = starts[..., None] + positions(x, extent) * (stride // x.itemsize)
    return copies.copy(starts, INT64, "C")
