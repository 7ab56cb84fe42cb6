"""More live arrays than fit, and arrays that do not fit at all."""

import errno
import gc
import itertools
import mmap
import os
import shutil
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    KIB,
    MIB,
    Counted,
    agree,
    output_of,
    same,
    start_python,
    synchronize_with_trouble,
    twin,
    whole_numbers,
)

import clarion as xp
from clarion._runtime.memory.pool import pool_of
from clarion._runtime.memory.spill_space import SpillSpace


@pytest.fixture(params=["to RAM", "to disk"])
def tiny(request, tmp_path, monkeypatch):
    monkeypatch.setenv("CLARION_SPILL_DIR", str(tmp_path))
    with twin(limit="256KiB", unified_memory=request.param == "to disk") as device:
        yield device
        assert xp.memory.stats().peak <= 256 * KIB


def states():
    return [block.state for block in xp.memory.snapshot().blocks]


def spill_files(folder, process="self"):
    if sys.platform != "linux":
        pytest.skip("open files are listed in /proc")
    with open(f"/proc/{process}/maps") as maps:
        return {line.split(None, 5)[5] for line in maps if str(folder) in line}


def test_the_least_recently_used_array_goes_and_comes_back_on_use(tiny):
    # Their sizes differ a little, so that the snapshot lists them in this order.
    a, b, c = (xp.asarray(np.full(80 * KIB - k, k, "uint8")) for k in range(3))
    a += 1
    xp.compute(a)
    d = xp.asarray(np.full(80 * KIB - 3, 3, "uint8"))
    assert states() == ["resident", "spilled", "resident", "resident"]
    assert xp.memory.stats().spilled == b.nbytes
    with Counted() as spent:
        same(b, np.full(b.size, 1, "uint8"))
    assert spent.bytes_uploaded == spent.bytes_downloaded == 0
    b += 1
    xp.compute(b)
    assert states() == ["resident", "resident", "spilled", "resident"]
    assert [int(x[-1]) for x in (a, b, c, d)] == [1, 2, 2, 3]


def test_lowering_the_limit_spills_at_once(fresh):
    x = xp.asarray(np.arange(MIB))
    xp.memory.set_limit("1MiB")
    stats = xp.memory.stats()
    assert (stats.in_use, stats.cached, stats.spilled) == (0, 0, 8 * MIB)
    same(x[5] + 1, 6)


def test_the_hosts_own_budget_overflows_to_a_file_that_then_goes(tmp_path, monkeypatch):
    monkeypatch.setenv("CLARION_SPILL_DIR", str(tmp_path))
    monkeypatch.setenv("CLARION_SPILL_LIMIT", "3MiB")
    with twin(limit="1MiB", unified_memory=False):
        first = xp.asarray(np.full(2 * MIB, 1, "uint8"))
        assert not spill_files(tmp_path)
        others = [xp.asarray(np.full(2 * MIB, k, "uint8")) for k in range(20)]
        assert len(spill_files(tmp_path)) == 1
        assert [int(x.get()[-1]) for x in (first, *others)] == [1, *range(20)]
        del others
        assert xp.memory.stats().spilled == first.nbytes
        assert not spill_files(tmp_path)


def test_a_killed_process_leaves_no_file(tmp_path):
    code = "import clarion as xp, time\nx = xp.empty(1 << 20)\nprint(flush=True)\ntime.sleep(300)"
    limits = {"CLARION_MEMORY_LIMIT": "1MiB", "CLARION_SPILL_LIMIT": 0}
    with start_python("-c", code, CLARION_SPILL_DIR=tmp_path, **limits) as process:
        try:
            process.stdout.readline()
            assert spill_files(tmp_path, process.pid)
        finally:
            process.send_signal(signal.SIGKILL)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("CLARION_SPILL_DIR", str(tmp_path))
    host = whole_numbers(200 * KIB, "uint8")
    with twin(limit="256KiB", unified_memory=True):
        x = xp.asarray(host)
        with monkeypatch.context() as patch:
            patch.setattr(os, "posix_fallocate", no_space, raising=False)
            y = x + 1
            for use in (y.get, lambda: xp.memory.allocate(100 * KIB)):
                with pytest.raises(MemoryError, match=f"{tmp_path}: No space.*CLARION_SPILL_DIR"):
                    use()
            same(x, host)
        same(y, host + 1)


def test_threads_spill_each_others_arrays():
    def work(k):
        with device, xp.Stream():
            mine = [xp.asarray(np.full(6000, k)) for _ in range(6)]
            for _ in range(10):
                for each in mine:
                    each += shared
                    xp.compute(each)
            return [set(each.tolist()) for each in mine]

    device, interval = twin(limit="256KiB"), sys.getswitchinterval()
    shared = xp.asarray(np.full(6000, 10), device=device)
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(work, range(3))) == [[{k + 100}] * 6 for k in range(3)]
    finally:
        sys.setswitchinterval(interval)
    assert xp.memory.stats(device=device).spills > 20


