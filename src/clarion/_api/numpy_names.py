"""Every name of NumPy's that Clarion lacks, and the table by which NumPy finds Clarion's."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from clarion._api import splitting
from clarion._array import fallback, function_protocol
from clarion._array.array import Array

_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


class _EitherArray(type):
    def __instancecheck__(cls, value: object) -> bool:
        return (
            isinstance(value, Array | np.ndarray)
            if cls is ndarray
            else super().__instancecheck__(value)
        )

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        return (
            np.ndarray(*arguments, **options)
            if cls is ndarray
            else super().__call__(*arguments, **options)
        )


class ndarray(np.ndarray, metaclass=_EitherArray):  # type: ignore[type-arg,unused-ignore]
    """For ``isinstance``, which is true of Clarion's arrays and of NumPy's."""

    __module__ = "clarion"


def on_host(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return fallback.on_host(Array, name, function, arguments, options)

    for method in _UFUNC_METHODS if isinstance(function, np.ufunc) else ():
        setattr(wrapper, method, on_host(f"{name}.{method}", getattr(function, method)))
    return wrapper


class _Indexed:
    """As ``r_`` and ``c_`` are."""

    def __init__(self, name: str, original: Any) -> None:
        self._name, self._original = name, original

    def __getitem__(self, key: Any) -> Any:
        return fallback.on_host(Array, self._name, self._original.__getitem__, (key,), {})


def with_methods_on_host(kind: type) -> type:
    """A subclass whose methods go through the fallback. NumPy's shuffle would swap our views."""
    names = [x for x in vars(kind) if not x.startswith("_") and callable(getattr(kind, x))]
    methods = {x: on_host(f"numpy.random.{kind.__name__}.{x}", getattr(kind, x)) for x in names}
    return type(kind.__name__, (kind,), methods | {"__module__": "clarion.random"})


def borrower(theirs: str, ours: dict[str, Any]) -> Callable[[str], Any]:
    """The ``__getattr__`` of a module of ours. This also shows NumPy the functions that it has."""
    _register(theirs, ours)

    def attribute(name: str) -> Any:
        try:
            if name.startswith("_"):
                raise AttributeError(name)
            value = getattr(importlib.import_module(theirs), name)
        except AttributeError:
            raise AttributeError(f"module {ours['__name__']!r} has no attribute {name!r}") from None
        if value is np.r_ or value is np.c_:
            value = _Indexed(f"{theirs}.{name}", value)
        elif name == "RandomState":
            value = with_methods_on_host(value)
        elif is_function(value):
            value = on_host(f"{theirs}.{name}", value)
        ours[name] = value
        return value

    return attribute


def is_function(value: Any) -> bool:
    return (
        callable(value) and not isinstance(value, type | ModuleType) and hasattr(value, "__name__")
    )


def _register(theirs: str, ours: Mapping[str, Any]) -> None:
    module = importlib.import_module(theirs)
    for name in ours["__all__"]:
        if is_function(function := vars(module).get(name)):
            function_protocol.OURS[function] = ours[name]  # type: ignore[index]


function_protocol.OURS[stride_tricks.sliding_window_view] = splitting.sliding_window_view
function_protocol.OURS[stride_tricks.as_strided] = splitting.as_strided
