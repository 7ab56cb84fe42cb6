"""A lock that costs two bytecodes when no other thread wants it."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from clarion._core.errors import HostCallError, MemoryUseError
from clarion._runtime.memory.clients import asking

_Result = TypeVar("_Result")

_POLL_SECONDS = 1e-4


class _Handling(threading.local):
    REFUSAL = "a handler cannot use Clarion, since the device is waiting for it: use NumPy there"
    is_handling = False


handling = _Handling()
"""Whether this thread runs the handlers of kernels' calls to the host."""


class TapeLock:
    """A thread takes the lock by deleting ``is_free``, which only one can, and releases it by
    setting the attribute again. ``threading.Lock`` would add a quarter to the cost of recording.
    """

    def __init__(self) -> None:
        self.is_free = True
        self._waiting_line = threading.Lock()
        self._has_waiter = False

    def exclusively(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call a function under the lock. It is not reentrant."""
        holds_lock = False
        try:
            # A busy thread must queue behind one that waits, or it could starve it.
            if not self._has_waiter:
                try:
                    del self.is_free
                    holds_lock = True
                except AttributeError:
                    pass
            if not holds_lock:
                if asking.is_asking:
                    raise MemoryUseError(
                        "a memory client may drop arrays while it is asked for memory, but this "
                        "one used them, which would have to wait for the work that needs the memory"
                    )
                if handling.is_handling:
                    raise HostCallError(handling.REFUSAL)
                self._refuse_reentry()
                with self._waiting_line:
                    try:
                        self._has_waiter = True
                        while not holds_lock:
                            try:
                                del self.is_free
                                holds_lock = True
                            except AttributeError:
                                time.sleep(_POLL_SECONDS)
                    finally:
                        self._has_waiter = False
            return function(*arguments)
        finally:
            if holds_lock:
                self.is_free = True

    def _refuse_reentry(self) -> None:
        """The holder has a local ``holds_lock``, so taking the lock need not record a thread."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if "holds_lock" in frame.f_code.co_varnames:
                names = frame.f_locals
                if names.get("holds_lock") and names.get("tape", names.get("self")) is self:
                    raise RuntimeError(
                        "a signal handler or finalizer used arrays in the middle of another "
                        "operation on their stream: set a flag there, and use them afterwards"
                    )
