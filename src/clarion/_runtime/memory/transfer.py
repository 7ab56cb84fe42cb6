"""Copies between any host array and device memory, each by the fastest way available."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import DType
from clarion._runtime.driver import maps
from clarion._runtime.driver.buffers import Buffer
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory.pieces import (
    PIECE_BYTES,
    THREADS,
    copy_on_host,
    for_each_piece,
    shaped_like,
)
from clarion._runtime.memory.staging import Staging, is_pinned

# Below this, the driver's own copy is as fast as ours.
_MIN_STAGED_BYTES = 2 * PIECE_BYTES


class Copy:
    """One upload or download. The device's side is ``dtype``, in C order, at ``offset``.

    When a blocking copy returns, the host's array is free to use. The end of an upload may still
    be in flight from the staging ring, but the buffer's events cover that.
    """

    def __init__(
        self,
        host: NDArray[Any],
        dtype: DType,
        offset: int,
        to_device: bool,
        background: Queue | None = None,
    ) -> None:
        """With a ``background`` queue, a copy that needs no conversion does not block."""
        self._is_plain = host.flags.c_contiguous and host.dtype == dtype
        self._background = background if self._is_plain else None
        self.host = host
        self.dtype = dtype
        self.offset = offset
        self.to_device = to_device
        self.nbytes = host.size * dtype.itemsize

    def run(self, device: Device, staging: Staging, buffer: Buffer) -> None:
        connection, host = device._connect(), self.host
        self._queue = connection.upload if self.to_device else connection.download
        self._buffer, self._staging = buffer, staging
        self._queue.sweep()
        is_small = self.nbytes < _MIN_STAGED_BYTES
        if self._background is not None:
            self._background.sweep()
            self._background.copy(buffer, self.offset, host, self.to_device, blocking=False)
        elif self._is_plain and (is_small or is_pinned(host)):
            self._queue.copy(buffer, self.offset, host, self.to_device, blocking=True)
        elif is_small:
            self._directly(0, host)
        elif device.capabilities.unified_memory or buffer.coherent is not None:
            modes = (not self.to_device, self.to_device)
            with maps.mapped(self._queue, buffer, self.offset, self.nbytes, *modes) as memory:
                copy_on_host(host, self.dtype, memory, self.to_device)
        else:
            self.wait_until_usable(device, buffer)
            with staging.transfer(self.nbytes) as chunks:
                work = self._staged if chunks else self._directly
                most = PIECE_BYTES // self.dtype.itemsize
                for_each_piece(host, most, work, min(chunks, THREADS))

    def wait_until_usable(self, device: Device, buffer: Buffer) -> None:
        if self._background is not None:
            return
        if self.to_device:
            device._connect().upload.wait_until_usable((), (buffer,))
        else:
            device._connect().download.wait_until_usable((buffer,), ())

    def _place(self, first: int) -> int:
        return self.offset + first * self.dtype.itemsize

    def _directly(self, first: int, piece: NDArray[Any]) -> None:
        is_plain = piece.flags.c_contiguous and piece.dtype == self.dtype
        if is_plain or self.to_device:
            dense = piece.astype(self.dtype, "C", copy=False)
        else:
            dense = np.empty(piece.shape, self.dtype)
        self._queue.copy(self._buffer, self._place(first), dense, self.to_device, blocking=True)
        if not (is_plain or self.to_device):
            piece[...] = dense

    def _staged(self, first: int, piece: NDArray[Any]) -> None:
        queue, place = self._queue, self._place(first)
        with self._staging.chunk() as chunk:
            dense = shaped_like(chunk.memory, piece, self.dtype)
            if self.to_device:
                np.copyto(dense, piece, casting="unsafe")
                chunk.last_upload = queue.copy(self._buffer, place, dense, True, blocking=False)
            else:
                queue.wait(queue.copy(self._buffer, place, dense, False, blocking=False))
                np.copyto(piece, dense)
