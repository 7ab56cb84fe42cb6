"""Linear algebra. QR, SVD, eigenproblems and what is built on them use LAPACK on the host."""

from numpy.linalg import LinAlgError

from clarion._numpy import namespace as _namespace
from clarion._numpy.contractions import multi_dot
from clarion._numpy.linear_algebra import (
    cholesky,
    cross,
    det,
    diagonal,
    inv,
    matrix_norm,
    matrix_power,
    norm,
    outer,
    slogdet,
    solve,
    trace,
    vector_norm,
)
from clarion._numpy.manipulation import matrix_transpose
from clarion._numpy.products import matmul, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "slogdet",
    "solve",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

__getattr__ = _namespace.publish("numpy.linalg", globals())
