"""Building kernels, through the binary cache."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from clarion._core import settings
from clarion._core.counters import count
from clarion._core.errors import BuildError, DriverError
from clarion._driver.binary_cache import BinaryCache, key_of
from clarion._driver.calls import call

if TYPE_CHECKING:
    import pyopencl as cl

    from clarion._compiler.schedule.kernel import KernelSource
    from clarion._driver.device import Device

_cache_in = cache(BinaryCache)
_kernel_creation = threading.Lock()


@dataclass(slots=True)
class Kernel:
    handle: cl.Kernel
    set_args: Callable[..., None]
    lock: threading.RLock


def build(device: Device, sources: Sequence[KernelSource]) -> list[Kernel]:
    """Return a kernel for each source. Those that are not on disk are compiled as one program.

    On disk each kernel's key leads to the key of a program that holds it, so a kernel is found
    again whatever it was first built beside.
    """
    disk = _cache_in(settings.cache_dir())
    loaded: dict[bytes, cl.Program | None] = {}
    programs: dict[str, cl.Program] = {}
    missing: dict[str, KernelSource] = {}
    for source in sources:
        holder = disk.get(_key(device, "kernel", source.text))
        if holder is not None and holder not in loaded:
            loaded[holder] = _load(device, disk.get(holder.decode()))
        if holder is not None and (program := loaded[holder]) is not None:
            programs[source.name] = program
        else:
            missing[source.name] = source
    if missing:
        text = "\n".join(source.text for source in missing.values())
        program = compile_source(device, text)
        count("programs_built")
        programs |= dict.fromkeys(missing, program)
        key = _key(device, "program", text)
        with suppress(DriverError):
            disk.put(key, call("clGetProgramInfo", _binary_of, program))
            for source in missing.values():
                disk.put(_key(device, "kernel", source.text), key.encode())
    return [_kernel(programs[source.name], source) for source in sources]


def probe(device: Device) -> None:
    """Raise unless the device can build a kernel: an old driver may not know the processor."""
    text = resources.files(__package__).joinpath("probe.cl").read_text()
    disk, key = _cache_in(settings.cache_dir()), _key(device, "probe", text)
    if disk.get(key) is None:
        compile_source(device, text)
        disk.put(key, b"")


def compile_source(device: Device, text: str) -> cl.Program:
    return _build(device, "clCreateProgramWithSource", text)


def _load(device: Device, binary: bytes | None) -> cl.Program | None:
    if binary:
        # A driver may refuse its own earlier binary.
        with suppress(DriverError):
            return _build(device, "clCreateProgramWithBinary", [device._handle], [binary])
    return None


def _build(device: Device, create: str, *content: object) -> cl.Program:
    import pyopencl as cl

    # Program.build would add a second cache, and whatever PYOPENCL_BUILD_OPTIONS asks for, which
    # may be fast math. The object beneath it does neither.
    program = call(create, cl._cl._Program, device._connect().context, *content)
    try:
        call("clBuildProgram", program._build, _options(device).encode(), [device._handle])
    except BuildError as error:
        with suppress(DriverError):
            query = (device._handle, cl.program_build_info.LOG)
            error.log = str(call("clGetProgramBuildInfo", program.get_build_info, *query)).strip()
            error.args = (f"{error}\nBuild log of {device.name}:\n{error.log}",)
        raise
    return cl.Program(program)


def _options(device: Device) -> str:
    # Some drivers print warnings to the process's stderr.
    exact = device.capabilities.correct_rounding
    return "-w -cl-fp32-correctly-rounded-divide-sqrt" if exact else "-w"


def _key(device: Device, kind: str, text: str) -> str:
    return key_of(kind, device._identity, _options(device), text)


def _binary_of(program: cl.Program) -> bytes:
    return bytes(program.binaries[0])


def _kernel(program: cl.Program, source: KernelSource) -> Kernel:
    import pyopencl as cl

    # For each kernel PyOpenCL generates Python code and stores it, which is not thread-safe.
    with _kernel_creation:
        try:
            handle = call("clCreateKernel", cl.Kernel, program, source.name)
        except OSError as error:
            error.add_note(
                "PyOpenCL needs a cache folder that it can write to. "
                "Set XDG_CACHE_HOME to one, or set PYOPENCL_NO_CACHE=1."
            )
            raise
        # Without the types, PyOpenCL finds out by trial and exception at every launch.
        handle.set_scalar_arg_dtypes([None] * source.buffers + [np.dtype("V8")])
    return Kernel(handle, handle.set_args, threading.RLock())
