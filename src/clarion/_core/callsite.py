"""Where in the user's program an operation was called."""

import os
from types import CodeType

PACKAGE_DIR = os.path.dirname(os.path.dirname(__file__)) + os.sep


def describe(code: CodeType, instruction: int) -> str:
    """Turn a frame's code and ``f_lasti``, which are cheap to keep, into ``file:line``."""
    for start, stop, line in code.co_lines():
        if start <= instruction < stop and line is not None:
            return f"{code.co_filename}:{line}"
    return f"{code.co_filename}:{code.co_firstlineno}"
