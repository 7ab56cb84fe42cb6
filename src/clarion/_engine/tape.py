"""The tape: one stream's operations in program order, until something needs their results."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import ref

from clarion._compiler.instructions import BASE_ALIGNMENT
from clarion._compiler.operations import Operation
from clarion._core.callsite import PACKAGE_DIR, describe
from clarion._core.layout import Layout
from clarion._driver.queue import Queue
from clarion._engine.executor import Executable, Run
from clarion._engine.storage import WRITTEN_INPUT, Handle, Storage
from clarion._engine.trie import Node, Reduce

if TYPE_CHECKING:
    from clarion._engine.runtime import Runtime

_Array = TypeVar("_Array", bound=Handle)

# A long tape is cut where an earlier one was, so that each part of a loop has one plan. A new
# place is best after a write, where no temporary is live.
_CUT_AT_KNOWN_SITE = 128
_CUT_AT_WRITE = 384
_CUT_ANYWHERE = 512
_MAX_CUT_SITES = 256

# Has no children, so that recording finds no way on while a flush is unfinished.
_BLOCKED = Node()

_new = object.__new__
_getframe = sys._getframe


def _no_result() -> None:
    return None


class _Conflict(Exception):
    """Another tape must be flushed first, which is not done under this one's lock."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape


class Tape:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.queue = Queue(runtime.device._connect().context)
        self.lock = threading.RLock()
        # Values that must turn out false, each with the error to raise if it does not.
        self.checks: list[tuple[Handle, Exception]] = []
        self._cut_sites: set[tuple[CodeType, int]] = set()
        self._long = 1 if runtime.is_eager else _CUT_AT_KNOWN_SITE
        self._clear()

    def _clear(self) -> None:
        # For each instruction: its result, held weakly, and where it was called.
        self._entries: list[tuple[Callable[[], Storage | None], CodeType, int]] = []
        # The slot and base of each storage from before this tape. Offsets count from the base,
        # so that a loop over rows or elements records the same instructions every time.
        self.inputs: dict[Storage, tuple[int, int]] = {}
        self._numbers: list[float] = [0]
        self._run: Run | None = None
        self._node = self.runtime.root
        self.bytes_created = 0

    def __len__(self) -> int:
        return len(self._entries)

    def record(
        self,
        kind: type[_Array],
        operation: Operation,
        operands: Sequence[Any],
        into: _Array | Layout | Reduce | None = None,
    ) -> _Array:
        """Record an operation on arrays and numbers, and return the array that it writes.

        That is ``into`` if it is an array, and otherwise a new one of this ``kind``.
        """
        frame: FrameType = _getframe(2)
        while frame.f_code.co_filename.startswith(PACKAGE_DIR) and (caller := frame.f_back):
            frame = caller
        try:
            with self.lock:
                target = into if isinstance(into, Handle) else None
                steps: list[Any] = [operation, into if target is None else self._target(target)]
                for operand in operands:
                    if not isinstance(operand, Handle):
                        steps.append(type(operand))
                    elif (storage := operand._storage).tape is self and storage.slot >= 0:
                        steps.append((storage.slot, operand._layout, operand._offset))
                    else:
                        slot, base = self.inputs.get(storage) or self._add_input(operand)
                        steps.append((slot, operand._layout, operand._offset - base))
                key = tuple(steps)
                entries = self._entries
                node = self._node.children.get(key) or self._grow(key)
                numbers: tuple[float, ...] = ()
                for place, convert in node.converters:
                    numbers += convert(operands[place])

                if target is None:
                    result = _new(kind)
                    result._layout = layout = node.layout
                    result._offset = 0
                    result._storage = new = Storage(self.runtime, layout.nbytes, self, len(entries))
                    entry = (ref(new), frame.f_code, frame.f_lasti)
                else:
                    result = target
                    target._storage.tape = self
                    entry = (_no_result, frame.f_code, frame.f_lasti)
                # No call comes between these three, so Ctrl-C cannot either.
                self._node = node
                self._numbers += numbers
                entries.append(entry)
                if len(entries) >= self._long and self._should_cut(entry[1:], target is not None):
                    self.flush()
                return result
        except _Conflict as conflict:
            other = conflict.tape
        other.flush()
        return self.record(kind, operation, operands, into)

    def _grow(self, key: tuple[Any, ...]) -> Node:
        if self._node is _BLOCKED:
            raise _Conflict(self)
        return self.runtime.grow(self._node, key, len(self._entries))

    def _add_input(self, array: Handle) -> tuple[int, int]:
        storage = array._storage
        if storage.runtime is not self.runtime:
            raise ValueError(
                f"arrays on different devices cannot be mixed: {self.runtime.device!r} and "
                f"{storage.runtime.device!r}. Move one with to_device."
            )
        if (writer := storage.tape) is not None:
            raise _Conflict(writer)
        if storage.failure is not None:
            raise storage.failure.with_traceback(None)
        found = self.inputs[storage] = (-1 - len(self.inputs), array._offset & -BASE_ALIGNMENT)
        return found

    def _target(self, array: Handle) -> tuple[tuple[int, Layout, int], int]:
        storage = array._storage
        if storage.tape is self and storage.slot >= 0:
            return (storage.slot, array._layout, array._offset), storage.nbytes
        for other in self.runtime.tapes:
            if other is not self and storage in other.inputs:
                raise _Conflict(other)
        slot, base = self.inputs.get(storage) or self._add_input(array)
        return (slot, array._layout, array._offset - base), storage.nbytes

    def _should_cut(self, site: tuple[CodeType, int], is_write: bool) -> bool:
        if site in self._cut_sites or self.runtime.is_eager:
            return True
        if len(self._entries) < (_CUT_AT_WRITE if is_write else _CUT_ANYWHERE):
            return False
        if len(self._cut_sites) >= _MAX_CUT_SITES:
            self._cut_sites.clear()
        self._cut_sites.add(site)
        return True

    def flush(self) -> None:
        """Launch everything recorded. If this raises, the next flush goes on from there."""
        with self.lock:
            run = self._run
            if run is None:
                if not self._entries:
                    self.inputs.clear()
                    return
                results = [entry[0]() for entry in self._entries]
                executable = self.runtime.plan(self._node, bytes(map(bool, results)))
                bases = [base for _, base in reversed(self.inputs.values())]
                run = Run(self, executable, results, self._numbers + bases)
                self._run, self._node = run, _BLOCKED
            run.finish()
            for storage in run.storages:
                if storage is not None and storage.tape is self:
                    storage.slot, storage.tape = WRITTEN_INPUT, None
            self._clear()
            self.queue.flush()
            if self.runtime.is_eager:
                self.queue.finish()

    def pending_plan(self) -> Executable:
        """What a flush would run now. The caller holds the lock."""
        if self._run is not None:
            return self._run.executable
        return self.runtime.plan(self._node, bytes([bool(entry[0]()) for entry in self._entries]))

    def site(self, position: int) -> str:
        return describe(*self._entries[position][1:])
