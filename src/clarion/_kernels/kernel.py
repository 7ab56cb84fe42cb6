"""Launching a user's kernel in order with the engine's own work."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from clarion._array import copies
from clarion._array.array import Array
from clarion._array.indexing import assign
from clarion._core.errors import MemoryUseError
from clarion._core.settings import format_size
from clarion._driver import foreign, user_programs
from clarion._driver.queue import Sizes, local_memory
from clarion._engine import host
from clarion._engine.launching import Bound
from clarion._engine.tape import Tape
from clarion._kernels import offsets, types
from clarion._kernels.arguments import (
    Foreign,
    Freed,
    LocalMemory,
    Pointed,
    checked_sizes,
    converted,
)
from clarion._kernels.build import Build
from clarion._kernels.host_calls.calls import HIDDEN
from clarion.memory._mapping import check_unmapped
from clarion.sanitizer._findings import Finding, Unchecked
from clarion.sanitizer._memory import Local, Memory

if TYPE_CHECKING:
    from clarion.sanitizer._launch import CheckedLaunch
    from clarion.sanitizer._suppressions import Rule

_Judge = Callable[[Sequence[Finding], Sequence[Unchecked], int], None]


class Kernel:
    """One kernel of a :class:`Program`."""

    __module__ = "clarion"

    def __init__(self, build: Build, name: str, rules: Sequence[Rule], judge: _Judge) -> None:
        self._build, self._name, self._rules, self._judge = build, name, rules, judge
        self._parameters = build.signatures[name]

    @property
    def name(self) -> str:
        """Its name in the source."""
        return self._name

    def __call__(
        self,
        global_size: int | Sequence[int],
        local_size: int | Sequence[int] | None,
        /,
        *arguments: Any,
        global_offset: int | Sequence[int] | None = None,
    ) -> None:
        """Launch it on the current stream. A ``local_size`` of None is the driver's to choose.

        It sees all earlier work on its arrays, and later work sees what it writes through every
        pointer that is not ``const``.
        """
        build = self._build
        required, declared_bytes = user_programs.demands_of(build.kernel(self._name))
        is_uniform = build.options.standard < "CL2.0"
        sizes = checked_sizes(global_size, local_size, global_offset, required, is_uniform)
        values = self._converted(arguments)
        self._check_fit(sizes, declared_bytes, values)
        if 0 in sizes[0]:
            return
        stand_ins = self._substitute_copies(values)
        for each in values:
            if isinstance(each, Pointed):
                if each.writes:
                    each.array._storage.settle()
                host.start(each.array._storage)
        tape = build.runtime.current.tape
        launch = _Launch(build, self._name, self._rules, tape, sizes, values)
        try:
            tape.exclusively(launch.run)
        finally:
            for original, copy in stand_ins if launch.receipts else ():
                assign(original, copy)
        if build.checked is not None:
            self._judge(launch.findings, launch.unchecked, launch.checked is not None)

    def _converted(self, arguments: Sequence[Any]) -> list[Any]:
        build, given = self._build, iter(arguments)
        count = sum(each.name not in HIDDEN for each in self._parameters)
        if len(arguments) != count:
            raise TypeError(
                f"{self._signature()} takes the global size, the local size and {count} "
                f"argument{'s' * (count != 1)}, but was given {len(arguments)}"
            )
        values: list[Any] = []
        for parameter in self._parameters:
            type = build.types.get(types.base_name(parameter), types.UNKNOWN)
            try:
                value = None if parameter.name in HIDDEN else next(given)
                values.append(converted(build.runtime, parameter, type, value, bool(build.checked)))
            except (TypeError, ValueError, OverflowError, MemoryUseError) as error:
                message = f"argument {parameter.name} of {self._signature()}: {error}"
                raise error.__class__(message) from None
        return values

    def _check_fit(self, sizes: Sizes, declared_bytes: int, values: Sequence[Any]) -> None:
        capabilities = self._build.runtime.device.capabilities
        if sizes[1] and math.prod(sizes[1]) > capabilities.max_group_size:
            raise ValueError(
                f"the local size {sizes[1]} exceeds the {capabilities.max_group_size} work-items "
                "that this device allows in a group"
            )
        nbytes = declared_bytes + sum(x.nbytes for x in values if isinstance(x, LocalMemory))
        if nbytes > capabilities.local_memory:
            raise ValueError(
                f"{self._name} needs {format_size(nbytes)} of local memory, and this device has "
                f"{format_size(capabilities.local_memory)}"
            )

    def _substitute_copies(self, values: list[Any]) -> list[tuple[Array, Array]]:
        """Where a kernel cannot be given an array's own memory. Return those to copy back."""
        made: dict[object, Array] = {}
        written: dict[object, tuple[Array, Array]] = {}
        for position, each in enumerate(values):
            if isinstance(each, Pointed) and each.array.size and not self._can_point_at(each):
                array = each.array
                key = (array._storage, array._layout, array._offset)
                made[key] = copy = made[key] if key in made else copies.copy(array, order="C")
                values[position] = each._replace(array=copy)
                written |= {key: (array, copy)} if each.writes else {}
        return list(written.values())

    def _can_point_at(self, pointed: Pointed) -> bool:
        array = pointed.array
        block = array._storage.block
        return (
            array._layout.is_dense(range(array.ndim))
            and not (block and block.allocation.is_borrowed)
            and array._offset % pointed.alignment == 0
            and (not array._offset or bool(self._build.checked) or self._build.takes_offsets)
        )

    def _signature(self) -> str:
        described = [
            f"{each.space} " * (each.space != "private")
            + "const " * (each.is_const and each.space == "global")
            + f"{each.type_name} {each.name}".replace("* ", " *")
            for each in self._parameters
            if each.name not in HIDDEN
        ]
        return f"{self._name}({', '.join(described)})"

    def __repr__(self) -> str:
        return f"<Kernel {self._signature()}>"


