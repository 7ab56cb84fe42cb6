"""The time that a program's own lines take in NumPy and Python, under ``clarion run``.

That work passes no hook, so a second thread samples which line is running.
"""

import _thread
import sys
import threading
from dataclasses import dataclass
from time import perf_counter_ns, sleep

from clarion._core.activity import HostRuns, Placer
from clarion._core.ownership import owner_of
from clarion._native import stack_of

_INTERVAL_SECONDS = 0.002
# The sampler waits this long for the GIL. With Python's usual 5 ms, it would find the program at
# the next line that releases the GIL, and charge the Python before that line to it.
_SWITCH_SECONDS = 0.0001


@dataclass(slots=True)
class Stretch:
    """A run of samples that found one line. Times are ``perf_counter_ns``."""

    line: str
    began: int
    ended: int


class HostLines:
    """A context manager that samples the thread which enters it."""

    def __init__(self, placer: Placer) -> None:
        self._placer = placer
        self.thread = threading.current_thread().name
        self.stretches: list[Stretch] = []
        # The large operations that ran in NumPy during the block.
        self.runs: list[HostRuns] = []
        self._is_open = False

    def __enter__(self) -> None:
        self._before = self._placer.host_runs()
        self._was_summarized, self._placer.is_summarized = self._placer.is_summarized, True
        self._old_switch = sys.getswitchinterval()
        sys.setswitchinterval(min(_SWITCH_SECONDS, self._old_switch))
        self._own_switch = sys.getswitchinterval()
        self._is_open = True
        # `threading` does not list such a thread, so a program that joins all threads still ends.
        _thread.start_new_thread(self._sample, (threading.get_ident(),))

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        if sys.getswitchinterval() == self._own_switch:
            sys.setswitchinterval(self._old_switch)
        self._placer.is_summarized = self._was_summarized
        for key, total in self._placer.host_runs().items():
            if runs := total.runs - (self._before[key].runs if key in self._before else 0):
                self.runs.append(total._replace(runs=runs))
        self._before = {}

    def _sample(self, thread: int) -> None:
        latest, stretches = perf_counter_ns(), self.stretches
        sleep(_INTERVAL_SECONDS)
        while self._is_open:
            line, now = _program_line(thread), perf_counter_ns()
            if stretches and (stretches[-1].line, stretches[-1].ended) == (line, latest):
                stretches[-1].ended = now
            elif line:
                stretches.append(Stretch(line, latest, now))
            latest = now
            sleep(_INTERVAL_SECONDS)


def _program_line(thread: int) -> str:
    """Return the program's innermost line, or "" while Clarion itself is working or waiting."""
    for module, path, line in stack_of(thread):
        if module.startswith("clarion."):
            break
        # Libraries generate code without a file too, as for a named tuple.
        has_source = module == "__main__" or not path.startswith("<")
        if has_source and owner_of(path) == "program":
            return f"{path}:{line}"
    return ""
