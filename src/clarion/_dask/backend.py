"""The ``array.backend`` named ``clarion``: how Dask makes arrays whose chunks are Clarion's."""

from __future__ import annotations

from typing import Any

import dask.array as da
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch

from clarion._dask import random
from clarion._numpy import creation
from clarion._numpy.ndarray import Array


def _create(name: str, *arguments: Any, meta: Any = None, **options: Any) -> Any:
    """Call Dask's own creation function, with a ``meta`` that makes its chunks Clarion's."""
    create = getattr(array_creation_dispatch.dispatch("numpy"), name)
    return create(*arguments, meta=creation.empty(0, bool) if meta is None else meta, **options)


class Backend(ArrayBackendEntrypoint):
    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return creation.asarray

    @classmethod
    def to_backend(cls, data: da.Array, **options: Any) -> Any:
        if isinstance(data._meta, Array):
            return data
        meta = creation.empty((0,) * data.ndim, options.get("dtype", data.dtype))
        return data.map_blocks(cls.to_backend_dispatch(), meta=meta, **options)

    @property
    def RandomState(self) -> type:
        return random.RandomState

    @property
    def default_bit_generator(self) -> type:
        return random.Seeds

    @staticmethod
    def ones(*arguments: Any, **options: Any) -> Any:
        return _create("ones", *arguments, **options)

    @staticmethod
    def zeros(*arguments: Any, **options: Any) -> Any:
        return _create("zeros", *arguments, **options)

    @staticmethod
    def empty(*arguments: Any, **options: Any) -> Any:
        return _create("empty", *arguments, **options)

    @staticmethod
    def full(*arguments: Any, **options: Any) -> Any:
        return _create("full", *arguments, **options)

    @staticmethod
    def arange(*arguments: Any, like: Any = None, **options: Any) -> Any:
        create = array_creation_dispatch.dispatch("numpy").arange
        steps = create(
            *arguments, like=creation.empty(0, bool) if like is None else like, **options
        )
        if not isinstance(steps._meta, Array) or len(steps.dask.layers) > 1:
            return steps
        # Dask leaves `like` out of a range's keys, so a cluster would take NumPy's chunks for ours.
        name = f"clarion_{steps.name}"
        graph = {(name, n): task.substitute({}, (name, n)) for (_, n), task in steps.dask.items()}
        return da.Array(graph, name, steps.chunks, meta=steps._meta)
