"""Convolution and correlation. SciPy's other names run on the host."""

from clarion._scipy import namespace as _namespace
from clarion._scipy.signal import convolve, convolve2d, correlate, correlate2d, fftconvolve
from clarion.scipy import _notes

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve"]

__getattr__ = _notes.documented(globals(), _namespace.publish(globals()))
