"""``CLARION_MEMORY_DEBUG=1``: a log of allocations, and poison in released memory."""

import atexit
import logging
from collections.abc import Callable, Iterable

import numpy as np

from clarion._core.callsite import describe
from clarion._core.sizes import format_size
from clarion._runtime.driver.device import Device
from clarion._runtime.memory.blocks import Allocation

# A NaN in every float dtype, and -1 in every signed one.
_POISON = 0xFF


class Debugger:
    def __init__(self, device: Device, held: Callable[[], Iterable[Allocation]]) -> None:
        self._device = device
        self._log = logging.getLogger("clarion.memory")
        self._log.setLevel(logging.DEBUG)
        if not self._log.hasHandlers():
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
            self._log.addHandler(handler)
        self._held = held
        atexit.register(self._report_held)

    def note(self, event: str, allocation: Allocation) -> None:
        self._log.debug("%s %s", event, _described(allocation))

    def poison(self, allocation: Allocation) -> None:
        self._device._connect().upload.fill(allocation, bytes([_POISON]))

    def check_poison(self, allocation: Allocation) -> None:
        memory = np.empty(allocation.nbytes, np.uint8)
        self._device._connect().download.copy(allocation, 0, memory, False, blocking=True)
        if (memory != _POISON).any():
            place = (memory != _POISON).argmax()
            self._log.error("use after free: byte %d of %s", place, _described(allocation))

    def _report_held(self) -> None:
        for allocation in self._held():
            self._log.warning("still held at exit: %s", _described(allocation))


def _described(allocation: Allocation) -> str:
    size, site = format_size(allocation.requested), describe(*allocation.site)
    return f"{size} of {allocation.kind} memory from {site}"
