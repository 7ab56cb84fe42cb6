"""The OpenCL objects of another process: their references, their memory, and their leaks."""

from __future__ import annotations

import weakref
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarion._sanitizer.findings import Leak
from clarion._sanitizer.layer.connection import Connection, Owned
from clarion._sanitizer.layer.remote_workbench import Reference, RemoteQueue, SharedPointer
from clarion._sanitizer.memory import Memory
from clarion._sanitizer.stacks import Stack
from clarion._sanitizer.tracking import QUARANTINE_BYTES, USE_HOST_PTR, Handle, Root, Tracker

_FLAGS, _SIZE, _CONTEXT, _PARENT, _OFFSET = 0x1101, 0x1102, 0x1106, 0x1107, 0x1108


@dataclass(slots=True)
class Held:
    """An object to which the program has references."""

    type: str
    stack: Stack
    state: Any = None
    nbytes: int = 0
    references: int = 1


@dataclass(eq=False)
class Shared:
    """An allocation of SVM."""

    addresses: range
    stack: Stack
    freed_at: Stack | None = None

    def memory(self, address: int) -> Memory:
        """Return the argument for a pointer into it, through which a kernel may reach all of it."""
        return Memory(
            handle=None if self.freed_at else SharedPointer(address),
            offset=self.addresses.start - address,
            nbytes=len(self.addresses),
            root=self,
            is_readable=not self.freed_at,
            is_writable=not self.freed_at,
            problem="use-after-free" if self.freed_at else None,
            remark=f"was freed at {self.freed_at}" if self.freed_at else "",
            allocated_at=self.stack,
            is_svm=True,
        )


class _Quarantined:
    def __init__(self, reference: Owned, buffers: dict[int, Handle], handle: Handle) -> None:
        self._reference, self._buffers, self._handle = reference, buffers, handle

    def __del__(self) -> None:
        # From now on the driver may reuse its handle for another object.
        if self._buffers.get(self._reference.value) is self._handle and self._handle.released_at:
            del self._buffers[self._reference.value]


class Objects:
    def __init__(self, connection: Connection, tracker: Tracker) -> None:
        self._connection, self._tracker = connection, tracker
        self.held: dict[int, Held] = {}
        self.buffers: dict[int, Handle] = {}
        """The buffers by handle, including those in quarantine."""
        self.queues: dict[int, RemoteQueue] = {}
        self._with_destructors: weakref.WeakSet[Root] = weakref.WeakSet()
        self._shared: dict[int, Shared] = {}

    def state(self, value: int) -> Any:
        return held.state if (held := self.held.get(value)) else None

    def is_in_use(self, context: int) -> bool:
        return context in self.held or any(x.context == context for x in self.queues.values())

    def retain(self, value: int) -> None:
        if held := self.held.get(value):
            held.references += 1
        elif (handle := self.buffers.get(value)) and handle.released_at:
            # A released buffer can come back, since a sub-buffer can be asked for its parent.
            self.buffers[value] = Handle(
                handle.root, handle.open, handle.origin, handle.nbytes, handle.flags
            )
            self.held[value] = Held("buffer", handle.root.allocated_at or Stack(list))

    def release(self, value: int) -> Held | None:
        """Count a release. Return the object if that was its last reference."""
        if held := self.held.get(value):
            held.references -= 1
        return self.held.pop(value) if held and not held.references else None

    def leaks(self) -> list[Leak]:
        counts, sizes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        shared = [
            Held("SVM allocation", x.stack, None, len(x.addresses)) for x in self._shared.values()
        ]
        for each in (*self.held.values(), *shared):
            counts[key := (each.type, str(each.stack))] += 1
            sizes[key] += each.nbytes
        return [
            Leak(type=type, created_at=line, count=count, size=sizes[type, line])
            for (type, line), count in counts.items()
        ]

    # Buffers

    def created_buffer(self, value: int, stack: Stack) -> None:
        handle = self.buffers[value] = self._examine(value, stack)
        self.held[value] = Held(
            "buffer", stack, None, handle.nbytes * (handle.root.allocated_at is stack)
        )

    def created_image(self, value: int, stack: Stack) -> None:
        ask = partial(self._connection.number, "clGetMemObjectInfo", value)
        self.held[value] = Held("image", stack, None, ask(_SIZE))
        if buffer := self.buffers.get(ask(_PARENT)):
            # Writes through an image are not tracked.
            buffer.memory().assume_written()

    def buffer(self, value: int) -> Handle:
        """Return a buffer. One whose creation was not seen, such as OpenGL's, counts as written."""
        return self.buffers.get(value) or self._examine(value, None)

    def _examine(self, value: int, stack: Stack | None) -> Handle:
        ask = partial(self._connection.number, "clGetMemObjectInfo", value)
        nbytes, flags, parent = ask(_SIZE), ask(_FLAGS), self.buffers.get(ask(_PARENT))
        if parent:
            root, origin = parent.root, ask(_OFFSET)
        else:
            root, origin = self._tracker.new_root(nbytes, flags, stack) if stack else Root(), 0
        return Handle(
            root, partial(Reference, value), origin, nbytes, flags, is_followed=bool(stack)
        )

    def has_destructor(self, value: int) -> None:
        if handle := self.buffers.get(value):
            self._with_destructors.add(handle.root)
            # One of its sub-buffers may be in quarantine, which would delay the destructor.
            self._tracker.lift_quarantine()

    def released_buffer(self, value: int, stack: Stack, may_call: bool) -> None:
        handle = self.buffers[value]
        handle.end(stack)
        # Do not quarantine these: the program may rely on their being freed now.
        is_awaited = handle.flags & USE_HOST_PTR or handle.root in self._with_destructors
        may_keep = may_call and not is_awaited and handle.nbytes <= QUARANTINE_BYTES
        if not (
            may_keep
            and self.is_in_use(self._connection.number("clGetMemObjectInfo", value, _CONTEXT))
        ):
            del self.buffers[value]
        else:
            self._connection.call("clRetainMemObject", value)
            reference = Owned(self._connection, "clReleaseMemObject", value)
            self._tracker.quarantine(_Quarantined(reference, self.buffers, handle), handle.nbytes)

    # SVM

    def allocated(self, address: int, nbytes: int, stack: Stack) -> None:
        self._shared[address] = Shared(range(address, address + nbytes), stack)

    def shared_at(self, address: int) -> Shared | None:
        inside = (each for each in self._shared.values() if address in each.addresses)
        return self._shared.get(address) or next(inside, None)

    def freed(self, address: int, stack: Stack) -> None:
        """Mark SVM as freed, in the object that any kernel using it as an argument holds."""
        if shared := self._shared.pop(address, None):
            shared.freed_at = stack
