"""The profiler's public names. The code that shows a profile is imported on first use."""

from __future__ import annotations

import io
import json
import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING

from clarion._core.activity import placers, watched_by
from clarion._core.errors import ClarionError
from clarion._native import timers
from clarion._numpy.execution import compute, synchronize
from clarion._profiler.host_lines import HostLines
from clarion._profiler.recording import Recording

if TYPE_CHECKING:
    from clarion._profiler.summary import Summary

_LEAST_WIDTH = 80


def profile(*, exact: bool = False) -> Profile:
    """Record where the time and the memory go during a ``with`` block.

    The profile covers every thread and device. Work that is pending when the block begins is
    launched first, and is left out. When the block ends, it waits for all work to finish.

    Parameters
    ----------
    exact : bool, default False
        Time every launch. By default, a kernel that repeats and takes less than 0.1 ms is only
        sampled, since a timestamp can cost as much as the launch.

    Returns
    -------
    Profile
        A context manager for one block. Afterwards, print its table or save it.

    Raises
    ------
    ClarionError
        At the end of the block, if work that it waited for has failed. Errors that the device
        finds late, such as an ``IndexError``, are raised there too.

    See Also
    --------
    Profile.table, Profile.save

    Examples
    --------
    >>> import clarion as xp
    >>> with xp.profile() as profile:
    ...     x = xp.asarray([1.0, 2.0, 3.0])
    >>> "upload" in profile.table()
    True
    """
    return Profile(exact=exact)


class Profile:
    """A record of the kernels, compiles, transfers and waits in one ``with`` block.

    Make one with :func:`profile`. After its block, :meth:`table` shows it as text and :meth:`save`
    writes it to a file. A notebook shows it as HTML.

    Parameters
    ----------
    exact : bool, default False
        Time every launch, and not just a sample of the brief ones that repeat.

    Raises
    ------
    RuntimeError
        If it is entered a second time, or shown before its block has ended.

    Examples
    --------
    >>> import clarion as xp
    >>> with xp.profile() as profile:
    ...     pass
    >>> print(profile.table().splitlines()[1].strip())
    0 µs in 0 kernel launches
    """

    __module__ = "clarion"

    def __init__(self, *, exact: bool = False) -> None:
        self._is_exact = exact
        self._recording: Recording | None = None
        self._host_lines: HostLines | None = None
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
        if placers:
            self._host_lines = HostLines(placers[0])
            self._open.enter_context(self._host_lines)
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
        self._summed = self._summed or Summary(self._recording, self._host_lines)
        return self._summed

    def table(self, *, rows: int = 15) -> str:
        """Return the totals, the device's time by kernel and by line, and what the host did.

        The text fits the terminal's width, or 80 columns if there is no terminal. The first report
        of a kernel in a process measures the device's peak speed, which takes about a second.

        Parameters
        ----------
        rows : int, default 15
            How many of the costliest rows to show in each table. In the host's table, each kind
            of work gets so many.

        Returns
        -------
        str
            Plain text, without colours.

        Raises
        ------
        RuntimeError
            If the profile's block has not ended.
        ValueError
            If ``rows`` is less than 1.

        Examples
        --------
        >>> import clarion as xp
        >>> with xp.profile() as profile:
        ...     x = xp.asarray([1.0, 2.0, 3.0])
        >>> "On the host" in profile.table(rows=5)
        True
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
        """Write the profile to a file, replacing any file of that name.

        Parameters
        ----------
        path : str or path-like
            A name that ends in ``.html`` gets a page with a timeline, the tables and each kernel's
            source. One that ends in ``.json`` gets a trace for Perfetto or ``chrome://tracing``.

        Raises
        ------
        RuntimeError
            If the profile's block has not ended.
        ValueError
            If the name has another ending.
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> import json, pathlib, tempfile
        >>> import clarion as xp
        >>> with xp.profile() as profile:
        ...     x = xp.asarray([1.0, 2.0, 3.0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     profile.save(path := pathlib.Path(folder, "trace.json"))
        ...     json.loads(path.read_text())["otherData"]
        {'format': 'clarion profile', 'version': 1}
        """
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
