"""A points-to analysis: which objects each pointer may point into, in any order of execution.

Bounds travel with pointers at run time, so this only decides which checks and shadows to leave out.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from clarion._sanitizer.rewrite.intervals import Intervals
from clarion._sanitizer.rewrite.tree import Function, Space, Variable

Sources: TypeAlias = frozenset[Hashable]
"""Where a pointer may come from: objects, pointer variables, functions, and the two names below."""

STORED = "a pointer that was kept in memory or in an integer, and so lost its bounds"
RECAST = "a pointer that may not be aligned for its type"


@dataclass(eq=False)
class Object:
    """A variable, a literal, or what a kernel's parameter points to."""

    number: int
    name: str
    space: Space
    size: int | None
    """None if it is an argument."""
    owner: Function | None
    variable: Variable | None
    granule: int = 0
    """Every access to it is a multiple of this many bytes. Zero if it is never accessed."""
    part: int = 0
    """Like ``granule``, but counting the single lanes and members within each access."""
    is_written: bool = False
    is_stored: bool = False
    takes_copies: bool = False
    """Whether it may be given a struct or a vector of which only some parts are set."""

    @property
    def shift(self) -> int:
        return shift_of(self.granule)


def shift_of(nbytes: int) -> int:
    """Return log2 of the largest power of two that divides a size."""
    return (nbytes & -nbytes or 1).bit_length() - 1


class Touch(NamedTuple):
    """What the analysis needs to know of one access."""

    sources: Sources
    space: Space
    granule: int
    part: int
    writes: bool
    is_copy: bool = False
    """Whether it copies a value together with the flags of its parts."""
    intervals: Intervals = None


class Provenance:
    def __init__(self) -> None:
        self._inflows: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._accesses: set[Touch] = set()
        self._writes: dict[Object, set[Intervals]] = defaultdict(set)
        self._reached: dict[Sources, set[Hashable]] = {}
        self._is_solved = False

    def flow(self, target: Hashable, sources: Iterable[Hashable]) -> None:
        self._inflows[target].update(sources)

    def access(self, touch: Touch) -> None:
        self._accesses.add(touch)

    def solve(self) -> None:
        """Record in each object how it is used. Until then, pointers seem to reach nothing."""
        self._is_solved = True
        for each in self.objects(frozenset([STORED])):
            each.is_stored = True
        for touch in self._accesses:
            for each in self.objects(touch.sources):
                if touch.space in (each.space, Space.GENERIC):
                    self._record_use(each, touch)

    def _record_use(self, object: Object, touch: Touch) -> None:
        # Only global memory has flags that are finer than its granules.
        is_finer = touch.is_copy and object.space in (Space.LOCAL, Space.PRIVATE)
        object.granule = math.gcd(object.granule, touch.granule, touch.part * is_finer)
        object.part = math.gcd(object.part, touch.granule, touch.part)
        if touch.writes:
            object.is_written = True
            object.takes_copies |= touch.is_copy
            self._writes[object].add(touch.intervals)

    def is_quiet(self, sources: Sources, intervals: Intervals) -> bool:
        """Whether nothing can write to this local memory in these intervals."""
        writes = [each for object in self.objects(sources) for each in self._writes[object]]
        return intervals is not None and all(
            x is not None and x.isdisjoint(intervals) for x in writes
        )

    def objects(self, sources: Sources) -> list[Object]:
        return [each for each in self._reach(sources) if isinstance(each, Object)]

    def may_be(self, sources: Sources, *names: str) -> bool:
        return not self._reach(sources).isdisjoint(names)

    def _reach(self, sources: Sources) -> set[Hashable]:
        if not self._is_solved:
            return set()
        if sources not in self._reached:
            found = self._reached[sources] = set()
            pending = list(sources)
            while pending:
                if (source := pending.pop()) not in found:
                    found.add(source)
                    pending += self._inflows.get(source, ())
        return self._reached[sources]
