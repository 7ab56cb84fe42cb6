"""Mutual exclusion that costs two bytecodes when nobody else wants a turn."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_POLL_SECONDS = 1e-4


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
