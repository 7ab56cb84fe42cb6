"""The Python halves of a tape and of a device's runtime, which has a tape for each stream.

``_native/tape.pxi`` records and flushes. It calls the methods here for rare cases.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from clarion._compiler.instructions import Target
from clarion._compiler.operations import Operation
from clarion._compiler.schedule.launches import Launch
from clarion._core import dtypes, settings
from clarion._core.callsite import describe
from clarion._core.dtypes import DType
from clarion._core.errors import DriverError, HostCallError, MemoryUseError
from clarion._core.layout import Layout
from clarion._native import Interpreter, Loop, Obstacle, core
from clarion._runtime import deferred, interpreters
from clarion._runtime.bundling import Bundles
from clarion._runtime.deferred import Check, Dependencies
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.executable import Executable
from clarion._runtime.kernels import KernelCache, target_of
from clarion._runtime.launching import Launcher
from clarion._runtime.loops import loop_of
from clarion._runtime.memory.buffer import may_change
from clarion._runtime.memory.clients import asking
from clarion._runtime.memory.mapping import claim
from clarion._runtime.memory.pool import pool_of
from clarion._runtime.recovery import Run

MAX_PLAN_WEIGHT = 1 << 14
"""The most operations and steps that cached plans may have. Past it, all plans are dropped.

Each takes a few kilobytes.
"""


if TYPE_CHECKING:
    # The native classes, with their attributes typed as this module's subclasses.
    class Storage(core.Storage):
        runtime: Runtime
        writer: Tape | None

    class Handle(core.Handle):
        _storage: Storage

else:
    Storage, Handle = core.Storage, core.Handle


class _Handling(threading.local):
    REFUSAL = "a handler cannot use Clarion, since the device is waiting for it: use NumPy there"
    is_handling = False


handling = _Handling()
"""Whether this thread is running a handler for a kernel's call to the host."""


class Tape(core.Tape):
    runtime: Runtime
    queue: Queue
    launcher: Launcher
    dependencies: Dependencies | None

    def __init__(self, runtime: Runtime, name: str) -> None:
        queue = Queue(runtime.device._connect().context, name)
        # A CPU's driver makes an event for each command anyway.
        queue.shares_events = runtime.target.schedule == "gpu"
        super().__init__(runtime, Launcher(runtime.pool, queue, runtime.kernels), Run)
        # The queues for transfers that do not block, keyed by whether they upload.
        self._transfer_queues: dict[bool, Queue] = {}
        # Its operations' checks that are unread, or that have failed and were never raised.
        self.checks: dict[Check, None] = {}
        # Weak references to its latest masks, whose selections may be unresolved.
        self.masks: list[Callable[[], Any]] = []

    def resolve_selections(self, all_but: int = 0) -> None:
        """Resolve selections, oldest first, until at most ``all_but`` masks have any pending."""
        while len(masks := [x for x in self.masks if (y := x()) and y.is_pending]) > all_but:
            self.masks = masks[1:]
            unraised = [check for check in list(self.checks) if not check.was_raised]
            try:
                masks[0]().resolve()
            except Exception:
                # Leave the error for the selection's own uses, which will meet it again.
                for check in unraised:
                    check.was_raised = False
        self.masks = masks

    def _before_waiting(self, holds_lock: bool) -> None:
        if asking.is_asking:
            raise MemoryUseError(
                "a memory client may drop arrays while it is asked for memory, but this "
                "one used them, which would have to wait for the work that needs the memory"
            )
        if handling.is_handling:
            raise HostCallError(handling.REFUSAL)
        if holds_lock:
            raise RuntimeError(
                "a signal handler or finalizer used arrays in the middle of another "
                "operation on their stream: set a flag there, and use them afterwards"
            )

    # Inputs

    def _admit(self, storage: Storage, slot: int, is_new: bool) -> None:
        """Prepare a storage for use as an input.

        It is called at each use of an exposed storage, and at the first use of one that has checks,
        has failed or is on another device.
        """
        if storage.exposures and storage.block is not None:
            allocation = storage.block.allocation
            claim(allocation)
            self.must_finish |= allocation.is_borrowed and may_change(storage.block)
            self.must_finish |= allocation.sharers is not None
        if is_new:
            storage.check_is_on(self.runtime)
            if storage.writer is not None:
                raise Obstacle(storage.writer.flush)
            if storage.failure is not None:
                raise storage.failure.with_traceback(None)
            storage.checks = deferred.remaining(storage.checks)
            self._depend(slot, storage.checks)

    def _admit_lent(self, loans: Any, layout: Layout | None, offset: int) -> None:
        """Before each use of a lent storage, upload what libraries have written to it."""
        if loans.is_ahead(layout, offset):
            raise Obstacle(partial(loans.write_back, layout, offset))

    def _make_way(self, storage: Storage) -> None:
        """Before a write, flush the other streams that have pending reads of the storage."""
        for other in self.runtime.tapes:
            if other is not self and other.slot_of_input(storage):
                raise Obstacle(other.flush)

    # Errors found on the device

    def _depend(self, slot: int, checks: frozenset[Check]) -> None:
        if checks:
            self.dependencies = self.dependencies or Dependencies()
            self.dependencies.follow(self)
            self.dependencies.add(slot, checks)

    def attach(self, storage: Storage, checks: frozenset[Check]) -> None:
        """Make a storage depend on checks. Call it through :meth:`exclusively`."""
        if (slot := self._slot_of(storage)) is not None:
            self._depend(slot, checks)
        storage.checks = deferred.remaining(storage.checks | checks)

    def checks_of(self, storage: Storage) -> frozenset[Check]:
        """Return all the checks that a storage depends on. Call it through :meth:`exclusively`."""
        if self.dependencies is None or (slot := self._slot_of(storage)) is None:
            return storage.checks
        self.dependencies.follow(self)
        return storage.checks | self.dependencies.of(slot)

    def _slot_of(self, storage: Storage) -> int | None:
        return self.slot_of_input(storage) or (storage.slot if storage.writer is self else None)

    def _check_write(self, slot: int, operands: Sequence[int]) -> None:
        assert self.dependencies is not None
        self.dependencies.follow(self)
        if checks := self.dependencies.blocking(slot, operands):
            raise Obstacle(partial(deferred.verify, checks))

    def _pass_on_checks(self) -> None:
        assert self.dependencies is not None
        self.dependencies.follow(self)
        for slot in (*self.live_slots(), *range(-len(self.inputs), 0)):
            if checks := self.dependencies.of(slot):
                storage = self.storage(slot)
                storage.checks = deferred.remaining(storage.checks | checks)

    # Flushing

    def _plan(self) -> Executable:
        executable = Executable(self, self.runtime.target)
        self.runtime.count_plan(self.length + len(executable.steps))
        return executable

    def _interpreter_launch(self, interpreter: Interpreter) -> Launch:
        return interpreters.launch_of(interpreter)

    def _blame(self, error: Exception) -> bool:
        """Return whether the interpreter failed in the driver. If so, note the user's line."""
        if isinstance(error, DriverError) and self.length:
            error.add_note(f"The operation was called at {self.describe_site(self.length - 1)}")
        return isinstance(error, DriverError)

    def describe_site(self, position: int) -> str:
        return describe(*self.site(position))

    def transfer_queue(self, to_device: bool) -> Queue:
        if to_device not in self._transfer_queues:
            name = f"{self.queue.name} {'uploads' if to_device else 'downloads'}"
            self._transfer_queues.setdefault(to_device, Queue(self.runtime.device.context, name))
            self.runtime.pool.is_overlapping = True
        return self._transfer_queues[to_device]

    @property
    def transfer_queues(self) -> list[Queue]:
        return list(self._transfer_queues.values())


