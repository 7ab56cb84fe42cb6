"""The host's call stack at an OpenCL call. It is cheap to take, and read only for a report."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable
from functools import cached_property, partial
from types import CodeType, FrameType
from typing import Any, NamedTuple

from clarion._core.callsite import describe
from clarion._core.ownership import owner_of
from clarion._sanitizer.findings import Finding

_MAX_DEPTH, _MAX_REMEMBERED = 32, 4096
# Modules whose frames only pass a call on, and are left out.
_SKIPPED_FRAMES = (
    "clarion.",
    "pytools",
    "pyopencl._monkeypatch",
    "pyopencl.invoker",
    "<generated: ",
)


class Frame(NamedTuple):
    file: str
    line: int
    """Zero without debug information, in which case ``file`` is a module and an offset."""
    function: str
    is_own: bool
    """Whether it is in the user's code rather than in a library."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __str__(self) -> str:
        return f"{self.place} in {self.function}" if self.function else self.place


class Stack:
    def __init__(self, read: Callable[[], list[Frame]]) -> None:
        """``read`` gives the frames, innermost first."""
        self._read = read

    @cached_property
    def _parts(self) -> tuple[list[Frame], list[Frame]]:
        """The span of the user's own frames, and the library frames that those called."""
        frames = self._read() or [Frame("<unknown>", 0, "", False)]
        own = [number for number, each in enumerate(frames) if each.is_own] or [0]
        return frames[own[0] : own[-1] + 1], frames[: own[0]][::-1]

    def __str__(self) -> str:
        return self._parts[0][0].place

    def fields(self) -> dict[str, Any]:
        """Return the ``stack`` and ``through`` fields of a finding."""
        return {x: tuple(map(str, each)) for x, each in zip(("stack", "through"), self._parts)}

    def finding(
        self, kind: str, message: str, kernel: str | None = None, **details: Any
    ) -> Finding:
        """Return a finding for a mistake in the host's code, at the user's line."""
        frame = self._parts[0][0]
        source = linecache.getline(frame.file, frame.line).rstrip()
        return Finding(
            kind=kind,
            kernel=kernel,
            file=frame.file,
            line=frame.line,
            column=len(source) - len(source.lstrip()) + 1,
            work_item=None,
            count=1,
            message=message,
            source=source,
            **self.fields(),
            **details,
        )


_known: dict[tuple[int, ...], Stack] = {}


def python_stack() -> Stack:
    """Return the current stack. Calls from the same place get the same object."""
    key: list[int] = []
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and len(key) < 2 * _MAX_DEPTH:
        key += (id(frame.f_code), frame.f_lasti)
        frame = frame.f_back
    if (stack := _known.get(tuple(key))) is None:
        if len(_known) > _MAX_REMEMBERED:
            _known.clear()
        # The stack holds the code objects, so that their ids in the key stay unique.
        frame, calls = sys._getframe(2), list[tuple[CodeType, int, str]]()
        while frame is not None and 2 * len(calls) < len(key):
            calls.append((frame.f_code, frame.f_lasti, frame.f_globals.get("__name__", "")))
            frame = frame.f_back
        stack = _known[tuple(key)] = Stack(partial(_python_frames, calls))
    return stack


def _python_frames(calls: list[tuple[CodeType, int, str]]) -> list[Frame]:
    frames = []
    for code, instruction, module in calls:
        file, _, line = describe(code, instruction).rpartition(":")
        if module != "pyopencl" and not any(x.startswith(_SKIPPED_FRAMES) for x in (module, file)):
            # PyOpenCL is a library wherever it is installed.
            is_own = owner_of(file) == "program" and not module.startswith("pyopencl.")
            frames.append(Frame(file, int(line), code.co_qualname, is_own))
    return frames
