"""``a[mask]``, which waits for the device only once its length is needed."""

import gc
import pickle
import threading

import numpy as np
import pytest
from support import Counted, agree, same, whole_numbers

import clarion as xp

pytestmark = pytest.mark.any_schedule

A, B = whole_numbers((60, 50), "float64"), whole_numbers((60, 50), "float64", seed=1)


def update_by_one_mask(m, a, b):
    mask = abs(a) < 5
    a[mask] = a[mask] ** 2 + m.maximum(b[mask], 1) * a[0, 0]
    return a


def update_by_equal_masks(m, a, b):
    a[(a > 0) & (b < 3)] = 8 / b[(a > 0) & (b < 3)]
    return a


def update_in_place(m, a, b):
    a[b > 0] += 1
    return a


def update_rows(m, a, b):
    rows = b[:, 0] > 0
    a[rows] -= np.sqrt(b[rows] ** 2)
    return a


def statistics(m, a, b):
    chosen = a[b > 0]
    return m.stack([chosen.mean(), m.sum(-chosen), (a[b < 0] > 20).any(), a[b[:, 1] > 0].sum()])


@pytest.mark.parametrize(
    "program", [update_by_one_mask, update_by_equal_masks, update_in_place, update_rows, statistics]
)
def test_no_wait_and_no_primitive(program):
    a, b = xp.asarray(A), xp.asarray(B)
    with Counted() as spent:
        result = program(xp, a, b)
        assert "primitive" not in xp.explain(result) and "compact" not in xp.explain(result)
    assert spent.bytes_downloaded == 0 and spent.kernels_launched > 0
    with np.errstate(all="ignore"):
        same(result, program(np, A.copy(), B.copy()))


def test_selections_by_one_mask_share_a_count():
    a, b = xp.asarray(A), xp.asarray(B)
    mask = a > 0
    with Counted() as spent:
        chosen = a[mask], b[mask], b[mask] * 2
    assert spent.bytes_downloaded == 8
    for got, want in zip(chosen, (A[A > 0], B[A > 0], B[A > 0] * 2)):
        same(got, want)


def test_a_selection_keeps_the_values_of_its_moment():
    def program(m, a, b):
        mask = a > 0
        first = a[mask]
        doubled = first * 2
        a += 100
        second = a[mask]
        mask[::2] = False
        third = a[mask]
        yield first.sum()
        first[0] = -1
        yield from (first, doubled, second, third)
        scale = m.array(2.0)
        scaled = b[mask] * scale
        scale += 1
        yield scaled
        aliased = before = b[mask]
        before += 1
        yield aliased

    agree(program, A, B)


def test_masks_that_only_look_alike():
    def program(m, a, b):
        values = b[a > 0]
        a[...] = a[::-1].copy()
        b[a > 0] = values
        yield b.copy()
        order = m.arange(10)
        line = order * 1.0
        line[order < 4] = line[order > 5]
        yield line.copy()
        line[order % 2 == 0] = line[order % 2 == 1] + 1
        yield line.copy()
        line[order[::-1] < 3] = -line[order < 3]
        yield line
        yield line[order < 4] + line[order > 5]
        shifted = order.copy()
        shifted[1:][order[1:] > 2] = shifted[:-1][order[1:] > 2]
        yield shifted

    agree(program, A, B)


def test_writes_from_outside_the_tape():
    a = xp.asarray(A)
    chosen = a[a > 0]
    with a.map("w") as memory:
        memory[...] = 1
    same(chosen, A[A > 0])

    a = xp.asarray(A, "float32")
    chosen = a[a > 0]
    source = "kernel void clear(global float *x) { x[get_global_id(0)] = 0; }"
    xp.Program(source).clear(a.size, None, a)
    same(chosen, A[A > 0].astype("float32"))

    a = xp.asarray(A)
    chosen = a[a > 0]
    a.resize(3)
    same(chosen, A[A > 0])


