"""``clarion run``."""

import os
import sys
from collections.abc import Callable, Sequence

from clarion._cli.scripts import flush_output, runner
from clarion._core import ownership
from clarion._drop_in import imports, placement


def bound_runner(command: Sequence[str]) -> Callable[[], int]:
    """Like :func:`runner`, with the program's NumPy work placed by Clarion."""
    run, first = runner(command, imports.compile_source), command[0]
    module = first.removeprefix("-m") or command[1] if first.startswith("-m") else None
    if module is None and os.path.exists(first):
        ownership.claim(first)
    # Without this mark, pytest warns that its plugin's package was imported before it.
    sys.modules["clarion"].__doc__ = f"{sys.modules['clarion'].__doc__}\nPYTEST_DONT_REWRITE"
    placement.start()
    imports.install(module and module.partition(".")[0])
    return run


def run_bound(command: Sequence[str], shows_summary: bool) -> int:
    run = bound_runner(command)
    if not shows_summary:
        return run()
    from rich.console import Console

    from clarion._drop_in.summary import summarized

    status, summary = summarized(run)
    flush_output()
    Console(stderr=True, highlight=False).print(summary)
    return status
