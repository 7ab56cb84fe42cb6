"""Opening pickles of release 0.1, which name some objects by the modules that held them then."""

import importlib
import sys
from types import ModuleType
from typing import Any

# By the old module: the one that has its objects now, and their names.
_MOVED = {
    "clarion._api": ("", ""),
    "clarion._api.generators": ("random.generators", "_restored"),
    "clarion._api.linear_algebra": ("linear_algebra", "SlogdetResult"),
    "clarion._api.sorting": ("sets", "UniqueAllResult UniqueCountsResult UniqueInverseResult"),
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        home, names = _MOVED[self.__name__]
        if name not in names.split():
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__package__}.{home}"), name)


# Pickle imports `clarion` first, and then finds these.
sys.modules.update({name: _OldModule(name) for name in _MOVED})
