"""Running sums, products and extremes along one axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from clarion._array.routines.basics import dense, empty
from clarion._array.routines.combining import folded
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT16, FLOAT32, DType
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

_FILE = Templates(__package__, "scans.cl")
_NUMBERS = "count length inner blocks span"
_by_items = Routine(_FILE, "by_items", "source", "out totals", _NUMBERS)
_by_groups = Routine(_FILE, "by_groups", "source", "out totals", _NUMBERS)
_carry = Routine(_FILE, "carry", "totals", "out", _NUMBERS)
# An odd number, so that neighbouring work-items start in different banks of local memory.
_ELEMENTS_PER_ITEM = 5
_SHORTEST_BLOCK = 256
_ITEMS_PER_UNIT = {"cpu": 4, "gpu": 2048}


def scan(name: str, x: Array, axis: int, dtype: DType) -> Array:
    """``name`` is that of an associative ufunc, which is computed in ``dtype``."""
    if dtype is FLOAT16:
        return scan(name, x.astype(dtype, copy=False), axis, FLOAT32).astype(dtype)
    out, target = empty(x, x.shape, dtype), x._storage.runtime.target
    if not x.size:
        return out
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    lines, operation = x.size // length, folded(name, dtype)
    is_staged = target.schedule == "gpu" and inner == 1 and length > _SHORTEST_BLOCK
    if is_staged:
        span = target.group_size * _ELEMENTS_PER_ITEM
    else:
        wanted = -(-target.compute_units * _ITEMS_PER_UNIT[target.schedule] // lines)
        span = max(-(-length // wanted), _SHORTEST_BLOCK)
    blocks = -(-length // span)
    totals = empty(x, (lines // inner, blocks, inner), dtype)
    arrays, shape = (dense(x, dtype), out, totals), (length, inner, blocks, span)
    if is_staged:
        items = totals.size * target.group_size
        _by_groups(items, arrays, (items, *shape), folded=operation, each=_ELEMENTS_PER_ITEM)
    else:
        _by_items(totals.size, arrays, (totals.size, *shape), folded=operation)
    if blocks > 1:
        _carry(x.size, (scan(name, totals, 1, dtype), out), (x.size, *shape), folded=operation)
    return out
