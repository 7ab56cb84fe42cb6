"""Launches under the sanitizer: the engine's allocations as it sees them, and its findings."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from clarion._core.callsite import outside
from clarion._core.errors import DeviceMemoryError, DriverError
from clarion._opencl_c.files import SourceFile, parse_options
from clarion._runtime.driver import programs, user_programs
from clarion._runtime.driver.calls import Sizes
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory.pool import Pool
from clarion._sanitizer.launch import CheckedLaunch
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.memory import Memory, Written
from clarion._sanitizer.program import CannotCheck, CheckedProgram
from clarion._sanitizer.records import Grid
from clarion._sanitizer.rewrite.workspace import ASSEMBLY
from clarion._sanitizer.suppressions import Rule
from clarion._sanitizer.workbench import Workbench

if TYPE_CHECKING:
    from clarion._compiler.schedule.kernel import KernelSource
    from clarion._runtime.launching import Bound

_benches: weakref.WeakKeyDictionary[Pool, Workbench] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def bench_of(pool: Pool) -> Workbench:
    with _lock:
        if pool not in _benches:
            device, owner = pool.device, weakref.proxy(pool)
            bench = _benches[pool] = Workbench(
                device._connect().compiler,
                device.capabilities,
                device.kind == "cpu",
                lambda nbytes: owner.make_room(nbytes),
            )
            pool.clients.add(bench)
        return _benches[pool]


class Checks(NamedTuple):
    """How one kernel is checked."""

    program: CheckedProgram
    name: str
    rules: Sequence[Rule]

    def start(
        self,
        queue: Queue,
        sizes: Sizes,
        arguments: Sequence[Any],
        bound: dict[int, Bound],
        receipts: list[Any],
    ) -> CheckedLaunch:
        """Raise CannotCheck, or enqueue. ``bound`` has the arguments that are allocations."""
        memories = {place: _memory(each) for place, each in bound.items()}
        given = [memories.get(place, each) for place, each in enumerate(arguments)]
        launch = CheckedLaunch(*self[:2], Grid(*sizes), given, self.rules, outside(["clarion"]))
        reads = [each.allocation for each in bound.values() if not each.writes]
        writes = [each.allocation for each in bound.values() if each.writes]
        try:
            queue.launch(launch.kernel, launch.grid, launch.arguments, reads, writes, receipts)
        except BaseException as error:
            launch.close()
            if isinstance(error, DriverError) and not isinstance(error, DeviceMemoryError):
                raise CannotCheck.refused(self.name, error) from None
            raise
        for place, memory in memories.items():
            bound[place].allocation.unset = memory.written
        return launch


def _memory(bound: Bound) -> Memory:
    allocation = bound.allocation
    if allocation.unset is True:
        allocation.unset = Written(allocation.requested)
    is_changing = bool(allocation.maps) and any(writes for *_, writes in allocation.maps)
    is_mapped = is_changing or (bound.writes and bool(allocation.maps))
    return Memory(
        handle=allocation.handle,
        offset=bound.offset,
        nbytes=bound.nbytes,
        root=allocation,
        origin=bound.offset,
        is_readable=not is_changing,
        is_writable=bound.writes and not is_mapped,
        problem="use-while-mapped" if is_mapped else None,
        remark="is mapped to the host",
        written=allocation.unset,
        allocated_at=allocation.site,
    )


class Generated:
    """One of Clarion's own kernels, while everything is checked."""

    def __init__(self, checks: Checks, native: programs.CompiledKernel, ledger: Ledger) -> None:
        self._checks, self._native, self._ledger = checks, native, ledger

    @classmethod
    def kernels(
        cls, pool: Pool, sources: Sequence[KernelSource], ledger: Ledger
    ) -> list[programs.CompiledKernel]:
        bench = bench_of(pool)
        options = parse_options(programs.exact_options(pool.device.capabilities))
        text = SourceFile("<generated>", "\n".join(source.text for source in sources))
        program = CheckedProgram(
            bench,
            lambda: user_programs.read(bench.compiler, text, options, {}, expand=True).tokens,
            options,
            ledger.level,
        )
        # The plain kernel runs if the checked one cannot, so its limit must be kept.
        return [
            programs.CompiledKernel(
                None,
                native.max_group_size,
                checked=cls(Checks(program, source.name, ledger.rules), native, ledger),
            )
            for source, native in zip(sources, pool.device._build(sources))
        ]

    def launch(
        self,
        queue: Queue,
        sizes: Sizes,
        arguments: Sequence[Any],
        bound: dict[int, Bound],
        receipts: list[Any],
    ) -> programs.CompiledKernel | None:
        """Launch and wait, or else return the kernel to launch without checks."""
        try:
            started = self._checks.start(queue, sizes, arguments, bound, receipts)
        except CannotCheck as refusal:
            self._ledger.add(unchecked=[refusal.unchecked])
            return self._native
        findings, unchecked = started.outcome(queue)
        # Ours is the arithmetic in scalar/helpers.cl.
        self._ledger.add(findings, [x for x in unchecked if x.reason != ASSEMBLY], launches=1)
        return None
