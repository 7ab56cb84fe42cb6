"""Collecting findings over many launches, and deciding a run's exit status."""

from __future__ import annotations

import dataclasses
import enum
import threading
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from clarion._sanitizer.findings import Finding, Leak, Report, Unchecked, site_of
from clarion._sanitizer.suppressions import NO_LAUNCHES, UNCHECKED, Rule, is_suppressed

FOUND_STATUS = 1
# Above pytest's own exit statuses.
UNCHECKED_STATUS = 10
_LAST = "the last launches"


class Scope(NamedTuple):
    """What a run looks for."""

    level: str
    rules: Sequence[Rule] = ()
    kernels: Sequence[str] = ()
    """Patterns for the names of the kernels to check. With none, all are."""

    def includes(self, kernel: str) -> bool:
        return not self.kernels or any(map(partial(fnmatchcase, kernel), self.kernels))


class Launches(enum.IntEnum):
    """The counts that a ledger keeps."""

    CHECKED = 0
    UNCHECKED = 1
    SKIPPED = 2
    UNREAD = 3
    """Launches whose findings are still on the device."""


class Ledger:
    """The findings and launch counts of a run, with repeats merged and suppressions applied."""

    def __init__(self, scope: Scope, announce: Callable[[Finding], object]) -> None:
        """``announce`` is called at once with the first finding at each site."""
        self.scope, self._announce = scope, announce
        self._lock = threading.RLock()
        self._counts: Any = [0] * len(Launches)
        self._clear()

    def _clear(self) -> None:
        self._findings: dict[object, Finding] = {}
        self._suppressed: set[object] = set()
        self._unchecked: dict[Unchecked, None] = {}
        self.leaks: Sequence[Leak] = ()
        for each in (Launches.CHECKED, Launches.UNCHECKED, Launches.SKIPPED):
            self._counts[each] = 0

    def count(self, which: Launches, count: int = 1) -> None:
        with self._lock:
            self._counts[which] += count

    def add(
        self,
        findings: Iterable[Finding] = (),
        unchecked: Iterable[Unchecked] = (),
        rules: Sequence[Rule] = (),
    ) -> None:
        """Add findings and unchecked parts. ``rules`` add to the ledger's own suppressions."""
        rules = (*self.scope.rules, *rules)
        with self._lock:
            for gap in [each for each in unchecked if each not in self._unchecked]:
                if is_suppressed(gap, rules):
                    self._suppressed.add(gap)
                else:
                    self._unchecked[gap] = None
            for each in findings:
                if is_suppressed(each, rules):
                    self._suppressed.add(site_of(each))
                elif first := self._findings.get(site_of(each)):
                    count = first.count + each.count
                    self._findings[site_of(each)] = dataclasses.replace(first, count=count)
                else:
                    self._findings[site_of(each)] = each
                    self._announce(each)

    def ran_unchecked(self, why: Unchecked, rules: Sequence[Rule] = (), count: int = 1) -> None:
        self.count(Launches.UNCHECKED, count)
        self.add(unchecked=[why], rules=rules)

    def give_up_on_unread(self) -> None:
        if count := self._counts[Launches.UNREAD]:
            reason = "the process ended before their findings could be read"
            self.count(Launches.UNREAD, -count)
            self.ran_unchecked(Unchecked(kernel=_LAST, reason=reason, is_whole=True), count=count)

    def report(self) -> Report:
        with self._lock:
            return Report(
                findings=tuple(self._findings.values()),
                unchecked=tuple(self._unchecked),
                leaks=tuple(self.leaks),
                checks=self.scope.level,
                launches=self._counts[Launches.CHECKED],
                unchecked_launches=self._counts[Launches.UNCHECKED],
                skipped_launches=self._counts[Launches.SKIPPED],
                suppressed=len(self._suppressed),
            )

    def take_report(self) -> Report:
        """Return a report of all that was added since the previous call, and start afresh."""
        with self._lock:
            report = self.report()
            self._clear()
            return report


def complaint_about(report: Report, scope: Scope) -> str | None:
    """Return why a lack of findings would prove nothing, unless a suppression accepts that."""
    if whole := [each.kernel for each in report.unchecked if each.is_whole]:
        names = ", ".join(dict.fromkeys(whole))
        return f"{names} ran without checks. To accept that, suppress '{UNCHECKED}'."
    is_accepted = any(rule.covers_everywhere(NO_LAUNCHES, "") for rule in scope.rules)
    if report.launches or report.unchecked_launches or is_accepted:
        return None
    cause = "no kernel matched the filter" if report.skipped_launches else "no kernel was launched"
    return f"nothing was checked: {cause}. To accept that, suppress '{NO_LAUNCHES}'."


def status_of(report: Report, complaint: str | None) -> int:
    return FOUND_STATUS if report.findings else UNCHECKED_STATUS if complaint else 0


class ProcessWide:
    """The ledger and batches that are in use while every launch in the process is checked."""

    ledger: Ledger | None = None
    batches: Any = None
