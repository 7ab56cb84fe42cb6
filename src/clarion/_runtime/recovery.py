"""The Python half of a run: building kernels, tiling, and recovering from failures.

The first failure is raised, and the rest of the run waits for the next flush, by when the program
may have freed memory. A step that fails again marks its results as failed, and the steps that do
not need them go on. But an existing array is never given up for lack of memory.
"""

from __future__ import annotations

from typing import Any

from clarion._compiler.instructions import POSITION_SLOT, View
from clarion._compiler.plan import Step
from clarion._compiler.planner.expressions import Fused
from clarion._compiler.schedule import tiling
from clarion._core.callsite import describe
from clarion._core.errors import DeviceMemoryError, DriverError
from clarion._native import TILED, core
from clarion._runtime.executable import Executable
from clarion._runtime.launching import Launcher
from clarion._runtime.tiles import CANNOT_BE_TILED, Tiled

_FAILED = "failed"
_NO_WORK = Fused((), (), [])


class Run(core.Run):
    plan: Executable
    # The step that is being run in tiles, and its progress.
    _tiled: tuple[Step, Tiled] | None = None
    # For each pruned step's number, the work that is left without its stores to dropped arrays.
    _pruned: dict[int, Fused] | None = None

    @property
    def _launcher(self) -> Launcher:
        launcher: Any = self.tape.launcher
        return launcher  # type: ignore[no-any-return]

    def _build(self) -> None:
        """Build the plan's kernels. If one needs smaller work-groups, plan again for that size."""
        cache = self._launcher.kernels
        while (old := self.plan).kernels is None:
            launches = [step.launch for step in old.steps]
            kernels = cache.get([launch.source for launch in launches])
            if (limit := cache.exceeded_limit(launches, kernels)) is None:
                old.kernels = kernels
            else:
                self.change_plan(Executable(self.tape, old.target.within(limit)))

    def _heat(self) -> None:
        """Count a run of the plan towards building its bundles."""
        runtime: Any = self.tape.runtime
        runtime.bundles.offer(self.plan)

    def _give_up_bundles(self, error: Exception) -> None:
        if not isinstance(error, DriverError):
            raise error
        self.plan.bundles = {}

    def _recover(self, error: Exception) -> bool:
        """Handle a step's failure. Return whether the run can go on at once."""
        self.settle()
        if self.has_failed or not isinstance(error, DriverError):
            return False
        if isinstance(error, DeviceMemoryError) and self._prune():
            return True
        self.has_failed = True
        for step in self.plan.steps[len(self.receipts) :][:1]:
            self._blame(error, step)
        return False

    def _work(self, step: Step) -> Fused | None:
        return step.work and tiling.evaluated(step.work, self.tape.arguments.snapshot())

    def _prune(self) -> bool:
        """Drop the work on arrays that nothing holds. Return whether memory was freed."""
        storages, steps, done = self.storages, self.plan.steps, len(self.receipts)
        # The slot of an entry that is a write has no storage.
        first = -len(self.tape.inputs)
        slots = [slot for slot in range(first, first + len(storages)) if storages[slot] is not None]
        needed = {slot for slot in slots if self._is_held(slot)}
        pruned = self._pruned = self._pruned or {}
        self.is_irregular = True
        for number in reversed(range(done, len(steps))):
            step, swapped = steps[number], steps[number].swap or ()
            if needed.isdisjoint((*step.launch.writes, *swapped)):
                pruned[number] = _NO_WORK
                continue
            is_whole = step.work is step.launch.work and not (swapped or step.is_second_stage)
            has_begun = self._tiled and self._tiled[0] is step and self._tiled[1].has_begun
            whole = self._work(step) if is_whole and not has_begun else None
            stores = (
                [x for x in pruned.get(number, whole).stores if x[0].slot in needed]
                if whole
                else []
            )
            if whole and len(stores) < len(whole.stores):
                pruned[number] = work = whole._replace(stores=stores)
                needed.update(view.slot for views in tiling.views_of(work) for view in views)
            else:
                needed.update(step.slots, swapped)
        if done in pruned and self._tiled:
            tiled = self._tiled[1]
            self._tiled = self._tiled if tiled.has_begun and pruned[done].stores else None
        dropped = [x for x in slots if x not in needed and storages[x].block is not None]
        for slot in dropped:
            storages[slot].block = None
        return bool(dropped)

    def _is_held(self, slot: int) -> bool:
        """Whether the program, or another stream's pending work, can still see a storage."""
        storage = self.storages[slot]
        return storage.holders > 0 or storage.exposures > 0 or storage.readers > 1

    def _retry_the_rest(self) -> None:
        self._prune()
        for step in self.plan.steps[len(self.receipts) :]:
            self._retry(step)

    def _retry(self, step: Step) -> None:
        failures = [self.storages[slot].failure for slot in step.slots]
        failure = next((each for each in failures if each is not None), None)
        if failure is None:
            try:
                self.launch(step, self._launcher.kernels.one(step.launch.source))
                return
            except DriverError as error:
                self._blame(error, step)
                if isinstance(error, DeviceMemoryError) and self._would_lose_an_array(step):
                    error.add_note(
                        "It updates an array that the program holds, so it and the rest of its "
                        "stream stay pending until there is room or that array is dropped."
                    )
                    raise
                failure = error.with_traceback(None)
        for slot in step.launch.writes:
            self.storages[slot].failure = failure
        self._tiled = None
        self.receipts.append(_FAILED)
        self.settle()

    def _would_lose_an_array(self, step: Step) -> bool:
        """Whether giving up a step would lose an array from before this tape that is still held."""
        lost = set(step.launch.writes)
        for later in self.plan.steps[len(self.receipts) :]:
            if not lost.isdisjoint(later.slots):
                lost.update(later.launch.writes, later.swap or ())
        return any(slot < 0 and self._is_held(slot) for slot in lost)

    def _needs_tiles(self, step: Step) -> bool:
        is_pruned = len(self.receipts) in (self._pruned or ())
        return is_pruned or (self._tiled is not None and self._tiled[0] is step)

    def _in_tiles(self, step: Step, shortage: MemoryError | None) -> None:
        """Run a step in tiles. For a two-stage reduction, the first stage does the work of both."""
        work = (self._pruned or {}).get(len(self.receipts)) or self._work(step)
        if work is None:
            assert shortage is not None, "a primitive is never given the caller's own memory"
            shortage.add_note(CANNOT_BE_TILED)
            raise shortage
        if work.stores:
            if self._tiled is None or self._tiled[0] is not step:
                self.is_irregular = True
                self._tiled = (step, self._tile(step, work))
            self._tiled[1].finish()
        self.receipts.append(TILED)
        self._tiled, self.is_irregular = None, bool(self._pruned)

    def _tile(self, step: Step, work: Fused) -> Tiled:
        places: dict[int, int] = {}
        arguments, site = self.tape.arguments, self.tape.site(step.position)

        def absolute(view: View) -> View:
            if view.slot == POSITION_SLOT:
                return view
            base = arguments.base(self.plan.addressed_like.get(view.slot, view.slot))
            place = places.setdefault(view.slot, len(places))
            return view._replace(slot=place, offset=view.offset + base)

        work = tiling.moved(work, work.shape, absolute, absolute)
        blocks: list[Any] = [self.storages[slot].block for slot in places]
        return Tiled(self._launcher, self.plan.target, work, blocks, arguments, site)

    def _blame(self, error: Exception, step: Step) -> None:
        error.add_note(f"The operation was called at {describe(*self.tape.site(step.position))}")
