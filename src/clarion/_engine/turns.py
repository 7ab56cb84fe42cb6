"""Mutual exclusion that costs two bytecodes when nobody else wants a turn."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from clarion._core.errors import HostCallError, MemoryUseError
from clarion.memory._clients import asking

_Result = TypeVar("_Result")

_POLL_SECONDS = 1e-4


class _Handling(threading.local):
    REFUSAL = "a handler cannot use Clarion, since the device is waiting for it: use NumPy there"
    is_handling = False


handling = _Handling()
"""Whether this thread runs the handlers of kernels' calls to the host."""


class OneAtATime:
    """A thread takes its turn by deleting ``is_free``, which only one can, and ends it by setting
    the attribute again. A lock would add a quarter to the cost of recording an operation.
    """

    def __init__(self) -> None:
        self.is_free = True
        self._waiting_line = threading.Lock()
        self._has_waiter = False

    def exclusively(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Wait for a turn, and spend it on a call. It is not reentrant."""
        has_turn = False
        try:
            # A busy thread must queue behind one that waits, or it could starve it.
            if not self._has_waiter:
                try:
                    del self.is_free
                    has_turn = True
                except AttributeError:
                    pass
            if not has_turn:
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
                        while not has_turn:
                            try:
                                del self.is_free
                                has_turn = True
                            except AttributeError:
                                time.sleep(_POLL_SECONDS)
                    finally:
                        self._has_waiter = False
            return function(*arguments)
        finally:
            if has_turn:
                self.is_free = True

    def _refuse_reentry(self) -> None:
        """Whoever holds a turn has a local ``has_turn``, so taking one need not record a thread."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if "has_turn" in frame.f_code.co_varnames:
                names = frame.f_locals
                if names.get("has_turn") and names.get("tape", names.get("self")) is self:
                    raise RuntimeError(
                        "a signal handler or finalizer used arrays in the middle of another "
                        "operation on their stream: set a flag there, and use them afterwards"
                    )
