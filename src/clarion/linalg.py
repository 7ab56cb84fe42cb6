"""Linear algebra. QR, SVD, eigenproblems and what is built on them use LAPACK on the host."""

from numpy.linalg import LinAlgError

from clarion._api import numpy_names as _numpy_names
from clarion._api.contractions import multi_dot
from clarion._api.linear_algebra import (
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
from clarion._api.manipulation import matrix_transpose
from clarion._api.products import matmul, tensordot, vecdot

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

__getattr__ = _numpy_names.borrower("numpy.linalg", globals())
