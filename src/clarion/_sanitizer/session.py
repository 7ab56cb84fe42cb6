"""Checking every launch of this process, as ``clarion sanitize`` and the pytest plugin do."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from clarion._core.errors import SettingError
from clarion._runtime import kernels
from clarion._sanitizer.batches import Batches
from clarion._sanitizer.ledger import Ledger, ProcessWide
from clarion._sanitizer.python.hooks import Hooks
from clarion._sanitizer.python.interception import Interception
from clarion._sanitizer.rewrite.parsing import libclang
from clarion._sanitizer.runtime_checks import Generated


@contextmanager
def checking_everything(ledger: Ledger) -> Iterator[Batches]:
    """Check every launch during the block. The ledger is complete once the batches are finished."""
    if ProcessWide.ledger is not None:
        raise SettingError(
            "every launch is checked already: use clarion sanitize or its pytest plugin, not both"
        )
    libclang()
    with Hooks() as hooks:
        batches = Interception(ledger, hooks).monitor.batches
        ProcessWide.ledger, ProcessWide.batches = ledger, batches
        kernels.checked_build = partial(Generated.kernels, ledger=ledger, batches=batches)
        kernels.after_wait = batches.collect
        try:
            yield batches
        finally:
            ProcessWide.ledger = ProcessWide.batches = None
            kernels.checked_build = kernels.after_wait = None
