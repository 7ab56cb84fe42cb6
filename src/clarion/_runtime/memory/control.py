"""The functions of :mod:`clarion.memory` that act on a whole device."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._core.sizes import parse_size
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.discovery import get_device
from clarion._runtime.memory.clients import Client
from clarion._runtime.memory.pool import Pool, pool_of
from clarion._runtime.memory.reports import MemoryStats, Snapshot, block_info

_DeviceLike: TypeAlias = Device | int | str | None


def _pool(device: _DeviceLike) -> Pool:
    return pool_of(get_device(device))


def _bytes(size: int | str, name: str, device: _DeviceLike) -> int:
    return parse_size(size, get_device(device).capabilities.global_memory, name)


def stats(*, device: _DeviceLike = None) -> MemoryStats:
    """Return the state of a device's pool. Results that are still pending hold no memory."""
    return _pool(device).stats()


def snapshot(*, device: _DeviceLike = None) -> Snapshot:
    """Return every live block with its size, its state and the line that asked for it."""
    pool = _pool(device)
    blocks = sorted(map(block_info, pool.live()), key=lambda block: (-block.nbytes, block.site))
    return Snapshot(
        device=pool.device.name,
        stats=pool.stats(),
        clients=tuple(pool.clients.usages()),
        blocks=tuple(blocks),
    )


def set_limit(limit: int | str, *, device: _DeviceLike = None) -> None:
    """Set a device's budget: bytes, ``"2GiB"`` or ``"80%"``. Arrays beyond it are spilled now."""
    _pool(device).set_limit(_bytes(limit, "limit", device))


def set_cache_limit(limit: int | str | None, *, device: _DeviceLike = None) -> None:
    """Bound the released memory that is kept for reuse.

    None, the default, allows the larger of the peak in use and an eighth of the budget.
    """
    _pool(device).set_cache_limit(None if limit is None else _bytes(limit, "limit", device))


def trim(nbytes: int | str | None = None, *, device: _DeviceLike = None) -> int:
    """Free at least ``nbytes`` of cached and staging memory, or all. Return the bytes freed."""
    return _pool(device).trim(None if nbytes is None else _bytes(nbytes, "nbytes", device))


def register_client(client: Client, *, device: _DeviceLike = None) -> None:
    """Count a client's memory in the device's budget, and ask it for some back under pressure."""
    _pool(device).clients.add(client)


def unregister_client(client: Client, *, device: _DeviceLike = None) -> None:
    """Stop counting and asking a client."""
    _pool(device).clients.remove(client)


def pinned_empty(
    shape: Any, dtype: DTypeLike = float, *, device: _DeviceLike = None
) -> NDArray[Any]:
    """A NumPy array in page-locked memory, whose transfers need no staging.

    If the driver cannot pin it, it is an ordinary array, and ``stats().pinning_failures`` grows.
    """
    shape, element = np.broadcast_shapes(shape), np.dtype(dtype)
    if element.hasobject:
        raise TypeError(f"pinned memory cannot hold Python objects: {element}")
    nbytes = math.prod(shape) * element.itemsize
    memory = _pool(device).staging.pin(nbytes) if nbytes else None
    return np.empty(shape, element) if memory is None else np.ndarray(shape, element, memory)
