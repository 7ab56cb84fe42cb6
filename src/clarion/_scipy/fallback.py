"""The host fallback for SciPy's functions, which also take and give sparse arrays and operators."""

import copy
import importlib
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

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
        known = {id(x): x for x in given} | {id(theirs[key]): x for key, x in ours.items()}
        return mapped(result, lambda each: known[id(each)] if id(each) in known else _up(each))

    # An empty array stands for the others that are downloaded, so that the call is counted.
    return fallback.on_host(name, call, (zeros(0) if ours else None, *arguments), options)


def _up(value: Any) -> Any:
    kind = type(value)
    is_known = kind.__module__.startswith("scipy.") and kind.__name__ in COUNTERPARTS
    return COUNTERPARTS[kind.__name__](value) if is_known and value.ndim == 2 else value
