"""The raw record of a profile. It is written at each launch, so that must stay cheap."""

from __future__ import annotations

import threading
from bisect import bisect
from collections import defaultdict, deque
from contextlib import suppress
from sys import _getframe
from time import perf_counter_ns
from typing import Any, NamedTuple

from clarion._core.activity import Batch, Described, Kind, Span, Watcher
from clarion._core.callsite import Site
from clarion._core.errors import DriverError
from clarion._profiler.batches import Batches
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.driver.timestamps import queued_at, times_of, without_memory
from clarion._runtime.driver.waiting import status_of
from clarion._runtime.memory.pool import Pool, pools

# Each event holds some of the driver's memory, so a long run reads their times as it goes.
_MOST_UNREAD = 8192
_CLOCK_SAMPLES = 32
LATE = 20_000_000
"""In nanoseconds: less than a compile of PoCL's takes, and more than its threads take to wake."""
# The holders of memory are listed again when its use is this much higher than at the last list.
_GROWTH = 1.02
# A timestamp costs a GPU's driver about as much as a launch, so launches that have proved brief
# are only sampled. Several in a row are timed, since turning timestamps on and off is slow.
_BRIEF_NANOSECONDS = 100_000
_TIMED_STRETCH, _PERIOD = 8, 1024
_MOST_KNOWN = 1 << 14
# What a library call is, by the module of Clarion's that made it.
_LIBRARIES = {
    "clarion._numpy.routines.products": "BLAS",
    "clarion._numpy.linear_algebra": "LAPACK",
    "clarion._numpy.decompositions": "LAPACK",
    "clarion._numpy.routines.sorts": "sort",
    "clarion._numpy.fourier": "FFT",
}


class Command(NamedTuple):
    """A kernel or a copy. Times are by the device's clock."""

    queue: Queue
    began: int
    ended: int
    what: Described | tuple[Kind, int]
    site: Site | None
    is_estimate: bool = False


class Usage:
    """One device's memory: the bytes in use over time, and who held them at the peak."""

    def __init__(self) -> None:
        self.samples: list[tuple[int, int]] = []
        self.last = self.listed_at = -1
        self.holders: list[tuple[Site, int]] = []


