"""Limits on one launch: a kernel's own group size, and the time that a display can wait."""

import numpy as np
import pytest
from strict.layer import Layer
from support import Counted, agree, require_groups, same, twin, whole_numbers

import clarion as xp
from clarion._numpy.routines import moves
from clarion._runtime.driver import programs
from clarion._sanitizer.ledger import Ledger, Scope
from clarion._sanitizer.session import checking_everything

pytestmark = pytest.mark.any_schedule


@pytest.fixture
def limited(monkeypatch):
    """Give kernels a limit by their name, and refuse launches beyond it. Lists the sizes used."""
    require_groups()
    sizes, check_launch = [], Layer.check_launch

    def noted(layer, queue, kernel, size, group, waits):
        sizes.append(group[0])
        assert group[0] <= programs.group_limit(kernel, queue.device)
        check_launch(layer, queue, kernel, size, group, waits)

    def limit(of_name):
        monkeypatch.setattr(programs, "group_limit", lambda k, _: of_name(k.function_name))
        return sizes

    monkeypatch.setattr(Layer, "check_launch", noted)
    with Layer(xp.get_device().capabilities) as layer:
        yield limit
    assert not layer.violations


def fused_work(m, a):
    yield from (a.sum(1), a.argmax(0), a.sum(), a.T + 1, a - a.max(1, keepdims=True), a @ a.T)
    a[1:] += a[:-1]
    yield a


def routines(m, a):
    flat, index = a.ravel(), abs(a[0]).astype("int64")
    yield from (flat.cumsum(), a.cumsum(0), a[:, :5].cumsum(1), m.sort(flat), a[a > 0], a[index])
    yield m.bincount(index)
    np.add.at(a, index, 1)
    yield a


@pytest.mark.parametrize("program", [fused_work, routines])
@pytest.mark.parametrize("limit", [128, pytest.param(48, marks=pytest.mark.long)])
@pytest.mark.long_cases(program=[routines])
@pytest.mark.gpu_schedule
def test_every_kernel_keeps_to_its_own_group_size(limited, program, limit):
    sizes = limited(lambda name: limit)
    with twin(schedule="gpu"):
        for _ in range(2):
            agree(program, whole_numbers((70, 600)))
    assert limit // 2 < max(sizes) <= limit


@pytest.mark.long
def test_so_do_transforms_and_factors(limited):
    limited(lambda name: 64)
    matrix = whole_numbers((80, 80)) + np.float32(900) * np.eye(80, dtype="float32")

    def program(m, a):
        return m.fft.fft(a.ravel()[:4096]), m.linalg.inv(a), m.linalg.cholesky(a + a.T)

    with twin(schedule="gpu"):
        for got, want in zip(program(xp, xp.asarray(matrix)), program(np, matrix)):
            np.testing.assert_allclose(got.get(), want, atol=1e-6 * abs(want).max())


def test_so_does_work_in_tiles(limited):
    limited(lambda name: 64)
    with twin(schedule="gpu", limit="128KiB"):
        agree(lambda m, a: [a.sum(1), a.sum()], whole_numbers((70, 600)))


@pytest.mark.long
def test_so_do_kernels_under_the_sanitizer(limited):
    sizes = limited(lambda name: 128)
    with checking_everything(Ledger(Scope("bounds"), print)), twin(schedule="gpu"):
        agree(lambda m, a: [a.sum(1)], whole_numbers((70, 600)))
    assert max(sizes) == 128


def test_one_kernels_limit_does_not_narrow_the_others(limited):
    sizes = limited(lambda name: 64 if "reduce" in name else 256)
    with twin(schedule="gpu", max_group_size=256):
        x = xp.asarray(whole_numbers(1000))
        same(x.sum(), x.get().sum())
        same(x + 1, x.get() + 1)
    assert sizes == [64, 256]


def heavy_work(m, a, b):
    pairs = a[:, None] - b
    yield abs(pairs).sum(2)
    yield (a[:, None] * b).sum()
    yield (a[:, None] + b).argmax()
    yield a @ b.T
    yield a[:20].T.repeat(3, 1) @ b[:60, :20] + 1
    yield a - a.max(1, keepdims=True)
    a += m.arange(a.size).reshape(a.shape) * 2
    a[1:] += a[:-1]
    yield a


@pytest.mark.parametrize("limit", [None, "128KiB"])
@pytest.mark.long_cases(limit=[None])
@pytest.mark.gpu_schedule
def test_heavy_work_takes_several_launches(limit):
    inputs, launches = (whole_numbers((130, 140)), whole_numbers((70, 140), seed=1)), []
    for budget in (0, 100_000):
        device = twin(schedule="gpu", limit=limit, target={"launch_budget": budget})
        with device, Counted() as spent:
            agree(heavy_work, *inputs)
        launches.append(spent.kernels_launched)
    assert launches[1] > launches[0] + 130 * 70 * 140 * 3 // 100_000


def test_an_ordinary_large_product_is_cut_up_for_a_small_gpu():
    with twin(schedule="gpu", compute_units=24, inline_ptx=False):
        small, large = (xp.broadcast_to(xp.ones(n, "float32"), (n, n)) for n in (1024, 8192))
        xp.synchronize()
        assert "in 1 kernel " in xp.explain(small @ small)
        assert "in 32 kernels " in xp.explain(large @ large)


@pytest.mark.parametrize(("count", "places", "launches"), [(200, 2, 4), (999, 2, 16), (999, 99, 1)])
@pytest.mark.long_cases(count=[999], places=[2])
def test_many_values_for_one_place_are_folded_in_order(count, places, launches, monkeypatch):
    seen, fold = [], moves._fold_sorted
    monkeypatch.setattr(moves, "_LONGEST_FOLD", 64)
    monkeypatch.setattr(moves, "_fold_sorted", lambda *x, **y: seen.append(fold(*x, **y)))
    values = np.random.default_rng(0).standard_normal((count, 3), "float32")

    def program(m, values, index):
        totals = m.zeros((places, 3), "float32")
        np.add.at(totals, index, values)
        yield totals

    with twin(schedule="gpu"):
        agree(program, values, np.arange(count) * 7 % places)
    assert len(seen) == launches
