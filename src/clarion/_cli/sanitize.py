"""``clarion sanitize``."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from clarion._cli.scripts import flush_output, runner
from clarion._sanitizer.suppressions import rules_of
from clarion.sanitizer import Finding


def _announce(finding: Finding) -> None:
    """The program may run for hours, or crash before the report."""
    print(f"clarion: {str(finding).splitlines()[0]}", file=sys.__stderr__, flush=True)


def run_checked(
    command: Sequence[str], level: str, suppress: Sequence[str | Path], json_path: Path | None
) -> int:
    """The exit status: the program's own, unless that is zero and there are findings."""
    from clarion._sanitizer.session import checking_everything

    run, rules = runner(command), rules_of(suppress)
    if json_path is not None:
        # The program may change folder. And a path that cannot be written should fail now.
        json_path = json_path.absolute()
        json_path.open("a").close()
    with checking_everything(level, rules, _announce) as take_report:
        process, leave = os.getpid(), os._exit

        def conclude(status: int) -> int:
            report = take_report()
            flush_output()
            print(
                f"\n{report}" if report.findings else f"clarion: {report}",
                file=sys.stderr,
                flush=True,
            )
            if json_path is not None:
                json_path.write_text(report.to_json() + "\n")
            return status or int(bool(report.findings))

        def leave_at_once(status: int) -> NoReturn:
            leave(conclude(status) if os.getpid() == process else status)

        os._exit = leave_at_once
        return conclude(run())