class Recording(Watcher):
    def __init__(self, is_exact: bool) -> None:
        self._is_exact = is_exact
        # By likeness: a timed event whose duration is not known yet, and those that proved brief.
        self._unjudged: dict[object, Any] = {}
        self._brief: set[object] = set()
        self._streaks: dict[Queue, int] = defaultdict(int)
        # Launches that were left out of the sample, each with the host's time.
        self.untimed: list[tuple[Queue, int, Described, Site]] = []
        self.began = self.ended = perf_counter_ns()
        self.spans: list[Span] = []
        self._library_began: dict[str, int] = {}
        self.commands: list[Command] = []
        # The kernels that started long after they were ready to. By index in `commands`, when
        # each was ready.
        self.late_starts: dict[int, int] = {}
        self._batches = Batches()
        self.usage: dict[Device, Usage] = defaultdict(Usage)
        self._unread: deque[tuple[Any, ...]] = deque()
        self._read_at = _MOST_UNREAD
        self._reading = threading.Lock()
        # By device: what to add to its clock to get the host's, and how many commands gave that.
        self._clocks: dict[Any, tuple[int, int]] = {}

    def spent(self, span: Span) -> None:
        if span.kind == "library":
            if self._encloses_library_call(span):
                return
            span = span._replace(name=_calling_library())
        self.spans.append(span)
        if span.kind not in ("wait", "download"):
            self.sample_memory()

    def _encloses_library_call(self, span: Span) -> bool:
        """A call is reported once for each input that was mapped. The first report is exact."""
        if span.began <= self._library_began.get(span.thread, 0):
            return True
        self._library_began[span.thread] = span.began
        return False

    def wants_times(self, launch: Described, queue: Any) -> bool:
        if launch.likeness not in self._brief and not self._turns_out_brief(launch.likeness):
            self._streaks[queue] = 0
            return True
        self._streaks[queue] = streak = self._streaks[queue] + 1
        return streak % _PERIOD < _TIMED_STRETCH

    def _turns_out_brief(self, likeness: object) -> bool:
        event = self._unjudged.get(likeness)
        if event is not None and status_of(event) <= 0:
            self._unjudged.pop(likeness, None)
            with suppress(DriverError):
                began, ended = times_of(event)
                if ended - began < _BRIEF_NANOSECONDS:
                    self._brief.add(likeness)
        return likeness in self._brief

    def launched(self, launch: Described, site: Site, pool: Any, queue: Any, event: Any) -> None:
        now = perf_counter_ns()
        if type(launch) is Batch:
            launch = self._batches.located(launch, pool, queue)
        if not queue.is_timing:
            self.untimed.append((queue, now, launch, site))
            return
        self._unread.append((queue, event, now, launch, site))
        if not self._is_exact and launch.likeness is not None:
            if len(self._unjudged) > _MOST_KNOWN:
                self._unjudged.clear()
            self._unjudged.setdefault(launch.likeness, event)
        if pool.in_use() != self.usage[pool.device].last:
            self._sample(pool, now)
        if len(self._unread) > self._read_at:
            self.read_times()

    def copied(self, kind: Kind, nbytes: int, queue: Any, event: Any) -> None:
        event = without_memory(event)
        self._unread.append((queue, event, perf_counter_ns(), (kind, nbytes), None))
        if len(self._unread) > self._read_at:
            self.read_times()

    def sample_memory(self) -> None:
        for pool in list(pools.values()):
            if pool.in_use() != self.usage[pool.device].last:
                self._sample(pool, perf_counter_ns())

    def _sample(self, pool: Pool, now: int) -> None:
        usage = self.usage[pool.device]
        usage.last = in_use = pool.in_use()
        usage.samples.append((now, in_use))
        if in_use > usage.listed_at * _GROWTH:
            usage.listed_at = in_use
            usage.holders = [(x.site, x.nbytes) for x in pool.live() if x.handle is not None]

    def read_times(self) -> None:
        """Read the timestamps of the commands that have finished, and release their events."""
        with self._reading:
            for _ in range(len(self._unread)):
                entry = queue, event, noted, what, site = self._unread.popleft()
                if status_of(event) > 0:
                    self._unread.append(entry)
                    continue
                # It may have failed, or another thread may have enqueued it as the profile opened.
                with suppress(DriverError):
                    command = Command(queue, *times_of(event), what, site)
                    self._align(queue.device, event, noted)
                    if site is not None and command.began - (ready := _ready_at(event)) > LATE:
                        self.late_starts[len(self.commands)] = ready
                    self.commands.append(command)
            self._read_at = len(self._unread) + _MOST_UNREAD

    def _align(self, device: Any, event: Any, noted: int) -> None:
        """Estimate the offset between the device's clock and the host's.

        The host notes a command after the driver has queued it, so the least difference is best.
        """
        offset, samples = self._clocks.get(device, (None, 0))
        if samples < _CLOCK_SAMPLES:
            found = noted - queued_at(event)
            self._clocks[device] = (found if offset is None else min(offset, found), samples + 1)

    def estimated(self) -> list[Command]:
        """Place each untimed launch in its queue's first gap, with the median of its timed ones."""
        durations: dict[Any, list[int]] = defaultdict(list)
        for command in self.commands:
            if (likeness := getattr(command.what, "likeness", None)) in self._brief:
                durations[likeness].append(command.ended - command.began)
        usual = {key: sorted(each)[len(each) // 2] for key, each in durations.items()}
        timed = sorted(self.commands, key=lambda command: command.began)
        starts, ends = defaultdict(list), defaultdict(list)
        for command in timed:
            starts[command.queue].append(command.began)
            ends[command.queue].append(command.ended)
        estimates, free_at = [], defaultdict[Queue, int](int)
        # Another thread's launch may have gone untimed just as the profile opened.
        self.untimed = [each for each in self.untimed if each[2].likeness in usual]
        for queue, noted, launch, site in self.untimed:
            began = max(noted - self._clocks[queue.device][0], free_at[queue])
            while (n := bisect(ends[queue], began)) < len(ends[queue]) and (
                starts[queue][n] < began + usual[launch.likeness]
            ):
                began = ends[queue][n]
            free_at[queue] = began + usual[launch.likeness]
            estimates.append(Command(queue, began, free_at[queue], launch, site, True))
        return estimates

    def host_time(self, queue: Queue, device_time: int) -> int:
        """Convert a timestamp of a queue's device to the host's ``perf_counter_ns``."""
        return device_time + self._clocks[queue.device][0]


def _ready_at(event: Any) -> int:
    """PoCL submits a command to its device as soon as all that it waits for has finished."""
    return int(call("clGetEventProfilingInfo", lambda: event.profile.submit))


def _calling_library() -> str:
    frame = _getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") not in _LIBRARIES:
        frame = frame.f_back
    return _LIBRARIES.get(frame.f_globals.get("__name__", ""), "NumPy")
