import numpy as np
import pytest
from support import DTYPES, agree, close, quiet, same, whole_numbers

import clarion as xp

EXACT = ["sum", "min", "max", "any", "all", "argmin", "argmax", "count_nonzero"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.long_cases(dtype=["int16", "int32", "uint16", "uint32", "complex128"])
def test_every_reduction_of_every_dtype(dtype):
    x = whole_numbers((7, 45), dtype, below=4)
    factors = np.where(whole_numbers(x.shape, "uint8", 1, below=8), 1, x).astype(dtype)

    def exact(m, x, factors):
        for axis in (0, 1):
            yield from (getattr(m, name)(x, axis=axis) for name in EXACT)
            # Adding zero drops the sign of a zero, which depends on the order of the factors.
            yield m.prod(factors, axis=axis) + 0

    agree(exact, x, factors)
    agree(lambda m, x: [x.mean(axis=1), x.var(axis=1), x.std(axis=1, ddof=1)], x, ulps=8)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 1), (0, 2), (2, 1), ()])
@pytest.mark.long_cases(axis=[1, (0, 1), (2, 1), ()])
def test_any_axes_of_any_view(axis, schedule):
    def program(m, x):
        for view in (x, x.transpose(2, 0, 1)[::-1, 1:, ::2]):
            yield from (view.sum(axis), view.max(axis, keepdims=True))
            if not isinstance(axis, tuple):
                yield view.argmin(axis)

    agree(program, whole_numbers((6, 19, 35), "int32", below=50))


def test_nan_wins_and_ties_go_to_the_first(schedule):
    x = whole_numbers((40, 3000), below=3)
    x[[3, 3, 17, 39], [2999, 70, 70, 0]] = np.nan
    x[5], x[6] = -np.inf, np.inf

    def program(m, x):
        for axis in (None, 0, 1):
            yield from (x.min(axis), x.max(axis), x.argmin(axis), x.argmax(axis))

    agree(program, x)


def test_nan_in_small_arrays():
    x = xp.asarray([4.0, np.nan, 9.0])
    same(xp.max(x), np.nan)
    same(xp.argmax(x), 1)
    same(xp.minimum(x, 5.0), [4.0, np.nan, 5.0])
    same(xp.sign(x), [1.0, np.nan, 1.0])


def test_sums_keep_infinities_and_overflow(schedule):
    x = np.ones((4, 70_000), "float32")
    x[0, 5], x[1, 9], x[2, [3, 60_000]], x[3] = np.inf, -np.inf, (np.inf, -np.inf), 3e38
    rows, columns = xp.asarray(x), xp.asarray(x.T.copy())
    for total in (rows.sum(axis=1), columns.sum(axis=0)):
        same(total, [np.inf, -np.inf, np.nan, np.inf])


def test_a_float32_sum_does_not_stall(schedule):
    same(xp.sum(xp.asarray(np.ones(3 * 2**23, "float32"))), 25165824.0)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1 << 22,), 0), ((1 << 20, 3), 0), ((3, 1 << 20), 1), ((1 << 15, 70), 0)]
)
def test_sums_are_accurate_and_repeatable(shape, axis, schedule):
    host = np.random.default_rng(0).random(shape, "float32") + np.float32(0.1)
    x = xp.asarray(host)
    first = x.sum(axis).get()
    close(first, host.sum(axis, "float64").astype("float32"), 4)
    same(x.sum(axis), first)


def test_variance_does_not_cancel():
    host = (1e4 + np.random.default_rng(0).random(10_000)).astype("float32")
    np.testing.assert_allclose(xp.var(xp.asarray(host)), host.var(dtype="float64"), rtol=1e-4)


def test_float16_accumulates_in_float32():
    x = xp.asarray(np.ones(60_000, "float16"))
    same(x.sum(), np.float16(60_000))
    same((x * 100).mean(), np.float16(100))


def test_dtype_out_and_correction():
    def program(m, x):
        yield from (x.sum(dtype="int8"), x.prod(axis=0, dtype="float64") + 0, x.sum(dtype=bool))
        yield from (m.mean(x, dtype="float32"), m.var(x[0], correction=1), x[0, 0].sum())
        out = m.zeros(4)
        assert x.sum(axis=0, out=out) is out
        yield out

    agree(program, whole_numbers((2, 4), "int8", below=100))


def test_a_wider_out_widens_the_accumulator():
    def program(m, halves, large):
        yield halves.sum(0, out=m.zeros(2, "float32"))
        yield from (large.sum(out=m.zeros(())), large.prod(out=m.zeros(())))

    agree(program, np.full((3, 2), 60000, "float16"), np.full(4, 2**62))


def test_positions_are_in_c_order():
    assert xp.zeros((2, 3, 4)).T.argmax(0).strides == np.zeros((2, 3, 4)).T.argmax(0).strides


def test_reductions_used_by_later_operations(schedule):
    def program(m, x):
        centred = x - x.max(axis=1, keepdims=True)
        yield from (centred * centred.sum(axis=1, keepdims=True), x - x.min(axis=0), x * x.sum())
        yield from (x.sum(axis=0).max(), x.sum(axis=1) + x.sum(axis=0))
        x -= x.sum(axis=1)[:, None]
        yield x
        x[0] = x.sum(axis=0)
        yield x

    agree(program, whole_numbers((67, 67), "int64"))


def test_empty_arrays():
    empty = xp.zeros((0, 4))
    same(xp.sum(empty), 0.0)
    same(xp.prod(empty, axis=0), [1.0] * 4)
    same(empty.all(), True)
    same(empty.any(axis=0), [False] * 4)
    assert xp.argmax(empty, axis=1).get().shape == (0,)
    assert (empty * 2).get().shape == (0, 4)
    for function in (xp.max, xp.min, xp.argmax, xp.argmin):
        with pytest.raises(ValueError, match=r"zero-size.*\(0, 4\)"):
            function(empty, axis=0)
    with pytest.warns(RuntimeWarning, match="empty"):
        same(empty.mean(), np.nan)
    with quiet():
        same(xp.ones(1).var(ddof=1), np.nan)
