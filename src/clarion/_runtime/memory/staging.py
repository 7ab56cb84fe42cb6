"""Page-locked host memory, which a device reads and writes at the full speed of its link."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import DriverError
from clarion._runtime.driver import maps
from clarion._runtime.driver.buffers import Buffer, Bytes, Span
from clarion._runtime.driver.device import Device
from clarion._runtime.memory.clients import Severity
from clarion._runtime.memory.pieces import PIECE_BYTES, THREADS

# One chunk of each thread is being filled while another is on its way.
_MAX_CHUNKS = 2 * THREADS


class _Pinned(Span):
    pass


def is_pinned(array: NDArray[Any]) -> bool:
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(base, _Pinned)


@dataclass
class Chunk:
    memory: Bytes
    last_upload: Any = None


class Staging:
    """A ring of pinned chunks. It grows as transfers need it, and is a client of the budget."""

    name = "staging"
    priority = 0

    def __init__(self, device: Device, may_grow: Callable[[int, int], bool]) -> None:
        """``may_grow`` is given the bytes to add and the bytes that the ring would then have."""
        self._device = device
        self._may_grow = may_grow
        self._chunks: list[Chunk] = []
        self._free: queue.SimpleQueue[Chunk] = queue.SimpleQueue()
        self._transfers = 0
        self._lock = threading.RLock()
        self.failures = 0

    def pin(self, nbytes: int) -> Bytes | None:
        """Allocate pinned memory, or return None. It is a buffer that stays mapped for good."""
        connection, buffer = self._device._connect(), Buffer(nbytes)
        try:
            buffer.create(connection.context, "host buffer")
            memory = maps.map_region(connection.upload, buffer, 0, nbytes, reads=True, writes=True)
        except DriverError:
            self.failures += 1
            return None
        return np.asarray(_Pinned(memory.ctypes.data, nbytes, memory))

    @contextmanager
    def transfer(self, nbytes: int) -> Iterator[int]:
        """Grow the ring for a transfer, and keep it meanwhile. Yield its chunk count, maybe 0."""
        with self._lock:
            self._transfers += 1
        try:
            while len(self._chunks) < min(-(-nbytes // PIECE_BYTES), _MAX_CHUNKS):
                size = (len(self._chunks) + 1) * PIECE_BYTES
                memory = self.pin(PIECE_BYTES) if self._may_grow(PIECE_BYTES, size) else None
                if memory is None:
                    break
                self._chunks.append(chunk := Chunk(memory))
                self._free.put(chunk)
            yield len(self._chunks)
        finally:
            with self._lock:
                self._transfers -= 1
                # Ctrl-C may have come between taking a chunk and giving it back.
                if not self._transfers and self._free.qsize() != len(self._chunks):
                    self._refill()

    @contextmanager
    def chunk(self) -> Iterator[Chunk]:
        chunk = self._free.get()
        try:
            self._wait_for(chunk)
            yield chunk
        finally:
            self._free.put(chunk)

    def usage(self) -> tuple[int, int]:
        nbytes = len(self._chunks) * PIECE_BYTES
        return (nbytes, 0) if self._transfers else (0, nbytes)

    def release(self, nbytes: int, severity: Severity) -> int:
        # Spilling needs the ring, and pinning it again would cost more than the spill.
        if severity < Severity.CRITICAL:
            return 0
        freed = 0
        with self._lock:
            if not self._transfers:
                while self._chunks and freed < nbytes:
                    self._wait_for(self._chunks[-1])
                    freed += self._chunks.pop().memory.nbytes
                self._refill()
        return freed

    def _wait_for(self, chunk: Chunk) -> None:
        if chunk.last_upload is not None:
            self._device._connect().upload.wait(chunk.last_upload)
            chunk.last_upload = None

    def _refill(self) -> None:
        self._free = queue.SimpleQueue()
        for chunk in self._chunks:
            self._free.put(chunk)
