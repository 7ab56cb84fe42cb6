"""Linear algebra on the device, with the names of ``numpy.linalg``.

``eig`` and ``eigvals`` run in NumPy, through the host fallback.
"""

from numpy.linalg import LinAlgError

from clarion._numpy import namespace as _namespace
from clarion._numpy.contractions import multi_dot
from clarion._numpy.decompositions import eigh, eigvalsh, lstsq, matrix_rank, pinv, qr, svd, svdvals
from clarion._numpy.linear_algebra import (
    cholesky,
    cross,
    det,
    diagonal,
    inv,
    matrix_power,
    outer,
    slogdet,
    solve,
    tensorinv,
    tensorsolve,
    trace,
)
from clarion._numpy.manipulation import matrix_transpose
from clarion._numpy.norms import cond, matrix_norm, norm, vector_norm
from clarion._numpy.products import matmul, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]

__getattr__ = _namespace.publish("numpy.linalg", globals())
