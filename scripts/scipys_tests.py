"""A pytest plugin that runs SciPy's own tests on Clarion's functions: see `make test-scipy`.

Each call uploads its arrays and downloads its results. Only tests that make such a call count.
"""

import collections
import functools
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
import scipy.sparse
from scipy._lib._array_api import xp_capabilities_table

import clarion as xp
from clarion._numpy.fallback import mapped
from clarion._numpy.namespace import is_function

_NOT_REPLACED = ("aslinearoperator", "generate_binary_structure", "issparse")
_state = {"calls": 0, "depth": 0}


def _up(value: Any) -> Any:
    is_number = type(value) is np.ndarray and value.dtype.char in "?bhilqBHILQefdFD"
    return xp.asarray(value) if is_number and value.dtype.isnative else value


def _down(value: Any) -> Any:
    return value.get()[()] if isinstance(value, xp.Array) else value


def _standing_in(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(theirs, updated=())
    def function(*arguments: Any, **options: Any) -> Any:
        if _state["depth"]:
            return theirs(*arguments, **options)
        if callback := options.get("callback"):
            options["callback"] = lambda x: callback(_down(x))
        pairs = [(each, _up(each)) for each in (*arguments, *options.values())]
        given = [new for _, new in pairs]
        _state["calls"], _state["depth"] = _state["calls"] + 1, 1
        try:
            result = ours(*given[: len(arguments)], **dict(zip(options, given[len(arguments) :])))
        finally:
            _state["depth"] = 0
        written = [(x, y.get()) for x, y in pairs if x is not y and x.tobytes() != y.tobytes()]
        for host, values in written:
            host[...] = values
        return next((old for old, new in pairs if new is result), mapped(result, _down))

    return function


def pytest_configure() -> None:
    os.environ["CLARION_FALLBACK"] = "silent"
    for suffix in ("ndimage", "signal", "special", "sparse.linalg"):
        ours, theirs = (
            importlib.import_module(f"{x}.{suffix}") for x in ("clarion.scipy", "scipy")
        )
        for name in ours.__all__:
            if is_function(original := getattr(theirs, name)) and name not in _NOT_REPLACED:
                replacement = _standing_in(getattr(ours, name), original)
                setattr(theirs, name, replacement)
                # The tests' markers look each function up here.
                xp_capabilities_table[replacement] = xp_capabilities_table.get(original)
                if suffix == "sparse.linalg":
                    setattr(scipy.sparse.linalg._isolve, name, replacement)
                    setattr(scipy.sparse.linalg._isolve.iterative, name, replacement)


@pytest.fixture(autouse=True)
def _counted(record_property: Callable[[str, object], None]) -> Iterator[None]:
    calls, fallbacks = _state["calls"], xp.counters().host_fallbacks
    yield
    record_property("called", _state["calls"] > calls)
    record_property("fell back", xp.counters().host_fallbacks > fallbacks)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    stats, counts = terminalreporter.stats, collections.Counter[tuple[str, str]]()
    notes = {x.nodeid: dict(x.user_properties) for x in stats.get("", ()) if x.when == "teardown"}
    for outcome in ("passed", "failed"):
        for report in stats.get(outcome, ()):
            if (note := notes.get(report.nodeid, {})).get("called"):
                is_helped = outcome == "passed" and note["fell back"]
                counts[report.location[0], "passed with a fallback" if is_helped else outcome] += 1
    for (file, outcome), count in sorted(counts.items()):
        terminalreporter.write_line(f"{file}: {count} {outcome}")
