"""Dispatch: a NumPy call goes to Clarion's function if that takes it, and else to the fallback.

Every entry point comes here: ``xp.f``, ``np.f`` of a Clarion array, the methods of an array, and
``ndarray + array``. The signatures decide, before anything runs. After that, only
:class:`Unsupported`, which a function raises for a value that the device lacks, falls back.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from clarion._compiler.operations import UFUNCS
from clarion._core.errors import Unsupported
from clarion._numpy import fallback
from clarion._numpy.ndarray import Array, add_methods
from clarion._runtime.loops import NUMBER_TYPES

_Function = Callable[..., Any]

OURS: dict[_Function, _Function] = {}
"""Clarion's function for each of NumPy's. Each public module registers its own on import."""

UFUNC_METHODS: dict[str, Callable[[np.ufunc, Sequence[Any], dict[str, Any]], Any]] = {}
"""The methods of ufuncs, by name. Each returns None, with no effect, if the device cannot."""

# Clarion's modules of these names are imported on first use, which may be through NumPy's.
_SUBMODULES = {"numpy.fft": "fft", "numpy.linalg": "linalg"}
# NumPy's default for `keepdims` and others, which libraries pass on.
_NOT_GIVEN = vars(np)["_NoValue"]
PLAIN = NUMBER_TYPES | {np.ndarray, np.memmap, tuple, list, str, type, type(None)}
_ARRAYS_AND_NUMBERS = NUMBER_TYPES - {np.longdouble, np.clongdouble} | {Array}
# These make a plain array of anything, in NumPy too.
_CONVERSIONS = {np.array, np.asarray, np.ascontiguousarray, np.asfortranarray, np.from_dlpack}
# Options of a ufunc, with the values at which they have no effect.
_ASK_NOTHING: dict[str, list[Any]] = {
    "casting": ["same_kind"],
    "order": ["K"],
    "subok": [True, False],
}


def has_own_rules(kind: type) -> bool:
    """Whether NumPy treats it as more than its elements: a masked array, a matrix, a table."""
    if kind in PLAIN or issubclass(kind, Array):
        return False
    return hasattr(kind, "__array_ufunc__")


@functools.lru_cache(maxsize=4096)
def takes(function: _Function, count: int, *names: str) -> bool:
    """Whether a function accepts ``count`` positional arguments and these keywords."""
    return _bound(function, range(count), dict.fromkeys(names)) is not None


def call(theirs: _Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Serve a call of NumPy's function ``theirs``, on the device if possible."""
    ours = OURS.get(theirs)
    if options:
        options = {name: x for name, x in options.items() if x is not _NOT_GIVEN}
    for each in (*arguments, *options.values()) if options else arguments:
        if type(each) is Array or type(each) in PLAIN:
            continue
        if has_own_rules(type(each)) and (theirs not in _CONVERSIONS or options.get("subok")):
            ours = None
    if ours is not None:
        try:
            if takes(ours, len(arguments), *options):
                return ours(*arguments, **options)
            bound = _bound(theirs, arguments, options)
            if bound is None and _signature(theirs) is not None:
                # Neither function takes these arguments, so let Python raise its TypeError.
                return ours(*arguments, **options)
            if bound is not None and (translated := _translated(ours, bound)) is not None:
                return ours(*translated.args, **translated.kwargs)
        except Unsupported:
            pass
    return on_host(theirs, arguments, options)


def name_of(function: Any) -> str:
    """The name in messages for one of NumPy's functions, or for a method of a ufunc."""
    name = getattr(function, "__name__", type(function).__name__)
    receiver = getattr(function, "__self__", None)
    if isinstance(receiver, np.ufunc):
        return f"{name_of(receiver)}.{name}"
    return f"{getattr(function, '__module__', None) or 'numpy'}.{name}"


