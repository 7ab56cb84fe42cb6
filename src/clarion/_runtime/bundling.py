"""Deciding when a plan gets bundles, which are kernels that run several of its steps in one launch.

Bundles only save time, so they are compiled in the background and nothing waits for them.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from clarion._compiler import bundles
from clarion._compiler.bundles import Geometry
from clarion._compiler.plan import Step
from clarion._compiler.planner.expressions import Fused
from clarion._compiler.schedule.kernel import KernelSource
from clarion._compiler.schedule.launches import Launch
from clarion._core.activity import Background, Batch, Cost, Described
from clarion._core.errors import DriverError
from clarion._native import Arguments, CompiledKernel, core
from clarion._runtime.executable import Executable
from clarion._runtime.kernels import KernelCache

# A set of kernels is hot, and gets a bundle, after this many runs with this many launches in all.
_HOT_RUNS, _HOT_LAUNCHES = 3, 256
_MOST_KEPT, _MOST_COUNTED = 64, 1024

# The thread that is compiling. There is only one, since Python waits for it before exiting.
_building: list[threading.Thread] = []


class Bundle(core.Bundle):
    def __init__(
        self,
        source: KernelSource,
        kernel: CompiledKernel,
        kinds: Sequence[KernelSource],
        sizes: Geometry,
    ) -> None:
        super().__init__(kernel, {kind: number for number, kind in enumerate(kinds)}, *sizes)
        self.source, self.sizes = source, sizes

    def _watched_launch(self, steps: Sequence[Step]) -> Launch:
        return _WatchedLaunch(self.source, steps)


class _WatchedLaunch(Launch):
    """A bundle's launch that a profile can describe. The native core sets its grid and table."""

    def __init__(self, source: KernelSource, steps: Sequence[Step]) -> None:
        super().__init__(source, 1, 1, [], 0, [], Cost())
        self._steps = steps

    def described(self, arguments: Arguments) -> Described:
        return Batch(super().described(arguments), "loop", [x.position for x in self._steps])

    def parts(self) -> Sequence[Fused | Cost]:
        return [step.launch.work for step in self._steps]


class Bundles:
    """One device's bundles. A bundle serves every plan whose kernels it contains."""

    def __init__(self, cache: KernelCache) -> None:
        self._cache = cache
        self._built: list[Bundle] = []
        # By a set of kinds: its runs and its launches so far, or None if it cannot be built.
        self._heat: dict[frozenset[KernelSource], tuple[int, int] | None] = {}

    def offer(self, plan: Executable) -> None:
        """Count a run of a plan. Give it bundles if they exist, or start to build them if hot."""
        sizes, found = bundles.geometry(plan.target), dict[int, tuple[Bundle, int]]()
        wanted: dict[frozenset[KernelSource], tuple[Mapping[KernelSource, int], int]] = {}
        for steps, kinds in plan.stretches * (not self._cache.is_checked):
            key = frozenset(kinds)
            having = (x for x in self._built if x.sizes == sizes and x.kinds.keys() >= key)
            if bundle := next(having, None):
                found |= dict.fromkeys(steps[:-1], (bundle, steps.stop))
            elif self._heat.get(key, (0, 0)) is not None:
                wanted[key] = kinds, len(steps) + wanted.get(key, (kinds, 0))[1]
        if not wanted:
            plan.bundles = found
            return
        if len(self._heat) > _MOST_COUNTED:
            self._heat = {}
        is_hot = False
        for key, (_, more) in wanted.items():
            runs, launches = self._heat.get(key) or (0, 0)
            self._heat[key] = runs + 1, launches + more
            is_hot |= runs + 1 >= _HOT_RUNS and launches + more >= _HOT_LAUNCHES
        if is_hot and not any(thread.is_alive() for thread in _building):
            _in_background(lambda: self._build([kinds for kinds, _ in wanted.values()], sizes))

    def _build(self, wanted: Sequence[Mapping[KernelSource, int]], sizes: Geometry) -> None:
        for kinds in wanted:
            source, bundle = bundles.write(sorted(kinds.items()), sizes), None
            with suppress(DriverError, OSError):
                (kernel,) = self._cache.get([source], is_awaited=False)
                bundle = Bundle(source, kernel, sorted(kinds), sizes)
                if self._cache.exceeded_limit([bundle], [kernel]) is None:
                    self._cache.rehearse(kernel, sizes.group_size, sizes.buffers, 8 * sizes.words)
                    self._built = [bundle, *self._built[:_MOST_KEPT]]
            if bundle not in self._built:
                self._heat[frozenset(kinds)] = None


def wait() -> None:
    for thread in _building[:]:
        if thread.is_alive():
            thread.join()


def _in_background(work: Callable[[], None]) -> None:
    _building[:] = [thread := Background(target=work, name="clarion-bundles", daemon=False)]
    # No thread can be started while the interpreter exits.
    with suppress(RuntimeError):
        thread.start()
