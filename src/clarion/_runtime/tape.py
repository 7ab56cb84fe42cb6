"""The tape: one stream's operations in program order, until something needs their results.

A storage knows the tape that will write it, and a device's runtime has a tape for each stream.

Recording and flushing are most of what Clarion costs in Python, so they avoid calls, ``with``
blocks and new objects wherever they can.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial
from sys import _getframe, getrefcount
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from clarion._compiler.instructions import BASE_ALIGNMENT, Target
from clarion._compiler.operations import Operation
from clarion._core import dtypes, settings
from clarion._core.callsite import OWN_PACKAGES, Site, describe
from clarion._core.dtypes import DType
from clarion._core.layout import Layout
from clarion._runtime import deferred, trie
from clarion._runtime.deferred import NO_CHECKS, Check, Dependencies
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.executable import Executable
from clarion._runtime.executor import Contents, Run
from clarion._runtime.kernels import KernelCache, target_of
from clarion._runtime.launching import Launcher
from clarion._runtime.lock import TapeLock
from clarion._runtime.memory.buffer import may_change
from clarion._runtime.memory.mapping import claim
from clarion._runtime.memory.pool import pool_of
from clarion._runtime.trie import TrieNode

_Array = TypeVar("_Array", bound="Handle")

MAX_TRIE_WEIGHT = 1 << 15
"""Nodes and planned steps, each about a kilobyte. Past this, the trie starts again."""

# A long tape is cut where an earlier one was, so that each part of a loop has one plan. A new
# place is best after a write, where no temporary is live.
_CUT_AT_KNOWN_SITE = 128
_CUT_AT_WRITE = 384
_MAX_LENGTH = 512
_MAX_CUT_SITES = 256

# Has no children, so that recording finds no way on while a flush is unfinished.
_BLOCKED = TrieNode()


def _holders(results: list[Any], count: int) -> tuple[int, ...]:
    return tuple(map(getrefcount, results[:count]))


(_HELD_BY_TAPE_ALONE,) = _holders(_one_result := [object()], 1)


class _Conflict(Exception):
    """A tape must be flushed first, which is not done under another's lock."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape


class _Unchecked(Exception):
    """A write must wait for these checks, which is not done under the tape's lock."""

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks


class Storage(Contents):
    """The memory that an array and its views share."""

    __slots__ = (
        "__weakref__",
        "base",
        "checks",
        "known_to",
        "memmap",
        "nbytes",
        "runtime",
        "slot",
        "writer",
    )

    memmap: np.memmap[Any, Any]
    """Set only if its memory is that of a ``numpy.memmap``."""

    def __init__(
        self, runtime: Runtime, nbytes: int, writer: Tape | None = None, slot: int = 0
    ) -> None:
        self.runtime = runtime
        self.nbytes = nbytes
        # As in Contents, whose constructor would be one more call for each result.
        self.block, self.failure, self.exposures = None, None, 0
        # The errors that its value may depend on. They are complete once it has no writer.
        self.checks = NO_CHECKS
        # The tape that has yet to write it.
        self.writer = writer
        # One tape that uses it keeps the slot and the base here, which saves that tape a lookup.
        self.known_to = writer
        self.slot = slot
        self.base = 0

    def check_is_on(self, runtime: Runtime) -> None:
        if self.runtime is not runtime:
            raise ValueError(
                f"arrays on different devices cannot be mixed: {runtime.device!r} and "
                f"{self.runtime.device!r}. Move one with to_device."
            )

    def settle(self) -> None:
        """Launch all recorded work that reads or writes it."""
        for tape in self.runtime.tapes:
            if tape is self.writer or self in tape.inputs:
                tape.flush()


class Handle:
    """The state of an array. The offset is in bytes."""

    __slots__ = ("_layout", "_offset", "_storage")

    _storage: Storage
    _layout: Layout
    _offset: int


