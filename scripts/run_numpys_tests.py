"""Runs NumPy's own tests, from its installed wheel, under ``clarion run`` with each placement.

One case of each test function is kept. The share is of those that pass in plain Python.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

FILES = {
    "_core": "numeric indexing einsum shape_base function_base item_selection",
    "lib": "function_base shape_base index_tricks arraysetops histograms nanfunctions twodim_base "
    "arraypad type_check stride_tricks polynomial",
    "linalg": "linalg",
    "fft": "pocketfft helper",
}
LEAST_SHARES = {"auto": 0.99, "device": 0.93}
# NumPy then skips the tests that would fill most of the machine.
MEMORY = {"NPY_AVAILABLE_MEM": "2GB"}

CONFTEST = """
def pytest_collection_modifyitems(items):
    first = {}
    for item in items:
        first.setdefault(item.nodeid.partition("[")[0], item)
    items[:] = first.values()
"""


def passing(folder: Path, *runner: str, **settings: str) -> set[str]:
    report = folder / "report.xml"
    report.unlink(missing_ok=True)
    command = [sys.executable, *runner, "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}"]
    subprocess.run(command, cwd=folder, env=os.environ | settings | MEMORY, check=False)
    cases = ElementTree.parse(report).iter("testcase")
    return {f"{case.get('classname')}.{case.get('name')}" for case in cases if not len(case)}


def main(placements: list[str]) -> int:
    status = 0
    with tempfile.TemporaryDirectory(prefix="numpys-tests-") as name:
        folder = Path(name)
        (folder / "conftest.py").write_text(CONFTEST)
        for package, topics in FILES.items():
            for topic in topics.split():
                source = Path(np.__file__).parent / package / "tests" / f"test_{topic}.py"
                shutil.copy(source, folder / f"test_{package.strip('_')}_{topic}.py")
        wanted = passing(folder)
        for placement in placements or LEAST_SHARES:
            settings = {"CLARION_PLACEMENT": placement, "CLARION_FALLBACK": "silent"}
            passed = passing(folder, "-m", "clarion", "run", **settings) & wanted
            share = len(passed) / len(wanted)
            print(
                f"NumPy {np.__version__}, {placement}: {len(passed)} of {len(wanted)}, {share:.1%}"
            )
            status |= share < LEAST_SHARES[placement]
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
