"""One launch with checks: its hidden arguments before, and its records afterwards."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.programs import fits_group
from clarion._runtime.driver.queue import Queue, local_memory
from clarion._sanitizer.findings import Finding, Unchecked
from clarion._sanitizer.memory import Local, Memory
from clarion._sanitizer.program import CannotCheck, CheckedProgram
from clarion._sanitizer.records import HEADER_WORDS, SITE_WORDS, Grid, Records
from clarion._sanitizer.rewrite.provenance import Object
from clarion._sanitizer.rewrite.tree import Space
from clarion._sanitizer.shadows import CELL_BYTES, Shadow, Shadows
from clarion._sanitizer.suppressions import Rule

_NONE = (1 << 64) - 1
_NO_CELLS = 128
# For the votes, and for the gaps that a driver leaves between local variables.
_LOCAL_SLACK = 1024
_VOTE_BYTES = 16
# For the hidden pointers, and for the gaps that a driver leaves between arguments.
_ARGUMENT_SLACK = 128
_CHOSEN_GROUP_SIZE = 64
_SMALL_SHADOW = 64 << 20


class Outcome(NamedTuple):
    findings: list[Finding]
    unchecked: list[Unchecked]


class CheckedLaunch:
    """Enqueue ``kernel`` with ``arguments`` over ``grid``. Then call :meth:`outcome` once it has
    finished, or :meth:`close` if it never started.
    """

    def __init__(
        self,
        program: CheckedProgram,
        name: str,
        grid: Grid,
        arguments: Sequence[Any],
        rules: Sequence[Rule],
        launched_at: str,
    ) -> None:
        self._program, self._bench, self._launched_at = program, program.bench, launched_at
        self._rewritten, self._described = program.describe(name)
        self.grid = grid
        self._given: dict[Object, Memory] = {}
        self._buffers: dict[str, Buffer] = {}
        self.arguments = list(arguments)
        for position, object, _ in self._described.pointers:
            argument = arguments[position]
            if isinstance(argument, Local):
                self._given[object] = Memory(handle=None, nbytes=argument.nbytes)
                self.arguments[position] = local_memory(argument.nbytes)
            else:
                memory = argument or Memory(handle=None, nbytes=0, problem="null-pointer")
                self._given[object] = _without_suppressed(memory, rules, name)
                self.arguments[position] = memory.handle
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        program, described = self._program, self._described
        watched = [x for x in self._given.items() if x[0].space is not Space.LOCAL]
        self._is_blind = any(gap.may_write for gap in described.gaps)
        self._shadows = Shadows(watched if program.is_thorough else [], not self._is_blind)
        local_cells = described.local_cells
        for object, memory in self._given.items():
            if object.space is Space.LOCAL and object.granule:
                self._shadows.of[object] = Shadow(object.shift, local_cells)
                local_cells += memory.nbytes >> object.shift
        space = self._place_local_shadow(local_cells * CELL_BYTES)

        has_svm = any(memory.is_svm for memory in self._given.values())
        words = [has_svm, local_cells, 2 * local_cells * (space is Space.GLOBAL)]
        for object, memory in self._given.items():
            words += [
                memory.offset,
                memory.nbytes * memory.is_readable,
                memory.nbytes * memory.is_writable,
            ]
            if program.is_thorough:
                shift, cells, flags = self._shadows.of.get(object, Shadow())
                words.append(shift | (_NO_CELLS if cells is None else cells << 8))
                words.append(_NONE if flags is None else flags)
        # C has no empty arrays.
        words += [0] * (3 + 2 * program.is_thorough) * (not self._given)
        description = struct.pack(f"{len(words)}Q", *words)
        is_crowded = not self._has_room_for(description)
        group_size = math.prod(self.grid.local or (1,))
        self.kernel = program.kernel(described.name, space, group_size, is_crowded)
        if not fits_group(self.kernel, group_size, self._bench.capabilities):
            raise CannotCheck(
                described.name,
                f"with its checks the driver allows groups of {self.kernel.max_group_size} "
                f"work-items, not {group_size}",
            )
        if space is Space.GLOBAL and local_cells and self.grid.local is None:
            self._choose_local_size()
        # Here, so that a full disk is not taken for a refusal of the checks.
        if self.kernel.before_launch:
            self.kernel.before_launch(self.grid)

        self._report_words = HEADER_WORDS + SITE_WORDS * len(self._rewritten.sites)
        self.arguments.append(self._take("its findings", 8 * self._report_words))
        self.arguments.append(
            self._take("bounds", np.array(words, np.uint64)) if is_crowded else description
        )
        if program.is_thorough:
            self.arguments += [
                self._take("races", self._shadows.cells * CELL_BYTES),
                self._take("unset reads", self._shadows.flags()),
                local_memory(max(local_cells, 1) * CELL_BYTES)
                if space is Space.LOCAL
                else self._take("local memory", local_cells * CELL_BYTES * self.grid.groups),
            ]
        self._bench.finish()

    def _has_room_for(self, description: bytes) -> bool:
        sizes = [max(len(x), 8) if isinstance(x, bytes) else 8 for x in self.arguments]
        needed = sum(sizes) + len(description) + _ARGUMENT_SLACK
        return needed <= self._bench.capabilities.max_parameter_size

    def _place_local_shadow(self, nbytes: int) -> Space:
        """In local memory if it fits, where it is much faster."""
        given = sum(x.nbytes for object, x in self._given.items() if object.space is Space.LOCAL)
        room = self._bench.capabilities.local_memory - self._described.local_bytes - given
        if self._program.is_thorough and 0 <= room < _VOTE_BYTES and self._rewritten.has_votes:
            raise CannotCheck(
                self._described.name,
                f"it fills local memory, of which the level 'all' needs {_VOTE_BYTES} bytes and "
                "'bounds' none",
            )
        fits = nbytes + _LOCAL_SLACK <= room or not nbytes
        # Clearing it there takes a barrier, and PoCL miscompiles some kernels that are given one.
        fits &= not (
            self._bench.is_cpu
            and self.grid.local
            and 0 < nbytes * self.grid.groups <= _SMALL_SHADOW
        )
        # Each build of a program has program-scope variables of its own, so it must have one.
        if not self._program.is_thorough or (fits and not self._rewritten.has_globals):
            return Space.LOCAL
        return Space.GLOBAL

    def _choose_local_size(self) -> None:
        """Each group has a shadow of its local memory, so their number must be known."""
        first, *others = self.grid.size
        most = min(_CHOSEN_GROUP_SIZE, self.kernel.max_group_size)
        size = max(n for n in range(1, most + 1) if first % n == 0)
        self.grid = self.grid._replace(local=(size, *[1] * len(others)))

    def _take(self, purpose: str, content: Any) -> Any:
        if content is None or (isinstance(content, int) and not content):
            return None
        self._buffers[purpose] = self._bench.take(purpose, content)
        return self._buffers[purpose].handle

    def close(self, has_records: bool = True) -> None:
        while self._buffers:
            purpose, buffer = self._buffers.popitem()
            is_clean = purpose == "its findings" and not has_records
            self._bench.give_back(purpose, buffer, 8 * self._report_words if is_clean else 0)

    def assume_written(self) -> None:
        """For when later launches cannot wait to learn what this one sets."""
        for object, memory in self._given.items():
            if object.is_written or self._is_blind:
                memory.assume_written()

    def outcome(self, queue: Queue | None = None) -> Outcome:
        """Given the kernel's own in-order queue, this does the waiting too."""
        bench, report = self._bench, self._buffers["its findings"]
        try:
            has_records = bool(bench.read(report, 1, np.uint64, queue)[0])
            words = bench.read(report, self._report_words, np.uint64) if has_records else None
            if count := self._shadows.flags_to_read:
                self._shadows.keep(bench.read(self._buffers["unset reads"], count, np.bool_))
        except BaseException:
            self.close()
            raise
        self.close(has_records)
        if self._is_blind or not self._program.is_thorough:
            self.assume_written()
        is_freed = any(each.problem == "use-after-free" for each in self._given.values())
        if not (has_records or is_freed or self._described.gaps):
            return Outcome([], [])
        records = Records(
            self._rewritten, self._described, self._given, self.grid, self._launched_at
        )
        return Outcome(*records.read(words))


def _without_suppressed(memory: Memory, rules: Sequence[Rule], kernel: str) -> Memory:
    """A harmless access that nobody wants to hear of goes ahead, as it would without checks."""
    if memory.handle is None or not rules:
        return memory

    def is_excused(kind: str) -> bool:
        return any(rule.covers_everywhere(memory.problem or kind, kernel) for rule in rules)

    return dataclasses.replace(
        memory,
        is_readable=memory.is_readable or is_excused("read-of-write-only"),
        is_writable=memory.is_writable or is_excused("write-to-read-only"),
    )
