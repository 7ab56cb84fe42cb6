"""A call in NumPy's terms: served by our function if that takes it, and by the fallback if not.

Every way in comes here: ``xp.f``, ``np.f`` of a Clarion array, and the methods of an array.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from clarion._array import fallback
from clarion._core.errors import Unsupported
from clarion._engine.scalars import NUMBER_TYPES
from clarion._engine.storage import Handle

_Function = Callable[..., Any]
_Method = TypeVar("_Method", bound=_Function)

OURS: dict[_Function, _Function] = {}
"""By NumPy's function. The package fills it as it is imported."""

# NumPy's default for `keepdims` and others, which libraries pass on.
_NOT_GIVEN = vars(np)["_NoValue"]
PLAIN = NUMBER_TYPES | {np.ndarray, np.memmap, tuple, list, str, type, type(None)}
# These make a plain array of anything, in NumPy too.
_CONVERSIONS = {np.array, np.asarray, np.ascontiguousarray, np.asfortranarray, np.from_dlpack}


def has_own_rules(kind: type) -> bool:
    """Whether NumPy treats it as more than its elements: a masked array, a matrix, a table."""
    if kind in PLAIN or issubclass(kind, Handle):
        return False
    return hasattr(kind, "__array_ufunc__")


def call(
    kind: type[Handle], theirs: _Function, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    ours = OURS.get(theirs)
    if options:
        options = {name: x for name, x in options.items() if x is not _NOT_GIVEN}
    for each in (*arguments, *options.values()) if options else arguments:
        if type(each) is kind or type(each) in PLAIN:
            continue
        if has_own_rules(type(each)) and (theirs not in _CONVERSIONS or options.get("subok")):
            ours = None
    if ours is not None:
        try:
            return ours(*arguments, **options)
        except Unsupported:
            pass
        except TypeError:
            if _bound(ours, arguments, options):
                raise
            bound = _bound(theirs, arguments, options)
            if bound is None and _signature(theirs) is not None:
                raise
            if bound is not None and (translated := _translated(ours, bound)) is not None:
                try:
                    return ours(*translated.args, **translated.kwargs)
                except Unsupported:
                    pass
    name = f"{getattr(theirs, '__module__', None) or 'numpy'}.{theirs.__name__}"
    return fallback.on_host(kind, name, theirs, arguments, options)


def method_on_host(
    x: Handle, name: str, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    def function(array: Any, /, *rest: Any, **named: Any) -> Any:
        return getattr(array, name)(*rest, **named)

    return fallback.on_host(type(x), f"ndarray.{name}", function, (x, *arguments), options)


def or_on_host(ours: _Method) -> _Method:
    """A method of ours, and NumPy's method of that name for what ours does not take."""

    @functools.wraps(ours)
    def method(self: Handle, /, *arguments: Any, **options: Any) -> Any:
        try:
            return ours(self, *arguments, **options)
        except Unsupported:
            pass
        except TypeError:
            given = (self, *arguments), options
            if _bound(ours, *given) or not _is_numpys(ours.__name__, *given):
                raise
        return method_on_host(self, ours.__name__, arguments, options)

    return cast(_Method, method)


def _is_numpys(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> bool:
    """The signatures of NumPy's methods are open or missing, so its functions' come first."""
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
    """NumPy's arguments as ours, unless one that we lack asks for anything."""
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
    # There is no subclass to keep: NumPy is given the calls that have one.
    if value is default or (name == "subok" and type(value) is bool):
        return True
    if name == "like":
        return isinstance(value, Handle)
    return type(value) is type(default) and isinstance(value, str | int) and value == default
