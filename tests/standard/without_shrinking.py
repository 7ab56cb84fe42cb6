"""A pytest plugin for array-api-tests. Each step of shrinking would compile new kernels."""

import pytest
from hypothesis import Phase, settings


@pytest.hookimpl(trylast=True)
def pytest_configure():
    settings.register_profile("clarion", settings.default, phases=[Phase.explicit, Phase.generate])
    settings.load_profile("clarion")
