"""Registering Clarion's array as a Dask chunk: its size, token, functions and serialization."""

import math
from typing import Any

import numpy as np

from clarion._numpy import (
    contractions,
    creation,
    elementwise,
    indexing,
    joining,
    manipulation,
    pickling,
    products,
)
from clarion._numpy.arguments import as_axes
from clarion._numpy.ndarray import Array


def _distinct(x: Array) -> Array:
    """A view with each broadcast axis cut to length 1. Dask's constant arrays are broadcasts."""
    if 0 not in x.strides:
        return x
    return x[tuple(slice(None if stride else 1) for stride in x.strides)]


def register_size(sizeof: Any) -> None:
    sizeof.register(Array, lambda x: _distinct(x).nbytes)


def register_token(tokenize: Any) -> None:
    def token(x: Array) -> Any:
        """Hash the contents. Identity would not do: any view can change the array."""
        # Dask hashes raw memory, which would give an array and its transpose one token.
        values = np.ascontiguousarray(_distinct(x).get())
        return "clarion", x.shape, tokenize.normalize_token(values)

    tokenize.normalize_token.register(Array, token)


def register_type(chunk_types: Any) -> None:
    from clarion._dask.tasks import LocalTasks

    chunk_types.register_chunk_type(Array)
    LocalTasks().register()


def register_functions(dispatch: Any) -> None:
    dispatch.concatenate_lookup.register(Array, joining.concatenate)
    dispatch.take_lookup.register(Array, indexing.take)
    dispatch.tensordot_lookup.register(Array, products.tensordot)
    dispatch.einsum_lookup.register(Array, _einsum)
    dispatch.empty_lookup.register(Array, creation.empty)
    dispatch.numel_lookup.register(Array, _count)
    dispatch.nannumel_lookup.register(Array, _count_numbers)
    dispatch.percentile_lookup.register(Array, _percentile)
    dispatch.to_numpy_dispatch.register(Array, Array.get)


def _einsum(
    subscripts: str,
    *operands: Any,
    dtype: Any = None,
    casting: Any = "safe",
    order: str = "K",
    optimize: Any = False,
) -> Array:
    """``einsum`` with Dask's options. ``order`` is ignored: Dask never relies on it."""
    arrays = creation.as_arrays(*operands)
    if dtype is not None:
        arrays = [each.astype(dtype, casting=casting, copy=False) for each in arrays]
    return contractions.einsum(subscripts, *arrays, optimize=optimize)


# Dask's variance writes into a count unless it is a number, and Clarion's scalars are neither
# numbers nor writeable. So the count of a whole chunk is returned as a NumPy scalar.


def _count(x: Array, axis: Any = None, keepdims: bool = False, dtype: Any = float) -> Any:
    """The number of elements that go into each result of a reduction."""
    axes = as_axes(axis, x.ndim)
    count = math.prod(x.shape[n] for n in axes)
    shape = [
        1 if n in axes else size for n, size in enumerate(x.shape) if keepdims or n not in axes
    ]
    if len(axes) == x.ndim:
        return np.full(shape, count, dtype)[()]
    return creation.full(shape, count, dtype, device=x.device)


def _count_numbers(x: Array, axis: Any = None, **options: Any) -> Any:
    count = (~elementwise.isnan(x)).sum(axis, **options)
    return count.get()[()] if len(as_axes(axis, x.ndim)) == x.ndim else count


def _percentile(x: Array, q: Any, method: str = "linear") -> Any:
    from dask.array.dispatch import percentile_lookup

    return percentile_lookup.dispatch(np.ndarray)(x, q, method)


def register_serialization(serialize: Any) -> None:
    serialize.dask_serialize.register(Array, _to_frames)
    serialize.dask_deserialize.register(Array, _from_frames)


def _to_frames(x: Array) -> tuple[dict[str, Any], list[memoryview]]:
    """Serialize an array. The one frame is the downloaded memory itself, with no further copy."""
    state = pickling.state_of(_distinct(x), protocol=5)
    frame = state.pop("data").raw()
    return {"array": state, "shape": x.shape}, [frame]


def _from_frames(header: dict[str, Any], frames: list[memoryview]) -> Array:
    (frame,) = frames
    x = Array()
    pickling.restore(x, header["array"] | {"data": frame})
    shape = tuple(header["shape"])
    return x if x.shape == shape else manipulation.broadcast_to(x, shape)
