"""What the pool keeps of each allocation, and the token that its holders keep."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any, Protocol

from clarion._core.callsite import Site
from clarion._runtime.driver.buffers import Buffer, Bytes, Kind
from clarion._runtime.driver.queue import Queue

_SMALLEST_CLASS = 512


@lru_cache(maxsize=1024)
def size_class(nbytes: int) -> int:
    """Round up to one of eight sizes per doubling."""
    step = max(1 << max(nbytes.bit_length() - 4, 0), _SMALLEST_CLASS)
    return -(-nbytes // step) * step


class Allocation(Buffer):
    """Its contents are on the device if it has a handle, else in ``home``, else not yet set."""

    __slots__ = (
        "first_writer",
        "home",
        "is_borrowed",
        "is_fixed",
        "is_leaving",
        "is_pooled",
        "kind",
        "maps",
        "released",
        "released_at",
        "requested",
        "reusable_bytes",
        "sharers",
        "site",
        "stamp",
    )

    def __init__(
        self, nbytes: int, kind: Kind, requested: int, site: Site, released: Released
    ) -> None:
        super().__init__(nbytes)
        self.released = released
        self.kind = kind
        self.requested = requested
        self.site = site
        self.home: Bytes | None = None
        # The queue that will write it, if that is not the one that places it.
        self.first_writer: Queue | None = None
        # Its home is the caller's memory, and its contents never leave there.
        self.is_borrowed = False
        # It is never spilled.
        self.is_fixed = False
        # The spiller is at work on it, under the pool's lock.
        self.is_leaving = False
        self.is_pooled = True
        # If another library can reach it, those of that library's queues that are known.
        self.sharers: tuple[Any, ...] | None = None
        # Its size while it is plain device memory, which the next request may take as it is.
        self.reusable_bytes = 0
        # The start and end of each open map, and whether it writes.
        self.maps: tuple[tuple[int, int, bool], ...] = ()
        self.stamp = self.released_at = 0


class Released:
    """Allocations whose blocks were dropped, until the pool reuses or collects them. No lock."""

    __slots__ = ("by_size", "count", "nbytes")

    def __init__(self) -> None:
        # By their reusable bytes, which ``nbytes`` totals.
        self.by_size: dict[int, deque[Allocation]] = defaultdict(deque)
        self.nbytes = self.count = 0

    def drain(self) -> list[Allocation]:
        """Take them all, in the order of their release."""
        found = []
        if self.nbytes or self.by_size[0]:
            for size, allocations in self.by_size.copy().items():
                while allocations:
                    with suppress(IndexError):
                        found.append(allocations.pop())
                        self.nbytes -= size
        return sorted(found, key=attrgetter("released_at"))


class User(Protocol):
    def settle(self) -> None:
        """Launch all recorded work that reads or writes the block."""


class Block:
    """The right to use one allocation. Dropping it returns the allocation to the pool."""

    # The pool sets these itself: a constructor would be a fifth of the cost of an allocation.
    __slots__ = ("__weakref__", "allocation", "user")

    allocation: Allocation
    user: Callable[[], User | None] | None
    """A weak reference to the storage of the arrays that were made over a buffer."""

    def __del__(self) -> None:
        # The collector may run this anywhere, even inside the pool, so it takes no lock.
        try:
            allocation = self.allocation
        except AttributeError:
            return
        released, size = allocation.released, allocation.reusable_bytes
        allocation.home = None
        allocation.released_at = released.count = released.count + 1
        released.nbytes += size
        released.by_size[size].append(allocation)
