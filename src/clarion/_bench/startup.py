"""The time to a first result, in new processes with a warm cache."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from importlib import resources

from clarion._core.errors import ClarionError
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.discovery import devices

_SCRIPT = resources.files(__package__).joinpath("first_result.py")
_PHASES = ("import NumPy", "import PyOpenCL", "import Clarion", "open the driver", "first result")
_OWN_PHASES = ("import Clarion", "first result")
_PROCESSES = 3
_EXPECTED = sum(range(1000))


def _in_new_process(device: Device, environment: dict[str, str]) -> tuple[dict[str, float], int]:
    """The seconds of each phase, and how many programs it compiled."""
    command = [sys.executable, "-P", str(_SCRIPT), str(devices().index(device))]
    child = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if child.returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise ClarionError(f"a new process ended with {child.returncode}: {last_line}")
    seconds, total, built = json.loads(child.stdout)
    if not math.isclose(total, _EXPECTED, rel_tol=1e-6):
        raise ClarionError(f"the first result is {total}, not {_EXPECTED}")
    phases = dict(zip(_PHASES, seconds))
    phases["beyond NumPy and the driver"] = sum(phases[name] for name in _OWN_PHASES)
    return phases, built


def run(device: Device) -> dict[str, float]:
    """The median seconds of each phase."""
    environment = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        # Or the figure would be Python's time to compile its own source.
        if environment.pop("PYTHONDONTWRITEBYTECODE", None):
            environment["PYTHONPYCACHEPREFIX"] = folder
        _, *warm = (_in_new_process(device, environment) for _ in range(1 + _PROCESSES))
    if any(built for _, built in warm):
        raise ClarionError("every new process compiles again: is CLARION_CACHE_DIR writable?")
    return {name: statistics.median(phases[name] for phases, _ in warm) for name in warm[0][0]}
