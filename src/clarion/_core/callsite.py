"""Where in the user's program an operation was called."""

from sys import _getframe
from types import CodeType
from typing import TypeAlias

Site: TypeAlias = tuple[CodeType, int]
"""A frame's code and ``f_lasti``."""

OWN_PACKAGES = frozenset({"clarion._api", "clarion._array", "clarion._engine", "clarion.memory"})
"""The frames of these are skipped on the way to the user's."""


def caller() -> Site:
    """The code and instruction of the user's frame. The tape's hot paths inline this."""
    frame = _getframe(1)
    while frame.f_globals.get("__package__") in OWN_PACKAGES and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def describe(code: CodeType, instruction: int) -> str:
    """Turn a frame's code and ``f_lasti``, which are cheap to keep, into ``file:line``."""
    for start, stop, line in code.co_lines():
        if start <= instruction < stop and line is not None:
            return f"{code.co_filename}:{line}"
    return f"{code.co_filename}:{code.co_firstlineno}"
