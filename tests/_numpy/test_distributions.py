"""What `default_rng` draws by rejection has the right distribution."""

import numpy as np
import pytest
from scipy import stats
from support import same, twin

import clarion as xp

COUNT = 100_000
CASES = {
    "gamma": (stats.gamma, [[0.2], [1], [2.5], [1e6]]),
    "chisquare": (stats.chi2, [[1], [7]]),
    "beta": (stats.beta, [[0.5, 0.5], [0.3, 4], [2, 5], [300, 1]]),
    "poisson": (stats.poisson, [[0.01], [3], [9.9], [10], [27.5], [1e4], [1e9]]),
    "binomial": (
        stats.binom,
        [[1, 0.5], [19, 0.5], [20, 0.5], [50, 0.93], [1000, 0.3], [10**9, 1e-9], [2**30, 0.25]],
    ),
}


def chance_of_fit(draws, law):
    """Pearson's test, over bins of about equal chance and narrower ones in the tails."""
    edges = np.unique(law.ppf([5e-4, 3e-3, *np.linspace(0.02, 0.98, 49), 1 - 3e-3, 1 - 5e-4]))
    edges = edges[law.sf(edges) > 1e-4]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(draws)
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(expected))
    return stats.chisquare(counts, expected).pvalue


@pytest.mark.parametrize("fp64", [True, pytest.param(False, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", CASES)
def test_the_draws_fit_their_law(name, fp64):
    law, cases = CASES[name]
    with twin(**({} if fp64 else {"fp64": False})):
        generator = xp.random.default_rng(5)
        for parameters in cases:
            draws = getattr(generator, name)(*parameters, size=COUNT).get()
            assert draws.dtype.kind == getattr(np.random, name)(*parameters, size=1).dtype.kind
            assert chance_of_fit(draws, law(*parameters)) > 1e-4, parameters


def test_the_ends_of_the_parameters():
    generator = xp.random.default_rng(0)
    same(generator.gamma([0, np.nan, np.inf]), np.array([0, np.nan, np.inf]))
    same(generator.poisson([0, 0]), np.array([0, 0]))
    same(generator.binomial([0, 9, 2**62 + 1], [0.5, 0, 1]), np.array([0, 0, 2**62 + 1]))
    # Both gamma numbers underflow here, and a huge mean still gives every last digit.
    assert abs(float(generator.beta(1e-5, 3e-5, 10_000).mean()) - 0.25) < 0.02
    assert len(np.unique(generator.poisson(1e18, 1000).get() % 16)) == 16
    for name, parameters in [
        ("gamma", [-1]),
        ("chisquare", [0]),
        ("beta", [1, 0]),
        ("poisson", [np.nan]),
        ("poisson", [1e19]),
        ("binomial", [-1, 0.5]),
        ("binomial", [1, 1.5]),
    ]:
        with pytest.raises(ValueError):
            getattr(generator, name)(*parameters)


@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
def test_normal_vectors(method):
    mean, cov = [1, -2], [[2, -0.9], [-0.9, 0.5]]
    generator = xp.random.default_rng(0)
    draws = generator.multivariate_normal(mean, cov, (2, COUNT), method=method).get()
    np.testing.assert_allclose(draws.mean((0, 1)), mean, atol=0.015)
    np.testing.assert_allclose(np.cov(draws[1].T), cov, atol=0.04)
    with pytest.raises(ValueError, match=r"(?i)positive"):
        generator.multivariate_normal(mean, [[1, 2], [2, 1]], check_valid="raise", method=method)


@pytest.mark.parametrize("name", ["gamma", "poisson"])
def test_vectors_of_draws_are_the_scalar_ones(name):
    found = []
    for schedule in ("cpu", "gpu"):
        with twin(schedule=schedule):
            found.append(getattr(xp.random.default_rng(3), name)(np.linspace(0, 60, 20_001)).get())
    np.testing.assert_array_equal(*found)
