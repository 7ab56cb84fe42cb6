"""The sanitizer in a Python process that ``clarion sanitize`` has started."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from clarion._runtime.driver.calls import loader_address
from clarion._sanitizer.journal import FOLDER, Journal
from clarion._sanitizer.layer import loaders
from clarion._sanitizer.session import checking_everything

_CALLERS = ("pyopencl._cl", "clarion._native.core")
_WATCH_SECONDS = 0.25
_until_exit = ExitStack()
_finishers: list[Callable[[], None]] = []


def start() -> None:
    journal = Journal(Path(os.environ[FOLDER]))
    batches = _until_exit.enter_context(checking_everything(journal))
    loaders.leave_to_python(
        loader_address("clGetPlatformIDs"), [str(sys.modules[x].__file__) for x in _CALLERS]
    )
    is_over = threading.Event()
    _finishers.extend([is_over.set, batches.finish, journal.save])

    def watch() -> None:
        """Collect findings regularly, since a program may be killed before it waits."""
        while not is_over.wait(_WATCH_SECONDS):
            batches.collect()

    def start_watching() -> None:
        # No thread can be started while the interpreter exits.
        with suppress(RuntimeError):
            threading.Thread(target=watch, name="clarion-sanitizer", daemon=True).start()

    # Start the thread late, since a program may fork before its first launch, and threads make that
    # unsafe.
    batches.at_first_launch = start_watching
    leave = os._exit

    def leave_at_once(status: int) -> NoReturn:
        try:
            finish()
        finally:
            leave(status)

    def restart() -> None:
        batches.forget()
        # This process may have outlived the run.
        with suppress(FileNotFoundError):
            journal.restart()

    os._exit = leave_at_once
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=restart)


def finish() -> None:
    """Read the findings that are still on the device, and save the report."""
    for each in _finishers:
        each()
