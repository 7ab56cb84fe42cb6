"""One OpenCL device and its context."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from clarion._compiler.schedule.kernel import KernelSource
from clarion._runtime.driver import programs
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.capabilities import Capabilities, query
from clarion._runtime.driver.programs import CompiledKernel, Compiler
from clarion._runtime.driver.queue import Queue

if TYPE_CHECKING:
    import pyopencl as cl


class _Entered(threading.local):
    def __init__(self) -> None:
        self.devices: list[Device] = []


entered = _Entered()


class Connection(NamedTuple):
    """What is opened at a device's first use. Each stream opens its own queue for kernels.

    Nothing in the two transfer queues waits for a kernel, so no stream delays another's copies.
    """

    context: cl.Context
    upload: Queue
    download: Queue
    compiler: Compiler


class Device:
    """An OpenCL device that arrays live on. Get one from :func:`devices` or :func:`get_device`.

    ``with device:`` makes it this thread's default for new arrays.

    Attributes
    ----------
    name, platform, driver_version : str
        As the driver reports them.
    kind : str
        ``"gpu"``, ``"cpu"`` or ``"accelerator"``.
    capabilities : Capabilities
        Its limits and optional features, such as ``global_memory`` and ``fp64``.

    Examples
    --------
    >>> device = xp.get_device()
    >>> with device:
    ...     a = xp.zeros(3, "float64" if device.capabilities.fp64 else "float32")
    >>> a.device is device
    True
    """

    __module__ = "clarion"

    name: str
    platform: str
    driver_version: str
    kind: str
    capabilities: Capabilities

    def __init__(self, handle: cl.Device) -> None:
        import pyopencl as cl

        self._handle = handle
        self.name = handle.name.strip()
        self.platform = handle.platform.name.strip()
        self.driver_version = handle.driver_version.strip()
        is_gpu, is_cpu = handle.type & cl.device_type.GPU, handle.type & cl.device_type.CPU
        self.kind = "cpu" if is_cpu else "gpu" if is_gpu else "accelerator"
        self.capabilities = query(handle)
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    @property
    def context(self) -> cl.Context:
        """The ``pyopencl.Context`` of its arrays and programs."""
        return self._connect().context

    def _connect(self) -> Connection:
        if self._connection is not None:
            return self._connection
        with self._lock:
            if self._connection is None:
                import pyopencl as cl

                context = call("clCreateContext", cl.Context, [self._handle])
                compiler = Compiler(context, self._handle)
                queues = Queue(context, "uploads"), Queue(context, "downloads")
                self._connection = Connection(context, *queues, compiler)
            return self._connection

    def _build(self, sources: Sequence[KernelSource]) -> list[CompiledKernel]:
        options = programs.exact_options(self.capabilities)
        return programs.build(self._connect().compiler, options, sources)

    def _masked(self, **capabilities: Any) -> Device:
        """For tests: the same hardware as a separate device that reports other capabilities."""
        twin = Device(self._handle)
        # A context takes half a gigabyte of an NVIDIA card.
        twin._connection = self._connect()
        twin.capabilities = dataclasses.replace(self.capabilities, **capabilities)
        return twin

    def __enter__(self) -> Device:
        entered.devices.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        entered.devices.pop()

    def __repr__(self) -> str:
        return f"<Device {self.kind}: {self.name} ({self.platform} {self.driver_version})>"


DeviceLike: TypeAlias = Device | int | str | None
"""Whatever :func:`get_device` takes."""
