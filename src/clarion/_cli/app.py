"""The commands and their options."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from clarion._bench import checked, npbench, overlap, processes, report, suite, transfers
from clarion._bench.chart import require_matplotlib
from clarion._bench.command import run_npbench, run_sections, save_json
from clarion._bench.peers import PEERS
from clarion._cli.devices import show_devices
from clarion._cli.profile import run_profiled
from clarion._cli.run import run_bound
from clarion._cli.sanitize import run_checked
from clarion._core.errors import ClarionError
from clarion._core.sizes import parse_size
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.discovery import get_device


class Level(enum.StrEnum):
    bounds = "bounds"
    all = "all"


_PASSING_ARGUMENTS_ON = {"allow_interspersed_args": False, "ignore_unknown_options": True}
_Program = Annotated[
    list[str],
    typer.Argument(metavar="SCRIPT [ARGS]...", help="Or -m MODULE [ARGS]..., as for python."),
]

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
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help=f"Part of a case's name, or one of {', '.join(suite.SECTIONS)}. Repeatable.",
        ),
    ] = None,
    peers: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            help=f"Some of {','.join(PEERS)}, or none. Without numpy, the first is the oracle.",
            show_default="all that are installed and suit the device",
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=8,
            help="The side of the kernels' inputs. The other large cases scale with it.",
            show_default="8192, and less on a CPU",
        ),
    ] = None,
    calls: Annotated[int, typer.Option(min=1, help="The most calls to time in a row.")] = 100,
    device: Annotated[str | None, typer.Option(help="As for CLARION_DEVICE.")] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Time transfers of this size, such as 1GiB, instead."),
    ] = None,
    sanitizer: Annotated[
        bool, typer.Option("--sanitizer", help="Time the sanitizer's checks instead.")
    ] = False,
    streams: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="Time a pipeline of this size, and the profiler, instead."
        ),
    ] = None,
    checkout: Annotated[
        Path | None,
        typer.Option(
            "--npbench",
            metavar="FOLDER",
            help="Time the programs of this NPBench checkout instead.",
        ),
    ] = None,
    scripts: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Time these scripts, or NPBench's, under Python and `clarion run` instead.",
        ),
    ] = None,
    preset: Annotated[
        str, typer.Option(help=f"NPBench's sizes: one of {', '.join(npbench.PRESETS)}.")
    ] = "S",
    json_path: Annotated[Path | None, typer.Option("--json", help="Also save the figures.")] = None,
    chart: Annotated[
        Path | None,
        typer.Option(metavar="FILE.svg", help="Also save a chart. It needs matplotlib."),
    ] = None,
) -> None:
    """Time Clarion beside NumPy and whichever other array libraries are installed."""
    separate = sanitizer + (memory is not None) + (streams is not None) + (scripts is not None)
    if separate + (checkout is not None) > 1:
        raise typer.BadParameter(
            "--sanitizer, --memory, --streams, --scripts and --npbench are separate benchmarks"
        )
    if preset not in npbench.PRESETS:
        raise typer.BadParameter(f"--preset {preset!r} is not one of: {', '.join(npbench.PRESETS)}")
    if not separate:
        if chart is not None:
            require_matplotlib()
        names = _peer_names(peers)
        with get_device(device) as chosen:
            if checkout is None:
                sections = suite.choose(chosen, size, only or ())
                found = run_sections(chosen, sections, names, calls, json_path, chart)
            else:
                programs = npbench.find(checkout, only or ())
                found = run_npbench(chosen, programs, preset, names, json_path, chart)
        raise typer.Exit(0 if found.are_right() else 1)
    if (only and scripts is None) or peers or chart:
        raise typer.BadParameter(
            "--only, --peers and --chart do not go with --sanitizer, --memory or --streams, "
            "and only --only goes with --scripts"
        )
    console = Console(highlight=False)
    results: report.AnyResults
    with get_device(device) as chosen, console.status("") as status:
        if scripts is not None:
            results = processes.run(
                repr(chosen), scripts, only or (), preset, status.update, device
            )
        elif memory is not None:
            results = transfers.run(chosen, _size(memory, "--memory", chosen), status.update)
        elif streams is not None:
            results = overlap.run(chosen, _size(streams, "--streams", chosen), status.update)
        else:
            results = checked.run(chosen, status.update)
    report.show(console, results)
    save_json(json_path, results)
    if not results.are_right():
        raise typer.Exit(1)


def _peer_names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    names = [name for name in text.lower().replace(",", " ").split() if name != "none"]
    for name in names:
        if name not in PEERS:
            raise typer.BadParameter(f"--peers: {name!r} is not one of: {', '.join(PEERS)}, none")
    return list(dict.fromkeys(names))


def _size(text: str, option: str, device: Device) -> int:
    nbytes = parse_size(text, device.capabilities.global_memory, option)
    if nbytes < transfers.MIN_BYTES:
        raise typer.BadParameter(f"{option} {text} is less than 1MiB")
    return nbytes


@app.command(context_settings=_PASSING_ARGUMENTS_ON)
def run(
    program: _Program,
    summary: Annotated[
        bool,
        typer.Option("--summary", help="Say where each line ran, and why."),
    ] = False,
) -> None:
    """Run an unmodified NumPy script, with its large work on the device where that pays."""
    sys.exit(run_bound(program, summary))


@app.command(context_settings=_PASSING_ARGUMENTS_ON)
def profile(
    program: _Program,
    bind_numpy: Annotated[
        bool, typer.Option("--bind-numpy", help="Place the script's NumPy work as `run` does.")
    ] = False,
    exact: Annotated[
        bool, typer.Option("--exact", help="Time every launch, not a sample of the brief ones.")
    ] = False,
    output: Annotated[
        Path, typer.Option(metavar="NAME", help="Save NAME.html and NAME.json.")
    ] = Path("clarion-profile"),
    rows: Annotated[int, typer.Option(min=1, help="The most rows to print of each kind.")] = 15,
) -> None:
    """Run a script, show where its time and memory went, and save a page and a trace."""
    sys.exit(run_profiled(program, bind_numpy, exact, output, rows))


@app.command(context_settings=_PASSING_ARGUMENTS_ON)
def sanitize(
    program: Annotated[
        list[str],
        typer.Argument(
            metavar="-- PROGRAM [ARGS]...", help="Or a Python script, or -m MODULE, as for python."
        ),
    ],
    checks: Annotated[
        Level, typer.Option(help="`all` adds races, unset reads and divergence, and is slower.")
    ] = Level.bounds,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Check only this kernel. It may hold *. Repeatable."),
    ] = None,
    json_path: Annotated[Path | None, typer.Option("--json", help="Also save the report.")] = None,
    sarif: Annotated[Path | None, typer.Option(help="Also save the report as SARIF.")] = None,
    suppress: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Ignore findings by KIND, FILE[:LINE] or kernel=NAME."),
    ] = None,
    suppressions: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file of such rules.")
    ] = None,
) -> None:
    """Run an unmodified program in any language, and check every OpenCL kernel that it launches.

    If the program succeeds, the status is 1 for findings, and 10 if a kernel or all went unchecked.
    """
    rules = [*(suppress or ()), *(suppressions or ())]
    sys.exit(run_checked(program, checks.value, rules, kernel or (), json_path, sarif))


def main() -> None:
    try:
        app(prog_name="clarion")
    except (ClarionError, ModuleNotFoundError, OSError) as error:
        sys.exit(f"clarion: {error}")
