"""Random numbers. :func:`default_rng` draws on the device; NumPy's other names run on the host."""

from clarion._api import numpy_names as _numpy_names
from clarion._api.generators import Generator, default_rng

__all__ = ["Generator", "default_rng"]

__getattr__ = _numpy_names.borrower("numpy.random", globals())
