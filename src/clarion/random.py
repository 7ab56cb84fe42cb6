"""Random numbers. :func:`default_rng` draws on the device; NumPy's other names run on the host."""

from clarion._numpy import namespace as _namespace
from clarion._numpy.random.generators import Generator, default_rng

__all__ = ["Generator", "default_rng"]

__getattr__ = _namespace.publish("numpy.random", globals())
