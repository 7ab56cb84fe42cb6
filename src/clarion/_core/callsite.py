"""Where in the user's program an operation was called."""

from types import CodeType

OWN_PACKAGES = frozenset({"clarion._api", "clarion._array", "clarion._engine"})
"""The frames of these are skipped on the way to the user's."""


def describe(code: CodeType, instruction: int) -> str:
    """Turn a frame's code and ``f_lasti``, which are cheap to keep, into ``file:line``."""
    for start, stop, line in code.co_lines():
        if start <= instruction < stop and line is not None:
            return f"{code.co_filename}:{line}"
    return f"{code.co_filename}:{code.co_firstlineno}"
