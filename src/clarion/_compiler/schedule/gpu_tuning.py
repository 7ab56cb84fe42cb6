"""The GPU schedule's choices: chunks, work-items per row, and splits."""

import math
from collections.abc import Sequence

from clarion._compiler.instructions import BASE_ALIGNMENT, POSITION_SLOT, Target, View
from clarion._compiler.schedule.kernel import Tuning, Variant
from clarion._compiler.schedule.nest import Nest, ceil_div
from clarion._core.layout import Shape
from clarion._native import greatest, least

SQUARE = 32
"""The side of a transposed tile."""

# Chunks of a row that a work-item loads at once. The last two must cover a resident row.
_SHALLOW, _STREAMING, _DEEP, _DEEPEST = 2, 4, 8, 16
_MAX_STREAMING_CHUNK_BYTES = 32
# Smaller kernels take as long as their launch, so one variant serves every alignment.
_MIN_PACKED_ELEMENTS = 1 << 15
_MIN_STACKED_ELEMENTS, _STACKED_LINES = 1 << 21, 4
# What a work-item may hold of each resident chunk, and a transposed tile of each element.
_MAX_RESIDENT_CHUNK_BYTES = 48
_MAX_TRANSPOSED_BYTES = 16
_MIN_RESIDENT_CHUNKS = 128
_MAX_RESIDENT_BYTES = 192 << 10
# This many neighbouring work-items make accesses that memory serves at full speed.
_COALESCED = 32
_CHUNKS_PER_LANE = 8
_GROUPS_PER_UNIT = 8
_MAX_SPLITS_PER_LANE = 64


