"""Runs a plan, step by step, so that a failure or Ctrl-C loses nothing that could be kept."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from clarion._compiler.plan import Plan, Step
from clarion._core.errors import DeviceMemoryError, DriverError
from clarion._driver.programs import Kernel

if TYPE_CHECKING:
    from clarion._engine.tape import Tape


class Executable:
    """A plan for one set of live results, and the kernel of each step once all are built."""

    __slots__ = ("kernels", "live", "scratch_slots", "steps")

    def __init__(self, plan: Plan, live: Collection[int]) -> None:
        self.steps = plan.steps
        self.scratch_slots = plan.scratch_slots
        self.live = tuple(live)
        self.kernels: Sequence[Kernel] | None = None


class Run:
    """One flush. A step runs at most once, because a store cannot be repeated.

    The first failure is raised, and the rest of the run waits for the next flush: by then the
    program may have freed memory. A step that fails then marks its results as failed, and the
    steps that do not need them go on.
    """

    __slots__ = ("_has_failed", "_numbers", "_receipts", "_tape", "executable", "storages")

    def __init__(
        self, tape: Tape, executable: Executable, storages: list[Any], numbers: list[float]
    ) -> None:
        self._tape = tape
        self.executable = executable
        self.storages = storages
        self._numbers = numbers
        # One for each step that is behind us.
        self._receipts: list[Any] = []
        self._has_failed = False

    def finish(self) -> None:
        executable, receipts = self.executable, self._receipts
        steps, done = executable.steps, len(receipts)
        if done:
            self._settle(steps[done - 1])
        if self._has_failed:
            for step in steps[done:]:
                self._retry(step)
            return
        try:
            if executable.kernels is None:
                sources = [step.launch.source for step in steps]
                executable.kernels = self._tape.runtime.kernels(sources)
            for step in steps[done:]:
                self._launch(step, executable.kernels[done])
                done += 1
        except DriverError as error:
            self._has_failed = True
            self._blame(error, steps[done])
            raise

    def _retry(self, step: Step) -> None:
        failures = [self.storages[slot].failure for slot in step.launch.slots]
        failure = next((each for each in failures if each is not None), None)
        if failure is None:
            try:
                self._launch(step, *self._tape.runtime.kernels([step.launch.source]))
                return
            except DriverError as error:
                self._blame(error, step)
                failure = error.with_traceback(None)
        for slot in step.launch.writes:
            self.storages[slot].failure = failure
        self._receipts.append(None)
        self._settle(step)

    def _launch(self, step: Step, kernel: Kernel) -> None:
        storages, launch = self.storages, step.launch
        pool, queue = self._tape.runtime.pool, self._tape.queue
        for slot, nbytes in step.allocate:
            if storages[slot].block is None:
                storages[slot].block = pool.allocate(nbytes, queue)
        buffers, arguments = [], []
        for slot in launch.slots:
            buffer = storages[slot].block.buffer
            buffers.append(buffer)
            arguments.append(buffer.handle)
        if launch.counters:
            arguments.append(queue.zeros(launch.counters).handle)
        arguments.append(launch.pack(self._numbers))
        reads, writes = buffers[: launch.read_only], buffers[launch.read_only :]
        try:
            queue.launch(kernel, launch.sizes, arguments, reads, writes, self._receipts)
        except DeviceMemoryError:
            pool.recover(queue)
            queue.launch(kernel, launch.sizes, arguments, reads, writes, self._receipts)
        if step.release:
            self._settle(step)

    def _settle(self, step: Step) -> None:
        """What follows a launch. It may be repeated, in case it was interrupted."""
        storages = self.storages
        if step.swap is not None:
            target, replacement = storages[step.swap[0]], storages[step.swap[1]]
            if replacement.block is not None or replacement.failure is not None:
                target.block, target.failure = replacement.block, replacement.failure
        for slot in step.release:
            storages[slot].block = storages[slot].failure = None

    def _blame(self, error: Exception, step: Step) -> None:
        error.add_note(f"The operation was called at {self._tape.site(step.position)}")
