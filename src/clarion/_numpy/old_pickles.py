"""Opening pickles of release 0.1, which name some objects by the modules that held them then."""

import sys
from types import ModuleType
from typing import Any

from clarion._numpy import linear_algebra, sets
from clarion._numpy.random import generators

_MOVED: dict[str, list[Any]] = {
    "clarion._api": [],
    "clarion._api.generators": [generators._restored],
    "clarion._api.linear_algebra": [linear_algebra.SlogdetResult],
    "clarion._api.sorting": [
        sets.UniqueAllResult,
        sets.UniqueCountsResult,
        sets.UniqueInverseResult,
    ],
}

# Pickle imports `clarion` first, and then finds these.
for _name, _objects in _MOVED.items():
    sys.modules[_name] = ModuleType(_name)
    vars(sys.modules[_name]).update({each.__name__: each for each in _objects})
