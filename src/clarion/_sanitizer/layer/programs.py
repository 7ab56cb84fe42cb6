"""What each program of another process was built from, and its kernels' arguments."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from clarion._core.errors import DriverError
from clarion._opencl_c.files import SourceFile, source_of
from clarion._sanitizer import sources
from clarion._sanitizer.layer.calls import Call
from clarion._sanitizer.layer.connection import Connection, number_in
from clarion._sanitizer.layer.objects import Held, Objects, Shared
from clarion._sanitizer.layer.remote_workbench import Reference, SharedPointer
from clarion._sanitizer.layer.symbols import Stacks
from clarion._sanitizer.memory import Local, Memory, svm_at
from clarion._sanitizer.monitor import KnownKernel, KnownProgram
from clarion._sanitizer.rewrite.program import RewrittenKernel
from clarion._sanitizer.rewrite.tree import Space
from clarion._sanitizer.scalars import Scalar
from clarion._sanitizer.sources import Origin
from clarion._sanitizer.tracking import Handle
from clarion._sanitizer.workbench import Workbench

_CONTEXT, _DEVICES, _BINARY_SIZES, _BINARIES, _KERNEL_COUNT = 0x1161, 0x1163, 0x1165, 0x1166, 0x1167
_NAME, _ARGUMENT_COUNT, _PROGRAM = 0x1190, 0x1191, 0x1194
_SOURCE_SUFFIXES = (".cl", ".ocl", ".clc", ".opencl")
_MOST_FOLDERS_SEARCHED = 200


class Program(KnownProgram):
    source: SourceFile | None = None
    devices: tuple[int, ...] | None = None
    """The devices of its last build. An empty tuple means all, and None that it was not built."""


class _Plain(NamedTuple):
    """What ``clSetKernelArg`` was given. Its meaning depends on the parameter's type."""

    content: bytes
    size: int
    buffer: Handle | None


class _Pointer(NamedTuple):
    address: int
    shared: Shared | None

    def memory(self) -> Memory | None:
        if self.shared:
            return self.shared.memory(self.address)
        # The driver did not allocate it, so its end is unknown.
        return svm_at(SharedPointer(self.address), self.address) if self.address else None


class Kernel(KnownKernel):
    def __init__(self, program: KnownProgram, name: str, count: int) -> None:
        super().__init__(program, name, count)
        self.settings: dict[int, bytes] = {}
        """The values given to ``clSetKernelExecInfo``."""

    def buffers(self) -> list[Memory]:
        return [x.buffer.memory() for x in self.arguments if isinstance(x, _Plain) and x.buffer]

    def converted(self, described: RewrittenKernel, objects: Objects) -> list[Any]:
        arguments: list[Any] = []
        for (_, type, _), each in zip(described.parameters, self.arguments):
            if each is ...:
                arguments.append(each)
            elif isinstance(each, _Pointer):
                arguments.append(each.memory())
            elif type.kind != "pointer":
                is_object = type.kind == "opaque"
                arguments.append(
                    Reference(number_in(each.content)) if is_object else Scalar(each.content)
                )
            elif type.inner.space is Space.LOCAL:
                arguments.append(Local(each.size))
            elif each.buffer:
                arguments.append(each.buffer.memory())
            else:
                value = number_in(each.content)
                arguments.append(objects.buffer(value).memory() if value else None)
        return arguments


