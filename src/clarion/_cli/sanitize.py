"""``clarion sanitize``."""

import os
import shutil
import signal
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from clarion._cli.scripts import runner
from clarion._core.errors import SettingError
from clarion._sanitizer.ledger import Scope, complaint_about, status_of
from clarion._sanitizer.suppressions import NO_LAUNCHES, rules_of, shipped_rules

_SIGNALLED = 128
_NO_OPENCL = (
    "nothing was checked: no OpenCL call was seen. If the program makes any, the layer did not "
    "load. It cannot enter a program that is static, 32-bit or setuid, that clears its "
    "environment, or that opens a loader without layers by its path. "
    f"To accept a run without OpenCL, suppress '{NO_LAUNCHES}'."
)


def run_checked(
    words: Sequence[str],
    level: str,
    suppress: Sequence[str | Path],
    kernels: Sequence[str],
    json_path: Path | None,
    sarif_path: Path | None,
) -> int:
    """Run a program with checks. Return its exit status, or the sanitizer's if it succeeded."""
    from clarion._sanitizer import runs
    from clarion._sanitizer.outputs import Outputs

    command, scope = _command(words), Scope(level, [*rules_of(suppress), *shipped_rules()], kernels)
    outputs = Outputs(json_path, sarif_path)
    report, status, saw_opencl = runs.run(command, scope)
    complaint = complaint_about(report, scope)
    complaint = _NO_OPENCL if complaint and not saw_opencl else complaint
    outputs.save(report, complaint)
    if status < 0:
        print(
            f"clarion: the program was ended by a signal: {signal.strsignal(-status)}",
            file=sys.stderr,
        )
    if complaint:
        print(f"clarion: {complaint}", file=sys.stderr)
    is_one_line = "\n" not in str(report)
    print(f"clarion: {report}" if is_one_line else f"\n{report}", file=sys.stderr)
    return _SIGNALLED - status if status < 0 else status or status_of(report, complaint)


def _command(words: Sequence[str]) -> list[str]:
    """Return the command line to start. A Python script or module gets this interpreter."""
    from clarion._sanitizer.layer import loaders

    first, follows_dashes = words[0], sys.argv[-len(words) - 1 :][0] == "--"
    is_python = (
        first.startswith("-")
        or first.endswith(".py")
        or os.path.isdir(first)
        or zipfile.is_zipfile(first)
    )
    if is_python or not (follows_dashes or _is_binary(first)):
        # This raises if the script does not exist.
        runner(words)
        return [sys.executable, *words]
    if (path := shutil.which(first if follows_dashes else os.path.abspath(first))) is None:
        problem = (
            "is not executable" if os.sep in first and os.path.exists(first) else "was not found"
        )
        advice = f": write ./{first}" if os.sep not in first and os.path.exists(first) else ""
        raise SettingError(f"the program {first} {problem}{advice}")
    if not loaders.IS_SUPPORTED:
        raise SettingError("only Python programs can be checked here: others need 64-bit Linux")
    return [first if follows_dashes else path, *words[1:]]


def _is_binary(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
