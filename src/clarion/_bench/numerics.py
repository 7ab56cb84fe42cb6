"""The cases that a program calls once among its array work: decompositions, bins and draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._bench import routines
from clarion._bench.cases import Case, Function, Input, centred

_VALUES_PER_PLACE, _TAPS, _THIN = 32, 255, 64
_FACTOR_TOLERANCE = 1e-9


def qr(xp: Any, a: Any) -> Any:
    return tuple(xp.linalg.qr(a))


def eigh(xp: Any, a: Any) -> Any:
    return tuple(xp.linalg.eigh(a))


def svd(xp: Any, a: Any) -> Any:
    return tuple(xp.linalg.svd(a, full_matrices=False))


def inv(xp: Any, a: Any) -> Any:
    return xp.linalg.inv(a)


def det(xp: Any, a: Any) -> Any:
    return xp.linalg.det(a)


def histogram2d(xp: Any, x: Any, y: Any) -> Any:
    return xp.histogram2d(x, y, bins=128, range=((0.0, 1.0), (0.0, 1.0)))[0]


def convolve(xp: Any, a: Any, taps: Any) -> Any:
    return xp.convolve(a, taps, "same")


def there_and_back(xp: Any, a: Any) -> Any:
    return xp.fft.irfft2(xp.fft.rfft2(a), a.shape)


def add_at(xp: Any, values: Any, places: Any) -> Any:
    sums = xp.zeros(len(values) // _VALUES_PER_PLACE + 1)
    xp.add.at(sums, places, values)
    return sums


def gamma(xp: Any, _: Any, count: int) -> Any:
    return xp.random.default_rng(0).gamma(2.5, size=count)


def poisson(xp: Any, _: Any, count: int) -> Any:
    return xp.random.default_rng(0).poisson(20.0, size=count)


def seeded_normals(xp: Any, _: Any, count: int) -> Any:
    xp.random.seed(0)
    return xp.random.normal(3.0, 1.0, count)


def pcg64_normals(xp: Any, _: Any, count: int) -> Any:
    return xp.random.Generator(np.random.PCG64(0)).normal(3.0, 1.0, count)


DRAWS = (gamma, poisson, seeded_normals, pcg64_normals)


def _symmetric(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(centred(values) + np.swapaxes(values, -1, -2))


def _well_conditioned(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(centred(values) + 2 * np.eye(values.shape[-1]))


def _places(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values * (values.size // _VALUES_PER_PLACE), np.int64)


def _qr_without_signs(q: NDArray[Any], r: NDArray[Any], _: Any) -> tuple[Any, ...]:
    return abs(r), q @ r


def _eigh_without_signs(values: NDArray[Any], vectors: NDArray[Any], _: Any) -> tuple[Any, ...]:
    return values, vectors * values[..., None, :] @ np.swapaxes(vectors, -1, -2)


def _svd_without_signs(u: Any, values: Any, vh: Any, _: Any) -> tuple[Any, ...]:
    return values, u * values[..., None, :] @ vh


def _moments(draws: NDArray[Any], _: Any) -> tuple[Any, ...]:
    """Each library has numbers of its own."""
    return draws.mean(), draws.var()


def _factored(name: str, function: Function, matrix: Input, observe: Function) -> Case:
    return Case(name, function, (matrix,), tolerance=_FACTOR_TOLERANCE, observe=observe)


def _decompositions(size: int) -> Iterator[Case]:
    square, many = Input((size // 4,) * 2, "float64", form=centred), 3125 * size * size >> 20
    thin, stack = square._replace(shape=(many, _THIN)), square._replace(shape=(many, 3, 3))
    few = stack._replace(shape=(many // 10 + 1, 3, 3))
    yield _factored("qr", qr, square, _qr_without_signs)
    yield _factored("svd, square", svd, square, _svd_without_signs)
    yield _factored("eigh", eigh, square._replace(form=_symmetric), _eigh_without_signs)
    yield _factored("svd, thin", svd, thin, _svd_without_signs)
    yield _factored("svd, stacked", svd, few, _svd_without_signs)
    yield _factored("eigh, stacked", eigh, few._replace(form=_symmetric), _eigh_without_signs)
    stack = stack._replace(form=_well_conditioned)
    yield Case("inv, stacked", inv, (stack,))
    yield Case("det, stacked", det, (stack,))
    yield Case("solve, stacked", routines.solve, (stack, Input((many, 3, 1), "float64", 1)))


def _draws(name: str, function: Function, count: int) -> Case:
    # Over five deviations of the variance of the widest of these distributions.
    tolerance = 8 / count**0.5
    inputs = (Input((1,), "float64"),)
    return Case(name, function, inputs, (count,), tolerance=tolerance, observe=_moments)


def numerics(size: int) -> Iterator[Case]:
    count = size * size // 4
    yield from _decompositions(size)
    x = Input((count,), "float64")
    yield Case("histogram2d", histogram2d, (x, x._replace(seed=1)), tolerance=0)
    yield Case("convolve", convolve, (x, Input((_TAPS,), "float64", 1, centred)))
    values = Input((2 * count,), "float64")
    yield Case("add.at", add_at, (values, values._replace(seed=1, form=_places)))
    factors = Input((size // 2,) * 2, "complex64", form=centred)
    yield Case("matmul, complex", routines.matmul, (factors,) * 2, tolerance=1e-4)
    factors = Input((size, size), "float16", form=centred)
    yield Case("matmul, float16", routines.matmul, (factors,) * 2, tolerance=2e-3)
    image = Input((375 * size // 1024,) * 2, form=centred)
    yield Case("real FFT and back, mixed radices", there_and_back, (image,))
    yield _draws("gamma", gamma, count)
    yield _draws("poisson", poisson, count)
    yield _draws("NumPy's normals, MT19937", seeded_normals, 2 * count)
    yield _draws("NumPy's normals, PCG64", pcg64_normals, 2 * count)