class Tape(TapeLock):
    def __init__(self, runtime: Runtime, name: str) -> None:
        super().__init__()
        self.runtime = runtime
        self.queue = Queue(runtime.device._connect().context, name)
        self.launcher = Launcher(runtime.pool, self.queue, runtime.kernels)
        # By whether they upload: where its transfers wait when the host does not wait for them.
        self._transfer_queues: dict[bool, Queue] = {}
        # Those of its operations' checks that are unread, or have failed and were never raised.
        self.checks: dict[Check, None] = {}
        # The storage for each position's result. A result is live if anything else refers to
        # its storage. The storage of a dead one serves the next tape too.
        self.results = [Storage(runtime, 0, self, slot) for slot in range(_MAX_LENGTH)]
        self._cut_sites: set[Site] = set()
        self._clear()

    def _clear(self) -> None:
        # The slot and base of each storage from before this tape. Offsets count from the base,
        # so that a loop over rows or elements records the same instructions every time.
        self.inputs: dict[Storage, tuple[int, int]] = {}
        self.numbers: list[float] = [0]
        self.sites: list[Site] = []
        self._run: Run | None = None
        self._dependencies: Dependencies | None = None
        self.node = self.runtime.root
        self.bytes_created = 0
        # Others may use memory that they can reach as soon as an operation on it has returned.
        self._must_finish = False

    def record(
        self,
        kind: type[_Array],
        operation: Operation,
        operands: Sequence[Any],
        into: Any = None,
    ) -> _Array:
        """Record an operation on arrays and numbers, and return the array that it writes.

        That is ``into`` if it is an array. Otherwise it is a new one of this ``kind``, for which
        ``into`` may be a :class:`Layout` or a :class:`Reduce`.
        """
        frame: FrameType = _getframe(2)
        while frame.f_globals.get("__package__") in OWN_PACKAGES and frame.f_back is not None:
            frame = frame.f_back
        site = (frame.f_code, frame.f_lasti)
        try:
            result: _Array = self.exclusively(self._record, kind, operation, operands, into, site)
            return result
        except _Conflict as conflict:
            remedy: Callable[[], None] = conflict.tape.flush
        except _Unchecked as unchecked:
            remedy = partial(deferred.verify, unchecked.checks)
        remedy()
        return self.record(kind, operation, operands, into)

    def _record(
        self,
        kind: type[_Array],
        operation: Operation,
        operands: Sequence[Any],
        into: Any,
        site: Site,
    ) -> _Array:
        is_write = type(into) is kind
        key: tuple[Any, ...] = (operation, self._target(into) if is_write else into)
        for operand in operands:
            if type(operand) is not kind:
                key += (None, type(operand), None)
            elif (storage := operand._storage).known_to is self or self.adopt(operand):
                key += (storage.slot, operand._layout, operand._offset - storage.base)
            else:
                key += self._shared_input(operand)
        node = self.node.children.get(key) or self._grow(key)
        numbers: tuple[float, ...] = ()
        for place, convert in node.converters:
            numbers += convert(operands[place])

        if is_write:
            if self._dependencies and (checks := self._dependencies.blocking(node)):
                raise _Unchecked(checks)
            result: _Array = into
            result._storage.writer = self
        else:
            result = kind()
            result._storage = storage = self.results[node.position]
            result._layout = node.layout
            result._offset = 0
            storage.nbytes = node.layout.nbytes
        # No call comes between these three, so Ctrl-C cannot either.
        self.node = node
        self.numbers += numbers
        self.sites.append(site)
        if self._must_finish or (not node.is_early and self._should_cut(site, is_write)):
            self._flush()
        return result

    def _grow(self, key: tuple[Any, ...]) -> TrieNode:
        if self.node is _BLOCKED or len(self.sites) == _MAX_LENGTH:
            raise _Conflict(self)
        is_early = len(self.sites) + 1 < _CUT_AT_KNOWN_SITE and not self.runtime.is_eager
        return self.runtime.grow(self.node, key, is_early)

    def adopt(self, array: Handle) -> bool:
        """Make an array's storage an input of this tape, unless anything stands in the way."""
        storage, inputs = array._storage, self.inputs
        if (
            storage.known_to is storage.writer is None
            and storage.failure is None
            and not storage.exposures
            and storage.runtime is self.runtime
            and storage not in inputs
        ):
            slot, base = ~len(inputs), array._offset & -BASE_ALIGNMENT
            if storage.checks:
                self._inherit(storage, slot)
            # The calls above let other threads run.
            if storage.known_to is None:
                storage.known_to, storage.slot, storage.base = self, slot, base
                inputs[storage] = (slot, base)
                return True
        return False

    def _shared_input(self, array: Handle) -> tuple[int, Layout, int]:
        """How a key names an array that could not be adopted."""
        storage, inputs = array._storage, self.inputs
        if storage.exposures and storage.block is not None:
            allocation = storage.block.allocation
            claim(allocation)
            self._must_finish |= allocation.is_borrowed and may_change(storage.block)
            self._must_finish |= allocation.sharers is not None
        if storage not in inputs:
            storage.check_is_on(self.runtime)
            if (writer := storage.writer) is not None:
                raise _Conflict(writer)
            if storage.failure is not None:
                raise storage.failure.with_traceback(None)
            if storage.checks:
                self._inherit(storage, ~len(inputs))
            inputs[storage] = (~len(inputs), array._offset & -BASE_ALIGNMENT)
        slot, base = inputs[storage]
        return slot, array._layout, array._offset - base

    def _inherit(self, storage: Storage, slot: int) -> None:
        storage.checks = deferred.remaining(storage.checks)
        self._depend(slot, storage.checks)

    def _depend(self, slot: int, checks: frozenset[Check]) -> None:
        if checks:
            self._dependencies = self._dependencies or Dependencies()
            self._dependencies.add(slot, checks)

    def attach(self, storage: Storage, checks: frozenset[Check]) -> None:
        """Make a storage depend on checks. Call it through :meth:`exclusively`."""
        if storage in self.inputs:
            self._depend(self.inputs[storage][0], checks)
        if storage.writer is self and storage not in self.inputs and not self.is_stalled:
            # If this result is dropped, its storage is reused, and must not have the checks then.
            self._depend(storage.slot, checks)
        else:
            storage.checks = deferred.remaining(storage.checks | checks)

    def _target(self, array: Handle) -> tuple[int, Layout, int, int]:
        storage = array._storage
        if storage.writer is not self:
            for other in self.runtime.tapes:
                if other is not self and storage in other.inputs:
                    raise _Conflict(other)
        if storage.known_to is self or self.adopt(array):
            return storage.slot, array._layout, array._offset - storage.base, storage.nbytes
        return *self._shared_input(array), 0 if storage.exposures else storage.nbytes

    def goes_on(self, frame: FrameType) -> bool:
        """Whether the tape would not be cut after one more operation, which makes a new array."""
        return (
            len(self.sites) + 1 < _MAX_LENGTH
            and (frame.f_code, frame.f_lasti) not in self._cut_sites
            and not self.runtime.is_eager
        )

    def _should_cut(self, site: Site, is_write: bool) -> bool:
        if site in self._cut_sites or self.runtime.is_eager:
            return True
        if len(self.sites) < (_CUT_AT_WRITE if is_write else _MAX_LENGTH):
            return False
        if len(self._cut_sites) >= _MAX_CUT_SITES:
            self._cut_sites.clear()
        self._cut_sites.add(site)
        return True

    def flush(self) -> None:
        """Launch everything recorded. If this raises, the next flush goes on from there."""
        self.exclusively(self._flush)

    def _flush(self) -> None:
        run = self._run
        if run is None:
            if not (self.sites or self.inputs):
                self.node = self.runtime.root
                self.queue.flush()
                return
            run = self._new_run()
            self._run, self.node = run, _BLOCKED
        run.finish()
        for slot in run.executable.live:
            storage = run.storages[slot]
            self.results[slot] = Storage(self.runtime, 0, self, slot)
            storage.known_to = storage.writer = None
        for storage in self.inputs:
            if storage.known_to is self:
                storage.known_to = None
            if storage.writer is self:
                storage.writer = None
        must_finish = self._must_finish
        self._clear()
        if must_finish or self.runtime.is_eager:
            self.queue.finish()
        else:
            self.queue.flush()

    def _new_run(self) -> Run:
        executable = self.pending_plan()
        storages: list[Any] = self.results[: len(self.sites)]
        numbers = self.numbers[:]
        for _ in range(executable.scratch_slots):
            storages.append(Contents())
        # Both are indexed by slot, and the inputs' slots count down from the end.
        for storage, (_, base) in reversed(self.inputs.items()):
            storages.append(storage)
            numbers.append(base)
        if self._dependencies:
            self._dependencies.follow(self.node)
            for slot in (*executable.live, *range(-len(self.inputs), 0)):
                if checks := self._dependencies.of(slot):
                    storages[slot].checks = deferred.remaining(storages[slot].checks | checks)
        return Run(self.launcher, executable, storages, len(self.inputs), numbers, self.sites)

    @property
    def is_stalled(self) -> bool:
        """Whether a flush has begun and not ended."""
        return self._run is not None

    def pending_plan(self) -> Executable:
        """What a flush would run now. Call it through :meth:`exclusively`."""
        if self._run is not None:
            return self._run.executable
        plans, holders = self.node.plans, _holders(self.results, len(self.sites))
        executable = plans.get(holders)
        if executable is None:
            live = frozenset(n for n, count in enumerate(holders) if count > _HELD_BY_TAPE_ALONE)
            executable = plans[holders] = self.runtime.plan(self.node, live)
        return executable

    def transfer_queue(self, to_device: bool) -> Queue:
        if to_device not in self._transfer_queues:
            name = f"{self.queue.name} {'uploads' if to_device else 'downloads'}"
            self._transfer_queues.setdefault(to_device, Queue(self.runtime.device.context, name))
            self.runtime.pool.is_overlapping = True
        return self._transfer_queues[to_device]

    @property
    def transfer_queues(self) -> list[Queue]:
        return list(self._transfer_queues.values())

    def site(self, position: int) -> str:
        return describe(*self.sites[position])


