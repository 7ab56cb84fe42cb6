"""Sparse arrays of two axes, in the formats CSR, CSC and COO."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from clarion._core.dtypes import FLOAT64, INT64, DType
from clarion._numpy.arguments import as_axes, promoted
from clarion._numpy.copies import deliver
from clarion._numpy.creation import as_arrays, asarray, zeros
from clarion._numpy.dispatch import has_own_rules
from clarion._numpy.fallback import mapped
from clarion._numpy.joining import concatenate
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import where
from clarion._numpy.routines import moves
from clarion._runtime.driver.device import Device
from clarion._scipy import fallback
from clarion._scipy.sparse import entries
from clarion._scipy.sparse.entries import Entries, is_scipys
from clarion._scipy.sparse.patterns import Pattern, Segments, frozen, merged, taken


def issparse(x: Any) -> bool:
    """Whether this is a sparse array of Clarion's, or an array or matrix of SciPy's."""
    return isinstance(x, sparray) or is_scipys(x)


def _is_number(value: Any) -> bool:
    return np.isscalar(value) or (isinstance(value, Array | np.ndarray) and not value.ndim)


def _by_scipy(name: str) -> Callable[..., Any]:
    def method(self: sparray, /, *arguments: Any, **options: Any) -> Any:
        def call(matrix: Any, /, *rest: Any, **named: Any) -> Any:
            return getattr(matrix, name)(*rest, **named)

        label = f"scipy.sparse.{type(self).__name__}.{name}"
        return fallback.on_host(label, call, (self, *arguments), options)

    return method


class sparray(fallback.Mirrored):
    """The base of the sparse formats. ``data`` may be changed, and the indices are read-only.

    The methods here run on the device. SciPy's others work through the host fallback.
    """

    __module__ = "clarion.scipy.sparse"
    format: ClassVar[str]
    _entries: Entries
    ndim = 2
    # So that `dense @ sparse` comes here.
    __array_ufunc__ = None

    def __init__(self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> None:
        """From a dense or a sparse array, a shape, or ``(data, (row, col))``.

        The compressed formats also take ``(data, indices, indptr)``.
        """
        if isinstance(arg1, sparray):
            found = arg1._entries._replace(values=entries.as_values(arg1.data, dtype, copy))
        elif is_scipys(arg1):
            found = entries.of_scipys(arg1, dtype)
        elif not isinstance(arg1, tuple):
            found = entries.of_dense(entries.as_values(arg1, dtype, copy=False))
        elif all(map(_is_number, arg1)):
            found = entries.of_nothing(arg1, dtype)
        elif len(arg1) == 2:
            found = entries.of_coordinates(entries.as_values(arg1[0], dtype, copy), arg1[1], shape)
        elif len(arg1) == 3 and self.format != "coo":
            values = entries.as_values(arg1[0], dtype, copy)
            found = entries.of_compressed(values, *arg1[1:], shape, self.format == "csc")
        else:
            raise ValueError(f"a {type(self).__name__} is not made from {len(arg1)} arrays")
        self._entries = self._arranged(found)
        if shape is not None and entries.as_extents(shape) != self.shape:
            raise ValueError(f"the shape is {self.shape}, not {shape}")

    @classmethod
    def _arranged(cls, found: Entries) -> Entries:
        """The same entries as this format keeps them."""
        raise NotImplementedError

    @classmethod
    def _of(cls, found: Entries) -> Self:
        result = cls.__new__(cls)
        result._entries = cls._arranged(found)
        return result

    def _with(self, values: Array) -> Self:
        return self._of(self._entries._replace(values=values))

    @property
    def data(self) -> Array:
        """The values of the entries."""
        return self._entries.values

    @data.setter
    def data(self, values: Any) -> None:
        if (found := entries.as_values(values, None, copy=False)).shape != self.data.shape:
            raise ValueError(f"there are {self.nnz} entries, and data has the shape {found.shape}")
        self._entries = self._entries._replace(values=found)

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        m, n = self._entries.pattern.shape
        return (n, m) if self._entries.is_transposed else (m, n)

    @property
    def dtype(self) -> DType:
        """That of its values."""
        return self.data.dtype

    @property
    def device(self) -> Device:
        """Where its arrays are."""
        return self.data.device

    @property
    def nnz(self) -> int:
        """How many entries it stores, zeros among them."""
        return self.data.size

    size = nnz

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dtype}, shape {self.shape}, {self.nnz} entries>"

    # Conversions

    def _arrays(self) -> tuple[Any, ...]:
        """As the constructor takes them."""
        raise NotImplementedError

    def get(self) -> Any:
        """A copy on the host: SciPy's array of the same format."""
        kind = getattr(fallback.scipys("scipy.sparse"), f"{self.format}_array")
        return kind(mapped(self._arrays(), Array.get), self.shape)

    def _follow(self, before: Any, after: Any) -> None:
        def contents(x: Any) -> list[Any]:
            indices = (x.row, x.col) if x.format == "coo" else (x.indices, x.indptr)
            return [x.shape, x.dtype, *(each.tobytes() for each in (*indices, x.data))]

        if (old := contents(before))[:-1] != (new := contents(after))[:-1]:
            with self.device:
                self._entries = entries.of_scipys(after, None)
        elif old != new:
            self.data[...] = after.data

    def _freeze(self) -> None:
        self.data = frozen(self.data, self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._arrays(), self.shape)

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """In the format that has this name."""
        if format is not None and format not in FORMATS:
            return _by_scipy("asformat")(self, format)
        if format in (None, self.format):
            return self.copy() if copy else self
        return FORMATS[format or self.format](self, copy=copy)

    def tocsr(self, copy: bool = False) -> Any:
        """As a :class:`csr_array`. Entries of COO that share a place are added up."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        """As a :class:`csc_array`. Entries of COO that share a place are added up."""
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> Any:
        """As a :class:`coo_array`."""
        return self.asformat("coo", copy)

    def toarray(self, order: str | None = None, out: Array | None = None) -> Array:
        """As a dense array."""
        rows, columns = (each.astype(INT64) for each in _coordinates(self._entries))
        (m, n), order = self.shape, order or ("F" if self.format == "csc" else "C")
        flat = zeros(m * n, self.dtype, device=self.device)
        places = columns * m + rows if order == "F" else rows * n + columns
        moves.fold_at("add", moves.at_places(flat, places), self.data)
        return deliver(flat.reshape(m, n, order=order), out)

    todense = toarray

    def copy(self) -> Self:
        """With values of its own."""
        return self._with(self.data.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Self:
        """With values of another dtype. Entries that share a place are added up."""
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        values = entries.as_values(self.data.astype(dtype, casting=casting), None, copy=False)
        return self._with(values)._canonical()

    def _canonical(self) -> Self:
        values, pattern, is_transposed = self._entries
        rows, columns, values = merged(pattern.rows, pattern.columns, values)
        return self._of(
            Entries(values, Pattern.of_sorted(pattern.shape, rows, columns), is_transposed)
        )

    def sum_duplicates(self) -> None:
        """Add up the entries that share a place, and sort them all."""
        self._entries = self._canonical()._entries

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        """With rows for columns. It shares the values unless ``copy``."""
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError(f"a sparse array is transposed by the axes (1, 0), not {axes}")
        values, pattern, is_transposed = (self.copy() if copy else self)._entries
        kind = FORMATS[{"csr": "csc", "csc": "csr"}.get(self.format, "coo")]
        return kind._of(Entries(values, pattern, not is_transposed))

    T = mT = property(transpose)

    # Sums and products

    def _rows(self) -> Segments:
        _, pattern, is_transposed = self._entries
        return pattern.by_columns if is_transposed else pattern.by_rows

    def sum(self, axis: Any = None, dtype: Any = None, out: Array | None = None) -> Array:
        """The sum of all entries, or those of each column or row."""
        axes = as_axes(axis, 2)
        if len(axes) == 2:
            return deliver(self.data.sum(dtype=dtype), out)
        wide = self.data[:0].sum(dtype=dtype).dtype
        rows = (self if axes == (1,) else self.T)._rows()
        return deliver(rows.sums(self.data.astype(wide, copy=False)), out)

    def diagonal(self, k: int = 0) -> Array:
        """The main diagonal, or the one that is ``k`` above it."""
        (m, n), (rows, columns) = self.shape, _coordinates(self._entries)
        first, last = max(-k, 0), min(m, n - k)
        if first >= last:
            return zeros(0, self.dtype, device=self.device)
        values = where(columns - rows == k, self.data, self.dtype.type(0))
        lines, start = (self.T, first + k) if self._entries.is_transposed else (self, first)
        found: Array = lines._rows().sums(values)[start : start + last - first].copy()
        return found

    def __matmul__(self, other: Any) -> Any:
        if issparse(other):
            return _by_scipy("__matmul__")(self, other)
        if has_own_rules(type(other)):
            return NotImplemented
        x = as_arrays(self.data, other)[1]
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError(f"matmul: dimension mismatch between {self.shape} and {x.shape}")
        return self._rows().sums(x, self.data)

    def __rmatmul__(self, other: Any) -> Any:
        if issparse(other):
            return _by_scipy("__rmatmul__")(self, other)
        return (self.T @ as_arrays(self.data, other)[1].T).T

    def dot(self, other: Any) -> Any:
        """The product with a vector, a matrix or a number."""
        return self * other if _is_number(other) else self @ other

    def multiply(self, other: Any) -> Any:
        """The product, element by element, with a number or a dense array that broadcasts."""
        if _is_number(other):
            return self._with(self.data * other)
        if issparse(other) or np.broadcast_shapes(np.shape(other), self.shape) != self.shape:
            return _by_scipy("multiply")(self, other)
        factors = asarray(other, device=self.device)
        compressed = self.tocsr() if self.format == "coo" else self
        if factors.size == 1:
            return compressed.multiply(factors.reshape(()))
        found = compressed._entries
        values = found.values * broadcast_to(factors, self.shape)[_coordinates(found)]
        return coo_array._of(found._replace(values=values))

    __mul__ = __rmul__ = multiply

    def __truediv__(self, other: Any) -> Any:
        if not _is_number(other):
            return _by_scipy("__truediv__")(self, other)
        # SciPy divides every real dtype in double precision.
        dtype = promoted(self.data._storage.runtime, self.dtype, self.dtype.kind != "c" and FLOAT64)
        return self._with(self.data.astype(dtype, copy=False) * (1.0 / other))

    def __imul__(self, other: Any) -> Any:  # type: ignore[misc]
        if not _is_number(other):
            return NotImplemented
        self.data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if _is_number(other) else NotImplemented

    def __neg__(self) -> Self:
        return self._with(-self.data)

    def __abs__(self) -> Self:
        whole = self._canonical()
        return whole._with(abs(whole.data))

    def conj(self, copy: bool = True) -> Self:
        """With the conjugates of its values."""
        return self._with(self.data.conj()) if self.dtype.kind == "c" else self.asformat(None, copy)

    conjugate = conj

    def _combined(self, other: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """A sum or a difference. With a sparse array, zeros are dropped from it."""
        if _is_number(other):
            if other != 0:
                raise NotImplementedError("adding a number would make a sparse array dense")
            return self._with(combine(self.data, self.dtype.type(0)))
        if not issparse(other):
            return combine(
                self.toarray(), broadcast_to(asarray(other, device=self.device), self.shape)
            )
        with self.device:
            other = other if isinstance(other, sparray) else coo_array(other)
        if other.shape != self.shape:
            raise ValueError(f"inconsistent shapes: {self.shape} and {other.shape}")
        zero, step = (
            np.result_type(self.dtype, other.dtype).type(0),
            -1 if self.format == "csc" else 1,
        )
        values = concatenate([combine(self.data, zero), combine(zero, other.data)])
        both = zip(_coordinates(self._entries)[::step], _coordinates(other._entries)[::step])
        rows, columns = map(concatenate, both)
        rows, columns, values = merged(rows, columns, values)
        is_kept = values != 0
        pattern = Pattern.of_sorted(
            entries.as_extents(self.shape[::step]), rows[is_kept], columns[is_kept]
        )
        return (csr_array if step > 0 else csc_array)._of(
            Entries(values[is_kept], pattern, step < 0)
        )

    def __add__(self, other: Any) -> Any:
        return self._combined(other, operator.add)

    def __sub__(self, other: Any) -> Any:
        return self._combined(other, operator.sub)

    def __rsub__(self, other: Any) -> Any:
        return self._combined(other, lambda own, given: given - own)

    __radd__ = __add__

    # The rest

    def __bool__(self) -> bool:
        if self.shape != (1, 1):
            raise ValueError(f"a sparse array of shape {self.shape} is neither true nor false")
        return bool(self.nnz)

    def __getattr__(self, name: str) -> Any:
        kind = (
            None
            if name[0] == "_"
            else getattr(fallback.scipys("scipy.sparse"), f"{self.format}_array")
        )
        if kind is None or not hasattr(kind, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if callable(getattr(kind, name)):
            return _by_scipy(name).__get__(self)
        return _by_scipy("__getattribute__")(self, name)


for _name in ["eq", "ne", "lt", "le", "gt", "ge", "pow", "round", "getitem", "setitem"]:
    setattr(sparray, f"__{_name}__", _by_scipy(f"__{_name}__"))
sparray.__hash__ = None  # type: ignore[assignment,method-assign]


def _coordinates(found: Entries) -> tuple[Array, Array]:
    rows, columns = found.pattern.rows, found.pattern.columns
    return (columns, rows) if found.is_transposed else (rows, columns)


class _Compressed(sparray):
    @classmethod
    def _arranged(cls, found: Entries) -> Entries:
        values, pattern, is_transposed = found
        is_turned = is_transposed != (cls.format == "csc")
        if pattern.starts is not None and not is_turned:
            return found
        shape = pattern.shape[::-1] if is_turned else pattern.shape
        if pattern.starts is None:
            rows, columns, values = merged(
                *_coordinates(Entries(values, pattern, is_turned)), values
            )
            return Entries(values, Pattern.of_sorted(shape, rows, columns), cls.format == "csc")
        lines = pattern.by_columns
        assert lines.indices is not None and lines.order is not None
        pattern = Pattern(shape, None, lines.indices, lines.starts)
        return Entries(taken(values, lines.order), pattern, cls.format == "csc")

    def _arrays(self) -> tuple[Any, ...]:
        return self.data, self.indices, self.indptr

    @property
    def indices(self) -> Array:
        """The column of each entry in CSR, and its row in CSC."""
        return self._entries.pattern.columns

    @property
    def indptr(self) -> Array:
        """Where the entries of each row start in CSR, and those of each column in CSC."""
        return self._entries.pattern.by_rows.starts


class csr_array(_Compressed):
    """A sparse array on the device, stored by rows. Its product with a dense array is fastest.

    Make one from a dense array, a shape, ``(data, indices, indptr)`` or a sparse array of SciPy.
    Unlike SciPy's, it always has two axes, and its indices are read-only.
    """

    __module__, format = "clarion.scipy.sparse", "csr"


class csc_array(_Compressed):
    """A sparse array on the device, stored by columns. See :class:`csr_array`."""

    __module__, format = "clarion.scipy.sparse", "csc"


class coo_array(sparray):
    """A sparse array on the device, stored as coordinates. See :class:`csr_array`."""

    __module__, format = "clarion.scipy.sparse", "coo"

    @classmethod
    def _arranged(cls, found: Entries) -> Entries:
        if (pattern := found.pattern).starts is None:
            return found
        return found._replace(pattern=Pattern(pattern.shape, pattern.rows, pattern.columns))

    def _arrays(self) -> tuple[Any, ...]:
        return self.data, self.coords

    @property
    def coords(self) -> tuple[Array, Array]:
        """The row and the column of each entry."""
        return _coordinates(self._entries)

    row = property(lambda self: self.coords[0], doc="The row of each entry.")
    col = property(lambda self: self.coords[1], doc="The column of each entry.")


FORMATS: dict[str, type[sparray]] = {x.format: x for x in (csr_array, csc_array, coo_array)}
fallback.COUNTERPARTS.update({each.__name__: each for each in FORMATS.values()})
