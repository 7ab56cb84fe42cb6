"""Elementwise functions, reductions and running totals compute in the dtype that NumPy does."""

import numpy as np
import pytest
from support import agree, close, quiet, same, twin

import clarion as xp

pytestmark = pytest.mark.usefixtures("schedule")


def test_running_totals_accumulate_in_a_wider_out():
    def program(m, x, large, n):
        yield from (x.cumsum(out=m.zeros(3)), m.nancumsum(x, out=m.zeros(3)))
        yield from (m.cumprod(large, out=m.zeros(3)), m.add.accumulate(n, out=m.zeros(3)))

    agree(program, np.float32([2**24, 1, 1]), np.float32([2.0**100] * 3), np.full(3, 2**62))


def test_means_and_variances_accumulate_in_a_wider_out():
    def program(m, x, large, n):
        yield m.nanmean(x, out=m.zeros(()))
        yield from (f(large, out=m.zeros(())) for f in (m.var, m.std, m.nanvar, m.nanstd))
        yield n.mean(dtype="int8", out=m.zeros(()))

    large = np.float32([2.0**63, -(2.0**63)] * 4)
    agree(program, np.float32([2**24, 1, np.nan]), large, np.int8([1, 2]))


def test_initial_joins_before_the_result_is_narrowed():
    def program(m, n, halves):
        yield n.max(initial=300.5, out=m.zeros(()))
        yield from (halves.sum(initial=-60000), halves.prod(initial=2**-14))

    agree(program, np.uint8([1, 200]), np.float16([16384, 49152]))


def test_a_sum_of_one_negative_zero_is_positive():
    agree(lambda m, x: [x.sum(), x.mean(), x.sum(()), x.cumsum()], np.array([-0.0]))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.long_cases(dtype=["complex128"])
def test_products_do_not_overflow_on_the_way(dtype):
    def program(m, counting, swinging):
        for x in (counting, swinging):
            # Adding zero drops the signs of zeros, which depend on the order of the factors.
            yield from (x.prod() + 0, x.cumprod() + 0)
        yield swinging.reshape(-1, 3).prod(0) + 0

    large = 2.0 ** (np.finfo(dtype).maxexp - 2)
    turn = 1j if dtype == "complex128" else -1
    swinging = np.tile([large * turn, 1 / large], 3 << 15).astype(dtype)
    agree(program, np.arange(len(swinging), dtype=dtype), swinging)


def test_products_reach_the_ends_of_the_range():
    tiny, large = np.finfo("float32").smallest_subnormal, np.finfo("float32").max
    rows = [[tiny, 2.0**100, 2.0**49], [large, 1, -1], [large, 2, 2], [2.0**-100, 2.0**-49, 1]]
    rows += [[tiny, 0.25, -1], [np.inf, 0, 1], [np.inf, -2, 1], [np.nan, 1, 2], [-0.0, 3, 5]]
    x = np.ones((len(rows), 900), "float32")
    x[:, [0, 450, 899]] = rows
    agree(lambda m, x: [x.prod(1), x.cumprod(1), x[:2].prod(1, initial=2)], x)


def test_a_long_product_is_accurate():
    factors = np.exp(np.random.default_rng(0).normal(0, 0.01, (2, 50_000)).T @ [1, 1j])
    for x in (factors.astype("complex64"), abs(factors)):
        close(xp.prod(x), x.astype(np.result_type(x, "g")).prod().astype(x.dtype), 2000)


def test_clip_promotes_its_three_operands_together():
    def program(m, halves, wide, n):
        return [m.clip(halves, 0.1, wide), m.clip(n, 300, 400.5), m.clip(halves, 1e5, wide * 1e6)]

    agree(program, np.float16([0, 0.5]), np.array([1.0, 2.0]), np.uint8([1, 200]))


def test_round_stores_each_step_in_out():
    def program(m, x):
        yield from (m.round(x, 1, out=m.zeros(3)), x.round(1, out=m.zeros(3)))
        yield from (m.round(x, 2, out=m.zeros(3, "float16")), m.round(x.astype(float) * 1e-25, 26))

    agree(program, np.float32([1.25, 0.35, 0.475]))


def test_angles_are_converted_by_numpys_ratio():
    def program(m, *xs):
        return [convert(x) for x in xs for convert in (m.rad2deg, m.deg2rad)]

    agree(program, *(np.arange(1200, dtype=dtype) for dtype in ("float16", "float32", "float64")))


