"""What the pool keeps of each allocation."""

from typing import Any

from clarion._core.callsite import Site
from clarion._native import Block as Block
from clarion._native import Released
from clarion._runtime.driver.buffers import Buffer, Kind
from clarion._runtime.driver.queue import Queue


class Allocation(Buffer):
    """Its contents are on the device if it has a handle, else in ``home``, else not yet set."""

    __slots__ = ("first_writer", "is_borrowed", "is_pooled", "kind", "maps", "sharers")

    def __init__(
        self, nbytes: int, kind: Kind, requested: int, site: Site, released: Released
    ) -> None:
        super().__init__(nbytes)
        self.released = released
        self.kind = kind
        self.requested = requested
        self.site = site
        # The queue that will write it, if that is not the one that places it.
        self.first_writer: Queue | None = None
        # Its home is the caller's memory, and its contents never leave there.
        self.is_borrowed = False
        self.is_pooled = True
        # If another library can reach it, those of that library's queues that are known.
        self.sharers: tuple[Any, ...] | None = None
        # The start and end of each open map, and whether it writes.
        self.maps: tuple[tuple[int, int, bool], ...] = ()
