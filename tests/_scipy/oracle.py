"""SciPy as the oracle, for seeded random calls."""

import os
import platform

import numpy as np
from support import quiet

import clarion as xp

DRAWS = int(os.environ.get("DIFFERENTIAL_DRAWS", 8))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 0))
# Elsewhere SciPy's compiler fuses products into sums, so its last bits, and its ties, are others.
ROUNDS_EACH_PRODUCT = platform.machine() in ("x86_64", "AMD64")


def generators(name):
    return [np.random.default_rng([SEED, draw, *name.encode()]) for draw in range(DRAWS)]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def values(rng, shape, dtype):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return rng.random(shape) < 0.6
    if kind in "iu":
        return rng.integers(0 if kind == "u" else -100, 100, shape).astype(dtype)
    found = rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind == "c" else 0)
    return found.astype(dtype)


def strided(rng, host):
    """The same values on the device, often with gaps, reversed or in Fortran's order."""
    how = rng.integers(4)
    if how == 0:
        return xp.asarray(np.repeat(host, 2, axis=-1))[..., ::2]
    if how == 1:
        return xp.asarray(host[::-1].copy())[::-1]
    return xp.asarray(np.array(host, order="F" if how == 2 else "C"))


def near(got, want, roundings=0, label=""):
    """Equal, or within so many roundings of the largest value."""
    assert isinstance(got, xp.Array), label
    got, want = got.get(), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), label
    if want.dtype.kind in "fc" and roundings:
        largest = abs(want[np.isfinite(want)]).max(initial=1)
        bound = roundings * np.finfo(want.dtype).eps * largest
        np.testing.assert_allclose(got, want, 0, bound, err_msg=str(label))
    else:
        np.testing.assert_array_equal(got, want, err_msg=str(label))


def compare(ours, theirs, name, rng, x, *arguments, roundings=0, **options):
    with quiet():
        want = getattr(theirs, name)(x, *arguments, **options)
        got = getattr(ours, name)(strided(rng, x), *arguments, **options)
    near(got, want, roundings, (name, x.shape, x.dtype, arguments, options))
    return got
