"""Acting once a module has been imported. It is outside the package, so that it costs nothing.

`clarion run -m pytest` imports it first, and pytest warns unless told PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Watcher:
    """Has modules found and loaded as usual, and then acts on them."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Callable[[ModuleType], object]]] = {}
        self._searching = threading.local()
        sys.meta_path.insert(0, self)

    def after_import(self, name: str, action: Callable[[ModuleType], object]) -> None:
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
    def __init__(self, loader: Any, actions: list[Callable[[ModuleType], object]]) -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        while self._actions:
            self._actions.pop(0)(module)
