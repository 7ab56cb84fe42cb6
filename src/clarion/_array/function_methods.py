"""The methods of an array that NumPy also has as functions, and those that only NumPy has."""

import operator
from typing import Any, Self

import numpy as np

from clarion._array import function_protocol
from clarion._array.indexing import assign
from clarion._engine.storage import Handle


def _like(function: Any) -> Any:
    def method(self: Handle, *arguments: Any, **options: Any) -> Any:
        return function_protocol.call(type(self), function, (self, *arguments), options)

    method.__doc__ = f"See :func:`clarion.{function.__name__}`."
    return method


def _on_host(name: str) -> Any:
    def method(self: Handle, *arguments: Any, **options: Any) -> Any:
        return function_protocol.method_on_host(self, name, arguments, options)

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
    repeat = _like(np.repeat)
    searchsorted = _like(np.searchsorted)
    take = _like(np.take)
    trace = _like(np.trace)
    byteswap = _on_host("byteswap")
    getfield = _on_host("getfield")
    setfield = _on_host("setfield")
    dump = _on_host("dump")
    dumps = _on_host("dumps")

    def compress(self, condition: Any, axis: int | None = None, out: Self | None = None) -> Any:
        """See :func:`clarion.compress`."""
        return function_protocol.call(type(self), np.compress, (condition, self, axis, out), {})

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """See :func:`clarion.put`."""
        function_protocol.call(type(self), np.put, (self, indices, values, mode), {})

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: Any = None,
        *,
        stable: bool | None = None,
        descending: bool | None = None,
    ) -> None:
        """Sort in place, along one axis."""
        arguments = (self, operator.index(axis), kind)
        options = {"stable": stable} | ({} if order is None else {"order": order})
        options |= {} if descending is None else {"descending": descending}
        assign(self, function_protocol.call(type(self), np.sort, arguments, options))

    def partition(
        self, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None
    ) -> None:
        """In place. See :func:`clarion.partition`."""
        arguments = (self, kth, operator.index(axis), kind, order)
        assign(self, function_protocol.call(type(self), np.partition, arguments, {}))