def tune(
    nest: Nest,
    views: Sequence[View],
    target: Target,
    may_split: bool,
    has_phases: bool,
    accumulator_bytes: int,
) -> Tuning:
    shape = nest.kept + nest.reduced
    size, group = math.prod(shape), target.group_size
    is_wide = greatest(size, nest.span) >= target.narrow_limit
    in_memory = [each for each in zip(views, nest.strides) if _is_moved(each[0])]

    if not nest.reduced and len(shape) > 1 and group >= SQUARE:
        staged = sum(
            view.dtype.itemsize for view, s in in_memory if s[-2] == 1 and s[-1] not in (0, 1)
        )
        if 0 < staged <= _MAX_TRANSPOSED_BYTES and least(*shape[-2:]) >= SQUARE // 2:
            squares = math.prod(shape[:-2]) * math.prod(ceil_div(n, SQUARE) for n in shape[-2:])
            return Tuning(
                Variant("transpose", group, is_wide, SQUARE * SQUARE // group), squares, {}
            )

    # The item size of each view that moves along the innermost axes.
    moving, contiguous, inner = [], [], len(nest.reduced or shape)
    for view, strides in in_memory:
        if any(strides[-inner:]):
            moving.append(view.dtype.itemsize)
            if strides[-1] == 1:
                contiguous.append((view, strides))
    widest = max(moving) if moving else 4
    chunk = min(max(BASE_ALIGNMENT // widest, 2), 8)
    is_packed = (
        size >= _MIN_PACKED_ELEMENTS
        and bool(contiguous)
        and all(_is_aligned(view, strides, chunk) for view, strides in contiguous)
    )
    if not (nest.reduced or is_packed) and _is_large_stencil(shape, contiguous):
        chunk = _STACKED_LINES
        bands = ceil_div(shape[-2], chunk)
        chunks = math.prod(shape[:-2]) * bands * shape[-1]
        variant = Variant("map", group, is_wide, chunk, is_stacked=True)
        return Tuning(variant, ceil_div(chunks, group), {"bands": bands, "chunks": chunks})
    has_tail = not is_packed or shape[-1] % chunk > 0
    chunks_per_line = ceil_div(shape[-1], chunk)
    chunks = math.prod((nest.reduced or shape)[:-1]) * chunks_per_line
    arguments = {"chunks_per_line": chunks_per_line, "chunks": chunks}
    if not nest.reduced:
        variant = Variant("map", group, is_wide, chunk, is_packed, has_tail=has_tail)
        return Tuning(variant, ceil_div(chunks, group), arguments)

    chunk_bytes = chunk * sum(moving)
    # One of a resident row's moving views is a store, which holds no register.
    held = chunk_bytes - chunk * widest
    may_hold = has_phases and nest.reduced_is_fastest
    holders = _holders(chunks, held, accumulator_bytes, target) if may_hold else 0
    # Unaligned, several operands take so many registers that a unit would hold one group alone.
    is_crowded = holders > group and held > BASE_ALIGNMENT and not is_packed
    is_resident = holders > 0 and not is_crowded
    group = holders if is_resident else group
    is_light = chunk_bytes <= _MAX_STREAMING_CHUNK_BYTES
    depth = _DEEP if is_resident else _STREAMING if is_packed and is_light else _SHALLOW
    if is_resident and chunks > target.group_size * _DEEP:
        depth = int(ceil_div(chunks, group))
    enough_groups = most_split_groups(target)
    lanes = _lanes(nest, chunks, group, enough_groups)
    group_rows = group // lanes
    row_groups = ceil_div(nest.rows, group_rows)
    splits, is_split = 1, may_split and row_groups < enough_groups
    # Groups that load once or twice and end sweep memory in order, which is 3 to 10% faster.
    # More than 128 bytes in hand would leave room for too few of them.
    sweeps = target.has_global_fence and is_light and nest.reduced_is_fastest and not has_phases
    if sweeps and (is_split or chunks > _STREAMING * lanes):
        depth = _DEEP if chunk_bytes <= BASE_ALIGNMENT else _STREAMING
    if is_split:
        if sweeps:
            splits = ceil_div(chunks, depth * lanes)
            if is_packed and splits * row_groups >= 4 * enough_groups:
                splits = ceil_div(splits, 2)
            splits = least(_MAX_SPLITS_PER_LANE * lanes, splits)
        else:
            splits = least(
                4 * enough_groups // row_groups, chunks // (2 * _CHUNKS_PER_LANE * lanes)
            )
    split_chunks = ceil_div(ceil_div(chunks, greatest(splits, 1)), lanes) * lanes
    splits = ceil_div(chunks, split_chunks)
    arguments |= {
        "lanes": lanes,
        "group_rows": group_rows,
        "lane_shift": 0 if nest.reduced_is_fastest else group_rows.bit_length() - 1,
        "row_shift": lanes.bit_length() - 1 if nest.reduced_is_fastest else 0,
        "row_groups": row_groups,
        "split_chunks": split_chunks,
        "splits": splits,
    }
    merges = splits > 1 and target.has_global_fence
    variant = Variant(
        "reduce", group, is_wide, chunk, is_packed, is_resident, has_tail, depth, merges
    )
    return Tuning(variant, row_groups * splits, arguments, splits)


def _is_moved(view: View) -> bool:
    """Whether chunks of a view are loaded or stored as they lie."""
    return view.slot != POSITION_SLOT and not view.is_indexed


def _is_large_stencil(shape: Shape, contiguous: Sequence[tuple[View, Shape]]) -> bool:
    """Its lines are read several times, which costs least if one work-item has them together."""
    return (
        len(shape) > 1
        and len(contiguous) - len({view.slot for view, _ in contiguous}) >= 2
        and math.prod(shape) >= _MIN_STACKED_ELEMENTS
        and least(*shape[-2:]) >= _COALESCED
    )


def _holders(chunks: int, held: int, accumulator_bytes: int, target: Target) -> int:
    """The size of the smallest group whose registers hold a row, or zero."""
    group = target.group_size
    if chunks < _MIN_RESIDENT_CHUNKS or held > _MAX_RESIDENT_CHUNK_BYTES:
        return 0
    depth = _DEEPEST if held <= BASE_ALIGNMENT else _DEEP
    while chunks > group * depth:
        group *= 2
        if (
            group > target.largest_group_size
            or group * accumulator_bytes >= target.local_memory
            or group * depth * held > _MAX_RESIDENT_BYTES
        ):
            return 0
    return group


def most_split_groups(target: Target) -> int:
    """Rows that take this many work-groups fill the device, and are not split."""
    return target.compute_units * _GROUPS_PER_UNIT


def _is_aligned(view: View, strides: Sequence[int], chunk: int) -> bool:
    return (
        view.dtype.kind != "c"
        and view.offset % (chunk * view.dtype.itemsize) == 0
        and all(stride % chunk == 0 for stride in strides[:-1])
    )


def _lanes(nest: Nest, chunks: int, group: int, enough_groups: int) -> int:
    """How many work-items share a row. Never so few that a resident row would not fit."""
    to_fill_device = ceil_div(enough_groups * group, nest.rows)
    if nest.reduced_is_fastest:
        lanes = greatest(ceil_div(chunks, _CHUNKS_PER_LANE), _COALESCED, to_fill_device)
    else:
        lanes = least(to_fill_device, group // least(power_of_two(nest.rows), 2 * _COALESCED))
    return least(power_of_two(least(lanes, chunks)), group)


def power_of_two(at_least: int) -> int:
    return 1 << greatest(at_least - 1, 0).bit_length()
