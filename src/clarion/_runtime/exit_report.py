"""Reporting, when the program ends, errors on the device that no read has raised."""

import atexit
import sys
import traceback
from typing import Any

from clarion._core.errors import ClarionError
from clarion._runtime import deferred
from clarion._runtime.runtime import open_runtimes


def report() -> bool:
    """Print the errors that were never raised, and return whether there were any."""
    checks = [x for each in open_runtimes() for tape in each.tapes for x in tape.checks]
    try:
        unraised = [each for each in deferred.failed(checks) if not each.was_raised]
    except ClarionError:
        # The device cannot be asked, as in a forked child.
        return False
    for check in unraised:
        check.was_raised = True
    texts = dict.fromkeys("".join(traceback.format_exception_only(x.error)) for x in unraised)
    for text in texts:
        print(f"clarion: an error on the device was never read:\n{text}", end="", file=sys.stderr)
    return bool(texts)


class _FailingAtExit:
    """A stream whose last flush fails, which makes Python exit with status 120.

    An exit handler has no other way to set the status, apart from ``os._exit``, which would lose
    what the program's open files have buffered.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys.is_finalizing():
            raise OSError


@atexit.register
def _fail_the_process() -> None:
    # After an uncaught exception the status is not 0 anyway.
    if report() and not hasattr(sys, "last_value"):
        sys.stderr = _FailingAtExit(sys.stderr)
