"""Raising or collecting the sanitizer's findings in one program."""

import os
import warnings
from collections.abc import Iterable, Sequence

from clarion._core import settings
from clarion._core.errors import SanitizerError, UncheckedWarning
from clarion._sanitizer.findings import Finding, Unchecked
from clarion._sanitizer.ledger import ProcessWide
from clarion._sanitizer.suppressions import rules_of


class Reporter:
    """A program that asked for checks raises. Under ``clarion sanitize`` all go in its report."""

    def __init__(
        self,
        sanitize: str | bool | None,
        suppress: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    ) -> None:
        if sanitize not in (None, False, *settings.SANITIZER_LEVELS):
            raise ValueError(f"sanitize must be 'bounds', 'all', False or None, not {sanitize!r}")
        own_level = settings.sanitize() if sanitize is None else sanitize or None
        self._raises, self._ledger = own_level is not None, ProcessWide.ledger
        levels = [str(x) for x in (own_level, self._ledger and self._ledger.level) if x]
        self.level = max(levels, key=settings.SANITIZER_LEVELS.index, default=None)
        self.rules = [*rules_of(suppress), *(self._ledger.rules if self._ledger else ())]
        self.unchecked: dict[Unchecked, None] = {}

    def report(
        self, findings: Sequence[Finding], unchecked: Sequence[Unchecked], launches: int
    ) -> None:
        if self._ledger is not None:
            self._ledger.add(findings, unchecked, launches, self.rules)
        news = [each for each in unchecked if each not in self.unchecked]
        self.unchecked |= dict.fromkeys(news)
        kept = [x for x in findings if not any(rule.covers(x) for rule in self.rules)]
        if self._raises and kept:
            error = SanitizerError("\n\n".join(map(str, [*kept, *news])))
            error.findings = tuple(kept)
            raise error
        for each in news if self._ledger is None else ():
            warnings.warn(str(each), UncheckedWarning, stacklevel=3)
