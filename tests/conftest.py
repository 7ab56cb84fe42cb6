import os
import shutil
import tempfile
from unittest import mock

import pytest
from support import twin

import clarion as xp
from clarion._runtime import bundling, runtime
from clarion._runtime.memory import pool

pytest_plugins = ["strict.plugin"]


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked long")
    parser.addoption("--shard", default="1/1", metavar="K/N", help="run every Nth test")


def pytest_configure(config):
    """Start cold and leave the user's caches alone. Workers inherit the folder."""
    if "CLARION_CACHE_DIR" not in os.environ:
        folder = tempfile.mkdtemp(prefix="clarion-tests-")
        os.environ["CLARION_CACHE_DIR"] = folder
        os.environ["POCL_CACHE_DIR"] = os.path.join(folder, "pocl")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["CLARION_FALLBACK"] = "error"
    # With a thread for each core in each worker, NumPy's own `svd` can take minutes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "2")
    # PoCL compiles a kernel again for a large grid, and for each local size of a user's kernel.
    # The long tests leave that on, as users have it.
    if not config.getoption("--long"):
        os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


def schedule_of(item):
    """The schedule that a test's fixtures force, or that it is marked as forcing, if any."""
    if "schedule" in item.fixturenames:
        return item.callspec.params["schedule"]
    return "gpu" if "gpu" in item.fixturenames or item.get_closest_marker("gpu_schedule") else None


def pytest_itemcollected(item):
    if "schedule" in item.fixturenames:
        item.add_marker("any_schedule")
    if chosen := schedule_of(item):
        own = "cpu" if xp.get_device().kind == "cpu" else "gpu"
        if chosen != own:
            item.add_marker("other_schedule")
    for marker in item.iter_markers("long_cases"):
        if all(item.callspec.params[name] in values for name, values in marker.kwargs.items()):
            item.add_marker("long")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    number, _, total = config.getoption("--shard").partition("/")
    if not (number.isdecimal() and total.isdecimal() and 1 <= int(number) <= int(total)):
        raise pytest.UsageError(f"--shard takes K/N with 1 <= K <= N, not {number}/{total}")
    wanted = [x for x in items if config.getoption("--long") or not x.get_closest_marker("long")]
    chosen = wanted[int(number) - 1 :: int(total)]
    config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
    items[:] = chosen


@pytest.fixture(autouse=True)
def leave_nothing_behind():
    """Let go of each test's masked devices, and start the work that it left on a real one.

    Which test comes next differs from run to run, and it may count operations or launches.
    """
    yield
    for registry in (runtime._runtimes, pool.pools):
        for device in registry.keys() - xp.devices():
            del registry[device]
    xp.compute()


@pytest.fixture(autouse=True, scope="session")
def bundles_without_delay():
    """So that counts of launches and builds do not depend on another thread's speed."""
    with mock.patch.object(bundling, "_in_background", lambda work: work()):
        yield


@pytest.fixture(params=["cpu", "gpu"])
def schedule(request):
    """Run the test under each family of kernels."""
    with twin(schedule=request.param):
        yield request.param


@pytest.fixture
def fresh():
    """A device with an empty pool and tape, so that counts start at zero."""
    with twin() as device:
        yield device


@pytest.fixture
def fused():
    """A fresh device that plans and compiles even the smallest work."""
    with twin(interpret=False) as device:
        yield device


@pytest.fixture
def cold(tmp_path, monkeypatch):
    """A fresh device whose kernels are all still to be built."""
    with twin() as device:
        monkeypatch.setenv("CLARION_CACHE_DIR", str(tmp_path))
        yield device
