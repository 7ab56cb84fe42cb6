"""The cases that call SciPy's functions, beside SciPy itself and ``cupyx.scipy``."""

import importlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from clarion._bench.cases import Case, Input, centred

_PACKAGES = {"numpy": "scipy", "cupy": "cupyx.scipy", "clarion": "clarion.scipy"}
_STEPS = 100


def _scipy(xp: Any, module: str) -> Any:
    return importlib.import_module(f"{_PACKAGES[xp.__name__]}.{module}")


def gaussian(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").gaussian_filter(a, 3)


def median(xp: Any, a: Any, size: int) -> Any:
    return _scipy(xp, "ndimage").median_filter(a, size)


def uniform(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").uniform_filter(a, 9)


def maximum(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").maximum_filter(a, 15)


def sobel(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").sobel(a)


def correlate(xp: Any, a: Any, weights: Any) -> Any:
    return _scipy(xp, "ndimage").correlate(a, weights)


def opening(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").binary_opening(a > 0.2)


def rotate(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").rotate(a, 17, reshape=False, order=1)


def shift(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").shift(a, (2.3, -7.6), mode="mirror")


def label(xp: Any, a: Any) -> Any:
    return _scipy(xp, "ndimage").label(a > 0.5)[0]


def gelu(xp: Any, a: Any) -> Any:
    return a * (1 + _scipy(xp, "special").erf(a * 0.5**0.5)) / 2


def fftconvolve(xp: Any, a: Any, weights: Any) -> Any:
    return _scipy(xp, "signal").fftconvolve(a, weights, "same")


def pipeline(xp: Any, a: Any) -> Any:
    """Remove noise and uneven light, and find the strength of the edges."""
    ndimage = _scipy(xp, "ndimage")
    clean = ndimage.median_filter(a, 3)
    even = ndimage.gaussian_filter(clean, 1.5) / (ndimage.uniform_filter(clean, 15) + 0.1)
    edges = xp.hypot(ndimage.sobel(even, 0), ndimage.sobel(even, 1))
    return ndimage.maximum_filter((edges - edges.mean()) / edges.std(), 3)


def _csr(xp: Any, values: Any, columns: Any, lengths: Any) -> Any:
    sparse, starts = _scipy(xp, "sparse"), np.append(0, lengths.cumsum())
    arrays = map(xp.asarray, (values, columns.astype(np.int32), starts.astype(np.int32)))
    kind = sparse.csr_matrix if xp.__name__ == "cupy" else sparse.csr_array
    return kind(tuple(arrays), shape=(len(lengths),) * 2)


@lru_cache(maxsize=1)
def _five_points(xp: Any, side: int) -> Any:
    """It is made in the first call, and so counts in the cold time alone."""
    rows = np.arange(side * side)[:, None]
    columns = rows + np.array([-side, -1, 0, 1, side])
    is_near = (columns // side == rows // side) | (columns % side == rows % side)
    is_kept = is_near & (columns >= 0) & (columns < side * side)
    return _csr(xp, np.where(columns == rows, 4.0, -1)[is_kept], columns[is_kept], is_kept.sum(1))


@lru_cache(maxsize=1)
def _power_law(xp: Any, count: int) -> Any:
    generator = np.random.default_rng(0)
    lengths = generator.permutation(count // 4 // np.arange(1, count + 1) + 1)
    columns = generator.integers(count, size=lengths.sum())
    return _csr(xp, generator.random(columns.size), columns, lengths)


def product(xp: Any, x: Any) -> Any:
    return _five_points(xp, len(x)) @ x.ravel()


def uneven_product(xp: Any, x: Any) -> Any:
    return _power_law(xp, x.size) @ x.ravel()


def poisson_solve(xp: Any, b: Any) -> Any:
    return _scipy(xp, "sparse.linalg").cg(_five_points(xp, len(b)), b.ravel(), maxiter=_STEPS)[0]


def _count_and_parts(labels: Any, _: Any) -> tuple[Any, ...]:
    """CuPy numbers the parts in another order."""
    return (np.sort(np.bincount(labels.ravel())),)


def cases(size: int) -> Iterator[Case]:
    image, field = (Input((size // 2,) * 2),), (Input((size // 4,) * 2, "float64"),)
    yield Case("gaussian_filter", gaussian, image, group="filters")
    yield Case("median_filter, 3", median, image, (3,), group="filters", tolerance=0)
    yield Case("median_filter, 5", median, image, (5,), group="filters", tolerance=0)
    yield Case("uniform_filter", uniform, image, group="filters")
    yield Case("maximum_filter", maximum, image, group="filters", tolerance=0)
    yield Case("sobel", sobel, image, group="filters")
    yield Case("correlate, 5 x 5", correlate, (*image, Input((5, 5), seed=1)), group="filters")
    yield Case("binary_opening", opening, image, group="filters", tolerance=0)
    # CuPy's coordinates are float32, which is a thousandth of a pixel on these images.
    yield Case("rotate, order 1", rotate, image, tolerance=2e-3)
    yield Case("shift, order 3", shift, image, tolerance=2e-3)
    yield Case("label", label, image, tolerance=0, observe=_count_and_parts)
    yield Case("erf in an expression", gelu, (image[0]._replace(form=centred),))
    yield Case("fftconvolve", fftconvolve, (*image, Input((65, 65), seed=1)))
    yield Case("sparse product, five points", product, field)
    yield Case("sparse product, uneven rows", uneven_product, field)
    yield Case("image pipeline", pipeline, image, group="programs", tolerance=1e-4)
    yield Case("Poisson solve by cg", poisson_solve, field, group="programs", tolerance=1e-8)
