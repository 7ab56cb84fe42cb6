"""What the checks know of a kernel's arguments."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._core.callsite import Site, describe
from clarion._sanitizer.stacks import Stack


class Written:
    """Which bytes of an allocation have been given a value."""

    def __init__(self, nbytes: int) -> None:
        # Untouched pages cost nothing, and it is dropped once every byte is set.
        self._bytes: NDArray[np.bool_] | None = np.zeros(nbytes, np.bool_)
        self.element_size = 1
        """Of the largest type that a kernel has written it as."""
        self.writers = 0
        """How many launches may have set more, whose findings are still on the device."""

    def part(self, start: int, nbytes: int) -> NDArray[np.bool_] | None:
        """A view, or None if all of these bytes are set."""
        view = None if self._bytes is None else self._bytes[start : start + nbytes]
        return None if view is None or view.all() else view

    def set(self, start: int, nbytes: int, values: NDArray[np.bool_] | None = None) -> None:
        """``values`` has a flag for each byte or for each granule. Without it, all are set."""
        if self._bytes is None:
            return
        if values is None or values.all():
            if nbytes >= len(self._bytes):
                self._bytes = None
            else:
                self._bytes[start : start + nbytes] = True
        else:
            self._bytes[start : start + nbytes] |= np.repeat(values, -(-nbytes // len(values)))[
                :nbytes
            ]

    def first_unset_element(self, start: int, nbytes: int) -> int | None:
        """Its offset. One that has any byte set may only have padding or an unused lane."""
        size = self.element_size
        first = start + -start % size
        count = (start + nbytes - first) // size
        if count < 1 or (part := self.part(first, count * size)) is None or len(part) % size:
            return None
        are_set = part.reshape(-1, size).any(axis=1)
        return None if are_set.all() else first + int(are_set.argmin()) * size


class Local(NamedTuple):
    """The argument for a pointer to local memory."""

    nbytes: int


@dataclass(kw_only=True, slots=True, eq=False)
class Memory:
    """The argument for a pointer to global or constant memory."""

    handle: Any
    """What the driver is given."""
    offset: int = 0
    """From there to where the memory begins. If that is further on, the kernel's pointer moves."""
    nbytes: int
    root: Hashable = None
    """Arguments can overlap only if they have the same one."""
    origin: int = 0
    """Where in the root it begins."""
    is_readable: bool = True
    is_writable: bool = True
    problem: str | None = None
    """The kind of finding for an access that is not allowed, if it is not about a permission."""
    remark: str = ""
    written: Written | None = None
    allocated_at: Site | Stack | None = None
    is_svm: bool = False
    lasts: bool = False
    """Whether later launches get this very object, which lets go of ``handle`` when they do not."""

    @property
    def allocator(self) -> str | None:
        site = self.allocated_at
        return describe(*site) if isinstance(site, tuple) else str(site) if site else None

    def assume_written(self) -> None:
        if self.written and self.is_writable:
            self.written.set(self.origin, self.nbytes)
