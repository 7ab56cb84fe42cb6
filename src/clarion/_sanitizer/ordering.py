"""The guaranteed order of the program's commands, tracked with vector clocks.

Where there may be an order that cannot be seen, it is assumed, although that can hide a race.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias


class Lane:
    """Commands that run in sequence: a whole in-order queue, or a chain in an out-of-order one."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.last = 0
        self.done = 0
        """How many of its commands the host has seen end."""


Clock: TypeAlias = dict[Lane, int]


class Point(NamedTuple):
    """A command's place in the order."""

    lane: Lane
    number: int
    clock: Clock
    """The last command of each lane that ends no later than this one."""

    @property
    def is_done(self) -> bool:
        return self.number <= self.lane.done

    def follows(self, other: Point) -> bool:
        return other.is_done or self.clock.get(other.lane, 0) >= other.number


class Timeline:
    """One queue, or one user event, which is called a gate."""

    def __init__(self, is_in_order: bool, is_gate: bool = False) -> None:
        self.is_in_order, self.is_gate = is_in_order, is_gate
        self.is_lent = False
        """Whether code that the sanitizer cannot see may wait for it."""
        self.lane = Lane(self) if is_in_order else None
        self.start: Clock = {}
        """What its next command follows, apart from that command's own wait list."""
        self.end: Clock = {}
        """What is known to have ended once the queue has been finished."""


class Order:
    def __init__(self) -> None:
        self._busy: dict[Lane, None] = {}

    def command(
        self,
        timeline: Timeline,
        waits: Sequence[Point | None],
        follows_all: bool = False,
        is_barrier: bool = False,
    ) -> Point:
        """Add a command. None in ``waits`` is an unknown event, which may follow anything."""
        if (
            (lane := timeline.lane)
            and not waits
            and len(timeline.start) == 1
            and lane in timeline.start
        ):
            # The usual command follows only the one before it.
            lane.last += 1
            self._busy[lane] = None
            timeline.start = timeline.end = {lane: lane.last}
            return Point(lane, lane.last, timeline.start)
        clock: Clock = {}
        _join(clock, timeline.end if follows_all else timeline.start)
        for each in waits:
            _join(clock, self._everything() if each is None else each.clock)
        lane = (
            timeline.lane
            or next(
                (x for x, number in clock.items() if x.timeline is timeline and x.last == number),
                None,
            )
            or Lane(timeline)
        )
        lane.last = clock[lane] = lane.last + 1
        self._busy[lane] = None
        if timeline.is_in_order:
            timeline.start = timeline.end = clock
        else:
            _join(timeline.end, clock)
            timeline.start = clock if is_barrier else timeline.start
        return Point(lane, lane.last, clock)

    def has_ended(self, point: Point | None) -> None:
        """Record that the host has seen a command end. None is an unknown command."""
        if point is None:
            self._learn({x: n for x, n in self._everything().items() if not x.timeline.is_gate})
        else:
            self._learn(point.clock)

    def has_finished(self, timeline: Timeline) -> None:
        self._learn(timeline.end)
        timeline.start, timeline.end = {}, {}

    def _learn(self, clock: Clock) -> None:
        for lane, number in list(clock.items()):
            lane.done = max(lane.done, number)
            if lane.done == lane.last:
                self._busy.pop(lane, None)

    def _everything(self) -> Clock:
        return {lane: lane.last for lane in list(self._busy)}


def is_held(clock: Clock) -> bool:
    """Whether a clock follows a user event that has yet to be set."""
    return any(lane.timeline.is_gate and not lane.done for lane in clock)


def _join(clock: Clock, other: Clock) -> None:
    for lane, number in list(other.items()):
        if number > lane.done and number > clock.get(lane, 0):
            clock[lane] = number
