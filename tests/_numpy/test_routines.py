"""Scans, sorts, products, factors, transforms and random numbers, under each schedule."""

from unittest import mock

import numpy as np
import pytest
from support import (
    Counted,
    agree,
    edge_values,
    require_groups,
    runtime_of,
    same,
    twin,
    waiting_groups,
    whole_numbers,
)

import clarion as xp
from clarion._numpy.routines import factors
from clarion._runtime.driver import calls, in_place


def near(got, want, tolerance):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got.get(), want, rtol=0, atol=tolerance * abs(want).max(initial=1))


def normal(*shape, dtype="float64"):
    values = np.random.default_rng(0).normal(size=(2, *shape))
    return (values[0] + 1j * values[1] if "complex" in dtype else values[0]).astype(dtype)


def test_scans(schedule):
    def program(xp, long, wide):
        yield from (
            long.cumsum(),
            long.reshape(7, -1).cumsum(1),
            wide.cumsum(0),
            wide[:0].cumsum(1),
        )
        yield long[:70_000].reshape(-1, 50, 4).cumsum(1)
        yield xp.cumulative_sum(wide, axis=-1, include_initial=True)
        yield from (xp.cumprod(long | 1), np.maximum.accumulate(wide, 0))

    wide = whole_numbers((700, 3))
    wide[600, 0] = np.nan
    agree(program, whole_numbers(70_007, "int8"), wide)


@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        pytest.param("int16", marks=pytest.mark.long),
        pytest.param("complex128", marks=pytest.mark.long),
    ],
)
def test_sorts_are_stable_with_nan_last(schedule, dtype):
    host = np.random.default_rng(0).choice(edge_values(dtype), (3, 1001))
    a = xp.asarray(host)
    for axis in (0, 1):
        same(xp.sort(a, axis), np.sort(host, axis, stable=True))
        same(a.argsort(axis), host.argsort(axis, stable=True))
    a[1].sort()
    host[1].sort(stable=True)
    same(a, host)


@pytest.mark.long
@pytest.mark.parametrize(
    ("shape", "dtype"), [((40_003,), "float32"), ((2, 9000), "float64"), ((2, 5000), "uint32")]
)
def test_sorts_of_many_tiles(schedule, shape, dtype):
    generator = np.random.default_rng(0)
    values = np.concatenate([edge_values(dtype), (generator.random(500) * 1e6).astype(dtype)])
    host = generator.choice(values, shape)
    same(xp.sort(host), np.sort(host, stable=True))
    same(xp.argsort(host), host.argsort(stable=True))
    order = (-host if host.dtype.kind == "f" else ~host).argsort(stable=True)
    same(xp.sort(host, descending=True), np.take_along_axis(host, order, -1))
    same(xp.argsort(host, descending=True), order)


@pytest.mark.long
def test_masks_and_bins_of_many_tiles(schedule):
    def program(xp, a, numbers):
        yield from (a[a > 0.3], a[a > 9], xp.flatnonzero((a > 0)[1:]), xp.bincount(numbers))
        yield from (xp.bincount(numbers * 1000), xp.bincount(numbers, numbers[::-1]))
        a[a > 0.3] = a[a > 0.3][::-1]
        yield a.copy()
        for bins in (7, 5000, 20_000, np.array([-1, 0, 0, 0.1, 2, np.inf])):
            yield xp.histogram(a, bins, None if np.ndim(bins) else (-2, 2))[0]

    a = normal(40_003)
    a[:6] = [np.nan, np.inf, -2, 2, 0, 0.1]
    agree(program, a, whole_numbers(40_003, "uint16", below=50))


@pytest.mark.long
def test_add_at_takes_the_values_in_turn(schedule):
    def program(xp, totals, places, values):
        np.add.at(totals[::-1, 1:], places, values)
        yield totals

    places = whole_numbers(5000, "int64", below=300)
    agree(program, normal(300, 3), places, normal(5000, 2))
    totals = xp.zeros(300)
    np.add.at(totals, xp.asarray([*places, 300]), 1.0)
    with pytest.raises(IndexError, match="out of bounds"):
        totals.get()
    same(totals, np.zeros(300))


