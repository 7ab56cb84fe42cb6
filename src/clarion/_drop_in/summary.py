"""``clarion run --summary``: counts by line, without the cost of timing anything."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from clarion._core.activity import Described, Span, Watcher, watched_by
from clarion._core.callsite import Site, describe
from clarion._core.sizes import format_size
from clarion._numpy.execution import synchronize

_HEADINGS = {
    "kernel": "kernels",
    "compile": "compiles",
    "upload": "uploaded",
    "download": "downloaded",
    "fallback": "fallbacks",
}
_TRANSFERS = ("upload", "download")
_MOST_LINES = 25


class _Tally(Watcher):
    def __init__(self) -> None:
        self.totals: dict[Site, Counter[str]] = defaultdict(Counter)

    def spent(self, span: Span) -> None:
        if span.kind in _HEADINGS:
            self.totals[span.site][span.kind] += span.nbytes if span.kind in _TRANSFERS else 1

    def launched(self, launch: Described, site: Site, pool: Any, queue: Any, event: Any) -> None:
        self.totals[site]["kernel"] += 1


def summarized(run: Callable[[], int]) -> tuple[int, Table]:
    """Run a program, and return its exit status with the table."""
    with watched_by(tally := _Tally()):
        status = run()
        synchronize()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for site, counts in tally.totals.items():
        totals[describe(*site)] += counts
    table = Table("line", box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[0].overflow = "fold"
    for heading in _HEADINGS.values():
        table.add_column(heading, justify="right")

    def add(label: str, counts: Counter[str]) -> None:
        cells = {x: format_size(n) if x in _TRANSFERS else f"{n:,}" for x, n in counts.items()}
        table.add_row(Text(label), *(cells.get(kind, "") for kind in _HEADINGS))

    ranked = sorted(totals, key=lambda x: (-totals[x]["fallback"], -totals[x]["kernel"]))
    for line in ranked[:_MOST_LINES]:
        add(line.removeprefix(os.getcwd() + os.sep), totals[line])
    if rest := ranked[_MOST_LINES:]:
        add(f"{len(rest)} more lines", sum((totals[line] for line in rest), Counter()))
    add("total", sum(totals.values(), Counter()))
    return status, table
