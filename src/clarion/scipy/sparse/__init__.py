"""Sparse arrays. SciPy's other names run on the host."""

from clarion._scipy import namespace as _namespace
from clarion._scipy.sparse.arrays import coo_array, csc_array, csr_array, issparse, sparray
from clarion.scipy import _notes
from clarion.scipy.sparse import linalg

__all__ = ["coo_array", "csc_array", "csr_array", "issparse", "linalg", "sparray"]

__getattr__ = _notes.documented(globals(), _namespace.publish(globals()))
