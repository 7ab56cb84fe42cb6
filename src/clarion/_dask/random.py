"""The generators for ``dask.array.random``. Dask finds Clarion by these classes' package."""

from functools import cached_property
from typing import Any

import numpy as np

from clarion._numpy.namespace import on_host
from clarion._numpy.random.generators import default_rng
from clarion._numpy.random.parameters import on_device, real, shape_of


class Seeds(np.random.PCG64):
    """A source of seeds. Dask spawns one for each chunk, and passes it to ``default_rng``."""


class RandomState:
    """NumPy's legacy interface, which functions such as ``dask.array.random.normal`` use."""

    def __init__(self, seed: Any = None) -> None:
        self._seed = seed
        generator = default_rng(seed)
        self.random_sample = generator.random
        self.standard_normal = generator.standard_normal
        self.normal = generator.normal
        self.exponential = generator.exponential
        self.randint = generator.integers
        self.choice = generator.choice

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Unlike a generator's, it takes bounds in either order."""
        low, high = on_device(real(low)), on_device(real(high))
        return self.random_sample(shape_of(size, low, high)) * (high - low) + low

    @cached_property
    def _numpys(self) -> np.random.RandomState:
        return np.random.RandomState(self._seed)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return on_host(f"numpy.random.RandomState.{name}", getattr(self._numpys, name))
