"""``clarion sanitize`` and the pytest plugin, on programs that know nothing of them."""

import json
import os
import signal
from pathlib import Path

import pyopencl as cl
import pytest
from sanitizing import PROGRAMS, lines_found, marked_lines
from support import finish, start_python

import clarion as xp

pytestmark = pytest.mark.any_schedule

FAULTY = """
import clarion as xp
def overflow(count):
    x = xp.zeros(4, "int32")
    xp.Program("kernel void k(global int *x) { x[get_global_id(0)] = 1; }").k(count, None, x)
    assert x.get()[0] == 1
"""
IN_A_CHILD = (
    "import multiprocessing as m; m.get_context('{}').Process(target=overflow, args=[5]).start()"
)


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
    assert {(each["kernel"], each["kind"]) for each in report["findings"]} == {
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
    }
    first = by_kernel["past_the_end"]
    assert (first["file"], first["line"], first["column"]) == (str(PROGRAMS / "copies.cl"), 7, 1)
    assert (first["work_item"], first["count"], report["version"]) == ([8, 0, 0], 3, 2)
    assert first["allocated_at"].startswith(str(script)) and first["launched_at"] in result.stderr
    assert by_kernel["partly_set"]["offset"] == 28
    assert by_kernel[None]["source"].endswith("# a copy to a released buffer")
    assert report["unchecked"] == []


@pytest.mark.cases
def test_mistakes_of_a_pyopencl_host(tmp_path):
    script = PROGRAMS / "mistaken_pyopencl.py"
    result, report = sanitize(tmp_path, "--checks", "all", script)
    assert (lines_found(report), report["unchecked"]) == (marked_lines(script), []), result.stderr
    assert result.returncode == 1 and "Traceback" not in result.stderr


def test_an_unchecked_kernel_has_a_status_of_its_own(tmp_path):
    build = "cl.Program(context, 'kernel void k(global int *x) { *x = %d; }').build()"
    start = "import pyopencl as cl, pathlib, sys\ncontext = cl.create_some_context(False)\n"
    binary, script = tmp_path / "binary", tmp_path / "mine.py"
    # The constant makes a binary that no run under the sanitizer has seen.
    store = f"pathlib.Path(sys.argv[1]).write_bytes({build % os.getpid()}.binaries[0])"
    assert python("-c", start + store, binary).returncode == 0
    script.write_text(
        f"{start}binary = pathlib.Path(sys.argv[1]).read_bytes()\n"
        "kernel = cl.Program(context, context.devices, [binary]).build().k\n"
        "kernel(cl.CommandQueue(context), (1,), None, cl.Buffer(context, 0, 4)).wait()\n"
    )
    result, report = sanitize(tmp_path, script, binary)
    assert (result.returncode, report["launches"], report["unchecked_launches"]) == (10, 0, 1)
    assert result.stderr.endswith("in 0 checked launches (checks: bounds), 1 unchecked launch\n")
    result, report = sanitize(tmp_path, "--suppress", "unchecked kernel=k", script, binary)
    assert (result.returncode, report["unchecked"], report["unchecked_launches"]) == (0, [], 1)


def test_a_launch_does_not_wait_for_its_kernel(tmp_path):
    """The kernel is behind a command that ends only after the launch has returned."""
    (script := tmp_path / "mine.py").write_text(
        f"{FAULTY}import pyopencl as cl\n"
        "from clarion._runtime.runtime import runtime_of\n"
        "x = xp.asarray(memoryview(bytes(16)).cast('i'), copy=True)\n"
        "kernel = xp.Program('kernel void k(global int *x) { x[get_global_id(0)] = 1; }').k\n"
        "runtime_of().current.tape.queue.hold_until(gate := cl._cl.UserEvent(x.device.context))\n"
        "for _ in range(3): kernel(5, None, x)\n"
        "gate.set_status(0)\n"
        "print(x.get())\n"
    )
    result, report = sanitize(tmp_path, script)
    assert (result.stdout, report["findings"][0]["count"]) == ("[1 1 1 1]\n", 3), result.stderr


