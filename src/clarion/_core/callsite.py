"""Where in the user's program an operation was called."""

import warnings
from collections.abc import Collection
from sys import _getframe
from types import CodeType, FrameType
from typing import TypeAlias

from clarion._native import OWN_PACKAGES
from clarion._native import caller as caller

Site: TypeAlias = tuple[CodeType, int]
"""A frame's code and ``f_lasti``."""


def frame_outside(packages: Collection[str], frame: FrameType) -> FrameType:
    """The innermost frame that is neither in these top-level packages nor in generated code."""
    while frame.f_back and (
        frame.f_globals.get("__name__", "").partition(".")[0] in packages
        or frame.f_code.co_filename.startswith("<generated: ")
    ):
        frame = frame.f_back
    return frame


def describe(code: CodeType, instruction: int) -> str:
    """Turn a frame's code and ``f_lasti``, which are cheap to keep, into ``file:line``."""
    for start, stop, line in code.co_lines():
        if start <= instruction < stop and line is not None:
            return f"{code.co_filename}:{line}"
    return f"{code.co_filename}:{code.co_firstlineno}"


class Describer:
    """``describe`` for many sites that repeat. The caller keeps their code objects alive."""

    def __init__(self) -> None:
        self._described: dict[tuple[int, int], str] = {}

    def __call__(self, site: Site) -> str:
        # Not keyed by the code object, which is equal to one with the same text in another file.
        key = id(site[0]), site[1]
        if key not in self._described:
            self._described[key] = describe(*site)
        return self._described[key]


def warn(message: str, category: type[Warning]) -> None:
    """Give a warning that names the user's line, not Clarion's."""
    frame, level = _getframe(1), 2
    while frame.f_globals.get("__package__") in OWN_PACKAGES and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
