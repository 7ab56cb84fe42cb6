"""When a plan gets its bundles. They only save time, so nothing waits for their compile."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from clarion._compiler.bundles import find_bundles
from clarion._core.errors import DriverError
from clarion._runtime.executable import Executable
from clarion._runtime.kernels import KernelCache

_HOT_LAUNCHES, _HOT_RUNS = 256, 3

# One at a time, since Python waits for the thread before it exits.
_building: list[threading.Thread] = []


def note_run(executable: Executable, numbers: Sequence[float], cache: KernelCache) -> None:
    """Count a run of a plan that has no bundles yet, and start building them once it is hot."""
    executable.runs += 1
    is_hot = executable.runs >= max(_HOT_RUNS, _HOT_LAUNCHES / len(executable.steps))
    if not is_hot or any(thread.is_alive() for thread in _building):
        return
    executable.bundles = {}
    found = {} if cache.is_checked else find_bundles(executable.steps, numbers, executable.target)

    def build() -> None:
        with suppress(DriverError, OSError):
            kernels = cache.get([bundle.launch.source for bundle in found.values()])
            executable.bundles = {
                first: (bundle, kernel)
                for (first, bundle), kernel in zip(found.items(), kernels)
                if cache.exceeded_limit([bundle.launch], [kernel]) is None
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
