"""The pool's record of one allocation."""

from typing import Any

from clarion._core.callsite import Site
from clarion._native import Block as Block
from clarion._native import Released
from clarion._runtime.driver.buffers import Buffer, Kind
from clarion._runtime.driver.queue import Queue


class Allocation(Buffer):
    """Its contents are on the device if it has a handle, else on the host in ``home``, or unset."""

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
        # Whether `home` is the caller's memory, in which the contents then always stay.
        self.is_borrowed = False
        self.is_pooled = True
        # The known queues of another library that shares it, or None if none does.
        self.sharers: tuple[Any, ...] | None = None
        # The start and end of each open map, and whether it writes.
        self.maps: tuple[tuple[int, int, bool], ...] = ()