def on_host(theirs: _Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    return fallback.on_host(name_of(theirs), theirs, arguments, options)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if (
        not options
        and ufunc.__name__ in UFUNCS
        and _ARRAYS_AND_NUMBERS.issuperset(map(type, inputs))
    ):
        # Fast paths for the usual calls.
        if method == "__call__" and ufunc in OURS:
            return OURS[ufunc](*inputs)
        if (
            method == "outer"
            and ufunc in OURS
            and [*map(type, inputs)] == [Array] * 2
            and ufunc.nin == 2
        ):
            return OURS[ufunc](inputs[0][(..., *[None] * inputs[1].ndim)], inputs[1])
    outs = options.get("out", ())
    outs = outs if isinstance(outs, tuple) else (outs,)
    for operand in (*inputs, *outs):
        if not isinstance(operand, Array | np.ndarray) and hasattr(operand, "__array_ufunc__"):
            return NotImplemented
    name = ufunc.__name__
    if not any(isinstance(x, np.ndarray) for x in outs) and not any(
        has_own_rules(type(x)) for x in inputs
    ):
        own = {key: x for key, x in options.items() if x not in _ASK_NOTHING.get(key, ())}
        with suppress(Unsupported):
            result = _ufunc_on_device(ufunc, method, inputs, outs, own)
            if result is not None:
                return None if method == "at" else result
    label = f"numpy.{name}" if vars(np).get(name) is ufunc else name
    label = label if method == "__call__" else f"{label}.{method}"
    return fallback.on_host(label, getattr(ufunc, method), inputs, options)


def _ufunc_on_device(
    ufunc: np.ufunc,
    method: str,
    inputs: Sequence[Any],
    outs: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    if ufunc not in OURS or len(outs) > 1:
        return None
    options = options | {"out": outs[0]} if outs else options
    if ufunc.signature and ufunc is not np.matmul:
        is_taken = method == "__call__" and options.keys() <= {"axis"}
        return OURS[ufunc](*inputs, **options) if is_taken else None
    return UFUNC_METHODS[method](ufunc, inputs, options)


def as_method(theirs: _Function) -> _Function:
    """The method that calls one of NumPy's functions, with the array first."""

    def method(self: Array, /, *arguments: Any, **options: Any) -> Any:
        return call(theirs, (self, *arguments), options)

    return method


def numpys_method(name: str) -> _Function:
    """The method that calls NumPy's method of this name, through the host fallback."""

    def function(array: Any, /, *rest: Any, **named: Any) -> Any:
        return getattr(array, name)(*rest, **named)

    def method(self: Array, /, *arguments: Any, **options: Any) -> Any:
        return fallback.on_host(f"ndarray.{name}", function, (self, *arguments), options)

    return method


def or_on_host(ours: _Function) -> _Function:
    """Wrap a method, so that what it does not take goes to NumPy's method of the same name."""
    name = ours.__name__.lstrip("_")
    theirs = numpys_method(name)

    @functools.wraps(ours)
    def method(*arguments: Any, **options: Any) -> Any:
        if takes(ours, len(arguments), *options) or not _is_numpys(name, arguments, options):
            try:
                return ours(*arguments, **options)
            except Unsupported:
                pass
        return theirs(*arguments, **options)

    return method


def _is_numpys(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> bool:
    """Whether NumPy's method accepts these arguments.

    The signatures of its methods are vague or missing, so its function of that name is preferred.
    """
    theirs = getattr(np, name, None) if name != "astype" else None
    theirs = theirs or getattr(np.ndarray, name)
    return _signature(theirs) is None or _bound(theirs, arguments, options) is not None


@functools.cache
def _signature(function: _Function) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _bound(
    function: _Function, arguments: Sequence[Any], options: Mapping[str, Any]
) -> inspect.BoundArguments | None:
    signature = _signature(function)
    try:
        return None if signature is None else signature.bind(*arguments, **options)
    except TypeError:
        return None


def _translated(ours: _Function, given: inspect.BoundArguments) -> inspect.BoundArguments | None:
    """Bind a call of NumPy's function to ours. Return None if it uses a parameter that we lack."""
    own = cast(inspect.Signature, _signature(ours)).parameters
    # The standard's first arguments have no names, and NumPy's do.
    unnamed = sum(each.kind is each.POSITIONAL_ONLY for each in own.values())
    arguments: list[Any] = []
    options: dict[str, Any] = {}
    for place, (name, theirs) in enumerate(given.signature.parameters.items()):
        value = given.arguments.get(name, theirs.default)
        if theirs.kind is theirs.VAR_KEYWORD:
            options |= given.arguments.get(name, {})
        elif theirs.kind is theirs.VAR_POSITIONAL:
            arguments += given.arguments.get(name, ())
        elif _asks_nothing(name, value, theirs.default):
            continue
        elif place < unnamed:
            arguments.append(value)
        else:
            options[name] = value
    return _bound(ours, arguments, options)


def _asks_nothing(name: str, value: Any, default: Any) -> bool:
    """Whether an argument has no effect, as when it has its default value."""
    # `subok` has no effect, since every call with a subclass goes to NumPy.
    if value is default or (name == "subok" and type(value) is bool):
        return True
    if name == "like":
        return isinstance(value, Array)
    return type(value) is type(default) and isinstance(value, str | int) and value == default


def _array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    return call_ufunc(ufunc, method, inputs, options)


def _array_function(self: Array, function: Any, types: Any, arguments: Any, options: Any) -> Any:
    if not all(issubclass(each, Array | np.ndarray) for each in types):
        return NotImplemented
    # Dask asks in this way whether we have structured dtypes. A fallback would say yes.
    if function is np.empty_like and np.dtype(options.get("dtype")).names:
        return NotImplemented
    if function not in OURS and (name := _SUBMODULES.get(getattr(function, "__module__", ""))):
        getattr(sys.modules["clarion"], name)
    return call(function, arguments, options)


def _array_namespace(self: Array, *, api_version: str | None = None) -> Any:
    if api_version not in (None, *(f"{year}.12" for year in range(2021, 2026))):
        raise ValueError(f"the array API standard has no version {api_version!r} up to 2025.12")
    return sys.modules["clarion"]


add_methods(
    __array_ufunc__=_array_ufunc,
    __array_function__=_array_function,
    __array_namespace__=_array_namespace,
)
