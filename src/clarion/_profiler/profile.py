"""The public face of the profiler. What shows a profile is imported when one is shown."""

from __future__ import annotations

import io
import json
import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING

from clarion._core.activity import watched_by
from clarion._core.errors import ClarionError
from clarion._native import timers
from clarion._numpy.execution import compute, synchronize
from clarion._profiler.recording import Recording

if TYPE_CHECKING:
    from clarion._profiler.summary import Summary

_LEAST_WIDTH = 120


def profile(*, exact: bool = False) -> Profile:
    """``with profile() as p:`` records the work of every thread and device during the block.

    Work that was pending before it is started first, and left out. Its end waits for all work.
    Brief kernels that a loop repeats are sampled, unless it is ``exact``, which costs more.
    """
    return Profile(exact=exact)


class Profile:
    """What :func:`profile` recorded. It can be shown once its block has ended."""

    __module__ = "clarion"

    def __init__(self, *, exact: bool = False) -> None:
        self._is_exact = exact
        self._recording: Recording | None = None
        self._open: ExitStack | None = None
        self._summed: Summary | None = None
        self._title = "Clarion profile"

    def __enter__(self) -> Profile:
        if self._recording is not None:
            raise RuntimeError("a profile records one block: call profile() for another")
        compute()
        self._recording, self._open = Recording(self._is_exact), ExitStack()
        self._recording.sample_memory()
        timers.append(self)
        self._open.callback(timers.remove, self)
        self._open.enter_context(watched_by(self._recording))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        assert self._open is not None
        assert self._recording is not None
        try:
            if kind is None:
                synchronize()
            elif issubclass(kind, Exception):
                with suppress(ClarionError):
                    synchronize()
        finally:
            self._open.close()
            self._open = None
            self._recording.sample_memory()
            self._recording.ended = perf_counter_ns()

    def _summary(self) -> Summary:
        from clarion._profiler.summary import Summary

        if self._recording is None or self._open is not None:
            raise RuntimeError("a profile can be shown only after its `with` block has ended")
        self._summed = self._summed or Summary(self._recording)
        return self._summed

    def table(self, *, rows: int = 15) -> str:
        """Device time by kernel and by line, and what the host did: the costliest ``rows`` of each.

        The first table or file in a process measures each device's peak, in about a second.
        """
        from rich.console import Console

        from clarion._profiler import terminal

        if rows < 1:
            raise ValueError(f"rows must be at least 1, not {rows}")
        text, width = io.StringIO(), max(shutil.get_terminal_size().columns, _LEAST_WIDTH)
        console = Console(file=text, width=width, color_system=None, force_jupyter=False)
        terminal.show(console, self._summary(), rows)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.json`` trace for Perfetto or Chrome, or a self-contained ``.html`` page."""
        from clarion._profiler import page, timeline

        path = Path(path)
        if path.suffix.lower() == ".json":
            text = json.dumps(timeline.trace(self._summary()))
        elif path.suffix.lower() in (".html", ".htm"):
            text = page.page(self._summary(), self._title)
        else:
            raise ValueError(f"a profile is saved as .json or .html, not as {path.name!r}")
        path.write_text(text, "utf-8", "backslashreplace")

    def _repr_html_(self) -> str | None:
        from clarion._profiler import page

        if self._recording is None or self._open is not None:
            return None
        summary = self._summary()
        return page.headline(summary) + "".join(map(page.table, summary.tables()))
