"""Every skeleton and routine, at the sizes that need most of a device. Run with ``--imitate``."""

import numpy as np
import pytest
from support import MIB, agree, same, twin, whole_numbers

import clarion as xp
from clarion._runtime import bundling

REALS = ["float32", "float64"]

pytestmark = pytest.mark.usefixtures("fused")


def reached(layer, names):
    assert set(names.split()) <= set(layer.launched)


def near(got, want, ulps):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    tolerance = ulps * np.finfo(want.dtype).eps * abs(want).max()
    np.testing.assert_allclose(got.get(), want, rtol=0, atol=tolerance)


def normal(shape, dtype):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def test_maps_and_transposes(imitation):
    def program(xp, a, b, z):
        yield from (a * 2 + 1, a[1:, 3:] - a[:-1, :-3], b + b.T + b[::-1].T, z + z.T)
        a[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1]
        yield a

    square = (70, 70)
    hosts = ((200, 256), "float32"), (square, "int64"), (square, "complex64")
    agree(program, *(whole_numbers(*each) for each in hosts))
    reached(imitation, "map transpose copy_gaps")


def test_results_that_numpy_gives_in_double_precision(imitation):
    def program(xp, n, x):
        yield from (n / 3, xp.sqrt(abs(n)), n * 0.5, n.mean(), x.std(), x**2.5, xp.hypot(x, n))
        yield from (xp.linspace(0, 1, 7), xp.arange(0, 1, 0.125), x.round(1), x // 0.75, n**2)

    hosts = whole_numbers(50, "int64"), abs(whole_numbers(50))
    for got, want in zip(list(program(xp, *map(xp.asarray, hosts))), program(np, *hosts)):
        np.testing.assert_allclose(got.get(), want, rtol=1e-5)


def test_more_operands_than_one_kernels_arguments_hold(imitation):
    def program(xp, *arrays):
        yield sum(each[:: n % 3 + 1][:4] * n for n, each in enumerate(arrays))

    agree(program, *whole_numbers((60, 12, 3), "int32"))
    assert imitation.launched["map"] > 1


@pytest.mark.parametrize("dtype", REALS)
def test_reductions(dtype, imitation):
    def program(xp, a, long):
        yield from (a.sum(0), a.max(1), long.sum(), long.argmax())
        # More accumulators than one kernel's local memory holds.
        yield from [(a + n).argmin(1) for n in range(6)]

    agree(program, whole_numbers((130, 132), dtype), whole_numbers(300_001, dtype))
    reached(imitation, "reduce")


@pytest.mark.parametrize("length", [1024, 16_384, 20_001])
def test_resident_rows(length, imitation):
    def program(xp, a):
        centred = a - a.max(1, keepdims=True)
        yield centred * centred.sum(1, keepdims=True)

    # With fewer rows than compute units, each row is shared out and read twice.
    agree(program, whole_numbers((max(40, imitation.can.compute_units), length)))
    assert length > 1024 or imitation.launched == {"reduce": 1}


@pytest.mark.parametrize("dtype", REALS)
def test_matrix_products(dtype, imitation):
    def program(xp, a, b, long):
        yield xp.maximum(a @ b, 0)
        if dtype == "float32":
            yield from (long @ long.T, a[:130, :67] @ b[:67, :3])

    agree(program, *(whole_numbers(x, dtype) for x in ((256, 264), (264, 256), (20, 3000))))
    reached(imitation, "product")


def test_bundles_of_more_steps_than_one_table_holds(imitation, monkeypatch):
    monkeypatch.setattr(bundling, "_HOT_LAUNCHES", 0)
    host = whole_numbers((100, 24), "int32")
    u = xp.asarray(host)
    for _ in range(4):
        for array in (u, host):
            for i in range(1, 100):
                array[i] += array[i - 1] * 3
        same(u, host)
    assert imitation.launched["bundle"] > 2


def test_the_interpreter(imitation):
    def program(xp, a, index):
        for i in range(1, 40):
            a[i, :i] += a[i - 1, :i] - 2
        yield from (a[index].T / 4, a.sum(0), a.max())

    with twin(interpret=True):
        agree(program, whole_numbers((40, 40)), np.arange(3))
    assert set(imitation.launched) == {"interpreter"}


def test_scans(imitation):
    def program(xp, long, wide):
        return long.cumsum(), wide.cumsum(0), wide.cumsum(1)

    agree(program, whole_numbers(70_007, "int8"), whole_numbers((700, 3)))
    reached(imitation, "by_groups totals_by_groups by_items totals_by_items by_slabs")


def test_sorts(imitation):
    def program(xp, a):
        yield a.argsort(stable=True)
        yield from (xp.sort(a[:100]), xp.searchsorted(xp.sort(a[:200]), a))

    agree(program, whole_numbers(9000, below=1000))
    reached(imitation, "count_digits distribute by_rank search")


def test_masks_gathers_and_scatters(imitation):
    def program(xp, a, places):
        yield from (a[a > 3], a[places])
        a[places] = a[: places.size] + 1
        np.add.at(a, places[:200], 1)
        yield a

    agree(program, whole_numbers(9000), whole_numbers(500, "int64", below=100))
    reached(imitation, "count_chosen compact map compete fold_sorted")


def test_histograms(imitation):
    def program(xp, a, numbers):
        yield xp.bincount(numbers)
        for bins in (8, 4096, 16_384):
            yield xp.histogram(a, bins, (-8, 8))[0]

    agree(program, whole_numbers(40_003), whole_numbers(40_003, "uint16", below=50))
    reached(imitation, "tally")


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(4096, "complex64"), (17, "complex64"), (6144, "complex128"), (24, "float32")],
)
def test_transforms(length, dtype, imitation):
    a = normal((2, length), dtype)
    near(xp.fft.fft(xp.asarray(a)), np.fft.fft(a), 20)
    reached(imitation, "pass")


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_factors(dtype, imitation):
    a = normal((70, 70), dtype)
    positive = a @ a.conj().T + 70 * np.eye(70, dtype=dtype)
    near(xp.linalg.cholesky(xp.asarray(positive)), np.linalg.cholesky(positive), 100)
    for b in (a[0], np.tile(a, 5)):
        near(xp.linalg.solve(xp.asarray(positive), b), np.linalg.solve(positive, b), 100)
    reached(imitation, "cholesky pivot eliminate substitute substitute_one")


def test_random_numbers(imitation):
    generator = xp.random.default_rng(7)
    uniform, gaussian = generator.random(20_000), generator.normal(1, 2, 20_000)
    # Each bound is about four standard errors.
    assert abs(uniform.get().mean() - 0.5) < 0.008
    assert abs(gaussian.get().std() - 2) < 0.04


def test_an_array_beyond_an_arcs_largest_allocation(imitation):
    host = np.arange(17 * MIB, dtype="int32")
    x = xp.asarray(host)
    assert np.array_equal((x * 2 + 1).get(), host * 2 + 1)
    same(x.max(), host.max())


def test_a_profile_across_streams(imitation):
    host = whole_numbers(1000)
    with xp.profile():
        x = xp.asarray(host, blocking=False)
        with xp.Stream():
            y = x * 2 + 1
            xp.compute(y)
        same(y * 2 + 1, host * 4 + 3)
