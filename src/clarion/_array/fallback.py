"""The one path by which NumPy computes on the host for a Clarion array. It is always counted."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarion._array.copies import A, from_host, to_host
from clarion._array.indexing import assign
from clarion._core import settings
from clarion._core.counters import count
from clarion._core.errors import FallbackError, FallbackWarning
from clarion._engine.storage import Handle

_warned: set[str] = set()


def on_host(
    like: A,
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: dict[str, Any],
    written: Sequence[Any],
) -> Any:
    """Call ``function`` on host copies. Arrays come back on the device of ``like``.

    ``written`` are the arguments that the function changes: they are written back.
    """
    policy = settings.fallback()
    if policy == "error":
        raise FallbackError(f"{name} would run on the host, and CLARION_FALLBACK=error")
    if policy == "warn" and name not in _warned:
        _warned.add(name)
        warnings.warn(f"{name} runs on the host, in NumPy", FallbackWarning, stacklevel=4)
    count("host_fallbacks")
    copies: dict[int, Any] = {}

    def down(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(down, value))
        if isinstance(value, Handle) and id(value) not in copies:
            copies[id(value)] = to_host(value)
        return copies.get(id(value), value)

    def up(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(up, value))
        for target in written:
            if value is down(target) and target is not None:
                return target
        if not isinstance(value, np.ndarray):
            return value
        return from_host(type(like), like._storage.runtime, value)

    result = function(*map(down, arguments), **{key: down(x) for key, x in options.items()})
    for target in written:
        if isinstance(target, Handle):
            assign(target, down(target))
    return up(result)
