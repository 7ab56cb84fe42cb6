"""PoCL's own cache: a full disk under it, and the space that Clarion's programs take there."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, finish, output_of, start_python

import clarion as xp

pocl_entries = pytest.importorskip(
    "clarion._runtime.driver.pocl_entries", reason="it needs Unix's locks"
)

pytestmark = [
    pytest.mark.any_schedule,
    pytest.mark.long,
]

FULL_DISK = ROOT / "tests" / "programs" / "full_disk.py"


@pytest.fixture(autouse=True)
def only_on_pocl():
    if xp.get_device().platform != "Portable Computing Language":
        pytest.skip("the driver is not PoCL")


def caches_in(folder):
    # With specialization, as users have it, PoCL compiles again at a first launch.
    return {
        "CLARION_CACHE_DIR": str(folder / "clarion"),
        "POCL_CACHE_DIR": str(folder / "pocl"),
        "XDG_CACHE_HOME": str(folder),
        "POCL_WORK_GROUP_SPECIALIZATION": "1",
    }


@pytest.fixture
def on_small_disk(tmp_path):
    """Run Python with its caches on a file system that no other process sees."""
    disk = tmp_path / "disk"
    disk.mkdir()

    def run(options, *arguments, **environment):
        script = f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"'
        command = ["unshare", "-rm", "sh", "-c", script, disk, sys.executable, *arguments]
        variables = os.environ | caches_in(disk) | environment
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)

    if not shutil.which("unshare") or run("size=1m", "-c", "").returncode:
        pytest.skip("no file system can be mounted here")
    return disk, run


def test_a_disk_that_fills_gives_errors_until_there_is_room_again(on_small_disk):
    disk, run = on_small_disk
    result = run("size=48m", FULL_DISK, disk)
    assert (result.returncode, result.stdout) == (0, "survived\n"), result.stderr


def test_a_quota_does_the_same(tmp_path):
    result = finish(start_python(FULL_DISK, **caches_in(tmp_path)))
    assert (result.returncode, result.stdout) == (0, "survived\n"), result.stderr


def test_a_disk_that_is_full_from_the_start_costs_only_time(on_small_disk, tmp_path):
    disk, run = on_small_disk
    code = "import clarion as xp; print(xp.arange(9).sum())"
    result = run("size=4k", "-c", code, TMPDIR=str(tmp_path))
    assert (result.returncode, result.stdout) == (0, "36\n"), result.stderr
    result = run("size=64k", "-c", code, TMPDIR=str(disk))
    assert result.returncode == 1
    assert "PoCL has no room to compile" in result.stderr


BOUNDED = """
import gc, sys
import pyopencl as cl
from clarion._runtime.driver import pocl_entries
pocl_entries.TRIM_EVERY, pocl_entries.MAX_BYTES = 1, %d

def source(name):
    return f"kernel void {name}(global int *x) {{ x[get_global_id(0)] = {len(name)}; }}"

def run(program, name, local_size=1):
    program[name](2, local_size, x := xp.asarray([0, 0], "int32"))
    assert x.tolist() == [len(name)] * 2

def churn(*names, **options):
    for name in names:
        run(xp.Program(source(name), **options), name)
        gc.collect()
"""


def kernels_in(folder):
    """The names of the kernels that PoCL has machine code for."""
    return {path.stem for path in folder.glob("pocl/??/*/*/*/*.so")}


def test_the_least_recently_used_entries_go_but_never_another_applications(tmp_path):
    code = """
context = xp.get_device().context
cl.Program(context, source("theirs")).build().binaries
churn("old", "again", "older")
churn("twin", sanitize="bounds")
xp.elementwise("x", "x + 1")._operation(xp.asarray(0)._storage.runtime, [xp.dtype("int32")])
try:
    xp.Program("kernel void broken() { broken; ( }")
except xp.BuildError:
    churn("again")
"""
    environment = caches_in(tmp_path)
    result = finish(
        start_python("-c", f"import clarion as xp{BOUNDED % 2**30}{code}", **environment)
    )
    assert result.returncode == 0, result.stderr
    assert kernels_in(tmp_path) == {"theirs", "old", "again", "older", "twin"}
    # There is room for two entries, and then for none.
    (entry,) = tmp_path.glob("pocl/??/*/again")
    room = 2.5 * pocl_entries._bytes_in(entry.parent)
    output_of(BOUNDED % room + "churn('new')", **environment)
    assert kernels_in(tmp_path) == {"theirs", "again", "new"}
    output_of(BOUNDED % 0 + "churn('last')", **environment)
    assert kernels_in(tmp_path) == {"theirs", "last"}
    assert len(list(tmp_path.glob("pocl/??/*"))) == 2


def test_no_process_deletes_what_a_live_program_needs(tmp_path):
    environment = caches_in(tmp_path)
    output_of(BOUNDED % 2**30 + "churn('loaded'); churn('twin', sanitize='bounds')", **environment)
    code = f"""
import subprocess
live = {{name: xp.Program(source(name)) for name in ("compiled", "loaded")}}
live["twin"] = xp.Program(source("twin"), sanitize="bounds")
run(live["twin"], "twin")
churn("dropped", "own")
subprocess.run([sys.executable, "-c", {f"import clarion as xp{BOUNDED % 0}churn('other')"!r}])
from pathlib import Path
print(*sorted(x.name for x in Path({str(tmp_path)!r}).glob("pocl/??/*/*") if x.is_dir()))
for name, program in live.items():
    run(program, name, 2)
"""
    left = output_of(BOUNDED % 0 + code, **environment).split()
    # The twin is one entry, and its unchecked program another.
    assert left == ["compiled", "loaded", "other", "twin", "twin"]
