"""The engine's state for one device: its tapes and its caches."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

from clarion._compiler.instructions import Target
from clarion._compiler.schedule.kernel import KernelSource
from clarion._compiler.schedule.launches import Launch
from clarion._core import dtypes, settings
from clarion._core.dtypes import DType
from clarion._driver import programs
from clarion._driver.device import Device
from clarion._driver.discovery import get_device
from clarion._driver.programs import Kernel
from clarion._engine import trie
from clarion._engine.executor import Executable
from clarion._engine.tape import Tape
from clarion._engine.trie import Node
from clarion.memory._pool import pool_of
from clarion.sanitizer._ledger import Everything

MAX_TRIE_WEIGHT = 1 << 15
"""Nodes and planned steps, each about a kilobyte. Past this, the trie starts again."""

MAX_KERNELS = 2048
_PREFERRED_GROUP_SIZE, _WARP_SIZE = 256, 32
_LEAST_PARAMETER_SIZE = 1024
# The additions that one compute unit may do in a launch. The weakest, an execution unit of Intel's
# integrated GPUs, has a peak of eight times as many a second. NVIDIA's have 16 times its lanes.
_UNIT_BUDGET, _NVIDIA_UNIT_BUDGET = 1 << 30, 1 << 34


class _Current(threading.local):
    """The tape that this thread records on."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.outer_tapes: list[Tape] = []


class Runtime:
    def __init__(self, device: Device) -> None:
        capabilities = device.capabilities
        self.device = device
        self.fp64 = capabilities.fp64
        self.is_eager = settings.eager()
        self.pool = pool_of(device)
        schedule = settings.schedule() or ("cpu" if device.kind == "cpu" else "gpu")
        unit_budget = _NVIDIA_UNIT_BUDGET if capabilities.inline_ptx else _UNIT_BUDGET
        self.target = Target(
            schedule=schedule,
            launch_budget=capabilities.compute_units * unit_budget if schedule == "gpu" else 0,
            compute_units=capabilities.compute_units,
            group_size=1
            << min(capabilities.max_group_size, _PREFERRED_GROUP_SIZE).bit_length() - 1,
            max_parameter_size=capabilities.max_parameter_size,
            has_deep_stack=device.kind == "cpu",
            has_global_fence=capabilities.inline_ptx,
            # NVIDIA's compiler fits a kernel's registers to the size that it requires.
            largest_group_size=min(capabilities.max_group_size, 1024) * capabilities.inline_ptx,
            has_warps=capabilities.inline_ptx and capabilities.max_group_size >= _WARP_SIZE,
            local_memory=capabilities.local_memory,
            has_double_mma=capabilities.double_mma
            and capabilities.inline_ptx
            and capabilities.max_group_size >= _PREFERRED_GROUP_SIZE,
        )
        self._ledger = Everything.ledger
        self.is_checked = self._ledger is not None
        if self.is_checked:
            # The checks add arguments, and cannot follow one group's results to another.
            room = max(capabilities.max_parameter_size // 3, _LEAST_PARAMETER_SIZE)
            self.target = self.target._replace(
                largest_group_size=0,
                max_parameter_size=room,
                has_global_fence=False,
                has_double_mma=False,
                has_warps=False,
            )
        # For each file of routines that has a kernel with a lower group-size limit than `target`'s.
        self.routine_targets: dict[object, Target] = {}
        self.root = Node()
        self._trie_weight = 0
        self._kernels: OrderedDict[str, Kernel] = OrderedDict()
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

    def grow(self, parent: Node, key: tuple[Any, ...], is_early: bool) -> Node:
        self._weigh(1)
        return trie.grow(parent, key, is_early, self.fp64)

    def plan(self, node: Node, live: frozenset[int]) -> Executable:
        executable = node.plans.get(live)
        if executable is None:
            executable = node.plans[live] = Executable(node.instructions(), live, self.target)
            self._weigh(len(executable.steps))
        self._weigh(1)
        return executable

    def kernel(self, source: KernelSource) -> Kernel:
        return self._kernels.get(source.name) or self.kernels([source])[0]

    def kernels(self, sources: Sequence[KernelSource]) -> list[Kernel]:
        """The kernel of each source. Other streams go on while the new ones compile."""
        with self._lock:
            found = {each.name: self._kernels.get(each.name) for each in sources}
        missing = list({each.name: each for each in sources if found[each.name] is None}.values())
        built = self._build(missing) if missing else []
        ready = {name: kernel for name, kernel in found.items() if kernel is not None}
        ready |= {source.name: kernel for source, kernel in zip(missing, built)}
        with self._lock:
            for name, kernel in ready.items():
                self._kernels[name] = kernel
                self._kernels.move_to_end(name)
            while len(self._kernels) > MAX_KERNELS:
                self._kernels.popitem(last=False)
        return [ready[source.name] for source in sources]

    def exceeded_limit(self, launches: Iterable[Launch], kernels: Iterable[Kernel]) -> int | None:
        """The lowest group size that any of these kernels allows, if its launch has more.

        A kernel that needs many registers may allow less than its device does.
        """
        limits = [
            kernel.max_group_size
            for launch, kernel in zip(launches, kernels)
            if kernel.max_group_size < launch.sizes[1][0]
        ]
        # NVIDIA's driver answers 256 for every kernel, and runs it at the size that it requires.
        is_nvidia = self.device.capabilities.inline_ptx
        return min((x for x in limits if not (is_nvidia and x >= 256)), default=None)

    def _build(self, sources: Sequence[KernelSource]) -> list[Kernel]:
        if self._ledger is None:
            return programs.build(self.device, sources)
        from clarion._engine.checking import Generated

        return Generated.kernels(self.pool, sources, self._ledger)

    def _weigh(self, added: int) -> None:
        self._trie_weight += added
        if self._trie_weight > MAX_TRIE_WEIGHT:
            # Tapes that are part of the way down keep their nodes until they are flushed.
            self.root, self._trie_weight = Node(), 0


_runtimes: dict[Device, Runtime] = {}
_creation_lock = threading.Lock()


def runtime_of(which: Device | int | str | None = None) -> Runtime:
    device = get_device(which)
    runtime = _runtimes.get(device)
    if runtime is None:
        with _creation_lock:
            runtime = _runtimes[device] = _runtimes.get(device) or Runtime(device)
    return runtime


def open_runtimes() -> list[Runtime]:
    return list(_runtimes.values())
