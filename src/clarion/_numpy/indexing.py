"""Reading and assigning elements by a key, by index or by condition."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import BOOL, INT64
from clarion._numpy import advanced_indexing, dispatch
from clarion._numpy.advanced_indexing import key_along, take_along
from clarion._numpy.arguments import along, as_axis, as_shape, check_out, is_weak, on_axis, promoted
from clarion._numpy.conversion import only_element
from clarion._numpy.copies import as_mask, assign, deliver
from clarion._numpy.creation import as_arrays, as_integers, asarray, zeros
from clarion._numpy.dispatch import as_method
from clarion._numpy.joining import resize, stack
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.ranges import arange
from clarion._numpy.recording import where as choose
from clarion._numpy.routines import counting
from clarion._numpy.splitting import diagonal


def _item(self: Array, *index: Any) -> Any:
    if not index:
        return only_element(self, ValueError).item()
    key = index[0] if len(index) == 1 else index
    return (self[key] if isinstance(key, tuple) else self.reshape(-1)[key]).item()


def _iter(self: Array) -> Iterator[Array]:
    if not self._layout.shape:
        raise TypeError("iteration over a 0-d array")
    return map(self.__getitem__, range(len(self)))


def _compared(comparison: Any) -> Any:
    return lambda flat, other: comparison(flat.base.reshape(-1), other)


class Flat:
    """The elements in C order."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._visited = 0

    @property
    def base(self) -> Array:
        return self._array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self._visited == len(self):
            raise StopIteration
        self._visited += 1
        return self._array[np.unravel_index(self._visited - 1, self._array.shape)]

    def __getitem__(self, key: Any) -> Array:
        return self._array.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        flat = self._array.reshape(-1)
        if isinstance(key, int | np.integer):
            flat[key] = value
        else:
            is_here = isinstance(value, type(flat))
            values = value if is_here else np.asarray(value, flat.dtype)
            if values.size == 1:
                flat[key] = values.reshape(())
            elif values.size:
                is_list = isinstance(key, np.ndarray | type(flat)) and key.dtype.kind != "b"
                shape = key.shape if is_list else flat[key].shape
                flat[key] = values if values.shape == shape else np.resize(values, shape)
        if flat._storage is not self._array._storage:
            self._array[...] = flat.reshape(self._array.shape)

    def copy(self) -> Array:
        return self._array.flatten()

    __eq__, __ne__ = _compared(operator.eq), _compared(operator.ne)
    __lt__, __le__ = _compared(operator.lt), _compared(operator.le)
    __gt__, __ge__ = _compared(operator.gt), _compared(operator.ge)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._array, dtype).ravel()


def _set_flat(self: Array, value: Any) -> None:
    Flat(self)[:] = value


_MODES = {None: "raise", 0: "clip", 1: "wrap", 2: "raise"}


def _by_mode(indices: Any, extent: int, mode: Any) -> Any:
    """Wrap or clip indices. Those on the host stay there, so that a bad one raises at once."""
    if (mode := _MODES.get(mode, mode)) not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise" or not extent:
        return indices
    return indices % extent if mode == "wrap" else indices.clip(0, extent - 1)


def take(
    x: Any, indices: Any, /, axis: int | None = None, out: Array | None = None, mode: str = "raise"
) -> Array:
    """The elements at these indices along an axis, or of the flattened array."""
    array = as_arrays(x, indices)[0] if isinstance(indices, Array) else asarray(x)
    array, axis = along(array, axis)
    chosen = _by_mode(as_integers(indices, "indices", "same_kind"), array.shape[axis], mode)
    if 0 in (before := array.shape[:axis]):
        # NumPy does not check the indices in this case.
        shape = (*before, *chosen.shape, *array.shape[axis + 1 :])
        return deliver(zeros(shape, array.dtype, device=array.device), out)
    result = array[on_axis(axis, chosen[None])]
    return deliver(result[on_axis(axis, 0)], out)


def put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    """Write values, repeated as needed, at indices into the flattened array."""
    check_out(a)
    chosen = _by_mode(as_integers(ind, "indices", "safe").ravel(), a.size, mode)
    if chosen.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    if (values := asarray(v, a.dtype, device=a.device)).size:
        a.flat[chosen] = resize(values, chosen.shape)


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Array:
    """For each line along an axis, the elements at that line's own indices."""
    array, chosen = as_arrays(x, indices)
    array, axis = (array.ravel(), 0) if axis is None else (array, as_axis(axis, array.ndim))
    return take_along(array, chosen, axis)


def put_along_axis(arr: Array, indices: Any, values: Any, axis: int | None) -> None:
    """For each line along an axis, write values at that line's own indices, in place."""
    check_out(arr)
    chosen = asarray(indices, device=arr.device)
    if axis is None:
        (chosen,) = key_along(arr.reshape(-1), chosen, 0)
        arr.flat[chosen] = broadcast_to(asarray(values, arr.dtype, device=arr.device), chosen.shape)
    else:
        arr[key_along(arr, chosen, as_axis(axis, arr.ndim))] = values


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """For each axis, the indices of the nonzero elements."""
    return counting.nonzero(asarray(x))


