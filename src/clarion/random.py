"""Random numbers, with the names of ``numpy.random``.

:func:`default_rng` gives Clarion's own numbers, and is the fastest. All else gives NumPy's.
"""

import typing as _typing

from clarion._numpy import namespace as _namespace
from clarion._numpy.random.generators import Generator, default_rng

if _typing.TYPE_CHECKING:
    from typing import Any

    from clarion._numpy.ndarray import Array

    # These are made at run time, so editors and type checkers need their signatures here.
    def exponential(scale: Any = 1.0, size: Any = None) -> Array: ...
    def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array: ...
    def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array: ...
    def rand(*shape: int) -> Array: ...
    def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Array: ...
    def randn(*shape: int) -> Array: ...
    def random(size: Any = None) -> Array: ...
    def random_sample(size: Any = None) -> Array: ...
    def standard_exponential(size: Any = None) -> Array: ...
    def standard_normal(size: Any = None) -> Array: ...
    def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array: ...
else:
    from clarion._numpy.random.numpys_draws import (
        exponential,
        lognormal,
        normal,
        rand,
        randint,
        randn,
        random,
        random_sample,
        standard_exponential,
        standard_normal,
        uniform,
    )


__all__ = [
    "Generator",
    "default_rng",
    "exponential",
    "lognormal",
    "normal",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "standard_exponential",
    "standard_normal",
    "uniform",
]

__getattr__ = _namespace.publish(
    "numpy.random", globals(), RandomState="clarion._numpy.random.state:RandomState"
)
