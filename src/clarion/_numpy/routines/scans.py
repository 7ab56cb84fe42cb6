"""Running sums, products and extremes along one axis."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from clarion._compiler.operations import LOG2_FRACTION_BITS
from clarion._compiler.primitives.kernels import SCANS
from clarion._core.dtypes import FLOAT16, FLOAT32, INT64, DType
from clarion._numpy.ndarray import Array
from clarion._numpy.reductions import scaling
from clarion._numpy.routines.basics import dense, empty
from clarion._numpy.routines.combining import folded
from clarion._runtime.primitives import Routine, target_for, within_group_limits

_NUMBERS = "count length inner blocks span"
_BY_ITEMS, _BY_GROUPS = (
    (
        Routine(SCANS, f"totals_{name}", "source", "out", _NUMBERS),
        Routine(SCANS, name, "source totals", "out", _NUMBERS),
    )
    for name in ("by_items", "by_groups")
)
_by_slabs = Routine(SCANS, "by_slabs", "source", "out", "count length inner span")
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
    return SCANS.fill("prefix", number=number, folded=operation)


@within_group_limits
def scan(name: str, x: Array, axis: int, dtype: DType) -> Array:
    """``name`` is that of an associative ufunc, which is computed in ``dtype``."""
    if dtype is FLOAT16:
        return scan(name, x.astype(dtype, copy=False), axis, FLOAT32).astype(dtype)
    if not x.size:
        return empty(x, x.shape, dtype)
    method, span = _method(x, axis, dtype)
    if name == "multiply" and dtype.kind in "fc" and method != "slabs":
        # A product of later elements may overflow where the running product does not.
        if x._storage.runtime.target.schedule == "cpu":
            span = x.shape[axis]
        elif method == "groups" or span < x.shape[axis]:
            return _balanced_products(x.astype(dtype, copy=False), axis)
    return _scan(name, x, axis, dtype, method, span)


def _balanced_products(x: Array, axis: int) -> Array:
    """Scale each factor by a power of two that keeps the running product near 1, and undo it."""
    logarithms = scaling("fixed_log2", x)
    totals = scan("add", logarithms, axis, INT64)
    exponents = totals >> LOG2_FRACTION_BITS
    before = (totals - logarithms) >> LOG2_FRACTION_BITS
    factors = scaling("times_power_of_two", x, before - exponents)
    del logarithms, before, exponents
    products = _in_any_order("multiply", factors, axis, x.dtype)
    return scaling("times_power_of_two", products, totals >> LOG2_FRACTION_BITS)


def _in_any_order(name: str, x: Array, axis: int, dtype: DType) -> Array:
    return _scan(name, x, axis, dtype, *_method(x, axis, dtype))


def _room(dtype: DType) -> int:
    """How many elements a group stages."""
    return _STAGED_BYTES // max(dtype.itemsize, 4)


def _method(x: Array, axis: int, dtype: DType) -> tuple[str, int]:
    """The kernels that suit an array, and their ``span``."""
    target = target_for(SCANS, x)
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    is_gpu, room = target.schedule == "gpu", _room(dtype)
    if is_gpu and inner < _COALESCED and length <= _SHORTEST_BLOCK and length * inner < room:
        return "slabs", room // (length * inner | 1)
    if is_gpu and inner == 1:
        # An odd number, so that neighbouring work-items start in different banks.
        each = _BYTES_PER_ITEM // max(dtype.itemsize, 4) - 1
        return "groups", target.group_size * (each if length > 3 * target.group_size else 3)
    wanted = -(-target.compute_units * _ITEMS_PER_UNIT[target.schedule] // (x.size // length))
    return "items", max(-(-length // wanted), _SHORTEST_BLOCK if is_gpu else _SHORTEST_CPU_BLOCK)


def _scan(name: str, x: Array, axis: int, dtype: DType, method: str, span: int) -> Array:
    out, target = empty(x, x.shape, dtype), target_for(SCANS, x)
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    lines = x.size // length
    fields: dict[str, Any] = {"folded": folded(name, dtype)}
    # C widens an integer as NumPy does, which saves a pass.
    source = dense(x, None if x.dtype.kind in "biu" and dtype.kind in "iu" else dtype)
    if method == "slabs":
        slabs = lines // inner
        items = -(-slabs // span) * target.group_size
        _by_slabs(items, (source, out), (slabs, length, inner, span), room=_room(dtype), **fields)
        return out
    if method == "groups":
        (total, finish), team = _BY_GROUPS, target.group_size
        fields |= {"each": span // team, "prefix": prefix("out_t", fields["folded"])}
    else:
        (total, finish), team = _BY_ITEMS, 1
        fields["group"] = None if target.schedule == "gpu" else 1
    blocks = -(-length // span)
    items = lines * blocks * team
    numbers = (items, length, inner, blocks, span)
    totals = empty(x, (lines // inner, blocks, inner) if blocks > 1 else (1,), dtype)
    if blocks > 1:
        total(items, (source, totals), numbers, **fields)
        totals = _in_any_order(name, totals, 1, dtype)
    finish(items, (source, totals, out), numbers, **fields)
    return out