def flatnonzero(a: Any) -> Array:
    """The indices into the flattened array of the elements that are not zero."""
    return counting.chosen(asarray(a))


def argwhere(a: Any) -> Array:
    """A row of indices for each element that is not zero."""
    array = asarray(a)
    return stack(nonzero(array), 1) if array.ndim else argwhere(array[None])[:, :0]


def compress(condition: Any, a: Any, axis: int | None = None, out: Array | None = None) -> Array:
    """The slices along an axis for which the condition holds."""
    array, mask = as_arrays(a, condition)
    if mask.ndim != 1:
        raise ValueError(f"the condition must be 1-d, not of shape {mask.shape}")
    return take(array, flatnonzero(mask), axis, out)


def extract(condition: Any, arr: Any) -> Array:
    """The elements for which the condition holds."""
    return compress(asarray(condition).ravel(), arr)


def diag(v: Any, k: int = 0) -> Array:
    """A diagonal of a matrix, or the matrix that has a vector as that diagonal."""
    array, k = asarray(v), operator.index(k)
    if array.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not the shape {array.shape}")
    if array.ndim == 2:
        return diagonal(array, k)
    side = array.size + abs(k)
    result = zeros((side, side), array.dtype, device=array.device)
    result.ravel()[max(k, -k * side) :: side + 1][: array.size] = array
    return result


def diagflat(v: Any, k: int = 0) -> Array:
    """The matrix that has the flattened array as a diagonal."""
    return diag(asarray(v).ravel(), k)


def fill_diagonal(a: Array, val: Any) -> None:
    """Set the elements whose indices are all equal."""
    check_out(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"an array of shape {a.shape} has no main diagonal")
    if (values := asarray(val, a.dtype, device=a.device)).size:
        count = min(a.shape)
        a[(arange(count, device=a.device),) * a.ndim] = resize(values, count)


def trace(
    a: Any,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """The sum along a diagonal."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Assign ``src`` to ``dst``, wherever the condition holds."""
    check_out(dst)
    own = promoted(dst._storage.runtime, dst.dtype, src) if is_weak(src) else None
    source = asarray(src, own, device=dst.device).astype(dst.dtype, casting=casting, copy=False)
    if where is not True:
        source = choose(as_mask(dst._storage.runtime, where), source, dst)
    dst[...] = source


def putmask(a: Array, /, mask: Any, values: Any) -> None:
    """Copy ``values``, repeated to the size of ``a``, into ``a`` wherever the mask holds."""
    check_out(a)
    chosen = asarray(mask, BOOL, device=a.device)
    if chosen.size != a.size:
        raise ValueError(f"putmask: a mask of {chosen.size} elements does not suit {a.size}")
    is_array = isinstance(values, np.ndarray) or (
        isinstance(values, Array) and not values._layout.is_scalar
    )
    if is_array and not np.can_cast(values.dtype, a.dtype):
        raise TypeError(f"putmask: {values.dtype} cannot be cast safely to {a.dtype}")
    if (source := asarray(values, a.dtype, device=a.device)).size:
        copyto(a, resize(source, a.shape), where=chosen.reshape(a.shape))


def unravel_index(indices: Any, shape: Any) -> tuple[Array, ...]:
    """Convert flat indices into one index array for each axis of ``shape``."""
    flat, extents, found = asarray(indices), as_shape(shape), []
    if flat.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {flat.dtype}")
    if math.prod(extents) >= 2**63 or (flat.ndim and not extents):
        raise ValueError(f"indices of shape {flat.shape} cannot be unravelled for {extents}")
    if ((flat < 0) | (flat >= math.prod(extents))).any():
        raise ValueError(f"an index is out of bounds for the shape {extents}")
    for extent in reversed(extents):
        flat, index = divmod(flat.astype(INT64), extent)
        found.append(index)
    return tuple(reversed(found))


def _compress(
    self: Array, condition: Any, axis: int | None = None, out: Array | None = None
) -> Any:
    return dispatch.call(np.compress, (condition, self, axis, out), {})


def _put(self: Array, indices: Any, values: Any, mode: str = "raise") -> None:
    dispatch.call(np.put, (self, indices, values, mode), {})


add_methods(
    # The native core does basic indexing itself, and leaves the rest to these.
    _select=lambda self, key: advanced_indexing.select(self, key),
    _assign_selected=lambda self, key, value: advanced_indexing.assign_to(self, key, value),
    _assign=lambda self, value: assign(self, value, checks_scalars=True),
    __iter__=_iter,
    item=_item,
    compress=_compress,
    put=_put,
    flat=property(Flat, _set_flat),
    choose=as_method(np.choose),
    nonzero=as_method(np.nonzero),
    take=as_method(np.take),
    trace=as_method(np.trace),
)
