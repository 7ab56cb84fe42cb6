"""Checked launches whose findings are still on the device.

No launch waits for its kernel. The launches on one queue form a batch, with one buffer for their
records, which is read once they have all ended.
"""

from __future__ import annotations

import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarion._sanitizer.findings import Unchecked
from clarion._sanitizer.launch import LOCAL, RACES, UNSET, CheckedLaunch
from clarion._sanitizer.ledger import Launches, Ledger
from clarion._sanitizer.memory import Written
from clarion._sanitizer.records import Records
from clarion._sanitizer.rewrite.tree import Space
from clarion._sanitizer.shadows import CELL_BYTES
from clarion._sanitizer.stacks import Stack
from clarion._sanitizer.suppressions import Rule
from clarion._sanitizer.workbench import ProgramQueue, Scratch

Enqueue: TypeAlias = Callable[[CheckedLaunch, list[Any]], Any]
"""Starts the launch's kernel with these arguments, and returns its event."""

_LEAST_WORDS, _LEAST_ENTRIES = 8192, 4
# With more batches than this, a launch waits for the oldest.
_MOST_BATCHES = 32
_MOST_SCRATCH_BYTES = 1 << 30
# A clear takes as long as a brief launch, so one clear of this many bytes serves many small
# shadows.
_CLEARED_AT_ONCE = 1 << 20
# The start of a launch's description: the index of its first record word, and of its first cell.
_BEGINNINGS = struct.Struct("II")


@dataclass(slots=True)
class _Entry:
    """A batch's launches with the same memory, grid and stack. They share their records."""

    launch: CheckedLaunch
    stack: Stack
    rules: Sequence[Rule]
    first_word: int
    description: bytes | Scratch
    flags: Scratch | None
    local_shadow: Any
    """The argument for the shadow of local memory, or None if that shadow is in global memory."""
    count: int = 0


@dataclass(eq=False)
class _Batch:
    queue: ProgramQueue
    records: Scratch
    words: int = 1
    entries: dict[tuple[CheckedLaunch, Stack], _Entry] = field(default_factory=dict)
    shadows: dict[str, Scratch] = field(default_factory=dict)
    event: Any = None
    """The event of its last launch."""
    may_await_host: bool = False
    """Whether a kernel has SVM, through which it may be waiting for the program to do something."""


class _Check(NamedTuple):
    written: Written
    make: Callable[[], None]


class _Lock:
    """A re-entrant lock that knows how many times its owner has acquired it."""

    def __init__(self) -> None:
        self._lock, self.depth = threading.RLock(), 0

    def __enter__(self) -> None:
        self._lock.acquire()
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1
        self._lock.release()


