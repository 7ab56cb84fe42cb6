"""A process in hard surroundings: no linker, bad caches, Ctrl-C, and a long life."""

import os
import shutil
import stat
import sys

import numpy as np
import pytest
from support import MIB, ROOT, finish, output_of, start_python

import clarion as xp
from clarion._runtime.driver import discovery
from clarion._runtime.driver.binary_cache import BinaryCache, key_of

pytestmark = pytest.mark.any_schedule

PROGRAMS = ROOT / "tests" / "programs"
A_SUM = "print(int(xp.sum(xp.arange(9) ** 2)))"


def test_without_a_linker_the_bundled_driver_is_refused_and_does_not_abort(tmp_path):
    bundled = [x for x in xp.devices() if x.platform == discovery.POCL and x.driver_version < "4"]
    if not bundled:
        pytest.skip("only old versions of PoCL run the linker")
    code = f"import clarion as xp; {A_SUM}"
    index = xp.devices().index(bundled[0])
    result = finish(start_python("-c", code, PATH=tmp_path, CLARION_DEVICE=index))
    assert result.returncode == 1
    assert "NoDeviceError" in result.stderr
    assert "install binutils" in result.stderr


def test_the_bundled_pocl_needs_no_library_of_a_compilers(tmp_path):
    bundled = [x for x in xp.devices() if x.platform == discovery.POCL and x.driver_version < "4"]
    if not bundled:
        pytest.skip("only old versions of PoCL run the linker")
    # The only program on the PATH is a linker that is not shown GCC's folders.
    (tmp_path / "ld").write_text(f"""#!/bin/sh
        for word; do shift; case $word in -L*/gcc/*) ;; *) set -- "$@" "$word" ;; esac; done
        exec {shutil.which("ld")} "$@"
    """)
    (tmp_path / "ld").chmod(0o700)
    settings = {"PATH": tmp_path, "LIBRARY_PATH": None, "CLARION_CACHE_DIR": tmp_path / "ours"}
    settings |= {"POCL_CACHE_DIR": tmp_path, "CLARION_DEVICE": xp.devices().index(bundled[0])}
    assert output_of("print(xp.arange(3) + 1)", **settings) == "[1 2 3]"


def test_the_cache_is_private_and_is_not_trusted_once_others_can_write_to_it(tmp_path, monkeypatch):
    cache, key, folder = BinaryCache(tmp_path), key_of("a"), tmp_path / "kernels"
    usual = os.umask(0)
    try:
        cache.put(key, b"code")
    finally:
        os.umask(usual)
    for path, mode in ((folder, 0o700), (folder / key, 0o600)):
        assert stat.S_IMODE(path.stat().st_mode) == mode
        for others in (stat.S_IWGRP, stat.S_IWOTH):
            path.chmod(mode | others)
            assert cache.get(key) is None
        path.chmod(mode)
    assert cache.get(key) == b"code"
    if os.geteuid() == 0:
        os.chown(folder / key, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache.get(key) is None


def test_a_full_disk_leaves_no_part_of_an_entry(tmp_path):
    code = f"""
import pathlib, resource
from clarion._runtime.driver.binary_cache import BinaryCache, key_of
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
cache = BinaryCache(pathlib.Path({str(tmp_path)!r}))
cache.put(key_of("large"), bytes(5000))
cache.put(key_of("small"), b"fits")
print(cache.get(key_of("large")), cache.get(key_of("small")))
"""
    assert output_of(code) == "None b'fits'"
    assert os.listdir(tmp_path / "kernels") == [key_of("small")]


@pytest.mark.long
def test_a_home_folder_that_cannot_be_written_costs_only_time(tmp_path):
    # Permissions do not stop root, but a file in the way does.
    (tmp_path / "file").touch()
    unset = dict.fromkeys(["XDG_CACHE_HOME", "CLARION_CACHE_DIR", "POCL_CACHE_DIR"])
    assert output_of(A_SUM, HOME=tmp_path / "file", TMPDIR=tmp_path, **unset) == "204"


@pytest.mark.long
def test_damage_to_pyopencls_own_cache_costs_only_time(tmp_path):
    settings = {"XDG_CACHE_HOME": tmp_path, "PYOPENCL_NO_CACHE": None}
    assert output_of(A_SUM, **settings) == "204"
    databases = list(tmp_path.glob("pytools/*.sqlite"))
    assert databases
    for path in databases:
        path.write_bytes(b"damaged " * 1000)
    assert output_of(A_SUM, **settings) == "204"


@pytest.mark.long
@pytest.mark.parametrize("stage", ["running", "planning", "building", "own kernel", "signals"])
def test_ctrl_c_anywhere_leaves_arrays_whole_and_the_library_usable(stage, tmp_path):
    result = finish(start_python(PROGRAMS / "interrupted.py", stage, CLARION_CACHE_DIR=tmp_path))
    assert result.stdout.splitlines()[-1] == "survived", result.stderr
    assert result.returncode == 0, result.stderr


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_is_flat_over_a_million_operations():
    result = finish(start_python(PROGRAMS / "soak.py"))
    assert result.returncode == 0, result.stderr
    samples = np.array([line.split() for line in result.stdout.splitlines()], int)
    assert len(samples) == 25
    # Caches fill and are emptied, so it is the peaks that must not rise.
    resident, objects, on_device = samples[12:].max(axis=0) - samples[:12].max(axis=0)
    assert resident < 16 * MIB, samples
    assert objects < 20_000, samples
    assert on_device < MIB, samples


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_is_flat_under_run_with_threads_and_libraries():
    """`make test-soak` asks for enough rounds. A few only check the program's values."""
    rounds = int(os.environ.get("SOAK_ROUNDS", 20))
    command = ("-m", "clarion", "run", PROGRAMS / "soak_with_libraries.py", rounds)
    with start_python(*command, CLARION_FALLBACK=None) as process:
        out, errors = process.communicate()
    assert process.returncode == 0, errors
    samples = np.array([line.split() for line in out.splitlines()], int)
    assert len(samples) == 20
    if rounds >= 1000:
        resident, objects, on_device, launches = samples[10:].max(0) - samples[:10].max(0)
        assert resident < 32 * MIB and objects < 20_000 and on_device < 16 * MIB, samples
        assert launches > rounds


def test_pocl_compiles_a_kernel_once_and_the_next_process_not_at_all(tmp_path):
    if xp.get_device().platform != discovery.POCL or xp.get_device().driver_version >= "6":
        pytest.skip("this is about the cache of PoCL up to version 5")
    script = "import clarion as xp; a = xp.arange(1 << 15) * 3\n"
    script += "print(a.get()[-1], xp.counters().programs_built)"
    settings = {"CLARION_CACHE_DIR": tmp_path / "ours", "POCL_WORK_GROUP_SPECIALIZATION": None}
    for built, folder in [(1, "first"), (0, "second")]:
        result = finish(start_python("-c", script, POCL_CACHE_DIR=tmp_path / folder, **settings))
        assert result.stdout.split() == ["98301", str(built)], result.stderr
    forms = list(tmp_path.glob("first/**/map_*.so"))
    assert len(forms) == 2 and forms[0].samefile(forms[1])
