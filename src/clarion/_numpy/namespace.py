"""Every name of NumPy's that Clarion lacks, and the table by which NumPy finds Clarion's."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from clarion._core.errors import Unsupported
from clarion._numpy import dispatch, elementwise, fallback, splitting
from clarion._numpy.array import Array
from clarion._numpy.dispatch import takes
from clarion._numpy.random.numpys_draws import OF_STATE

# No public name leads to these, but importing them adds methods or registers something.
for _topic in ("conversion", "flags", "old_pickles", "pickling", "printing", "ufuncs"):
    importlib.import_module(f"{__package__}.{_topic}")

published: dict[Any, Any] = {}
"""Our public function for each of NumPy's."""

_ASSERTIONS = {f"assert_{x}equal" for x in ("", "almost_", "approx_", "array_", "array_almost_")}


class _EitherArray(type):
    def __instancecheck__(cls, value: object) -> bool:
        if cls is not ndarray:
            return super().__instancecheck__(value)
        if isinstance(value, Array):
            return not value._layout.is_scalar
        return isinstance(value, np.ndarray)

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is not ndarray:
            return super().__call__(*arguments, **options)
        if len(arguments) <= 2 and options.keys() <= {"shape", "dtype", "order"}:
            return dispatch.call(np.empty, arguments, options)
        return np.ndarray(*arguments, **options)


class ndarray(np.ndarray, metaclass=_EitherArray):  # type: ignore[type-arg,unused-ignore]
    """For ``isinstance``, which is true of Clarion's arrays and of NumPy's."""

    __module__ = "clarion"


def on_host(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return fallback.on_host(name, function, arguments, options)

    return elementwise.like_ufunc(wrapper, function) if isinstance(function, np.ufunc) else wrapper


def _random_state(kind: type) -> type:
    """A subclass that draws on the device, or else through the fallback.

    NumPy's own shuffle would swap our views.
    """
    inside = ContextVar("inside", default=False)

    def method(name: str) -> Callable[..., Any]:
        theirs = getattr(kind, name)
        counted = on_host(f"numpy.random.{kind.__name__}.{name}", theirs)

        def outermost(*arguments: Any, **options: Any) -> Any:
            if name in OF_STATE and takes(OF_STATE[name], len(arguments), *options):
                with suppress(Unsupported):
                    return OF_STATE[name](*arguments, **options)
            return counted(*arguments, **options)

        @functools.wraps(theirs)
        def function(*arguments: Any, **options: Any) -> Any:
            # NumPy's methods call each other, and expect their own arrays.
            chosen, token = theirs if inside.get() else outermost, inside.set(True)
            try:
                return chosen(*arguments, **options)
            finally:
                inside.reset(token)

        return function

    names = [x for x in vars(kind) if not x.startswith("_") and callable(getattr(kind, x))]
    methods: dict[str, Any] = {name: method(name) for name in names}
    return type(kind.__name__, (kind,), methods | {"__module__": "clarion.random"})


def publish(theirs: str, ours: dict[str, Any]) -> Callable[[str], Any]:
    """Register a public module's functions as NumPy's, and return that module's ``__getattr__``.

    Only the public names are replaced: within Clarion, a function refuses what it cannot do, so
    that the fallback is of the call that the user made.
    """
    module = importlib.import_module(theirs)
    for name in ours["__all__"]:
        if is_function(function := vars(module).get(name)) and name[0] != "_":
            ours[name] = _public(function, ours[name], ours["__name__"], name)

    def attribute(name: str) -> Any:
        try:
            if name.startswith("_"):
                raise AttributeError(name)
            value = getattr(module, name)
        except AttributeError:
            raise AttributeError(f"module {ours['__name__']!r} has no attribute {name!r}") from None
        if name == "RandomState":
            value = _random_state(value)
        elif value is np.lib:
            value = _standing_for(np.lib, stride_tricks=_STRIDE_TRICKS)
        elif name == "testing":
            checks = {x: _downloading(f) for x, f in vars(value).items() if x in _ASSERTIONS}
            value = _standing_for(value, **checks)
        elif is_function(value) and value in published:
            value = published[value]
        elif is_function(value):
            value = _named(on_host(f"{theirs}.{name}", value), ours["__name__"], name)
        ours[name] = value
        return value

    return attribute


def _public(theirs: Any, ours: Any, module: str, name: str) -> Any:
    are_plain = (dispatch.PLAIN | {Array}).issuperset

    def function(*arguments: Any, **options: Any) -> Any:
        given = (*arguments, *options.values()) if options else arguments
        if not (are_plain(map(type, given)) and takes(ours, len(arguments), *options)):
            return dispatch.call(theirs, arguments, options)
        # The usual call is spared a frame.
        try:
            return ours(*arguments, **options)
        except Unsupported:
            pass
        return dispatch.on_host(theirs, arguments, options)

    if theirs not in published:
        dispatch.OURS[theirs] = ours
        if not isinstance(theirs, np.ufunc):
            public = functools.wraps(ours)(function)
        else:
            # The plain elementwise functions take every argument already.
            public = ours if hasattr(ours, "reduce") else elementwise.composite(theirs, ours)
        published[theirs] = _named(public, module, name)
    return published[theirs]


def _named(function: Any, module: str, name: str) -> Any:
    """Pickle finds a function by these."""
    function.__module__, function.__qualname__ = module, name
    return function


def _downloading(assertion: Callable[..., None]) -> Callable[..., None]:
    """These tell a scalar from an array by its type. Like printing, they are no fallback."""

    def on_host(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        return x.get()[()] if x._layout.is_scalar else x.get()

    @functools.wraps(assertion)
    def function(*arguments: Any, **options: Any) -> None:
        __tracebackhide__ = True
        named = {name: fallback.mapped(each, on_host) for name, each in options.items()}
        assertion(*fallback.mapped(arguments, on_host), **named)

    return function


def _standing_for(theirs: ModuleType, **ours: Any) -> ModuleType:
    module = ModuleType(theirs.__name__, theirs.__doc__)
    vars(module).update(ours, __getattr__=functools.partial(getattr, theirs))
    return module


def is_function(value: Any) -> bool:
    return (
        callable(value) and not isinstance(value, type | ModuleType) and hasattr(value, "__name__")
    )


def _stride_trick(ours: Callable[..., Array]) -> Any:
    name = ours.__name__
    return _public(getattr(stride_tricks, name), ours, "clarion", f"lib.stride_tricks.{name}")


_STRIDE_TRICKS = _standing_for(
    stride_tricks,
    as_strided=_stride_trick(splitting.as_strided),
    sliding_window_view=_stride_trick(splitting.sliding_window_view),
)
