"""A program's calls to the host, and the memory that they pass through during one launch."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import HostCallError
from clarion._kernels.host_calls.replies import PORT_WORDS, STATE, TICKET, VALUES, Replies
from clarion._kernels.host_calls.rewriting import TEMPLATES, rewritten
from clarion._kernels.host_calls.server import server
from clarion._opencl_c.tokens import Token, source_error
from clarion._runtime.driver import live_memory, waiting
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.tape import Runtime

HEADER = "clarion.h"
HIDDEN = ("clarion_control", "clarion_ports")
"""The parameters that a kernel's ``clarion_host`` becomes."""

MAX_DEFERRED_CALLS = 1 << 17
PATIENCE = {"cpu": 1 << 26, "gpu": 1 << 17}
"""Rounds of 256 spins that a work-item waits without a sign of life: ten seconds or more."""

_TICKETS, _GAVE_UP, _PORTS, _PATIENCE, _TURNS = 0, 2, 3, 4, 8
_POSTED, _ANSWERED = 1, 2
_PORTS_PER_UNIT = 32
_PULSE_SECONDS = 0.002


def headers(device: Device) -> dict[str, str]:
    has = device.capabilities
    switches = {"fp64": has.fp64, "ptx": has.inline_ptx, "live": has.live_memory}
    fields = {name: int(x) for name, x in (switches | {"cpu": device.kind == "cpu"}).items()}
    return {HEADER: TEMPLATES.fill("header", **fields)}


class _Channel:
    """The memory for one launch's calls: a control buffer, and a port for each call in flight."""

    def __init__(self, device: Device) -> None:
        connection, capabilities = device._connect(), device.capabilities
        self.shared: NDArray[np.uint64] | None = None
        if capabilities.live_memory:
            self.count = 1 << (_PORTS_PER_UNIT * capabilities.compute_units - 1).bit_length()
            self.ports, memory = live_memory.allocate(device, 8 * PORT_WORDS * (self.count + 1))
            self.shared = memory.view(np.uint64).reshape(-1, PORT_WORDS)
            self.shared[:] = 0
        else:
            self.count = MAX_DEFERRED_CALLS
            self.ports = Buffer(8 * PORT_WORDS * (self.count + 1))
            self.ports.create(connection.context)
        self._start = np.zeros(_TURNS + self.count * capabilities.live_memory, np.uint32)
        self._start[[_PORTS, _PATIENCE]] = self.count, PATIENCE.get(device.kind, PATIENCE["gpu"])
        self.control = Buffer(self._start.nbytes)
        self.control.create(connection.context)

    def reset(self, queue: Queue) -> None:
        queue.copy(self.control, 0, self._start, to_device=True, blocking=True)
        if self.shared is not None:
            self.shared[:, STATE] = 0


class _Job:
    """One launch's work for the server: calls while it runs, or deferred ones when it has ended."""

    def __init__(self, replies: Replies, shared: NDArray[np.uint64] | None) -> None:
        self._replies, self._shared = replies, shared
        self._left_over: Sequence[Sequence[int]] | None = None
        self._is_stopped = False
        self.error: BaseException | None = None
        self.ended = threading.Event()

    @property
    def is_over(self) -> bool:
        return self.ended.is_set()

    def stop(self) -> None:
        self._is_stopped = True
        if self._shared is not None:
            self._shared[0, 0] = 1

    def end_with(self, ports: Sequence[Sequence[int]]) -> None:
        self._left_over = ports

    def serve(self) -> bool:
        left_over = self._left_over
        try:
            for port in left_over or ():
                if not self._is_stopped:
                    self._replies.reply(port)
            return left_over is None and not self._is_stopped and self._serve_live()
        except BaseException as error:
            self.error = error
            self.stop()
            return False
        finally:
            if left_over is not None:
                self.ended.set()

    def _serve_live(self) -> bool:
        if self._shared is None:
            return False
        # Raise the heartbeat here too: the waiting thread cannot while this one has the GIL.
        self._shared[0, 1] += 1
        ports = self._shared[1:]
        posted = np.flatnonzero(ports[:, STATE] == _POSTED)
        if not len(posted):
            return False
        for number, port in sorted(
            zip(posted.tolist(), ports[posted].tolist()), key=lambda x: x[1][TICKET]
        ):
            if self._is_stopped:
                break
            ports[number, VALUES] = self._replies.reply(port)
            # A memory fence. Without it, on Arm the kernel may see the flag before the answer.
            with _fence:
                pass
            with _fence:
                ports[number, STATE] = _ANSWERED
        return True


