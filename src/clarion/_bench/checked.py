"""The cost of the sanitizer, beside Oclgrind's where that is installed."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import ClarionError
from clarion._core.settings import SANITIZER_LEVELS
from clarion._kernels.kernel import Kernel
from clarion._kernels.program import Program
from clarion._numpy.creation import asarray, zeros
from clarion._numpy.execution import synchronize
from clarion._runtime.driver.device import Device

_SOURCE = resources.files(__package__).joinpath("checked.cl")
_PEER = resources.files(__package__).joinpath("on_oclgrind.py")
# On a CPU they are as large as Oclgrind's patience allows.
_SIDES = {
    "gpu": {"saxpy": 8192, "stencil": 8192, "matmul": 2048},
    "cpu": {"saxpy": 1024, "stencil": 1024, "matmul": 192},
}
_OCLGRIND_FLAGS = {"bounds": [], "all": ["--data-races", "--uninitialized"]}
_CALLS, _ROUNDS = 10, 5
# A GPU that drives a display is reset if a kernel takes two seconds.
_LONGEST_LAUNCH_SECONDS = 0.5


@dataclass
class Row:
    kernel: str
    side: int
    seconds: dict[str, float]
    """For one launch, by ``native``, each level, and ``oclgrind`` with each level."""
    is_right: bool


@dataclass
class Results:
    device: str
    rows: list[Row]

    def are_right(self) -> bool:
        return all(row.is_right for row in self.rows)


def _expected(kernel: str, a: NDArray[Any], b: NDArray[Any]) -> Any:
    if kernel != "stencil":
        return 2 * a + b if kernel == "saxpy" else a @ b
    neighbours = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    return np.pad(neighbours - 4 * a[1:-1, 1:-1], 1)


def _timed(launch: Callable[[], None]) -> float:
    rounds = []
    for _ in range(_ROUNDS + 1):
        synchronize()
        start = time.perf_counter()
        for _ in range(_CALLS):
            launch()
        synchronize()
        rounds.append((time.perf_counter() - start) / _CALLS)
    return statistics.median(rounds[1:])


def _safe_side(largest: int, seconds_at: Callable[[int], float]) -> int:
    """Double a small side while a launch will stay short, though it take eight times as long."""
    side = largest // 16
    while side < largest and 8 * seconds_at(side) <= _LONGEST_LAUNCH_SECONDS:
        side *= 2
    return side


def _seconds_at(kernel: Kernel, side: int) -> float:
    arrays = [zeros((side, side), np.float32) for _ in range(3)]
    return _timed(partial(kernel, (side, side), (16, 16), *arrays, side))


def _on_oclgrind(kernel: str, side: int, level: str) -> float:
    arguments = [sys.executable, "-P", str(_PEER), str(_SOURCE), kernel, str(side)]
    command = ["oclgrind", *_OCLGRIND_FLAGS[level], *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ClarionError(f"Oclgrind failed on {kernel}:\n{result.stderr}")
    return float(result.stdout)


def run(device: Device, say: Callable[[str], None]) -> Results:
    levels = ("native", *SANITIZER_LEVELS)
    programs = {x: Program(_SOURCE.read_text(), sanitize=x != "native" and x) for x in levels}
    rows = []
    for kernel, side in _SIDES.get(device.kind, _SIDES["gpu"]).items():
        if device.kind != "cpu":
            side = _safe_side(side, partial(_seconds_at, programs["all"][kernel]))
        # Small whole numbers, so that every order of summing gives the same result.
        a, b = np.random.default_rng(0).integers(0, 4, (2, side, side), np.int8).astype(np.float32)
        inputs, expected, row = (
            (asarray(a), asarray(b)),
            _expected(kernel, a, b),
            Row(kernel, side, {}, True),
        )
        for level, program in programs.items():
            say(f"{kernel}: {level}")
            out = zeros((side, side), np.float32)
            row.seconds[level] = _timed(
                partial(program[kernel], (side, side), (16, 16), out, *inputs, side)
            )
            row.is_right &= np.array_equal(out.get(), expected) and not program.unchecked
        for level in SANITIZER_LEVELS if device.kind == "cpu" and shutil.which("oclgrind") else ():
            say(f"{kernel}: Oclgrind, {level}")
            row.seconds[f"oclgrind {level}"] = _on_oclgrind(kernel, side, level)
        rows.append(row)
    return Results(repr(device), rows)