class _Current(threading.local):
    """The tape that this thread records on."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.outer_tapes: list[Tape] = []


class Runtime(core.Runtime):
    """The state of one device: its tapes, and the caches that they share."""

    tapes: tuple[Tape, ...]

    def __init__(self, device: Device) -> None:
        self.device = device
        self.fp64 = device.capabilities.fp64
        self.is_eager = settings.eager()
        # `import clarion` ignores a bad value, so that it is reported here with the other settings.
        settings.placement()
        self.pool = pool_of(device)
        self.kernels = KernelCache(self.pool)
        self.bundles = Bundles(self.kernels)
        self.target = target_of(device, self.kernels.is_checked)
        # A smaller target for each file of primitives whose kernels need smaller work-groups.
        self.primitive_targets: dict[object, Target] = {}
        # The sanitizer turns the interpreter off, since a finding must name the kernel at fault.
        if settings.interpret() and not self.kernels.is_checked:
            self.tariff = interpreters.tariff_for(self.target)
        self._interpreters = interpreters.Interpreters(self.kernels, self.fp64)
        self.plans_made = self._plan_weight = 0
        self._lock = threading.Lock()
        self._idle_tapes: list[Tape] = []
        self.current = _Current(self.open_tape())
        self.pool.start_pending_work = self._start_pending_work

    def _start_pending_work(self) -> bool:
        pending = [tape for tape in self.tapes if tape.length and not tape.is_stalled]
        for tape in pending:
            tape.flush()
        return bool(pending)

    def open_tape(self) -> Tape:
        """Return a tape for a new stream. A dropped stream's tape is reused as it is."""
        with self._lock:
            if self._idle_tapes:
                return self._idle_tapes.pop()
            tape = Tape(self, f"stream {len(self.tapes)}")
            self.tapes += (tape,)
            self.only_tape = tape if len(self.tapes) == 1 else None
            self.pool.is_overlapping |= self.only_tape is None
            return tape

    def close_tape(self, tape: Tape) -> None:
        # The garbage collector may call this anywhere, so it takes no lock and launches nothing.
        self._idle_tapes.append(tape)

    def dtype(self, requested: Any) -> DType:
        """Return the dtype that the program asked for, or raise if the device lacks it.

        Without double precision, Python's ``float`` and ``complex`` mean single precision.
        """
        dtype = dtypes.canonical(requested)
        if self.fp64 or not dtypes.needs_fp64(dtype):
            return dtype
        narrow = dtypes.narrowed(dtype, fp64=False)
        if requested is float or requested is complex:
            return narrow
        raise TypeError(
            f"{self.device.name} has no double precision, so no {dtype}: use dtype={narrow}"
        )

    def _loop(
        self, operation: Operation, types: Sequence[DType | type], out: DType | None, writes: bool
    ) -> Loop:
        return loop_of(operation, types, out, writes, self.fp64)

    def _interpreter_for(self, cases: Collection[int]) -> Interpreter:
        self.interpreter = found = self._interpreters.find(cases, self.target)
        return found

    def count_plan(self, weight: int) -> None:
        self.plans_made += 1
        self._plan_weight += weight
        if self._plan_weight > MAX_PLAN_WEIGHT:
            self.plans, self._plan_weight = {}, 0
