"""`clarion run` and its other ways in, each in a process of its own."""

import os
import re
import sys
import zipfile

import pytest
from support import NO_DRIVER, finish, output_of, start_python

pytestmark = pytest.mark.any_schedule

# Its length makes the loop worth a compile, and it ends after a few turns.
LONG_LOOP = """
import numpy as np
def relax(u):
    for turn in range(10**7):
        u += u * 0.5 - 1
        if turn == 5:
            raise StopIteration
u = np.ones((512, 512))
try:
    relax(u)
except StopIteration:
    print(u[0, 0])
"""
RESULT = "-9.390625\n"
LAUNCHED = "import clarion; print(clarion.counters().kernels_launched > 0)\n"


def run(folder, source, *options, **settings):
    (folder / "script.py").write_text(source)
    command = ("-m", "clarion", "run", *options, folder / "script.py", "--summary")
    return finish(start_python(*command, **{"CLARION_FALLBACK": None, "COLUMNS": 300} | settings))


def test_a_script_of_small_work_never_opens_the_driver(tmp_path):
    (tmp_path / "helper.py").write_text("from numpy import *\nbig = ones((600, 600)) * 2")
    source = """
import sys, numpy as np, helper
x = np.linspace(0, 1, 5)
for _ in range(5000):
    x = np.cos(x)
print(helper.big.sum(), np is sys.modules["numpy"], "pyopencl" in sys.modules, sys.argv[1:])
"""
    result = run(tmp_path, source)
    assert (result.stdout, result.stderr) == ("720000.0 True False ['--summary']\n", "")


def test_the_summary_says_where_each_line_ran_and_why(tmp_path):
    source = LONG_LOOP + "np.partition(u, 3)\nnp.sqrt(np.ones(10**5))\nu.astype('>f8') + 1"
    result = run(tmp_path, source, "--summary")
    assert result.stdout == RESULT, result.stderr
    assert re.search(r"script.py:5 +device, 83%", result.stderr)
    assert re.search(r"script.py:13 +NumPy .* 1 *\n", result.stderr)
    for line, why in [(13, "lacks this function"), (14, "not repeated enough"), (15, "byte order")]:
        assert re.search(rf"script.py:{line}\b.*\n  Why: .*{why}.*\n  To move it", result.stderr)


def test_a_cold_cache_and_a_warm_one_give_the_same_choices_and_bits(tmp_path):
    source = LONG_LOOP.replace("ones((512, 512))", "random.default_rng(0).random((512, 512))")
    source = source.replace("        if turn", "        print(u.sum().hex())\n        if turn")
    cache = {"CLARION_CACHE_DIR": tmp_path / "cache"}
    counts = "import clarion; c = clarion.counters(); print(c.kernels_launched, c.programs_built)"
    cold, warm = (run(tmp_path, source + counts, **cache).stdout.split() for _ in range(2))
    assert cold[:-1] == warm[:-1] and int(cold[-2]) > 0
    assert int(cold[-1]) > 0 == int(warm[-1])


@pytest.mark.parametrize("placement", ["auto", "device"])
def test_without_a_device_it_runs_in_numpy_and_says_so_once(tmp_path, placement):
    result = run(tmp_path, LONG_LOOP, CLARION_PLACEMENT=placement, **NO_DRIVER)
    assert (result.returncode, result.stdout) == (0, RESULT)
    assert result.stderr.startswith("clarion: running in NumPy") and result.stderr.count("\n") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="fork is for Linux")
@pytest.mark.parametrize("placement", ["auto", "device"])
def test_a_forked_pool_sees_arrays_that_were_on_the_device(tmp_path, placement):
    source = f"""{LONG_LOOP}{LAUNCHED}
import multiprocessing
def total(rows):
    return (rows * 2 - u[: len(rows)]).sum()
try:
    relax(u)
except StopIteration:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(sum(pool.map(total, np.split(u, 4))) == u.sum())
"""
    result = run(tmp_path, source, CLARION_PLACEMENT=placement)
    assert result.stdout == RESULT + "True\nTrue\n", result.stderr


def test_a_fallback_is_counted_and_can_be_forbidden(tmp_path):
    source = "import numpy as np\nnp.linalg.eig(np.ones((3, 3)) * 2)"
    assert "eig runs on the host" in run(tmp_path, source, CLARION_PLACEMENT="device").stderr
    source = LONG_LOOP + "np.apply_along_axis(len, 0, u)"
    assert "FallbackError" in run(tmp_path, source, CLARION_FALLBACK="error").stderr


def test_errors_look_as_they_do_in_python(tmp_path):
    for source in ("import numpy as np\nprint(np.ones(10**5)[::2] + np.ones(3))", "x = (1 +\n"):
        result = run(tmp_path, source)
        wanted = finish(start_python(tmp_path / "script.py"))
        assert (result.returncode, result.stderr) == (1, wanted.stderr)
    assert "is not one of: auto, device" in run(tmp_path, "", CLARION_PLACEMENT="gpu").stderr


