"""Checking the coordinates of image accesses that no sampler keeps in bounds."""

import re
from itertools import takewhile
from typing import NamedTuple

from clarion._sanitizer.rewrite.tree import Node, Type
from clarion._sanitizer.rewrite.workspace import Workspace

_SHAPE = re.compile(r"image([123])d(_array)?")
_EXTENTS = ("width", "height", "depth")


class Axis(NamedTuple):
    extent: str
    is_normalized: bool = False


def unguarded_axes(work: Workspace, image: Node, sampler: Node | None) -> list[Axis]:
    """Return the axes to check. A sampler guards all, unless it has ``CLK_ADDRESS_NONE``."""
    shape = _SHAPE.search(image.type.name)
    settings = _settings(work, sampler) if sampler else set()
    modes = {each for each in settings if each.startswith("CLK_ADDRESS_")}
    if shape is None or (sampler and (not settings or modes - {"CLK_ADDRESS_NONE"})):
        return []
    # Every sampler clamps the index into an array of images.
    extents = [*_EXTENTS[: int(shape[1])], *["array_size"] * bool(shape[2] and not sampler)]
    is_normalized = "CLK_NORMALIZED_COORDS_TRUE" in settings
    return [Axis(f"get_image_{each}({work.plain(image)})", is_normalized) for each in extents]


def _settings(work: Workspace, sampler: Node) -> set[str]:
    """Return the ``CLK_`` constants that define a sampler, or an empty set if they are unknown."""
    tokens = work.tokens[sampler.start : sampler.stop]
    if variable := sampler.bare.variable:
        rest = [] if variable.is_parameter else work.tokens[variable.position + 1 :]
        tokens = list(takewhile(lambda each: each.text not in ",;", rest))
    words = {each.text for each in tokens if each.kind in ("name", "number")}
    return words if all(each.startswith("CLK_") for each in words) else set()


def indices(axes: list[Axis], type: Type, coordinates: str) -> list[tuple[str, str]]:
    """Return the pixel's index along each axis, with the extent of that axis."""
    found = []
    for lane, (extent, is_normalized) in zip("xyz", axes):
        index = f"{coordinates}.{lane}" if type.kind == "vector" else coordinates
        if not type.is_integral:
            index = f"convert_long_sat_rtn({index}{f' * {extent}' * is_normalized})"
        found.append((index, extent))
    return found
