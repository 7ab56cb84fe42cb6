import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import MIB, held_back, same, twin

import clarion as xp
from clarion._core.callsite import caller
from clarion._runtime.driver import calls
from clarion._runtime.memory.pool import pool_of


def test_stats_follow_arrays_and_their_views(fresh):
    view = xp.asarray(np.ones(MIB, "uint8"))[:5]
    assert (xp.memory.stats().in_use, xp.memory.stats().cached) == (MIB, 0)
    gc.disable()
    try:
        del view
        stats = xp.memory.stats()
    finally:
        gc.enable()
    assert (stats.in_use, stats.cached, stats.peak) == (0, MIB, MIB)
    assert xp.memory.trim() == MIB
    assert xp.memory.stats().cached == 0


def test_a_loop_reuses_its_buffers(fresh):
    x = xp.asarray(np.zeros(1000))
    for _ in range(50):
        x = x + 1
        xp.compute(x)
    stats = xp.memory.stats()
    assert (stats.misses, stats.hits) == (2, 49)
    same(x, np.full(1000, 50.0))


def test_cached_buffers_make_way_under_a_limit():
    with twin(limit="64MiB"):
        for mib in range(1, 41):
            x = xp.asarray(np.ones(mib * MIB, "uint8"))
            same(x[-1], 1)
            del x
            stats = xp.memory.stats()
            assert stats.in_use + stats.cached + stats.staging <= stats.limit == 64 * MIB


def test_pending_work_does_not_hoard_its_inputs():
    with twin(limit="64MiB"):
        total = xp.zeros(MIB, dtype=xp.float32)
        for k in range(100):
            total += xp.asarray(np.full(MIB, k, "f4"))
        same(total[7], 4950.0)
        assert xp.memory.stats().spills == 0


def test_a_steady_loop_asks_the_driver_for_nothing(fresh):
    def step(u, host):
        u[1:-1] = u[:-2] + u[2:] - u.mean()
        xp.memory.allocate(3000, "shared")
        return (u[::2] * xp.asarray(host)).get()

    u, host, names = xp.asarray(np.ones(100_000)), np.ones(50_000), []
    for _ in range(3):
        step(u, host)
    with calls.intercept(names.append):
        for _ in range(20):
            step(u, host)
    assert names.count("clEnqueueNDRangeKernel") >= 60
    assert "clCreateBuffer" not in names


def test_the_cache_is_bounded_and_drops_the_least_recently_released(fresh):
    xp.memory.set_cache_limit("6MiB")
    for mib in (1, 2, 4):
        xp.memory.allocate(mib * MIB)
    xp.synchronize()
    assert xp.memory.stats().cached == 6 * MIB
    kept = [xp.memory.allocate(mib * MIB) for mib in (2, 4, 1)]
    assert (xp.memory.stats().hits, xp.memory.stats().misses, len(kept)) == (2, 4, 3)


def test_trim_frees_what_was_asked_and_says_how_much(fresh):
    for mib in (1, 2, 4):
        xp.memory.allocate(mib * MIB)
    assert xp.memory.trim(MIB + 1) == 3 * MIB
    assert [xp.memory.trim(0), xp.memory.trim(), xp.memory.trim()] == [0, 4 * MIB, 0]


def test_the_peak_is_exact_while_released_buffers_wait_for_reuse(fresh):
    for mib in (1, 2, 4, 1, 2, 4):
        xp.memory.allocate(mib * MIB)
    held = [xp.memory.allocate(mib * MIB) for mib in (4, 1)]
    assert xp.memory.stats().peak == sum(each.nbytes for each in held)


def test_close_sizes_share_a_buffer(fresh):
    xp.memory.allocate(MIB - 5000)
    assert xp.memory.allocate(MIB).nbytes == MIB
    assert xp.memory.stats().misses == 1


def test_the_pool_can_be_bypassed(fresh):
    xp.memory.allocate(1024)
    buffer = xp.memory.allocate(1000, pool=False)
    assert (xp.memory.stats().in_use, xp.memory.stats().hits) == (1000, 0)
    xp.synchronize()
    buffer.free()
    assert (xp.memory.stats().in_use, xp.memory.stats().cached) == (0, 1024)


def test_a_busy_block_goes_to_another_queue_with_its_events(fresh):
    source, copied = xp.asarray(np.arange(1000)), xp.empty(1000, "int64")
    first, second = xp.Stream(), xp.Stream()
    # With room to spare, the pool would rather make a new buffer.
    xp.memory.set_limit(xp.memory.stats().in_use)
    with held_back(first):
        copied[...] = source
        xp.compute(copied)
        del source
        with second:
            overwriter = xp.full(1000, -1)
            xp.compute(overwriter)
        assert xp.memory.stats().hits == 1
    same(copied, np.arange(1000))
    same(overwriter, np.full(1000, -1))


def test_a_busy_block_counts_until_a_sweep_finds_it_finished(fresh):
    xp.memory.set_cache_limit(0)
    x = xp.asarray(np.ones(MIB, "uint8"))
    with held_back(xp.Stream()):
        x += 1
        xp.compute(x)
        del x
        assert (xp.memory.stats().in_use, xp.memory.stats().cached) == (0, MIB)
    xp.synchronize()
    assert xp.memory.stats().cached == 0


def test_threads_and_the_collector_inside_the_pool():
    class Cycle:
        def __init__(self, nbytes):
            self.buffer, self.itself = xp.memory.allocate(nbytes, device=device), self

        def __del__(self):
            self.buffer.free()
            xp.memory.allocate(700, device=device)

    def churn(seed):
        for number in range(300):
            Cycle(512 * (1 + (seed + number) % 7))
            mine = xp.memory.allocate(2048, device=device)
            with mine.map("w") as memory:
                memory[:] = seed
            xp.memory.trim(1024 * (number % 9 == 0), device=device)
            with mine.map("r") as memory:
                assert (memory == seed).all()

    device, thresholds = twin(), gc.get_threshold()
    gc.set_threshold(3, 2, 1000)
    try:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(churn, range(3)))
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    xp.memory.trim(device=device)
    assert xp.memory.stats(device=device).in_use == xp.memory.stats(device=device).cached == 0


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [
        ("64MiB", 64 * MIB),
        ("1.5 GB", 1_500_000_000),
        (" 2gib ", 2 << 30),
        (4096, 4096),
        ("64 mb", 64_000_000),
        ("1.5G", 1_500_000_000),
    ],
)
def test_sizes_as_people_type_them(text, nbytes, fresh):
    xp.memory.set_limit(text)
    assert xp.memory.stats().limit == nbytes


def test_shares_and_bad_sizes(fresh):
    xp.memory.set_limit("50%")
    for bad in ("-1", "1,5 GB", "much", ""):
        with pytest.raises(ValueError, match=r"limit=.*is not a size.*64MiB.*80%"):
            xp.memory.set_limit(bad)
    assert xp.memory.stats().limit == fresh.capabilities.global_memory // 2


def test_the_cache_gives_nothing_from_room_that_another_thread_has_reserved(fresh, monkeypatch):
    pool, taken = pool_of(fresh), []
    xp.memory.set_limit(3 * MIB)
    xp.memory.allocate(2 * MIB).free()
    assert xp.memory.stats().cached == 2 * MIB

    def just_before_the_cache_shrinks(most):
        monkeypatch.undo()
        taken.append(pool.block(2 * MIB, caller()))
        return pool._shrink_cache(most)

    monkeypatch.setattr(pool, "_shrink_cache", just_before_the_cache_shrinks)
    xp.memory.allocate(3 * MIB)
    assert taken and xp.memory.stats().peak == 3 * MIB
