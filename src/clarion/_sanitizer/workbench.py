"""The sanitizer's own programs and buffers on one device of one context."""

from __future__ import annotations

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import DeviceMemoryError
from clarion._core.sizes import format_size
from clarion._native import size_class
from clarion._runtime.driver.user_programs import Answering

ZEROS = bytes(16)
"""The pattern with which shadows are cleared."""


class Limits(NamedTuple):
    """What the checks must know of a device. Sizes are in bytes."""

    local_memory: int
    max_parameter_size: int
    max_allocation: int
    address_bits: int
    is_cpu: bool
    is_nvidia: bool


class Twin(Protocol):
    """A kernel with its checks."""

    handle: Any
    max_group_size: int
    before_launch: Callable[[Any], None] | None


class Scratch:
    """A buffer of the sanitizer's. The bytes in ``zeros`` are known to be zero."""

    def __init__(self, purpose: str, nbytes: int, buffer: Any, handle: Any) -> None:
        self.purpose, self.nbytes, self.zeros = purpose, nbytes, range(nbytes)
        self.buffer, self.handle = buffer, handle


class Workbench(ABC):
    """Builds twins and allocates shadows, on one device of one context.

    Its transfers have their own queue, so they never wait behind the program's work.
    """

    def __init__(self, compiler: Answering, limits: Limits) -> None:
        self.compiler, self.limits = compiler, limits
        self._lock = threading.RLock()
        self._spare: dict[str, Scratch] = {}
        self._all: weakref.WeakSet[Scratch] = weakref.WeakSet()

    @abstractmethod
    def compile(self, text: str, options: str) -> Any:
        """Return a built program, or raise BuildError."""

    @abstractmethod
    def kernel(self, program: Any, name: str, is_value: Sequence[bool]) -> Twin:
        """Return a kernel. ``is_value`` says which parameters take plain bytes."""

    @abstractmethod
    def local_argument(self, nbytes: int) -> Any: ...

    @abstractmethod
    def _create(self, purpose: str, nbytes: int) -> Scratch:
        """Return a new buffer of zeros, or raise DeviceMemoryError."""

    @abstractmethod
    def clear(self, scratch: Scratch, nbytes: int) -> None: ...

    @abstractmethod
    def write(self, scratch: Scratch, values: NDArray[Any]) -> None:
        """Write and finish. A blocking write promises only that host memory can be reused."""

    @abstractmethod
    def read(self, scratch: Scratch, count: int, dtype: type[np.generic]) -> NDArray[Any]: ...

    def take(self, purpose: str, nbytes: int) -> Scratch:
        """Return the buffer last given back for this purpose, or a new one if that is too small."""
        with self._lock:
            spare = self._spare.pop(purpose, None)
        if spare is not None and spare.nbytes >= nbytes:
            return spare
        del spare
        most = self.limits.max_allocation // 16 * 16
        try:
            if nbytes > most:
                raise DeviceMemoryError(f"the device's largest allocation is {format_size(most)}")
            scratch = self._create(purpose, min(size_class(nbytes), most))
        except DeviceMemoryError as error:
            raise no_room(purpose, nbytes, error) from None
        with self._lock:
            self._all.add(scratch)
        return scratch

    def holding(self, purpose: str, values: NDArray[Any]) -> Scratch:
        scratch = self.take(purpose, values.nbytes)
        scratch.zeros = range(0)
        self.write(scratch, values)
        return scratch

    def give_back(self, scratch: Scratch) -> None:
        """Keep a buffer for reuse. No kernel may still be using it."""
        with self._lock:
            self._spare[scratch.purpose] = scratch


def no_room(purpose: str, nbytes: int, cause: DeviceMemoryError) -> DeviceMemoryError:
    return DeviceMemoryError(
        f"the sanitizer needs {format_size(nbytes)} of shadow memory for {purpose}, which "
        f"does not fit. Check a smaller problem, or use the level 'bounds'.\n{cause}"
    )


class ProgramQueue(ABC):
    """One of the program's own queues."""

    bench: Workbench
    is_in_order: bool
    replays = False
    """Whether the shim may repeat its launches, with the same hidden arguments."""

    @abstractmethod
    def clear(self, scratch: Scratch, nbytes: int) -> None:
        """Enqueue a fill with zeros. This is called only for an in-order queue."""

    @abstractmethod
    def status(self, event: Any) -> int:
        """Positive while the command is pending, zero when it is done, negative if it failed."""

    @abstractmethod
    def wait(self, event: Any) -> None:
        """Wait until the command is done or has failed."""
