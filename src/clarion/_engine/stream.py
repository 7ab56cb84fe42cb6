"""Streams: independent sequences of work on one device."""

from __future__ import annotations

import weakref

from clarion._driver.device import Device
from clarion._engine import host
from clarion._engine.runtime import runtime_of


class Stream:
    """Another queue of a device. ``with stream:`` sends this thread's operations to it.

    Arrays may be shared between streams: reads and writes are ordered as the program made them.
    """

    __module__ = "clarion"

    def __init__(self, *, device: Device | int | str | None = None) -> None:
        runtime = runtime_of(device)
        self._tape = runtime.open_tape()
        weakref.finalize(self, runtime.close_tape, self._tape)

    @property
    def device(self) -> Device:
        """The device whose operations go to this stream."""
        return self._tape.runtime.device

    def synchronize(self) -> None:
        """Start this stream's pending work, and wait for all of its work."""
        host.wait_for([self._tape])

    def __enter__(self) -> Stream:
        current = self._tape.runtime.current
        current.outer_tapes.append(current.tape)
        current.tape = self._tape
        return self

    def __exit__(self, *exception: object) -> None:
        current = self._tape.runtime.current
        current.tape = current.outer_tapes.pop()
