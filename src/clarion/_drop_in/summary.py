"""``clarion run --summary``: where each line ran and why, without the cost of timing anything."""

import os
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
from clarion._drop_in import placement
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

# For each reason: why large work ran in NumPy, and what would move it.
_ADVICE = {
    Reason.UNPAID: (
        "It has not repeated enough to pay for compiling its kernels.",
        "A longer run, larger arrays, a `for` over a range in place of a `while`, or "
        "CLARION_PLACEMENT=device.",
    ),
    Reason.TRANSFERS: (
        "Moving its arrays and waiting for its results would cost more than the device saves.",
        "Take library calls and reads of elements out of the loop, and copy an array that a "
        "library still holds.",
    ),
    Reason.NO_GAIN: (
        "NumPy does this about as fast as the device would.",
        "Larger arrays, or a faster device.",
    ),
    Reason.NO_DEVICE: ("There is no working device.", "See `clarion devices`."),
    Reason.NO_FUNCTION: (
        "The device lacks this function of NumPy's, or would give other results.",
        "Use one that docs/names.md lists on the device.",
    ),
    Reason.OPERAND: (
        "An operand is not a plain array of numbers, or has another byte order or order of axes.",
        "Convert it once, with np.ascontiguousarray(x, dtype).",
    ),
    Reason.REFUSED: (
        "The device lacks one of these arguments or dtypes, such as float64 on some GPUs.",
        "Use float32, or leave the argument out.",
    ),
    Reason.SHARED: (
        "It writes to an array that a library, a file or a small view also has.",
        "Write to a copy, or drop the other reference.",
    ),
    Reason.ERRSTATE: (
        "np.errstate or a warnings filter asks for floating-point errors.",
        "Set them to 'warn' or 'ignore' round this line.",
    ),
    Reason.THREAD: (
        "It ran outside the main thread.",
        "Run it there, or set CLARION_PLACEMENT=device.",
    ),
    Reason.TOO_LARGE: (
        "An array takes over a quarter of the device's memory.",
        "CLARION_PLACEMENT=device, which spills and tiles.",
    ),
    Reason.LIBRARY: (
        "It gives an array to a library or takes one from it, and libraries work on the host.",
        "Nothing needs to, unless it is in a loop.",
    ),
}


class _Tally(Watcher):
    def __init__(self) -> None:
        self.totals: dict[Site, Counter[str]] = defaultdict(Counter)

    def spent(self, span: Span) -> None:
        if span.kind in _HEADINGS:
            self.totals[span.site][span.kind] += span.nbytes if span.kind in _TRANSFERS else 1

    def launched(self, launch: Described, site: Site, pool: Any, queue: Any, event: Any) -> None:
        self.totals[site]["kernel"] += 1


def summarized(run: Callable[[], int]) -> tuple[int, Group]:
    """Run a program, and return its exit status with the summary."""
    policy = placement.start()
    policy.is_summarized = True
    with watched_by(tally := _Tally()):
        status = run()
        synchronize()
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for site, counts in tally.totals.items():
        totals[_short(describe(*site))] += counts
    reasons: dict[Reason, dict[str, None]] = defaultdict(dict)
    for account in policy.accounts.values():
        if account.device_runs or account.host_runs:
            line = _short(f"{account.code.co_filename}:{account.line}")
            totals[line].update(device=account.device_runs, host=account.host_runs)
            if _stayed(account):
                reasons[Reason(account.reason)][line] = None
    notes = [_note(reason, list(lines)) for reason, lines in reasons.items()]
    rest = Text("Every other line had only small arrays or none, and ran in plain Python.")
    return status, Group(_table(totals), *notes, rest)


def _stayed(account: Account) -> bool:
    """Work that was bought has only been waiting for that."""
    is_waiting = account.reason in (Reason.UNPAID, Reason.TRANSFERS, Reason.NO_GAIN)
    return account.host_runs > 0 and not (account.is_bought and is_waiting)


def _short(line: str) -> str:
    return line.removeprefix(os.getcwd() + os.sep)


def _note(reason: Reason, lines: list[str]) -> Text:
    why, remedy = _ADVICE[reason]
    more = f" and {len(lines) - _MOST_LINES} more" * (len(lines) > _MOST_LINES)
    listed = ", ".join(lines[:_MOST_LINES]) + more
    return Text(f"In NumPy: {listed}\n  Why: {why}\n  To move it: {remedy}\n")


def _where(counts: Counter[str]) -> str:
    if counts["device"] and counts["host"]:
        return f"device, {counts['device'] / (counts['device'] + counts['host']):.0%}"
    return "NumPy" if counts["host"] else "device" if counts["device"] or counts["kernel"] else ""


def _table(totals: Mapping[str, Counter[str]]) -> Table:
    table = Table("line", "ran on", box=box.SIMPLE_HEAD, pad_edge=False)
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
