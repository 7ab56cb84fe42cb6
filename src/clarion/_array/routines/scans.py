"""Running sums, products and extremes along one axis."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from clarion._array.routines.basics import dense, empty
from clarion._array.routines.combining import folded
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT16, FLOAT32, DType
from clarion._engine.routines import Routine

if TYPE_CHECKING:
    from clarion._array.array import Array

_FILE = Templates(__package__, "scans.cl")
_NUMBERS = "count length inner blocks span"
_BY_ITEMS, _BY_GROUPS = (
    (
        Routine(_FILE, f"totals_{name}", "source", "out", _NUMBERS),
        Routine(_FILE, name, "source totals", "out", _NUMBERS),
    )
    for name in ("by_items", "by_groups")
)
_by_slabs = Routine(_FILE, "by_slabs", "source", "out", "count length inner span")
_BYTES_PER_ITEM, _STAGED_BYTES = 64, 16 << 10
# Work-items that walk this many neighbouring lines make accesses that memory serves at full speed.
_COALESCED = 16
_SHORTEST_BLOCK = 256
_ITEMS_PER_UNIT = {"cpu": 1, "gpu": 2048}
# On a CPU, less than this is not worth a second pass and another core.
_SHORTEST_CPU_BLOCK = 1 << 16


@cache
def prefix(number: str = "int", operation: str = "a + b") -> str:
    """The code with which a group scans one value from each of its work-items."""
    return _FILE.fill("prefix", number=number, folded=operation)


def scan(name: str, x: Array, axis: int, dtype: DType) -> Array:
    """``name`` is that of an associative ufunc, which is computed in ``dtype``."""
    if dtype is FLOAT16:
        return scan(name, x.astype(dtype, copy=False), axis, FLOAT32).astype(dtype)
    out, target = empty(x, x.shape, dtype), x._storage.runtime.target
    if not x.size:
        return out
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    lines, is_gpu = x.size // length, target.schedule == "gpu"
    fields: dict[str, Any] = {"folded": folded(name, dtype)}
    # C widens an integer as NumPy does, which saves a pass.
    source = dense(x, None if x.dtype.kind in "biu" and dtype.kind in "iu" else dtype)
    room = _STAGED_BYTES // max(dtype.itemsize, 4)
    if is_gpu and inner < _COALESCED and length <= _SHORTEST_BLOCK and length * inner < room:
        slabs, span = lines // inner, room // (length * inner | 1)
        items = -(-slabs // span) * target.group_size
        _by_slabs(items, (source, out), (slabs, length, inner, span), room=room, **fields)
        return out
    if is_gpu and inner == 1:
        # An odd number, so that neighbouring work-items start in different banks.
        each = _BYTES_PER_ITEM // max(dtype.itemsize, 4) - 1
        each = each if length > 3 * target.group_size else 3
        fields |= {"each": each, "prefix": prefix("out_t", fields["folded"])}
        (total, finish), span, team = _BY_GROUPS, target.group_size * each, target.group_size
    else:
        wanted = -(-target.compute_units * _ITEMS_PER_UNIT[target.schedule] // lines)
        shortest = _SHORTEST_BLOCK if is_gpu else _SHORTEST_CPU_BLOCK
        (total, finish), span, team = _BY_ITEMS, max(-(-length // wanted), shortest), 1
        fields["group"] = None if is_gpu else 1
    blocks = -(-length // span)
    items = lines * blocks * team
    numbers = (items, length, inner, blocks, span)
    totals = empty(x, (lines // inner, blocks, inner) if blocks > 1 else (1,), dtype)
    if blocks > 1:
        total(items, (source, totals), numbers, **fields)
        totals = scan(name, totals, 1, dtype)
    finish(items, (source, totals, out), numbers, **fields)
    return out
