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
    """An independent queue of work on one device.

    ``with stream:`` sends this thread's operations on that device's arrays to it, so that they hold
    up no other stream. Streams may share arrays: reads and writes keep the program's order.

    Parameters
    ----------
    device : Device, int or str, optional
        As for :func:`get_device`. The default is this thread's device.

    Raises
    ------
    NoDeviceError
        If no working device matches.

    Examples
    --------
    >>> first, second = xp.Stream(), xp.Stream()
    >>> with first:
    ...     a = xp.asarray([1, 2, 3]) * 2
    >>> second.wait_for(first.record())
    >>> with second:
    ...     b = a + 1
    >>> second.synchronize()
    >>> b.tolist()
    [3, 5, 7]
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
        """Start this stream's pending work, and wait for all of its kernels and transfers.

        Raises
        ------
        IndexError, ValueError
            If the device found such an error in this stream's work, and no read has raised it.
        """
        host.wait_for([self._tape], any_thread=True)

    def record(self) -> Event:
        """Start this stream's pending work, and mark its end.

        Returns
        -------
        Event
            Done once all of the stream's work so far is done.
        """
        return Event(self)

    def wait_for(self, event: Event) -> None:
        """Make this stream's later kernels wait for an event. The host does not wait.

        Work on arrays is kept in order without this.

        Parameters
        ----------
        event : Event
            From any stream of the same device.

        Raises
        ------
        ValueError
            If the event belongs to another device.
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
    """A mark in a stream, which is done once the kernels and transfers before it are done.

    Making one starts the stream's pending work.

    Parameters
    ----------
    stream : Stream, optional
        The default is this thread's stream on the default device.

    Raises
    ------
    TypeError
        If ``stream`` is not a :class:`Stream`.

    Examples
    --------
    >>> start = xp.Event()
    >>> a = xp.asarray([1, 2, 3]) * 2
    >>> end = xp.Event()
    >>> end.wait()
    >>> end.is_done()
    True
    >>> end.seconds_since(start) >= 0
    True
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
        """Ask whether the work before the event is done, without waiting.

        Returns
        -------
        bool
            True once it is done.
        """
        return self._tape.queue.is_over(self._mark)

    def wait(self) -> None:
        """Wait until the event is done. Other threads run meanwhile, and Ctrl-C ends the wait."""
        self._tape.queue.wait(self._mark)
        host.has_waited()

    def seconds_since(self, earlier: Event) -> float:
        """Wait for two events, and measure the time between them.

        Parameters
        ----------
        earlier : Event
            The start of the interval, on the same device.

        Returns
        -------
        float
            Seconds, by the device's clock.

        Raises
        ------
        ValueError
            If the events belong to different devices.
        """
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
