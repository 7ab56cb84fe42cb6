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
        # Untouched pages cost nothing, and the array is dropped once every byte is set.
        self._bytes: NDArray[np.bool_] | None = np.zeros(nbytes, np.bool_)
        self.element_size = 1
        """The size of the largest type that a kernel has written it as."""
        self.writers = 0
        """How many launches that may have written it still have their findings on the device."""

    def part(self, start: int, nbytes: int) -> NDArray[np.bool_] | None:
        """Return a view of the flags for these bytes, or None if all of them are set."""
        view = None if self._bytes is None else self._bytes[start : start + nbytes]
        return None if view is None or view.all() else view

    def set(self, start: int, nbytes: int, values: NDArray[np.bool_] | None = None) -> None:
        """Mark bytes as written: all, or those that ``values`` flags by byte or by granule."""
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
        """Return the offset of the first element that has no byte set, or None.

        A partly set element does not count, since the rest may be padding or an unused lane.
        """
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
    """The object that is passed to the driver."""
    offset: int = 0
    """Bytes from ``handle`` to the memory's start. If positive, the kernel's pointer moves."""
    nbytes: int
    root: Hashable = None
    """The underlying allocation. Arguments can overlap only if they have the same root."""
    origin: int = 0
    """The memory's offset in its root."""
    is_readable: bool = True
    is_writable: bool = True
    problem: str | None = None
    """The kind of finding for a forbidden access, if the cause is not a permission."""
    remark: str = ""
    written: Written | None = None
    allocated_at: Site | Stack | None = None
    is_svm: bool = False
    lasts: bool = False
    """Whether later launches get this same object. ``handle`` is cleared when that ends."""

    @property
    def allocator(self) -> str | None:
        site = self.allocated_at
        return describe(*site) if isinstance(site, tuple) else str(site) if site else None

    def assume_written(self) -> None:
        if self.written and self.is_writable:
            self.written.set(self.origin, self.nbytes)


def svm_at(handle: Any, address: int, nbytes: int | None = None) -> Memory:
    """Return the argument for SVM known only by its address. Without a size, it is unbounded."""
    return Memory(handle=handle, root="svm", origin=address, nbytes=nbytes or 1 << 60, is_svm=True)
