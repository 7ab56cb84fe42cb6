"""The whole programs' cases: each small, where launches dominate, and large, where bytes do."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._bench import models, simulations
from clarion._bench.cases import Case, Input, centred, several

_FEATURES, _HIDDEN, _CLASSES, _CLUSTERS = 64, 128, 10, 16
# Rounding can move a point to another cluster, and a gradient is a long sum that nearly cancels.
_LEARNING_TOLERANCE = 1e-3


def _around_one(values: NDArray[Any]) -> NDArray[Any]:
    values += 0.5
    return values


def _labels(values: NDArray[Any]) -> NDArray[Any]:
    # Some classes are more common, so that there is something to learn.
    return np.asarray(values * values * _CLASSES, np.int32)


def _bodies(count: int) -> tuple[Input, ...]:
    return Input((count, 3)), Input((count,), seed=1)


def _options(count: int) -> tuple[Input, ...]:
    return tuple(each._replace(form=_around_one) for each in several(3, (count,), "float64"))


def _training(batch: int) -> tuple[Input, ...]:
    return (
        Input((batch, _FEATURES), form=centred),
        Input((batch,), seed=1, form=_labels),
        Input((_FEATURES, _HIDDEN), seed=2, form=centred),
        Input((_HIDDEN, _CLASSES), seed=3, form=centred),
    )


def _small() -> Iterator[Case]:
    yield Case("heat 2-D", simulations.heat, several(1, (128, 128)), (100,))
    yield Case("wave 3-D", simulations.wave, several(1, (24, 24, 24)), (50,))
    yield Case("fluid", simulations.fluid, several(2, (64, 64), "float64"), (5, 20))
    yield Case("ADI", simulations.adi, several(1, (128, 128), "float64"), (2,))
    yield Case("n-body", models.n_body, _bodies(64), (10,))
    yield Case("k-means", models.k_means, several(1, (512, 8)), (_CLUSTERS, 5))
    yield Case("Black-Scholes", models.black_scholes, _options(4096))
    yield Case("MLP", models.mlp, _training(64), (5,))


def _large(size: int) -> Iterator[Case]:
    cells, half = size * size, size // 2
    edge, plates = round(cells ** (1 / 3)), max(cells // 2048, 2)
    yield Case("heat 2-D", simulations.heat, several(1, (size, size)), (10,))
    yield Case("wave 3-D", simulations.wave, several(1, (edge,) * 3), (6,))
    yield Case("fluid", simulations.fluid, several(2, (half, half), "float64"), (2, 10))
    # A row of one plate is too short to fill a device, whatever the plate's size.
    yield Case("ADI", simulations.adi, several(1, (plates, 32, 32), "float64"), (1,))
    yield Case("n-body", models.n_body, _bodies(half), (2,))
    points = several(1, (max(cells // 64, _CLUSTERS), 8))
    yield Case("k-means", models.k_means, points, (_CLUSTERS, 3))
    yield Case("Black-Scholes", models.black_scholes, _options(cells // 4))
    yield Case("MLP", models.mlp, _training(max(cells // 256, 2)), (3,))


def programs(size: int) -> Iterator[Case]:
    for group, cases in (("small", _small()), ("large", _large(size))):
        for case in cases:
            learns = case.function in (models.k_means, models.mlp)
            tolerance = _LEARNING_TOLERANCE if learns else None
            yield case._replace(name=f"{case.name}, {group}", group=group, tolerance=tolerance)