def test_roots_and_powers_of_two_at_the_ends_of_the_range():
    for dtype in ("float16", "float64"):
        info = np.finfo(dtype)
        x = np.array([info.smallest_subnormal, info.tiny, -27, 0.3, info.max], dtype)
        close(xp.cbrt(x), np.cbrt(x.astype("g")).astype(dtype), 2)
    agree(lambda m, n: [m.exp2(n)], np.arange(-1080, 1030))


def test_small_powers_are_exact_whatever_the_types():
    def program(m, n, b):
        # Before 2.3, NumPy's own powers of these types are not exact.
        yield from (m.sqrt(n), 1 / n) if m is np else (n**0.5, m.power(n, -1.0))
        yield from (n**2.0, n ** np.float64(2), b**2, m.power(b, 2))

    agree(program, np.arange(1, 3000), np.array([True, False]))


def test_only_the_operator_takes_roots_and_reciprocals_by_their_own_functions():
    def program(m, halves, z):
        return [halves**0.5, m.power(halves, 0.5), z**-1, m.power(z, -1)]

    agree(program, np.float16([-np.inf, -0.0, 4]), np.array([complex(1, np.inf), 2]))


def test_a_negative_exponent_counts_only_where_it_is_used():
    def program(m, n):
        return [m.power(n, n, where=n > 0, out=m.zeros(3, int)), n[:0] ** -1]

    agree(program, np.array([-1, 2, 3]))


def test_a_negative_exponent_leaves_its_target_unchanged():
    x = xp.asarray([2, 3])
    with pytest.raises(ValueError, match="negative"):
        x **= xp.asarray([2, -1])
        xp.synchronize()
    same(x, [2, 3])


def test_python_integers_that_do_not_fit():
    def program(m, x):
        yield from (m.less(x, 300, dtype=bool), m.negative(2**63))
        if np.lib.NumpyVersion(np.__version__) < "2.5.0":
            yield m.where(x > 1, x, -1)

    agree(program, np.uint8([1, 200]))


def test_at_takes_numbers_that_do_not_fit(monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    x = xp.asarray(np.uint8([1, 200]))
    xp.add.at(x, [0, 0], -1)
    same(x, [255, 200])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_with_one_extreme_part(dtype):
    def program(m, far, z, w):
        return [m.sinh(far), m.cosh(far), m.exp(far), m.power(z, w), m.fmax(z, z[::-1])]

    info = np.finfo(dtype)
    tiny, beyond = float(info.smallest_subnormal), 2.02 * np.log(float(info.max))
    far = np.array([complex(x, tiny) for x in (np.inf, -np.inf, 2049, beyond, 50)], dtype)
    z = np.array([complex(np.inf, np.nan), complex(3, -np.inf), complex(np.nan, 1)], dtype)
    agree(program, far, z, np.array([2.5, complex(2, np.nan), 2], dtype), ulps=16)


REFUSED = [
    "x.sum([0])",
    "x.sum(False)",
    "x.argmax(False)",
    "x.cumsum(False)",
    "x[0].mean(0)",
    "x.argmax(out=m.zeros(()))",
    "x.std(out=m.zeros((), int))",
    "x[None].std(1, dtype=int)",
    "m.nanmean(x, dtype=int)",
    "m.nanvar(x, out=m.zeros((), int))",
    "m.round(x, out=m.zeros(2, int))",
    "m.clip(x > 0, None, None)",
    "m.nan_to_num(x, nan=1j)",
    "x < 10**400",
    "x.astype(int).sum(initial=np.float64('nan'))",
]


@pytest.mark.parametrize("call", REFUSED)
def test_what_numpy_refuses(call):
    with quiet(), pytest.raises((TypeError, ValueError, OverflowError)) as refusal:
        eval(call, {"m": np, "np": np, "x": np.array([1.0, 2.0])})
    kind = TypeError if isinstance(refusal.value, TypeError) else refusal.type
    with pytest.raises(kind):
        eval(call, {"m": xp, "np": np, "x": xp.asarray([1.0, 2.0])})


def test_products_without_float64(schedule):
    with twin(schedule=schedule, fp64=False):
        x = np.arange(5000, dtype="float32")
        agree(lambda m, x: [x.prod(), x.cumprod(), abs((x * 1j).prod()), m.nanmean(x)], x)


def test_clip_heeds_a_complex_bounds_real_part_before_its_nan(schedule):
    x = np.array([3 + 1j, 1 + 1j, 0j, complex(2, np.nan), 9j])
    bound = np.full(5, complex(1, np.nan))
    agree(lambda m, x, y: [m.clip(x, y, 5), m.clip(x, -5, y), x.clip(y[0], 2.5)], x, bound)
