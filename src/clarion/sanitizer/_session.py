"""Checking every launch of the process, as ``clarion sanitize`` and the pytest plugin do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from clarion.sanitizer._findings import Finding, Report
from clarion.sanitizer._hooks import Hooks
from clarion.sanitizer._interception import Interception
from clarion.sanitizer._ledger import Everything, Ledger
from clarion.sanitizer._rewrite.parsing import libclang
from clarion.sanitizer._suppressions import Rule


@contextmanager
def checking_everything(
    level: str, rules: Sequence[Rule], announce: Callable[[Finding], object] = lambda finding: None
) -> Iterator[Callable[[], Report]]:
    """Gives a function that reports what has been found since it was last called."""
    libclang()
    ledger = Ledger(level, rules, announce)
    interception = Interception(ledger)

    def report() -> Report:
        interception.collect(is_last=True)
        return ledger.report(and_clear=True)

    outer = Everything.ledger
    with Hooks() as hooks:
        interception.install(hooks)
        Everything.ledger = ledger
        try:
            yield report
        finally:
            Everything.ledger = outer
