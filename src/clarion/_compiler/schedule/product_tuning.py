"""The tiles of a matrix product under the GPU schedule."""

import math
from collections.abc import Sequence

from clarion._compiler.instructions import BASE_ALIGNMENT, Target, View
from clarion._compiler.schedule.gpu_tuning import power_of_two
from clarion._compiler.schedule.kernel import Blocking, Tuning, Variant
from clarion._compiler.schedule.nest import Nest, ceil_div
from clarion._core.dtypes import FLOAT64
from clarion._native import greatest, least

# A smaller result would leave most of a tile idle, and is an ordinary reduction.
_LEAST_RESULT = 128
# A smaller product takes as long as its launch, so one variant serves every alignment.
_LEAST_PACKED_TERMS = 1 << 22
_LEAST_SPLIT_TERMS, _TERMS_WORTH_SPLITTING = 128, 1024
_LARGEST_TILE, _FEW_TERMS, _LONG_TERMS = 128 * 128, 64, 512
_THIN, _VERY_THIN = 32, 8
_VERY_WIDE, _VERY_THIN_GROUPS_PER_UNIT = 1024, 32
_PADDING = 4


def tune(
    nest: Nest,
    views: Sequence[View],
    accesses: tuple[int, int, int],
    target: Target,
    may_split: bool,
) -> tuple[Nest, Tuning] | None:
    """``accesses`` are the two operands and a store. The last kept axes become the tile's."""
    left, right, out = accesses
    down, across = _own_axis(nest, left, right), _own_axis(nest, right, left)
    if down is None or across is None or nest.kept[down] * nest.kept[across] < _LEAST_RESULT:
        return None
    if abs(nest.strides[out][down]) < abs(nest.strides[out][across]):
        left, right, down, across = right, left, across, down
    planes = [axis for axis in range(len(nest.kept)) if axis not in (down, across)]
    nest = nest.with_kept_axes([*planes, down, across])
    (*batch, rows, columns), (terms,) = nest.kept, nest.reduced
    itemsize, is_double = views[left].dtype.itemsize, views[left].dtype is FLOAT64

    uses_mma = target.has_double_mma and is_double and least(rows, columns) >= 32
    is_large = nest.rows * terms >= _LEAST_PACKED_TERMS
    runs = [
        _run(nest, views[access], nest.strides[access], axis) if is_large else 1
        for access, axis in ((left, -3), (right, -2))
    ]
    fills_device = (
        nest.rows >= 2 * target.compute_units * _LARGEST_TILE and least(rows, columns) >= 128
    )
    is_long = fills_device and min(runs) > 1 and terms >= _LONG_TERMS
    if uses_mma:
        group, items_across, tall, wide = _mma_block(target, nest, min(runs) > 1)
    else:
        group, items_across, tall, wide = _largest_block(target, itemsize, is_long, terms)
    if is_thin := least(rows, columns) <= _THIN and not uses_mma and target.group_size >= 128:
        # Squares of 4 x 4 read local memory less often than a single row or column each would.
        few = int(greatest(power_of_two(least(rows, columns)) // 4, 2))
        group, items_across, tall, wide = 128, few if columns <= rows else 128 // few, 4, 4
    if is_very_thin := is_thin and rows <= _VERY_THIN and columns >= _VERY_WIDE:
        group, items_across, tall = 64, 64, _VERY_THIN
    items_down, fewest = group // items_across, 2 if uses_mma else 1
    tall = int(greatest(least(tall, power_of_two(ceil_div(rows, items_down))), fewest))
    wide = int(greatest(least(wide, power_of_two(ceil_div(columns, items_across))), fewest))

    def tiles() -> int:
        each = ceil_div(rows, tall * items_down) * ceil_div(columns, wide * items_across)
        return math.prod(batch) * each

    is_splittable = may_split and terms >= _TERMS_WORTH_SPLITTING
    smallest = 2 if not is_splittable else _VERY_THIN if is_very_thin else 4
    while tiles() < target.compute_units and max(tall, wide) > smallest:
        tall, wide = (tall // 2, wide) if tall >= wide else (tall, wide // 2)
    line_bytes = 2 * itemsize * (tall * items_down + wide * items_across + 2 * _PADDING)
    depth = 8 if tall * wide >= 32 else 16
    while depth * line_bytes > target.local_memory:
        depth //= 2
    groups_per_unit = 6 if is_thin else 2
    splits = least(groups_per_unit * target.compute_units // tiles(), terms // _LEAST_SPLIT_TERMS)
    if is_very_thin:
        # Memory is the limit, and many short groups keep it busiest.
        wanted = _VERY_THIN_GROUPS_PER_UNIT * target.compute_units // tiles()
        splits = greatest(splits, least(wanted, terms // (2 * _LEAST_SPLIT_TERMS)))
    split_terms = ceil_div(ceil_div(terms, greatest(splits * is_splittable, 1)), depth) * depth
    splits = ceil_div(terms, split_terms)

    blocking = Blocking(left, right, runs[0], runs[1], tall, wide, items_across, uses_mma)
    is_wide = greatest(nest.rows * splits, terms, nest.span) >= target.narrow_limit
    variant = Variant("product", group, is_wide, depth=depth, blocking=blocking)
    arguments = {"tiles": tiles(), "split_terms": split_terms}
    return nest, Tuning(variant, tiles() * splits, arguments, splits)


def _largest_block(
    target: Target, itemsize: int, is_long: bool, terms: int
) -> tuple[int, int, int, int]:
    """The group's size, its work-items across, and the rows and columns that each one has.

    NVIDIA's were measured on an H100. With few terms, memory is the limit, and small tiles hide
    its latency best.
    """
    group = target.group_size
    if target.has_warps and group >= 128 and itemsize == 4 and (is_long or terms <= _FEW_TERMS):
        return (128, 8, 8, 16) if is_long else (128, 16, 4, 8)
    return group, 1 << (group.bit_length() - 1) // 2, 8 if itemsize == 4 else 4, 8


def _mma_block(target: Target, nest: Nest, is_packed: bool) -> tuple[int, int, int, int]:
    """As :func:`_largest_block`. Unaligned loads leave too few registers for the widest."""
    (*_, rows, columns), (terms,) = nest.kept, nest.reduced
    if terms <= _FEW_TERMS:
        return 128, 8, 2, 8
    if nest.rows >= target.compute_units * _LARGEST_TILE and least(rows, columns) >= 128:
        if target.largest_group_size >= 512 and terms >= _LONG_TERMS:
            return 512, 16, 4, 8
        if is_packed:
            return 128, 8, 4, 16
    return 128, 8, 4, 8


def _own_axis(nest: Nest, operand: int, other: int) -> int | None:
    """The longest kept axis along which one operand moves and the other does not."""
    own, theirs = nest.strides[operand], nest.strides[other]
    axes = [axis for axis in range(len(nest.kept)) if own[axis] and not theirs[axis]]
    return max(axes, key=nest.kept.__getitem__, default=None) if own[-1] else None


def _run(nest: Nest, view: View, strides: Sequence[int], own_axis: int) -> int:
    """How many neighbouring elements of an operand one aligned access may move."""
    shape, run = nest.kept + nest.reduced, BASE_ALIGNMENT // view.dtype.itemsize
    axis = (-1 if strides[-1] == 1 else own_axis) % len(shape)
    is_aligned = (
        strides[axis] == 1
        and shape[axis] % run == view.offset % BASE_ALIGNMENT == 0
        and all(stride % run == 0 for each, stride in enumerate(strides) if each != axis)
    )
    return run if is_aligned else 1
