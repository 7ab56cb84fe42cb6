"""``clarion sanitize`` and the pytest plugin, on programs that know nothing of them."""

import json
import os

import pyopencl as cl
import pytest
from support import ROOT, finish, start_python

import clarion as xp

pytestmark = pytest.mark.any_schedule

PROGRAMS = ROOT / "tests" / "programs"
FAULTY = """
import clarion as xp
def overflow(count):
    x = xp.zeros(4, "int32")
    xp.Program("kernel void k(global int *x) { x[get_global_id(0)] = 1; }").k(count, None, x)
    assert x.get()[0] == 1
"""


def python(*arguments, **environment):
    """PyOpenCL's default device is made Clarion's."""
    device = xp.get_device()._handle
    choice = (
        f"{cl.get_platforms().index(device.platform)}:{device.platform.get_devices().index(device)}"
    )
    return finish(start_python(*arguments, PYOPENCL_CTX=choice, **environment))


def sanitize(folder, *arguments, **environment):
    path = folder / "report.json"
    result = python("-m", "clarion", "sanitize", "--json", path, *arguments, **environment)
    assert path.read_text(), result.stderr
    return result, json.loads(path.read_text())


def test_faults_of_a_pyopencl_program(tmp_path):
    script = PROGRAMS / "faulty_pyopencl.py"
    result, report = sanitize(tmp_path, "--checks", "all", script, "--json", "-x")
    assert (result.returncode, result.stdout) == (1, "['--json', '-x']\n"), result.stderr
    by_kernel = {each["kernel"]: each for each in report["findings"]}
    assert [(each["kernel"], each["kind"]) for each in report["findings"]] == [
        ("past_the_end", "out-of-bounds-write"),
        ("unwritable", "write-to-read-only"),
        ("unreadable", "read-of-write-only"),
        ("recycled", "uninitialized-read"),
        ("past_a_region", "out-of-bounds-write"),
        ("partly_set", "uninitialized-read"),
        ("released", "use-after-free"),
        (None, "use-after-free"),
        ("dropped", "use-after-free"),
        ("mapped", "use-while-mapped"),
        ("gated", "out-of-bounds-write"),
    ]
    first = by_kernel["past_the_end"]
    assert (first["file"], first["line"], first["column"]) == (str(PROGRAMS / "copies.cl"), 7, 1)
    assert (first["work_item"], first["count"], report["version"]) == ([8, 0, 0], 3, 1)
    assert first["allocated_at"].startswith(str(script)) and first["launched_at"] in result.stderr
    assert by_kernel["partly_set"]["offset"] == 28
    assert by_kernel[None]["source"].endswith("# a copy to a released buffer")
    assert [(x["kernel"], "binary" in x["reason"]) for x in report["unchecked"]] == [("tiny", True)]


@pytest.mark.long
def test_pyopencls_own_algorithms_are_clean(tmp_path):
    result, report = sanitize(tmp_path, PROGRAMS / "pyopencl_algorithms.py")
    assert (result.returncode, report["findings"], report["unchecked"]) == (0, [], []), (
        result.stderr
    )
    assert report["launches"] > 20


@pytest.mark.long
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_generated_kernels_are_clean(tmp_path, schedule):
    script = PROGRAMS / "every_skeleton.py"
    result, report = sanitize(tmp_path, "--checks", "all", script, CLARION_SCHEDULE=schedule)
    assert (result.returncode, report["findings"], report["unchecked"]) == (0, [], []), (
        result.stderr
    )
    assert report["launches"] == int(result.stdout) >= 12


@pytest.mark.parametrize(
    ("ending", "options", "status", "findings"),
    [
        ("overflow(4)", [], 0, 0),
        ("overflow(5)", [], 1, 1),
        ("overflow(5); raise SystemExit(7)", ["--suppress", "out-of-bounds-write"], 7, 0),
        ("overflow(5); 1 / 0", [], 1, 1),
        ("import atexit, sys; atexit.register(overflow, 5); sys.stdout.close()", [], 1, 1),
        ("import os; overflow(5); os._exit(0)", [], 1, 1),
    ],
)
def test_exit_status_of_a_clarion_program(tmp_path, ending, options, status, findings):
    (tmp_path / "mine.py").write_text(f"{FAULTY}\nif __name__ == '__main__': {ending}")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    result, report = sanitize(tmp_path, *options, "-m", "mine", PYTHONPATH=path)
    assert (result.returncode, len(report["findings"])) == (status, findings), result.stderr
    assert ("ZeroDivisionError" in result.stderr) == ("1 / 0" in ending)


def test_bad_commands():
    for arguments, words in [
        (["absent.py"], "absent.py does not exist"),
        (["--suppress", "races", __file__], "'races' in the suppression"),
    ]:
        result = python("-m", "clarion", "sanitize", *arguments)
        assert (
            result.returncode == 1 and words in result.stderr and "Traceback" not in result.stderr
        )
    code = "import sys; sys.modules['clang'] = None; import clarion._cli.app as app; app.main()"
    assert "pip install 'clarion[sanitize]'" in python("-c", code, "sanitize", __file__).stderr


def test_the_pytest_plugin_fails_the_guilty_test(tmp_path):
    tests = "def test_faulty(): overflow(5)\ndef test_right(): overflow(4)"
    (tmp_path / "test_mine.py").write_text(FAULTY + tests)
    plugin = ("-p", "clarion._cli.pytest_plugin", "--clarion-sanitize")
    result = python("-m", "pytest", *plugin, tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "1 failed, 1 passed" in result.stdout
    assert (
        "test_mine.py::test_faulty" in result.stdout and "out-of-bounds-write in k" in result.stdout
    )