@dataclass
class Programs:
    """The handlers for programs and kernels. ``process.py`` says which call goes to which."""

    connection: Connection
    objects: Objects
    stacks: Stacks
    bench: Callable[[int, int], Workbench]
    level: str
    process: int
    all: weakref.WeakSet[Program] = field(default_factory=weakref.WeakSet)

    def _program(self, value: int) -> Program:
        program: Program = self.objects.state(value) or Program(self.level)
        return program

    def created(self, call: Call) -> Program:
        self.all.add(program := Program(self.level))
        self.objects.held[call.result] = Held("program", self.stacks.of(call.frames), program)
        return program

    def created_with_source(self, call: Call) -> None:
        program, lengths = self.created(call), call.lengths or [0] * call.count
        if call.is_asked:
            parts = [
                self.connection.peek(x, length or None) for x, length in zip(call.strings, lengths)
            ]
            # A length often includes the final zero byte, where drivers stop reading.
            source = source_of(b"".join(each.partition(b"\0")[0] for each in parts))
            program.source = sources.with_its_path(source, self._source_files())

    def _source_files(self) -> Iterator[str]:
        """Yield the OpenCL C files near the program, since which one it has read is not known."""
        for folder in (self._link("cwd"), os.path.dirname(self._link("exe"))):
            for parent, folders, names in islice(os.walk(folder), _MOST_FOLDERS_SEARCHED):
                folders[:] = sorted(each for each in folders if not each.startswith("."))
                yield from (
                    os.path.join(parent, x) for x in sorted(names) if x.endswith(_SOURCE_SUFFIXES)
                )

    def _link(self, name: str) -> str:
        return os.readlink(f"/proc/{self.process}/{name}")

    def created_with_binary(self, call: Call) -> None:
        program = self.created(call)
        if call.is_asked:
            program.built_from(
                sources.origin_of(self.connection.peek(call.binaries[0], call.lengths[0]))
            )

    def built(self, call: Call) -> None:
        """Record a build or compile before it is made, since its callback may make kernels."""
        program, peek = self._program(call.program), self.connection.peek
        # A driver refuses to build a program that has kernels.
        has_kernels = any(
            getattr(x.state, "program", None) is program for x in self.objects.held.values()
        )
        if has_kernels or not (call.is_asked and program.source):
            return
        headers = {}
        if call.function == "clCompileProgram":
            given = [
                (os.fsdecode(peek(x)), self._program(y).source)
                for x, y in zip(call.names, call.headers)
            ]
            headers = {name: source.text for name, source in given if source}
        request = (os.fsdecode(peek(call.options)), self._link("cwd"), headers)
        origin = Origin((sources.compilation(program.source, *request),))
        is_for_others = call.devices and program.devices not in (None, (), call.devices)
        if is_for_others and origin != program.origin:
            origin = Origin(
                why_unknown="its program was built with other options for another device"
            )
        program.devices = call.devices
        program.built_from(origin)

    def after_build(self, call: Call) -> None:
        if call.is_asked:
            self._read_includes(call.program)

    def linked(self, call: Call) -> None:
        program = self.created(call)
        if call.is_asked:
            origins = [self._program(each).origin for each in call.programs]
            program.built_from(
                sources.link(origins, os.fsdecode(self.connection.peek(call.options)))
            )
            self._read_includes(call.result)

    def _read_includes(self, value: int) -> None:
        """Read included files now, since they may change or go before the first launch."""
        program = self._program(value)
        for bench in self._benches(value) if program.origin.has_includes else ():
            program.twin(bench).read_now()

    def _benches(self, program: int) -> list[Workbench]:
        context = self.connection.number("clGetProgramInfo", program, _CONTEXT)
        devices = self.connection.info("clGetProgramInfo", program, _DEVICES)
        return [self.bench(context, each) for each in memoryview(devices).cast("Q")]

    def asked(self, call: Call) -> None:
        if call.is_asked and call.question == _BINARIES and call.answer:
            connection, origin = self.connection, self._program(call.program).origin
            sizes = connection.info("clGetProgramInfo", call.program, _BINARY_SIZES)
            addresses = connection.peek(call.answer, len(sizes))
            places = zip(memoryview(addresses).cast("Q"), memoryview(sizes).cast("Q"))
            for bench, place in zip(self._benches(call.program), places):
                sources.remember(connection.peek(*place), origin, bench.compiler)

    # Kernels

    def kernel(self, value: int) -> Kernel:
        """Return a kernel. If its creation was not seen, its arguments are unknown."""
        return self.objects.state(value) or self._examine(value)

    def _examine(self, value: int) -> Kernel:
        number, name = self.connection.number, self.connection.text("clGetKernelInfo", value, _NAME)
        program = self._program(number("clGetKernelInfo", value, _PROGRAM))
        return Kernel(program, name, number("clGetKernelInfo", value, _ARGUMENT_COUNT))

    def created_kernels(self, call: Call) -> None:
        values = [call.result]
        if call.function == "clCreateKernelsInProgram":
            if not (call.is_asked and call.kernels):
                return
            count = self.connection.number("clGetProgramInfo", call.program, _KERNEL_COUNT)
            values = memoryview(self.connection.peek(call.kernels, 8 * count)).cast("Q").tolist()
        for value in values:
            held = self.objects.held[value] = Held("kernel", self.stacks.of(call.frames))
            # NVIDIA's driver returns a kernel for any name, and then fails every query about it.
            with suppress(DriverError):
                held.state = self._examine(value) if call.is_asked else None

    def cloned(self, call: Call) -> None:
        clone = None
        if kernel := self.objects.state(call.kernel):
            clone = Kernel(kernel.program, kernel.name, 0)
            clone.arguments, clone.settings = kernel.arguments[:], dict(kernel.settings)
        self.objects.held[call.result] = Held("kernel", self.stacks.of(call.frames), clone)

    def set_argument(self, call: Call) -> None:
        if kernel := self.objects.state(call.kernel):
            buffer = self.objects.buffers.get(number_in(call.value)) if call.size == 8 else None
            kernel.arguments[call.index] = _Plain(call.value, call.size, buffer)

    def set_pointer(self, call: Call) -> None:
        if kernel := self.objects.state(call.kernel):
            kernel.arguments[call.index] = _Pointer(
                call.pointer, self.objects.shared_at(call.pointer)
            )

    def set_setting(self, call: Call) -> None:
        if kernel := self.objects.state(call.kernel):
            kernel.settings[call.name] = call.value
