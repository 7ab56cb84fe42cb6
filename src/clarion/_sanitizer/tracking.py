"""Tracking a program's buffers: their lifetimes, maps, contents and uses."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clarion._sanitizer.batches import Batches
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.memory import Memory, Written
from clarion._sanitizer.ordering import Point
from clarion._sanitizer.stacks import Stack

# Bits of cl_mem_flags and cl_map_flags.
_WRITE_ONLY, _READ_ONLY, USE_HOST_PTR, _ALLOC_HOST_PTR, _COPY_HOST_PTR = 2, 4, 8, 16, 32
MAP_READ = 1
QUARANTINE_BYTES, _QUARANTINE_COUNT = 256 << 20, 4096
_REMEMBERED_USES = 32

UseKey = tuple[object, int, int, bool]


class Command(NamedTuple):
    stack: Stack
    name: str
    """Such as ``"a copy"``, or a kernel's name."""
    point: Point | None = None
    """Its place in the order. None if that is not tracked, or if it may be held back."""
    offset: tuple[int, ...] | None = None
    """A launch's global offset, which is empty if zero. None for other commands."""

    @property
    def is_launch(self) -> bool:
        return self.offset is not None


class _Map(NamedTuple):
    writes: bool
    stack: Stack
    part: range


@dataclass(eq=False)
class Root:
    """A buffer together with its sub-buffers."""

    allocated_at: Stack | None = None
    written: Written | None = None
    maps: dict[object, _Map] = field(default_factory=dict)
    uses: dict[UseKey, Command] = field(default_factory=dict)
    """The latest command for each (lane, first byte, end, whether it writes)."""
    changes: int = 0
    """How often ``uses`` has changed, not counting a launch that replaced a launch."""
    version: int = 0
    """Increases whenever a map or an unmap changes what a kernel may do with the memory."""


@dataclass(eq=False)
class Handle:
    """What is known of one buffer or sub-buffer. It outlives that buffer."""

    root: Root
    open: Callable[[], Any]
    """Returns the object to pass to the driver."""
    origin: int
    nbytes: int
    flags: int
    is_followed: bool = True
    """Whether its release will be seen."""
    released_at: Stack | str | None = None
    """Where it was released, or a phrase that says how. None while it is alive."""
    _memory: tuple[int, Memory] | None = None

    @property
    def release_phrase(self) -> str:
        """A phrase about its release, or "". Reading a stack is slow, so prefer ``released_at``."""
        where = self.released_at
        return "" if where is None else f"was released {'at ' * isinstance(where, Stack)}{where}"

    def maps(self) -> list[_Map]:
        """Return the maps that overlap it, which leaves out those of separate sub-buffers."""
        everyones, stop = list(self.root.maps.values()), self.origin + self.nbytes
        return [x for x in everyones if x.part.start < stop and self.origin < x.part.stop]

    def memory(self) -> Memory:
        """Return it as a kernel's argument. That is the same object until something changes."""
        root = self.root
        if (known := self._memory) and known[0] == root.version:
            return known[1]
        maps = self.maps()
        problem = "use-after-free" if self.release_phrase else "use-while-mapped" if maps else None
        is_usable = not self.release_phrase and not any(each.writes for each in maps)
        memory = Memory(
            handle=None if self.release_phrase else self.open(),
            nbytes=self.nbytes,
            root=root,
            origin=self.origin,
            is_readable=is_usable and not self.flags & _WRITE_ONLY,
            is_writable=is_usable and not maps and not self.flags & _READ_ONLY,
            problem=problem,
            remark=self.release_phrase
            or (f"has been mapped since {maps[0].stack}" if maps else ""),
            written=root.written,
            allocated_at=root.allocated_at,
            lasts=self.is_followed,
        )
        self._forget_memory()
        self._memory = (root.version, memory)
        return memory

    def end(self, where: Stack | str) -> None:
        self.released_at = self.released_at or where
        self._forget_memory()

    def _forget_memory(self) -> None:
        # The memory may be in a cached launch's key, which must not keep the buffer alive.
        if known := self._memory:
            self._memory, known[1].handle = None, None


class Part(NamedTuple):
    """The bytes of a buffer that a command uses, as rows of one length."""

    handle: Handle
    starts: Sequence[int]
    nbytes: int


