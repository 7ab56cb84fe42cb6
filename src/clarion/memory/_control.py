"""The public functions of :mod:`clarion.memory`."""

from clarion._core.settings import parse_size
from clarion._driver.device import Device
from clarion._driver.discovery import get_device
from clarion.memory._pool import MemoryStats, pool_of


def stats(*, device: Device | int | str | None = None) -> MemoryStats:
    """Return the state of a device's pool. Results that are still pending hold no memory."""
    return pool_of(get_device(device)).stats()


def set_limit(limit: int | str, *, device: Device | int | str | None = None) -> None:
    """Bound the memory that Clarion takes on a device: bytes, ``"2GiB"`` or ``"80%"``."""
    chosen = get_device(device)
    pool_of(chosen).set_limit(parse_size(limit, chosen.capabilities.global_memory, "limit"))


def trim(nbytes: int | None = None, *, device: Device | int | str | None = None) -> int:
    """Give ``nbytes`` of cached memory back to the driver, or all of it. Return the bytes freed."""
    return pool_of(get_device(device)).trim(nbytes)
