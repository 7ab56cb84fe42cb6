"""Checking the launches that Clarion's own runtime makes, of users' kernels and generated ones."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from clarion._core.errors import DeviceMemoryError, DriverError
from clarion._opencl_c.files import SourceFile, parse_options
from clarion._runtime.driver import programs, user_programs, waiting
from clarion._runtime.driver.calls import Sizes
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory.pool import Pool
from clarion._sanitizer.batches import Batches
from clarion._sanitizer.launch import CheckedLaunch
from clarion._sanitizer.ledger import Launches, Ledger
from clarion._sanitizer.local_workbench import LocalWorkbench
from clarion._sanitizer.memory import Memory, Written
from clarion._sanitizer.program import CannotCheck, CheckedProgram
from clarion._sanitizer.records import Grid
from clarion._sanitizer.rewrite.program import Rewritten
from clarion._sanitizer.rewrite.workspace import ASSEMBLY
from clarion._sanitizer.stacks import python_stack
from clarion._sanitizer.suppressions import Rule
from clarion._sanitizer.workbench import ZEROS, ProgramQueue, Scratch, Workbench

if TYPE_CHECKING:
    from clarion._compiler.schedule.kernel import KernelSource
    from clarion._runtime.launching import Bound

_benches: weakref.WeakKeyDictionary[Pool, LocalWorkbench] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def bench_of(pool: Pool) -> LocalWorkbench:
    with _lock:
        if pool not in _benches:
            device, owner = pool.device, weakref.proxy(pool)
            bench = _benches[pool] = LocalWorkbench(
                device._connect().compiler,
                device.capabilities,
                device.kind == "cpu",
                lambda nbytes: owner.make_room(nbytes),
            )
            pool.clients.add(bench)
        return _benches[pool]


@dataclass(unsafe_hash=True)
class _StreamQueue(ProgramQueue):
    bench: Workbench
    queue: Queue
    is_in_order = True

    def clear(self, scratch: Scratch, nbytes: int) -> None:
        self.queue.fill(scratch.buffer, ZEROS, nbytes)

    def status(self, event: Any) -> int:
        return waiting.status_of(event)

    def wait(self, event: Any) -> None:
        self.queue.wait(event)


class Checks(NamedTuple):
    """How one kernel is checked."""

    program: CheckedProgram
    name: str
    rules: Sequence[Rule]
    batches: Batches

    def start(
        self,
        queue: Queue,
        sizes: Sizes,
        arguments: Sequence[Any],
        bound: dict[int, Bound],
        receipts: list[Any],
    ) -> None:
        """Enqueue the checked kernel, or raise CannotCheck. ``bound`` has the buffer arguments."""
        memories = {place: _memory(each) for place, each in bound.items()}
        given = [memories.get(place, each) for place, each in enumerate(arguments)]
        self.batches.settle(each.written for each in memories.values())
        launch = CheckedLaunch(self.program, self.name, Grid(*sizes), given, self.rules)
        bench = self.program.bench
        assert isinstance(bench, LocalWorkbench)
        bench.make_room_for(launch.shadow_sizes)
        reads = [each.allocation for each in bound.values() if not each.writes]
        writes = [each.allocation for each in bound.values() if each.writes]

        def enqueue(launch: Any, arguments: list[Any]) -> Any:
            try:
                queue.launch(launch.kernel, launch.grid, arguments, reads, writes, receipts)
            except DeviceMemoryError:
                raise
            except DriverError as error:
                raise CannotCheck.refused(self.name, error) from None
            return receipts[-1]

        stream = _StreamQueue(bench, queue)
        self.batches.start(stream, launch, given, python_stack(), enqueue, self.rules)
        for place, memory in memories.items():
            bound[place].allocation.unset = memory.written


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


class _GeneratedProgram(CheckedProgram):
    def _rewrite(self) -> Rewritten | str:
        """Accept assembly, which here is only the arithmetic in scalar/helpers.cl."""
        rewritten = super()._rewrite()
        for kernel in () if isinstance(rewritten, str) else rewritten.kernels.values():
            kernel.gaps = [each for each in kernel.gaps if each.reason != ASSEMBLY]
        return rewritten


class Generated:
    """One of Clarion's generated kernels, while every launch in the process is checked."""

    def __init__(self, checks: Checks, native: programs.CompiledKernel, ledger: Ledger) -> None:
        self._checks, self._native, self._ledger = checks, native, ledger

    @classmethod
    def kernels(
        cls, pool: Pool, sources: Sequence[KernelSource], ledger: Ledger, batches: Batches
    ) -> list[programs.CompiledKernel]:
        bench, (level, rules, _) = bench_of(pool), ledger.scope
        options = parse_options(programs.exact_options(pool.device.capabilities))
        text = SourceFile("<generated>", "\n".join(source.text for source in sources))
        program = _GeneratedProgram(
            bench,
            lambda: user_programs.read(bench.compiler, text, options, {}, expand=True).tokens,
            options,
            dict([text]),
            level,
        )
        # The plain kernel runs if the checked one cannot, so its group size limit still applies.
        return [
            programs.CompiledKernel(
                None,
                native.max_group_size,
                checked=cls(Checks(program, source.name, rules, batches), native, ledger),
            )
            for source, native in zip(sources, pool.device._build(sources))
        ]

    def launch(self, *request: Any) -> programs.CompiledKernel | None:
        """Launch as :meth:`Checks.start` does, or return the kernel to launch unchecked."""
        if not self._ledger.scope.includes(self._checks.name):
            self._ledger.count(Launches.SKIPPED)
            return self._native
        try:
            self._checks.start(*request)
        except CannotCheck as refusal:
            self._ledger.ran_unchecked(refusal.unchecked)
            return self._native
        return None
