"""``clarion sanitize -- PROGRAM``, on C and C++ programs."""

import ctypes
import functools
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from sanitizing import FOLDER, LEVELS, PROGRAMS, lines_found, marked_lines, marks, names_in
from support import finish, start_python

import clarion as xp

pytestmark = [
    pytest.mark.cases,
    pytest.mark.any_schedule,
    pytest.mark.skipif(sys.platform != "linux", reason="the layer is for Linux"),
]

HOSTS = PROGRAMS / "hosts"
LINKED, OPENED = ("-lOpenCL",), ("-DOPEN_AT_RUN_TIME", "-ldl")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Compiles a program of ``HOSTS``. `make test-cases` installs what that needs."""

    @functools.cache
    def compiled(name, *flags, as_cpp=False):
        path = tmp_path_factory.mktemp("host") / Path(name).stem
        compiler = ["c++", "-x", "c++"] if as_cpp or name.endswith(".cpp") else ["cc"]
        subprocess.run([*compiler, "-g", "-pthread", HOSTS / name, "-o", path, *flags], check=True)
        return path

    return compiled


@pytest.fixture(autouse=True)
def only_the_default_driver(tmp_path, monkeypatch):
    """A platform begins with the address of its driver's table of functions."""
    platform = xp.get_device()._handle.platform.int_ptr
    table = ctypes.c_void_p.from_address(platform).value
    function = ctypes.c_void_p.from_address(table + 8).value
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, stop = (int(each, 16) for each in line.split()[0].split("-"))
        if start <= function < stop:
            (tmp_path / "driver.icd").write_text(line.split(None, 5)[5] + "\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", f"{tmp_path}/")
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.delenv("CLARION_DEVICE", raising=False)
    monkeypatch.chdir(PROGRAMS)


@pytest.fixture
def sanitize(tmp_path):
    def run(*command, options=("--checks", "all"), meanwhile=lambda process: None, **environment):
        path = tmp_path / "report.json"
        words = ("-m", "clarion", "sanitize", "--json", path, *options, "--", *command)
        meanwhile(process := start_python(*words, **environment))
        result = finish(process)
        assert "Traceback" not in result.stderr and path.read_text(), result.stderr
        return result, json.loads(path.read_text())

    return run


@pytest.mark.parametrize("file", LEVELS)
@pytest.mark.parametrize("way", ["C, linked", "C++, opened"])
def test_the_verdicts_are_those_from_python(host, sanitize, monkeypatch, file, way):
    program = host("cases.c", *LINKED) if "linked" in way else host("cases.c", *OPENED, as_cpp=True)
    names, options = names_in(file), ("--checks", LEVELS[file])
    monkeypatch.chdir(FOLDER)
    result, report = sanitize(program, f"{file}.cl", "-I. -DFAULTY=1", *names, options=options)
    assert (result.returncode, report["launches"], report["unchecked"]) == (1, len(names), [])
    assert {each["file"] for each in report["findings"]} == {str(FOLDER / f"{file}.cl")}
    for name in names:
        found = {(x["kind"], x["line"]) for x in report["findings"] if x["kernel"] == name}
        expected = dict(marks(file, name))
        assert {site for site, is_optional in expected.items() if not is_optional} <= found, name
        assert found and found <= expected.keys(), name

    twins = (program, f"{file}.cl", "-I. -DFAULTY=0", *names)
    result, report = sanitize(*twins, options=options)
    assert (result.returncode, report["launches"], report["leaks"]) == (0, len(names), []), (
        result.stderr
    )
    assert result.stdout == subprocess.run(twins, capture_output=True, text=True, check=True).stdout


def test_each_mistake_leads_to_its_line(host, sanitize):
    result, report = sanitize(host("mistakes.c", *LINKED, "-O1"))
    assert (result.returncode, report["unchecked"]) == (1, []), result.stderr
    expected = marked_lines(HOSTS / "mistakes.c", "(?:svm: )?" * ("svm" in result.stdout))
    found = lines_found(report)
    leaks = {each["created_at"]: each for each in report["leaks"]}
    assert found | {("leak", place) for place in leaks if "host.h" not in place} == expected
    first = next(each for each in report["findings"] if each["kernel"] == "past_the_end")
    assert [each.split(" in ")[1] for each in first["stack"]] == ["with_buffers", "main"]
    assert (first["file"], first["line"]) == (str(PROGRAMS / "copies.cl"), 7)
    assert leaks[first["allocated_at"]]["size"] == 32 * leaks[first["allocated_at"]]["count"]
    linked = next(each for each in report["findings"] if each["kernel"] == "linked")
    assert Path(linked["saved_as"]).read_text().splitlines()[linked["line"] - 1] == linked["source"]


def test_threads_contexts_and_queues(host, sanitize):
    result, report = sanitize(host("threads.cpp", *LINKED), 8)
    assert (result.returncode, result.stdout) == (0, "2 callbacks, 2 contexts gone\n"), (
        result.stderr
    )
    assert (report["launches"], report["leaks"], report["unchecked"]) == (102, [], [])
    assert result.stderr.endswith("in 102 checked launches (checks: all), 0 unchecked launches\n")


@pytest.mark.parametrize("level", ["bounds", "all"])
def test_launches_that_the_shim_repeats_by_itself(host, sanitize, level):
    program = host("loop.c", *LINKED)
    result, report = sanitize(program, 2999, options=("--checks", level))
    assert result.stdout == subprocess.check_output([program, "2998"], text=True)
    assert [(x["kind"], x["count"]) for x in report["findings"]] == [("out-of-bounds-write", 1)]
    assert report["launches"] == 3000 and "event" not in [each["type"] for each in report["leaks"]]


