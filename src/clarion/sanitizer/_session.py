"""Checking every launch of the process, as ``clarion sanitize`` and the pytest plugin do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from clarion._core.errors import SettingError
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
    if Everything.ledger is not None:
        raise SettingError(
            "every launch is checked already: use clarion sanitize or its pytest plugin, not both"
        )
    libclang()
    ledger = Ledger(level, rules, announce)
    interception = Interception(ledger)

    def report() -> Report:
        interception.collect(is_last=True)
        return ledger.take_report()

    with Hooks() as hooks:
        interception.install(hooks)
        Everything.ledger = ledger
        try:
            yield report
        finally:
            Everything.ledger = None
