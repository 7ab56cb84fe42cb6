"""Checking every launch of the process, as ``clarion sanitize`` and the pytest plugin do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from clarion._core.errors import SettingError
from clarion._runtime import kernels
from clarion._sanitizer.findings import Finding, Report
from clarion._sanitizer.hooks import Hooks
from clarion._sanitizer.interception import Interception
from clarion._sanitizer.ledger import Ledger, ProcessWide
from clarion._sanitizer.rewrite.parsing import libclang
from clarion._sanitizer.runtime_checks import Generated
from clarion._sanitizer.suppressions import Rule


@contextmanager
def checking_everything(
    level: str, rules: Sequence[Rule], announce: Callable[[Finding], object] = lambda finding: None
) -> Iterator[Callable[[], Report]]:
    """Gives a function that reports what has been found since it was last called."""
    if ProcessWide.ledger is not None:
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
        ProcessWide.ledger = ledger
        kernels.checked_build = partial(Generated.kernels, ledger=ledger)
        try:
            yield report
        finally:
            ProcessWide.ledger = kernels.checked_build = None
