"""A summary as text that fits the terminal's width, with one line for each row."""

from collections import Counter

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from clarion._core.source_lines import shortest_names
from clarion._profiler.summary import Summary, Table

_GAP = 2
# The columns whose text may be cut short, with the width that each should keep.
_FLEXIBLE = {"kernel": 26, "code": 24, "cause": 16}
# What a narrow table does without, in this order.
_OPTIONAL = ("GFLOP/s", "GB/s", "peak")
_LEAST_WIDTH = 8


def show(console: Console, summary: Summary, most_rows: int) -> None:
    for line in summary.headline():
        console.print(Text(line))
    tables = summary.tables()
    lines = {row[table.headings.index("line")] for table in tables for row in table.rows}
    longest = max(console.width // 4, 20)
    names = {line: _tail(name, longest) for line, name in shortest_names(lines).items()}
    for table in tables:
        rows = _first(table, most_rows)
        columns = dict(zip(table.headings, map(list, zip(*rows))))
        columns["line"] = [names[line] for line in columns["line"]]
        console.print()
        console.print(Text(table.title, style="bold"))
        console.print(_grid(table, columns, console.width))
        if len(rows) < len(table.rows):
            console.print(f"and {len(table.rows) - len(rows):,} more")


def _first(table: Table, most: int) -> list[tuple[str, ...]]:
    """Return the first rows, or the first of each kind if the table has several kinds."""
    seen, rows = Counter[str](), []
    for row in table.rows:
        kind = row[0] if table.headings[0] == "what" else ""
        seen[kind] += 1
        rows += [row] * (seen[kind] <= most)
    return rows


def _tail(text: str, width: int) -> str:
    """Cut off the start, so that a file's name and line stay."""
    while cell_len(text) > width:
        text = "…" + text[2:]
    return text


def _grid(table: Table, columns: dict[str, list[str]], width: int) -> Grid:
    """Leave out optional columns and cut text short until the table fits. No figure is cut."""
    widths = {x: max(map(cell_len, [x, *cells])) for x, cells in columns.items() if any(cells)}
    flexible = next((heading for heading in widths if heading in _FLEXIBLE), "line")

    def room() -> int:
        return width - sum(each + _GAP for heading, each in widths.items() if heading != flexible)

    for heading in _OPTIONAL:
        if room() < min(widths[flexible], _FLEXIBLE.get(flexible, 0)):
            widths.pop(heading, None)
    widths[flexible] = min(widths[flexible], max(room(), _LEAST_WIDTH))
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading, each in widths.items():
        grid.add_column(
            heading,
            justify="left" if table.is_text(heading) else "right",
            no_wrap=True,
            max_width=each,
            style="dim" if heading in ("code", "cause") else "",
        )
    for row in zip(*(columns[heading] for heading in widths)):
        grid.add_row(*map(Text, row))
    return grid
