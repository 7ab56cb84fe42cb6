"""Memory that an expression names, and the checks on reading and writing it."""

import enum
import math
from dataclasses import dataclass, field

from clarion._sanitizer.rewrite.parts import Parts
from clarion._sanitizer.rewrite.provenance import RECAST, STORED, Object, Sources, Touch
from clarion._sanitizer.rewrite.tree import Node, Runs, Space, Type, Variable
from clarion._sanitizer.rewrite.workspace import Workspace, address_of


class Use(enum.IntFlag):
    """How memory is accessed. The values match ``shadows.cl``."""

    READ = 1
    WRITE = 2
    ATOMIC_WRITE = 4
    ATOMIC_READ = 8
    COPY = 16
    NEEDS_ALL = 32
    """Every byte must have been written before."""
    NEEDS_ANY = 64
    EXCUSES_COPIED = 128
    """A part may be unset if it was already unset in the memory that it was copied from."""
    QUIET = 256


WRITES = Use.WRITE | Use.ATOMIC_WRITE
_NEEDS = Use.NEEDS_ALL | Use.NEEDS_ANY


@dataclass
class Place:
    """Memory that an expression names. ``text`` has no side effects once ``setup`` has run."""

    text: str
    type: Type
    space: Space
    alignment: int
    bounds: str
    sources: Sources
    setup: list[str] = field(default_factory=list)
    object: Object | None = None
    """The variable that it is a part of, if it was not reached through a pointer."""
    variable: Variable | None = None
    """The variable, if the place is all of one."""
    indices: list[tuple[str, int]] = field(default_factory=list)
    """Each index into an array of declared size, with that size."""
    member_array: tuple[str, int] | None = None
    """The innermost array member of a struct that it lies in, with that array's size in bytes."""
    whole: tuple[str, int] | None = None
    """The address and size to check if ``text`` has no address, as for lanes of a vector."""
    lanes: tuple[int, ...] | None = None
    """The offsets of those lanes, if they are constant."""
    lane_offset: str = ""

    @property
    def span(self) -> tuple[str, int]:
        return self.whole or (address_of(f"&{self.text}", self.space), self.type.size)


class Access:
    """One access to a place, which may be made and noted only if ``allowed`` evaluates to true.

    ``parts`` are the unset parts of the value, if that is being copied.
    """

    def __init__(
        self, work: Workspace, place: Place, node: Node, use: Use, parts: Parts | None = None
    ) -> None:
        self._work, self._place, self._use, self._parts = work, place, use, parts
        self._address, self._size = place.span
        self._runs = self._data_runs()
        granule = math.gcd(place.alignment, self._size, *(n for run in self._runs for n in run))
        # An async copy may go on past barriers.
        intervals = None if use & Use.COPY else work.intervals.get(node)
        manner = (bool(use & WRITES), parts is not None, intervals)
        work.provenance.access(Touch(place.sources, place.space, granule, place.type.part, *manner))
        is_local_read = place.space is Space.LOCAL and not use & WRITES
        if is_local_read and work.provenance.is_quiet(place.sources, intervals):
            self._use |= Use.QUIET
        self._bounds, self.setup = place.bounds, place.setup[:]
        self._is_watched = work.is_thorough and self._has_shadow()
        self.is_checked = self._is_watched or bool(place.indices) or place.object is None
        self.allowed = "1"
        if work.is_thorough and place.object and place.space is Space.GLOBAL and use & WRITES:
            work.note_gap(node, "races on a program-scope variable")
        if self.is_checked:
            action = "read" if not use & WRITES else "update" if use & _NEEDS else "write"
            self._site = work.site(node, action, place.type.size)
            self.allowed = " && ".join(self._conditions()) or "1"

    def _data_runs(self) -> Runs:
        place = self._place
        if place.lanes is None:
            return place.type.runs
        size = (place.type.inner if place.type.kind == "vector" else place.type).size
        return tuple((offset, size) for offset in sorted(set(place.lanes)))

    def _has_shadow(self) -> bool:
        work, place = self._work, self._place
        if place.space is Space.PRIVATE:
            objects = work.provenance.objects(place.sources)
            may_be_unset = [
                x.takes_copies or (x.variable and x.variable.starts_unset) for x in objects
            ]
            return any(may_be_unset) and (
                place.object is None or work.flags_of(place.object) is not None
            )
        is_declared_global = place.object is not None and place.space is Space.GLOBAL
        return not is_declared_global and (place.space is not Space.CONSTANT or not place.object)

    def _conditions(self) -> list[str]:
        work, place = self._work, self._place
        site = f"{self._site}, {work.miss_for(self._site)}"
        conditions = [
            f"_cs_index(_cs, {site}, {place.bounds}.object, {index}, {extent})"
            for index, extent in place.indices
        ]
        if place.object is not None:
            return conditions
        if work.provenance.may_be(place.sources, STORED):
            self._bounds = work.name("found")
            found = f"_cs_find(_cs, {self._site}, {place.bounds}, {place.space}, {self._address})"
            self.setup.append(f"const _cs_bounds {self._bounds} = {found};")
        alignment = place.alignment if work.provenance.may_be(place.sources, STORED, RECAST) else 1
        request = f"{self._address}, {self._size}, {alignment}, {int(self._use & WRITES != 0)}"
        conditions.append(f"_cs_check(_cs, {site}, {self._bounds}, {request})")
        if self._use & WRITES and self._use & _NEEDS:
            conditions.append(f"_cs_check(_cs, {site}, {self._bounds}, {request[:-1]}0)")
        return conditions

    def noted(self, value: str | None = None, use: str | None = None) -> str:
        """Return the statements that update the shadows. ``value`` names what is stored."""
        if not self._is_watched:
            return ""
        place, statements = self._place, []
        hashed = "0"
        if value and place.space is not Space.PRIVATE:
            for offset, size in place.type.runs or ((0, place.type.size),):
                hashed = f"_cs_hash({hashed}, (private const uchar *)&{value} + {offset}, {size})"
        is_whole = place.type.is_record and not self._use & Use.NEEDS_ALL
        for offset, size in ((0, self._size),) if is_whole else self._runs:
            start = f"{self._address} + {offset}{place.lane_offset}"
            request = f"{place.space}, {start}, {size}, {use or int(self._use)}, {hashed}"
            statements.append(f"_cs_touch(_cs, {self._site}, {self._bounds}, {request});")
        if parts := self._parts:
            memory = f"{self._bounds}, {place.space}, {self._address}, {self._size}"
            if self._use & Use.NEEDS_ANY or not self._use & WRITES:
                statements[:0] = [parts.all_set(), parts.followed(memory, writes=False)]
            if self._use & WRITES:
                statements.append(parts.followed(memory, writes=True))
        return " ".join(statements)
