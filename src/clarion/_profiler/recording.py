"""What happened while a profile was open. Noting a launch must cost next to nothing."""

from __future__ import annotations

import threading
from bisect import bisect
from collections import Counter, defaultdict, deque
from contextlib import suppress
from time import perf_counter_ns
from typing import Any, NamedTuple

from clarion._core.activity import Described, Kind, Span, Watcher
from clarion._core.callsite import Site
from clarion._core.errors import DriverError
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.driver.timestamps import queued_at, times_of
from clarion._runtime.driver.waiting import status_of
from clarion._runtime.memory.pool import Pool, pools

# An event holds some of the driver's memory, so a long run has their times read as it goes.
_MOST_UNREAD = 8192
_CLOCK_SAMPLES = 32
# The holders of memory are listed again when its use is this much higher than at the last list.
_GROWTH = 1.02
# A timestamp costs a GPU's driver about as much as a launch. So once a launch has turned out
# to be brief, it is sampled: in stretches, since a queue is slow to switch.
_BRIEF_NANOSECONDS = 100_000
_TIMED_STRETCH, _PERIOD = 8, 1024
_MOST_KNOWN = 1 << 14


class Command(NamedTuple):
    """A kernel or a copy. Times are by the device's clock."""

    queue: Queue
    began: int
    ended: int
    what: Described | tuple[Kind, int]
    site: Site | None
    is_estimate: bool = False


class Usage:
    """One device's memory."""

    def __init__(self) -> None:
        self.samples: list[tuple[int, int]] = []
        self.last = self.listed_at = -1
        self.holders: Counter[Site] = Counter()


class Recording(Watcher):
    def __init__(self, is_exact: bool) -> None:
        self._is_exact = is_exact
        # By the likeness of launches: an event to judge them by, and those found brief.
        self._unjudged: dict[object, Any] = {}
        self._brief: set[object] = set()
        self._streaks: dict[Queue, int] = defaultdict(int)
        # Launches that were left out of the sample, each with the host's time.
        self.untimed: list[tuple[Queue, int, Described, Site]] = []
        self.began = self.ended = perf_counter_ns()
        self.spans: list[Span] = []
        self.commands: list[Command] = []
        self.usage: dict[Device, Usage] = defaultdict(Usage)
        self._unread: deque[tuple[Any, ...]] = deque()
        self._read_at = _MOST_UNREAD
        self._reading = threading.Lock()
        # What to add to a device's clock to get the host's, and from how many commands.
        self._clocks: dict[Any, tuple[int, int]] = {}

    def spent(self, span: Span) -> None:
        self.spans.append(span)
        if span.kind not in ("wait", "download"):
            self.sample_memory()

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
            usage.listed_at, by_site = in_use, Counter[Site]()
            for allocation in pool.live():
                by_site[allocation.site] += allocation.nbytes * (allocation.handle is not None)
            usage.holders = +by_site

    def read_times(self) -> None:
        """Of the commands that are over."""
        with self._reading:
            for _ in range(len(self._unread)):
                entry = queue, event, noted, what, site = self._unread.popleft()
                if status_of(event) > 0:
                    self._unread.append(entry)
                    continue
                # It may have failed, or another thread may have enqueued it as the profile opened.
                with suppress(DriverError):
                    self.commands.append(Command(queue, *times_of(event), what, site))
                    self._align(queue.device, event, noted)
            self._read_at = len(self._unread) + _MOST_UNREAD

    def _align(self, device: Any, event: Any, noted: int) -> None:
        """A command is noted after it was queued, so the least difference is the closest."""
        offset, samples = self._clocks.get(device, (None, 0))
        if samples < _CLOCK_SAMPLES:
            found = noted - queued_at(event)
            self._clocks[device] = (found if offset is None else min(offset, found), samples + 1)

    def estimated(self) -> list[Command]:
        """An untimed launch takes the median of its timed ones, as soon as its queue is free."""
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

    def start_of(self, command: Command) -> int:
        """In nanoseconds since the profile opened."""
        return max(command.began + self._clocks[command.queue.device][0] - self.began, 0)
