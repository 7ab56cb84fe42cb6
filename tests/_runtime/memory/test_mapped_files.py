"""Arrays in mapped files and in the caller's memory: a result is of what was there at the call."""

import mmap
import os
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from support import KIB, Counted, same, twin

import clarion as xp

OLD = np.arange(40_000, dtype="int32")


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "a.npy", OLD)
    return tmp_path / "a.npy"


def overwrite(file):
    file.seek(-OLD.nbytes, os.SEEK_END)
    file.write(bytes(OLD.nbytes))
    file.flush()


def through_open(path):
    with open(path, "r+b") as file:
        overwrite(file)


def through_a_copy(path):
    np.save(path.with_name("other.npy"), -OLD)
    shutil.copyfile(path.with_name("other.npy"), path)


REWRITES = {
    "clarion.save": lambda path: xp.save(path, xp.asarray(-OLD)),
    "numpy.save, shorter": lambda path: np.save(str(path), OLD[:2]),
    "tofile": lambda path: OLD[:2].tofile(path),
    "open": through_open,
    "truncate": lambda path: os.truncate(path, 0),
    "copyfile": through_a_copy,
    "a link": lambda path: os.link(path, link := path.with_name("link")) or through_open(link),
    "numpy's map": lambda path: np.load(path, mmap_mode="r+").fill(0),
    "clarion's map": lambda path: xp.load(path, mmap_mode="r+").fill(0),
}


@pytest.mark.parametrize("how", REWRITES)
def test_rewriting_a_file_changes_no_earlier_result(path, how, schedule):
    with twin(schedule=schedule, limit="256KiB"):
        uploaded = xp.asarray(np.load(path, mmap_mode="r"))
        backup = xp.load(path, mmap_mode="r").copy()
        with xp.Stream():
            total = xp.asarray(np.load(path, mmap_mode="r")[1:], copy=False).sum()
        REWRITES[how](path)
        same(backup, OLD)
        same(uploaded, OLD)
        same(total, OLD.sum())


@pytest.mark.parametrize("is_opened_first", [True, False])
@pytest.mark.parametrize("writer", ["file", "map"])
def test_nor_does_a_writer_that_was_open_already(path, writer, is_opened_first):
    with twin(limit="256KiB"), ExitStack() as stack:
        source = None if is_opened_first else xp.load(path, mmap_mode="r")
        file = stack.enter_context(open(path, "r+b")) if writer == "file" else None
        memory = None if file else np.load(path, mmap_mode="r+")
        source = xp.load(path, mmap_mode="r") if is_opened_first else source
        doubled, uploaded = source * 2, xp.asarray(np.load(path, mmap_mode="r"))
        overwrite(file) if file else memory.fill(0)
        same(doubled, OLD * 2)
        same(uploaded, OLD)
        same(source.max(), np.int32(0))


def test_a_file_larger_than_the_device_streams_once_through_fused_work(path, schedule):
    with twin(schedule=schedule, limit="64KiB"):
        source = xp.load(path, mmap_mode="r")
        # Fusion is back once the writer has gone, and other files do not disturb it.
        open(path, "r+b").close()
        with Counted() as spent:
            total = (source * 2 + 1).sum()
            path.with_name("log").write_text("other")
            path.read_bytes()
            assert xp.memory.stats().spilled == 0
        assert spent.bytes_uploaded == OLD.nbytes and spent.bytes_downloaded < KIB
        same(total, (OLD * 2 + 1).sum())


def test_a_read_only_array_may_still_change(schedule):
    host = OLD.copy()
    host.flags.writeable = False
    backup = xp.asarray(host, copy=False).copy()
    host.flags.writeable = True
    host[:] = 0
    same(backup, OLD)


def test_work_on_bytes_fuses():
    with Counted() as spent:
        total = (xp.frombuffer(OLD[:100].tobytes(), "int32") * 2 + 1).sum()
    assert spent.kernels_launched == 1
    same(total, np.int64(10_000))


@pytest.mark.parametrize("access", [mmap.ACCESS_READ, mmap.ACCESS_WRITE, mmap.ACCESS_COPY])
def test_a_map_can_be_closed_once_it_is_copied(path, access, schedule):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0, access=access) as memory:
        copied = xp.frombuffer(memory, "int32", offset=len(memory) - OLD.nbytes).copy()
    same(copied, OLD)


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
@pytest.mark.parametrize("host", [OLD, OLD.astype(">i4"), OLD[:0]], ids=["native", "big", "empty"])
def test_load_gives_what_a_memmap_offers(path, mode, host, schedule):
    np.save(path, host)
    ours, theirs = xp.load(path, mmap_mode=mode), np.load(path, mmap_mode=mode)
    for name in ("filename", "mode", "offset", "dtype"):
        assert getattr(ours, name) == getattr(theirs, name)
    if mode == "r":
        with pytest.raises(ValueError, match="read-only"):
            ours[1:] += 1
    else:
        ours[1:] += 1
    ours.flush()
    changed = host + (np.arange(host.size) > 0)
    np.testing.assert_array_equal(np.asarray(ours), host if mode == "r" else changed)
    np.testing.assert_array_equal(np.load(path), host if mode in ("r", "c") else changed)


def test_only_a_mapped_array_and_its_views_have_a_file(path):
    mapped = xp.load(path, mmap_mode="r+")
    assert mapped[::2].filename == path
    assert not hasattr(mapped + 1, "flush") and not hasattr(xp.load(path), "filename")
