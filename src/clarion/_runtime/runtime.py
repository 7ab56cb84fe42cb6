"""Finding the runtime of a device, which is made at its first use."""

import threading

from clarion._runtime.driver.device import Device
from clarion._runtime.driver.discovery import get_device
from clarion._runtime.tape import Runtime

_runtimes: dict[Device, Runtime] = {}
_creation_lock = threading.Lock()


def runtime_of(which: Device | int | str | None = None) -> Runtime:
    device = get_device(which)
    runtime = _runtimes.get(device)
    if runtime is None:
        with _creation_lock:
            runtime = _runtimes[device] = _runtimes.get(device) or Runtime(device)
    return runtime


def open_runtimes() -> list[Runtime]:
    return list(_runtimes.values())