def test_a_launch_that_recurs_is_judged_afresh_each_time(tmp_path):
    (script := tmp_path / "mine.py").write_text(
        "import numpy as np, pyopencl as cl\n"
        "queue = cl.CommandQueue(context := cl.create_some_context(False))\n"
        "text = 'kernel void k(global int *x, int n, int mask)'\n"
        "text += '{ x[(get_global_id(0) + n) & mask] = get_global_id(0); }'\n"
        "kernel = cl.Program(context, text).build().k\n"
        "x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1024, 'i4'))\n"
        "for n in range(200):\n"
        "    kernel(queue, (1024,), (32,), x, np.int32(n), np.int32(1022 if n == 150 else 1023))\n"
        "cl.enqueue_copy(cl.CommandQueue(context), np.zeros(1024, 'i4'), x)\n"
    )
    _, report = sanitize(tmp_path, "--checks", "all", script)
    counts = {each["kind"]: each["count"] for each in report["findings"]}
    assert counts.keys() == {"data-race", "unordered-commands"} and counts["data-race"] <= 1024


def test_a_report_leads_to_the_users_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my script.py").write_text(
        "import pyopencl as cl, pyopencl.array\n"
        "from pyopencl.elementwise import ElementwiseKernel\n"
        "def shift(x):\n"
        "    ElementwiseKernel(x.context, 'int *x', 'x[i + 1] = 0', 'shift')(x)\n"
        "shift(cl.array.zeros(cl.CommandQueue(c := cl.create_some_context(False)), 4, 'i') + 1)\n"
    )
    _, report = sanitize(tmp_path, "--kernel", "sh*", "--sarif", "out.sarif", "my script.py")
    (finding,), script = report["findings"], tmp_path / "my script.py"
    assert finding["stack"] == [f"{script}:4 in shift", f"{script}:5 in <module>"]
    assert "elementwise.py" in finding["through"][0]
    assert (report["launches"], report["skipped_launches"]) == (1, 1)
    saved = Path(finding["saved_as"])
    assert "x[i + 1] = 0" in saved.read_text().splitlines()[finding["line"] - 1]

    (run,) = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert (result["ruleId"], result["level"]) == ("out-of-bounds-write", "error")
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == finding["line"]
    assert result["stacks"][0]["frames"][-1]["location"]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20script.py", "uriBaseId": "SRCROOT"},
        "region": {"startLine": 5, "startColumn": 1},
    }


@pytest.mark.long
@pytest.mark.parametrize("level", ["bounds", "all"])
def test_pyopencls_own_algorithms_are_clean(tmp_path, level):
    result, report = sanitize(tmp_path, "--checks", level, PROGRAMS / "pyopencl_algorithms.py")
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
        ("import os; overflow(5); os.abort()", [], 128 + signal.SIGABRT, 1),
        ("pass", [], 10, 0),
        (IN_A_CHILD.format("fork"), [], 1, 1),
        (IN_A_CHILD.format("spawn"), [], 1, 1),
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


def pytest_with_the_plugin(*arguments):
    plugins = ("-p", "clarion._cli.pytest_plugin", "-p", "xdist.plugin", "--clarion-sanitize")
    return python(
        "-m", "pytest", *plugins, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, PYTEST_ADDOPTS=None
    )


@pytest.mark.parametrize("workers", [0, 1])
def test_the_pytest_plugin_fails_the_guilty_test(tmp_path, workers):
    tests = "def test_faulty(): overflow(5)\ndef test_right(): overflow(4)"
    (tmp_path / "test_mine.py").write_text(FAULTY + tests)
    saved = (f"--clarion-json={tmp_path}/out.json", f"--clarion-sarif={tmp_path}/out.sarif")
    result = pytest_with_the_plugin("-n", workers, *saved, tmp_path)
    assert "1 failed, 1 passed" in result.stdout
    assert (
        "test_mine.py::test_faulty" in result.stdout and "out-of-bounds-write in k" in result.stdout
    )
    report = xp.sanitizer.Report.from_json((tmp_path / "out.json").read_text())
    assert (
        len(report.findings) == 1
        and report.launches >= 2
        and str(report).splitlines()[-1] in result.stdout
    )
    assert len(json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]) == 1


def test_tests_that_check_nothing_do_not_pass(tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_nothing(): assert True")
    result = pytest_with_the_plugin(tmp_path)
    assert result.returncode == 10 and "no kernel was launched" in result.stdout
