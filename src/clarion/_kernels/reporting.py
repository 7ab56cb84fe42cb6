"""Raising or collecting the sanitizer's findings in one program."""

import os
import warnings
from collections.abc import Iterable, Sequence

from clarion._core import settings
from clarion._core.errors import SanitizerError, UncheckedWarning
from clarion._sanitizer.findings import Finding, Unchecked
from clarion._sanitizer.ledger import Launches, Ledger, ProcessWide, Scope
from clarion._sanitizer.suppressions import Rule, is_suppressed, rules_of


class Outcome(Ledger):
    """The findings of one launch. Suppressions apply later, so that the run can count them."""

    def __init__(self) -> None:
        super().__init__(Scope(""), lambda finding: None)

    def add(
        self,
        findings: Iterable[Finding] = (),
        unchecked: Iterable[Unchecked] = (),
        rules: Sequence[Rule] = (),
    ) -> None:
        super().add(findings, unchecked)


class Reporter:
    """Raises a program's findings if it asked for checks, and adds them to any run's report."""

    def __init__(
        self,
        sanitize: str | bool | None,
        suppress: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    ) -> None:
        if sanitize not in (None, False, *settings.SANITIZER_LEVELS):
            raise ValueError(f"sanitize must be 'bounds', 'all', False or None, not {sanitize!r}")
        own_level = settings.sanitize() if sanitize is None else sanitize or None
        self.raises, self._ledger = own_level is not None, ProcessWide.ledger
        self.batches = ProcessWide.batches
        levels = [str(x) for x in (own_level, self._ledger and self._ledger.scope.level) if x]
        self.level = max(levels, key=settings.SANITIZER_LEVELS.index, default=None)
        self.rules = [*rules_of(suppress), *(self._ledger.scope.rules if self._ledger else ())]
        self.unchecked: dict[Unchecked, None] = {}

    def wants(self, kernel: str, has_globals: bool) -> bool:
        """Whether to check a launch. One that the run's filter leaves out is counted.

        The checked build has its own copy of the program-scope variables. So if there are any, all
        of the program's kernels must be checked, whatever the filter says.
        """
        if self.raises or self._ledger is None:
            return self.raises
        if not (is_included := has_globals or self._ledger.scope.includes(kernel)):
            self._ledger.count(Launches.SKIPPED)
        return is_included

    def report(self, outcome: Outcome) -> None:
        report = outcome.report()
        findings = report.findings
        if self._ledger is not None:
            self._ledger.count(Launches.CHECKED, report.launches)
            self._ledger.count(Launches.UNCHECKED, report.unchecked_launches)
            self._ledger.add(findings, report.unchecked, self.rules)
        unchecked = [x for x in report.unchecked if not is_suppressed(x, self.rules)]
        news = [each for each in unchecked if each not in self.unchecked]
        self.unchecked |= dict.fromkeys(news)
        kept = [x for x in findings if not is_suppressed(x, self.rules)]
        if self.raises and kept:
            error = SanitizerError("\n\n".join(map(str, [*kept, *news])))
            error.findings = tuple(kept)
            raise error
        for each in news if self._ledger is None else ():
            warnings.warn(str(each), UncheckedWarning, stacklevel=3)
