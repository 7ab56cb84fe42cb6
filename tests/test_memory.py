import gc

import numpy as np
import pytest
from support import same, twin

import clarion as xp

MIB = 1 << 20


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
            assert stats.in_use + stats.cached <= stats.limit == 64 * MIB


def test_pending_work_does_not_hoard_its_inputs():
    with twin(limit="64MiB"):
        total = xp.zeros(MIB, dtype=xp.float32)
        for k in range(100):
            total += xp.asarray(np.full(MIB, k, "f4"))
        same(total[7], 4950.0)


def test_pending_work_lets_go_of_dead_inputs_before_memory_is_refused():
    with twin(limit="64MiB"):
        totals = [xp.asarray(np.full(40 * MIB, k, "uint8"))[-3:] + 1 for k in range(3)]
        assert [total.tolist() for total in totals] == [[1] * 3, [2] * 3, [3] * 3]


def test_the_limit_is_reported_and_work_resumes_once_there_is_room():
    with twin(limit="3MiB"):
        ballast, x = xp.empty(2 * MIB, "uint8"), xp.asarray(np.ones(MIB, "uint8"))
        y = x + 1
        with pytest.raises(MemoryError, match=r"1 MiB.*3 MiB is in use.*limit is 3 MiB"):
            y.get()
        del ballast
        same(y, np.full(MIB, 2, "uint8"))


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [("64MiB", 64 * MIB), ("1.5 GB", 1_500_000_000), (" 2gib ", 2 << 30), (4096, 4096)],
)
def test_sizes_as_people_type_them(text, nbytes, fresh):
    xp.memory.set_limit(text)
    assert xp.memory.stats().limit == nbytes


def test_shares_and_bad_sizes(fresh):
    xp.memory.set_limit("50%")
    for bad in ("-1", "1,5 GB", "much", ""):
        with pytest.raises(ValueError, match="is not a size"):
            xp.memory.set_limit(bad)
    assert xp.memory.stats().limit == fresh.capabilities.global_memory // 2
