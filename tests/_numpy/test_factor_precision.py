"""Factors and transforms have NumPy's precision and range, and its way with NaN."""

import numpy as np
import pytest
from support import close, same, twin

import clarion as xp

nan, inf = np.nan, np.inf


def hilbert(order, dtype="float32"):
    return (1 / (np.arange(order)[:, None] + np.arange(order) + 1)).astype(dtype)


def near(got, want, ulps):
    """In units in the last place of the largest element."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert np.isfinite(want).all()
    size = max(abs(want.real).max(), abs(want.imag).max())
    np.testing.assert_allclose(got.get(), want, rtol=0, atol=ulps * np.finfo(want.dtype).eps * size)


def factored(m, a):
    yield from (m.linalg.solve(a, m.ones(len(a), a.dtype)), m.linalg.inv(a), m.linalg.det(a))
    yield from (*m.linalg.slogdet(a), m.linalg.cholesky(a), m.linalg.matrix_power(a, -1))


def ill_conditioned(dtype):
    turns = np.exp(1j * np.arange(6))
    return (
        hilbert(6, float) * (np.outer(turns, turns.conj()) if dtype == "complex64" else 1)
    ).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=pytest.mark.long)])
def test_single_precision_is_factored_in_double(schedule, dtype):
    a = ill_conditioned(dtype)
    for got, want in zip(list(factored(xp, xp.asarray(a))), factored(np, a), strict=True):
        near(got, want, 1)


@pytest.mark.any_schedule
@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=pytest.mark.long)])
@pytest.mark.gpu_schedule
def test_solutions_are_refined_without_float64(dtype):
    stack = np.stack([2 * np.eye(6, dtype=dtype), ill_conditioned(dtype), np.eye(6, dtype=dtype)])
    stack[2, 0, 0] = 2.0**-20
    given = np.array([[1, 0]] * 6, dtype)
    with twin(schedule="gpu", fp64=False):
        for got, want in zip(xp.linalg.solve(stack, given), np.linalg.solve(stack, given)):
            near(got, want, 8)
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            xp.linalg.solve(stack * 0, given)


def test_nan_in_a_stack_is_no_error(schedule):
    stack = np.array([[[4, 2], [2, 5]]] * 4, "float32")
    stack[1, 0, 0] = stack[2, 1, 0] = stack[3, 0, 1] = nan
    lower = [[[2, 0], [1, 2]], [[nan, 0], [nan, nan]], [[2, 0], [nan, nan]], [[2, 0], [1, 2]]]
    same(xp.linalg.cholesky(stack), np.float32(lower))
    same(xp.linalg.inv(stack[::3]), np.linalg.inv(stack[::3]))
    assert xp.isnan(xp.linalg.inv(stack[1:3])).any((1, 2)).all()
    stack[0, 1, 1] = -1
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        xp.linalg.cholesky(stack)


@pytest.mark.any_schedule
def test_nan_is_a_better_pivot_than_zero():
    """LAPACK's choice between them depends on its build."""
    with twin(schedule="gpu"):
        same(xp.linalg.solve([[0, 1], [nan, 1]], [1, 2]), np.array([nan, 1]))


def test_factors_reach_the_ends_of_the_range(schedule):
    tiny = np.ldexp([[4, 2], [2, 5]], -1060)
    same(xp.linalg.cholesky(tiny), np.linalg.cholesky(tiny))
    # A product of the pivots from the left would pass through the subnormal numbers.
    for pivots in ([1.1e-160, 1.1e-160, 1e160, 1e160], [1e200, 1e200, 1e-200, -1e-200]):
        near(xp.linalg.det(np.diag(pivots)), np.linalg.det(np.diag(pivots)), 2000)
    same(xp.linalg.det(np.diag([-1e-200, 1e-200])), np.float64(-0.0))
    same(xp.linalg.det([[0, 1], [0, nan]]), np.float64(0))
    same(xp.linalg.slogdet([[0, 1], [0, inf]]).logabsdet, np.float64(-inf))


@pytest.mark.long
def test_complex_pivots_may_be_huge_or_infinite(schedule):
    for pivot in (1e308 + 7e307j, complex(inf, 0)):
        a, b = np.array([[pivot, 0], [1, 1]]), np.array([1e308, 1])
        close(xp.linalg.solve(a, b), np.linalg.solve(a, b), 16)


@pytest.mark.parametrize("length", [4, 34])
def test_ignored_imaginary_parts_do_not_leak(schedule, length):
    half = np.array([complex(1, nan), 2, *[3] * (length // 2 - 2), complex(4, inf)], "complex64")
    for name in ("irfft", "hfft"):
        near(getattr(xp.fft, name)(half), getattr(np.fft, name)(half), 16)
    ends = xp.fft.rfft(np.sqrt(np.arange(length, dtype="float32")))[:: length // 2]
    same(ends.imag, np.zeros(2, "float32"))


def test_a_padded_half_has_no_ignored_end(schedule):
    half = np.array([complex(1, nan), 2, 3j], "complex64")
    near(xp.fft.irfft(half, 34), np.fft.irfft(half, 34), 16)


@pytest.mark.parametrize("length", [3, 17, 128])
def test_transforms_reach_the_ends_of_the_range(schedule, length):
    flat, impulse = np.ones(length, "float32"), np.eye(length, dtype="float32")[0]
    for size in np.float32([3e38, 1e-35]):
        near(xp.fft.ifft(flat * size), (impulse * size).astype("complex64"), 16)
        near(xp.fft.fft(impulse * size), (flat * size).astype("complex64"), 16)


def test_float16_is_scaled_as_numpy_scales_it(schedule):
    near(xp.fft.ifft(np.ones(3, "float16")), np.fft.ifft(np.ones(3, "float16")), 4)


@pytest.mark.long
@pytest.mark.any_schedule
@pytest.mark.parametrize("group_size", [32, 64, 128])
def test_small_groups(group_size):
    a = np.random.default_rng(0).normal(size=(150, 150))
    positive, signal = a @ a.T + 150 * np.eye(150), a.ravel()[: 3 << 12].astype("complex64")
    with twin(schedule="gpu", max_group_size=group_size):
        for got, want in zip(
            factored(xp, xp.asarray(positive / 300)), factored(np, positive / 300)
        ):
            near(got, want, 1000)
        near(xp.fft.ifft(signal), np.fft.ifft(signal), 16)
