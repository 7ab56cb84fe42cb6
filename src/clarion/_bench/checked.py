"""The cost of the sanitizer, beside Oclgrind's where that is installed."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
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
from clarion._runtime.runtime import runtime_of
from clarion._sanitizer.layer import loaders
from clarion._sanitizer.ledger import Ledger, Scope

_SOURCE = resources.files(__package__).joinpath("checked.cl")
_PEER = resources.files(__package__).joinpath("on_oclgrind.py")
_LAUNCH_COST = resources.files(__package__).joinpath("launch_cost.py")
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
    launches: dict[str, dict[str, float]]
    """The seconds for a brief launch: by front end, and then by ``native`` and each level."""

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


def _printed(command: list[str], what: str) -> float:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ClarionError(f"{what} failed:\n{result.stderr}")
    return float(result.stdout)


def _on_oclgrind(kernel: str, side: int, level: str) -> float:
    arguments = [sys.executable, "-P", str(_PEER), str(_SOURCE), kernel, str(side)]
    return _printed(["oclgrind", *_OCLGRIND_FLAGS[level], *arguments], f"{kernel} on Oclgrind")


def _launch_costs(device: Device, say: Callable[[str], None]) -> dict[str, dict[str, float]]:
    """An isolated Python gets no hooks, so the layer checks it as it would a C program."""
    flags = {"PyOpenCL": "-P"} | ({"layer": "-I"} if loaders.IS_SUPPORTED else {})
    costs: dict[str, dict[str, float]] = {}
    for front_end, flag in flags.items():
        say(f"launches: {front_end}")
        program = [sys.executable, flag, str(_LAUNCH_COST), device.platform, device.name]
        costs[front_end] = {"native": _printed(program, "a plain launch")}
        for level in SANITIZER_LEVELS:
            command = [sys.executable, "-m", "clarion", "sanitize", "--checks", level, "--"]
            costs[front_end][level] = _printed([*command, *program], "a checked launch")
    return costs


@contextmanager
def _kernel_at(level: str, name: str, row: Row) -> Iterator[Kernel]:
    """Checked as under ``clarion sanitize``. The row is wrong if there is anything to report."""
    from clarion._sanitizer.session import checking_everything

    ledger = Ledger(Scope(level), lambda finding: None)
    with nullcontext() if level == "native" else checking_everything(ledger):
        yield Program(_SOURCE.read_text(), sanitize=False)[name]
    report = ledger.report()
    is_clean = not (report.findings or report.unchecked)
    row.is_right &= is_clean and bool(report.launches) == (level != "native")


def run(device: Device, say: Callable[[str], None]) -> Results:
    # Opened inside a check, the device would go on checking Clarion's own kernels after it.
    runtime_of(device)
    rows = []
    for name, side in _SIDES.get(device.kind, _SIDES["gpu"]).items():
        row = Row(name, side, {}, True)
        if device.kind != "cpu":
            with _kernel_at("all", name, row) as kernel:
                side = row.side = _safe_side(side, partial(_seconds_at, kernel))
        # Small whole numbers, so that every order of summing gives the same result.
        a, b = np.random.default_rng(0).integers(0, 4, (2, side, side), np.int8).astype(np.float32)
        inputs, expected = (asarray(a), asarray(b)), _expected(name, a, b)
        for level in ("native", *SANITIZER_LEVELS):
            say(f"{name}: {level}")
            out = zeros((side, side), np.float32)
            with _kernel_at(level, name, row) as kernel:
                row.seconds[level] = _timed(
                    partial(kernel, (side, side), (16, 16), out, *inputs, side)
                )
            row.is_right &= np.array_equal(out.get(), expected)
        for level in SANITIZER_LEVELS if device.kind == "cpu" and shutil.which("oclgrind") else ():
            say(f"{name}: Oclgrind, {level}")
            row.seconds[f"oclgrind {level}"] = _on_oclgrind(name, side, level)
        rows.append(row)
    return Results(repr(device), rows, _launch_costs(device, say))
