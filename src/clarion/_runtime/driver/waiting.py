"""Waiting for a command so that Ctrl-C is answered, which a driver's own wait does not do."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from clarion._runtime.driver.calls import raise_typed
from clarion._runtime.driver.capabilities import RUSTICL

if TYPE_CHECKING:
    import pyopencl as cl

# Waking from another thread's wait takes about 0.1 ms, so a short wait is spent polling. A GPU's
# driver would spin anyway, but on a CPU that takes a core from the kernel.
_POLL_NANOSECONDS = {"cpu": 200_000, "gpu": 20_000_000}
# On Windows a signal does not end the wait for a lock.
_SIGNAL_SECONDS = 0.1

_let_others_run = getattr(os, "sched_yield", lambda: time.sleep(0))
_waiters: set[threading.Thread] = set()


def poll_nanoseconds(device: cl.Device) -> int:
    """How long a wait polls for a command's status. Zero if it must not ask even once."""
    import pyopencl as cl

    if not device.type & cl.device_type.CPU:
        return _POLL_NANOSECONDS["gpu"]
    # Rusticl answers only when the kernel has ended, and PyOpenCL asks with the GIL held.
    return 0 if device.platform.name == RUSTICL else _POLL_NANOSECONDS["cpu"]


def status_of(event: cl.Event) -> int:
    """Positive while the command is pending, zero when it is done, negative if it failed."""
    try:
        return event.command_execution_status
    except Exception as error:
        raise_typed("clGetEventInfo", error)


def until_over(event: cl.Event, poll_for: int) -> None:
    """Return when the driver's wait would not block, or at once where no signal can come."""
    if threading.current_thread() is not threading.main_thread():
        return
    poll_until = time.perf_counter_ns() + poll_for
    while time.perf_counter_ns() < poll_until:
        if status_of(event) <= 0:
            return
        _let_others_run()
    on_another_thread(event)


def on_another_thread(
    event: cl.Event, meanwhile: Callable[[], None] = lambda: None, every: float = _SIGNAL_SECONDS
) -> None:
    """Wait without asking the driver anything, and call ``meanwhile`` ``every`` so many seconds."""
    is_over = threading.Lock()
    is_over.acquire()

    def wait() -> None:
        # The caller's own wait raises it again.
        with suppress(Exception):
            event.wait()
        is_over.release()
        _waiters.discard(waiter)

    waiter = threading.Thread(target=wait, name="clarion-wait", daemon=True)
    try:
        _waiters.add(waiter)
        waiter.start()
    except RuntimeError:
        # No thread can be started while the interpreter exits.
        _waiters.discard(waiter)
        return
    while not is_over.acquire(timeout=every):
        meanwhile()


def join_waiters() -> None:
    """One that Ctrl-C left must not come back from the driver while Python shuts down."""
    for waiter in list(_waiters):
        if waiter.is_alive():
            waiter.join()