def test_maps_of_arrays_that_do_not_fit(tiny):
    def program(m, a, b):
        yield from (a * 2 + b, a + b.T, a[::-1, 1::2] - b[0, ::2], a + m.arange(400))
        a[1:-1, 1:-1] = a[:-2, 1:-1] + a[1:-1, 2:]
        b[:100] += b[50:150]
        b[7, 7] = a[3, 3]
        yield from (a, b)

    agree(program, *whole_numbers((2, 400, 400), "int32"))


def test_reductions_of_arrays_that_do_not_fit(tiny):
    def program(m, a):
        yield from (a.sum(), a.sum(axis=0), a.max(axis=1), a.argmax(), a.T.argmin(axis=1))
        yield from (a.reshape(2, -1).sum(axis=0), a - a.min(axis=1, keepdims=True), a - a.max())

    agree(program, whole_numbers((1500, 200), "int32", below=10**5))


def test_tiles_leave_nothing_for_the_collector(tiny):
    def program():
        x = xp.asarray(np.ones(100_000, "int64"))
        x[1:] += x[:-1]
        assert int(x.sum()) == 199_999

    program()
    gc.collect()
    gc.disable()
    try:
        program()
        assert states() == []
    finally:
        gc.enable()


def test_an_array_beyond_the_largest_allocation_is_streamed():
    with twin(max_allocation=100 * KIB):
        agree(lambda m, a: [a + 1, (a * a).sum()], whole_numbers(100_000, "int64"))
        assert xp.memory.stats().in_use == xp.memory.stats().spills == 0
        assert xp.memory.stats().peak < 500 * KIB


def test_rows_that_are_longer_than_a_tile_take_a_pass_for_each_phase():
    def program(m, x):
        shifted = x - x.max(axis=1, keepdims=True)
        x -= shifted.sum(axis=1, keepdims=True)
        return x, shifted

    with twin(limit="256KiB", target={"compute_units": 2}):
        agree(program, whole_numbers((4, 100_000), "int64"))


def test_what_cannot_be_tiled_says_so():
    with twin(limit="64KiB"):
        parts = [xp.asarray(np.ones((50, 500), "complex128")) for _ in range(3)]
        with pytest.raises(MemoryError, match=r"\(50, 500\) cannot be tiled"):
            sum(parts).sum(axis=1).get()
        same(parts[0][3, 3] + 1, 2 + 0j)


@pytest.mark.parametrize(
    "call", [xp.cumsum, xp.sort, xp.fft.fft, lambda x: x[x > 0], lambda x: x[[1, 5]]]
)
def test_a_routine_that_does_not_fit_says_so(call):
    host = whole_numbers(80 * KIB)
    with twin(limit="256KiB", schedule="gpu"):
        x = xp.asarray(host)
        with pytest.raises(MemoryError, match="cannot be tiled"):
            call(x).get()
        same(x, host)


@pytest.mark.parametrize("way_out", ["free", "drop"])
def test_an_array_is_never_given_up_for_want_of_memory(way_out):
    with twin(limit="1MiB"):
        x, hog = xp.asarray(np.ones(100_000)), xp.memory.allocate(MIB - 512, pool=False)
        x[:1000] += 1
        for _ in range(3):
            with pytest.raises(MemoryError):
                xp.synchronize()
        if way_out == "free":
            hog.free()
            same(x.sum(), 101_000.0)
        else:
            del x
            same(xp.arange(3), [0, 1, 2])


