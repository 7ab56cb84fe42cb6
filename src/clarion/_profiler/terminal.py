"""A summary as text."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from clarion._profiler.summary import Summary, Table

_LEAST_DETAIL = 12


def show(console: Console, summary: Summary, most_rows: int) -> None:
    for line in summary.headline():
        console.print(Text(line))
    for table in summary.tables():
        rows = _first(table, most_rows)
        console.print()
        console.print(Text(table.title, style="bold"))
        console.print(_grid(table, rows, console.width))
        if len(rows) < len(table.rows):
            console.print(f"and {len(table.rows) - len(rows):,} more")


def _first(table: Table, most: int) -> list[tuple[str, ...]]:
    """Where the first column names a kind, each kind gets its own share of rows."""
    seen, rows = Counter[str](), []
    for row in table.rows:
        kind = row[0] if 1 in table.text_columns else ""
        seen[kind] += 1
        rows += [row] * (seen[kind] <= most)
    return rows


def _grid(table: Table, rows: list[tuple[str, ...]], width: int) -> Grid:
    """The last column is detail: it is cut short, or left out, before any figure is."""
    columns = list(zip(table.headings, *rows))
    left = width - sum(max(map(len, column)) + 2 for column in columns[:-1])
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, heading in enumerate(table.headings[:-1]):
        if number in table.text_columns:
            grid.add_column(heading, overflow="fold")
        else:
            grid.add_column(heading, justify="right", no_wrap=True)
    if left >= _LEAST_DETAIL:
        grid.add_column(table.headings[-1], no_wrap=True, max_width=left, style="dim")
    for row in rows:
        grid.add_row(*map(Text, row[: len(grid.columns)]))
    return grid
