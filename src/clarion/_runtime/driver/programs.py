"""Building kernels, through the binary cache."""

from __future__ import annotations

import atexit
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from clarion._core import settings
from clarion._core.activity import tell
from clarion._core.counters import count
from clarion._core.dtypes import DType
from clarion._core.errors import BuildError, DriverError
from clarion._native import CompiledKernel as CompiledKernel
from clarion._runtime.driver import pocl_cache
from clarion._runtime.driver.binary_cache import BinaryCache, key_of
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.capabilities import (
    OCLGRIND,
    POCL,
    RUSTICL,
    Capabilities,
    miscompiles_barriers,
)
from clarion._runtime.driver.other_caches import turn_off_pyopencls_cache
from clarion._runtime.driver.queue import drain

if TYPE_CHECKING:
    import pyopencl as cl

    from clarion._compiler.schedule.kernel import KernelSource

_Result = TypeVar("_Result")

BYTES: DType = np.dtype("V8")
"""Tells PyOpenCL to pass the bytes of an argument as they are, however many."""

# An entry in PoCL's cache is recognised by its kernels, so a text that is only checked gets one.
_LEAST_KERNEL = "\nkernel void clarion_check(global char *x) {}\n"

# More options for generated kernels, by platform.
_WORKAROUNDS = {
    # Mesa turns a switch into nested branches, and llvmpipe crashes on some eighty of those.
    RUSTICL: " -DSHORT_SWITCHES",
    # Its simulator lacks some instructions that its optimiser makes, and gets others wrong.
    OCLGRIND: " -cl-opt-disable -DROUNDS_LONGS_TWICE",
}

_cache_in = cache(BinaryCache)
_kernel_creation = threading.Lock()


class Compiler:
    """A driver's compiler for one device of a context, which need not be Clarion's."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context
        self.device = device
        platform = device.platform
        self.pocl_cache = pocl_cache.in_use() if platform.name == POCL else None
        self.miscompiles_barriers = miscompiles_barriers(device)
        self.workarounds = _WORKAROUNDS.get(platform.name, "")
        # Everything that a compiled binary may depend on.
        self._identity = "\n".join(
            (platform.name, platform.version, device.name, device.version, device.driver_version)
        )

    def key(self, kind: str, options: str, text: str) -> str:
        return key_of(kind, self._identity, options, text)

    def compile(self, text: str, options: str) -> cl.Program:
        return self._build(text, options)

    def answer(self, text: str, options: str, room: int) -> bytes:
        """Run the text's kernel ``clarion_answer`` once, on a buffer of this size."""
        import pyopencl as cl

        kernel = kernel_handle(self.compile(text, options), "clarion_answer")
        queue = call("clCreateCommandQueue", cl.CommandQueue, self.context, self.device)
        reply, flags = np.zeros(room, np.uint8), cl.mem_flags.COPY_HOST_PTR
        buffer = call("clCreateBuffer", cl.Buffer, self.context, flags, room, reply)
        call("clSetKernelArg", kernel.set_arg, 0, buffer)
        call("clEnqueueNDRangeKernel", cl.enqueue_nd_range_kernel, queue, kernel, (1,), (1,))
        call("clEnqueueReadBuffer", cl.enqueue_copy, queue, reply, buffer)
        return reply.tobytes()

    def rehearse(self, kernel: CompiledKernel, group_size: int, buffers: int, nbytes: int) -> None:
        import pyopencl as cl

        if kernel.before_launch is None:
            return
        kernel.before_launch(sizes := ((group_size,), (group_size,), None))
        queue = call("clCreateCommandQueue", cl.CommandQueue, self.context, self.device)
        # The core remembers which arguments the kernel's own object has.
        spare = kernel_handle(vars(kernel.handle)["clarion_program"], kernel.handle.function_name)
        for place, value in enumerate([None] * buffers + [bytes(nbytes)]):
            call("clSetKernelArg", spare.set_arg, place, value)
        call("clEnqueueNDRangeKernel", cl.enqueue_nd_range_kernel, queue, spare, *sizes[:2])
        call("clFinish", queue.finish)

    def check(self, text: str, options: str) -> None:
        """Raise BuildError unless the text builds. That it does is remembered."""
        key = self.key("builds", options, text)
        if disk_cache().get(key) is None:
            self.compile(text + _LEAST_KERNEL, options)
            disk_cache().put(key, b"")

    def load(self, binary: bytes | None, options: str) -> cl.Program | None:
        if binary:
            # A driver may refuse its own earlier binary.
            with suppress(DriverError):
                return self._build(binary, options)
        return None

    def binary(self, program: cl.Program) -> bytes:
        if self.pocl_cache:
            self.pocl_cache.require_room()
        return call("clGetProgramInfo", lambda: bytes(program.binaries[0]))

    def _build(self, content: str | bytes, options: str) -> cl.Program:
        build = partial(self._build_in_driver, content, options)
        return self.pocl_cache.build(content, build) if self.pocl_cache else build()

    def _build_in_driver(self, content: str | bytes, options: str) -> cl.Program:
        import pyopencl as cl

        create: Any = partial(cl._cl._Program, self.context)
        # Program.build would add a second cache, and whatever PYOPENCL_BUILD_OPTIONS asks for,
        # which may be fast math. The object beneath it does neither.
        if isinstance(content, str):
            program = call("clCreateProgramWithSource", create, content)
        else:
            program = call("clCreateProgramWithBinary", create, [self.device], [content])
        try:
            call("clBuildProgram", program._build, options.encode(), [self.device])
        except BuildError as error:
            with suppress(DriverError):
                query = (self.device, cl.program_build_info.LOG)
                log = call("clGetProgramBuildInfo", program.get_build_info, *query)
                error.log = str(log).strip()
                error.args = (f"{error}\nBuild log of {self.device.name.strip()}:\n{error.log}",)
            raise
        return cl.Program(program)


