"""When a plan gets its bundles. They only save time, so nothing waits for their compile."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from clarion._compiler.schedule.bundles import find_bundles
from clarion._core.errors import DriverError

if TYPE_CHECKING:
    from clarion._engine.executor import Executable
    from clarion._engine.runtime import Runtime

_HOT_LAUNCHES, _HOT_RUNS = 256, 3

# One at a time, since Python waits for the thread before it exits.
_building: list[threading.Thread] = []


def note_run(executable: Executable, numbers: Sequence[float], runtime: Runtime) -> None:
    """Of a plan whose ``bundles`` is still None."""
    executable.runs += 1
    is_hot = executable.runs >= max(_HOT_RUNS, _HOT_LAUNCHES / len(executable.steps))
    if not is_hot or any(thread.is_alive() for thread in _building):
        return
    executable.bundles = {}
    found = {} if runtime.is_checked else find_bundles(executable.steps, numbers, executable.target)

    def build() -> None:
        with suppress(DriverError, OSError):
            kernels = runtime.kernels([bundle.launch.source for bundle in found.values()])
            executable.bundles = {
                first: (bundle, kernel)
                for (first, bundle), kernel in zip(found.items(), kernels)
                if runtime.exceeded_limit([bundle.launch], [kernel]) is None
            }

    if found:
        _in_background(build)


def wait() -> None:
    for thread in _building[:]:
        if thread.is_alive():
            thread.join()


def _in_background(work: Callable[[], None]) -> None:
    _building[:] = [thread := threading.Thread(target=work, name="clarion-bundles", daemon=False)]
    # None can be started while the interpreter exits.
    with suppress(RuntimeError):
        thread.start()
