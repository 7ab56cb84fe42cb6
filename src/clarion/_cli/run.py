"""``clarion run``."""

from collections.abc import Callable, Sequence

from rich.console import Console

from clarion._cli.scripts import flush_output, runner
from clarion._drop_in.imports import bind_numpy
from clarion._drop_in.summary import summarized


def bound_runner(command: Sequence[str]) -> Callable[[], int]:
    """Like :func:`runner`, with NumPy bound from now on."""
    run = runner(command)
    module = command[0].removeprefix("-m") or command[1] if command[0].startswith("-m") else None
    bind_numpy(module and module.partition(".")[0])
    return run


def run_bound(command: Sequence[str], shows_summary: bool) -> int:
    run = bound_runner(command)
    if not shows_summary:
        return run()
    status, table = summarized(run)
    flush_output()
    Console(stderr=True, highlight=False).print(table)
    return status
