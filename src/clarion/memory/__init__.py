"""Device memory: limit it, look at it, share its budget, and allocate it directly."""

from clarion.memory._allocator import Allocator
from clarion.memory._buffer import Buffer, allocate, wrap
from clarion.memory._clients import Client, ClientUsage, Severity
from clarion.memory._control import (
    pinned_empty,
    register_client,
    set_cache_limit,
    set_limit,
    snapshot,
    stats,
    trim,
    unregister_client,
)
from clarion.memory._reports import BlockInfo, MemoryStats, Snapshot

__all__ = [
    "Allocator",
    "BlockInfo",
    "Buffer",
    "Client",
    "ClientUsage",
    "MemoryStats",
    "Severity",
    "Snapshot",
    "allocate",
    "pinned_empty",
    "register_client",
    "set_cache_limit",
    "set_limit",
    "snapshot",
    "stats",
    "trim",
    "unregister_client",
    "wrap",
]
