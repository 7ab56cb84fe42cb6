"""Random numbers, with the names of ``numpy.random``.

:func:`default_rng` gives Clarion's own numbers, and is the fastest. All else gives NumPy's.
"""

from clarion._numpy import namespace as _namespace
from clarion._numpy.random.generators import Generator, default_rng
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

__getattr__ = _namespace.publish("numpy.random", globals())
