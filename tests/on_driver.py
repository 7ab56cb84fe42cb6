"""The plugin of ``scripts/on_driver.sh``: ``pytest -p on_driver --driver NAME``."""

import re

import pytest
from support import KIB

import clarion as xp
from clarion._core import dtypes
from clarion._runtime.memory.pool import Pool

# The platform, and the start of the driver's version.
DRIVERS = {
    "pocl5": ("Portable Computing Language", "5."),
    "pocl7": ("Portable Computing Language", "7."),
    "rusticl": ("rusticl", ""),
    "oclgrind": ("Oclgrind", ""),
}
# Oclgrind prints each report, and the call that caused it succeeds.
_REPORT = re.compile(r"^\t(Kernel|Entity):|^OCLGRIND FATAL ERROR", re.MULTILINE)
# `label` reads a parent that another work-item may be lowering, which components.cl allows for.
_INTENDED_RACE = re.compile(r"Read-write data race at global .*\n\tKernel: (join|find_roots)_.*")
_MOST_SIMULATED = 128 * KIB
_TOO_LONG_TO_SIMULATE = (
    "test_long_convolutions[1500-1500]",
    "test_a_loop_that_is_never_read",
    "test_steps_that_never_repeat_build_at_most_two_programs[gpu-True]",
    "test_heavy_work_takes_several_launches[128KiB]",
)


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
def pytest_runtest_call():
    try:
        return (yield)
    except xp.FallbackError:
        if xp.get_device().capabilities.fp64:
            raise
        pytest.skip("without float64 it runs on the host")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    printed = dict(report.sections).get(f"Captured stderr {report.when}", "")
    if not report.failed and _REPORT.search(_INTENDED_RACE.sub("", printed)):
        report.outcome, report.longrepr = "failed", "Oclgrind reported an error in a kernel"
    return report


@pytest.fixture(autouse=True)
def only_what_needs_no_float64_runs_without_it(monkeypatch):
    """NumPy is the oracle, so stop a test where Clarion would refuse float64 or use float32."""

    def unchanged(dtype, fp64):
        if dtypes.needs_fp64(dtype):
            pytest.skip("it needs float64, and the device has none")
        return dtype

    if not xp.get_device().capabilities.fp64:
        monkeypatch.setattr(dtypes, "narrowed", unchanged)


@pytest.fixture(autouse=True)
def only_small_arrays_are_simulated(request, monkeypatch):
    """Oclgrind is thousands of times slower than a device. Stop a test at its first large array."""
    if request.config.getoption("--driver") != "oclgrind":
        return
    if request.node.name.startswith(_TOO_LONG_TO_SIMULATE):
        pytest.skip("it takes too long on Oclgrind")
    place = Pool.place

    def place_if_small(pool, leased, queue):
        if max(each.requested for each in leased) > _MOST_SIMULATED:
            pytest.skip("its arrays are too large for Oclgrind")
        place(pool, leased, queue)

    monkeypatch.setattr(Pool, "place", place_if_small)