_fence = threading.Lock()


class HostCalls:
    """A program's source with its host calls rewritten, and the channels that serve them."""

    def __init__(
        self, runtime: Runtime, tokens: Sequence[Token], handlers: Mapping[str, Callable[..., Any]]
    ) -> None:
        self._device, self._handlers = runtime.device, handlers
        self.tokens, self._sites = rewritten(tokens)
        self._idle: list[_Channel] = []
        for site in reversed(self._sites):
            if site.function in ("clarion_call", "clarion_send") and not callable(
                handlers.get(site.text)
            ):
                message = f"no function was given for {site.text!r} in Program(..., handlers=)"
                raise source_error(site.location, message)
            if site.function == "clarion_call" and not self._device.capabilities.live_memory:
                raise source_error(
                    site.location,
                    f"a kernel on {self._device.name} cannot wait for a reply, since the device "
                    "shares no memory with the host while it runs; clarion_send works",
                )
        server.retain()
        weakref.finalize(self, server.release).atexit = False

    @contextmanager
    def serving(self, queue: Queue, receipts: list[Any]) -> Iterator[list[tuple[Any, int]]]:
        """Serve the launch that the block makes, and wait for it to end.

        Yield the kernel's hidden arguments, each with its size.
        """
        channel = self._idle.pop() if self._idle else _Channel(self._device)
        channel.reset(queue)
        replies = Replies(self._sites, self._handlers)
        job, control = _Job(replies, channel.shared), np.zeros(_TURNS, np.uint32)
        left_over = np.zeros((0, PORT_WORDS), np.uint64)
        try:
            server.submit(job)
            yield [(each.handle, each.nbytes) for each in (channel.control, channel.ports)]
            _wait_with_pulse(queue, receipts[-1], channel.shared)
            queue.copy(channel.control, 0, control, to_device=False, blocking=True)
            if channel.shared is None and (count := min(control[_TICKETS], channel.count)):
                left_over = np.empty((count, PORT_WORDS), np.uint64)
                queue.copy(channel.ports, 8 * PORT_WORDS, left_over, to_device=False, blocking=True)
            job.end_with(left_over.tolist())
            # A kernel that gave up may have done so on a handler that will never return.
            if not control[_GAVE_UP]:
                job.ended.wait()
        except BaseException:
            job.stop()
            job.end_with(())
            if receipts and channel.shared is not None:
                _wait_with_pulse(queue, receipts[-1], channel.shared)
            raise
        sys.stdout.flush()
        if control[_GAVE_UP]:
            job.stop()
            raise HostCallError(
                "the kernel gave up waiting for the host, which was stopped or held the GIL, so "
                "its later calls gave zero"
            )
        self._idle.append(channel)
        if job.error is not None:
            raise job.error
        replies.raise_failed_assertions()
        if channel.shared is None and control[_TICKETS] > channel.count:
            raise HostCallError(
                f"only the first {channel.count:,} calls of this launch were delivered: this "
                "device shares no memory with a running kernel, so they are kept until it ends"
            )


def _wait_with_pulse(queue: Queue, event: Any, shared: NDArray[np.uint64] | None) -> None:
    """Wait for a kernel, raising a counter that tells it that the host is alive, however slow."""

    def pulse() -> None:
        if shared is not None:
            shared[0, 1] += 1

    # A status query may block until the kernel ends, with the GIL that its handlers need.
    queue.flush()
    waiting.on_another_thread(event, pulse, _PULSE_SECONDS)
    queue.wait(event)
