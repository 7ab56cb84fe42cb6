"""The commands and their options."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from clarion._cli.bench import measure, report, transfers
from clarion._cli.devices import show_devices
from clarion._core.errors import ClarionError
from clarion._core.settings import parse_size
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
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Time transfers of this size, such as 1GiB, instead."),
    ] = None,
    json_path: Annotated[Path | None, typer.Option("--json", help="Also save the figures.")] = None,
) -> None:
    """Time Clarion beside NumPy, and beside CuPy and JAX where they are installed."""
    console = Console(highlight=False)
    results: measure.Results | transfers.Results
    with get_device(device) as chosen, console.status("") as status:
        if memory is None:
            results = measure.run(chosen, size, calls, status.update)
        else:
            nbytes = parse_size(memory, chosen.capabilities.global_memory, "--memory")
            if nbytes < transfers.MIN_BYTES:
                raise typer.BadParameter(f"--memory {memory} is less than 1MiB")
            results = transfers.run(chosen, nbytes, status.update)
    report.show(console, results)
    if json_path is not None:
        json_path.write_text(json.dumps(dataclasses.asdict(results), indent=2) + "\n")
    if not results.are_right():
        raise typer.Exit(1)


def main() -> None:
    try:
        app(prog_name="clarion")
    except (ClarionError, OSError) as error:
        sys.exit(f"clarion: {error}")
