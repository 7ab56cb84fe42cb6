"""QR, eigenproblems and singular values are backward stable on hard matrices."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from support import Counted, same, twin

import clarion as xp
from clarion._numpy.routines import reflections

pytestmark = pytest.mark.any_schedule
long = pytest.mark.long


@pytest.fixture
def gpu():
    with twin(schedule="gpu", interpret=True):
        yield


def gaussian(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def spectra(n):
    steps = np.arange(n)
    yield np.logspace(0, -24, n)
    yield 1 + steps * 1e-15
    yield 1 + (steps % 3) + steps * 1e-9
    yield (steps < n // 2) * 1.0
    yield np.where(steps == 0, 1, 1e-14)


def hard_matrices(m, n, dtype):
    """Random, graded, clustered, rank-deficient, nearly diagonal, huge, tiny and zero."""
    k, wide = min(m, n), np.result_type(dtype, float)
    left, right = (np.linalg.qr(gaussian((x, k), wide, x + y)).Q for y, x in enumerate((m, n)))
    plain, large = gaussian((m, n), wide), float(np.finfo(dtype).max) ** 0.9
    found = [plain, plain * large, plain / large, plain * 0, np.ones((m, n)), np.eye(m, n)]
    found += [plain * np.logspace(0, -30, n), plain * np.logspace(-30, 0, m)[:, None]]
    found += [np.eye(m, n) + np.eye(m, n, 1) * 1e-12, np.eye(m, n, 1) + np.eye(m, n, -1)]
    found += [left * values @ right.conj().T for values in spectra(k)]
    return np.array(found, dtype)


def hard_hermitian_matrices(n, dtype):
    basis = np.linalg.qr(gaussian((n, n), np.result_type(dtype, float))).Q
    found = [x / 2 + x.conj().T / 2 for x in hard_matrices(n, n, dtype)]
    found += [basis * values @ basis.conj().T for values in spectra(n)]
    # Wilkinson's matrix, and copies of it that are barely joined, have very close eigenvalues.
    for period, joint in ((n, 1), (21, 1e-8), (5, 1e-14)):
        beside = np.diag(np.where(np.arange(1, n) % period, 1, joint), 1)
        found.append(np.diag(abs(np.arange(n) % period - period // 2)) + beside + beside.T)
    found = np.array(found, dtype)
    return found / 2 + found.conj().mT / 2


def check_small(errors, matrix, roundings, sizes=None):
    """Each error, beside its matrix's norm, is within some roundings for each root of the order.

    The roundings of a matrix of equal elements do not cancel, in LAPACK either. They grow
    as the order.
    """
    order, is_uniform = max(matrix.shape[1:]), (matrix == matrix[:, :1, :1]).all((1, 2))
    if sizes is None:
        sizes = np.linalg.norm(matrix.astype(complex), 2, axis=(-2, -1))
    worst = abs(errors).reshape(len(matrix), -1).max(1)
    growth = np.where(is_uniform, max(order / 4, order**0.5), order**0.5)
    allowed = roundings * np.finfo(matrix.dtype).eps * (4 + growth) * sizes
    assert (worst <= allowed).all(), (worst / np.where(allowed, allowed, 1)).round(2)


def check_unitary(columns, matrix):
    check_small(columns.conj().mT @ columns - np.eye(columns.shape[-1]), matrix, 4, sizes=1)


def on_host(results, wanted):
    assert [(x.dtype, x.shape) for x in results] == [(x.dtype, x.shape) for x in wanted]
    return [x.get().astype(np.result_type(x.dtype, float)) for x in results]


def check_qr(a, mode="reduced"):
    wanted = np.linalg.qr(a, mode)
    q, r = on_host(xp.linalg.qr(a, mode), wanted)
    check_unitary(q, a)
    check_small(q @ r - a, a, 4)
    assert not np.tril(r, -1).any()
    # The first matrix is well-conditioned, so its factors are determined but for their signs.
    check_small((r - wanted.R)[:1], a[:1], 100)


def check_eigh(a):
    wanted = np.linalg.eigh(a)
    values, vectors = on_host(xp.linalg.eigh(a), wanted)
    check_unitary(vectors, a)
    check_small(a @ vectors - vectors * values[:, None], a, 4)
    for each in (values, xp.linalg.eigvalsh(a).get()):
        check_small(each - wanted.eigenvalues, a, 4)
        assert (np.diff(each) >= 0).all()


def check_svd(a, is_full=False):
    wanted = np.linalg.svd(a, is_full)
    u, s, vh = on_host(xp.linalg.svd(a, is_full), wanted)
    k = s.shape[-1]
    check_unitary(u, a)
    check_unitary(vh.conj().mT, a)
    check_small(u[..., :k] * s[:, None] @ vh[:, :k] - a, a, 4)
    check_small(s - wanted.S, a, 4)
    assert (np.diff(s) <= 0).all() and (s >= 0).all()


SHAPES = [
    (3, 3, "float64"),
    *(
        pytest.param(*each, marks=long)
        for each in [
            (1, 1, "complex64"),
            (1, 5, "float32"),
            (7, 12, "complex128"),
            (40, 33, "float32"),
            (150, 70, "float64"),
            (97, 130, "complex128"),
            (300, 300, "float64"),
        ]
    ),
]


@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES)
def test_hard_matrices(gpu, m, n, dtype):
    a = hard_matrices(m, n, dtype)
    check_qr(a)
    check_svd(a)
    check_eigh(hard_hermitian_matrices(n, dtype))


@pytest.mark.parametrize("n", [6, pytest.param(90, marks=long)])
@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=long)])
@pytest.mark.gpu_schedule
def test_hard_matrices_without_float64(n, dtype):
    with twin(schedule="gpu", fp64=False, interpret=True):
        check_qr(a := hard_matrices(n + 3, n, dtype))
        check_svd(a)
        check_eigh(hard_hermitian_matrices(n, dtype))


@pytest.mark.parametrize(("n", "dtype"), [(2, "float64"), (3, "float64"), (4, "complex128")])
def test_hard_matrices_that_fit_in_registers(gpu, n, dtype):
    check_eigh(hard_hermitian_matrices(n, dtype))
    check_eigh((stack := gaussian((300, n, n), dtype)) + stack.conj().mT)


def test_several_groups_share_a_tall_panel(gpu, monkeypatch):
    monkeypatch.setattr(reflections, "_MOST_ROWS_HELD", 0)
    monkeypatch.setattr(reflections, "_LEAST_SPAN", 3)
    check_qr(hard_matrices(60, 9, "float64")[[0, 13]])


@long
def test_large_matrices(gpu):
    check_qr(tall := gaussian((1, 50_000, 40), "float64"))
    check_svd(tall)
    check_svd(square := gaussian((1, 700, 700), "float64"))
    check_eigh(square + square.mT)


def test_modes(gpu):
    a = hard_matrices(7, 3, "float64")
    check_qr(a, "complete")
    check_svd(a, is_full=True)
    check_svd(a.mT, is_full=True)
    for x in (a[0], a[0].T):
        for got, want in zip(xp.linalg.qr(x, "raw"), np.linalg.qr(x, "raw"), strict=True):
            np.testing.assert_allclose(got.get(), want, atol=1e-14, strict=True)


def test_what_needs_no_reflection_is_exact(gpu):
    diagonal = np.diag([3, -1e-200, 0.1])
    for got, want in zip(xp.linalg.qr(diagonal), np.linalg.qr(diagonal)):
        np.testing.assert_array_equal(got.get(), want)
    same(xp.linalg.svdvals(diagonal), np.array([3, 0.1, 1e-200]))
    same(xp.linalg.eigvalsh(diagonal), np.array([-1e-200, 0.1, 3]))
    same(xp.linalg.eigh(np.eye(3)).eigenvectors, np.eye(3))


def test_only_one_triangle_is_read(gpu):
    a = gaussian((7, 7), "complex128")
    for name, other in (("L", np.triu_indices(7, 1)), ("U", np.tril_indices(7, -1))):
        (spoiled := a.copy())[other] = np.nan
        got = xp.linalg.eigvalsh(spoiled, name).get()
        np.testing.assert_allclose(got, np.linalg.eigvalsh(a, name), atol=1e-14)


@pytest.mark.parametrize("n", [3, pytest.param(70, marks=long)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_does_not_converge(gpu, n, bad):
    a = gaussian((2, n, n), "float64")
    a[1, -1, 1] = bad
    for function in (xp.linalg.svd, xp.linalg.svdvals, xp.linalg.eigh, xp.linalg.eigvalsh):
        with pytest.raises(LinAlgError, match="did not converge"):
            function(a)
    assert np.isfinite(xp.linalg.qr(a).R.get()).all((1, 2)).tolist() == [True, False]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (0, 2, 2)])
def test_empty_matrices(schedule, shape):
    def results(m):
        a = m.ones(shape, "float32")
        yield from (*m.linalg.qr(a), *m.linalg.qr(a, "complete"), *m.linalg.qr(a, "raw"))
        yield from (*m.linalg.svd(a), *m.linalg.svd(a, False), m.linalg.pinv(a))
        yield from m.linalg.eigh(a) if shape[-1] == shape[-2] else ()
        yield from m.linalg.lstsq(a, m.ones(len(a), a.dtype)) if len(shape) == 2 else ()

    for number, (got, want) in enumerate(zip(list(results(xp)), results(np), strict=True)):
        same(got, want, number)


@pytest.mark.parametrize(("m", "n", "rank"), [(12, 3, 3), (12, 4, 2), (3, 7, 3)])
def test_least_squares(gpu, m, n, rank):
    a, b = gaussian((m, rank), "float64") @ gaussian((rank, n), "float64", 1), gaussian((m,), float)

    def results(linalg):
        yield from (*linalg.lstsq(a, b), linalg.pinv(a), linalg.matrix_rank(a), linalg.norm(a, 2))

    for got, want in zip(results(xp.linalg), results(np.linalg), strict=True):
        np.testing.assert_allclose(got.get(), want, atol=1e-12, strict=True)


def test_lapack_is_the_schedule_of_a_cpu():
    if not xp.get_device().capabilities.unified_memory:
        pytest.skip("the device does not share the host's memory")
    a = gaussian((2, 9, 9), "float32")
    with twin(schedule="cpu"), Counted() as spent:
        for name in ("qr", "svd", "eigh"):
            for got, want in zip(getattr(xp.linalg, name)(a), getattr(np.linalg, name)(a)):
                same(got, want)
    assert spent.host_fallbacks == 0


@pytest.mark.parametrize(("n", "dtype"), [(3, "float64"), (4, "complex64")])
def test_a_stack_of_small_systems(gpu, n, dtype):
    a = gaussian((500, n, n), dtype)
    a[::2, 0, 0] = 0
    for name in ("inv", "det"):
        got, want = getattr(xp.linalg, name)(a).get(), getattr(np.linalg, name)(a)
        np.testing.assert_allclose(got, want, rtol=4 * np.finfo(dtype).eps + 1e-9, strict=True)
    a[77, 1] = 0
    with pytest.raises(LinAlgError, match="Singular"):
        xp.linalg.inv(a)
