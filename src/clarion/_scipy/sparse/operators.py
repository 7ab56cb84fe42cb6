"""Linear operators: matrices that are known only by their products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clarion._numpy.creation import asarray, zeros
from clarion._numpy.joining import stack
from clarion._numpy.ndarray import Array
from clarion._scipy import fallback
from clarion._scipy.sparse.arrays import csr_array, sparray
from clarion._scipy.sparse.entries import as_extents, is_scipys

_Product = Callable[[Array], Any] | None


class LinearOperator(fallback.Mirrored):
    """A matrix that is known only by its products, for the solvers on the device.

    Give it functions, or define ``_matvec`` or ``_matmat`` in a subclass. They are given Clarion
    arrays. ``rmatvec`` and ``rmatmat`` multiply by the conjugate transpose.
    """

    __module__ = "clarion.scipy.sparse.linalg"
    ndim = 2
    __array_ufunc__ = None

    def __new__(cls, *_: Any, **__: Any) -> LinearOperator:
        return super().__new__(_OfFunctions if cls is LinearOperator else cls)

    def __init__(self, dtype: Any, shape: Any) -> None:
        self.dtype = None if dtype is None else np.dtype(dtype)
        self.shape = as_extents(shape)

    def _defines(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(LinearOperator, name)

    def _matvec(self, x: Array) -> Any:
        if not self._defines("_matmat"):
            raise NotImplementedError("an operator needs _matvec or _matmat")
        return self._matmat(x.reshape(-1, 1))

    def _matmat(self, x: Array) -> Any:
        return stack([self.matvec(column) for column in x.T], axis=1)

    def _rmatvec(self, x: Array) -> Any:
        if self._defines("_rmatmat"):
            return self._rmatmat(x.reshape(-1, 1))
        if not self._defines("_adjoint"):
            raise NotImplementedError("this operator has no rmatvec")
        return self._adjoint().matvec(x)

    def _rmatmat(self, x: Array) -> Any:
        return stack([self.rmatvec(column) for column in x.T], axis=1)

    def _adjoint(self) -> LinearOperator:
        products = self.rmatvec, self.matvec, self.rmatmat
        return _OfFunctions(self.shape[::-1], *products, self.dtype, self.matmat)

    def matvec(self, x: Any) -> Array:
        """The product with a vector or a column."""
        return _applied(self._matvec, self.shape, x, is_vector=True)

    def rmatvec(self, x: Any) -> Array:
        """The product of the conjugate transpose with a vector or a column."""
        return _applied(self._rmatvec, self.shape[::-1], x, is_vector=True)

    def matmat(self, X: Any) -> Array:
        """The product with a matrix."""
        return _applied(self._matmat, self.shape, X, is_vector=False)

    def rmatmat(self, X: Any) -> Array:
        """The product of the conjugate transpose with a matrix."""
        return _applied(self._rmatmat, self.shape[::-1], X, is_vector=False)

    def adjoint(self) -> LinearOperator:
        """The conjugate transpose."""
        return self._adjoint()

    def transpose(self) -> LinearOperator:
        """The transpose."""
        adjoint = self.adjoint()
        return _composed(
            adjoint.shape,
            self.dtype,
            *(lambda x, each=each: each.dot(x.conj()).conj() for each in (adjoint, self)),
        )

    H, T = property(adjoint), property(transpose)

    def dot(self, x: Any) -> Any:
        """The product with a vector, a matrix, a number or another operator."""
        if np.isscalar(x):
            dtype, factor = np.result_type(self.dtype, type(x)), np.asarray(x).item()
            products = lambda v: self.dot(v) * factor, lambda v: self.H.dot(v) * factor.conjugate()
            return _composed(self.shape, dtype, *products)
        if not isinstance(x, LinearOperator):
            is_vector = (x := asarray(x)).ndim == 1 or x.shape[1:] == (1,)
            return self.matvec(x) if is_vector else self.matmat(x)
        if self.shape[1] != x.shape[0]:
            raise ValueError(f"operators of shapes {self.shape} and {x.shape} have no product")
        shape, dtype = (self.shape[0], x.shape[1]), np.result_type(self.dtype, x.dtype)
        return _composed(
            shape, dtype, lambda v: self.dot(x.dot(v)), lambda v: x.H.dot(self.H.dot(v))
        )

    __call__ = __mul__ = __matmul__ = dot

    def __rmul__(self, x: Any) -> Any:
        return self.dot(x) if np.isscalar(x) else self.T.dot(asarray(x).T).T

    __rmatmul__ = __rmul__

    def __truediv__(self, x: Any) -> Any:
        return NotImplemented if np.ndim(x) else self.dot(1.0 / x)

    def __neg__(self) -> Any:
        return self.dot(-1)

    def __add__(self, x: Any) -> Any:
        if not isinstance(x, LinearOperator):
            return NotImplemented
        if self.shape != x.shape:
            raise ValueError(f"operators of shapes {self.shape} and {x.shape} have no sum")
        products = lambda v: self.dot(v) + x.dot(v), lambda v: self.H.dot(v) + x.H.dot(v)
        return _composed(self.shape, np.result_type(self.dtype, x.dtype), *products)

    def __sub__(self, x: Any) -> Any:
        return self + -x

    def __repr__(self) -> str:
        return f"<LinearOperator of {self.dtype}, shape {self.shape}>"

    def get(self) -> Any:
        """SciPy's operator, whose products are made on the device and downloaded."""
        return fallback.scipys("scipy.sparse.linalg").LinearOperator(
            self.shape,
            lambda x: self.matvec(asarray(x)).get(),
            lambda x: self.rmatvec(asarray(x)).get(),
            dtype=self.dtype,
        )


