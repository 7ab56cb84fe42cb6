"""What an array is to the engine: a layout and an offset in a storage."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from clarion._core.layout import Layout
from clarion.memory._blocks import Block

if TYPE_CHECKING:
    from clarion._engine.deferred import Check
    from clarion._engine.runtime import Runtime
    from clarion._engine.tape import Tape

NO_CHECKS: frozenset[Check] = frozenset()


class Storage:
    """The memory that an array and its views share.

    It has no block while it is a pending result, or if it is empty.
    """

    __slots__ = (
        "__weakref__",
        "base",
        "block",
        "checks",
        "exposures",
        "failure",
        "known_to",
        "memmap",
        "nbytes",
        "runtime",
        "slot",
        "writer",
    )

    memmap: np.memmap[Any, Any]
    """Set only if its memory is that of a ``numpy.memmap``."""

    def __init__(
        self, runtime: Runtime, nbytes: int, writer: Tape | None = None, slot: int = 0
    ) -> None:
        self.runtime = runtime
        self.nbytes = nbytes
        self.block: Block | None = None
        # Why its value could not be computed.
        self.failure: Exception | None = None
        # The errors that its value may depend on. They are complete once it has no writer.
        self.checks = NO_CHECKS
        # The tape that has yet to write it.
        self.writer = writer
        # One tape that uses it keeps the slot and the base here, which saves that tape a lookup.
        self.known_to = writer
        self.slot = slot
        self.base = 0
        # While others can reach its block, that is never swapped, and each use is checked.
        self.exposures = 0

    def check_is_on(self, runtime: Runtime) -> None:
        if self.runtime is not runtime:
            raise ValueError(
                f"arrays on different devices cannot be mixed: {runtime.device!r} and "
                f"{self.runtime.device!r}. Move one with to_device."
            )

    def settle(self) -> None:
        """Launch all recorded work that reads or writes it."""
        for tape in self.runtime.tapes:
            if tape is self.writer or self in tape.inputs:
                tape.flush()


class Handle:
    """The state of an array. The offset is in bytes."""

    __slots__ = ("_layout", "_offset", "_storage")

    _storage: Storage
    _layout: Layout
    _offset: int
