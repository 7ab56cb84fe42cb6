"""How Dask learns of Clarion's arrays in any process, without either importing the other.

Every client, scheduler and worker loads the ``dask.sizeof`` entry point, early in ``import dask``.
This module is outside the package so that those who never use Clarion do not pay for importing it.
Each of Dask's tables is filled once both Clarion and the table's own module have been imported.
"""

from __future__ import annotations

import importlib
import importlib.util
from functools import partial
from typing import Any

from _clarion_imports import Watcher

_REGISTRARS = {
    "dask.tokenize": "register_token",
    "dask.array.chunk_types": "register_type",
    "dask.array.dispatch": "register_functions",
    "distributed.protocol.serialize": "register_serialization",
}


def register(sizeof: Any) -> None:
    """The ``dask.sizeof`` entry point."""
    watcher = Watcher()

    def offer(registrar: str, table: Any) -> None:
        watcher.after_import("clarion", lambda _: _fill(registrar, table))

    offer("register_size", sizeof)
    for name, registrar in _REGISTRARS.items():
        watcher.after_import(name, partial(offer, registrar))


def _fill(registrar: str, table: Any) -> None:
    getattr(importlib.import_module("clarion._dask.chunks"), registrar)(table)
