"""Plain NumPy programs print under ``clarion run`` what they print without it."""

import pytest
from support import ROOT, finish, start_python

pytestmark = [pytest.mark.long, pytest.mark.any_schedule]


@pytest.mark.parametrize("family", ["cpu", "gpu"])
@pytest.mark.parametrize(
    "name", ["fluid", "nbody", "mandelbrot", "kmeans", "image_filter", "cells", "membrane"]
)
def test_example(name, family):
    script = ROOT / "examples" / f"{name}.py"
    wanted = finish(start_python(script))
    # PoCL would compile each of their many kernels twice.
    settings = {"CLARION_SCHEDULE": family, "POCL_WORK_GROUP_SPECIALIZATION": 0}
    settings |= {"CLARION_PLACEMENT": "device"}
    got = finish(start_python("-m", "clarion", "run", script, **settings))
    assert (got.returncode, got.stdout) == (0, wanted.stdout), got.stderr