def test_a_finalizer_can_use_its_arrays_at_exit(tmp_path):
    source = """
import numpy as np
class Saver:
    def __del__(self):
        print(sum((self.field + 1).tolist()))
saver = Saver()
saver.field, saver.itself = np.ones(100) * 2, saver
"""
    result = run(tmp_path, source, CLARION_PLACEMENT="device")
    assert (result.stdout, result.stderr) == ("300.0\n", "")


def test_a_modules_hooks_are_cached_apart_from_pythons_own_code(tmp_path):
    helper, settings = tmp_path / "helper.py", {"PYTHONDONTWRITEBYTECODE": None}
    helper.write_text(LONG_LOOP)
    assert run(tmp_path, "import helper\n" + LAUNCHED, **settings).stdout == RESULT + "True\n"
    (cached,) = (tmp_path / "__pycache__").iterdir()
    written = cached.stat().st_ino
    assert run(tmp_path, "import helper\n" + LAUNCHED, **settings).stdout == RESULT + "True\n"
    assert cached.stat().st_ino == written
    assert finish(start_python(tmp_path / "script.py", **settings)).stdout == RESULT + "False\n"
    cached.write_bytes(cached.read_bytes()[:200])
    assert run(tmp_path, "import helper", **settings).stdout == RESULT
    helper.write_text("print('changed')")
    assert run(tmp_path, "import helper", **settings).stdout == "changed\n"


def test_a_bad_index_that_was_caught_does_not_fail_the_process(tmp_path):
    source = """
import numpy as np
a, bad = np.arange(9) * 1, np.arange(4) * 5
for attempt in (
    lambda: a.__setitem__(bad, a), lambda: np.add.at(a, bad, a), lambda: a.take(bad, out=a),
    lambda: np.take_along_axis(a, bad, 1), lambda: np.put(a, bad, "x"), lambda: a[bad, bad],
    lambda: np.power(bad, -bad, out=a), lambda: a[bad],
):
    try:
        attempt()
    except (IndexError, ValueError):
        print(end=".")
"""
    result = run(tmp_path, source, CLARION_PLACEMENT="device", CLARION_FALLBACK="silent")
    assert (result.returncode, result.stdout, result.stderr) == (0, "." * 8, "")


def test_a_zipped_program(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", LONG_LOOP + LAUNCHED)
    result = finish(start_python("-m", "clarion", "run", tmp_path / "app.zip"))
    assert result.stdout == RESULT + "True\n", result.stderr


def test_pytest(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import clarion, numpy as np
def test_passes():
    np.testing.assert_equal(np.arange(3) * 2, [0, 2, 4])
    assert clarion.counters().kernels_launched
def test_fails():
    assert (np.arange(3) * 2).sum() == 7
""")
    command = ("-m", "clarion", "run", "-m", "pytest", "-p", "no:cacheprovider", tmp_path)
    result = finish(start_python(*command, CLARION_PLACEMENT="device", PYTEST_ADDOPTS=None))
    assert "1 failed, 1 passed in" in result.stdout, result.stdout
    assert "assert np.int64(6) == 7" in result.stdout


def test_the_extension_in_a_jupyter_kernel(tmp_path):
    manager = pytest.importorskip("jupyter_client").KernelManager(
        transport="ipc", ip=str(tmp_path / "k")
    )
    manager.connection_file = str(tmp_path / "kernel.json")
    manager.start_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    client = manager.client()

    def cell(code):
        shown = []

        def note(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

        reply = client.execute_interactive(code, output_hook=note, timeout=200)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(shown)

    try:
        client.start_channels()
        client.wait_for_ready(timeout=200)
        cell("%load_ext clarion")
        assert cell(LONG_LOOP + LAUNCHED) == RESULT + "True\n"
        assert cell("u[0, :2] + 1") == "array([-8.390625, -8.390625])"
        assert cell("u[::2]").startswith("array([[-9.390625, ")
        assert "per loop" in cell("%timeit -n 1 -r 1 u.sum()")
        assert cell("import asyncio\nawait asyncio.sleep(0)\ntype(u)") == "numpy.ndarray"
        cell("%unload_ext clarion")
        assert cell("type(np.ones(10**6))") == "numpy.ndarray"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.long
def test_import_clarion_can_place_by_cost():
    code = """
import sys
small, u = xp.add.reduce(xp.ones((3, 3))), xp.ones((512, 512))
print(type(small).__module__, "pyopencl" in sys.modules, xp.linalg.eigvals([small[:1]])[0].real)
while not xp.counters().kernels_launched:
    u += u * 0.5 - 1
    u *= 0
xp.compute(u)
print(xp.asnumpy(u).sum(), type(xp.asarray(small, device=xp.get_device())).__name__)
"""
    assert output_of(code, CLARION_PLACEMENT="auto") == "numpy False 3.0\n0.0 Array"
