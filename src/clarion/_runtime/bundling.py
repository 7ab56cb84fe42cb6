"""When a plan gets its bundles. They only save time, so nothing waits for their compile."""

import threading
from collections.abc import Callable
from contextlib import suppress

from clarion._compiler.bundles import Bundle
from clarion._core.errors import DriverError
from clarion._runtime.executable import Executable
from clarion._runtime.kernels import KernelCache

# One at a time, since Python waits for the thread before it exits.
_building: list[threading.Thread] = []


def start(executable: Executable, cache: KernelCache) -> None:
    """Start building a hot plan's bundles, unless another plan's are being built."""
    if any(thread.is_alive() for thread in _building):
        return
    executable.bundles = {}

    def build() -> None:
        stretches, target = executable.stretches, executable.target
        bundles = [Bundle(executable.steps[first:stop], target) for first, stop in stretches]
        with suppress(DriverError, OSError):
            kernels = cache.get([bundle.source for bundle in bundles], is_awaited=False)
            executable.bundles = {
                first: (bundle, kernel, stop)
                for (first, stop), bundle, kernel in zip(stretches, bundles, kernels)
                if cache.exceeded_limit([bundle], [kernel]) is None
            }

    if not cache.is_checked:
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
