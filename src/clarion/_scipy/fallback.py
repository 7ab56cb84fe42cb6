"""The host fallback for SciPy's functions, which also take and give sparse arrays and operators."""

import copy
import importlib
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from clarion._numpy import fallback
from clarion._numpy.creation import zeros
from clarion._numpy.fallback import mapped

COUNTERPARTS: dict[str, Callable[[Any], Any]] = {}
"""By the name of one of SciPy's classes, what takes an instance to the device."""


class Mirrored:
    """An object on the device, which SciPy has a class of its own for."""

    def get(self) -> Any:
        raise NotImplementedError

    def _follow(self, before: Any, after: Any) -> None:
        """Make the change that SciPy made to a copy."""


def scipys(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        error.add_note("What Clarion does not have on the device needs SciPy: pip install scipy")
        raise


def on_host(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    given: list[Any] = []
    mapped([*arguments, *options.values()], given.append)
    ours = {id(each): each for each in given if isinstance(each, Mirrored)}

    def call(_: Any, /, *rest: Any, **named: Any) -> Any:
        theirs = {key: each.get() for key, each in ours.items()}
        before = copy.deepcopy(theirs)

        def down(value: Any) -> Any:
            return mapped(value, lambda each: theirs.get(id(each), each)) if ours else value

        result = function(*map(down, rest), **{key: down(x) for key, x in named.items()})
        for key, each in ours.items():
            each._follow(before[key], theirs[key])
        copies = [each.data for each in theirs.values() if hasattr(each, "data")]
        known = {id(x): x for x in given} | {id(theirs[key]): x for key, x in ours.items()}
        return mapped(
            result, lambda each: known[id(each)] if id(each) in known else _up(each, copies)
        )

    # An empty array stands for the others that are downloaded, so that the call is counted.
    return fallback.on_host(name, call, (zeros(0) if ours else None, *arguments), options)


def _up(value: Any, copies: Sequence[Any]) -> Any:
    """A write to values that are a view of a downloaded copy would be lost, so it is refused."""
    if not type(value).__module__.startswith("scipy.sparse"):
        return value
    values = getattr(value, "data", None)
    is_view = isinstance(values, np.ndarray) and any(np.may_share_memory(values, x) for x in copies)
    if type(value).__name__ not in COUNTERPARTS or value.ndim != 2:
        if is_view:
            value.data.flags.writeable = False
        return value
    result = COUNTERPARTS[type(value).__name__](value)
    if is_view:
        result._freeze()
    return result
