"""The functions of :mod:`clarion.memory` that act on a whole device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._core.sizes import parse_size
from clarion._runtime.driver.device import DeviceLike
from clarion._runtime.driver.discovery import get_device
from clarion._runtime.memory.clients import Client
from clarion._runtime.memory.pool import Pool, pool_of
from clarion._runtime.memory.reports import MemoryStats, Snapshot, block_info


def _pool(device: DeviceLike) -> Pool:
    return pool_of(get_device(device))


def _bytes(size: int | str, name: str, device: DeviceLike) -> int:
    return parse_size(size, get_device(device).capabilities.global_memory, name)


def stats(*, device: DeviceLike = None) -> MemoryStats:
    """Report how much of a device's memory is in use, cached and spilled.

    Parameters
    ----------
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Returns
    -------
    MemoryStats
        The figures now. Results that are still pending hold no memory yet.

    Examples
    --------
    >>> before = xp.memory.stats().in_use
    >>> buffer = xp.memory.allocate(4096)
    >>> xp.memory.stats().in_use - before
    4096
    """
    return MemoryStats(**_pool(device).stats())


def snapshot(*, device: DeviceLike = None) -> Snapshot:
    """List every live block of a device's memory, with the line that asked for it.

    Parameters
    ----------
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Returns
    -------
    Snapshot
        The blocks, largest first, with the pool's figures and its clients.

    Examples
    --------
    >>> buffer = xp.memory.allocate(4096)
    >>> 4096 in [block.nbytes for block in xp.memory.snapshot().blocks]
    True
    """
    pool = _pool(device)
    blocks = sorted(map(block_info, pool.live()), key=lambda block: (-block.nbytes, block.site))
    return Snapshot(
        device=pool.device.name,
        stats=MemoryStats(**pool.stats()),
        clients=tuple(pool.clients.usages()),
        blocks=tuple(blocks),
    )


def set_limit(limit: int | str, *, device: DeviceLike = None) -> None:
    """Set a device's memory budget. Arrays that exceed it are spilled to the host now.

    Parameters
    ----------
    limit : int or str
        Bytes, a size such as ``"2GiB"`` or ``"1.5 GB"``, or a share of the device's memory such as
        ``"80%"``. Until it is set, the budget is ``CLARION_MEMORY_LIMIT``, or 90%.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Raises
    ------
    SettingError
        If ``limit`` is not a size.

    Examples
    --------
    >>> xp.memory.set_limit("64MiB")
    >>> xp.memory.stats().limit
    67108864
    """
    _pool(device).set_limit(_bytes(limit, "limit", device))


def set_cache_limit(limit: int | str | None, *, device: DeviceLike = None) -> None:
    """Limit the released memory that is kept for reuse.

    Parameters
    ----------
    limit : int, str or None
        A size, as for :func:`set_limit`. None restores the default: the peak in use, or an eighth
        of the budget if that is more.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Raises
    ------
    SettingError
        If ``limit`` is not a size.

    Examples
    --------
    >>> xp.memory.allocate(4096).free()
    >>> xp.memory.set_cache_limit(0)
    >>> xp.memory.stats().cached
    0
    """
    _pool(device).set_cache_limit(None if limit is None else _bytes(limit, "limit", device))


def trim(nbytes: int | str | None = None, *, device: DeviceLike = None) -> int:
    """Give cached buffers, and then the staging memory for transfers, back to the driver.

    Parameters
    ----------
    nbytes : int or str, optional
        Stop once this much is freed: a size, as for :func:`set_limit`. The default frees all.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Returns
    -------
    int
        The bytes freed.

    Raises
    ------
    SettingError
        If ``nbytes`` is not a size.

    Examples
    --------
    >>> xp.memory.allocate(4096).free()
    >>> xp.memory.trim() >= 4096
    True
    """
    return _pool(device).trim(None if nbytes is None else _bytes(nbytes, "nbytes", device))


def register_client(client: Client, *, device: DeviceLike = None) -> None:
    """Count another holder's memory in a device's budget, and ask it for some back when needed.

    Parameters
    ----------
    client : Client
        It is kept alive until :func:`unregister_client`.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Raises
    ------
    TypeError
        If the client lacks ``name``, ``priority``, ``usage`` or ``release``.

    Examples
    --------
    >>> import types
    >>> mine = types.SimpleNamespace(name="mine", priority=0, usage=lambda: (64, 0), release=print)
    >>> xp.memory.register_client(mine)
    >>> "mine" in [each.name for each in xp.memory.snapshot().clients]
    True
    """
    _pool(device).clients.add(client)


def unregister_client(client: Client, *, device: DeviceLike = None) -> None:
    """Stop counting a client's memory, and stop asking it for any.

    Parameters
    ----------
    client : Client
        One that was passed to :func:`register_client`.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Raises
    ------
    ValueError
        If the client is not registered with this device.

    Examples
    --------
    >>> import types
    >>> mine = types.SimpleNamespace(name="mine", priority=0, usage=lambda: (64, 0), release=print)
    >>> xp.memory.register_client(mine)
    >>> xp.memory.unregister_client(mine)
    >>> "mine" in [each.name for each in xp.memory.snapshot().clients]
    False
    """
    _pool(device).clients.remove(client)


def pinned_empty(
    shape: Any, dtype: DTypeLike = float, *, device: DeviceLike = None
) -> NDArray[Any]:
    """Make an uninitialised NumPy array in page-locked host memory, for fast transfers.

    Its copies need no staging, and with ``blocking=False`` they overlap with kernels. It does not
    count against the budget.

    Parameters
    ----------
    shape : int or tuple of int
        The array's shape.
    dtype : dtype
        The type of its elements.
    device : Device, int or str, optional
        The device that it is copied to and from, as for :func:`clarion.get_device`.

    Returns
    -------
    numpy.ndarray
        If the driver cannot pin memory, an ordinary array, and ``stats().pinning_failures`` grows.

    Raises
    ------
    TypeError
        If the dtype holds Python objects.

    Examples
    --------
    >>> host = xp.memory.pinned_empty(3, "int64")
    >>> host[:] = [1, 2, 3]
    >>> xp.asarray(host, blocking=False).tolist()
    [1, 2, 3]
    """
    shape, element = np.broadcast_shapes(shape), np.dtype(dtype)
    if element.hasobject:
        raise TypeError(f"pinned memory cannot hold Python objects: {element}")
    nbytes = math.prod(shape) * element.itemsize
    memory = _pool(device).staging.pin(nbytes) if nbytes else None
    return np.empty(shape, element) if memory is None else np.ndarray(shape, element, memory)
