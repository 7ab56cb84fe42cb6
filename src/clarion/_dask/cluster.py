"""Giving each worker of a ``distributed`` cluster a device."""

from __future__ import annotations

import itertools
import os
import socket
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

import dask
import locket
from distributed import LocalCluster, Worker, WorkerPlugin

from clarion._core import settings
from clarion._core.sizes import parse_size
from clarion._dask.tasks import Scoped
from clarion._runtime.driver import discovery
from clarion._runtime.driver.device import Device
from clarion._runtime.memory import control
from clarion._runtime.runtime import runtime_of

Devices: TypeAlias = Sequence[Device | int | str] | None


def _names(devices: Devices) -> list[int | str] | None:
    """Turn devices into indices and names, by which another process can find them."""
    if devices is None:
        return None
    if isinstance(devices, Device | int | str):
        raise TypeError(f"devices is a list with an entry for each worker: write [{devices!r}]")
    names = [discovery.devices().index(x) if isinstance(x, Device) else x for x in devices]
    if not names:
        raise ValueError("devices is empty: list some, or give None for this machine's best")
    for name in names:
        if isinstance(name, bool) or not isinstance(name, int | str):
            raise TypeError(f"a device is a Device, an index or a name, not {name!r}")
    return names


def _best() -> list[int | str]:
    """The default devices: every GPU, else the CPU. None is tried, which would take its memory."""
    wanted = settings.device()
    gpus: list[int | str] = [n for n, x in enumerate(discovery.devices()) if x.kind == "gpu"]
    if gpus and (wanted or "gpu").lower() == "gpu":
        return gpus
    return [wanted or "cpu"]


@contextmanager
def _place_on_machine(group: str) -> Iterator[int]:
    """Hold the lowest number that no other worker on this machine has. A dead worker's is freed."""
    for place in itertools.count():
        name = f"clarion-{group}-{socket.gethostname()}-{place}.lock"
        path = os.path.join(tempfile.gettempdir(), name)
        lock = locket.lock_file(path, timeout=0)
        with suppress(locket.LockError):
            lock.acquire()
            break
    try:
        yield place
    finally:
        with suppress(OSError):
            os.remove(path)
        lock.release()


class DevicePlugin(WorkerPlugin):
    """A Dask plugin that gives each worker a device, and runs each task on a stream of its own.

    Use it for a cluster that is already running, and register it before you make any chunks.

    Parameters
    ----------
    devices : list of Device, int or str, optional
        The workers of each machine take these in turn. They are looked up on that machine, as by
        :func:`clarion.get_device`. The default is what ``CLARION_DEVICE`` names, else every GPU,
        else the best CPU driver.
    device_memory_limit : int or str, optional
        Each worker's budget, as for :func:`clarion.memory.set_limit`. By default, the entries for
        one device share that device's usual budget.

    Attributes
    ----------
    name : str
        ``"clarion"``, under which Dask registers it.

    Raises
    ------
    TypeError, ValueError
        If ``devices`` is not a list of devices, or is empty.
    SettingError
        If the limit is not a size.

    Examples
    --------
    >>> from distributed import Client
    >>> from clarion.dask import DevicePlugin
    >>> with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
    ...     _ = client.register_plugin(DevicePlugin(device_memory_limit="64MiB"))
    ...     client.submit(xp.memory.stats).result().limit
    67108864
    """

    __module__ = "clarion.dask"
    name = "clarion"

    def __init__(
        self, devices: Devices = None, *, device_memory_limit: int | str | None = None
    ) -> None:
        if device_memory_limit is not None:
            parse_size(device_memory_limit, 0, "device_memory_limit")
        self._devices, self._limit = _names(devices), device_memory_limit
        self._group = uuid.uuid4().hex
        self._worker: Worker | None = None
        self._undo = ExitStack()

    def setup(self, worker: Worker) -> None:
        """Called by Dask as a worker starts, or when the plugin is registered."""
        with ExitStack() as undo:
            names = self._devices or _best()
            name = names[undo.enter_context(_place_on_machine(self._group)) % len(names)]
            device = runtime_of(name).device
            limit = self._limit
            if limit is None:
                limit = settings.memory_limit(device.capabilities.global_memory) // names.count(
                    name
                )
            undo.callback(control.set_limit, control.stats(device=device).limit, device=device)
            control.set_limit(limit, device=device)
            # For the whole process, since chunks arrive on threads that run no tasks.
            survey = discovery.survey()
            undo.callback(setattr, survey, "default", survey.default)
            survey.default = device
            self._worker, self._undo = worker, undo.pop_all()

    def teardown(self, worker: Worker) -> None:
        """Called by Dask as a worker closes, or when the plugin is removed."""
        self._worker = None
        self._undo.close()

    def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
        """Called by Dask as a task changes state."""
        if finish == "executing" and self._worker is not None:
            state: Any = self._worker.state.tasks[key]
            if not (state.run_spec.is_coro or isinstance(state.run_spec, Scoped)):
                state.run_spec = Scoped(state.run_spec)