def _applied(product: Callable[[Array], Any], shape: Any, given: Any, is_vector: bool) -> Array:
    (m, n), x = shape, asarray(given)
    if x.shape not in ([(n,), (n, 1)] if is_vector else [(n, *x.shape[1:2])]) or not (
        is_vector or x.ndim == 2
    ):
        raise ValueError(f"dimension mismatch: an operator of shape {shape} was given {x.shape}")
    return asarray(product(x), device=x.device).reshape(m, *x.shape[1:])


class _OfFunctions(LinearOperator):
    def __init__(
        self,
        shape: Any,
        matvec: _Product,
        rmatvec: _Product = None,
        matmat: _Product = None,
        dtype: Any = None,
        rmatmat: _Product = None,
    ) -> None:
        super().__init__(dtype, shape)
        given = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
        vars(self).update({name: each for name, each in given.items() if each is not None})
        if dtype is None:
            self.dtype = self.matvec(zeros(self.shape[1], np.int8)).dtype

    def _defines(self, name: str) -> bool:
        return name in vars(self)


def _composed(shape: Any, dtype: Any, product: _Product, adjoint: _Product) -> LinearOperator:
    """From functions that take vectors and matrices alike."""
    return _OfFunctions(shape, product, adjoint, product, dtype, adjoint)


def aslinearoperator(A: Any) -> LinearOperator:
    """An operator for a dense or a sparse array, or for anything with ``shape`` and ``matvec``."""
    if isinstance(A, LinearOperator):
        return A
    if hasattr(A, "shape") and not isinstance(A, sparray) and hasattr(A, "matvec"):
        dtype = getattr(A, "dtype", None)
        return _OfFunctions(A.shape, A.matvec, getattr(A, "rmatvec", None), dtype=dtype)
    if not (is_scipys(A) or isinstance(A, sparray | Array | np.ndarray)):
        raise TypeError(f"a {type(A).__name__} is not a matrix or an operator")
    matrix = csr_array(A) if is_scipys(A) else A if isinstance(A, sparray) else asarray(A)
    return _composed(
        matrix.shape, matrix.dtype, lambda x: matrix @ x, lambda x: (matrix.T @ x.conj()).conj()
    )
