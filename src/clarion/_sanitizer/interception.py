"""Checking the launches of a program that uses PyOpenCL.

Its programs and kernels stay what they were, so it can see no hidden argument. The arguments that
it sets are noted, and a launch runs the kernel's checked twin in its place.
"""

from __future__ import annotations

import functools
import os
import struct
import sys
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyopencl as cl

from clarion._core.errors import DriverError
from clarion._opencl_c.files import SourceFile, parse_options, read_source, source_of
from clarion._runtime.driver import user_programs
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.capabilities import query
from clarion._runtime.driver.foreign_objects import is_svm
from clarion._runtime.driver.programs import Compiler
from clarion._sanitizer.findings import Unchecked
from clarion._sanitizer.hooks import Function, Hooks, follow_buffers
from clarion._sanitizer.launch import CheckedLaunch
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.memory import Local, Memory
from clarion._sanitizer.program import CannotCheck, CheckedProgram
from clarion._sanitizer.records import Grid
from clarion._sanitizer.tracking import Handle, Tracker, user_line
from clarion._sanitizer.workbench import Workbench

_NOT_FROM_SOURCE = "its program was built from a binary, or linked from parts"
# The files that the program opened last, one of which may hold the source that it builds next.
_opened: deque[str] = deque(maxlen=32)


@dataclass
class _Build:
    source: SourceFile
    options: str
    twins: dict[int, CheckedProgram] = field(default_factory=dict)


@dataclass
class _Shadowed:
    """What is kept on each of the program's kernels."""

    build: _Build | None
    arguments: dict[int, Any] = field(default_factory=dict)


