"""How Dask learns of Clarion's arrays in any process, without either importing the other.

Every client, scheduler and worker loads the ``dask.sizeof`` entry point, early in ``import dask``.
This module is outside the package so that those who never use Clarion do not pay for importing it.
Each of Dask's tables is filled once both Clarion and the table's own module have been imported.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_REGISTRARS = {
    "dask.tokenize": "register_token",
    "dask.array.chunk_types": "register_type",
    "dask.array.dispatch": "register_functions",
    "distributed.protocol.serialize": "register_serialization",
}


def register(sizeof: Any) -> None:
    """The ``dask.sizeof`` entry point."""
    watcher = _Watcher()
    sys.meta_path.insert(0, watcher)

    def offer(registrar: str, table: Any) -> None:
        watcher.after_import("clarion", lambda _: _fill(registrar, table))

    offer("register_size", sizeof)
    for name, registrar in _REGISTRARS.items():
        watcher.after_import(name, partial(offer, registrar))


def _fill(registrar: str, table: Any) -> None:
    getattr(importlib.import_module("clarion._dask.chunks"), registrar)(table)


class _Watcher:
    """Has modules found and loaded as usual, and then acts on them."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Callable[[ModuleType], None]]] = {}
        self._searching = threading.local()

    def after_import(self, name: str, action: Callable[[ModuleType], None]) -> None:
        if name in sys.modules:
            action(importlib.import_module(name))
        else:
            self._waiting.setdefault(name, []).append(action)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._waiting or getattr(self._searching, "name", None) == name:
            return None
        self._searching.name = name
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.name = None
        if spec is not None:
            spec.loader = _Loader(spec.loader, self._waiting[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, actions: list[Callable[[ModuleType], None]]) -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        while self._actions:
            self._actions.pop(0)(module)
