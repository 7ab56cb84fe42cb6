"""``clarion.random.RandomState``: NumPy's class, with draws that give Clarion's arrays."""

import functools
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from clarion._core.errors import Unsupported
from clarion._numpy import notes
from clarion._numpy.dispatch import takes
from clarion._numpy.namespace import on_host
from clarion._numpy.random.numpys_draws import OF_STATE


def _subclass(kind: type) -> type:
    """Subclass ``RandomState`` to draw on the device, or else through the fallback.

    No method is inherited as it is: NumPy's ``shuffle`` would swap views, and so lose rows.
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

        function.__doc__ = (
            notes.on_device(OF_STATE[name].__doc__, f"random.{name}")
            if name in OF_STATE
            else counted.__doc__
        )
        return function

    names = [x for x in vars(kind) if not x.startswith("_") and callable(getattr(kind, x))]
    methods: dict[str, Any] = {name: method(name) for name in names}
    return type(kind.__name__, (kind,), methods | {"__module__": "clarion.random"})


RandomState = _subclass(np.random.RandomState)
