"""The folder through which the Python processes of one run report to ``clarion sanitize``.

Each process has a report and a memory-mapped file of counts there. It keeps both up to date, in
case it crashes.
"""

from __future__ import annotations

import array
import dataclasses
import json
import mmap
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clarion._sanitizer.findings import Finding, Report, Unchecked
from clarion._sanitizer.ledger import Launches, Ledger, Scope
from clarion._sanitizer.suppressions import Rule

FOLDER = "CLARION_SANITIZER_FOLDER"
_SCOPE = "scope.json"
# If findings only recur, the report is saved at most this often.
_SECONDS_BETWEEN_SAVES = 1.0


def announce(finding: Finding) -> None:
    """Print a finding's first line now, since the program may run for hours before the report."""
    with suppress(OSError, ValueError):
        print(f"clarion: {str(finding).splitlines()[0]}", file=sys.__stderr__, flush=True)


def write_scope(folder: Path, scope: Scope) -> None:
    # Add each rule again with an absolute path, since a process may change its working directory.
    rules = [
        x._replace(file=os.path.abspath(x.file)) for x in scope.rules if os.path.isfile(x.file)
    ]
    (folder / _SCOPE).write_text(json.dumps(scope._replace(rules=[*scope.rules, *rules])))


class Journal(Ledger):
    """The ledger of one process, saved in the run's folder."""

    def __init__(self, folder: Path) -> None:
        level, rules, kernels = json.loads((folder / _SCOPE).read_text())
        super().__init__(Scope(level, [Rule(*each) for each in rules], kernels), announce)
        self._folder = folder
        self.restart()

    def restart(self) -> None:
        """Start again with new files, as a forked child must."""
        Ledger.__init__(self, self.scope, self._save_and_announce)
        self._saved_entries, self._saved_at = 0, 0.0
        descriptor, name = tempfile.mkstemp(".counts", f"{time.time_ns()}-", self._folder)
        with open(descriptor, "r+b", buffering=0) as file:
            file.write(bytes(8 * len(Launches)))
            self._counts = memoryview(mmap.mmap(descriptor, 0)).cast("q")
        self._path = Path(name)

    def _save_and_announce(self, finding: Finding) -> None:
        """Save first, since whoever reads the announcement may end the process at once."""
        self.save()
        announce(finding)

    def add(
        self,
        findings: Iterable[Finding] = (),
        unchecked: Iterable[Unchecked] = (),
        rules: Sequence[Rule] = (),
    ) -> None:
        with self._lock:
            super().add(findings, unchecked, rules)
            entries = self._entries()
            is_due = time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES
            if entries > self._saved_entries or (entries and is_due):
                self.save()

    def _entries(self) -> int:
        return len(self._findings) + len(self._unchecked) + len(self._suppressed)

    def save(self) -> None:
        # The folder is gone if this process has outlived the run.
        with self._lock, suppress(FileNotFoundError):
            (draft := self._path.with_suffix(".draft")).write_text(self.report().to_json())
            draft.replace(self._path.with_suffix(".report"))
            self._saved_entries, self._saved_at = self._entries(), time.monotonic()


def read_reports(folder: Path, scope: Scope) -> list[Report]:
    """Return the reports of the run's processes, in the order in which they began."""
    reports = []
    # The shim leaves one of these files for each process that could not reach the server.
    for path in folder.glob("*.lost"):
        ledger, reason = Ledger(scope, announce), "it could not reach the sanitizer"
        ledger.add(
            unchecked=[Unchecked(kernel=f"process {path.stem}", reason=reason, is_whole=True)]
        )
        reports.append(ledger.report())
    for path in sorted(folder.glob("*.counts")):
        counts, ledger = array.array("q", path.read_bytes()), Ledger(scope, announce)
        for which, count in zip(Launches, counts):
            ledger.count(which, count)
        ledger.give_up_on_unread()
        reports.append(ledger.report())
        if (saved := path.with_suffix(".report")).exists():
            no_counts: dict[str, Any] = dict.fromkeys(
                ("launches", "unchecked_launches", "skipped_launches"), 0
            )
            reports.append(dataclasses.replace(Report.from_json(saved.read_text()), **no_counts))
    return reports
