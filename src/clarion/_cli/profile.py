"""``clarion profile``."""

import os
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from clarion._cli.run import bound_runner
from clarion._cli.scripts import flush_output, runner
from clarion._core.errors import SettingError
from clarion._profiler import terminal
from clarion._profiler.profile import Profile


def run_profiled(
    command: Sequence[str], binds_numpy: bool, exact: bool, output: Path, rows: int
) -> int:
    # Check the folder first, so that a long run is not lost. The program may change directory.
    output = output.absolute()
    if not os.access(output.parent, os.W_OK) or not output.parent.is_dir():
        raise SettingError(f"cannot write to the folder {output.parent}")
    stem = output.with_suffix("") if output.suffix in (".json", ".html") else output
    run = (bound_runner if binds_numpy else runner)(command)
    with Profile(exact=exact) as profile:
        status = run()
    flush_output()
    profile._title = " ".join(command)
    console, summary = Console(stderr=True, highlight=False), profile._summary()
    terminal.show(console, summary, rows)
    if not (summary.kernels or summary.spans or binds_numpy):
        console.print("No kernel ran. If the program is written for NumPy, add --bind-numpy.")
    for suffix in (".html", ".json"):
        profile.save(f"{stem}{suffix}")
    console.print(Text(f"\nSaved {stem}.html, and {stem}.json for Perfetto."), soft_wrap=True)
    return status
