"""Raw memory for the program's own use."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from sys import _getframe
from typing import Any, NoReturn, final

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from clarion._core.callsite import Site, caller, describe
from clarion._core.errors import MemoryUseError
from clarion._runtime.driver.buffers import Bytes, Kind, Mechanism, Span, as_kind, mechanism_for
from clarion._runtime.driver.device import Device
from clarion._runtime.driver.discovery import get_device
from clarion._runtime.memory import mapped_files, mapping
from clarion._runtime.memory.blocks import Block
from clarion._runtime.memory.pool import Pool, pool_of, pools


@final
class Buffer:
    """A handle on raw bytes that a device can use. Get one from :func:`allocate` or :func:`wrap`.

    Pass it to a kernel, or make an array over it with :func:`clarion.frombuffer`. The memory lives
    until its last handle and its last array have been freed or dropped.

    Examples
    --------
    >>> buffer = xp.memory.allocate(16)
    >>> with buffer.map("w") as memory:
    ...     memory.view("int32")[:] = [1, 2, 3, 4]
    >>> whole, tail = buffer.clone(), buffer.view(8)
    >>> buffer.free()  # the other handles keep the memory
    >>> whole.nbytes, xp.frombuffer(tail, "int32").tolist()
    (16, [3, 4])
    """

    __module__ = "clarion.memory"
    __slots__ = ("_block", "_freed_at", "_kind", "_nbytes", "_offset", "_pool", "_writeable")

    def __init__(
        self,
        pool: Pool,
        block: Block | None,
        kind: Kind,
        offset: int,
        nbytes: int,
        writeable: bool = True,
    ) -> None:
        self._pool = pool
        self._block = block
        self._kind = kind
        self._offset = offset
        self._nbytes = nbytes
        self._writeable = writeable
        self._freed_at: Site | None = None

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._nbytes

    @property
    def device(self) -> Device:
        """The device that can use it."""
        return self._pool.device

    @property
    def kind(self) -> Kind:
        """The kind of memory: ``"device"``, ``"host"`` or ``"shared"``."""
        return self._kind

    @property
    def mechanism(self) -> Mechanism:
        """The OpenCL feature that provides the memory.

        One of ``"buffer"``, ``"host buffer"``, ``"coarse SVM"``, ``"fine SVM"``, ``"host USM"`` and
        ``"shared USM"``, or ``"caller's"`` for a buffer from :func:`wrap`.
        """
        block = self._usable()
        if block is not None and block.allocation.is_borrowed:
            return "caller's"
        return mechanism_for(self._kind, self.device.capabilities)

    @property
    def host_accessible(self) -> bool:
        """Whether :meth:`map` gives the memory itself, and not a copy."""
        return self._kind != "device" or self.device.capabilities.unified_memory

    @contextmanager
    def map(self, mode: str = "rw") -> Iterator[Bytes]:
        """Wait for the device, and lend the bytes to the host for a ``with`` block.

        The device cannot use the memory during the block, and the host must not use it afterwards.

        Parameters
        ----------
        mode : {"rw", "r", "w"}
            Whether the block reads, writes or does both. With ``"w"`` it must set every byte.

        Returns
        -------
        context manager
            It gives a NumPy array of uint8: the memory itself if :attr:`host_accessible`, and
            otherwise a copy, which is written back unless the block raises.

        Raises
        ------
        ValueError
            If the mode is unknown, or writes to read-only memory.
        MemoryUseError
            If the handle was freed, or if two maps overlap and one of them writes.
        """
        block, (reads, writes) = self._usable(), mapping.parse_mode(mode)
        if block is None or not self._nbytes:
            yield np.empty(0, np.uint8)
            return
        if writes and not self._writeable:
            raise ValueError("this buffer wraps read-only memory")
        with mapping.mapped(self._pool, block, self._offset, self._nbytes, reads, writes) as view:
            try:
                yield view
            finally:
                view.flags.writeable = False

    def view(self, offset: int, nbytes: int | None = None) -> Buffer:
        """Make a handle on a part of the memory.

        Parameters
        ----------
        offset : int
            Where the part starts, in bytes.
        nbytes : int, optional
            Its size. The default is all the rest.

        Returns
        -------
        Buffer
            It shares the memory, and keeps it alive.

        Raises
        ------
        ValueError
            If the part does not lie within this buffer.
        MemoryUseError
            If this handle was freed.
        """
        block, offset = self._usable(), operator.index(offset)
        nbytes = self._nbytes - offset if nbytes is None else operator.index(nbytes)
        if min(offset, nbytes) < 0 or offset + nbytes > self._nbytes:
            raise ValueError(
                f"{nbytes} bytes at offset {offset} do not lie in a buffer of {self._nbytes} bytes"
            )
        return Buffer(self._pool, block, self._kind, self._offset + offset, nbytes, self._writeable)

    def clone(self) -> Buffer:
        """Make a second handle on all of the memory. No bytes are copied.

        Returns
        -------
        Buffer
            It stays valid when this handle is freed.

        Raises
        ------
        MemoryUseError
            If this handle was freed.
        """
        return self.view(0)

    def free(self) -> None:
        """Give up this handle. Views, clones and arrays that were made from it stay valid.

        Raises
        ------
        MemoryUseError
            If it was freed already and ``CLARION_MEMORY_DEBUG=1`` is set.
        """
        if self._freed_at is not None:
            if self._pool.debugger:
                raise MemoryUseError(f"double free: first freed at {describe(*self._freed_at)}")
            return
        frame, block = _getframe(1), self._block
        self._freed_at, self._block = (frame.f_code, frame.f_lasti), None
        if block is not None and not block.allocation.reusable_bytes:
            del block
            self._pool.collect()

    def _usable(self) -> Block | None:
        if self._freed_at is not None:
            raise MemoryUseError(f"use after free: freed at {describe(*self._freed_at)}")
        return self._block

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Buffer cannot be pickled or copied: use clone(), or map() and copy")

    def __repr__(self) -> str:
        state = "freed" if self._freed_at else self.mechanism
        return f"<Buffer of {self._nbytes} bytes, {self._kind} ({state})>"


def allocate(
    nbytes: int,
    kind: Kind = "device",
    *,
    pool: bool = True,
    device: Device | int | str | None = None,
) -> Buffer:
    """Allocate raw bytes, which count against the device's budget and never spill.

    Parameters
    ----------
    nbytes : int
        The size.
    kind : {"device", "host", "shared"}
        The device's own memory, host memory that the device can use, or memory that the driver
        moves to whichever side uses it.
    pool : bool
        If false, the memory comes straight from the driver and goes back to it.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Returns
    -------
    Buffer
        Its contents are uninitialised.

    Raises
    ------
    ValueError
        If ``nbytes`` is negative, or ``kind`` is unknown.
    DeviceMemoryError
        If no room can be made.

    Examples
    --------
    >>> buffer = xp.memory.allocate(1024, "shared")
    >>> buffer.nbytes, buffer.host_accessible
    (1024, True)
    """
    if type(nbytes) is not int:
        nbytes = operator.index(nbytes)
    if kind != "device":
        as_kind(kind)
    chosen = get_device(device)
    source = pools.get(chosen) or pool_of(chosen)
    if nbytes <= 0:
        if nbytes:
            raise ValueError(f"cannot allocate a negative number of bytes: {nbytes}")
        return Buffer(source, None, kind, 0, 0)
    frame = _getframe(1)
    block = source.block(nbytes, (frame.f_code, frame.f_lasti), kind, pool)
    allocation = block.allocation
    allocation.is_fixed = True
    if allocation.handle is None:
        try:
            source.place_new(allocation)
        except BaseException:
            # The traceback must not keep a block alive.
            del block
            raise
    return Buffer(source, block, kind, 0, nbytes)


_wrapped: weakref.WeakValueDictionary[tuple[Pool, int, int], Block] = weakref.WeakValueDictionary()


def wrap(memory: Any, *, device: Device | int | str | None = None) -> Buffer:
    """Make a buffer over your own host memory, without a copy.

    The contents stay where they are, and stream through the device at each use.

    Parameters
    ----------
    memory : numpy.ndarray or bytes-like
        Contiguous memory, such as a ``bytearray`` or an ``mmap``. The buffer keeps it alive.
    device : Device, int or str, optional
        As for :func:`clarion.get_device`.

    Returns
    -------
    Buffer
        It is read-only if ``memory`` is.

    Raises
    ------
    ValueError
        If the memory is not contiguous, or holds Python objects.

    Examples
    --------
    >>> data = bytearray([1, 2, 3])
    >>> x = xp.frombuffer(xp.memory.wrap(data), "uint8")
    >>> x[0] = 9
    >>> list(data)
    [9, 2, 3]
    """
    array = memory if isinstance(memory, np.ndarray) else np.asarray(memoryview(memory))
    if not (array.flags.c_contiguous or array.flags.f_contiguous) or array.dtype.hasobject:
        raise ValueError(f"cannot wrap {array.dtype} with strides {array.strides} as plain bytes")
    pool = pool_of(get_device(device))
    if not array.nbytes:
        return Buffer(pool, None, "host", 0, 0)
    block, offset = borrow(pool, array)
    return Buffer(pool, block, "host", offset, array.nbytes, array.flags.writeable)


def borrow(pool: Pool, array: NDArray[Any]) -> tuple[Block, int]:
    """Return a block over a non-empty NumPy array, and the offset of the array's first element.

    Views of one array share a block, so that their overlaps are detected.
    """
    whole = _whole_of(array)
    low, high = byte_bounds(whole)
    block = _wrapped.get((pool, low, high))
    if block is None or is_writeable(block) != whole.flags.writeable:
        block = _wrapped[pool, low, high] = _borrowed(pool, whole)
        mapped_files.watch(array, block, _run_pending_work)
    return block, array.ctypes.data - low


def _run_pending_work(block: Block) -> None:
    if block.user and (user := block.user()):
        user.settle()


def _whole_of(array: NDArray[Any]) -> NDArray[Any]:
    """All the memory of the object that an array is a view of."""
    whole, owner = array, array.base
    while isinstance(owner, np.ndarray | memoryview):
        whole = np.asarray(owner)
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    try:
        return np.asarray(memoryview(owner))  # type: ignore[arg-type]
    except TypeError:
        return whole


def _borrowed(pool: Pool, array: NDArray[Any]) -> Block:
    low, high = byte_bounds(array)
    memory = np.asarray(Span(low, high - low, array, array.flags.writeable))
    block = pool.borrowing(memory, caller())
    block.allocation.is_borrowed, block.allocation.kind = True, "host"
    return block


def may_change(block: Block) -> bool:
    """Whether the caller can change a borrowed block's memory without Clarion noticing."""
    owner = block.allocation.home.base.owner.base
    is_constant = isinstance(owner, memoryview) and type(owner.obj) is bytes
    return not (is_constant or mapped_files.is_protected(block))


def is_writeable(block: Block) -> bool:
    allocation = block.allocation
    return not allocation.is_borrowed or allocation.home is None or allocation.home.flags.writeable
