"""Clarion's own kernels on one device: what they are compiled for, and the cache of them."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from clarion._compiler.instructions import Target
from clarion._compiler.primitives.kernels import Primitive
from clarion._compiler.schedule.kernel import KernelSource
from clarion._compiler.schedule.launches import Launch
from clarion._core import settings
from clarion._core.activity import tell
from clarion._native import Interpreter, core
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.programs import CompiledKernel
from clarion._runtime.memory.pool import Pool

MAX_KERNELS = 2048
_PREFERRED_GROUP_SIZE, _WARP_SIZE = 256, 32
_LEAST_PARAMETER_SIZE = 1024
# The additions that one compute unit may do in a launch. The weakest, an execution unit of Intel's
# integrated GPUs, has a peak of eight times as many a second. NVIDIA's have 16 times its lanes.
_UNIT_BUDGET, _NVIDIA_UNIT_BUDGET = 1 << 30, 1 << 34

checked_build: Callable[[Pool, Sequence[KernelSource]], list[CompiledKernel]] | None = None
"""Set by the sanitizer. A device that is first used while it is set builds its kernels with it."""
after_wait: Callable[[], None] | None = None
"""Set by the sanitizer, and called whenever the program has waited for the device."""


def target_of(device: Device, is_checked: bool) -> Target:
    capabilities, is_nvidia = device.capabilities, device.capabilities.inline_ptx
    schedule = settings.schedule() or ("cpu" if device.kind == "cpu" else "gpu")
    unit_budget = _NVIDIA_UNIT_BUDGET if is_nvidia else _UNIT_BUDGET
    most = capabilities.max_group_size
    if schedule == "gpu" and device._connect().compiler.miscompiles_barriers:
        # Most of these kernels have barriers, and would be built twice to learn of this limit.
        most = 1
    target = Target(
        schedule=schedule,
        launch_budget=capabilities.compute_units * unit_budget if schedule == "gpu" else 0,
        compute_units=capabilities.compute_units,
        group_size=1 << min(most, _PREFERRED_GROUP_SIZE).bit_length() - 1,
        max_parameter_size=capabilities.max_parameter_size,
        has_deep_stack=device.kind == "cpu",
        has_global_fence=is_nvidia,
        # NVIDIA's compiler fits a kernel's registers to the size that it requires.
        largest_group_size=min(most, 1024) * is_nvidia,
        has_warps=is_nvidia and most >= _WARP_SIZE,
        local_memory=capabilities.local_memory,
        has_double_mma=capabilities.double_mma and is_nvidia and most >= _PREFERRED_GROUP_SIZE,
    )
    if not is_checked:
        return target
    # The checks add arguments, and cannot follow one group's results to another.
    return target._replace(
        largest_group_size=0,
        max_parameter_size=max(capabilities.max_parameter_size // 3, _LEAST_PARAMETER_SIZE),
        has_global_fence=False,
        has_double_mma=False,
        has_warps=False,
    )


class KernelCache:
    """The most recently used kernels, by name."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._checked_build = pool, checked_build
        self.is_checked = checked_build is not None
        self._kernels: OrderedDict[str, CompiledKernel] = OrderedDict()
        self._lock = threading.Lock()
        # How many kernels the program has waited for, whether they were compiled or on disk.
        self.awaited = 0

    def one(self, source: KernelSource) -> CompiledKernel:
        return self._kernels.get(source.name) or self.get([source])[0]

    def get(self, sources: Sequence[KernelSource], is_awaited: bool = True) -> list[CompiledKernel]:
        """Return the kernel of each source. Other streams go on while the new ones compile."""
        with self._lock:
            found = {each.name: self._kernels.get(each.name) for each in sources}
        missing = list({each.name: each for each in sources if found[each.name] is None}.values())
        built = self._build(missing) if missing else []
        ready = {name: kernel for name, kernel in found.items() if kernel is not None}
        ready |= {source.name: kernel for source, kernel in zip(missing, built)}
        with self._lock:
            self.awaited += len(missing) * is_awaited
            for name, kernel in ready.items():
                self._kernels[name] = kernel
                self._kernels.move_to_end(name)
            while len(self._kernels) > MAX_KERNELS:
                self._kernels.popitem(last=False)
        return [ready[source.name] for source in sources]

    def exceeded_limit(
        self,
        launches: Iterable[Launch | Primitive | Interpreter | core.Bundle],
        kernels: Iterable[CompiledKernel],
    ) -> int | None:
        """Return the lowest limit on group size that any of these launches exceeds, or None.

        A kernel that needs many registers may have a lower limit than its device.
        """
        limits = [
            kernel.max_group_size
            for launch, kernel in zip(launches, kernels)
            if kernel.max_group_size < launch.group_size
        ]
        # NVIDIA's driver answers 256 for every kernel, and runs it at the size that it requires.
        is_nvidia = self._pool.device.capabilities.inline_ptx
        return min((x for x in limits if not (is_nvidia and x >= 256)), default=None)

    def rehearse(self, kernel: CompiledKernel, group_size: int, buffers: int, nbytes: int) -> None:
        """Launch one group on null pointers and zeros, since PoCL compiles at a first launch."""
        began = time.perf_counter_ns()
        self._pool.device._connect().compiler.rehearse(kernel, group_size, buffers, nbytes)
        if kernel.before_launch is not None:
            tell("compile", began, kernel.handle.function_name)

    def _build(self, sources: Sequence[KernelSource]) -> list[CompiledKernel]:
        if self._checked_build is not None:
            return self._checked_build(self._pool, sources)
        return self._pool.device._build(sources)
