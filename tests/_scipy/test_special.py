"""Special functions beside SciPy's, in units of the last place."""

import numpy as np
import pytest
import scipy.special
from oracle import generators, near, pick, values
from support import Counted, quiet

import clarion as xp
from clarion.scipy import special

pytestmark = pytest.mark.any_schedule

EDGES = [-np.inf, -2, -1, -0.0, 0, 0.5, 1, 2, np.inf, np.nan]


def chances(dtype):
    tails = np.geomspace(np.finfo(dtype).tiny, 0.5, 400, dtype=dtype)
    return np.concatenate([tails, 1 - tails, np.linspace(0, 1, 400, dtype=dtype)])


def reals(limit):
    def points(dtype):
        sizes = np.concatenate(
            [np.geomspace(1e-20, limit, 300), np.linspace(0.01, min(limit, 40), 700)]
        )
        return np.concatenate([sizes, -sizes]).astype(dtype)

    return points


# Its points, and the size that an error is measured against where the result is smaller.
CASES = {
    "erf": (reals(30), 0), "erfc": (reals(5), 0), "ndtr": (reals(5), 0), "expit": (reals(80), 0),
    "erfinv": (chances, 0), "ndtri": (chances, 0), "logit": (chances, 0),
    "gamma": (reals(29.9), 0), "gammaln": (reals(1e30), 1), "digamma": (reals(1e30), 1),
    "j0": (reals(30), 1), "j1": (reals(30), 1), "i0": (reals(80), 0), "i1": (reals(80), 0),
}  # fmt: skip


@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", CASES)
def test_values(name, dtype):
    points, floor = CASES[name]
    x = np.append(points(dtype), EDGES).astype(dtype)
    got, theirs = getattr(special, name)(xp.asarray(x)).get(), getattr(scipy.special, name)
    with quiet():
        want, eps = theirs(x.astype(float)).astype(dtype), np.finfo(dtype).eps
        if name == "digamma":
            # SciPy's own reflection loses digits just above a negative integer.
            wide = x.astype(float)
            reflected = theirs(1 - wide) - np.pi / np.tan(np.pi * (wide - np.rint(wide)))
            want = np.where((x < 0) & np.isfinite(want), reflected, want)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, want, 24 * eps, 24 * eps * floor)


def test_near_a_zero_and_far_out():
    x = 1.4616321449683623 + np.array([-1e-9, 1e-12, 1e-5])
    np.testing.assert_allclose(special.digamma(x).get(), scipy.special.digamma(x), 1e-13)
    x = np.array([1e3, 1e6 + 0.5])
    np.testing.assert_allclose(special.j1(x).get(), scipy.special.jv(1, x), 1e-12)
    x = np.array([5e-324, 1e-310])
    np.testing.assert_allclose(special.ndtri(x).get(), scipy.special.ndtri(x), 1e-14)


def test_dtypes_scalars_and_out():
    near(special.expit(xp.arange(3)), scipy.special.expit(np.arange(3)), 2)
    x, y = np.meshgrid(*[np.array(EDGES, "float32")] * 2)
    with quiet():
        near(special.xlogy(x, y), scipy.special.xlogy(x, y), 4)
        near(special.xlogy(2.0, y), scipy.special.xlogy(2.0, y), 4)
    for name in ("erf", "logit", "ndtri"):
        for dtype in ("int8", "int32", "float16"):
            wanted = getattr(scipy.special, name)(small := np.ones(1, dtype)).dtype
            assert getattr(special, name)(small).dtype == wanted, (name, dtype)
    pair = np.ones(2, "int8"), np.ones(2, "uint16")
    assert special.xlogy(*pair).dtype == scipy.special.xlogy(*pair).dtype
    assert special.logsumexp(np.ones(2, "float16")).dtype == "float16"
    assert special.expit(0) == 0.5
    assert special.expit(0, out := xp.zeros(2)) is out and out.tolist() == [0.5, 0.5]


def test_they_fuse(fused):
    x = xp.asarray(host := np.linspace(-3, 3, 50))
    with Counted() as spent:
        y = x * special.ndtr(x) + special.expit(x)
    assert spent.kernels_launched == 1
    near(y, host * scipy.special.ndtr(host) + scipy.special.expit(host), 4)


def test_sums_of_exponentials():
    for rng in generators("logsumexp"):
        a = values(rng, (4, 5), pick(rng, "float32", "float64")) * pick(rng, 1, 1000)
        axis = pick(rng, None, 0, -1, (0, 1))
        near(special.softmax(a, axis), scipy.special.softmax(a, axis), 8)
        a[0], a[1, 0] = -np.inf, pick(rng, 0, np.inf, np.nan)
        b = pick(rng, None, (rng.integers(0, 3, a.shape) + ~np.isfinite(a)).astype(a.dtype))
        options = {"axis": axis, "b": b, "keepdims": rng.random() < 0.5}
        with quiet():
            near(special.logsumexp(a, **options), scipy.special.logsumexp(a, **options), 8)
    assert special.logsumexp([0, -40.0]) == pytest.approx(np.exp(-40), 1e-14, 0)
    size, sign = special.logsumexp([1.0, 2.0], b=[1, -1], return_sign=True)
    assert (size, sign) == (pytest.approx(np.log(np.e**2 - np.e), 1e-14), -1)