@pytest.mark.parametrize("reads_first", [True, False])
@pytest.mark.parametrize("share_a_kernel", [False, True])
def test_dropping_arrays_makes_room_though_their_updates_are_pending(
    reads_first, share_a_kernel, schedule, monkeypatch
):
    size, taken, take = 64 * KIB, [], SpillSpace.take

    def take_from_a_small_disk(space, nbytes):
        if sum(x().nbytes for x in taken if x() is not None) + nbytes > 8 * size + 512:
            raise xp.DeviceMemoryError("the disk is full")
        home = take(space, nbytes)
        taken.append(weakref.ref(home))
        return home

    monkeypatch.setattr(SpillSpace, "take", take_from_a_small_disk)
    with twin(schedule=schedule, limit=4 * size + 512):
        step = xp.asarray(np.int32(1)) if share_a_kernel else 1
        arrays = [xp.asarray(np.full(size // 4, k, "int32")) for k in range(12)]
        for k in range(12):
            arrays[k] += step
        for _ in range(2 * reads_first):
            with pytest.raises(MemoryError):
                arrays[0].get()
        del arrays[:5]
        for x, k in zip(arrays, range(5, 12), strict=True):
            same(x, np.full(size // 4, k + 1, "int32"))


def test_dropped_space_is_reused_where_a_file_cannot_have_holes(tmp_path, monkeypatch):
    monkeypatch.setenv("CLARION_SPILL_DIR", str(tmp_path))
    monkeypatch.delattr(mmap, "MADV_REMOVE", raising=False)
    space = SpillSpace(may_use_ram=False)
    kept, dropped = space.take(MIB), space.take(2 * MIB)
    del dropped
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    parts = [kept, space.take(MIB), space.take(MIB)]
    with pytest.raises(MemoryError, match="No space"):
        space.take(MIB)
    for number, part in enumerate(parts):
        part[:] = number
    assert [(part.min(), part.max()) for part in parts] == [(0, 0), (1, 1), (2, 2)]


def test_many_threads_wait_for_each_others_leases():
    def work(k):
        with device, xp.Stream():
            x = xp.asarray(np.full(50_000, k))
            return {int(value) for _ in range(8) for value in np.unique((x + 1).get())}

    device = twin(limit="1MiB")
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(8))) == [{k + 1} for k in range(8)]


def test_a_spiller_does_not_disturb_memory_that_it_cannot_take(monkeypatch):
    """The use comes at the worst moment: while the spiller is deciding."""
    with twin(limit="1MiB") as device:
        x, pool, seen = xp.asarray([1, 2], kind="shared"), pool_of(device), []
        is_held = pool._is_held
        monkeypatch.setattr(pool, "_is_held", lambda each: seen.append(x.tolist()) or is_held(each))
        with pytest.raises(MemoryError):
            xp.memory.allocate(MIB)
        assert seen == [[1, 2]]


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, xp.DriverError])
def test_trouble_at_any_call_of_a_streamed_update_repeats_no_write(trouble):
    host = whole_numbers(9000, "int64")
    with twin(limit="64KiB"):
        for troubled_call in itertools.count():
            x = xp.asarray(host)
            x += 1
            total = x.sum()
            was_reached = synchronize_with_trouble(trouble, troubled_call)
            same(x, host + 1)
            same(total, (host + 1).sum())
            if not was_reached:
                break
    assert troubled_call > 30


def test_files_stream_in_and_out(tiny, tmp_path):
    host, path = whole_numbers((300, 500), "int32"), tmp_path / "in.npy"
    np.save(path, host)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "int32", host.shape)
    xp.multiply(xp.load(path, mmap_mode="r"), 2, out=xp.asarray(out, copy=False))
    assert (np.load(tmp_path / "out.npy") == host * 2).all()
    assert xp.memory.stats().spilled == 0

    mapped, copied = xp.asarray(np.load(path, mmap_mode="r")), xp.load(path)
    mapped += 1
    same(mapped, host + 1)
    assert (np.load(path) == host).all()
    xp.load(path, mmap_mode="r+")[0] = -1
    assert (np.load(path)[0] == -1).all()
    same(copied, host)


def test_load_takes_what_numpy_saves_and_names_what_it_cannot(tmp_path):
    path = tmp_path / "a.npy"
    for host in (
        np.eye(3, 4, order="F"),
        np.arange(3, dtype=">i2"),
        np.float32(2),
        np.ones((0, 2)),
    ):
        np.save(path, host)
        same(xp.load(str(path)), host.astype(host.dtype.newbyteorder("=")))
    np.save(path, np.ones(100))
    for content in (path.read_bytes()[:-8], b"", b"1,2,3\n4,5,6\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"cannot read .*a\.npy"):
            xp.load(path)


@pytest.mark.long
def test_ten_times_the_limit_in_live_arrays_and_inputs_of_eight_times_it():
    code = """
import numpy as np
n = 1 << 21
arrays = [xp.asarray(np.arange(n) + k) for k in range(40)]
for first, second in zip(arrays, arrays[1:]):
    second += first
print(sum(x.nbytes for x in arrays) >> 20, all(
    (x.get() == np.arange(n) * (k + 1) + k * (k + 1) // 2).all() for k, x in enumerate(arrays)))
del arrays, first, second
a, b = np.random.default_rng(0).random((2, 1 << 27), "float32")
total = float(xp.sum(xp.exp(xp.asarray(a)) * xp.asarray(b)))
print(a.nbytes >> 20, abs(total / (np.exp(a) * b).sum(dtype="float64") - 1) < 1e-6)
print(0 < xp.memory.stats().peak <= 64 << 20)"""
    assert output_of(code, CLARION_MEMORY_LIMIT="64MiB") == "640 True\n512 True\nTrue"


def test_arrays_that_are_indexed_need_not_fit_together():
    def program(m, index, total, *tables):
        for table in tables:
            total += table[index]
        yield total
        yield sum((table * 2)[index] for table in tables)

    with twin(limit="2MiB", interpret=False):
        index = np.arange(0, 50_000, 7)
        agree(program, index, np.zeros(len(index), "int32"), *whole_numbers((14, 50_000), "int32"))
        assert xp.memory.stats().peak <= 2 * MIB