def test_every_other_use_sees_an_ordinary_array():
    def program(m, a, b):
        yield m.asarray([len(a[a > 0]), a[a > 1].size, *a[a[:, 0] > 0].shape])
        yield from (
            a[a > 0][::3],
            a[a > 0].max(),
            a[a[:, 0] > 0].sum(0),
            a[a > 99],
            a[a > 99].sum(),
        )
        yield a[a > 0].sum(keepdims=True)
        yield a[a > 0][a[a > 0] > 3]
        yield a[a[:, 0] > 0] * b[0]
        yield a[0][b.astype(int)[b > 0]]
        yield m.concatenate([a[a > 0], b[b > 0]])
        yield pickle.loads(pickle.dumps(a[a > 0]))
        yield m.add(1, 2, out=a[a > 0])
        yield a[a > 99].mean()
        counts = a.astype(int)
        yield counts[counts > 0] ** counts[counts > 0]
        counts[b > 0] = b[b > 0] * 1.5
        yield counts
        b.flat[: int((a > 0).sum())] = a[a > 0]
        b[0, :3] = a[0][m.arange(50) < 3]
        yield b

    agree(program, A, B)


def test_errors_are_raised_at_the_call():
    a = xp.asarray(A)
    counts = a.astype("int8")
    with pytest.raises(TypeError):
        a[a > 0] & 1
    with pytest.raises(OverflowError):
        counts[a > 0] + 1000
    with pytest.raises(ValueError, match="negative integer powers"):
        counts[a > 0] ** -1
    with pytest.raises(TypeError, match="Cannot cast"):
        counts[a > 0] += 0.5
    with pytest.raises(ValueError, match="cannot assign"):
        a[a > 0] = a[a > 1]
    with pytest.raises(ValueError, match="zero-size"):
        a[a > 99].max()
    same(a, A)


def test_selections_do_not_hoard_the_arrays_that_they_come_from():
    gc.collect()
    xp.synchronize()
    before, mask, nbytes = xp.memory.stats().in_use, xp.arange(1 << 17) < 3, 8 << 17
    own = [(x := xp.arange(1 << 17) + n)[x < n + 3] for n in range(30)]
    shared = [(xp.arange(1 << 17) + n)[mask] for n in range(60)]
    xp.compute(mask)
    assert xp.memory.stats().in_use - before < 20 * nbytes
    xp.synchronize()
    assert xp.memory.stats().in_use - before < 2 * nbytes
    same(xp.stack(own), np.arange(3) + np.arange(30)[:, None])
    same(xp.stack(shared), np.arange(3) + np.arange(60)[:, None])


def test_threads_resolve_one_selection_together():
    a, found = xp.asarray(A), []
    chosen = a[a > 0] + 1
    threads = [threading.Thread(target=lambda: found.append(chosen.get())) for _ in range(4)]
    for thread in threads:
        thread.start()
    a[...] = 0
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(found, [A[A > 0] + 1] * 4)


def test_a_librarys_write_does_not_reach_a_selection():
    a = xp.asarray(np.arange(8.0))
    chosen = a[a > 4]
    blas = pytest.importorskip("scipy.linalg.blas")
    blas.dscal(10.0, a)
    same(chosen, np.arange(5.0, 8.0))
    same(a, np.arange(8.0) * 10)


def test_a_bad_mask_troubles_only_its_own_selection():
    a = xp.asarray(np.arange(8.0))
    spoilt = a[a[xp.arange(8) * 2] > 2]
    kept = [a[a > limit] for limit in range(4)]
    with pytest.raises(IndexError):
        xp.synchronize()
    for _ in range(2):
        with pytest.raises(IndexError):
            spoilt.get()
        kept = [a[a > limit] for limit in range(4)]
        xp.synchronize()
        same(kept[0], np.arange(1.0, 8.0))


def test_selections_share_the_copy_that_a_write_calls_for():
    a = xp.asarray(np.arange(1 << 17))
    mask = a < 3
    xp.synchronize()
    before, chosen = xp.memory.stats().in_use, [a[mask] for _ in range(6)]
    a += 1
    xp.compute(a)
    assert xp.memory.stats().in_use - before == a.nbytes
    same(chosen[-1], np.arange(3))
