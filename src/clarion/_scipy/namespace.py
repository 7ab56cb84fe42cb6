"""The public modules under ``clarion.scipy``: our functions first, and then the rest of SciPy's."""

import functools
from collections.abc import Callable
from typing import Any

from clarion._core.errors import Unsupported
from clarion._numpy.dispatch import has_own_rules, takes
from clarion._numpy.namespace import is_function
from clarion._scipy import fallback
from clarion._scipy.sparse.arrays import issparse


def publish(ours: dict[str, Any]) -> Callable[[str], Any]:
    """Give a public module's functions the fallback, and return that module's ``__getattr__``."""
    module = ours["__name__"].removeprefix("clarion.")

    def named(function: Any, name: str) -> Any:
        # Pickle finds a function by these.
        function.__module__, function.__qualname__, function.__name__ = ours["__name__"], name, name
        return function

    for name in ours["__all__"]:
        if is_function(ours[name]):
            ours[name] = named(_public(module, name, ours[name]), name)

    def attribute(name: str) -> Any:
        if name.startswith("_") or not hasattr(fallback.scipys(module), name):
            raise AttributeError(f"module {ours['__name__']!r} has no attribute {name!r}")
        value = getattr(fallback.scipys(module), name)
        ours[name] = named(_public(module, name, None), name) if is_function(value) else value
        return ours[name]

    return attribute


def _is_for_the_host(value: Any) -> bool:
    return has_own_rules(type(value)) and not (
        issparse(value) or isinstance(value, fallback.Mirrored)
    )


def _public(module: str, name: str, ours: Any) -> Any:
    @functools.wraps(ours or getattr(fallback.scipys(module), name), updated=())
    def function(*arguments: Any, **options: Any) -> Any:
        is_plain = not any(map(_is_for_the_host, (*arguments, *options.values())))
        if ours is not None and is_plain and takes(ours, len(arguments), *options):
            try:
                return ours(*arguments, **options)
            except Unsupported:
                pass
        theirs = getattr(fallback.scipys(module), name)
        return fallback.on_host(f"{module}.{name}", theirs, arguments, options)

    return function
