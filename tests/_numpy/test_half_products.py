"""Large products of float16 matrices, which NVIDIA's tensor cores make."""

import numpy as np
import pytest
from support import Counted, same

import clarion as xp
from clarion._numpy.routines import half_products

pytestmark = pytest.mark.any_schedule


@pytest.fixture(autouse=True)
def tensor_cores(monkeypatch):
    if not xp.zeros(0).device.capabilities.half_mma:
        pytest.skip("the device has no tensor cores")
    monkeypatch.setattr(half_products, "_LEAST_MULTIPLICATIONS", 1)


def whole(shape, seed):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype("float16")


def exact(a, b):
    return (a.astype("float32") @ b.astype("float32")).astype("float16")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((32, 32), (32, 32)),
        ((129, 33), (33, 257)),
        ((2100, 200), (200, 136)),
        ((3, 70, 1000), (3, 1000, 40)),
        ((9, 40, 64), (64, 48)),
        ((1, 40, 35), (5, 35, 48)),
        ((2, 1, 50, 72), (3, 72, 35)),
    ],
)
def test_shapes_and_layouts(left, right):
    a, b = whole(left, 0), whole(right, 1)
    same(xp.asarray(a) @ xp.asarray(b), exact(a, b))
    same(xp.asarray(b).mT @ xp.asarray(a).mT, exact(b.mT, a.mT))
    unaligned = xp.asarray(np.append(np.float16(np.nan), a))[1:].reshape(left)
    same(unaligned @ xp.asarray(b), exact(a, b))


def test_it_is_one_launch():
    xp.compute(a := xp.asarray(whole((256, 256), 0)))
    with Counted() as spent:
        xp.compute(a @ a)
    assert spent.kernels_launched == 1


def test_special_values_stay_in_their_rows_and_columns():
    a, b = whole((130, 40), 0), whole((40, 136), 1)
    a[129, 39], b[39, 135], a[5], b[:, 7] = np.inf, np.nan, 2.0**-24, 60_000
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal((xp.asarray(a) @ xp.asarray(b)).get(), exact(a, b))


def test_the_longest_sums_are_within_a_rounding():
    a = np.random.default_rng(0).random((64, half_products._MOST_TERMS)).astype("float16")
    got, want = (xp.asarray(a) @ xp.asarray(a).T).get(), a.astype(float) @ a.astype(float).T
    assert (abs(got - want) <= np.spacing(got)).all()
