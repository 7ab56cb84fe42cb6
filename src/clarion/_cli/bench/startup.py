"""The time to a first result, in new processes with a warm cache."""

import json
import math
import statistics
import subprocess
import sys
from importlib import resources

from clarion._core.errors import ClarionError
from clarion._driver.device import Device
from clarion._driver.discovery import devices

_SCRIPT = resources.files(__package__).joinpath("first_result.py")
_PHASES = ("import NumPy", "import PyOpenCL", "import Clarion", "open the driver", "first result")
_OWN_PHASES = ("import Clarion", "first result")
_PROCESSES = 3
_EXPECTED = sum(range(1000))


def _in_new_process(device: Device) -> tuple[dict[str, float], bool]:
    """The seconds of each phase, and whether the cache was warm."""
    command = [sys.executable, "-P", str(_SCRIPT), str(devices().index(device))]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise ClarionError(f"a new process ended with {child.returncode}: {last_line}")
    seconds, total, built = json.loads(child.stdout)
    if not math.isclose(total, _EXPECTED, rel_tol=1e-6):
        raise ClarionError(f"the first result is {total}, not {_EXPECTED}")
    phases = dict(zip(_PHASES, seconds))
    phases["beyond NumPy and the driver"] = sum(phases[name] for name in _OWN_PHASES)
    return phases, not built


def run(device: Device) -> dict[str, float]:
    """The median seconds of each phase."""
    warm = []
    for _ in range(_PROCESSES + 1):
        phases, is_warm = _in_new_process(device)
        warm += [phases] * is_warm
        if len(warm) == _PROCESSES:
            return {name: statistics.median(each[name] for each in warm) for name in phases}
    raise ClarionError("every new process compiles again: is CLARION_CACHE_DIR writable?")
