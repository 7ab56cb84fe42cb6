"""``pytest --clarion-sanitize``: a test fails if a kernel that it launches has a fault."""

from __future__ import annotations

import sys
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from clarion._core.errors import SettingError
from clarion._core.settings import SANITIZER_LEVELS
from clarion._sanitizer.findings import Report, counts_of, merged
from clarion._sanitizer.ledger import Ledger, Scope, complaint_about, status_of
from clarion._sanitizer.suppressions import rules_of, shipped_rules

# Findings travel in this attribute of pytest's reports, which xdist's workers pass on.
_CARRIED = "clarion_report"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("clarion")
    group.addoption(
        "--clarion-sanitize",
        action="store_true",
        help="check every OpenCL kernel that tests launch",
    )
    group.addoption(
        "--clarion-checks",
        choices=SANITIZER_LEVELS,
        help="the level of the checks (default: bounds)",
    )
    group.addoption(
        "--clarion-suppressions",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a file of rules for findings to ignore",
    )
    group.addoption(
        "--clarion-kernel",
        action="append",
        default=[],
        metavar="NAME",
        help="check only this kernel; it may hold *",
    )
    group.addoption("--clarion-json", type=Path, metavar="FILE", help="save the report")
    group.addoption("--clarion-sarif", type=Path, metavar="FILE", help="save the report as SARIF")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Under ``clarion run -m pytest``, keep Clarion's import hook ahead of pytest's."""
    if (imports := sys.modules.get("clarion._drop_in.imports")) is not None:
        imports.stay_first()


def pytest_configure(config: pytest.Config) -> None:
    if any(
        config.getoption(f"--clarion-{x}")
        for x in ("sanitize", "checks", "kernel", "json", "sarif")
    ):
        try:
            config.pluginmanager.register(_Checker(config))
        except (SettingError, ModuleNotFoundError, OSError) as error:
            raise pytest.UsageError(str(error)) from None


class _Checker:
    def __init__(self, config: pytest.Config) -> None:
        from clarion._sanitizer.outputs import Outputs
        from clarion._sanitizer.session import checking_everything

        option = config.getoption
        rules = [*rules_of(option("--clarion-suppressions")), *shipped_rules()]
        self._scope = Scope(
            option("--clarion-checks") or "bounds", rules, option("--clarion-kernel")
        )
        self._ledger = Ledger(self._scope, lambda finding: None)
        self._outputs = Outputs(option("--clarion-json"), option("--clarion-sarif"))
        stack = ExitStack()
        config.add_cleanup(stack.close)
        self._batches = stack.enter_context(checking_everything(self._ledger))
        self._reports: list[Report] = []
        self._nothing = self._ledger.report()
        self._summary: list[str] = []

    def _take_report(self) -> Report:
        self._batches.finish()
        return self._ledger.take_report()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, pytest.TestReport]:
        """Findings belong to the phase in which they were made: set-up, the call or tear-down."""
        outcome: pytest.TestReport = yield
        report = self._take_report()
        if report != self._nothing:
            setattr(outcome, _CARRIED, report.to_json())
        if report.findings and outcome.failed:
            outcome.sections.append(("Clarion's sanitizer", str(report)))
        elif report.findings:
            outcome.outcome, outcome.longrepr = "failed", str(report)
            vars(outcome).pop("wasxfail", None)
        return outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, _CARRIED, None):
            self._reports.append(Report.from_json(text))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput") or session.config.getoption("collectonly"):
            return
        last = self._take_report()
        report = merged([*self._reports, last], self._scope.level)
        complaint = complaint_about(report, self._scope)
        self._outputs.save(report, complaint)
        session.exitstatus = session.exitstatus or status_of(report, complaint)
        # The other findings have been shown with their tests.
        lines = [*last.findings, *report.unchecked, *filter(None, [complaint]), counts_of(report)]
        self._summary = list(map(str, lines))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("Clarion's sanitizer")
            terminalreporter.line("\n".join(self._summary))
