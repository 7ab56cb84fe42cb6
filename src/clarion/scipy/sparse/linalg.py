"""Iterative solvers. SciPy's other names run on the host."""

from clarion._scipy import namespace as _namespace
from clarion._scipy.sparse.operators import LinearOperator, aslinearoperator
from clarion._scipy.sparse.solvers import bicgstab, cg, gmres
from clarion.scipy import _notes

__all__ = ["LinearOperator", "aslinearoperator", "bicgstab", "cg", "gmres"]

__getattr__ = _notes.documented(globals(), _namespace.publish(globals()))
