"""Enqueueing one launch of a user's kernel, with or without checks."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from clarion._core.activity import Cost, program_site, watchers
from clarion._core.errors import MemoryUseError
from clarion._kernels import offsets
from clarion._kernels.arguments import Foreign, Freed, LocalMemory, Pointed
from clarion._kernels.build import Build
from clarion._kernels.host_calls.calls import HIDDEN, HostCalls
from clarion._kernels.reporting import Outcome, Reporter
from clarion._runtime.driver import foreign_objects
from clarion._runtime.driver.calls import Sizes
from clarion._runtime.driver.queue import local_memory
from clarion._runtime.launching import Bound, Launcher
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.mapping import claim
from clarion._sanitizer.memory import Local, Memory


class _Described(NamedTuple):
    """What the profiler is told about a launch."""

    name: str
    source: str
    nbytes: int
    likeness: None = None

    def kernel_text(self) -> tuple[str, str]:
        return self.name, self.source

    def cost(self) -> Cost:
        return Cost(self.nbytes)


class UserLaunch:
    """One launch. It runs under the tape's lock, so that the queue has one user at a time."""

    def __init__(
        self, build: Build, name: str, launcher: Launcher, sizes: Sizes, values: list[Any]
    ) -> None:
        self._build, self._name, self._launcher = build, name, launcher
        self._queue, self._sizes, self._values = launcher.queue, sizes, values
        self._bound: dict[int, Bound] = {}
        self.receipts: list[Any] = []
        self._awaited: Any = None
        self.outcome = Outcome() if build.checked else None
        """What the checks found, unless that is still on the device."""

    def run(self, reporter: Reporter) -> None:
        build, queue, pool = self._build, self._queue, self._build.runtime.pool
        # No events order the uses of PyOpenCL's objects or of program-scope variables, so wait.
        must_finish = build.runtime.is_eager or build.has_globals
        allocations = []
        for position, each in enumerate(self._values):
            if type(each) is Pointed and (array := each.array)._layout.size:
                assert array._storage.block is not None
                allocations.append(allocation := array._storage.block.allocation)
                self._bound[position] = Bound(
                    allocation, array._offset, array._layout.nbytes, each.writes
                )
                must_finish |= allocation.sharers is not None
            must_finish |= type(each) is Foreign
        try:
            self._launcher.lease(list(dict.fromkeys(allocations)))
            if build.host_calls is None:
                self._start(reporter)
            else:
                self._start_serving(build.host_calls, reporter)
        finally:
            pool.leases[queue] = ()
        for watcher in watchers:
            moved = sum(each.nbytes for each in self._bound.values())
            described = _Described(self._name, build.source.text, moved)
            watcher.launched(described, program_site(), pool, queue, self.receipts[-1])
        if self._awaited:
            self._awaited.finish()
        elif must_finish:
            queue.wait(self.receipts[-1])
        else:
            queue.flush()

    def _start(self, reporter: Reporter) -> None:
        if not (
            reporter.wants(self._name, self._build.has_globals) and self._start_checked(reporter)
        ):
            self._start_native()

    def _start_serving(self, calls: HostCalls, reporter: Reporter) -> None:
        names = [each.name for each in self._build.signatures[self._name]]
        if HIDDEN[0] not in names:
            return self._start(reporter)
        with calls.serving(self._queue, self.receipts) as channel:
            for name, (handle, nbytes) in zip(HIDDEN, channel):
                self._values[names.index(name)] = Foreign(handle, 0, nbytes)
            return self._start(reporter)

    def _start_native(self) -> None:
        build, arguments, shifts = self._build, self._values[:], {}
        reads: list[Allocation] = []
        writes: list[Allocation] = []
        for position, each in enumerate(arguments):
            if position in self._bound:
                allocation, shifts[position], _, is_written = self._bound[position]
                claim(allocation)
                arguments[position] = allocation.handle
                (writes if is_written else reads).append(allocation)
            elif type(each) is Freed:
                raise MemoryUseError(f"use after free: an argument of {self._name} {each.remark}")
            elif type(each) is not bytes:
                shifts[position] = each.offset if type(each) is Foreign else 0
                arguments[position] = _for_driver(each)
        if has_offsets := any(shifts.values()):
            if not build.takes_offsets:
                raise ValueError(f"{self._name} cannot be given an array at an offset: pass a copy")
            moved = [shifts[x] for x in offsets.movable(build.signatures[self._name])]
            arguments.append(struct.pack(f"{len(moved)}Q", *moved))
        kernel = build.kernel(self._name, has_offsets)
        command = (kernel, self._sizes, arguments, reads, writes, self.receipts)
        build.runtime.pool.retrying(self._queue, self._queue.launch, *command)

    def _start_checked(self, reporter: Reporter) -> bool:
        """Enqueue the kernel with checks. Return False if it cannot be checked."""
        from clarion._sanitizer.batches import Batches
        from clarion._sanitizer.program import CannotCheck
        from clarion._sanitizer.runtime_checks import Checks

        assert self._build.checked and self.outcome
        batches = reporter.batches
        if reporter.raises:
            # Earlier launches may have initialised its memory, so finish checking those first.
            if batches is not None:
                batches.drain()
            batches = Batches(self.outcome)
        checks = Checks(self._build.checked, self._name, reporter.rules, batches)
        arguments = [
            None if n in self._bound else _for_sanitizer(x) for n, x in enumerate(self._values)
        ]
        try:
            checks.start(self._queue, self._sizes, arguments, self._bound, self.receipts)
        except CannotCheck as refusal:
            self.outcome.ran_unchecked(refusal.unchecked)
            return False
        self._awaited = batches if reporter.raises else None
        return True


def _for_driver(value: Any) -> Any:
    if isinstance(value, LocalMemory):
        return local_memory(value.nbytes)
    if isinstance(value, Foreign):
        return value.handle
    # An array that was not bound is empty.
    return None if isinstance(value, Pointed) else value


def _for_sanitizer(value: Any) -> Any:
    if isinstance(value, LocalMemory):
        return Local(value.nbytes)
    if isinstance(value, Freed):
        return Memory(
            handle=None,
            nbytes=value.nbytes,
            is_readable=False,
            is_writable=False,
            problem="use-after-free",
            remark=value.remark,
        )
    if isinstance(value, Foreign) and value.nbytes is not None:
        root, origin, is_readable, is_writable = foreign_objects.placement(value.handle)
        return Memory(
            handle=value.handle,
            offset=value.offset,
            nbytes=value.nbytes,
            root=root,
            origin=origin + value.offset,
            is_readable=is_readable,
            is_writable=is_writable,
            is_svm=root is None,
        )
    return Memory(handle=None, nbytes=0) if isinstance(value, Pointed) else _for_driver(value)
