"""Large products of float16 matrices, on NVIDIA's tensor cores."""

from __future__ import annotations

import math

from clarion._compiler.primitives.kernels import HALF_PRODUCTS
from clarion._core.dtypes import FLOAT16
from clarion._core.layout import Shape, broadcast_shape
from clarion._numpy.ndarray import Array
from clarion._numpy.routines.basics import as_bits, dense, empty
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_half_product = Routine(
    HALF_PRODUCTS, "half_product", "left right", "out", "rows terms columns left_step right_step"
)
_TILE, _RUN, _GROUP = 128, 8, 128
# A smaller product gains more by fusing with the work after it.
_LEAST_SIDE, _LEAST_MULTIPLICATIONS = 32, 1 << 27
# Tensor cores cut their sums towards zero. With more terms, that could show in a float16.
_MOST_TERMS = 1 << 15


@within_group_limits
def product(left: Array, right: Array) -> Array | None:
    """``left @ right`` for two stacks of float16 matrices, or None if tensor cores do not suit."""
    (rows, terms), columns = left.shape[-2:], right.shape[-1]
    runtime, batch = left._storage.runtime, broadcast_shape([left.shape[:-2], right.shape[:-2]])
    planes, target = math.prod(batch), target_for(HALF_PRODUCTS, left)
    if not (
        target.has_warps
        and runtime.device.capabilities.half_mma
        and min(rows, terms, columns) >= _LEAST_SIDE
        and terms <= _MOST_TERMS
        and planes * rows * terms * columns >= _LEAST_MULTIPLICATIONS
        # Only fused kernels can work on arrays in parts.
        and not runtime.pool.is_large(2 * planes * (rows * terms + (terms + rows) * columns))
    ):
        return None
    depth, width = terms + -terms % _RUN, columns + -columns % _RUN
    out = empty(left, (*batch, rows, width), FLOAT16)
    left, right = _padded(left, batch, (rows, depth)), _padded(right, batch, (depth, width))
    steps = [math.prod(x.shape[-2:]) * (x.ndim > 2) for x in (left, right)]
    _half_product(
        planes * -(-rows // _TILE) * -(-width // _TILE) * _GROUP,
        [as_bits(each) for each in (left, right, out)],
        (rows, depth, width, *steps),
        group=_GROUP,
        flops=2 * planes * rows * terms * columns,
        fetch=HALF_PRODUCTS.fill("fetch"),
    )
    return out if width == columns else out[..., :columns].copy()


def _padded(x: Array, batch: Shape, matrix: Shape) -> Array:
    """Dense and aligned, with zeros after its last row and column. One matrix is not repeated."""
    is_shared = math.prod(x.shape[:-2]) == 1
    x, shape = (x.reshape(x.shape[-2:]), matrix) if is_shared else (x, batch + matrix)
    if x.shape == shape and (ready := dense(x))._offset % (2 * _RUN) == 0:
        return ready
    padded, (rows, columns) = empty(x, shape, FLOAT16), x.shape[-2:]
    padded[..., :rows, :columns], padded[..., rows:, :], padded[..., :rows, columns:] = x, 0, 0
    return padded