def local_cluster(
    devices: Devices = None,
    *,
    device_memory_limit: int | str | None = None,
    threads_per_worker: int = 2,
    **options: Any,
) -> LocalCluster:
    """Start a Dask cluster on this machine, with a worker process for each device.

    Workers are spawned, so a script must call this under ``if __name__ == "__main__":``.

    Parameters
    ----------
    devices : list of Device, int or str, optional
        An entry for each worker: ``[0, 0]`` is two workers on one device. The default is what
        ``CLARION_DEVICE`` names, else every GPU, else the best CPU driver.
    device_memory_limit : int or str, optional
        Each worker's budget, as for :class:`DevicePlugin`.
    threads_per_worker : int
        With two, one task's transfers can overlap another's kernels.
    **options
        For ``distributed.LocalCluster``. There is no dashboard without a ``dashboard_address``.

    Returns
    -------
    distributed.LocalCluster
        The running cluster, on loopback.

    Raises
    ------
    TypeError
        If ``devices`` is not a list, or the options have ``n_workers`` or ``processes``.
    ValueError
        If ``devices`` is empty, or Dask is set to fork its workers.
    NoDeviceError
        If an entry matches no device.

    Examples
    --------
    >>> import dask.array as da
    >>> from clarion.dask import local_cluster
    >>> with local_cluster([0]) as cluster, cluster.get_client():
    ...     int(da.ones(8, dtype="int64", chunks=4).to_backend("clarion").sum().compute())
    8
    """
    if fixed := sorted(options.keys() & {"n_workers", "processes"}):
        raise TypeError(f"there is one process for each entry of devices, so {fixed[0]} is not set")
    if dask.config.get("distributed.worker.multiprocessing-method") == "fork":
        raise ValueError(
            "OpenCL does not survive a fork: set Dask's distributed.worker.multiprocessing-method "
            "back to 'spawn'"
        )
    names = _names(devices) or _best()
    # A bad name fails here, not in a worker's log. Two names may also mean one device.
    found = discovery.devices()
    indices = [
        x if isinstance(x, int) and 0 <= x < len(found) else found.index(discovery.get_device(x))
        for x in names
    ]
    plugin = DevicePlugin(indices, device_memory_limit=device_memory_limit)
    options["plugins"] = (plugin, *options.get("plugins", ()))
    if options.get("dashboard_address") is None:
        # The scheduler serves its health and metrics anyway, and would compete for port 8787.
        options["dashboard_address"] = "127.0.0.1:0"
        options["scheduler_kwargs"] = {"dashboard": False} | options.get("scheduler_kwargs", {})
    return LocalCluster(
        n_workers=len(indices), threads_per_worker=threads_per_worker, processes=True, **options
    )
