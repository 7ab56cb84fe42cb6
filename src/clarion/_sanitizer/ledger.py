"""Findings as they add up over many launches."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterable, Sequence

from clarion._sanitizer.findings import Finding, Report, Unchecked
from clarion._sanitizer.suppressions import Rule


class Ledger:
    def __init__(
        self, level: str, rules: Sequence[Rule], announce: Callable[[Finding], object]
    ) -> None:
        """``announce`` is told of each site's first finding at once."""
        self._announce = announce
        self.level = level
        self.rules = rules
        self._lock = threading.RLock()
        self._clear()

    def _clear(self) -> None:
        self._findings: dict[object, Finding] = {}
        self._suppressed: set[object] = set()
        self._unchecked: dict[Unchecked, None] = {}
        self._launches = 0

    def add(
        self,
        findings: Iterable[Finding] = (),
        unchecked: Iterable[Unchecked] = (),
        launches: int = 0,
        rules: Sequence[Rule] = (),
    ) -> None:
        """``rules`` apply beside the ledger's own."""
        with self._lock:
            self._launches += launches
            self._unchecked |= dict.fromkeys(unchecked)
            for each in findings:
                site = (each.kind, each.kernel, each.file, each.line, each.column, each.source)
                if any(rule.covers(each) for rule in (*self.rules, *rules)):
                    self._suppressed.add(site)
                elif (first := self._findings.setdefault(site, each)) is each:
                    self._announce(each)
                else:
                    self._findings[site] = dataclasses.replace(
                        first, count=first.count + each.count
                    )

    def take_report(self) -> Report:
        """All that was added since the last one."""
        with self._lock:
            report = Report(
                findings=tuple(self._findings.values()),
                unchecked=tuple(self._unchecked),
                checks=self.level,
                launches=self._launches,
                suppressed=len(self._suppressed),
            )
            self._clear()
            return report


class ProcessWide:
    """``ledger`` is set while every launch in the process is checked."""

    ledger: Ledger | None = None
