"""Finding devices, and choosing one."""

from __future__ import annotations

import os
import re
import sys
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from clarion._core import settings
from clarion._core.errors import DriverError, NoDeviceError
from clarion._runtime.driver import pocl_linker, programs
from clarion._runtime.driver.calls import call, refuse_calls_after_fork
from clarion._runtime.driver.capabilities import INTEL_CPU, POCL
from clarion._runtime.driver.device import Device, entered
from clarion._runtime.driver.other_caches import writable_caches

if TYPE_CHECKING:
    import pyopencl as cl

# Best last. Intel's compiles faster than PoCL. Others may be simulators or software renderers.
_KNOWN_CPU_DRIVERS = {POCL: 1, INTEL_CPU: 2}
_POCL_WITHOUT_DEVICE = ", as when it cannot write its cache: set XDG_CACHE_HOME or POCL_CACHE_DIR"
_ADVICE = """\
Install one of:
  a GPU driver with OpenCL: NVIDIA's driver, AMD's rocm-opencl-runtime, Intel's intel-opencl-icd
  a CPU driver: `pip install pocl-binary-distribution` (Linux x86-64),
    `apt install pocl-opencl-icd` (Debian, Ubuntu) or `conda install -c conda-forge pocl`"""


@dataclass
class Survey:
    """The devices of this machine, best first, and what was left out."""

    devices: list[Device] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    default: Device | None = None
    # For each device that was tried, why it cannot build a kernel, or None if it can.
    faults: dict[Device, str | None] = field(default_factory=dict)


_lock = threading.RLock()
_survey: Survey | None = None


def survey() -> Survey:
    global _survey
    with _lock:
        if _survey is None:
            refuse_calls_after_fork()
            with writable_caches():
                _survey = search()
        return _survey


def search() -> Survey:
    import pyopencl as cl

    found = Survey()
    try:
        platforms = call("clGetPlatformIDs", cl.get_platforms)
    except DriverError as error:
        found.skipped.append(str(error))
        return found
    seen = set()
    for number, platform in enumerate(platforms):
        try:
            # A loader lists a platform once for each file that names it.
            identity = call("clGetPlatformInfo", _identify, platform)
            if identity not in seen:
                handles = call("clGetDeviceIDs", platform.get_devices)
                found.devices += [call("clGetDeviceInfo", Device, handle) for handle in handles]
                seen.add(identity)
                if not handles:
                    hint = _POCL_WITHOUT_DEVICE if identity[0] == POCL else ""
                    found.skipped.append(f"platform {number}: {identity[0]} has no device{hint}")
        except DriverError as error:
            found.skipped.append(f"platform {number}: {error}")
    found.devices.sort(key=_merit, reverse=True)
    return found


def _identify(platform: cl.Platform) -> tuple[str, str]:
    return platform.name, platform.version


def _merit(device: Device) -> tuple[int, ...]:
    """float64 comes before speed, since NumPy's default dtype needs it."""
    can = device.capabilities
    if device.kind == "gpu":
        return (2, not can.unified_memory, can.fp64, can.compute_units)
    rank = _KNOWN_CPU_DRIVERS.get(device.platform, 0)
    return (device.kind == "cpu", can.fp64, rank, *_version(device))


def _version(device: Device) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", device.driver_version)[:2])


def fault(device: Device) -> str | None:
    """Why this device cannot run Clarion's kernels, or None if it can."""
    with _lock:
        faults = survey().faults
        if device not in faults:
            faults[device] = _find_fault(device)
        return faults[device]


def _find_fault(device: Device) -> str | None:
    is_old_pocl = device.platform == POCL and _version(device) < (4,)
    if is_old_pocl and device.kind == "cpu" and (fault := pocl_linker.prepare()):
        return fault
    try:
        programs.probe(device._connect().compiler, programs.exact_options(device.capabilities))
    except DriverError as error:
        return f"it cannot build a kernel: {error}"
    return None


def devices() -> list[Device]:
    """List the OpenCL devices, best first.

    Returns
    -------
    list of Device
        Empty if there is no driver. A device is tried out only when it is first used.

    Examples
    --------
    >>> {each.kind for each in xp.devices()} <= {"gpu", "cpu", "accelerator"}
    True
    """
    return list(survey().devices)


def get_device(which: Device | int | str | None = None) -> Device:
    """Return the default device, or the best working device that matches ``which``.

    Parameters
    ----------
    which : Device, int or str, optional
        ``"gpu"``, ``"cpu"``, an index into :func:`devices`, or part of the name of a device or its
        platform. The default is the innermost ``with device:`` of this thread, else
        ``CLARION_DEVICE``, else the best GPU, else the best CPU driver.

    Returns
    -------
    Device
        The same object each time for the same device.

    Raises
    ------
    NoDeviceError
        If no device matches, or none of those that match works.
    TypeError
        If ``which`` has another type.

    Examples
    --------
    >>> xp.zeros(3).device is xp.get_device()
    True
    """
    if which is not None:
        if isinstance(which, Device):
            return which
        if isinstance(which, bool) or not isinstance(which, int | str):
            raise TypeError(f"a device is a Device, an index or a name, not {which!r}")
        return _choose(str(which), f"device {which!r}")
    if entered.devices:
        return entered.devices[-1]
    found = _survey or survey()
    if found.default is None:
        wanted = settings.device()
        found.default = _choose(wanted, f"CLARION_DEVICE={wanted!r}")
    return found.default


def likely_default() -> Device:
    """The default device if it works, which takes a compile to learn."""
    found, wanted = survey(), settings.device()
    candidates = _matching(wanted, found.devices)
    return found.default or (candidates[0] if candidates else get_device())


def _choose(wanted: str | None, request: str) -> Device:
    found = survey()
    candidates = _matching(wanted, found.devices)
    if found.devices and not candidates:
        listed = "".join(f"\n  {number}: {each!r}" for number, each in enumerate(found.devices))
        raise NoDeviceError(
            f"{request} matches no device. Give gpu, cpu, an index or part of a name:{listed}"
        )
    for device in candidates:
        if fault(device) is None:
            return device
    problems = [*found.skipped, *(f"{device!r}: {fault(device)}" for device in candidates)]
    raise NoDeviceError(
        "\n".join(
            [
                "Clarion found no working OpenCL device.",
                f"Searched: {_places_searched()}.",
                *(f"  {problem}" for problem in problems),
                _ADVICE,
            ]
        )
    )


def _matching(wanted: str | None, available: list[Device]) -> list[Device]:
    if wanted is None:
        return available
    wanted = wanted.strip().lower()
    if wanted in ("gpu", "cpu"):
        return [device for device in available if device.kind == wanted]
    # A larger number may be part of a name, as 4090 is.
    if wanted.isdecimal() and len(wanted) <= 2:
        return available[int(wanted) : int(wanted) + 1]
    return [device for device in available if wanted in _searchable_name(device)]


def _searchable_name(device: Device) -> str:
    alias = " pocl" if device.platform == POCL else ""
    return f"{device.name} {device.platform}{alias}".lower()


def _places_searched() -> str:
    chosen = [
        f"{name}={os.environ[name]}"
        for name in ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES")
        if os.environ.get(name)
    ]
    if not os.environ.get("OCL_ICD_VENDORS"):
        system = {"win32": "the registry", "darwin": "the system's OpenCL framework"}
        chosen += [system.get(sys.platform, "/etc/OpenCL/vendors"), "drivers installed with pip"]
    return ", ".join(chosen)
