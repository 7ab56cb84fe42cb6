"""The CPU schedule's choices: which axis the vectors run along, and the size of the tiles."""

import math

from clarion._compiler.instructions import Target
from clarion._compiler.schedule.kernel import Tuning, Variant
from clarion._compiler.schedule.nest import Nest, ceil_div
from clarion._core.layout import Shape
from clarion._native import greatest, least

WIDTH = 8

# In vectors: the most rows that the columns skeleton accumulates at once, and the longest row
# whose costly values are kept from one pass to the next.
_STRIP_VECTORS, _RESIDENT_VECTORS = 256, 2048
_VECTORS_WITHOUT_STACK = 4
# Less work than this is not worth waking another core for.
_MIN_ITEM_ELEMENTS = 1 << 14
_ITEMS_PER_CORE = 8
# A tile this narrow keeps the lines of a transposed operand in cache until they are used up.
_TRANSPOSED_LENGTH = 256
_STAGED_SIDE = 256
# A loop of its own for whole vectors repays its compile from this many elements, in a short kernel.
_LEAST_PACKED, _MOST_PACKED_NODES = 1 << 17, 96


def tune(
    nest: Nest, target: Target, may_split: bool, has_phases: bool, nodes: int
) -> tuple[Nest, Tuning]:
    nest, tuning = _tiled(nest, target, may_split, has_phases)
    is_packed = nest.rows * nest.row_length >= _LEAST_PACKED and nodes <= _MOST_PACKED_NODES
    return nest, tuning._replace(variant=tuning.variant._replace(is_packed=is_packed))


def _tiled(nest: Nest, target: Target, may_split: bool, has_phases: bool) -> tuple[Nest, Tuning]:
    kept, reduced = nest.kept, nest.reduced
    if len(kept) > 1 and kept[-1] < WIDTH and kept[-2] >= 2 * kept[-1]:
        nest = nest.with_kept_axes([*range(len(kept) - 2), len(kept) - 1, len(kept) - 2])
        kept = nest.kept
    size = nest.rows * nest.row_length
    share = greatest(size // (target.compute_units * _ITEMS_PER_CORE), _MIN_ITEM_ELEMENTS)
    longest = _longest_line(nest)
    if not reduced and _is_worth_staging(nest, target):
        arguments, items = _tile("kept", kept, _STAGED_SIDE, _STAGED_SIDE**2)
        variant = Variant("map", 1, True, is_resident=True, depth=_STAGED_SIDE)
        return nest, Tuning(variant, items, arguments)
    if not reduced:
        arguments, items = _tile("kept", kept, least(share, longest), share)
        return nest, Tuning(Variant("map", 1, True), items, arguments)

    if least(kept[-1], reduced[-1]) < WIDTH:
        along_rows = reduced[-1] >= kept[-1]
    else:
        along_rows = nest.reduced_is_fastest
    depth = _RESIDENT_VECTORS if along_rows else _STRIP_VECTORS
    depth = depth if target.has_deep_stack else _VECTORS_WITHOUT_STACK
    rows_per_item = greatest(share // nest.row_length, 1)
    if along_rows:
        length = least(rows_per_item, longest)
    else:
        strip = depth * WIDTH
        length = least(strip, longest, greatest(rows_per_item, strip if may_split else 0))
    arguments, items = _tile("kept", kept, length, rows_per_item)
    rows_in_tile = least(arguments["kept_length"], kept[-1]) * arguments["kept_lines"]
    part = nest.row_length
    if may_split and items < target.compute_units * _ITEMS_PER_CORE // 2:
        part = greatest(share // least(rows_in_tile, nest.rows), 1)
    reduced_tile, splits = _tile("reduced", reduced, part, part)
    arguments |= reduced_tile | {"splits": splits}
    vectors = math.prod(reduced[:-1]) * ceil_div(reduced[-1], WIDTH)
    is_resident = along_rows and has_phases and vectors <= depth
    skeleton = "rows" if along_rows else "columns"
    variant = Variant(skeleton, 1, True, is_resident=is_resident, depth=depth)
    return nest, Tuning(variant, items * splits, arguments, splits)


def _is_worth_staging(nest: Nest, target: Target) -> bool:
    return (
        target.has_deep_stack
        and len(nest.kept) == 2
        and any(down == 1 and across not in (0, 1) for down, across in nest.strides)
        and least(*nest.kept) >= 2 * _STAGED_SIDE
    )


def _longest_line(nest: Nest) -> int:
    last = len(nest.kept) - 1
    if last and any(abs(s[last]) > 1 and abs(s[last - 1]) == 1 for s in nest.strides):
        return _TRANSPOSED_LENGTH if nest.kept[-2] >= WIDTH else _MIN_ITEM_ELEMENTS // WIDTH
    return nest.kept[-1]


def _tile(space: str, shape: Shape, length: int, elements: int) -> tuple[dict[str, int], int]:
    """Tiles of about ``elements``, in lines of at most ``length``, and how many there are."""
    # A part of a line is whole vectors, if it has room for one. Arithmetic needs no guard.
    is_part = least(greatest(shape[-1] - length, 0), 1) * least(length // WIDTH, 1)
    length = least(length - is_part * (length % WIDTH), shape[-1])
    lines = greatest(elements // length, 1)
    count = ceil_div(shape[-1], length) * ceil_div(math.prod(shape[:-1]), lines)
    return {f"{space}_length": length, f"{space}_lines": lines}, count
