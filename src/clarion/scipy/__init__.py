"""SciPy's names, on the device. SciPy itself is needed only for what runs on the host."""

from clarion.scipy import ndimage, signal, sparse, special

__all__ = ["ndimage", "signal", "sparse", "special"]
