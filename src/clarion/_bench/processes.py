"""Whole scripts, from start to exit, under plain Python and under ``clarion run``."""

import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clarion._bench import npbench
from clarion._core.errors import ClarionError

START_UP = 1.0
"""The seconds that are allowed for starting Clarion, before times are compared."""

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
# Sums and functions such as exp differ in their last bits on a device.
_RELATIVE, _ABSOLUTE = 1e-5, 1e-8


@dataclass
class Row:
    name: str
    python: float
    cold: float
    warm: float
    output: str
    """Beside Python's: "same", "close" if only numbers' last digits differ, or "WRONG"."""

    def ratio(self, seconds: float) -> float:
        return max(seconds - START_UP, 0) / self.python


@dataclass
class Results:
    device: str
    rows: list[Row] = field(default_factory=list)

    def are_right(self) -> bool:
        return all(row.output != "WRONG" for row in self.rows)


def run(
    title: str,
    folder: Path,
    only: Sequence[str],
    preset: str,
    progress: Callable[[str], None],
    device: str | None,
) -> Results:
    """``folder`` has scripts, or folders that each have a ``main.py``, or is NPBench's checkout."""
    results = Results(title)
    with tempfile.TemporaryDirectory(prefix="clarion-bench-") as temporary:
        for name, script in _scripts(folder.absolute(), only, preset, Path(temporary)).items():
            progress(name)
            results.rows.append(_measure(name, script, Path(temporary, "caches", name), device))
    return results


def _scripts(folder: Path, only: Sequence[str], preset: str, temporary: Path) -> dict[str, Path]:
    if (folder / "bench_info").is_dir():
        programs = npbench.find(folder, only)
        for each in programs:
            (temporary / f"run_{each.name}.py").write_text(each.script(preset), encoding="utf-8")
        return {each.name: temporary / f"run_{each.name}.py" for each in programs}
    found = {path.stem: path for path in folder.glob("*.py")}
    found |= {path.parent.name: path for path in folder.glob("*/main.py")}
    if not found:
        raise ClarionError(f"{folder} has no script: give a folder with *.py or */main.py")
    if unknown := [name for name in only if name not in found]:
        raise ClarionError(f"--only {unknown[0]!r} is not one of: {', '.join(sorted(found))}")
    return {name: found[name] for name in sorted(only or found)}


def _measure(name: str, script: Path, caches: Path, device: str | None) -> Row:
    environment = os.environ | {
        "MPLBACKEND": "Agg",
        "CLARION_CACHE_DIR": str(caches / "clarion"),
        "POCL_CACHE_DIR": str(caches / "pocl"),
        "CUDA_CACHE_PATH": str(caches / "nvidia"),
    }
    if device is not None:
        environment["CLARION_DEVICE"] = device

    def timed(*runner: str) -> tuple[float, subprocess.CompletedProcess[str]]:
        began = time.perf_counter()
        ended = subprocess.run(
            [sys.executable, *runner, script.name],
            cwd=script.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        return time.perf_counter() - began, ended

    python, wanted = timed()
    if wanted.returncode:
        raise ClarionError(f"{script} fails in plain Python:\n{wanted.stderr}")
    (cold, first), (warm, second) = timed("-m", "clarion", "run"), timed("-m", "clarion", "run")
    is_repeatable = not (first.returncode or second.returncode) and first.stdout == second.stdout
    output = _compared(first.stdout, wanted.stdout) if is_repeatable else "WRONG"
    return Row(name, python, cold, warm, output)


def _compared(got: str, wanted: str) -> str:
    if got == wanted:
        return "same"
    ours, theirs = _NUMBER.split(got), _NUMBER.split(wanted)
    is_close = [x.split() for x in ours[::2]] == [x.split() for x in theirs[::2]] and all(
        math.isclose(float(x), float(y), rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
        for x, y in zip(ours[1::2], theirs[1::2])
    )
    return "close" if is_close else "WRONG"
