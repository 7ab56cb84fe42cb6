"""Building the public modules: register Clarion's functions, and fill in NumPy's other names."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from clarion._core.errors import Unsupported
from clarion._numpy import dispatch, elementwise, fallback, notes, splitting
from clarion._numpy.dispatch import takes
from clarion._numpy.ndarray import Array

# No public name leads to these, but importing them adds methods or registers something.
for _topic in ("conversion", "flags", "old_pickles", "pickling", "printing", "ufuncs"):
    importlib.import_module(f"{__package__}.{_topic}")

published: dict[Any, Any] = {}
"""The public function for each of NumPy's: Clarion's own, wrapped with the fallback."""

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
    """The type for ``isinstance``, which matches both Clarion's arrays and NumPy's.

    Calling it with a shape makes an uninitialised array on the device, as :func:`empty` does.
    """

    __module__ = "clarion"


def on_host(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of NumPy's functions, so that every call goes through the fallback."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return fallback.on_host(name, function, arguments, options)

    wrapper.__doc__ = notes.on_host(function.__doc__)
    return elementwise.like_ufunc(wrapper, function) if isinstance(function, np.ufunc) else wrapper


def publish(theirs: str, ours: dict[str, Any], **deferred: str) -> Callable[[str], Any]:
    """Register a public module's functions as NumPy's, and return that module's ``__getattr__``.

    Only the public names get the fallback. Inside Clarion a function raises ``Unsupported``, so
    that what falls back is the user's own call, and not some step of it.

    The ``deferred`` names are imported on first use, each from a ``module`` or ``module:name``.
    """
    module = importlib.import_module(theirs)
    for name in ours["__all__"]:
        if is_function(function := vars(module).get(name)) and name[0] != "_":
            ours[name] = _public(function, ours[name], ours["__name__"], name)

    def attribute(name: str) -> Any:
        if name in deferred:
            home, _, member = deferred[name].partition(":")
            found = importlib.import_module(home)
            return ours.setdefault(name, getattr(found, member) if member else found)
        try:
            if name.startswith("_"):
                raise AttributeError(name)
            value = getattr(module, name)
        except AttributeError:
            raise AttributeError(f"module {ours['__name__']!r} has no attribute {name!r}") from None
        if value is np.lib:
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
    """Register ``ours`` for NumPy's function, and return it with the fallback and the notes."""
    are_plain = (dispatch.PLAIN | {Array}).issuperset

    def function(*arguments: Any, **options: Any) -> Any:
        given = (*arguments, *options.values()) if options else arguments
        if not (are_plain(map(type, given)) and takes(ours, len(arguments), *options)):
            return dispatch.call(theirs, arguments, options)
        # The fast path, which saves the frame of `dispatch.call`.
        try:
            return ours(*arguments, **options)
        except Unsupported:
            pass
        return dispatch.on_host(theirs, arguments, options)

    if theirs not in published:
        dispatch.OURS[theirs] = ours
        is_ufunc = isinstance(theirs, np.ufunc)
        if not is_ufunc:
            public = functools.wraps(ours)(function)
            public.__name__ = theirs.__name__
        else:
            # The plain elementwise functions take every argument already.
            public = ours if hasattr(ours, "reduce") else elementwise.composite(theirs, ours)
        key = f"{module}.{name}".removeprefix("clarion.")
        # An alias, such as `abs`, has the notes of NumPy's main name.
        key = theirs.__name__ if "." not in key else key
        public.__doc__ = notes.on_device(ours.__doc__, key, is_ufunc and not theirs.signature)
        published[theirs] = _named(public, module, name)
    return published[theirs]


def _named(function: Any, module: str, name: str) -> Any:
    """Set the module and the name by which pickle looks a function up."""
    function.__module__, function.__qualname__ = module, name
    return function


def _downloading(assertion: Callable[..., None]) -> Callable[..., None]:
    """Wrap one of ``numpy.testing``'s assertions, so that it gets NumPy's arrays and scalars.

    They tell a scalar from an array by its type. Like printing, this is not counted as a fallback.
    """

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
    """Make a proxy for one of NumPy's modules, with some of its names replaced."""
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
