"""Streams, which are independent sequences of work on one device, and points in them."""

from __future__ import annotations

import weakref
from typing import Any

from clarion._runtime import host
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.timestamps import times_of
from clarion._runtime.runtime import runtime_of
from clarion._runtime.tape import Tape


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
        """Start this stream's pending work, and wait for all of its work and transfers."""
        host.wait_for([self._tape], any_thread=True)

    def record(self) -> Event:
        """Start this stream's pending work, and return the event of its end."""
        return Event(self)

    def wait_for(self, event: Event) -> None:
        """Hold this stream's later kernels until an event, without holding up the host.

        Work on arrays is ordered without this.
        """
        _check_pair(self.device, event)
        self._tape.flush()
        self._tape.exclusively(self._tape.queue.hold_until, event._mark)

    def __enter__(self) -> Stream:
        current = self._tape.runtime.current
        current.outer_tapes.append(current.tape)
        current.tape = self._tape
        return self

    def __exit__(self, *exception: object) -> None:
        current = self._tape.runtime.current
        current.tape = current.outer_tapes.pop()

    def __repr__(self) -> str:
        return f"<Stream on {self.device.name}: {self._tape.queue.name}>"


class Event:
    """The moment when a stream's work and transfers so far are done. It starts that work.

    The default is this thread's stream on the default device.
    """

    __module__ = "clarion"

    def __init__(self, stream: Stream | None = None) -> None:
        if not isinstance(stream, Stream | None):
            raise TypeError(f"an Event takes a Stream or None, not {type(stream).__name__}")
        self._tape: Tape = stream._tape if stream else runtime_of().current.tape
        self._tape.flush()
        self._mark: Any = self._tape.exclusively(self._tape.queue.mark, self._tape.transfer_queues)

    @property
    def device(self) -> Device:
        """The device of its stream."""
        return self._tape.runtime.device

    def is_done(self) -> bool:
        """Whether the moment has come. This does not wait."""
        return self._tape.queue.is_over(self._mark)

    def wait(self) -> None:
        """Wait for the moment. Other threads run meanwhile, and Ctrl-C is answered."""
        self._tape.queue.wait(self._mark)
        host.has_waited()

    def seconds_since(self, earlier: Event) -> float:
        """Wait for both events, and return the time between them by the device's clock."""
        _check_pair(self.device, earlier)
        earlier.wait()
        self.wait()
        return (times_of(self._mark)[1] - times_of(earlier._mark)[1]) / 1e9

    def __repr__(self) -> str:
        return f"<Event on {self.device.name}: {'done' if self.is_done() else 'pending'}>"


def _check_pair(device: Device, event: Event) -> None:
    if not isinstance(event, Event):
        raise TypeError(f"expected an Event, not {type(event).__name__}")
    if event.device is not device:
        raise ValueError(
            f"an event of {event.device!r} cannot be used on {device!r}: call its wait() instead"
        )
