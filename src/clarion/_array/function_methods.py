"""The methods of an array that NumPy also has as functions, and those that only NumPy has."""

from typing import Any, Self

import numpy as np

from clarion._array import fallback, function_protocol
from clarion._array.indexing import assign
from clarion._engine.storage import Handle


def _like(function: Any) -> Any:
    def method(self: Handle, *arguments: Any, **options: Any) -> Any:
        return function_protocol.call(type(self), function, (self, *arguments), options)

    method.__doc__ = f"See :func:`clarion.{function.__name__}`."
    return method


def _on_host(name: str) -> Any:
    def method(self: Handle, *arguments: Any, **options: Any) -> Any:
        def function(array: Any, *rest: Any, **named: Any) -> Any:
            return getattr(array, name)(*rest, **named)

        return fallback.on_host(
            type(self), f"ndarray.{name}", function, (self, *arguments), options
        )

    method.__doc__ = "NumPy's method, through the host fallback."
    return method


class FunctionMethods(Handle):
    __slots__ = ()

    argpartition = _like(np.argpartition)
    argsort = _like(np.argsort)
    choose = _like(np.choose)
    cumprod = _like(np.cumprod)
    cumsum = _like(np.cumsum)
    diagonal = _like(np.diagonal)
    dot = _like(np.dot)
    nonzero = _like(np.nonzero)
    put = _like(np.put)
    repeat = _like(np.repeat)
    searchsorted = _like(np.searchsorted)
    take = _like(np.take)
    trace = _like(np.trace)
    byteswap = _on_host("byteswap")
    partition = _on_host("partition")

    def compress(self, condition: Any, axis: int | None = None, out: Self | None = None) -> Any:
        """See :func:`clarion.compress`."""
        return function_protocol.call(type(self), np.compress, (condition, self, axis, out), {})

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort in place, along one axis."""
        options = {"axis": axis.__index__(), "kind": kind, "stable": stable}
        assign(self, function_protocol.call(type(self), np.sort, (self,), options))
