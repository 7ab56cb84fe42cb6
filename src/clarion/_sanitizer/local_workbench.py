"""A workbench on a context of this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import DeviceMemoryError
from clarion._native import size_class
from clarion._runtime.driver import programs
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.capabilities import Capabilities
from clarion._runtime.driver.queue import Queue, local_memory
from clarion._sanitizer.workbench import ZEROS, Limits, Scratch, Twin, Workbench, no_room

if TYPE_CHECKING:
    from clarion._runtime.memory.clients import Severity


class LocalWorkbench(Workbench):
    """A workbench on PyOpenCL. On a device of Clarion's, it is a client of the memory pool."""

    name = "sanitizer"
    priority = 0
    compiler: programs.Compiler

    def __init__(
        self,
        compiler: programs.Compiler,
        can: Capabilities,
        is_cpu: bool,
        make_room: Callable[[int], None] = lambda nbytes: None,
    ) -> None:
        sizes = (can.local_memory, can.max_parameter_size, can.max_allocation)
        limits = Limits(*sizes, compiler.device.address_bits, is_cpu, can.inline_ptx)
        super().__init__(compiler, limits)
        self._make_room = make_room
        self._queue = Queue(compiler.context, "sanitizer", compiler.device)

    def make_room_for(self, sizes: dict[str, int]) -> None:
        """Free pool memory for shadows of these sizes, which are keyed by purpose.

        This may launch pending work, so call it before taking any of them.
        """
        with self._lock:
            found = [(each.purpose, each.nbytes) for each in self._all]
        if all(
            any(x == purpose and n >= nbytes for x, n in found) for purpose, nbytes in sizes.items()
        ):
            return
        try:
            self._make_room(sum(map(size_class, sizes.values())))
        except DeviceMemoryError as error:
            raise no_room(*max(sizes.items(), key=lambda each: each[1]), error) from None

    def compile(self, text: str, options: str) -> Any:
        return self.compiler.compile(text, options)

    def kernel(self, program: Any, name: str, is_value: Sequence[bool]) -> Twin:
        types = [programs.BYTES if each else None for each in is_value]
        return programs.kernel_of(self.compiler, program, name, types)

    def local_argument(self, nbytes: int) -> Any:
        return local_memory(nbytes)

    def _create(self, purpose: str, nbytes: int) -> Scratch:
        buffer = Buffer(nbytes)
        buffer.create(self.compiler.context)
        self.clear(scratch := Scratch(purpose, nbytes, buffer, buffer.handle), nbytes)
        return scratch

    def clear(self, scratch: Scratch, nbytes: int) -> None:
        self._queue.fill(scratch.buffer, ZEROS, nbytes)
        self._queue.finish()

    def write(self, scratch: Scratch, values: NDArray[Any]) -> None:
        self._queue.copy(scratch.buffer, 0, values, to_device=True, blocking=True)
        self._queue.finish()

    def read(self, scratch: Scratch, count: int, dtype: type[np.generic]) -> NDArray[Any]:
        values = np.empty(count, dtype)
        self._queue.copy(scratch.buffer, 0, values, to_device=False, blocking=True)
        return values

    def usage(self) -> tuple[int, int]:
        with self._lock:
            spare = sum(each.nbytes for each in self._spare.values())
            return sum(each.nbytes for each in self._all) - spare, spare

    def release(self, nbytes: int, severity: Severity) -> None:
        with self._lock:
            self._spare.clear()
