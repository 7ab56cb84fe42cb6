"""One run of ``clarion sanitize``: a program and all of its children, and their one report."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clarion._sanitizer import journal
from clarion._sanitizer.findings import Report, merged
from clarion._sanitizer.layer import loaders
from clarion._sanitizer.ledger import Scope
from clarion._sanitizer.rewrite.parsing import libclang

_STARTUP = Path(__file__).parent / "python" / "startup"
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


class Run(NamedTuple):
    report: Report
    status: int
    """The program's exit status, or minus the number of the signal that ended it."""
    saw_opencl: bool


def run(command: Sequence[str], scope: Scope) -> Run:
    libclang()
    with tempfile.TemporaryDirectory(
        prefix="clarion-sanitize-", ignore_cleanup_errors=True
    ) as name:
        folder, server = Path(name), None
        journal.write_scope(folder, scope)
        changes = {journal.FOLDER: name} | loaders.before("PYTHONPATH", str(_STARTUP))
        # In a Python that gets no hooks, PyOpenCL's cache would hide the source from the layer.
        changes["PYOPENCL_NO_CACHE"] = "1"
        if loaders.IS_SUPPORTED:
            from clarion._sanitizer.layer.server import Server

            server = Server(scope)
            changes |= loaders.variables(command[0], server.name, folder)
        status = _supervise(command, os.environ | changes)
        reports = (server.reports() if server else []) + journal.read_reports(folder, scope)
    return Run(merged(reports, scope.level), status, bool(reports))


def _supervise(command: Sequence[str], environment: dict[str, str]) -> int:
    """Run the program and return its status. Signals go to it, so a report still follows."""
    child = subprocess.Popen(command, env=environment, close_fds=False)

    def pass_on(number: int, frame: object) -> None:
        # The terminal sends these signals to the program too.
        if not (signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _is_in_foreground()):
            child.send_signal(number)

    numbers = [getattr(signal, each) for each in _PASSED_ON if hasattr(signal, each)]
    handlers = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        return child.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    if os.name != "posix":
        return True
    with suppress(OSError), open(os.ctermid()) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