def test_searches_and_sets():
    def program(xp, a, b):
        yield from xp.unique(a, True, True, True)
        yield from (xp.searchsorted(xp.sort(a), b, "right"), xp.isin(b, a), xp.isin(a, b[0, :3]))
        yield from (xp.median(b, 1), xp.percentile(b, [10, 50], 0), *xp.histogram(b, 5))
        yield xp.bincount(xp.arange(9) % 4, b[0])

    a = whole_numbers(300, "float64")
    a[::50] = np.nan
    agree(program, a, whole_numbers((4, 9), "float64", below=20))


@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        "int8",
        pytest.param("complex128", marks=pytest.mark.long),
        pytest.param("bool", marks=pytest.mark.long),
    ],
)
@pytest.mark.long_cases(dtype=["int8"])
def test_matrix_products(schedule, dtype):
    a, b = whole_numbers((2, 1, 70, 33), dtype), whole_numbers((3, 65, 33), dtype, seed=1)
    x, y = xp.asarray(a), xp.asarray(b)
    for got, wanted in [(x @ y.mT, a @ b.mT), (x[0, 0, ::-2] @ y[0, 0], a[0, 0, ::-2] @ b[0, 0])]:
        near(got.astype(complex), wanted.astype(complex), 0)
        assert got.dtype == wanted.dtype
    with pytest.raises(ValueError, match="33 is not 65"):
        x @ y


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_products_of_each_tiling_fuse_with_what_follows(dtype):
    """Aligned, odd, split along the terms, thin, and too small for tiles."""
    sizes = [(256, 264, 256), (130, 67, 70), (20, 3000, 12), (300, 40, 3), (3, 300, 5)]
    sizes += [(4, 1100, 1000)] * (dtype == "float32")
    if xp.get_device().kind == "gpu":
        sizes += [(2200, 520, 2180), (2200, 32, 2180)]
    with twin(schedule="gpu"):
        for (rows, terms, columns), order in zip(sizes * 2, "C" * len(sizes) + "F" * len(sizes)):
            shapes = (rows, terms), (terms, columns), (rows, columns), (columns,)
            hosts = [whole_numbers(x, dtype, n).copy(order) for n, x in enumerate(shapes)]
            a, b, c, bias = map(xp.asarray, hosts)
            with Counted() as spent:
                c -= xp.maximum(a @ b + bias, 0)
            assert spent.kernels_launched == 1 + (terms > 1024)
            same(c, hosts[2] - np.maximum(hosts[0] @ hosts[1] + hosts[3], 0))


@pytest.mark.long
def test_a_product_may_replace_its_operand_or_be_larger_than_the_device():
    def program(xp, a, b):
        a[:, :40] = a[:, :40] @ b[:40, :40]
        b @= b
        yield from (a, b, a @ b)

    with twin(schedule="gpu", limit="256KiB"):
        agree(program, whole_numbers((700, 150), below=3), whole_numbers((150, 150), below=2))


@pytest.mark.long
def test_products_of_a_large_matrix_and_a_vector():
    def program(xp, a, v):
        yield from (a @ v, v @ a, a.T @ v, (a * 2) @ v)

    agree(program, whole_numbers((2048, 2048)), whole_numbers(2048))


def test_tensor_products():
    def program(xp, a, b):
        yield from (xp.tensordot(a, b, ([1, 2], [1, 0])), xp.dot(a, b[None]), xp.kron(a[0], b))
        yield from (
            xp.einsum("...jk,kj", a, b),
            xp.einsum("ijj,ij->j", a[:, :4, :4], a[..., :4, 0]),
        )
        yield from (xp.einsum("ij,jk,ki", b, b.T, b @ b.T), xp.cross(b[:, :3], b[0, :3]))
        yield from (xp.vdot(b, b), xp.outer(b[0], b[1]), xp.convolve(b[0], a[0, 0, :2], "same"))

    agree(program, whole_numbers((2, 5, 4), "int64"), whole_numbers((4, 5), "int64"))


