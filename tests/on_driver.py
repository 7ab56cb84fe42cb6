"""The plugin of ``scripts/on_driver.sh``: ``pytest -p on_driver --driver NAME``."""

import re

import pytest

import clarion as xp

# The platform, and the start of the driver's version.
DRIVERS = {
    "pocl5": ("Portable Computing Language", "5."),
    "pocl7": ("Portable Computing Language", "7."),
    "rusticl": ("rusticl", ""),
    "oclgrind": ("Oclgrind", ""),
}
# Oclgrind prints each report, and the call that caused it succeeds.
_REPORT = re.compile(r"^\t(Kernel|Entity):|^OCLGRIND FATAL ERROR", re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--driver", choices=DRIVERS, help="the driver that must be in use")


def pytest_sessionstart(session):
    name = session.config.getoption("--driver")
    (platform, version), device = DRIVERS[name], xp.get_device()
    if device.platform != platform or not device.driver_version.startswith(version):
        raise pytest.UsageError(f"the default device is {device!r}, which is not {name}")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"Ran on {xp.get_device()!r}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    printed = dict(report.sections).get(f"Captured stderr {report.when}", "")
    if not report.failed and _REPORT.search(printed):
        report.outcome, report.longrepr = "failed", "Oclgrind reported an error in a kernel"
    return report
