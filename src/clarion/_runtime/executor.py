"""Runs a plan, step by step, so that a failure or Ctrl-C loses nothing that could be kept."""

from __future__ import annotations

from collections.abc import Sequence
from sys import getrefcount
from typing import Any

from clarion._compiler.bundles import Bundle
from clarion._compiler.instructions import POSITION_SLOT, View
from clarion._compiler.plan import Step
from clarion._compiler.planner.expressions import Fused
from clarion._compiler.schedule import tiling
from clarion._core.callsite import Site, describe
from clarion._core.errors import DeviceMemoryError, DriverError
from clarion._runtime import bundling
from clarion._runtime.driver.programs import CompiledKernel
from clarion._runtime.executable import Executable
from clarion._runtime.launching import Launcher
from clarion._runtime.memory.blocks import Block
from clarion._runtime.tiles import Tiled

_TILED, _FAILED, _NEEDLESS = "tiled", "failed", "needless"
# The references of a run, its tape and getrefcount itself. The planner's own storages have fewer.
_HELD_BY_RUN = 3


class Contents:
    """What a run knows of a storage. It has no block while it is pending, or if it is empty."""

    __slots__ = ("block", "exposures", "failure")

    def __init__(self) -> None:
        self.block: Block | None = None
        # Why its value could not be computed.
        self.failure: Exception | None = None
        # While others can reach its block, that is never swapped, and each use is checked.
        self.exposures = 0


