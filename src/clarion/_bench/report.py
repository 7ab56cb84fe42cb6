"""The figures of the sanitizer's, transfers', streams' and processes' benchmarks as tables."""

import statistics

from rich.console import Console
from rich.text import Text

from clarion._bench import checked, overlap, processes, transfers
from clarion._bench.tables import figures, new_table, three_digits
from clarion._core.sizes import format_size

AnyResults = checked.Results | overlap.Results | processes.Results | transfers.Results


def show(console: Console, results: AnyResults) -> None:
    console.print(Text(results.device, style="bold"))
    if isinstance(results, checked.Results):
        _show_checks(console, results)
    elif isinstance(results, overlap.Results):
        _show_overlap(console, results)
    elif isinstance(results, processes.Results):
        _show_processes(console, results)
    else:
        _show_transfers(console, results)


def _show_processes(console: Console, results: processes.Results) -> None:
    table = new_table("seconds", "python", "cold", "warm", "output")
    for row in results.rows:
        times = [f"{three_digits(x)} ({row.ratio(x):.2f})" for x in (row.cold, row.warm)]
        table.add_row(row.name, three_digits(row.python), *times, row.output)
    console.print(table)
    console.print(f"In brackets: that time less {processes.START_UP:g} s, over Python's.")


def _show_overlap(console: Console, results: overlap.Results) -> None:
    table = new_table(f"{format_size(results.nbytes)} each way", "ms", "ratio")
    firsts: dict[str, float] = {}
    for figure in results.figures:
        ratio = figure.value / firsts.setdefault(figure.name, figure.value)
        cells = [three_digits(figure.value * 1e3), f"{ratio:.3f}"]
        table.add_row(f"{figure.name}: {figure.library}", *cells if figure.is_right else ["WRONG"])
    console.print(table)


def _show_checks(console: Console, results: checked.Results) -> None:
    columns = list(results.rows[0].seconds)
    table = new_table("ms per launch", *columns)
    ratios: dict[str, list[float]] = {column: [] for column in columns[1:]}
    for row in results.rows:
        cells = [three_digits(row.seconds["native"] * 1e3)]
        for column, found in ratios.items():
            base = row.seconds[column.partition(" ")[2] or "native"]
            found.append(row.seconds[column] / base)
            cells.append(figures(row.seconds[column], base, 1e3))
        table.add_row(f"{row.kernel}, {row.side} squared", *(cells if row.is_right else ["WRONG"]))
    means = [f"({three_digits(statistics.geometric_mean(each))})" for each in ratios.values()]
    table.add_row("geometric mean", "", *means)
    console.print(table)
    console.print("In brackets: that time over native, and for Oclgrind over the same level's.")
    table = new_table("us per brief launch", *columns[:3])
    for front_end, seconds in results.launches.items():
        native, *levels = (each * 1e6 for each in seconds.values())
        added = [f"{three_digits(each)} ({each - native:+.0f})" for each in levels]
        table.add_row(front_end, three_digits(native), *added)
    console.print(table)


def _show_transfers(console: Console, results: transfers.Results) -> None:
    libraries = list(dict.fromkeys(figure.library for figure in results.figures))
    table = new_table(f"{format_size(results.nbytes)}, GB/s", *libraries)
    rows: dict[str, dict[str, str]] = {}
    for figure in results.figures:
        text = three_digits(figure.value) if figure.is_right else "WRONG"
        rows.setdefault(figure.name, {})[figure.library] = text
    for name, cells in rows.items():
        table.add_row(name, *(cells.get(library, "") for library in libraries))
    console.print(table)
