"""``clarion run``: a program's own modules get Clarion when they import NumPy."""

import builtins
import functools
import importlib
import os
import site
import sysconfig
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

import clarion

_BOUND = {"numpy", *(f"numpy.{x}" for x in ("fft", "linalg", "random", "lib", "lib.stride_tricks"))}


class _Bound(ModuleType):
    """One of NumPy's modules. Its names are Clarion's."""

    def __getattr__(self, name: str) -> Any:
        theirs = getattr(importlib.import_module(self.__name__), name)
        ours = functools.reduce(getattr, self.__name__.split(".")[1:], clarion)
        value = theirs
        if f"{self.__name__}.{name}" in _BOUND:
            value = _bound(f"{self.__name__}.{name}")
        elif not name.startswith("_") and theirs is not np.finfo:
            value = getattr(ours, name)
        setattr(self, name, value)
        return value


@functools.cache
def _bound(name: str) -> _Bound:
    return _Bound(name)


class _Importer:
    def __init__(self, own_package: str | None) -> None:
        self._original, self._own_package = builtins.__import__, own_package
        paths = [
            sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")
        ]
        paths += [*site.getsitepackages(), site.getusersitepackages()]
        self._installed = tuple(os.path.realpath(path) + os.sep for path in paths)

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        module = self._original(name, globals, locals, fromlist, level)
        is_numpys = not level and module.__name__ in _BOUND
        return _bound(module.__name__) if is_numpys and self._is_own(globals or {}) else module

    def _is_own(self, importer: Mapping[str, Any]) -> bool:
        name, path = importer.get("__name__") or "", importer.get("__file__")
        if name == "__main__" or name.partition(".")[0] == self._own_package:
            return True
        if not path or not path.endswith(".py") or name.partition(".")[0] in ("clarion", "numpy"):
            return False
        path = os.path.realpath(path)
        is_packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
        return not (is_packaged or path.startswith(self._installed))


def bind_numpy(own_package: str | None) -> None:
    """From now on, give Clarion for NumPy to the script, its own modules and this package."""
    builtins.__import__ = _Importer(own_package)