class _Launch:
    """It runs during a turn on the tape, so that the tape's queue has one user at a time."""

    def __init__(
        self,
        build: Build,
        name: str,
        rules: Sequence[Rule],
        tape: Tape,
        sizes: Sizes,
        values: list[Any],
    ) -> None:
        self._build, self._name, self._rules = build, name, rules
        self._queue, self._sizes, self._values = tape.queue, sizes, values
        self._bound: dict[int, Bound] = {}
        self.receipts: list[Any] = []
        self.checked: CheckedLaunch | None = None
        self.findings: Sequence[Finding] = ()
        self.unchecked: Sequence[Unchecked] = ()

    def run(self) -> None:
        build, queue, values = self._build, self._queue, self._values
        for position, each in enumerate(values):
            if isinstance(each, Pointed) and each.array.size:
                block, array = each.array._storage.block, each.array
                assert block is not None
                self._bound[position] = Bound(
                    block.allocation, array._offset, array.nbytes, each.writes
                )
        allocations = list({each.allocation: None for each in self._bound.values()})
        names = [each.name for each in build.signatures[self._name]]
        with ExitStack() as stack:
            leased = stack.enter_context(build.runtime.pool.lease(*allocations))
            if allocations:
                build.runtime.pool.place(leased, queue)
            for allocation in allocations:
                allocation.stamp = next(build.runtime.pool.clock)
            if build.host_calls is not None and HIDDEN[0] in names:
                channel = stack.enter_context(build.host_calls.serving(queue, self.receipts))
                for name, (handle, nbytes) in zip(HIDDEN, channel):
                    values[names.index(name)] = Foreign(handle, 0, nbytes)
            if build.checked is None or not self._start_checked():
                self._start_native()
            queue.flush()
        # Others can reach PyOpenCL's objects, and nothing would order their work after this.
        is_shared = any(isinstance(each, Foreign) for each in values)
        if is_shared or self.checked or build.runtime.is_eager or build.has_globals:
            queue.wait(self.receipts[-1])
        if self.checked:
            self.findings, self.unchecked = self.checked.outcome()

    def _start_native(self) -> None:
        build, bound = self._build, self._bound
        arguments, shifts = [], []
        for position, each in enumerate(self._values):
            if isinstance(each, Freed):
                raise MemoryUseError(f"use after free: an argument of {self._name} {each.remark}")
            if position in bound:
                check_unmapped(bound[position].allocation)
                each = Foreign(bound[position].allocation.handle, bound[position].offset)
            shifts.append(each.offset if isinstance(each, Foreign) else 0)
            arguments.append(_for_driver(each))
        if any(shifts):
            if not build.takes_offsets:
                raise ValueError(
                    f"{self._name} cannot be given this array at an offset: pass a copy"
                )
            moved = [shifts[x] for x in offsets.movable(build.signatures[self._name])]
            arguments.append(struct.pack(f"{len(moved)}Q", *moved))
        reads = [each.allocation for each in bound.values() if not each.writes]
        writes = [each.allocation for each in bound.values() if each.writes]
        kernel = build.kernel(self._name, any(shifts))
        command = (kernel, self._sizes, arguments, reads, writes, self.receipts)
        build.runtime.pool.retrying(self._queue, self._queue.launch, *command)

    def _start_checked(self) -> bool:
        from clarion._engine.checking import Checks
        from clarion.sanitizer._program import CannotCheck

        assert self._build.checked is not None
        checks = Checks(self._build.checked, self._name, self._rules)
        arguments = list(map(_for_sanitizer, self._values))
        try:
            self.checked = checks.start(
                self._queue, self._sizes, arguments, self._bound, self.receipts
            )
        except CannotCheck as refusal:
            self.unchecked = [refusal.unchecked]
        return self.checked is not None


def _for_driver(value: Any) -> Any:
    if isinstance(value, LocalMemory):
        return local_memory(value.nbytes)
    return (
        value.handle
        if isinstance(value, Foreign)
        else None
        if isinstance(value, Pointed)
        else value
    )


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
        root, origin, is_readable, is_writable = foreign.placement(value.handle)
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
