"""``clarion run --summary``: where each line ran and why, without the cost of timing anything."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from clarion._core.activity import Described, Span, Watcher, watched_by
from clarion._core.callsite import Site, describe
from clarion._core.sizes import format_size
from clarion._core.source_lines import shortest_names
from clarion._drop_in import placement
from clarion._drop_in.advice import ADVICE
from clarion._native.drop_in import Account, Reason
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
        # Code objects with the same text are equal, so a key has the file's name too.
        self.totals: dict[tuple[str, Site], Counter[str]] = defaultdict(Counter)

    def spent(self, span: Span) -> None:
        if span.kind in _HEADINGS:
            counts = self.totals[span.site[0].co_filename, span.site]
            counts[span.kind] += span.nbytes if span.kind in _TRANSFERS else 1

    def launched(self, launch: Described, site: Site, pool: Any, queue: Any, event: Any) -> None:
        self.totals[site[0].co_filename, site]["kernel"] += 1


def summarized(run: Callable[[], int]) -> tuple[int, Group]:
    """Run a program, and return its exit status with the summary."""
    policy = placement.start()
    policy.is_summarized = True
    with watched_by(tally := _Tally()):
        status = run()
        synchronize()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for (_, site), counts in tally.totals.items():
        totals[describe(*site)] += counts
    reasons: dict[Reason, dict[str, None]] = defaultdict(dict)
    for account in policy.accounts.values():
        if account.device_runs or account.host_runs:
            line = f"{account.code.co_filename}:{account.line}"
            totals[line].update(device=account.device_runs, host=account.host_runs)
            if _stayed(account):
                reasons[Reason(account.reason)][line] = None
    names = shortest_names(totals)
    notes = [_note(reason, [names[x] for x in lines]) for reason, lines in reasons.items()]
    rest = Text("Every other line had only small arrays or none, and ran in plain Python.")
    return status, Group(_table({names[x]: counts for x, counts in totals.items()}), *notes, rest)


def _stayed(account: Account) -> bool:
    """Whether work stayed in NumPy, and did not just run there until its kernels paid off."""
    is_waiting = account.reason in (Reason.UNPAID, Reason.TRANSFERS, Reason.NO_GAIN)
    return account.host_runs > 0 and not (account.is_bought and is_waiting)


def _note(reason: Reason, lines: list[str]) -> Text:
    _, why, remedy = ADVICE[reason]
    more = f" and {len(lines) - _MOST_LINES} more" * (len(lines) > _MOST_LINES)
    listed = ", ".join(lines[:_MOST_LINES]) + more
    return Text(f"In NumPy: {listed}\n  Why: {why}\n  To move it: {remedy}\n")


def _where(counts: Counter[str]) -> str:
    if counts["device"] and counts["host"]:
        return f"device, {counts['device'] / (counts['device'] + counts['host']):.0%}"
    return "NumPy" if counts["host"] else "device" if counts["device"] or counts["kernel"] else ""


def _table(totals: Mapping[str, Counter[str]]) -> Table:
    table = Table(
        "line",
        "ran on",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    table.columns[0].overflow = "fold"
    for heading in _HEADINGS.values():
        table.add_column(heading, justify="right")

    def add(label: str, counts: Counter[str]) -> None:
        cells = {x: format_size(n) if x in _TRANSFERS else f"{n:,}" for x, n in counts.items()}
        table.add_row(Text(label), _where(counts), *(cells.get(kind, "") for kind in _HEADINGS))

    def weight(line: str) -> tuple[int, ...]:
        counts = totals[line]
        return counts["fallback"], counts["kernel"], counts["device"] + counts["host"]

    ranked = sorted(totals, key=weight, reverse=True)
    for line in ranked[:_MOST_LINES]:
        add(line, totals[line])
    if rest := ranked[_MOST_LINES:]:
        add(f"{len(rest)} more lines", sum((totals[line] for line in rest), Counter()))
    add("total", sum(totals.values(), Counter()))
    return table