class _Current(threading.local):
    """The tape that this thread records on."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.outer_tapes: list[Tape] = []


class Runtime:
    """The state of one device: its tapes, and the caches that they share."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.fp64 = device.capabilities.fp64
        self.is_eager = settings.eager()
        self.pool = pool_of(device)
        self.kernels = KernelCache(self.pool)
        self.target = target_of(device, self.kernels.is_checked)
        # For each file of routines that has a kernel with a lower group-size limit than `target`'s.
        self.routine_targets: dict[object, Target] = {}
        self.root = TrieNode()
        self._trie_weight = 0
        self._lock = threading.Lock()
        # Replaced, never changed, so that any thread may iterate it.
        self.tapes: tuple[Tape, ...] = ()
        # Until there is a second stream, this spares the lookup of the thread's own.
        self.only_tape: Tape | None = None
        self._idle_tapes: list[Tape] = []
        self.current = _Current(self.open_tape())
        self.pool.start_pending_work = self._start_pending_work

    def _start_pending_work(self) -> bool:
        pending = [tape for tape in self.tapes if tape.sites and not tape.is_stalled]
        for tape in pending:
            tape.flush()
        return bool(pending)

    def open_tape(self) -> Tape:
        """A tape that no stream has. One that a dropped stream left is taken as it is."""
        with self._lock:
            if self._idle_tapes:
                return self._idle_tapes.pop()
            tape = Tape(self, f"stream {len(self.tapes)}")
            self.tapes += (tape,)
            self.only_tape = tape if len(self.tapes) == 1 else None
            self.pool.is_overlapping |= self.only_tape is None
            return tape

    def close_tape(self, tape: Tape) -> None:
        # The collector may call this anywhere, so it takes no lock and launches nothing.
        self._idle_tapes.append(tape)

    def dtype(self, requested: Any) -> DType:
        """A dtype that the program asked for by name."""
        dtype = dtypes.canonical(requested)
        if self.fp64 or not dtypes.needs_fp64(dtype):
            return dtype
        narrow = dtypes.narrowed(dtype, fp64=False)
        if requested is float or requested is complex:
            return narrow
        raise TypeError(
            f"{self.device.name} has no double precision, so no {dtype}: use dtype={narrow}"
        )

    def grow(self, parent: TrieNode, key: tuple[Any, ...], is_early: bool) -> TrieNode:
        self._weigh(1)
        return trie.grow(parent, key, is_early, self.fp64)

    def plan(self, node: TrieNode, live: frozenset[int]) -> Executable:
        executable = node.plans.get(live)
        if executable is None:
            executable = node.plans[live] = Executable(node.instructions(), live, self.target)
            self._weigh(len(executable.steps))
        self._weigh(1)
        return executable

    def _weigh(self, added: int) -> None:
        self._trie_weight += added
        if self._trie_weight > MAX_TRIE_WEIGHT:
            # Tapes that are part of the way down keep their nodes until they are flushed.
            self.root, self._trie_weight = TrieNode(), 0
