"""Hooks that report what the runtime does to a profile, or to ``clarion run --summary``."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from sys import _getframe
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from clarion._core.callsite import Site, frame_outside
from clarion._native import watchers as watchers

Kind: TypeAlias = Literal["compile", "upload", "download", "spill", "fallback", "library", "wait"]
"""A ``library`` call is BLAS, LAPACK, or NumPy's sort or FFT, on a CPU device's own memory."""

_NOT_THE_PROGRAM = ("clarion", "numpy", "contextlib", "functools")


class Span(NamedTuple):
    """Time that a thread of the host spent. Times are ``perf_counter_ns``."""

    kind: Kind
    name: str
    nbytes: int
    site: Site
    thread: str
    began: int
    ended: int


class Cost(NamedTuple):
    """The least that a launch must move and compute, as far as that is known."""

    nbytes: int = 0
    flops: int = 0
    is_double: bool = False
    operations: tuple[str, ...] = ()


class Described(Protocol):
    """A record of a launch. A profile keeps it, so it must keep no array alive."""

    @property
    def likeness(self) -> object:
        """A key that is equal for launches that do the same work, or None if that is unknown."""

    def kernel_text(self) -> tuple[str, str]:
        """Return the kernel's name and source."""

    def cost(self) -> Cost: ...


@dataclass(eq=False, slots=True)
class Batch:
    """A record of one launch that runs many steps: the interpreter's, or a bundle's."""

    launch: Described
    kind: Literal["interpreted", "loop"]
    positions: Sequence[int] | None = None
    """Where each step is on the tape. None stands for the whole tape."""

    @property
    def likeness(self) -> object:
        return self.launch.likeness

    def kernel_text(self) -> tuple[str, str]:
        return self.launch.kernel_text()

    def cost(self) -> Cost:
        return self.launch.cost()


class Watcher:
    def spent(self, span: Span) -> None:
        pass

    def wants_times(self, launch: Described, queue: Any) -> bool:
        """Whether to time this launch of a generated kernel. A profile times all other commands."""
        return False

    def launched(self, launch: Described, site: Site, pool: Any, queue: Any, event: Any) -> None:
        pass

    def copied(self, kind: Kind, nbytes: int, queue: Any, event: Any) -> None:
        """Note one command of a transfer. The whole transfer is reported as a span too."""


class HostRuns(NamedTuple):
    """How often a large operation ran in NumPy under ``clarion run``, and why."""

    line: str
    runs: int
    reason: str


class Placer(Protocol):
    """What a profile needs of ``clarion run``'s placement, which is in a higher layer."""

    is_summarized: bool

    def host_runs(self) -> dict[object, HostRuns]:
        """Return the totals so far, with a key for each operation of the program."""


placers: list[Placer] = []
"""The process's placement, once it has one."""


class Background(threading.Thread):
    """A thread whose work is charged to the program's line that started it."""

    def start(self) -> None:
        self.site = program_site()
        super().start()


def program_site() -> Site:
    frame = frame_outside(_NOT_THE_PROGRAM, _getframe(1))
    return frame.f_code, frame.f_lasti


def tell(kind: Kind, began: int, name: str = "", nbytes: int = 0) -> None:
    """Report something that began at this ``perf_counter_ns``, and has just ended."""
    if watchers:
        ended, thread = time.perf_counter_ns(), threading.current_thread()
        site = thread.site if isinstance(thread, Background) else program_site()
        span = Span(kind, name, nbytes, site, thread.name, began, ended)
        for watcher in watchers:
            watcher.spent(span)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.remove(watcher)