class Interception:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._tracker = Tracker(ledger)
        self._builds: weakref.WeakValueDictionary[int, _Build] = weakref.WeakValueDictionary()
        """The built programs. Each is held by its Python object and by its kernels."""
        self._benches: weakref.WeakValueDictionary[object, Workbench] = (
            weakref.WeakValueDictionary()
        )
        self._user_events: list[Any] = []
        self._unfinished: deque[tuple[Any, Any, str, CheckedLaunch]] = deque()

    def install(self, hooks: Hooks) -> None:
        _watch_opened_files()
        follow_buffers(hooks, self._tracker)
        hooks.replace(cl.Program, "build")(self._build)
        hooks.replace(cl.Kernel, "__init__")(self._create_kernel)
        hooks.replace(cl._cl._Program, "all_kernels")(self._all_kernels)
        hooks.replace(cl.Kernel, "set_arg", "_set_arg_buf")(self._set_argument)
        hooks.replace(cl.Kernel, "_set_arg_multi", "_set_arg_buf_multi")(self._set_arguments)
        hooks.replace(cl.Kernel, "_set_arg_buf_pack_multi")(self._set_numbers)
        hooks.replace(cl.UserEvent, "__init__")(self._create_user_event)
        hooks.replace(cl._cl, "enqueue_nd_range_kernel")(self._launch)
        # On macOS, PyOpenCL is built for OpenCL 1.2.
        if cl.get_cl_header_version() >= (2, 0):
            hooks.replace(cl.Kernel, "_set_arg_svm")(self._set_argument)
        if cl.get_cl_header_version() >= (2, 1):
            hooks.replace(cl.Kernel, "clone")(self._clone_kernel)

    # Programs and kernels

    def _build(
        self, original: Function, program: Any, options: Any = None, *a: Any, **o: Any
    ) -> Any:
        result = original(program, options, *a, **o)
        if (content := vars(program).get("_source")) is not None:
            all_options = program._process_build_options(program.context, options)[0]
            build = _Build(_with_its_path(source_of(content)), os.fsdecode(all_options))
            self._builds[program.int_ptr] = vars(program)["_clarion"] = build
            # An included file may change, or go, before the first launch.
            for device in program.devices if "include" in build.source.text else ():
                self._twin(build, program.context, device).read_now()
        return result

    def _shadowed(self, kernel: Any) -> _Shadowed:
        if "_clarion" not in vars(kernel):
            vars(kernel)["_clarion"] = _Shadowed(self._builds.get(kernel.program.int_ptr))
        return vars(kernel)["_clarion"]  # type: ignore[no-any-return]

    def _create_kernel(self, original: Function, kernel: Any, *a: Any, **o: Any) -> None:
        original(kernel, *a, **o)
        # NVIDIA's driver gives a kernel for any name, and refuses every question about it.
        with suppress(cl.Error):
            self._shadowed(kernel)

    def _clone_kernel(self, original: Function, kernel: Any) -> Any:
        clone = original(kernel)
        self._shadowed(clone).arguments = dict(self._shadowed(kernel).arguments)
        return clone

    def _all_kernels(self, original: Function, program: Any) -> Any:
        kernels = original(program)
        for kernel in kernels:
            self._shadowed(kernel)
        return kernels

    # Arguments

    def _noted(self, value: Any) -> Any:
        if isinstance(value, cl.MemoryObjectHolder) and not isinstance(value, cl.Image | cl.Pipe):
            return self._tracker.handle(value)
        if isinstance(value, cl.LocalMemory):
            return Local(value.size)
        if is_svm(value):
            place = {"root": "svm", "origin": value.svm_ptr, "nbytes": value.size or 1 << 60}
            return Memory(handle=value, is_svm=True, **place)
        with suppress(TypeError):
            return value.tobytes() if hasattr(value, "tobytes") else bytes(memoryview(value))
        return value

    def _set_argument(self, original: Function, kernel: Any, index: int, value: Any) -> None:
        self._set_arguments(lambda kernel, pair: original(kernel, *pair), kernel, (index, value))

    def _set_arguments(self, original: Function, kernel: Any, pairs: tuple[Any, ...]) -> None:
        noted, safe = list(map(self._noted, pairs[1::2])), list(pairs)
        # A driver may crash on being shown a buffer that it has freed.
        safe[1::2] = [None if _is_freed(x) else value for x, value in zip(noted, pairs[1::2])]
        original(kernel, tuple(safe))
        self._shadowed(kernel).arguments.update(zip(pairs[::2], noted))

    def _set_numbers(self, original: Function, kernel: Any, triples: tuple[Any, ...]) -> None:
        original(kernel, triples)
        for index, code, number in zip(triples[::3], triples[1::3], triples[2::3]):
            self._shadowed(kernel).arguments[index] = struct.pack(code, number)

    # Launches

    def _create_user_event(self, original: Function, event: Any, *a: Any, **o: Any) -> None:
        original(event, *a, **o)
        self._user_events.append(event)

    def _launch(
        self,
        original: Function,
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> Any:
        shadowed, name = self._shadowed(kernel), kernel.function_name
        noted = [shadowed.arguments.get(index, ...) for index in range(kernel.num_args)]
        arguments = [each.memory() if isinstance(each, Handle) else each for each in noted]
        sizes = (global_work_size, local_work_size, global_work_offset)

        def natively() -> Any:
            for index in [index for index, each in enumerate(noted) if _is_freed(each)]:
                kernel.set_arg(index, None)
            return original(queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)

        grid = _grid(*sizes, g_times_l)
        if grid is None or (shadowed.build and any(each is ... for each in noted)):
            return natively()
        self.collect()
        try:
            if shadowed.build is None:
                raise CannotCheck(name, _NOT_FROM_SOURCE)
            twin = self._twin(shadowed.build, queue.context, queue.device)
            launch = CheckedLaunch(twin, name, grid, arguments, self._ledger.rules, user_line())
            event = _enqueue(original, queue, launch, wait_for)
        except CannotCheck as refusal:
            # If the program's own launch is at fault, this raises what it would have.
            event = natively()
            self._ledger.add(unchecked=[refusal.unchecked])
            for memory in [each for each in arguments if isinstance(each, Memory)]:
                memory.assume_written()
            return event
        queue.flush()
        self._user_events = [x for x in self._user_events if x.command_execution_status > 0]
        # The kernel may be waiting for something that the program has yet to do.
        if self._user_events or any(isinstance(x, Memory) and x.is_svm for x in arguments):
            launch.assume_written()
            self._unfinished.append((queue, event, name, launch))
        else:
            event.wait()
            self._ledger.add(*launch.outcome(), launches=1)
        return event

    def _twin(self, build: _Build, context: Any, device: Any) -> CheckedProgram:
        if device.int_ptr not in build.twins:
            key = (context.int_ptr, device.int_ptr)
            if (bench := self._benches.get(key)) is None:
                is_cpu = bool(device.type & cl.device_type.CPU)
                bench = self._benches[key] = Workbench(
                    Compiler(context, device), query(device), is_cpu
                )
            options, source, compiler = parse_options(build.options), build.source, bench.compiler
            build.twins[device.int_ptr] = CheckedProgram(
                bench,
                lambda: user_programs.read(compiler, source, options, {}, expand=True).tokens,
                options,
                self._ledger.level,
            )
        return build.twins[device.int_ptr]

    def collect(self, is_last: bool = False) -> None:
        """Read the records of the launches that were not waited for, and have ended."""
        is_stuck = any(event.command_execution_status > 0 for event in self._user_events)
        for _ in range(len(self._unfinished)):
            queue, event, name, launch = entry = self._unfinished.popleft()
            if is_last and not is_stuck:
                with suppress(cl.Error):
                    queue.finish()
            if event.command_execution_status == 0:
                self._ledger.add(*launch.outcome(), launches=1)
            elif is_last:
                self._ledger.add(unchecked=[Unchecked(kernel=name, reason="it never finished")])
            else:
                self._unfinished.append(entry)


def _is_freed(noted: Any) -> bool:
    return isinstance(noted, Handle) and noted.fate is not None


def _grid(size: Any, local: Any, offset: Any, is_in_groups: bool) -> Grid | None:
    """None if there is nothing to run, or the sizes are for the driver to refuse."""
    try:
        size, local, offset = (
            x if x is None else tuple(map(int, x)) for x in (size, local, offset)
        )
        if is_in_groups and local:
            rank = max(len(size), len(local))
            size, local = (*size, 1, 1)[:rank], (*local, 1, 1)[:rank]
            size = tuple(groups * items for groups, items in zip(size, local))
        return Grid(size, local, offset) if min(*size, *(local or ()), 1) > 0 else None
    except (TypeError, ValueError):
        return None


def _enqueue(original: Function, queue: Any, launch: CheckedLaunch, wait_for: Any) -> Any:
    kernel = launch.kernel
    try:
        with kernel.lock:
            call("clSetKernelArg", kernel.handle.set_args, *launch.arguments)
            return call(
                "clEnqueueNDRangeKernel", original, queue, kernel.handle, *launch.grid, wait_for
            )
    except BaseException as error:
        launch.close()
        if isinstance(error, DriverError):
            raise CannotCheck.refused(kernel.handle.function_name, error) from None
        raise


@functools.cache
def _watch_opened_files() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(path := arguments[0], str | os.PathLike):
            is_python = str(path).endswith((".py", ".pyc"))
            if not is_python and "r" in str(arguments[1]) and path not in _opened:
                _opened.append(os.path.abspath(path))

    sys.addaudithook(note)


def _with_its_path(source: SourceFile) -> SourceFile:
    for path in reversed(list(_opened)):
        with suppress(OSError):
            # No encoding takes more than four bytes for a character.
            is_plausible = (
                os.path.isfile(path) and os.path.getsize(path) <= 4 * len(source.text) + 4
            )
            if is_plausible and (candidate := read_source(path)).text == source.text:
                return candidate
    return source
