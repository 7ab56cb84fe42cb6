"""On a GPU, `add.at` and weighted bins add with integers, and long convolutions have a kernel."""

import math

import numpy as np
import pytest
from support import same, twin, whole_numbers

import clarion as xp
from clarion._numpy.routines import convolutions, exact_sums, sorts

pytestmark = pytest.mark.any_schedule


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(exact_sums, "_LEAST_TERMS", 1)
    monkeypatch.setattr(convolutions, "_LEAST_SUMS", 1)
    with twin(schedule="gpu", interpret=True):
        yield


@pytest.fixture
def no_sort(gpu, monkeypatch):
    if not xp.zeros(0).device.capabilities.int64_atomics:
        pytest.skip("without 64-bit atomics, floats are sorted by place")
    monkeypatch.delattr(sorts, "sorted_with_order")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [1, 2.0**-100, 2.0**100])
def test_floats_are_summed_exactly(no_sort, dtype, scale):
    generator = np.random.default_rng(0)
    places, start = generator.integers(0, 49, 20_000), generator.standard_normal(50) * scale
    values = generator.standard_normal(20_000) * 2.0 ** generator.integers(-12, 12, 20_000) * scale
    start, values = start.astype(dtype), values.astype(dtype)
    np.add.at(totals := xp.asarray(start), xp.asarray(places), xp.asarray(values))
    exact = [math.fsum([first, *values[places == n]]) for n, first in enumerate(start)]
    same(totals, np.array(exact, dtype))


@pytest.mark.parametrize("large", [1e20, 1e300, np.inf])
def test_small_terms_are_not_lost(gpu, large):
    places, values = np.array([0, 0, 1, 2, 2, 2]), np.array([-large, 1, 3e-7, large, -large, 0.5])
    totals, wanted = xp.asarray([large, 0, 0, -0.0]), np.array([large, 0, 0, -0.0])
    np.add.at(totals, places, values)
    with np.errstate(invalid="ignore"):
        np.add.at(wanted, places, values)
    same(totals, wanted)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_integers_carry_and_wrap(no_sort, dtype):
    generator, info = np.random.default_rng(0), np.iinfo(dtype)
    values = generator.integers(info.min, info.max, 5000, dtype, endpoint=True)
    values[:2500] >>= 30
    places, wanted = generator.integers(-9, 9, 5000), np.arange(18, dtype=dtype)
    np.add.at((totals := xp.asarray(wanted))[::-2], xp.asarray(places), xp.asarray(values))
    np.add.at(wanted[::-2], places, values)
    same(totals, wanted)


def test_many_weighted_bins(no_sort):
    bins, weights = np.arange(30_000) * 7 % 5000, whole_numbers(30_000, "float64")
    same(xp.bincount(bins, weights), np.bincount(bins, weights))


@pytest.mark.parametrize(("length", "taps"), [(5000, 16), (3000, 301), (1500, 1500)])
def test_long_convolutions(gpu, length, taps):
    signal, kernel = whole_numbers(length), whole_numbers(taps, seed=1)
    for spoiled in (signal[:0], signal[700:701], kernel[3:4]):
        spoiled[...] = np.nan
        for mode in ("full", "same", "valid"):
            got = xp.convolve(signal, kernel, mode).get()
            np.testing.assert_array_equal(got, np.convolve(signal, kernel, mode), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_round_to_even_and_cancel(no_sort, dtype):
    half, least = np.finfo(dtype).eps / 2, np.finfo(dtype).eps ** 1.5
    rows = [[1, half, 0], [1, half, least], [1 + 2 * half, half, 0], [-1, -half, -least]]
    rows += [[1, -1, least], [1, -half / 2, -least], [least, -least, 0], [-1, least, 0]]
    values = np.array(rows, dtype)
    np.add.at(totals := xp.zeros(8, dtype), np.arange(24) // 3, values.ravel())
    same(totals, np.array([math.fsum(row) for row in values], dtype))


@pytest.mark.parametrize("bad", [4, -5, -(2**63)])
def test_indices_count_from_the_end_and_a_bad_one_writes_nothing(no_sort, bad):
    totals, values = xp.asarray([0.1, 0, 3, 4]), xp.arange(5.0)
    np.add.at(totals, xp.asarray([-1, 3, -2, 2, -1]), values)
    same(totals, wanted := np.array([0.1, 0, 8, 9]))
    with pytest.raises(IndexError):
        np.add.at(totals, xp.asarray([0, 1, bad, 2, 3]), values)
        totals.get()
    same(totals, wanted)


def test_minus_zero_stays_only_where_nothing_else_is_added(gpu):
    totals, wanted = xp.asarray([-0.0] * 3), np.array([-0.0] * 3)
    np.add.at(totals, xp.asarray([0, 0, 1]), xp.asarray([1, -1, -0.0]))
    np.add.at(wanted, [0, 0, 1], [1, -1, -0.0])
    assert np.signbit(totals.get()).tolist() == np.signbit(wanted).tolist()


def test_sums_that_would_not_fit_are_sorted(monkeypatch):
    monkeypatch.setattr(exact_sums, "_LEAST_TERMS", 1)
    values = np.ldexp(np.float32(1), np.arange(1 << 15) % 160 - 80)
    with twin(schedule="gpu", interpret=True, max_allocation=1 << 20):
        totals = xp.zeros(1 << 15, "float32")
        np.add.at(totals, xp.arange(1 << 15, dtype="int32"), xp.asarray(values))
        same(totals, values)


def test_a_cpu_adds_at_many_indices_in_numpys_order():
    generator = np.random.default_rng(0)
    indices, values = generator.integers(-99, 99, 1 << 18), generator.standard_normal(1 << 18)
    np.add.at(wanted := np.ones(99), indices, values)
    with twin(schedule="cpu"):
        np.add.at(totals := xp.ones(99), xp.asarray(indices), xp.asarray(values))
        same(totals, wanted)
        indices[-1] = 99
        with pytest.raises(IndexError):
            np.add.at(totals, xp.asarray(indices), xp.asarray(values))
            totals.get()
        same(totals, wanted)