def disk_cache() -> BinaryCache:
    return _cache_in(settings.cache_dir())


@dataclass(eq=False)
class _Unsaved:
    """A program whose binary has yet to go to the disk's cache."""

    compiler: Compiler
    disk: BinaryCache
    program: cl.Program
    key: str
    keys: dict[str, str]
    """The name of each kernel, by its key."""
    entries: list[Path]
    """Its folders in PoCL's cache, if a binary that is fetched now would take a second compile."""

    def save(self) -> None:
        for entry, name in itertools.product(self.entries, self.keys.values()):
            pocl_cache.reuse_launched_form(entry, name)
        # PoCL would abort if its cache has been deleted meanwhile.
        if all(map(os.path.isdir, self.entries)):
            with suppress(DriverError):
                self.disk.put(self.key, self.compiler.binary(self.program))
                for key in self.keys:
                    self.disk.put(key, self.key.encode())


# One that drops out, or whose process is killed, is found in PoCL's own cache, more slowly.
_unsaved: deque[_Unsaved] = deque(maxlen=256)


@atexit.register
def _save_binaries() -> None:
    """Not sooner: PoCL miscounts a kernel's users if its binary is fetched while it runs."""
    if _unsaved:
        drain()
    while _unsaved:
        _unsaved.popleft().save()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unsaved.clear)


