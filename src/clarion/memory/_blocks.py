"""What the pool keeps of each allocation, and the token that its holders keep."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

from clarion._core.callsite import Site
from clarion._driver.buffers import Buffer, Bytes, Kind

_SMALLEST_CLASS = 512


@lru_cache(maxsize=1024)
def size_class(nbytes: int) -> int:
    """Round up to one of eight sizes per doubling."""
    step = max(1 << max(nbytes.bit_length() - 4, 0), _SMALLEST_CLASS)
    return -(-nbytes // step) * step


class Allocation(Buffer):
    """Its contents are on the device if it has a handle, else in ``home``, else not yet set."""

    __slots__ = (
        "home",
        "is_borrowed",
        "is_fixed",
        "is_pooled",
        "kind",
        "maps",
        "requested",
        "reusable_bytes",
        "site",
        "stamp",
    )

    def __init__(self, nbytes: int, kind: Kind, requested: int, site: Site) -> None:
        super().__init__(nbytes)
        self.kind = kind
        self.requested = requested
        self.site = site
        self.home: Bytes | None = None
        # Its home is the caller's memory, and its contents never leave there.
        self.is_borrowed = False
        # It is never spilled.
        self.is_fixed = False
        self.is_pooled = True
        # Its size while it is plain device memory, which the next request may take as it is.
        self.reusable_bytes = 0
        # The start and end of each open map, and whether it writes.
        self.maps: tuple[tuple[int, int, bool], ...] = ()
        self.stamp = 0


class User(Protocol):
    def settle(self) -> None:
        """Launch all recorded work that reads or writes the block."""


class Block:
    """The right to use one allocation. Dropping it returns the allocation to the pool."""

    __slots__ = ("__weakref__", "_released", "allocation", "user")

    def __init__(self, allocation: Allocation, released: deque[Allocation]) -> None:
        self.allocation = allocation
        self._released = released
        # A weak reference to the storage of the arrays that were made over a buffer.
        self.user: Callable[[], User | None] | None = None

    def __del__(self) -> None:
        # The collector may run this anywhere, even inside the pool, so it takes no lock.
        self._released.append(self.allocation)
