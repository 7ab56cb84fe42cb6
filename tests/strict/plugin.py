"""``pytest --imitate NAME``: the core suites, on a default device that is held to a profile."""

import os
from fnmatch import fnmatchcase

import pytest
from support import MIB

import clarion as xp
from strict.layer import Layer
from strict.profiles import PROFILES, WITHOUT_64_BIT_ATOMICS, masked
from strict.suites import CORE, NEED_256_MIB, NEED_FP64, NOT_CORE

_LAYER = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--imitate", choices=PROFILES, help="run the core suites as such a device")


def pytest_sessionstart(session):
    if name := session.config.getoption("--imitate"):
        os.environ["CLARION_SCHEDULE"] = "gpu"
        device = xp.get_device()
        device.capabilities = masked(device.capabilities, name)
        layer = Layer(device.capabilities, name not in WITHOUT_64_BIT_ATOMICS)
        session.config.stash[_LAYER] = layer.__enter__()
        session.config.add_cleanup(layer.close)


def _matches(item, patterns):
    return any(fnmatchcase(f"{item.path.stem}::{item.name}", each) for each in patterns)


def pytest_collection_modifyitems(config, items):
    layer = config.stash.get(_LAYER, None)
    chosen, others = [], []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if layer is None:
            is_wanted = "imitation" not in item.fixturenames
        else:
            is_core = _matches(item, CORE) and not _matches(item, NOT_CORE)
            is_wanted = is_core and parameters.get("schedule") != "cpu"
            if not layer.can.fp64 and _matches(item, NEED_FP64):
                item.add_marker(pytest.mark.skip("its data is float64, and the device has none"))
            if layer.can.max_allocation < 256 * MIB and _matches(item, NEED_256_MIB):
                item.add_marker(pytest.mark.skip("its array exceeds the largest allocation"))
        (chosen if is_wanted else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = chosen


@pytest.fixture
def imitation(request):
    """The layer of ``--imitate``. A test that asks for it runs only with that option."""
    layer = request.config.stash[_LAYER]
    layer.launched.clear()
    return layer


@pytest.fixture(autouse=True)
def no_violation_is_swallowed(request):
    yield
    if layer := request.config.stash.get(_LAYER, None):
        violations, layer.violations = layer.violations, []
        assert not violations
