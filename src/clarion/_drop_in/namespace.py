"""``import clarion`` with ``CLARION_PLACEMENT=auto``: its NumPy names place their work by cost."""

import functools
import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from clarion._core import settings
from clarion._core.errors import SettingError
from clarion._numpy.namespace import is_function, published

# These keep Clarion's own version. Its generator draws its own numbers, wherever other work runs.
_KEPT = ("default_rng",)


def follow_setting() -> None:
    with suppress(SettingError):
        if settings.placement() == "auto":
            for suffix in ("", ".fft", ".linalg", ".random"):
                _place_by_cost(vars(importlib.import_module(f"clarion{suffix}")), f"numpy{suffix}")
            own = vars(sys.modules["clarion"])
            own.update({name: _for_all_work(own[name]) for name in ("compute", "explain")})


def _place_by_cost(own: dict[str, Any], module: str) -> None:
    from clarion._drop_in import placement
    from clarion._native.drop_in import through_boundary

    functions, theirs = placement.start().functions, importlib.import_module(module)
    deferred = own["__getattr__"]

    def attribute(name: str) -> Any:
        if name in own["__all__"] and name not in own:
            return deferred(name)
        if name.startswith("_") or not hasattr(theirs, name):
            raise AttributeError(f"module {own['__name__']!r} has no attribute {name!r}")
        value = getattr(theirs, name)
        return functions.get(value) or through_boundary(value) if is_function(value) else value

    for name in own["__all__"]:
        value = vars(theirs).get(name)
        if is_function(value) and value in published and name not in _KEPT:
            own[name] = attribute(name)
    own["__getattr__"] = attribute


def _for_all_work(function: Callable[[], Any]) -> Callable[..., Any]:
    """Make ``function`` act on all pending work, since the arrays named may be on either side."""
    return functools.wraps(function)(lambda *arrays: function())
