"""What ``dask.array.random`` draws from. It finds Clarion by the package of these classes."""

from typing import Any

import numpy as np

from clarion._api.generators import Generator
from clarion._api.numpy_names import on_host


class Seeds(np.random.PCG64):
    """Dask spawns one for each chunk, and hands it to ``clarion.random.default_rng``."""


class RandomState:
    """The older interface, behind ``dask.array.random.normal`` and its like."""

    def __init__(self, seed: Any = None) -> None:
        self._seed = seed
        generator = Generator(seed)
        self.random_sample = generator.random
        self.standard_normal = generator.standard_normal
        self.normal = generator.normal
        self.uniform = generator.uniform
        self.exponential = generator.exponential
        self.randint = generator.integers
        self.choice = generator.choice

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(np.random.RandomState(self._seed), name)
        return on_host(f"numpy.random.RandomState.{name}", method)
