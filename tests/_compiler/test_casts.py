import numpy as np
import pytest
from support import DTYPES, INTEGERS, REALS, agree, edge_values, quiet, same

import clarion as xp


def portable(values, target):
    """Without the floats that have no value in an integer dtype."""
    if values.dtype.kind not in "fc" or target not in INTEGERS:
        return values
    real, info = values.real.astype("g"), np.iinfo(target)
    return np.where((real >= info.min) & (real < info.max), values, 0)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", DTYPES)
def test_every_cast(source):
    inputs = [portable(edge_values(source), target) for target in DTYPES]
    agree(lambda m, *xs: [x.astype(target) for x, target in zip(xs, DTYPES)], *inputs)


def test_every_float16_survives_a_round_trip(schedule):
    every = np.arange(1 << 16, dtype="uint16").view("float16")
    agree(lambda m, x: [x.astype("float32"), x.astype("float64").astype("float16"), -x], every)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_rounding_to_float16_is_to_nearest_even_and_happens_once(source):
    halves = np.arange(0x7C00, dtype="uint16").view("float16").astype(source)
    ties = (halves[:-1] + halves[1:]) / 2
    near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [65520]])
    agree(lambda m, x: [x.astype("float16")], near.astype(source))


def test_64_bit_integers_round_to_float32_once():
    x = np.array([2**60 + 2**36 + 1, 2**60 + 2**36, 2**62 + 2**38 + 1, 2**24 + 1])
    agree(lambda m, x, u: [x.astype("f4"), (-x).astype("f4"), u.astype("f4")], x, x.astype("u8"))


@pytest.mark.parametrize("source", REALS)
def test_nan_becomes_zero_and_infinities_saturate(source):
    x = xp.asarray(np.array([np.nan, np.inf, -np.inf], source))
    same(x.astype("int32"), [0, 2**31 - 1, -(2**31)])
    same(x.astype("int64"), [0, 2**63 - 1, -(2**63)])


def test_truncation_truth_and_wrapping():
    same(xp.asarray([-3.9, 3.9]).astype(xp.int32), [-3, 3])
    same(xp.asarray([0.25, np.nan, -0.0, 256.0]).astype(bool), [True, True, False, True])
    same(xp.asarray([258, -2]).astype(xp.uint8), [2, 254])


def test_losing_the_imaginary_part_warns():
    z = xp.asarray([1 + 2j])
    with pytest.warns(np.exceptions.ComplexWarning):
        same(z.astype(float), [1.0])
    with quiet(), pytest.raises(TypeError, match=r"complex128.*float64"):
        z.astype(float, casting="safe")


def test_astype_copies_unless_told_that_it_need_not():
    x = xp.arange(3)
    assert x.astype(x.dtype, copy=False) is x
    assert xp.astype(x, x.dtype, copy=False) is x
    copied = x.astype(x.dtype)
    x += 1
    same(copied, [0, 1, 2])


def test_questions_about_dtypes_take_arrays():
    x, n = xp.ones(2, "float32"), xp.ones(2, "int16")
    assert xp.result_type(x, n, 1.0) == np.float32
    assert xp.can_cast(n, xp.float32)
    assert not xp.can_cast(x, xp.int64)
    assert (xp.finfo(x).bits, xp.iinfo(n).max) == (32, 32767)