def terminate(process):
    process.stdout.readline()
    process.terminate()


@pytest.mark.parametrize("ending", ["abort", "wait"])
def test_findings_outlive_the_program(host, sanitize, ending):
    meanwhile = terminate if ending == "wait" else lambda process: None
    result, report = sanitize(host("threads.cpp", *LINKED), 9, ending, meanwhile=meanwhile)
    assert result.returncode == 128 + (signal.SIGTERM if ending == "wait" else signal.SIGABRT)
    assert [(x["kind"], x["count"]) for x in report["findings"]] == [("out-of-bounds-write", 102)]


def test_children_of_every_sort_share_a_report(host, sanitize, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np, pyopencl as cl\n"
        "queue = cl.CommandQueue(context := cl.create_some_context(False))\n"
        "source = 'kernel void k(global int *x) { x[1] = 0; }'\n"
        "x = cl.Buffer(context, 0, 4)\n"
        "cl.Program(context, source).build().k(queue, (1,), None, x)\n"
    )
    # An isolated Python does not read PYTHONPATH, so the layer checks it.
    script = '"$1" 9; "$2" "$3"; "$2" -I "$3"'
    programs = host("threads.cpp", *OPENED), sys.executable, tmp_path / "mine.py"
    result, report = sanitize("sh", "-c", script, "sh", *programs, PYOPENCL_CTX=0)
    assert (result.returncode, report["launches"]) == (1, 104), result.stderr
    assert {x["kernel"]: x["count"] for x in report["findings"]} == {"correct": 102, "k": 2}


def packaged_loader(package):
    try:
        files = importlib.metadata.files(package)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"{package} is not installed")
    return os.path.abspath(next(x.locate() for x in files if x.name == "libOpenCL.so.1"))


@pytest.mark.parametrize("way", ["linked", "opened", "in its run path"])
@pytest.mark.parametrize(
    "package", ["nvidia-cuda-opencl-cu12", "intel-opencl-rt"], ids=["CUDA", "Khronos"]
)
def test_other_loaders(host, sanitize, monkeypatch, package, way):
    folder, flags = os.path.dirname(packaged_loader(package)), OPENED if way == "opened" else LINKED
    if way == "in its run path":
        flags += (f"-Wl,--disable-new-dtags,-rpath,{folder}",)
    else:
        monkeypatch.setenv("LD_LIBRARY_PATH", folder)
    command = (host("cases.c", *flags), "bounds.cl", "-I. -DFAULTY=1", "write_past_end")
    monkeypatch.chdir(FOLDER)
    result, report = sanitize(*command, options=())
    assert [each["kind"] for each in report["findings"]] == ["out-of-bounds-write"], result.stderr


def test_a_run_that_checks_nothing_does_not_pass(host, sanitize):
    result, _ = sanitize("true")
    assert result.returncode == 10 and "no OpenCL call was seen" in result.stderr
    assert sanitize("true", options=("--suppress", "no-launches"))[0].returncode == 0
    result, report = sanitize(host("threads.cpp", *LINKED), 8, options=("--kernel", "other*"))
    assert (result.returncode, report["launches"], report["skipped_launches"]) == (10, 0, 102)
    result = finish(start_python("-m", "clarion", "sanitize", "--", "absent"))
    assert (result.returncode, result.stderr) == (1, "clarion: the program absent was not found\n")


def test_launches_that_get_past_the_checks_do_not_pass(sanitize, tmp_path):
    (script := tmp_path / "mine.py").write_text(
        "import ctypes, os, pathlib, sys, pyopencl as cl\n"
        "queue = cl.CommandQueue(context := cl.create_some_context(False))\n"
        "kernel = cl.Program(context, 'kernel void k(global int *x) { *x = 0; }').build().k\n"
        "kernel(queue, (1,), None, x := cl.Buffer(context, 0, 4)).wait()\n"
        # A GPU's driver needs its own files.
        "for number in range(3, 100 * sys.flags.isolated):\n"
        "    if pathlib.Path(f'/proc/self/fd/{number}').is_socket(): os.close(number)\n"
        "handles = [ctypes.c_void_p(each.int_ptr) for each in (queue, kernel)]\n"
        "assert ctypes.CDLL(cl._cl.__file__).clEnqueueTask(*handles, 0, None, None) == 0\n"
        "queue.finish()\n"
    )
    for flag, reason in [("-P", "not by PyOpenCL"), ("-I", "could not reach")]:
        result, report = sanitize(sys.executable, flag, script, PYOPENCL_CTX=0)
        assert (result.returncode, report["launches"]) == (10, 1), result.stderr
        assert [reason in each["reason"] for each in report["unchecked"]] == [True]


@pytest.mark.parametrize("flag", ["-P", "-I"], ids=["hooks", "layer"])
def test_a_finding_is_made_though_the_program_never_waits(sanitize, tmp_path, flag):
    (script := tmp_path / "mine.py").write_text(
        "import time, pyopencl as cl\n"
        "queue = cl.CommandQueue(context := cl.create_some_context(False))\n"
        "kernel = cl.Program(context, 'kernel void k(global int *x) { x[1] = 0; }').build().k\n"
        "kernel(queue, (1,), None, x := cl.Buffer(context, 0, 4))\n"
        "queue.flush()\n"
        "time.sleep(100)\n"
    )

    def terminate_once_announced(process):
        next(line for line in process.stderr if "out-of-bounds-write" in line)
        process.terminate()

    result, report = sanitize(
        sys.executable, flag, script, meanwhile=terminate_once_announced, PYOPENCL_CTX=0
    )
    assert (result.returncode, len(report["findings"])) == (128 + signal.SIGTERM, 1)
