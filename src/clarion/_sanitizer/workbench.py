"""The sanitizer's own queue and buffers on one device of one context."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import DeviceMemoryError
from clarion._core.sizes import format_size
from clarion._native import size_class
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.capabilities import Capabilities
from clarion._runtime.driver.programs import Compiler
from clarion._runtime.driver.queue import Queue

if TYPE_CHECKING:
    from clarion._runtime.memory.clients import Severity


class Workbench:
    """Its work never waits behind the program's. On a device of Clarion's it is a memory client."""

    name = "sanitizer"
    priority = 0

    def __init__(
        self,
        compiler: Compiler,
        capabilities: Capabilities,
        is_cpu: bool,
        make_room: Callable[[int], None] = lambda nbytes: None,
    ) -> None:
        self.compiler = compiler
        self.capabilities = capabilities
        self.is_cpu = is_cpu
        self._make_room = make_room
        self._queue = Queue(compiler.context, "sanitizer", compiler.device)
        self._lock = threading.RLock()
        # For each purpose, the buffer that was last used for it, and how many zeros it starts with.
        self._spare: dict[str, tuple[Buffer, int]] = {}
        self._in_use = 0

    def take(self, purpose: str, content: int | NDArray[Any]) -> Buffer:
        """A buffer that starts with this array, or with this many zeros. Call :meth:`finish`."""
        nbytes = content if isinstance(content, int) else content.nbytes
        with self._lock:
            buffer, zeros = self._spare.pop(purpose, (None, 0))
            self._in_use += buffer.nbytes if buffer else 0
        if buffer is None or buffer.nbytes < nbytes:
            self._in_use -= buffer.nbytes if buffer else 0
            del buffer
            buffer = self._create(purpose, nbytes)
            zeros = buffer.nbytes
        if not isinstance(content, int):
            self._queue.copy(buffer, 0, content, to_device=True, blocking=True)
        elif zeros < nbytes:
            self._queue.fill(buffer, bytes(16), nbytes + -nbytes % 16)
        return buffer

    def _create(self, purpose: str, nbytes: int) -> Buffer:
        most = self.capabilities.max_allocation
        buffer = Buffer(min(size_class(nbytes), most // 16 * 16))
        try:
            if nbytes > buffer.nbytes:
                raise DeviceMemoryError(f"the device's largest allocation is {format_size(most)}")
            self._make_room(buffer.nbytes)
            buffer.create(self.compiler.context)
            self._queue.fill(buffer, bytes(16))
            self._queue.finish()
        except DeviceMemoryError as error:
            raise DeviceMemoryError(
                f"the sanitizer needs {format_size(nbytes)} of shadow memory for {purpose}, which "
                f"does not fit. Check a smaller problem, or use the level 'bounds'.\n{error}"
            ) from None
        self._in_use += buffer.nbytes
        return buffer

    def finish(self) -> None:
        if not self._queue.is_idle():
            self._queue.finish()

    def read(
        self, buffer: Buffer, count: int, dtype: type[np.generic], queue: Queue | None = None
    ) -> NDArray[Any]:
        values, queue = np.empty(count, dtype), queue or self._queue
        # The copy would wait for the kernel too, but deaf to Ctrl-C.
        queue.finish()
        queue.copy(buffer, 0, values, to_device=False, blocking=True)
        return values

    def give_back(self, purpose: str, buffer: Buffer, zeros: int) -> None:
        with self._lock:
            self._in_use -= buffer.nbytes
            self._spare[purpose] = (buffer, zeros)

    def usage(self) -> tuple[int, int]:
        with self._lock:
            return self._in_use, sum(buffer.nbytes for buffer, _ in self._spare.values())

    def release(self, nbytes: int, severity: Severity) -> None:
        with self._lock:
            self._spare.clear()