@pytest.mark.parametrize("dtype", ["float64", pytest.param("complex64", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "schedule", ["cpu", pytest.param("gpu", marks=pytest.mark.long)], indirect=True
)
def test_factors(schedule, dtype):
    a, b = normal(2, 45, 45, dtype=dtype), normal(45, 3, dtype=dtype)
    tolerance, x, positive = 2e4 * np.finfo(dtype).eps, xp.asarray(a), a @ a.conj().mT
    positive += np.eye(45, dtype=dtype)
    near(xp.linalg.solve(x, b), np.linalg.solve(a, b), tolerance)
    near(xp.linalg.inv(x[0]), np.linalg.inv(a[0]), tolerance)
    near(xp.linalg.det(x / 4), np.linalg.det(a / 4), tolerance)
    near(xp.linalg.slogdet(x).sign, np.linalg.slogdet(a).sign, tolerance)
    near(
        xp.linalg.cholesky(positive, upper=True),
        np.linalg.cholesky(positive, upper=True),
        tolerance,
    )
    near(xp.linalg.norm(x, 1, (1, 2)), np.linalg.norm(a, 1, (1, 2)), tolerance)
    for function in (xp.linalg.inv, xp.linalg.cholesky):
        with pytest.raises(np.linalg.LinAlgError):
            function(xp.ones((3, 3), dtype))


@pytest.mark.long
@pytest.mark.any_schedule
@pytest.mark.parametrize("registers", [0, 1 << 20])
def test_pivoting_with_several_rows_for_each_work_item(registers, monkeypatch):
    monkeypatch.setattr(factors, "_ITEM_REGISTERS", registers)
    a = normal(2, 45, 45)
    with twin(schedule="gpu", target={"group_size": 16}):
        near(xp.linalg.det(a), np.linalg.det(a), 1e-12)


def systems(n, dtype):
    """Random, full of ties, a permutation, without a pivot in one column, and with a NaN."""
    a = normal(n, n, dtype=dtype)
    with_nan = a.copy()
    with_nan[n - 3, 5] = np.nan
    shuffle = np.eye(n, dtype=dtype)[np.random.default_rng(0).permutation(n)]
    return [a, np.sign(a.real).astype(dtype), shuffle, a * (np.arange(n) != 70), with_nan]


def factored(stack):
    stack = xp.asarray(stack)
    solution, pivots = factors.solve(stack, stack[..., :2] + 1)
    return [each.get() for each in (solution, pivots, factors.pivots(stack)[1])]


@pytest.mark.gpu_schedule
@pytest.mark.any_schedule
@pytest.mark.parametrize(("dtype", "panel"), [("float64", 64), ("complex128", 32), ("float64", 16)])
@pytest.mark.parametrize("groups_meet", [True, False])
def test_several_groups_choose_the_same_pivots_as_one(dtype, panel, groups_meet, monkeypatch):
    units = runtime_of(xp.get_device()).target.compute_units
    if units < 2:
        pytest.skip("two groups cannot run at once")
    # With narrow panels, a GPU has more groups than work-items in each, and two cores too few.
    matrices = systems(1111 if xp.get_device().kind == "gpu" else 139, dtype)
    stacks = [each[None] for each in matrices] + [np.stack(matrices[:2])] * (units >= 32)
    monkeypatch.setattr(factors, "_pivoted_panel", lambda _: panel)
    monkeypatch.setattr(factors, "_GROUPS_PER_UNIT", 1)
    monkeypatch.setattr(factors, "_PATIENCE", groups_meet << 30)
    # If they meet, the groups must do the work themselves.
    rescue = mock.Mock(wraps=None if groups_meet else factors._pivot_if_absent)
    monkeypatch.setattr(factors, "_pivot_if_absent", rescue)
    with waiting_groups():
        monkeypatch.setattr(factors, "_MOST_FOR_ONE_GROUP", 1 << 20)
        alone = list(map(factored, stacks))
        assert not rescue.called
        monkeypatch.setattr(factors, "_MOST_FOR_ONE_GROUP", 0)
        np.testing.assert_equal(list(map(factored, stacks)), alone)
        assert rescue.called
        near(xp.linalg.inv(matrices[0]), np.linalg.inv(matrices[0]), 1e-10)


@pytest.mark.long
def test_factors_of_many_panels(monkeypatch):
    n = 1100 if xp.get_device().kind == "gpu" else 150
    monkeypatch.setattr(factors, "_ROWS_PER_SOLVE", 100)
    a, b = normal(1, n, n), normal(n, 2)
    positive = a @ a.mT + np.eye(n)
    with twin(schedule="gpu"):
        near(xp.linalg.solve(a, b), np.linalg.solve(a, b), 1e-10)
        near(xp.linalg.solve(a, b[:, 0]), np.linalg.solve(a, b[:, 0]), 1e-10)
        near(xp.linalg.inv(a), np.linalg.inv(a), 1e-10)
        # Rows move between panels, and then a column has no pivot.
        shuffle = np.eye(n)[np.random.default_rng(0).permutation(n)]
        same(xp.linalg.det(shuffle[None]), [round(np.linalg.det(shuffle))])
        same(xp.linalg.slogdet(a * (np.arange(n) != 70)).sign, [0])
        near(xp.linalg.cholesky(positive), np.linalg.cholesky(positive), 1e-13)


@pytest.mark.long
@pytest.mark.parametrize(
    "shape", [(3, 4096), (1 << 15,), (512, 24), (2, 11 * 17), (300, 77), (30030,)]
)
def test_transforms_of_several_passes(shape):
    a = normal(*shape, dtype="complex64")
    with twin(schedule="gpu"):
        near(xp.fft.ifftn(a), np.fft.ifftn(a), 10 * np.finfo(a.dtype).eps)


@pytest.mark.parametrize("dtype", ["complex64", pytest.param("complex128", marks=pytest.mark.long)])
def test_transforms_of_any_length(schedule, dtype):
    a, tolerance = normal(13, 840, dtype=dtype), 20 * np.finfo(dtype).eps
    x = xp.asarray(a)
    near(xp.fft.fft2(x), np.fft.fft2(a), tolerance)
    near(xp.fft.ifft(x, 8, 0, "ortho"), np.fft.ifft(a, 8, 0, "ortho"), tolerance)
    near(xp.fft.rfft(x.real), np.fft.rfft(a.real), tolerance)
    near(xp.fft.irfft(x, 15), np.fft.irfft(a, 15), tolerance)
    same(xp.fft.fftshift(xp.fft.fftfreq(5)), np.fft.fftshift(np.fft.fftfreq(5)))


def draws():
    generator = xp.random.default_rng(7)
    yield generator.random(20_000, "float32")
    yield generator.normal(1, 2, (100, 200))
    yield generator.integers(-3, 4, 20_000, "int8")
    yield generator.permutation(50)


def test_random_numbers_are_the_same_on_any_schedule():
    with twin(schedule="cpu"):
        uniform, gaussian, whole, order = first = [each.get() for each in draws()]
    with twin(schedule="gpu"):
        for got, wanted in zip(draws(), first):
            same(got, wanted)
    # Each bound is about four standard errors.
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.008
    assert abs(gaussian.mean() - 1) < 0.06 and abs(gaussian.std() - 2) < 0.04
    assert abs((abs(gaussian - 1) > 4).mean() - 0.0455) < 0.006
    assert abs(np.bincount(whole + 3) / whole.size - 1 / 7).max() < 0.01
    assert sorted(order) == list(range(50)) != order.tolist()


def test_random_numbers_fuse():
    require_groups()
    generator = xp.random.default_rng(0)
    with Counted() as spent:
        inside = (generator.random(1000) ** 2 + generator.random(1000) ** 2 < 1).mean()
    assert spent.kernels_launched == 1 and abs(float(inside) - np.pi / 4) < 0.05


@pytest.mark.any_schedule
def test_an_input_can_be_read_while_blas_has_it(monkeypatch):
    host, seen = whole_numbers((64, 64)), []

    def as_another_thread_might(out, left, right):
        seen.extend([a.get(), (a + 1).get()])
        np.matmul(left, right, out=out)

    monkeypatch.setattr("clarion._numpy.routines.products._with_blas", as_another_thread_might)
    with twin(schedule="cpu", unified_memory=True):
        a = xp.asarray(host)
        same(a @ a, host @ host)
    np.testing.assert_array_equal(seen, [host, host + 1])


@pytest.mark.any_schedule
@pytest.mark.parametrize("is_in_place", [False, True])
def test_blas_takes_turns_with_kernels(is_in_place, monkeypatch):
    host, names = whole_numbers((40, 40)), []
    with twin(schedule="cpu", unified_memory=True) as device:
        if not is_in_place:
            monkeypatch.setattr(in_place, "is_possible", lambda device: False)
        elif not in_place.is_possible(device):
            pytest.skip("this driver's buffers must be mapped for each use")
        a = xp.asarray(host)
        for _ in range(8):
            names.clear()
            with calls.intercept(names.append):
                a = (a[::-1] @ a.T) % 7
                a += 1
                xp.compute(a)
            host = (host[::-1] @ host.T) % 7 + 1
        same(a, host)
    assert names.count("clEnqueueMapBuffer") == (0 if is_in_place else 3)
