"""Which memory each pointer may point into, whatever the order of execution.

Bounds travel with pointers at run time. This only tells which checks and shadows can be left out.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from clarion._sanitizer.rewrite.tree import Function, Space, Variable

Sources: TypeAlias = frozenset[Hashable]
"""Objects, pointer variables, the results of functions, and the two names below."""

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
    """Every access to it is a whole number of these bytes. Zero if there is none."""
    is_written: bool = False
    is_stored: bool = False

    @property
    def shift(self) -> int:
        return (self.granule & -self.granule or 1).bit_length() - 1


class Provenance:
    def __init__(self) -> None:
        self._inflows: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._accesses: set[tuple[Sources, Space, int, bool]] = set()
        self._reached: dict[Sources, set[Hashable]] = {}
        self._is_solved = False

    def flow(self, target: Hashable, sources: Iterable[Hashable]) -> None:
        self._inflows[target].update(sources)

    def access(self, sources: Sources, space: Space, granule: int, writes: bool) -> None:
        self._accesses.add((sources, space, granule, writes))

    def solve(self) -> None:
        """Tell each object how it is used. Until now, every question has had the answer no."""
        self._is_solved = True
        for each in self.objects(frozenset([STORED])):
            each.is_stored = True
        for sources, space, granule, writes in self._accesses:
            for each in self.objects(sources):
                if space in (each.space, Space.GENERIC):
                    each.granule = math.gcd(each.granule, granule)
                    each.is_written |= writes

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