def build(
    compiler: Compiler, options: str, sources: Sequence[KernelSource]
) -> list[CompiledKernel]:
    """Return a kernel for each source. Those that are not on disk are compiled as one program.

    On disk each kernel's key leads to the key of a program that holds it, so a kernel is found
    again whatever it was first built beside.
    """
    disk, options = disk_cache(), options + compiler.workarounds
    unsaved = [x for x in _unsaved.copy() if x.compiler is compiler and x.disk is disk]
    loaded: dict[bytes, cl.Program | None] = {}
    programs: dict[str, cl.Program] = {}
    missing: dict[str, KernelSource] = {}
    for source in sources:
        key = compiler.key("kernel", options, source.text)
        if found := next((x for x in unsaved if key in x.keys), None):
            programs[source.name] = found.program
            continue
        holder = disk.get(key)
        if holder is not None and holder not in loaded:
            loaded[holder] = compiler.load(disk.get(holder.decode()), options)
        if holder is not None and (program := loaded[holder]) is not None:
            programs[source.name] = program
        else:
            missing[source.name] = source
    if missing:
        text = "\n".join(source.text for source in missing.values())
        began = time.perf_counter_ns()
        program = compiler.compile(text, options)
        count("programs_built")
        programs |= dict.fromkeys(missing, program)
        keys = {compiler.key("kernel", options, x.text): name for name, x in missing.items()}
        pocl = compiler.pocl_cache
        entries = pocl.folders_of(program) if pocl and pocl_cache.is_specializing() else []
        new = _Unsaved(
            compiler, disk, program, compiler.key("program", options, text), keys, entries
        )
        if entries:
            _unsaved.append(new)
        else:
            new.save()
        tell("compile", began, ", ".join(missing))
    return [_generated_kernel(compiler, programs[source.name], source) for source in sources]


def _generated_kernel(
    compiler: Compiler, program: cl.Program, source: KernelSource
) -> CompiledKernel:
    kernel = kernel_of(compiler, program, source.name, [None] * source.buffers + [BYTES])
    if compiler.miscompiles_barriers and "barrier(" in source.text:
        # In a group of one work-item a barrier does nothing. The caller plans again for that size.
        return CompiledKernel(kernel.handle, 1, kernel.before_launch)
    return kernel


def probe(compiler: Compiler, options: str) -> None:
    """Raise unless the device can build a kernel: an old driver may not know the processor."""
    text = resources.files(__package__).joinpath("probe.cl").read_text()
    compiler.check(text, options)


def exact_options(capabilities: Capabilities) -> str:
    """The options of generated kernels."""
    # Some drivers print warnings to the process's stderr.
    return "-w -cl-fp32-correctly-rounded-divide-sqrt" if capabilities.correct_rounding else "-w"


def kernel_handle(program: cl.Program, name: str) -> cl.Kernel:
    import pyopencl as cl

    handle = _generating_code(lambda: call("clCreateKernel", cl.Kernel, program, name))
    # This object pins the program's entry in PoCL's cache.
    vars(handle)["clarion_program"] = program
    return handle


def kernel_of(
    compiler: Compiler, program: cl.Program, name: str, types: Sequence[DType | None]
) -> CompiledKernel:
    """``types`` has :data:`BYTES` for each argument that is passed by value."""
    handle = kernel_handle(program, name)
    # Without the types, PyOpenCL finds out by trial and exception at every launch.
    _generating_code(lambda: handle.set_scalar_arg_dtypes(types))
    before_launch = compiler.pocl_cache.launch_check() if compiler.pocl_cache else None
    return CompiledKernel(handle, group_limit(handle, compiler.device), before_launch)


def group_limit(handle: cl.Kernel, device: cl.Device) -> int:
    """``CL_KERNEL_WORK_GROUP_SIZE``: the most work-items in a group of this kernel.

    NVIDIA's driver may report less than it can launch.
    """
    import pyopencl as cl

    query = (cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
    limit: Any = call("clGetKernelWorkGroupInfo", handle.get_work_group_info, *query)
    return int(limit)


def fits_group(most: int, items: int, is_nvidia: bool) -> bool:
    """Whether to try groups of this many work-items. NVIDIA's own figure is too low to go by."""
    return items <= most or is_nvidia


def _generating_code(action: Callable[[], _Result]) -> _Result:
    """PyOpenCL writes Python for each kernel, and keeps it in a database of pickles.

    That is not thread-safe, and raises almost anything if it is damaged or cannot be written.
    """
    import pyopencl as cl

    with _kernel_creation:
        try:
            return action()
        except (DriverError, cl.Error):
            raise
        except Exception:
            turn_off_pyopencls_cache()
            return action()
