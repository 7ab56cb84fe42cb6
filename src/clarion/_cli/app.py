"""The commands and their options."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from clarion._cli.bench import measure, report
from clarion._cli.devices import show_devices
from clarion._core.errors import ClarionError
from clarion._driver.discovery import get_device

app = typer.Typer(
    help="Plain NumPy code as fused OpenCL kernels, on any GPU or CPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def devices() -> None:
    """List the OpenCL devices, best first, and what each can do."""
    show_devices(Console(highlight=False))


@app.command()
def bench(
    size: Annotated[int, typer.Option(min=3, help="The side of the square inputs.")] = 8192,
    calls: Annotated[int, typer.Option(min=1, help="The most calls to time in a row.")] = 100,
    device: Annotated[str | None, typer.Option(help="As for CLARION_DEVICE.")] = None,
    json_path: Annotated[Path | None, typer.Option("--json", help="Also save the figures.")] = None,
) -> None:
    """Time Clarion beside NumPy, and beside CuPy and JAX where they are installed."""
    console = Console(highlight=False)
    with get_device(device) as chosen, console.status("") as status:
        results = measure.run(chosen, size, calls, status.update)
    report.show(console, results)
    if json_path is not None:
        json_path.write_text(json.dumps(dataclasses.asdict(results), indent=2) + "\n")
    if not all(timing.is_right for row in results.rows for timing in row.timings.values()):
        raise typer.Exit(1)


def main() -> None:
    try:
        app(prog_name="clarion")
    except (ClarionError, OSError) as error:
        sys.exit(f"clarion: {error}")