class Run:
    """One flush. A step runs at most once, because a store cannot be repeated.

    The first failure is raised, and the rest of the run waits for the next flush: by then the
    program may have freed memory. A step that fails then marks its results as failed, and the
    steps that do not need them go on. But no existing array is given up for want of memory.
    """

    __slots__ = (
        "_alike",
        "_bundled",
        "_exchange",
        "_has_failed",
        "_inputs",
        "_launcher",
        "_numbers",
        "_pruned",
        "_receipts",
        "_sites",
        "_tiled",
        "executable",
        "storages",
    )

    def __init__(
        self,
        launcher: Launcher,
        executable: Executable,
        storages: list[Any],
        inputs: int,
        numbers: list[float],
        sites: list[Site],
    ) -> None:
        """``storages`` and ``numbers`` end with the storages and bases of so many ``inputs``."""
        self._launcher, self._inputs, self._sites = launcher, inputs, sites
        self.executable = executable
        self.storages = storages
        self._numbers = numbers
        # One for each step that is behind us: its event, or else why it has none.
        self._receipts: list[Any] = []
        self._has_failed = False
        # The first step and the end of the latest bundle, which leaves one receipt for all.
        self._bundled = (0, 0)
        # The latest swap, and until it is made, what its two slots get.
        self._exchange: tuple[Any, ...] = (None,)
        # The pairs of slots whose blocks differ only in the elements that their swaps write.
        self._alike: tuple[tuple[int, int], ...] = ()
        # A step that is being run in tiles.
        self._tiled: tuple[Step, Tiled] | None = None
        # By a step's number: what is left of its work, once arrays that it writes are dropped.
        self._pruned: dict[int, Fused] = {}

    def finish(self) -> None:
        executable, receipts = self.executable, self._receipts
        steps, kernels = executable.steps, executable.kernels
        if self._bundled[1]:
            self._settle_bundle()
        if receipts:
            self._settle(steps[len(receipts) - 1])
        if self._has_failed:
            self._prune()
            for step in steps[len(receipts) :]:
                self._retry(step)
            return
        try:
            if kernels is None:
                kernels = self._build()
                executable, steps = self.executable, self.executable.steps
            if executable.bundles is None:
                bundling.note_run(executable, self._numbers, self._launcher.kernels)
            bundles = {} if self._pruned else executable.bundles or {}
            while (done := len(receipts)) < len(steps):
                if done not in bundles or not self._launch_bundle(*bundles[done]):
                    self._launch(steps[done], kernels[done])
        except DriverError as error:
            if not (isinstance(error, DeviceMemoryError) and self._prune()):
                self._has_failed = True
                self._blame(error, steps[min(len(receipts), len(steps) - 1)])
                raise
        else:
            return
        self.finish()

    def _build(self) -> Sequence[CompiledKernel]:
        """Build the plan's kernels. If one needs smaller groups, change to a plan with those."""
        cache = self._launcher.kernels
        while (old := self.executable).kernels is None:
            if old.narrower is None:
                launches = [step.launch for step in old.steps]
                kernels = cache.get([launch.source for launch in launches])
                if (limit := cache.exceeded_limit(launches, kernels)) is None:
                    old.kernels = kernels
                    break
                old.narrower = Executable(old.instructions, old.live, old.target.within(limit))
            results, storages = len(old.instructions), self.storages[:]
            scratch = [Contents() for _ in range(old.narrower.scratch_slots)]
            storages[results : results + old.scratch_slots] = scratch
            self.executable, self.storages = old.narrower, storages
        return old.kernels

    def _prune(self) -> bool:
        """Give up the work on arrays that the program has dropped. Return if that freed memory."""
        storages, steps, done = self.storages, self.executable.steps, len(self._receipts)
        slots = range(-self._inputs, len(storages) - self._inputs)
        needed = {slot for slot in slots if self._is_held(slot)}
        for number in reversed(range(done, len(steps))):
            step = steps[number]
            work, swapped = self._pruned.get(number, step.work), step.swap or ()
            if needed.isdisjoint((*step.launch.writes, *swapped)):
                self._pruned[number] = work._replace(stores=[])
                continue
            stores = [store for store in work.stores if store[0].slot in needed]
            is_whole = step.work is step.launch.work and not (swapped or step.is_second_stage)
            has_begun = self._tiled and self._tiled[0] is step and self._tiled[1].has_begun
            if is_whole and not has_begun and len(stores) < len(step.work.stores):
                self._pruned[number] = work = work._replace(stores=stores)
                needed.update(view.slot for views in tiling.views_of(work) for view in views)
            else:
                needed.update(step.slots, swapped)
        if done in self._pruned and self._tiled:
            tiled = self._tiled[1]
            self._tiled = self._tiled if tiled.has_begun and self._pruned[done].stores else None
        dropped = [x for x in slots if x not in needed and storages[x].block is not None]
        for slot in dropped:
            storages[slot].block = None
        return bool(dropped)

    def _is_held(self, slot: int) -> bool:
        """Whether the program can still see a storage's memory."""
        return getrefcount(self.storages[slot]) > _HELD_BY_RUN or self.storages[slot].exposures > 0

    def _launch_bundle(self, bundle: Bundle, kernel: CompiledKernel) -> bool:
        """Return False if its steps must go one by one."""
        storages, launch, receipts = self.storages, bundle.launch, self._receipts
        if self._tiled is not None or (receipts and receipts[-1] is _TILED):
            return False
        for step in bundle.steps:
            site = self._sites[step.position]
            self._allocate(step, site)
        allocations = [storages[slot].block.allocation for slot in launch.slots]
        self._bundled = (len(receipts), len(receipts) + len(bundle.steps))
        try:
            self._launcher.launch(launch, kernel, allocations, self._numbers, receipts, site)
        except DriverError:
            self.executable.bundles = {}
        return self._settle_bundle()

    def _settle_bundle(self) -> bool:
        """Return whether it was launched. Like :meth:`_settle`, this may be repeated."""
        receipts, (first, stop) = self._receipts, self._bundled
        if is_launched := first < len(receipts) <= stop:
            receipts += receipts[-1:] * (stop - len(receipts))
            for step in self.executable.steps[first:stop]:
                if step.release or step.swap:
                    self._settle(step)
        self._bundled = (0, 0)
        return is_launched

    def _retry(self, step: Step) -> None:
        failures = [self.storages[slot].failure for slot in step.slots]
        failure = next((each for each in failures if each is not None), None)
        if failure is None:
            try:
                self._launch(step, self._launcher.kernels.one(step.launch.source))
                return
            except DriverError as error:
                self._blame(error, step)
                if isinstance(error, DeviceMemoryError) and self._would_spoil_an_array(step):
                    error.add_note(
                        "It updates an array that the program holds, so it and the rest of its "
                        "stream stay pending until there is room or that array is dropped."
                    )
                    raise
                failure = error.with_traceback(None)
        for slot in step.launch.writes:
            self.storages[slot].failure = failure
        self._tiled = None
        self._receipts.append(_FAILED)
        self._settle(step)

    def _would_spoil_an_array(self, step: Step) -> bool:
        """Whether giving up a step would lose an array from before this tape that is still held."""
        spoilt = set(step.launch.writes)
        for later in self.executable.steps[len(self._receipts) :]:
            if not spoilt.isdisjoint(later.slots):
                spoilt.update(later.launch.writes, later.swap or ())
        return any(slot < 0 and self._is_held(slot) for slot in spoilt)

    def _allocate(self, step: Step, site: Site) -> None:
        storages, launcher = self.storages, self._launcher
        for slot, nbytes in step.allocate:
            if storages[slot].block is None:
                storages[slot].block = launcher.pool.block(nbytes, site, writer=launcher.queue)

    def _launch(self, step: Step, kernel: CompiledKernel) -> None:
        storages, launch, receipts = self.storages, step.launch, self._receipts
        site = self._sites[step.position]
        self._allocate(step, site)
        if self._pruned and len(receipts) in self._pruned:
            self._in_tiles(step)
        elif step.is_second_stage and receipts[-1] is _TILED:
            receipts.append(_TILED)
        elif step.swap is not None and step.swap in self._alike:
            receipts.append(_NEEDLESS)
        elif self._tiled is not None and self._tiled[0] is step:
            self._in_tiles(step)
        else:
            allocations = []
            for slot in launch.slots:
                allocations.append(storages[slot].block.allocation)
            try:
                fits = self._launcher.launch(
                    launch, kernel, allocations, self._numbers, receipts, site
                )
            except DeviceMemoryError:
                fits = False
            if not fits:
                self._in_tiles(step)
        if step.release or step.swap:
            self._settle(step)

    def _in_tiles(self, step: Step) -> None:
        """The first of two stages does the work of both."""
        if (work := self._pruned.get(len(self._receipts), step.work)).stores:
            if self._tiled is None or self._tiled[0] is not step:
                self._tiled = (step, self._tile(step, work))
            self._tiled[1].finish()
        self._receipts.append(_TILED)
        self._tiled = None

    def _tile(self, step: Step, work: Fused) -> Tiled:
        places: dict[int, int] = {}

        def absolute(view: View) -> View:
            if view.slot == POSITION_SLOT:
                return view
            base = self._numbers[min(self.executable.addressed_like.get(view.slot, view.slot), 0)]
            place = places.setdefault(view.slot, len(places))
            return view._replace(slot=place, offset=view.offset + int(base))

        work = tiling.moved(work, work.shape, absolute, absolute)
        blocks = [self.storages[slot].block for slot in places]
        target, site = self.executable.target, self._sites[step.position]
        return Tiled(self._launcher, target, work, blocks, self._numbers, site)

    def _settle(self, step: Step) -> None:
        """What follows a launch. It may be repeated, in case it was interrupted."""
        storages = self.storages
        if step.swap is not None and self._receipts[-1] is not _TILED:
            target, replacement = storages[step.swap[0]], storages[step.swap[1]]
            if self._exchange[0] is not step:
                self._exchange = (step, replacement.block, target.block, replacement.failure)
            if self._exchange[1:]:
                _, target.block, replacement.block, target.failure = self._exchange
                self._alike += (step.swap,) * (step.swap not in self._alike)
                self._exchange = (step,)
        for slot in step.release:
            storages[slot].block = storages[slot].failure = None

    def _blame(self, error: Exception, step: Step) -> None:
        error.add_note(f"The operation was called at {describe(*self._sites[step.position])}")
