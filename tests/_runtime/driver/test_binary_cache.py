import os

import pyopencl as cl
import pytest
from support import Counted, failing, finish, same, start_python, twin

import clarion as xp
from clarion._runtime.driver.binary_cache import BinaryCache, key_of


def test_any_damage_is_a_miss(tmp_path):
    cache, key, other = BinaryCache(tmp_path), key_of("a"), key_of("b")
    cache.put(key, b"payload")
    assert cache.get(key) == b"payload"
    path = tmp_path / "kernels" / key
    whole = path.read_bytes()
    (path.parent / other).write_bytes(whole)
    assert cache.get(other) is None
    for place in range(len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            assert cache.get(key) is None


def test_it_is_bounded_keeps_what_is_used_and_deletes_only_its_own_files(tmp_path):
    cache, kept = BinaryCache(tmp_path, max_bytes=200_000), key_of("kept")
    cache.put(kept, b"x")
    (tmp_path / "kernels" / "notes.txt").write_text("mine")
    for number in range(100):
        cache.put(key := key_of(str(number)), bytes(10_000))
        os.utime(tmp_path / "kernels" / key, (number, number))
        assert cache.get(kept) == b"x"
        assert sum(path.stat().st_size for path in (tmp_path / "kernels").iterdir()) <= 200_000
    assert cache.get(key_of("0")) is None
    assert (tmp_path / "kernels" / "notes.txt").read_text() == "mine"


def built_for_a_sum():
    with twin(), Counted() as spent:
        same(xp.sum(xp.arange(9) ** 2), 204)
    return spent.programs_built


def test_a_binary_that_the_driver_refuses_is_built_again(cold):
    assert [built_for_a_sum(), built_for_a_sum()] == [1, 0]
    with failing("clCreateProgramWithBinary", cl.status_code.INVALID_BINARY):
        assert built_for_a_sum() == 1


def test_a_folder_that_cannot_be_written_costs_only_compiles(cold, tmp_path, monkeypatch):
    # Permissions do not stop root, but a file in the way does.
    (tmp_path / "file").touch()
    monkeypatch.setenv("CLARION_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert [built_for_a_sum(), built_for_a_sum()] == [1, 1]


# Permissions bind root only once it has given up its capabilities.
WITHOUT_PRIVILEGES = """
import ctypes, os
if os.geteuid() == 0:
    header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, none) == 0
"""


@pytest.mark.long
def test_processes_share_a_cold_a_truncated_and_a_read_only_cache(tmp_path):
    def race(first=""):
        code = f"{first}import clarion as xp; print(int(xp.sum(xp.arange(9) ** 2)))"
        racers = [start_python("-c", code, CLARION_CACHE_DIR=tmp_path) for _ in range(4)]
        assert [(each.stdout, each.stderr) for each in map(finish, racers)] == [("204\n", "")] * 4

    def contents():
        return {path: path.read_bytes() for path in folder.iterdir()}

    def truncate():
        for path in folder.iterdir():
            os.truncate(path, path.stat().st_size // 2)
        return contents()

    folder = tmp_path / "kernels"
    race()
    damaged = truncate()
    race()
    assert contents() != damaged
    # Damaged again, so that each process has something to write.
    damaged = truncate()
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o500)
    race(WITHOUT_PRIVILEGES)
    assert contents() == damaged
