"""Following the buffers of a program that uses PyOpenCL: their lives, maps and contents."""

from __future__ import annotations

import itertools
import linecache
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyopencl as cl

from clarion._core.callsite import outside
from clarion._runtime.driver.foreign_objects import placement
from clarion._sanitizer.findings import Finding
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.memory import Memory, Written

_LIBRARIES = ("clarion", "pyopencl", "pytools")
_QUARANTINE_BYTES, _QUARANTINE_COUNT = 256 << 20, 4096
_FROM_HOST = cl.mem_flags.COPY_HOST_PTR | cl.mem_flags.USE_HOST_PTR


def user_line() -> str:
    return outside(_LIBRARIES)


@dataclass(eq=False)
class Root:
    """A buffer together with its sub-buffers."""

    allocated_at: str | None
    written: Written | None
    maps: dict[object, tuple[bool, str, range]] = field(default_factory=dict)
    """For each open map, whether it writes, where it was opened, and the bytes of its buffer."""


@dataclass
class Handle:
    """What is known through one Python object. It outlives that object."""

    root: Root
    pointer: int
    origin: int
    nbytes: int
    flags: int
    fate: str | None = None
    keeps: Any = None

    def maps(self) -> list[tuple[bool, str]]:
        """A sub-buffer is not troubled by a map of a separate one."""
        everyones, stop = list(self.root.maps.values()), self.origin + self.nbytes
        return [
            (x, line)
            for x, line, part in everyones
            if part.start < stop and self.origin < part.stop
        ]

    def memory(self) -> Memory:
        root, maps = self.root, self.maps()
        problem = "use-after-free" if self.fate else "use-while-mapped" if maps else None
        is_usable = not self.fate and not any(writes for writes, _ in maps)
        return Memory(
            handle=None if self.fate else cl.Buffer.from_int_ptr(self.pointer),
            nbytes=self.nbytes,
            root=root,
            origin=self.origin,
            is_readable=is_usable and not self.flags & cl.mem_flags.WRITE_ONLY,
            is_writable=is_usable and not maps and not self.flags & cl.mem_flags.READ_ONLY,
            problem=problem,
            remark=self.fate or (f"has been mapped since {maps[0][1]}" if maps else ""),
            written=root.written,
            allocated_at=root.allocated_at,
        )

    def set(self, offset: int, nbytes: int) -> None:
        if self.root.written:
            self.root.written.set(self.origin + offset, nbytes)


class _Sentinel:
    """Tells when one of PyOpenCL's objects goes. They take attributes, but no weak references."""

    def __init__(self, subject: Any, last_words: Any) -> None:
        self.subject, self._last_words = subject, last_words

    def __del__(self) -> None:
        self._last_words()


class Tracker:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._quarantine: deque[tuple[Any, int]] = deque()
        self._quarantined = 0
        self._roots: weakref.WeakValueDictionary[int | None, Root] = weakref.WeakValueDictionary()

    def created(self, buffer: Any, nbytes: int | None = None) -> None:
        """``nbytes`` is what was asked of a pool, which may have given more."""
        nbytes, flags = nbytes or buffer.size, buffer.flags
        is_unset = self._ledger.level == "all" and not flags & _FROM_HOST
        root = self._roots[buffer.int_ptr] = Root(
            user_line(), Written(nbytes) if is_unset else None
        )
        self._follow(buffer, Handle(root, buffer.int_ptr, 0, nbytes, flags))

    def divided(self, parent: Any, region: Any) -> None:
        root = self.handle(parent).root
        self._follow(region, Handle(root, region.int_ptr, region.offset, region.size, region.flags))

    def _follow(self, buffer: Any, handle: Handle) -> None:
        def dropped() -> None:
            handle.fate = handle.fate or "was released when its last reference went"

        vars(buffer)["_clarion"] = _Sentinel(handle, dropped)

    def handle(self, buffer: Any) -> Handle:
        if sentinel := getattr(buffer, "__dict__", {}).get("_clarion"):
            return sentinel.subject  # type: ignore[no-any-return]
        whole, origin, *_ = placement(buffer)
        root = self._roots.setdefault(whole, Root(None, None))
        return Handle(root, buffer.int_ptr, origin, buffer.size, buffer.flags, keeps=buffer)

    def released(self, buffer: Any) -> None:
        handle = self.handle(buffer)
        if handle.fate is None:
            handle.fate, handle.keeps = f"was released at {user_line()}", None
            self._follow(buffer, handle)
            # PyOpenCL asks the driver about a buffer before a copy, and a freed one may crash it.
            self._quarantine.append((cl.Buffer.from_int_ptr(handle.pointer), handle.nbytes))
            self._quarantined += handle.nbytes
            while len(self._quarantine) > _QUARANTINE_COUNT or (
                self._quarantined > _QUARANTINE_BYTES and len(self._quarantine) > 1
            ):
                self._quarantined -= self._quarantine.popleft()[1]

    def mapped(self, buffer: Any, mapping: Any, writes: bool, offset: int, nbytes: int) -> None:
        handle, key = self.handle(buffer), object()
        handle.root.maps[key] = (
            writes,
            user_line(),
            range(handle.origin, handle.origin + handle.nbytes),
        )
        vars(mapping)["_clarion"] = _Sentinel(None, lambda: handle.root.maps.pop(key))
        if writes:
            handle.set(offset, nbytes)

    def unmapped(self, mapping: Any) -> None:
        vars(mapping).pop("_clarion", None)

    def may_copy(self, buffer: Any, writes: bool) -> bool:
        """Report a copy or a fill that misuses a buffer. Return whether it is safe to make."""
        handle = self.handle(buffer)
        if handle.fate or any(writes or each[0] for each in handle.maps()):
            memory = handle.memory()
            file, _, line = user_line().rpartition(":")
            source = linecache.getline(file, int(line)).rstrip()
            finding = Finding(
                kind=memory.problem or "",
                kernel=None,
                file=file,
                line=int(line),
                column=len(source) - len(source.lstrip()) + 1,
                work_item=None,
                count=1,
                message=f"a copy {'to' if writes else 'from'} a buffer that {memory.remark}",
                source=source,
                argument="the buffer",
                allocated_at=memory.allocator,
            )
            self._ledger.add([finding])
        return not handle.fate

    def copied(self, source: Any, start: int, target: Any, offset: int, nbytes: int) -> None:
        """What was unset in the source is not set in the target."""
        giver, taker = self.handle(source), self.handle(target)
        if taker.root.written and nbytes > 0:
            written = giver.root.written
            part = written.part(giver.origin + start, nbytes) if written else None
            taker.root.written.set(taker.origin + offset, nbytes, part)


def rows(
    origin: Sequence[int], region: Sequence[int], pitches: Sequence[int] | None
) -> Iterator[int]:
    """The offset of each row of a rectangular copy."""
    x, y, z = (*origin, 0, 0)[:3]
    width, height, depth = (*region, 1, 1)[:3]
    row_pitch, slice_pitch = (*(pitches or ()), 0, 0)[:2]
    row_pitch = row_pitch or width
    slice_pitch = slice_pitch or row_pitch * height
    for plane, row in itertools.product(range(z, z + depth), range(y, y + height)):
        yield x + row * row_pitch + plane * slice_pitch