class Batches:
    """Starts checked launches, and reads their findings into a ledger when they have ended."""

    def __init__(
        self, ledger: Ledger, has_pending_user_event: Callable[[], bool] = lambda: False
    ) -> None:
        """While ``has_pending_user_event`` gives true, waiting for a kernel might never end."""
        self._ledger, self._has_pending_user_event = ledger, has_pending_user_event
        self.at_first_launch: Callable[[], None] | None = None
        self.forget()

    def forget(self) -> None:
        """Drop all batches, as a forked child must."""
        self._lock = _Lock()
        self.unread: list[_Batch] = []
        self._open: dict[ProgramQueue, _Batch] = {}
        self._checks: list[_Check] = []

    def start(
        self,
        queue: ProgramQueue,
        launch: CheckedLaunch,
        arguments: Sequence[Any],
        stack: Stack,
        enqueue: Enqueue,
        rules: Sequence[Rule] = (),
    ) -> Any:
        """Start a checked launch, and return its event. ``rules`` are extra suppressions."""
        with self._lock:
            batch = self._open.get(queue)
            if batch is None or (entry := batch.entries.get((launch, stack))) is None:
                batch = self._batch_for(queue, launch)
                entry = self._entry_in(batch, launch, stack, rules)
            given, description = launch.visible_arguments(arguments), entry.description
            given += (
                batch.records.handle,
                description if isinstance(description, bytes) else description.handle,
            )
            if launch.program.is_thorough:
                self._add_shadows(batch, entry, given)
            event = batch.event = enqueue(launch, given)
            if not entry.count:
                self._add_entry(batch, entry)
            entry.count += 1
            self._ledger.count(Launches.UNREAD)
            return event

    def has(self, queue: ProgramQueue, launch: CheckedLaunch, stack: Stack) -> bool:
        """Whether the queue's open batch already has this launch, from this stack."""
        return queue in self._open and (launch, stack) in self._open[queue].entries

    def add_repeats(
        self, queue: ProgramQueue, launch: CheckedLaunch, stack: Stack, count: int, event: Any
    ) -> None:
        """Count repeats of a launch that the shim has enqueued with the same hidden arguments."""
        batch = self._open[queue]
        batch.entries[launch, stack].count += count
        batch.event = event
        self._ledger.count(Launches.UNREAD, count)

    def _batch_for(self, queue: ProgramQueue, launch: CheckedLaunch) -> _Batch:
        batch = self._open.get(queue)
        if batch and 8 * (batch.words + launch.record_words) <= batch.records.nbytes:
            return batch
        self._collect()
        while self.unread and self._may_wait() and self._is_too_much():
            self._finish(self.unread[0])
        words = max(_LEAST_WORDS, _LEAST_ENTRIES * launch.record_words + 1)
        records = queue.bench.take("its findings", 8 * words)
        batch = _Batch(queue, records)
        # Reuse the previous batch's shadows. On an in-order queue, it ends before this one starts.
        if earlier := [each for each in self.unread if each.queue == queue and queue.is_in_order]:
            batch.shadows, earlier[-1].shadows = earlier[-1].shadows, {}
        return batch

    def _is_too_much(self) -> bool:
        shadows = [each.nbytes for batch in self.unread for each in batch.shadows.values()]
        is_large = len(self.unread) > 1 and sum(shadows) > _MOST_SCRATCH_BYTES
        return is_large or len(self.unread) >= _MOST_BATCHES

    def _entry_in(
        self, batch: _Batch, launch: CheckedLaunch, stack: Stack, rules: Sequence[Rule]
    ) -> _Entry:
        bench = batch.queue.bench
        text = _BEGINNINGS.pack(batch.words, 0) + launch.description
        is_stored = launch.is_described_in_buffer
        description = bench.holding("bounds", np.frombuffer(text, np.uint8)) if is_stored else text
        flags = None if launch.flags is None else bench.holding(UNSET, launch.flags)
        local = None
        if launch.program.is_thorough and launch.local_shadow_space is Space.LOCAL:
            local = bench.local_argument(max(launch.local_shadow_bytes, CELL_BYTES))
        return _Entry(launch, stack, rules, batch.words, description, flags, local)

    def _add_entry(self, batch: _Batch, entry: _Entry) -> None:
        launch = entry.launch
        if self.at_first_launch:
            self.at_first_launch()
            self.at_first_launch = None
        if not batch.entries:
            self.unread.append(batch)
            self._open |= {batch.queue: batch} if batch.queue.is_in_order else {}
        batch.entries[launch, entry.stack] = entry
        batch.words += launch.record_words
        batch.may_await_host |= launch.has_svm
        if launch.may_write_unseen or not launch.program.is_thorough:
            launch.assume_written()
        for each in launch.shadows.changing:
            each.written.writers += 1

    def _add_shadows(self, batch: _Batch, entry: _Entry, given: list[Any]) -> None:
        """Append the shadow arguments to ``given``, which ends with the launch's description."""
        launch, queue = entry.launch, batch.queue
        if (local := entry.local_shadow) is None:
            local = self._cleared(batch, launch, LOCAL, False)[0]
        may_move = queue.is_in_order and not (queue.replays or launch.is_described_in_buffer)
        cells, start = self._cleared(batch, launch, RACES, may_move)
        if start:
            given[-1] = _BEGINNINGS.pack(entry.first_word, start // CELL_BYTES) + launch.description
        given += cells, entry.flags and entry.flags.handle, local

    def _cleared(
        self, batch: _Batch, launch: CheckedLaunch, purpose: str, may_move: bool
    ) -> tuple[Any, int]:
        """Return a shadow buffer, and the offset of the zeros that this launch may use."""
        if (nbytes := launch.shadow_sizes.get(purpose)) is None:
            return None, 0
        queue, scratch = batch.queue, batch.shadows.get(purpose)
        if scratch is None or len(scratch.zeros) < nbytes or not may_move:
            wanted = max(nbytes, _CLEARED_AT_ONCE * may_move)
            if scratch is None or scratch.nbytes < wanted:
                del scratch
                batch.shadows.pop(purpose, None)
                scratch = batch.shadows[purpose] = queue.bench.take(purpose, wanted)
            if scratch.zeros.start or len(scratch.zeros) < wanted:
                (queue if queue.is_in_order else queue.bench).clear(scratch, wanted)
                scratch.zeros = range(wanted)
        start, scratch.zeros = scratch.zeros.start, scratch.zeros[nbytes:] if may_move else range(0)
        return scratch.handle, start

    # Reading

    def collect(self) -> None:
        """Read the batches that have ended. Close the others, so that they will end too."""
        if self.unread:
            with self._lock:
                # Do not re-enter. If a program wraps PyOpenCL's functions, the hooks mistake our
                # own waits for the program's.
                if self._lock.depth == 1:
                    self._collect()

    def _collect(self) -> None:
        self._open.clear()
        for batch in self.unread[:]:
            if (status := batch.queue.status(batch.event)) <= 0:
                self._read(batch, has_failed=status < 0)

    def drain(self, wanted: Callable[[CheckedLaunch], bool] = lambda launch: True) -> None:
        """Wait for the wanted launches and read them, unless the wait might never end."""
        with self._lock:
            for batch in self.unread[:] if self._may_wait() else ():
                if any(wanted(each.launch) for each in batch.entries.values()):
                    self._finish(batch)

    def finish(self) -> None:
        """Read every batch, at the end of the program or of a test."""
        with self._lock:
            self._collect()
            is_stuck = self._has_pending_user_event()
            for batch in self.unread[:]:
                if is_stuck:
                    self._read(batch, has_failed=True)
                else:
                    self._finish(batch)

    def settle(self, memories: Iterable[Written | None]) -> None:
        """Learn which bytes of this memory earlier launches have written.

        If they cannot be waited for, assume that they wrote all of it.
        """
        if awaited := [each for each in memories if each and each.writers]:
            with self._lock:
                self.drain(lambda x: any(each.written in awaited for each in x.shadows.changing))
                for entry in [each for batch in self.unread for each in batch.entries.values()]:
                    if any(each.written in awaited for each in entry.launch.shadows.changing):
                        entry.launch.assume_written()

    def when_known(self, written: Written, check: Callable[[], None]) -> None:
        """Call ``check`` once every launch that may have written this memory has been read."""
        with self._lock:
            self._checks.append(_Check(written, check))
            self._make_checks()

    def has_check_of(self, written: Written) -> bool:
        return any(each.written is written for each in self._checks)

    def _make_checks(self) -> None:
        checks, self._checks = self._checks, [x for x in self._checks if x.written.writers]
        for each in checks:
            if not each.written.writers:
                each.make()

    def _may_wait(self) -> bool:
        return not (
            any(each.may_await_host for each in self.unread) or self._has_pending_user_event()
        )

    def _finish(self, batch: _Batch) -> None:
        batch.queue.wait(batch.event)
        self._read(batch, has_failed=batch.queue.status(batch.event) < 0)

    def _read(self, batch: _Batch, has_failed: bool) -> None:
        bench, words = batch.queue.bench, None
        if not has_failed and bench.read(batch.records, 1, np.uint64)[0]:
            words = bench.read(batch.records, batch.words, np.uint64)
            bench.clear(batch.records, 8 * (batch.words + batch.words % 2))
        self.unread.remove(batch)
        if self._open.get(batch.queue) is batch:
            del self._open[batch.queue]
        for entry in batch.entries.values():
            if has_failed:
                self._note_failure(entry)
            else:
                self._note(entry, None if words is None else words[entry.first_word :])
            self._ledger.count(Launches.UNREAD, -entry.count)
            for each in entry.launch.shadows.changing:
                each.written.writers -= 1
        for scratch in () if has_failed else (batch.records, *batch.shadows.values()):
            bench.give_back(scratch)
        self._make_checks()

    def _note(self, entry: _Entry, words: Any) -> None:
        launch, bench = entry.launch, entry.launch.program.bench
        if entry.flags:
            if count := launch.shadows.flags_to_read:
                launch.shadows.keep(bench.read(entry.flags, count, np.bool_))
            bench.give_back(entry.flags)
        is_freed = any(each.problem == "use-after-free" for each in launch.given.values())
        if words is not None or is_freed or launch.described.gaps:
            records = Records(
                launch.program, launch.described.name, launch.given, launch.grid, entry.stack
            )
            own = None if words is None else words[: launch.record_words]
            self._ledger.add(*records.read(own), entry.rules)
        self._ledger.count(Launches.CHECKED, entry.count)

    def _note_failure(self, entry: _Entry) -> None:
        entry.launch.assume_written()
        why = Unchecked(
            kernel=entry.launch.described.name, reason="it never finished", is_whole=True
        )
        self._ledger.ran_unchecked(why, entry.rules, entry.count)
