"""Waiting for a command so that Ctrl-C is answered, which a driver's own wait does not do."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from clarion._driver.calls import raise_typed

if TYPE_CHECKING:
    import pyopencl as cl

# Waking from another thread's wait takes about 0.1 ms, so a short wait is spent polling. A GPU's
# driver would spin anyway, but on a CPU that takes a core from the kernel.
POLL_NANOSECONDS = {"cpu": 200_000, "gpu": 20_000_000}
# On Windows a signal does not end the wait for a lock.
_SIGNAL_SECONDS = 0.1

_let_others_run = getattr(os, "sched_yield", lambda: time.sleep(0))
_waiters: set[threading.Thread] = set()


def status_of(event: cl.Event) -> int:
    """Positive while the command is pending, zero when it is done, negative if it failed."""
    try:
        return event.command_execution_status
    except Exception as error:
        raise_typed("clGetEventInfo", error)


def until_over(event: cl.Event, poll_until: int) -> None:
    """Return when the driver's wait would not block, or at once where no signal can come."""
    if threading.current_thread() is not threading.main_thread():
        return
    while status_of(event) > 0:
        if time.perf_counter_ns() > poll_until:
            _on_another_thread(event)
            return
        _let_others_run()


def _on_another_thread(event: cl.Event) -> None:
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
    while not is_over.acquire(timeout=_SIGNAL_SECONDS):
        pass


def join_waiters() -> None:
    """One that Ctrl-C left must not come back from the driver while Python shuts down."""
    for waiter in list(_waiters):
        if waiter.is_alive():
            waiter.join()
