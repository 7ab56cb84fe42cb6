"""What an array is to the engine: a layout and an offset in a storage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clarion._core.layout import Layout
from clarion.memory._pool import Block

if TYPE_CHECKING:
    from clarion._engine.runtime import Runtime
    from clarion._engine.tape import Tape

WRITTEN_INPUT = -1


class Storage:
    """The memory that an array and its views share.

    It has no block while it is a pending result, or if it is empty.
    """

    __slots__ = ("__weakref__", "block", "failure", "nbytes", "runtime", "slot", "tape")

    def __init__(
        self, runtime: Runtime, nbytes: int, tape: Tape | None = None, slot: int = WRITTEN_INPUT
    ) -> None:
        self.runtime = runtime
        self.nbytes = nbytes
        # The tape that has yet to write it, and there its slot if it is one of the results.
        self.tape = tape
        self.slot = slot
        self.block: Block | None = None
        # Why its value could not be computed.
        self.failure: Exception | None = None


class Handle:
    """The state of an array. The offset is in bytes."""

    __slots__ = ("_layout", "_offset", "_storage")

    _storage: Storage
    _layout: Layout
    _offset: int
