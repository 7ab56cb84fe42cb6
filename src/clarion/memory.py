"""Device memory: limit it, look at it, share its budget, and allocate it directly."""

from clarion._runtime.memory.allocator import Allocator
from clarion._runtime.memory.buffer import Buffer, allocate, wrap
from clarion._runtime.memory.clients import Client, ClientUsage, Severity
from clarion._runtime.memory.control import (
    pinned_empty,
    register_client,
    set_cache_limit,
    set_limit,
    snapshot,
    stats,
    trim,
    unregister_client,
)
from clarion._runtime.memory.reports import BlockInfo, MemoryStats, Snapshot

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
