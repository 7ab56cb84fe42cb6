"""Turning the records that a kernel wrote into findings. ``rewrite/bounds.cl`` has their layout."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._opencl_c.tokens import Location
from clarion._sanitizer.findings import Finding, Unchecked
from clarion._sanitizer.memory import Memory
from clarion._sanitizer.program import CheckedProgram
from clarion._sanitizer.rewrite.provenance import Object
from clarion._sanitizer.rewrite.workspace import Site
from clarion._sanitizer.stacks import Stack

_RECORD_WORDS, _RECORDS_PER_SITE = 5, 3
HEADER_WORDS, SITE_WORDS = 2, _RECORD_WORDS * _RECORDS_PER_SITE
_NULL = 0xFFFFF0
_MORE_SITES, _BY_COPY, _SEVERAL = 1023, 1024, 768


class _Fault(enum.IntEnum):
    OUTSIDE = 1
    UNREADABLE = 2
    INDEX = 3
    MISALIGNED = 4
    DIVIDED = 5
    DIVERGED = 6
    UNSET = 16
    ABANDONED = 17
    UNMADE = 18
    RACE = 32
    UNTRACED = 33


class Grid(NamedTuple):
    size: tuple[int, ...]
    local: tuple[int, ...] | None
    offset: tuple[int, ...] | None

    @property
    def groups(self) -> int:
        return math.prod(-(-n // x) for n, x in zip(self.size, self.local or self.size))

    def work_item(self, place: tuple[int, ...]) -> tuple[int, int, int]:
        x, y, z = (a + b for a, b in zip(place, (*(self.offset or ()), 0, 0, 0)))
        return x, y, z


def _unravel(flat: int, extents: tuple[int, ...]) -> tuple[int, int, int]:
    x, y = (*extents, 1)[:2]
    return flat % x, flat // x % y, flat // x // y


class _Record(NamedTuple):
    site: Site
    fault: _Fault
    object: Object | None
    memory: Memory | None
    is_null: bool
    offset: int
    detail: int
    chain: int

    @property
    def access(self) -> str:
        size = self.site.size
        return f"{self.site.action} of {size} byte{'s' * (size != 1)}"

    @property
    def where(self) -> str:
        return f"at offset {self.offset:,} of {self.object.name}" if self.object else ""

    @property
    def size(self) -> int | None:
        return self.memory.nbytes if self.memory else self.object.size if self.object else None

    @property
    def outside(self) -> str:
        return "out-of-bounds-read" if self.site.action == "read" else "out-of-bounds-write"


class Records:
    def __init__(
        self,
        program: CheckedProgram,
        name: str,
        given: dict[Object, Memory],
        grid: Grid,
        stack: Stack,
    ) -> None:
        self._program, self._kernel = program.describe(name)
        self._saved_as, self._given, self._grid, self._stack = program.saved_as, given, grid, stack
        self._local: tuple[int, ...] = ()

    def read(self, words: NDArray[np.uint64] | None) -> tuple[list[Finding], list[Unchecked]]:
        kernel, findings = self._kernel, []
        unchecked = [self._unchecked(gap.reason, gap.location) for gap in kernel.gaps]
        if words is not None:
            self._local = tuple(int(words[0]) >> shift & 0xFFFF for shift in (0, 16, 32))
            if words[1]:
                reason = "races within a work-group, past the most barriers that can be counted"
                unchecked += [self._unchecked(reason, kernel.location)] * (
                    not kernel.has_sub_group_barriers
                )
            table = words[HEADER_WORDS:].reshape(-1, _RECORD_WORDS)
            for row in np.flatnonzero(table[:, 1]).tolist():
                count, what, item, offset, detail = table[row].tolist()
                site = self._program.sites[row // _RECORDS_PER_SITE]
                record = self._record(site, what, offset - (offset >> 63 << 64), detail)
                if record.fault is _Fault.UNTRACED:
                    reason = "a pointer that was read from memory, and points into no known object"
                    unchecked.append(self._unchecked(reason, site.location))
                else:
                    findings.append(self._found_on_device(record, item, count or 1 << 32))
        named = {finding.argument for finding in findings}
        for _, object, location in kernel.pointers:
            memory = self._given[object]
            if memory.problem == "use-after-free" and object.name not in named:
                message = f"the argument for {object.name} {memory.remark}"
                details = {"argument": object.name, "allocated_at": memory.allocator}
                findings.append(self._finding(memory.problem, message, location, **details))
        return sorted(findings, key=lambda x: (x.file, x.line, x.column)), unchecked

    def _unchecked(self, reason: str, where: Location) -> Unchecked:
        return Unchecked(kernel=self._kernel.name, reason=reason, file=where.file, line=where.line)

    def _record(self, site: Site, what: int, offset: int, detail: int) -> _Record:
        number, objects = what >> 32, self._program.objects
        object = objects[number] if number < len(objects) else None
        memory = self._given.get(object) if object else None
        fault, chain = _Fault(what & 0xFF), what >> 8 & 0xFFFFFF
        return _Record(site, fault, object, memory, number == _NULL, offset, detail, chain)

    def _finding(self, kind: str, message: str, where: Location, **details: Any) -> Finding:
        details = {"work_item": None, "count": 1} | details
        return Finding(
            kind=kind,
            kernel=self._kernel.name,
            file=where.file,
            line=where.line,
            column=where.column,
            message=message,
            source=where.text,
            launched_at=str(self._stack),
            saved_as=self._saved_as(where.file),
            **self._stack.fields(),
            **details,
        )

    def _found_on_device(self, record: _Record, item: int, count: int) -> Finding:
        site, object = record.site, record.object
        kind, message = self._explained(record)
        notes = [f"through the macro {name}, at {where}" for name, where in site.macros]
        notes += (
            [f"the work-items disagree at {site.cause}: {site.cause.text.strip()}"]
            if site.cause
            else []
        )
        notes += [self._other_access(record.detail)] if record.fault is _Fault.RACE else []
        callers = self._program.chains.callers(site.function, record.chain)
        is_index = record.fault is _Fault.INDEX
        return self._finding(
            kind,
            message,
            site.location,
            work_item=self._grid.work_item(_unravel(item, self._grid.size)),
            count=count,
            argument=object.name if object else None,
            offset=record.offset if object and not is_index else None,
            size=record.size,
            notes=tuple(notes),
            calls=tuple(f"{where} in {caller}" for caller, where in callers),
            allocated_at=record.memory.allocator if record.memory else None,
        )

    def _explained(self, record: _Record) -> tuple[str, str]:
        site, what = record.site, f"{record.access} {record.where}"
        match record.fault:
            case _Fault.OUTSIDE | _Fault.UNREADABLE:
                return _refused(record)
            case _Fault.INDEX:
                size = f"a dimension of size {record.detail:,}"
                return (
                    record.outside,
                    f"{site.action} of {site.code} with index {record.offset:,} in {size}",
                )
            case _Fault.MISALIGNED:
                return (
                    "misaligned-pointer",
                    f"{what}, which is not aligned to {record.detail} bytes",
                )
            case _Fault.DIVIDED:
                return "division-by-zero", f"the divisor of {site.code} is zero"
            case _Fault.UNSET:
                return "uninitialized-read", f"{what}, which nothing has written"
            case _Fault.RACE:
                return "data-race", f"{what}, with nothing to order it against another access"
            case _Fault.ABANDONED:
                return "async-copy-not-waited", "the kernel ends without waiting for this copy"
            case _Fault.UNMADE:
                return "invalid-event", "it waits for an event that no async copy made"
        kind = "barrier-divergence" if site.action == "barrier" else "async-copy-divergence"
        if site.cause is None:
            return kind, "the work-items of a group pass different arguments"
        return kind, "some work-items of a group get here, and others do not"

    def _other_access(self, cell: int) -> str:
        """Describe the other access of a race. Its site is that of the cell's first access."""
        sites, number = self._program.sites, cell >> 11 & _MORE_SITES
        if cell & _BY_COPY:
            who = "an async copy"
        elif cell & _SEVERAL:
            who = "one of several work-items"
        else:
            counts = tuple(-(-n // x) for n, x in zip(self._grid.size, self._local))
            group_bits = (math.prod(counts) - 1).bit_length()
            item_bits = (math.prod(self._local) - 1).bit_length()
            group, item = divmod(cell >> 64 - group_bits - item_bits, 1 << item_bits)
            ids = zip(_unravel(group, counts), self._local, _unravel(item, self._local))
            who = f"work-item {self._grid.work_item(tuple(g * n + i for g, n, i in ids))}"
        if number == _MORE_SITES:
            return f"the other is by {who}"
        where = sites[number].location
        return f"the other is by {who}, which was at {where}: {where.text.strip()}"


def _refused(record: _Record) -> tuple[str, str]:
    memory, size, what = record.memory, record.size, f"{record.access} {record.where}"
    if record.is_null or (memory and memory.problem == "null-pointer"):
        return "null-pointer", f"{record.access} through a null pointer"
    if record.object is None:
        return record.outside, f"{record.access} through a pointer that points into no object"
    is_write = record.fault is _Fault.OUTSIDE
    if memory and not (memory.is_writable if is_write else memory.is_readable):
        if memory.problem:
            return memory.problem, f"{what}, which {memory.remark}"
        if 0 <= record.offset <= memory.nbytes - record.site.size:
            kind = "write-to-read-only" if is_write else "read-of-write-only"
            return kind, f"{what}, which is {'read' if is_write else 'write'}-only"
    if record.detail != size:
        member = f"an array of {record.detail:,} bytes in {record.object.name}"
        return record.outside, f"{record.access} at offset {record.offset:,} of {member}"
    return record.outside, f"{what}, which has {size:,} bytes"
