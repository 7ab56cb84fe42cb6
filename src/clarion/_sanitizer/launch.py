"""Preparing a checked launch: choosing the kernel's twin, and computing its hidden arguments."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Sequence
from typing import Any

from clarion._runtime.driver.programs import fits_group
from clarion._sanitizer.memory import Local, Memory
from clarion._sanitizer.program import CannotCheck, CheckedProgram
from clarion._sanitizer.records import HEADER_WORDS, SITE_WORDS, Grid
from clarion._sanitizer.rewrite.provenance import Object
from clarion._sanitizer.rewrite.tree import Space
from clarion._sanitizer.shadows import CELL_BYTES, Shadow, Shadows
from clarion._sanitizer.suppressions import Rule

RACES, LOCAL, UNSET = "races", "local memory", "unset reads"
"""The purposes of shadow memory, as messages name them."""
# Local memory to leave for the votes, and for the gaps that a driver puts between local variables.
_LOCAL_SLACK = 1024
_VOTE_BYTES = 16
# Argument bytes to leave for the hidden pointers, and for the gaps between arguments.
_ARGUMENT_SLACK = 128
_CHOSEN_GROUP_SIZE = 64
_SMALL_SHADOW = 64 << 20


class CheckedLaunch:
    """A kernel's twin and hidden arguments, for given memory and a given grid.

    It keeps no buffer alive. It can be reused for the same memory and grid, unless it has
    ``flags``.
    """

    def __init__(
        self,
        program: CheckedProgram,
        name: str,
        grid: Grid,
        arguments: Sequence[Any],
        rules: Sequence[Rule],
    ) -> None:
        self.program, self._limits, self.grid = program, program.bench.limits, grid
        self.rewritten, self.described = program.describe(name)
        self.record_words = HEADER_WORDS + SITE_WORDS * len(self.rewritten.sites)
        self.given: dict[Object, Memory] = {}
        self._locals: dict[int, Any] = {}
        self._pointers: list[int] = []
        for position, object, _ in self.described.pointers:
            argument = arguments[position]
            if isinstance(argument, Local):
                self.given[object] = Memory(handle=None, nbytes=argument.nbytes)
                self._locals[position] = program.bench.local_argument(argument.nbytes)
            elif argument is None:
                self.given[object] = Memory(handle=None, nbytes=0, problem="null-pointer")
            else:
                self.given[object] = _without_suppressed(argument, rules, name)
                self._pointers.append(position)
        self.has_svm = any(memory.is_svm for memory in self.given.values())
        self.may_write_unseen = any(gap.may_write for gap in self.described.gaps)
        self._lay_out_shadows()
        self.description = self._description()
        self.is_described_in_buffer = not self._has_room_for_description(arguments)
        self._choose_kernel()
        is_spilled = self.local_shadow_space is Space.GLOBAL
        sizes = {
            RACES: self.shadows.cells * CELL_BYTES,
            LOCAL: self.local_shadow_bytes * self.grid.groups * is_spilled,
            UNSET: 0 if self.flags is None else self.flags.nbytes,
        }
        self.steady_uses: tuple[Any, list[Any]] | None = None
        """The monitor's record of its buffer uses, to save checking them when it recurs."""
        self.shadow_sizes = {purpose: nbytes for purpose, nbytes in sizes.items() if nbytes}
        # This object outlives the launch, and must not keep the program's buffers alive.
        self.given = {
            x: dataclasses.replace(m, handle=None, root=None) for x, m in self.given.items()
        }

    def visible_arguments(self, arguments: Sequence[Any]) -> list[Any]:
        """Return the program's own arguments, in the form that the driver takes."""
        converted = list(arguments)
        for position in self._pointers:
            converted[position] = converted[position].handle
        for position, argument in self._locals.items():
            converted[position] = argument
        return converted

    def assume_written(self) -> None:
        """Mark all that the kernel may write as written, for when the truth cannot be learnt."""
        for object, memory in self.given.items():
            if object.is_written or self.may_write_unseen:
                memory.assume_written()

    def _lay_out_shadows(self) -> None:
        watched = [x for x in self.given.items() if x[0].space is not Space.LOCAL]
        self.shadows = Shadows(
            watched if self.program.is_thorough else [], not self.may_write_unseen
        )
        self.flags = self.shadows.flags()
        for position, object, _ in self.described.pointers:
            if object.is_written and (written := self.given[object].written):
                size = self.described.parameters[position].type.inner.size
                written.element_size = max(written.element_size, size)
        self._local_cells = self.described.local_cells
        for object, memory in self.given.items():
            if object.space is Space.LOCAL and object.granule:
                self.shadows.of[object] = Shadow(object.shift, self._local_cells)
                self._local_cells += memory.nbytes >> object.shift
        self.local_shadow_bytes = self._local_cells * CELL_BYTES
        self.local_shadow_space = self._place_local_shadow(self.local_shadow_bytes)

    def _description(self) -> bytes:
        """Pack the kernel's ``_cs_launch``, except for where its records and its cells begin."""
        stride = 2 * self._local_cells * (self.local_shadow_space is Space.GLOBAL)
        words = [self.has_svm, self._local_cells, stride]
        is_thorough = self.program.is_thorough
        for object, memory in self.given.items():
            words += [
                memory.offset,
                memory.nbytes * memory.is_readable,
                memory.nbytes * memory.is_writable,
            ]
            words += self.shadows.of.get(object, Shadow()).words() if is_thorough else []
        # C has no empty arrays.
        words += [0] * (3 + 2 * is_thorough) * (not self.given)
        return struct.pack(f"{len(words)}q", *words)

    def _has_room_for_description(self, arguments: Sequence[Any]) -> bool:
        sizes = [max(len(x), 8) if isinstance(x, bytes) else 8 for x in arguments]
        needed = sum(sizes) + len(self.description) + _ARGUMENT_SLACK
        return needed <= self._limits.max_parameter_size

    def _choose_kernel(self) -> None:
        name, space = self.described.name, self.local_shadow_space
        group_size = math.prod(self.grid.local or (1,))
        if any(each.is_svm and each.handle is None for each in self.given.values()):
            self.program.renew_kernels()
        self.kernel = self.program.kernel(name, space, group_size, self.is_described_in_buffer)
        if not fits_group(self.kernel.max_group_size, group_size, self._limits.is_nvidia):
            raise CannotCheck(
                name,
                f"with its checks the driver allows groups of {self.kernel.max_group_size} "
                f"work-items, not {group_size}",
            )
        if space is Space.GLOBAL and self._local_cells and self.grid.local is None:
            self._choose_local_size()
        # Call this here, so that a full disk is not mistaken for the driver refusing the checks.
        if self.kernel.before_launch:
            self.kernel.before_launch(self.grid)

    def _place_local_shadow(self, nbytes: int) -> Space:
        """Choose where local memory's shadow goes. Local memory is much faster, if it fits."""
        given = sum(x.nbytes for object, x in self.given.items() if object.space is Space.LOCAL)
        room = self._limits.local_memory - self.described.local_bytes - given
        if self.program.is_thorough and 0 <= room < _VOTE_BYTES and self.rewritten.has_votes:
            raise CannotCheck(
                self.described.name,
                f"it fills local memory, of which the level 'all' needs {_VOTE_BYTES} bytes and "
                "'bounds' none",
            )
        fits = nbytes + _LOCAL_SLACK <= room or not nbytes
        # Clearing a local shadow needs a barrier, and PoCL miscompiles some kernels that gain one.
        fits &= not (
            self._limits.is_cpu
            and self.grid.local
            and 0 < nbytes * self.grid.groups <= _SMALL_SHADOW
        )
        # Each build has its own program-scope variables, so a program with any must use one build
        # only.
        if not self.program.is_thorough or (fits and not self.rewritten.has_globals):
            return Space.LOCAL
        return Space.GLOBAL

    def _choose_local_size(self) -> None:
        """Choose a local size, since each group needs its own shadow of local memory."""
        first, *others = self.grid.size
        most = min(_CHOSEN_GROUP_SIZE, self.kernel.max_group_size)
        size = max(n for n in range(1, most + 1) if first % n == 0)
        self.grid = self.grid._replace(local=(size, *[1] * len(others)))


def _without_suppressed(memory: Memory, rules: Sequence[Rule], kernel: str) -> Memory:
    """Let harmless accesses whose findings are suppressed work as they do without checks."""
    if memory.handle is None or not rules:
        return memory

    def is_excused(kind: str) -> bool:
        return any(rule.covers_everywhere(memory.problem or kind, kernel) for rule in rules)

    return dataclasses.replace(
        memory,
        is_readable=memory.is_readable or is_excused("read-of-write-only"),
        is_writable=memory.is_writable or is_excused("write-to-read-only"),
    )
