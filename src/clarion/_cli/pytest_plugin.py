"""``pytest --clarion-sanitize``: a test fails if a kernel that it launches has a fault."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from clarion._core.errors import SettingError
from clarion._core.settings import SANITIZER_LEVELS
from clarion._sanitizer.suppressions import rules_of
from clarion.sanitizer import Report

_UNCHECKED = "clarion unchecked"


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


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Under ``clarion run -m pytest``, test modules get its hooks as well as pytest's."""
    if (imports := sys.modules.get("clarion._drop_in.imports")) is not None:
        imports.stay_first()


def pytest_configure(config: pytest.Config) -> None:
    level = config.getoption("--clarion-checks")
    if not (level or config.getoption("--clarion-sanitize")):
        return
    from clarion._sanitizer.session import checking_everything

    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        rules = rules_of(config.getoption("--clarion-suppressions"))
        take_report = stack.enter_context(checking_everything(level or "bounds", rules))
    except (SettingError, ModuleNotFoundError, OSError) as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(_Checker(take_report))


class _Checker:
    def __init__(self, take_report: Callable[[], Report]) -> None:
        self._take_report = take_report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, pytest.TestReport]:
        """Findings belong to the phase in which they were made: set-up, the call or tear-down."""
        outcome: pytest.TestReport = yield
        report = self._take_report()
        outcome.user_properties += [(_UNCHECKED, str(each)) for each in report.unchecked]
        if report.findings and outcome.failed:
            outcome.sections.append(("Clarion's sanitizer", str(report)))
        elif report.findings:
            outcome.outcome, outcome.longrepr = "failed", str(report)
            vars(outcome).pop("wasxfail", None)
        return outcome

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if unchecked := sorted(set(_unchecked_in(terminalreporter.stats))):
            terminalreporter.section("Clarion's sanitizer")
            for line in unchecked:
                terminalreporter.line(line)


def _unchecked_in(stats: dict[str, list[Any]]) -> Iterator[str]:
    for outcome in [each for outcomes in stats.values() for each in outcomes]:
        yield from (x for name, x in getattr(outcome, "user_properties", ()) if name == _UNCHECKED)
