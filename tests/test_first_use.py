"""Parts that are imported on first use. The suite loads them all, so each test is a process."""

import pytest
from support import output_of

pytestmark = pytest.mark.any_schedule

DEFERRED = (
    "clarion._kernels", "clarion._opencl_c", "clarion._profiler", "clarion._sanitizer",
    "clarion._numpy.random", "clarion._numpy.linear_algebra", "clarion._numpy.fourier",
    "clarion._runtime.memory.reports", "html", "json",
)  # fmt: skip


def test_importing_leaves_out_what_many_programs_never_use():
    code = f"import sys; print([x for x in sys.modules if x.startswith({DEFERRED})])"
    assert output_of(code) == "[]"


@pytest.mark.parametrize("placement", ["device", "auto"])
def test_every_name_is_listed_and_is_clarions_own(placement):
    code = """
listed = set(xp.__all__) <= set(dir(xp))
from clarion import *
print(listed, *[x.__name__ for x in (fft, linalg, memory, random, sanitizer)])
print(*{x.__module__ for x in (Kernel, Program, LocalMemory, Profile, ElementwiseFunction)})
print(elementwise is xp.elementwise, profile is xp.profile, hasattr(xp, "Programme"))
"""
    assert output_of(code, CLARION_PLACEMENT=placement).splitlines() == [
        "True clarion.fft clarion.linalg clarion.memory clarion.random clarion.sanitizer",
        "clarion",
        "True True False",
    ]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("np.linalg.solve(a, a[0])", "[1.0, 0.0]"),
        ("np.linalg.norm(a, axis=0)", "[2.0, 4.0]"),
        ("np.fft.fft(a[0]).real", "[2.0, 2.0]"),
        ("np.polyfit(a[0], 3 * a[0] + 1, 1).round(3)", "[3.0, 1.0]"),
    ],
)
def test_numpys_submodules_reach_the_device_before_clarions_are_named(call, expected):
    code = f"""
import numpy as np
a = xp.asarray(np.diag(np.float32([2, 4])))
print(type(result := {call}).__name__, result.tolist())
"""
    assert output_of(code, CLARION_FALLBACK="error") == f"Array {expected}"


def test_threads_that_ask_at_once_all_get_the_whole_module():
    code = """
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
a, start = xp.asarray(np.diag(np.float32([2, 4]))), threading.Barrier(8)
calls = [
    lambda: np.linalg.inv(a)[0, 0], lambda: xp.linalg.inv(a)[1, 1],
    lambda: np.fft.fft(a)[0, 0].real, lambda: xp.fft.fft(a)[1, 0].real,
    lambda: xp.random.randint(3, 4, 2)[0], lambda: xp.random.RandomState(0).randint(5, 6, 2)[0],
    lambda: xp.memory.allocate(16).nbytes, lambda: xp.elementwise("x", "x + 1")(a)[0, 0],
]
def run(call):
    start.wait()
    return float(call())
with ThreadPoolExecutor(8) as pool:
    print(*pool.map(run, calls))
"""
    assert output_of(code, CLARION_FALLBACK="error") == "0.5 0.25 2.0 4.0 3.0 5.0 16.0 3.0"
