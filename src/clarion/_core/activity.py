"""What the runtime does, told to whoever watches: a profile, or ``clarion run --summary``."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from sys import _getframe
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from clarion._core.callsite import Site, frame_outside
from clarion._native import watchers as watchers

Kind: TypeAlias = Literal["compile", "upload", "download", "spill", "fallback", "wait"]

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
    """A launch. These are asked for long after it, so they must keep no array alive."""

    @property
    def likeness(self) -> object:
        """Equal for launches that do the same work, or None if that cannot be known."""

    def kernel_text(self) -> tuple[str, str]:
        """Its kernel's name and source."""

    def cost(self) -> Cost: ...


class Watcher:
    def spent(self, span: Span) -> None:
        pass

    def wants_times(self, launch: Described, queue: Any) -> bool:
        """Asked before each of the engine's launches. Other commands are timed in any profile."""
        return False

    def launched(self, launch: Described, site: Site, pool: Any, queue: Any, event: Any) -> None:
        pass

    def copied(self, kind: Kind, nbytes: int, queue: Any, event: Any) -> None:
        """One command of a transfer, which is a span as a whole."""


def program_site() -> Site:
    frame = frame_outside(_NOT_THE_PROGRAM, _getframe(1))
    return frame.f_code, frame.f_lasti


def tell(kind: Kind, began: int, name: str = "", nbytes: int = 0) -> None:
    """Of something that began at this ``perf_counter_ns``, and has just ended."""
    if watchers:
        ended, thread = time.perf_counter_ns(), threading.current_thread().name
        span = Span(kind, name, nbytes, program_site(), thread, began, ended)
        for watcher in watchers:
            watcher.spent(span)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers.remove(watcher)
