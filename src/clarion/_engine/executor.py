"""Runs a plan, step by step, so that a failure or Ctrl-C loses nothing that could be kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from clarion._compiler.plan import Plan, Step
from clarion._core.errors import DriverError
from clarion._driver.programs import Kernel
from clarion._engine.storage import Storage

if TYPE_CHECKING:
    from clarion._engine.tape import Tape


class Executable:
    """A plan, and the kernel of each step once all are built."""

    def __init__(self, plan: Plan) -> None:
        self.steps = plan.steps
        self.scratch: list[Storage | None] = [None] * plan.scratch_slots
        self.kernels: Sequence[Kernel] | None = None


class Run:
    """One flush. A step runs at most once, because a store cannot be repeated.

    The first failure is raised, and the rest of the run waits for the next flush: by then the
    program may have freed memory. A step that fails then marks its results as failed, and the
    steps that do not need them go on.
    """

    __slots__ = ("_has_failed", "_numbers", "_receipts", "_tape", "executable", "storages")

    def __init__(
        self,
        tape: Tape,
        executable: Executable,
        results: list[Storage | None],
        numbers: list[float],
    ) -> None:
        self._tape = tape
        self.executable = executable
        # Both are indexed by slot, so the inputs, whose slots count down, come last.
        self.storages: list[Any] = [*results, *executable.scratch, *reversed(tape.inputs)]
        self._numbers = numbers
        self._receipts: list[Any] = []
        self._has_failed = False

    def finish(self) -> None:
        executable, receipts, runtime = self.executable, self._receipts, self._tape.runtime
        steps = executable.steps
        if receipts:
            self._settle(steps[len(receipts) - 1])
        if self._has_failed:
            for step in steps[len(receipts) :]:
                self._retry(step)
            return
        try:
            if executable.kernels is None:
                executable.kernels = runtime.kernels([step.launch.source for step in steps])
            for number in range(len(receipts), len(steps)):
                self._launch(steps[number], executable.kernels[number])
        except DriverError as error:
            self._has_failed = True
            self._blame(error, steps[len(receipts)])
            raise

    def _retry(self, step: Step) -> None:
        used = filter(None, (self.storages[slot] for slot in step.launch.slots))
        failure = next((each.failure for each in used if each.failure is not None), None)
        if failure is None:
            try:
                return self._launch(step, *self._tape.runtime.kernels([step.launch.source]))
            except DriverError as error:
                self._blame(error, step)
                failure = error.with_traceback(None)
        for slot in step.launch.writes:
            self.storages[slot] = self.storages[slot] or Storage(self._tape.runtime, 0)
            self.storages[slot].failure = failure
        self._receipts.append(None)
        return self._settle(step)

    def _launch(self, step: Step, kernel: Kernel) -> None:
        storages, numbers, launch = self.storages, self._numbers, step.launch
        runtime, queue = self._tape.runtime, self._tape.queue
        for slot, nbytes in step.allocate:
            storage = storages[slot]
            if storage is None:
                storage = storages[slot] = Storage(runtime, nbytes)
            if storage.block is None:
                storage.block = runtime.pool.allocate(nbytes, queue)
        arguments = [storages[slot].block.buffer.handle for slot in launch.slots]
        arguments.append(
            launch.constants + launch.packing.pack(*[numbers[p] for p in launch.places])
        )
        reads = [storages[slot].block.buffer for slot in launch.reads]
        writes = [storages[slot].block.buffer for slot in launch.writes]
        sizes = (launch.groups * launch.group_size,), (launch.group_size,)
        runtime.pool.retrying(
            queue, queue.launch, kernel, sizes, arguments, reads, writes, self._receipts
        )
        self._settle(step)

    def _settle(self, step: Step) -> None:
        """What follows a launch. It may be repeated, in case it was interrupted."""
        storages = self.storages
        if step.swap is not None and (replacement := storages[step.swap[1]]) is not None:
            target = storages[step.swap[0]]
            if target is not None:
                target.block, target.failure = replacement.block, replacement.failure
        for slot in step.release:
            storages[slot] = None

    def _blame(self, error: Exception, step: Step) -> None:
        error.add_note(f"The operation was called at {self._tape.site(step.position)}")
