"""Convolutions beside SciPy's."""

from functools import partial

import numpy as np
import pytest
import scipy.signal
from oracle import compare, generators, near, pick, values

from clarion.scipy import signal

pytestmark = pytest.mark.any_schedule

DTYPES = ["uint8", "int32", "int64", "float32", "float64", "complex128"]
check = partial(compare, signal, scipy.signal, roundings=64)


def pair(rng, rank, mode, dtypes=DTYPES):
    shapes = rng.integers(1, [0, 40, 9, 5][rank], (2, rank))
    if mode == "valid":
        shapes = np.sort(shapes, axis=0)[:: pick(rng, 1, -1)]
    dtype = pick(rng, *dtypes)
    return [values(rng, shape, dtype) for shape in shapes]


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_any_rank_by_any_method(name):
    for rng in generators(name):
        mode, method = pick(rng, "full", "same", "valid"), pick(rng, "auto", "direct", "fft")
        a, b = pair(rng, rng.integers(1, 4), mode)
        want = getattr(scipy.signal, name)(a, b, mode, "direct")
        near(getattr(signal, name)(a, b, mode, method), want, 64, (a.shape, b.shape, mode, method))


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_matrices_with_boundaries(name):
    for rng in generators(name):
        mode = pick(rng, "full", "same", "valid")
        a, b = pair(rng, 2, mode, DTYPES[:-1] if mode == "valid" else DTYPES)
        check(name, rng, a, b, mode, pick(rng, "fill", "wrap", "symm"), pick(rng, 0, 2))


def test_ffts_along_some_axes():
    for rng in generators("fftconvolve"):
        a, b = pair(rng, 2, mode := pick(rng, "full", "same", "valid"))
        check("fftconvolve", rng, a, b, mode)
        check("fftconvolve", rng, a, pick(rng, b[:1], np.resize(b, (len(a), 3))), mode, axes=1)


def test_a_large_kernel_and_large_integers():
    rng = np.random.default_rng(0)
    a, b = values(rng, (21, 20), "int64") << 20, values(rng, (20, 18), "int64") << 21
    for mode in ("valid", "same"):
        near(
            signal.convolve(a + 1, b + 1, mode), scipy.signal.convolve(a + 1, b + 1, mode, "direct")
        )


def test_errors():
    with pytest.raises(ValueError, match="must fit inside"):
        signal.convolve(np.ones((2, 3)), np.ones((3, 2)), "valid")
    with pytest.raises(ValueError, match="'periodic'"):
        signal.convolve2d(np.ones((2, 3)), np.ones((3, 2)), boundary="periodic")
