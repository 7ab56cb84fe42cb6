"""NumPy's functions on Clarion arrays: ours where we have one that takes the arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clarion._array import fallback
from clarion._core.errors import Unsupported
from clarion._engine.storage import Handle

OURS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""By NumPy's function. The package fills it as it is imported."""


def call(
    kind: type[Handle],
    theirs: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
) -> Any:
    if (ours := OURS.get(theirs)) is not None:
        try:
            return ours(*arguments, **options)
        except Unsupported:
            pass
        except TypeError:
            if _bound(ours, arguments, options):
                raise
            # The standard's first arguments have no names, and NumPy's do.
            bound = _bound(theirs, arguments, options)
            if bound and len(bound.args) > len(arguments):
                return call(kind, theirs, bound.args, bound.kwargs)
    name = f"{getattr(theirs, '__module__', None) or 'numpy'}.{theirs.__name__}"
    return fallback.on_host(kind, name, theirs, arguments, options)


def _bound(
    function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(function).bind(*arguments, **options)
    except (TypeError, ValueError):
        return None
