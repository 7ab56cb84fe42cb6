"""Products, quantiles, histograms and other numerics compute in NumPy's dtypes."""

import numpy as np
import pytest
from support import agree, close, same

import clarion as xp

nan, inf = np.nan, np.inf


def test_einsum_computes_in_the_dtype_of_out(schedule):
    def program(m, a):
        yield m.einsum("ij,ij->i", a, a, out=m.zeros(1))
        yield m.einsum("ij->i", a, out=m.zeros(3, "int16"))
        yield m.einsum("ij,k->i", a, m.ones(2))
        yield m.einsum("ij,j->i", a, m.ones(1))

    agree(program, np.uint8([[200, 200]]))


def test_einsum_sums_an_ellipsis_when_it_optimizes(schedule):
    def program(m, a):
        yield m.einsum("...i,...i->", a, a, optimize=True)
        yield m.einsum("...i,i...,i->i", a, a.T, a[0], optimize="greedy")

    agree(program, np.arange(6.0).reshape(2, 3))


def test_products_do_not_overflow_float16_on_the_way(schedule):
    def program(m, a, b):
        yield from (m.einsum("i,i,i", a, a, b), m.einsum("i,j->", a[:0], a * inf))
        yield m.convolve(m.asarray([100, -100], "int8"), a[:1].repeat(2) * 4, "valid")
        yield m.linalg.norm(m.full(4096, 2**-13, "float16"))

    agree(program, np.float16([256, 0]), np.float16([2**-6, 1]))


def test_a_chain_of_matrices_is_promoted_pair_by_pair(schedule):
    def program(m, a, b):
        yield m.linalg.multi_dot([a[0], a, b])
        yield m.linalg.matrix_norm(b, ord=None)

    agree(program, np.full((2, 2), 200, "uint8"), np.ones((2, 8)))


def test_quantiles_are_placed_in_the_dtype_of_q(schedule):
    shares = np.float32([0.1, 0.3, 0.7, 0.9])
    same(xp.quantile(xp.arange(11.0), shares, method="lower"), np.float64([1, 3, 7, 9]))

    def program(m, a):
        for method in ("linear", "higher", "midpoint", "nearest"):
            yield m.quantile(a, shares, method=method)
        yield m.quantile(m.where(a == 6, inf, a)[:7], [5 / 6, 1])
        yield m.quantile(m.asarray([0.001, 1000], "float16"), [0.3])

    agree(program, np.arange(11.0))


def test_middles_and_ranges_do_not_overflow(schedule):
    # NumPy's own difference of these neighbours overflows.
    same(xp.quantile(np.int8([-128, 127]), 0.5), np.float64(-0.5))
    same(xp.quantile(np.float16([-6e4, 6e4]), np.float64([0.5])), np.zeros(1))

    def program(m, halves, small):
        yield from (m.nanmedian(halves), m.ptp(small, out=m.zeros((), "int64")))

    agree(program, np.float16([6e4, nan, 5e4]), np.int8([-100, 100]))


def test_histograms_take_their_dtypes_from_range_and_weights(schedule):
    def program(m, a, large):
        yield from m.histogram(a, 3, (np.float64(0.1), np.float64(0.7)))
        yield from m.histogram(a.astype(float), 2, (np.float32(0.1), 0.7))
        yield m.histogram(m.zeros(3000), 1, weights=m.ones(3000, "float16"))[0]
        yield m.histogram(a[:3] * 0, 1, weights=m.asarray([2**24, 1, 1], "float32"))[0]
        yield m.histogram(large, 2, (0, 2**60))[0]

    agree(program, np.float32([0.1, 0.3, 0.5, 0.7]), np.array([5, 2**60, 2**60 + 1]))


def test_interpolation_and_gradients_beside_infinity(schedule):
    def program(m, a):
        yield m.interp([1.5, nan], [1, 2], m.asarray([complex(inf, 1), 3]))
        yield m.interp([nan, 1], [1], [2])
        yield m.gradient(a, m.arange(4) * 2)

    agree(program, np.array([1, nan, 4, 8]))


def test_correlations_of_a_column_and_a_row():
    column, row = np.float32([[1], [2], [4]]), np.int8([[3, 1, 0]])
    close(xp.cov(column, row, rowvar=False), np.cov(column, row, rowvar=False), 4)
    same(xp.cov(np.ones((0, 3))), np.zeros((0, 0)))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda m: m.einsum("i,i", m.ones(2), m.ones(2), out=m.zeros((), "float32"))),
        (ValueError, lambda m: m.einsum("...i->", m.ones((2, 3)))),
        (ValueError, lambda m: m.dot(m.eye(2), m.eye(2), out=m.zeros((2, 2), order="F"))),
        (np.linalg.LinAlgError, lambda m: m.linalg.multi_dot([m.eye(2), m.ones(2), m.eye(2)])),
        (np.linalg.LinAlgError, lambda m: m.linalg.solve(m.ones((2, 3), "float16"), m.ones(2))),
        (ValueError, lambda m: m.fft.fftfreq(4.0)),
        (TypeError, lambda m: m.quantile(m.ones(2, bool), 0.5)),
        (TypeError, lambda m: m.quantile(m.ones(2), 0.5, out=m.zeros((), int))),
        (ValueError, lambda m: m.histogram(m.asarray([1, 1 + 2**-23], "float32"), 10)),
        (TypeError, lambda m: m.bincount(m.ones(0))),
        (TypeError, lambda m: m.average(m.ones((2, 3)), weights=m.ones(3))),
        (ValueError, lambda m: m.cov(m.ones((2, 3)), ddof=0.5)),
        (TypeError, lambda m: m.gradient(m.ones(3, bool))),
        (TypeError, lambda m: m.interp(m.ones(1), [1, 2], [2, 3], left=1j)),
        (ValueError, lambda m: m.correlate(m.ones(2), 1)),
    ],
)
def test_what_numpy_refuses_is_refused(error, call):
    for module in (np, xp):
        with pytest.raises(error):
            call(module)