class Tracker:
    """Checks the commands that use a program's buffers, and reports misuse to the ledger."""

    def __init__(self, ledger: Ledger, batches: Batches) -> None:
        self._ledger, self._batches = ledger, batches
        self._quarantine: deque[tuple[object, int]] = deque()
        self._quarantined = 0

    def new_root(self, nbytes: int, flags: int, stack: Stack) -> Root:
        is_unset = self._ledger.scope.level == "all" and not flags & (USE_HOST_PTR | _COPY_HOST_PTR)
        return Root(stack, Written(nbytes) if is_unset else None)

    def quarantine(self, reference: object, nbytes: int) -> None:
        """Keep a released buffer for a while, since a driver may crash on a freed one."""
        self._quarantine.append((reference, nbytes))
        self._quarantined += nbytes
        while len(self._quarantine) > _QUARANTINE_COUNT or (
            self._quarantined > QUARANTINE_BYTES and len(self._quarantine) > 1
        ):
            self._quarantined -= self._quarantine.popleft()[1]

    def lift_quarantine(self) -> None:
        self._quarantine.clear()
        self._quarantined = 0

    def mapped(self, part: Part, key: object, flags: int, command: Command) -> None:
        handle, writes = part.handle, bool(flags & ~MAP_READ)
        # Pinned memory is often mapped for reading and then filled, as the host's side of copies.
        if handle.flags & _ALLOC_HOST_PTR and not handle.root.uses and handle.root.written:
            handle.root.written.set(handle.origin + part.starts[0], part.nbytes)
        self.copied(None if writes else part, part if writes else None, command)
        whole = range(handle.origin, handle.origin + handle.nbytes)
        handle.root.maps[key] = _Map(writes, command.stack, whole)
        handle.root.version += 1

    def unmapped(self, root: Root, key: object) -> None:
        root.maps.pop(key, None)
        root.version += 1

    def may_copy(self, handle: Handle, writes: bool, stack: Stack) -> bool:
        """Report a copy or a fill that misuses a buffer. Return whether it is safe to make."""
        if handle.release_phrase or any(writes or each.writes for each in handle.maps()):
            self.report_misuse(handle, f"a copy {'to' if writes else 'from'}", stack)
        return not handle.release_phrase

    def report_misuse(self, handle: Handle, action: str, stack: Stack) -> None:
        memory = handle.memory()
        details = {"argument": "the buffer", "allocated_at": memory.allocator}
        message = f"{action} a buffer that {memory.remark}"
        self._ledger.add([stack.finding(memory.problem or "", message, None, **details)])

    def copied(
        self, source: Part | None, target: Part | None, command: Command, is_download: bool = True
    ) -> None:
        """Check and record a copy. None is host memory, or an image unless ``is_download``."""
        for part in filter(None, (source, target)):
            # The rows of two copies may interleave without overlapping, so only the first is
            # checked.
            start = part.handle.origin + part.starts[0]
            self.used(part.handle.root, start, part.nbytes, part is target, command)
        given = source.handle.root.written if source and command.point else None
        if source and given and not target and is_download:
            self._batches.when_known(given, lambda: self._check_download(source, given, command))
        if target and (written := target.handle.root.written):
            self._batches.settle([given, written if self._batches.has_check_of(written) else None])
            written.element_size = max(written.element_size, given.element_size if given else 1)
            for number, start in enumerate(target.starts):
                origin = source.handle.origin + source.starts[number] if source else 0
                values = given.part(origin, target.nbytes) if given else None
                written.set(target.handle.origin + start, target.nbytes, values)

    def _check_download(self, part: Part, written: Written, command: Command) -> None:
        handle = part.handle
        for start in part.starts:
            if (
                unset := written.first_unset_element(handle.origin + start, part.nbytes)
            ) is not None:
                offset = unset - handle.origin
                finding = command.stack.finding(
                    "uninitialized-download",
                    f"{command.name} gives the host offset {offset:,} of a buffer of "
                    f"{handle.nbytes:,} bytes, which nothing has written",
                    argument="the buffer",
                    offset=offset,
                    size=handle.nbytes,
                    allocated_at=str(handle.root.allocated_at),
                )
                return self._ledger.add([finding])
        return None

    def used_by_kernel(self, memory: Memory, writes: bool, command: Command) -> UseKey:
        """Check and record a kernel's use of a buffer.

        Which bytes it accesses is not known. Programs that overlap copies with kernels work part by
        part, so it is assumed to use only the part that was last copied in before it.
        """
        root, start, stop = memory.root, memory.origin, memory.origin + memory.nbytes
        assert isinstance(root, Root) and command.point
        for (_, first, end, wrote), other in reversed(list(root.uses.items())):
            is_input = wrote and not other.is_launch and first < stop and start < end
            if is_input and other.point and command.point.follows(other.point):
                start, stop = max(start, first), min(stop, end)
                break
        self.used(root, start, stop - start, writes, command)
        return command.point.lane, start, stop, writes

    def used(self, root: Root, start: int, nbytes: int, writes: bool, command: Command) -> None:
        """Record a use of some bytes, and report any unordered use that conflicts with it."""
        if (point := command.point) is None:
            return
        stop = start + nbytes
        for (lane, first, end, wrote), other in list(root.uses.items()):
            if lane is point.lane or other.point is None or point.follows(other.point):
                continue
            is_apart = command.is_launch and other.is_launch and command.offset != other.offset
            if (writes or wrote) and first < stop and start < end and not is_apart:
                self._report_unordered(root, (command, writes), (other, wrote))
                break
        earlier = root.uses.pop(key := (point.lane, start, stop, writes), None)
        root.changes += not (earlier and earlier.is_launch and command.is_launch)
        root.uses[key] = command
        if len(root.uses) > _REMEMBERED_USES:
            root.uses.pop(next(iter(root.uses)), None)

    def _report_unordered(self, root: Root, *uses: tuple[Command, bool]) -> None:
        (command, _), (other, _) = uses
        first, second = (f"{x.name} {'writes' if writes else 'reads'}" for x, writes in uses)
        finding = command.stack.finding(
            "unordered-commands",
            f"{first} a buffer that {second}, with no event or wait to order them",
            command.name if command.is_launch else None,
            notes=(f"the other was enqueued at {other.stack}",),
            argument="the buffer",
            allocated_at=root.allocated_at and str(root.allocated_at),
        )
        self._ledger.add([finding])


def rows(
    handle: Handle, origin: Sequence[int], region: Sequence[int], pitches: Sequence[int] | None
) -> Part:
    """Return the part of a buffer that a rectangular copy uses."""
    return Part(handle, list(_row_starts(origin, region, pitches)), region[0])


def _row_starts(
    origin: Sequence[int], region: Sequence[int], pitches: Sequence[int] | None
) -> Iterator[int]:
    x, y, z = (*origin, 0, 0)[:3]
    width, height, depth = (*region, 1, 1)[:3]
    row_pitch, slice_pitch = (*(pitches or ()), 0, 0)[:2]
    row_pitch = row_pitch or width
    slice_pitch = slice_pitch or row_pitch * height
    for plane, row in itertools.product(range(z, z + depth), range(y, y + height)):
        yield x + row * row_pitch + plane * slice_pitch
