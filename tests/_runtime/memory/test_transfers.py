"""Large copies: staged through pinned chunks, mapped, or straight from pinned arrays."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from support import MIB, Counted, failing, held_back, same, twin

import clarion as xp
from clarion._runtime.driver import calls, in_place


def large(mib=19):
    return np.arange(mib * MIB // 4 + 30, dtype="int32")[: (mib * MIB // 4 + 30) // 30 * 30]


@pytest.fixture
def apart():
    with twin(unified_memory=False) as device:
        yield device


@pytest.mark.parametrize("unified_memory", [False, True])
def test_any_layout_and_dtype_goes_up_and_comes_down(unified_memory):
    grid = large().reshape(2, 3, -1)
    with twin(unified_memory=unified_memory):
        for host in (grid, grid.T, grid[::-1, :, ::2], grid.astype(">i4")):
            same(xp.asarray(host), host.astype("int32"))
        same(xp.asarray(grid.T, "float64", "C"), grid.T.astype("float64"))
        same(xp.asarray(grid)[1], grid[1])
        frame = np.zeros((2, 3, 2 * grid.shape[2]), "int32")
        out = frame[::-1, :, ::2]
        assert xp.asarray(grid).get(out=out) is out
        assert (out == grid).all()
        assert not frame[..., 1::2].any()
        assert (xp.asarray(grid).get(out=np.empty_like(grid, order="F")) == grid).all()
        assert (xp.memory.stats().staging == 0) == unified_memory


@pytest.mark.skipif(
    not os.path.isdir("/sys/kernel/mm/transparent_hugepage"), reason="no huge pages"
)
def test_a_cpus_large_buffers_ask_for_huge_pages(fresh):
    if not in_place.is_possible(fresh):
        pytest.skip("a map does not show the buffer's own memory")
    with xp.empty(8 * MIB, "uint8").map() as memory:
        middle, regions = memory.ctypes.data + 4 * MIB, Path("/proc/self/smaps").read_text()
    found = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", regions, re.MULTILINE | re.DOTALL)
    (flags,) = [x.split() for start, stop, x in found if int(start, 16) <= middle < int(stop, 16)]
    assert "hg" in flags


def test_a_device_that_shares_the_hosts_memory_is_mapped():
    names = []
    with twin(unified_memory=True):
        # A CPU's new buffer is mapped once more, for its huge pages.
        xp.empty_like(large())
        with calls.intercept(names.append):
            same(xp.asarray(large()), large())
    assert names.count("clEnqueueMapBuffer") == names.count("clEnqueueUnmapMemObject") == 2
    assert not {"clEnqueueWriteBuffer", "clEnqueueReadBuffer"} & set(names)


def test_the_ring_is_pinned_once_grows_only_as_needed_and_is_trimmed(apart):
    xp.asarray(np.ones(MIB, "uint8")).get()
    assert xp.memory.stats().staging == 0
    xp.asarray(np.ones(16 * MIB, "uint8")).get()
    assert xp.memory.stats().staging == 16 * MIB
    x, names = xp.asarray(np.ones(200 * MIB, "uint8")), []
    ring = xp.memory.stats().staging
    assert 16 * MIB <= ring <= 192 * MIB
    with calls.intercept(names.append), Counted() as spent:
        x.get()
    assert (spent.bytes_downloaded, names.count("clEnqueueReadBuffer")) == (200 * MIB, 25)
    assert "clCreateBuffer" not in names
    assert xp.memory.trim() == ring + 17 * MIB
    assert xp.memory.stats().staging == 0
    x.get()
    xp.memory.set_limit("80MiB")
    assert xp.memory.stats().staging == 8 * MIB


def test_the_host_array_is_free_as_soon_as_an_upload_returns(apart):
    host = large()
    x = xp.asarray(host)
    host[:] = -1
    same(x + 1, large() + 1)


@pytest.mark.parametrize("chunks_pinned", [0, 1])
def test_transfers_work_when_pinning_fails(chunks_pinned, apart):
    with failing("clEnqueueMapBuffer", cl.status_code.MAP_FAILURE, times=99, after=chunks_pinned):
        same(xp.asarray(large()[::-1]), large()[::-1])
        pageable = xp.memory.pinned_empty(large().shape, "int32")
        assert (xp.asarray(large()).get(out=pageable) == large()).all()
    stats = xp.memory.stats()
    assert (stats.pinning_failures, stats.staging) == (5, chunks_pinned * 8 * MIB)


def test_a_failure_in_the_middle_of_a_transfer_loses_no_chunk(apart):
    x = xp.asarray(large())
    with (
        failing("clEnqueueReadBuffer", cl.status_code.INVALID_VALUE, times=99, after=2),
        pytest.raises(xp.DriverError, match="clEnqueueReadBuffer"),
    ):
        x.get()
    same(x, large())


def test_pinned_arrays_and_their_views_skip_the_ring(apart):
    pinned, names = xp.memory.pinned_empty((2, large().size), "int32"), []
    pinned[0] = large()
    with calls.intercept(names.append):
        xp.asarray(pinned[0]).get(out=pinned[1])
    assert (pinned == large()).all()
    assert names.count("clEnqueueWriteBuffer") == names.count("clEnqueueReadBuffer") == 1
    assert xp.memory.stats().staging == 0
    assert xp.memory.pinned_empty((0, 3)).shape == (0, 3)


@pytest.mark.parametrize("empty", [np.empty, xp.memory.pinned_empty])
def test_non_blocking_copies_are_ordered_and_over_after_synchronize(empty, apart):
    source, first, second = (empty(large().shape, "int32") for _ in range(3))
    source[:] = large()
    x = xp.asarray(source, blocking=False)
    x += 1
    x.get(out=first, blocking=False)
    x += 1
    x.get(out=second, blocking=False)
    xp.synchronize()
    assert (first == large() + 1).all()
    assert (second == large() + 2).all()


def test_a_non_blocking_download_returns_before_its_kernel_has_run(apart):
    out, x = xp.memory.pinned_empty(1000, "int64"), xp.asarray(np.arange(1000))
    out[:] = 0
    with held_back(stream := xp.Stream()):
        x += 1
        x.get(out=out, blocking=False)
        assert not out.any()
    stream.synchronize()
    assert (out == np.arange(1000) + 1).all()


def test_threads_share_the_ring(apart):
    def round_trip(k):
        with apart, xp.Stream():
            for _ in range(3):
                same(xp.asarray(large() + k), large() + k)
                xp.memory.trim()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(round_trip, range(3)))


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.empty(4, "int64"), ValueError, r"\(4,\), not \(3,\)"),
        (np.empty(3, "int32"), TypeError, "int32, not int64"),
        (np.broadcast_to(0, 3), ValueError, "read-only"),
        ([0, 0, 0], TypeError, "list"),
    ],
)
def test_a_bad_out(out, error, message):
    with pytest.raises(error, match=message):
        xp.arange(3).get(out=out)
