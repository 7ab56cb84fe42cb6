"""The benchmark's figures as a table."""

import statistics

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clarion._cli.bench import checked, overlap, transfers
from clarion._cli.bench.measure import Results, Timing
from clarion._core.settings import format_size

AnyResults = Results | checked.Results | overlap.Results | transfers.Results


def show(console: Console, results: AnyResults) -> None:
    console.print(Text(results.device, style="bold"))
    if isinstance(results, Results):
        _show_kernels(console, results)
    elif isinstance(results, checked.Results):
        _show_checks(console, results)
    elif isinstance(results, overlap.Results):
        _show_overlap(console, results)
    else:
        _show_transfers(console, results)


def _show_overlap(console: Console, results: overlap.Results) -> None:
    table = _table(f"{format_size(results.nbytes)} each way", "ms", "ratio")
    firsts: dict[str, float] = {}
    for figure in results.figures:
        ratio = figure.value / firsts.setdefault(figure.name, figure.value)
        cells = [_three_digits(figure.value * 1e3), f"{ratio:.3f}"]
        table.add_row(f"{figure.name}: {figure.library}", *cells if figure.is_right else ["WRONG"])
    console.print(table)


def _show_checks(console: Console, results: checked.Results) -> None:
    columns = list(results.rows[0].seconds)
    table = _table("ms per launch", *columns)
    ratios: dict[str, list[float]] = {column: [] for column in columns[1:]}
    for row in results.rows:
        cells = [_three_digits(row.seconds["native"] * 1e3)]
        for column, found in ratios.items():
            base = row.seconds[column.partition(" ")[2] or "native"]
            found.append(row.seconds[column] / base)
            cells.append(_figures(row.seconds[column], base, 1e3))
        table.add_row(f"{row.kernel}, {row.side} squared", *(cells if row.is_right else ["WRONG"]))
    means = [f"({_three_digits(statistics.geometric_mean(each))})" for each in ratios.values()]
    table.add_row("geometric mean", "", *means)
    console.print(table)
    console.print("In brackets: that time over native, and for Oclgrind over the same level's.")


def _show_transfers(console: Console, results: transfers.Results) -> None:
    libraries = list(dict.fromkeys(figure.library for figure in results.figures))
    table = _table(f"{format_size(results.nbytes)}, GB/s", *libraries)
    rows: dict[str, dict[str, str]] = {}
    for figure in results.figures:
        text = _three_digits(figure.value) if figure.is_right else "WRONG"
        rows.setdefault(figure.name, {})[figure.library] = text
    for name, cells in rows.items():
        table.add_row(name, *(cells.get(library, "") for library in libraries))
    console.print(table)


def _show_kernels(console: Console, results: Results) -> None:
    console.print(
        Text(", ".join(f"{name} {version}" for name, version in results.versions.items()))
    )
    console.print(
        f"{results.size} x {results.size} float32. The floor is the bytes that must move, at the "
        f"{results.bytes_per_second / 1e9:,.0f} GB/s that a plain kernel reached."
    )
    large = _table("ms per call", "floor", *results.versions)
    tiny = _table("us per operation", *results.versions)
    for row in results.rows:
        own = row.timings["Clarion"].seconds
        scale = 1e6 / row.operations if row.operations else 1e3
        cells = [_cell(timing, own, scale) for timing in row.timings.values()]
        if row.operations:
            tiny.add_row(row.name, *cells)
        else:
            large.add_row(row.name, _figures(row.floor_seconds, own, scale), *cells)
    console.print(large, tiny)
    console.print("In brackets: that time over Clarion's. Each result is checked against float64.")
    for note in results.notes:
        console.print(Text(note))


def _table(unit: str, *headings: str) -> Table:
    table = Table(unit, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def _cell(timing: Timing, own: float, scale: float) -> Text:
    if not timing.is_right:
        return Text("WRONG", style="bold red")
    return Text(_figures(timing.seconds, own, scale))


def _figures(seconds: float, own: float, scale: float) -> str:
    ratio = "" if seconds == own else f" ({_three_digits(seconds / own)})"
    return _three_digits(seconds * scale) + ratio


def _three_digits(number: float) -> str:
    return f"{number:.3g}" if number < 100 else f"{number:.0f}"
