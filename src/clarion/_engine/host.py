"""Where the host meets the tape: new memory, uploads, downloads, waits and deferred errors."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.callsite import caller, describe
from clarion._core.dtypes import BOOL, DType
from clarion._driver.buffers import Bytes, Kind, Span, as_kind
from clarion._driver.queue import Queue
from clarion._engine.runtime import Runtime
from clarion._engine.storage import Handle, Storage
from clarion._engine.tape import Check, Tape
from clarion.memory import _mapping
from clarion.memory._blocks import Block
from clarion.memory._transfer import Copy

# A tape keeps its inputs alive. It is flushed before it can hold this much that is otherwise dead.
_MAX_BYTES_HELD = 256 << 20
_MAX_PENDING_CHECKS = 64


def allocate(
    runtime: Runtime, nbytes: int, kind: Kind = "device", writer: Queue | None = None
) -> Storage:
    """What finds no room on the device is on the host. The default ``writer`` is the stream."""
    as_kind(kind)
    tape, pool, storage = runtime.current.tape, runtime.pool, Storage(runtime, nbytes)
    if tape.sites:
        if tape.bytes_created > min(_MAX_BYTES_HELD, pool.limit // 8):
            tape.flush()
        else:
            tape.bytes_created += nbytes
    if nbytes:
        writer = writer or tape.queue
        block = pool.block(nbytes, caller(), kind, writer=writer)
        allocation = block.allocation
        allocation.is_fixed, allocation.stamp = kind != "device", next(pool.clock)
        if allocation.handle is None:
            try:
                pool.place_new(allocation, writer)
            except BaseException:
                # The traceback must not keep a block alive.
                del block
                raise
        # A block that was swapped in would be of another kind.
        storage.block, storage.exposures = block, int(allocation.is_fixed)
    return storage


def upload(
    runtime: Runtime, values: NDArray[Any], dtype: DType, kind: Kind, blocking: bool
) -> Storage:
    """A storage with these elements, as ``dtype``, in C order."""
    background = None if blocking else runtime.current.tape.transfer_queue(to_device=True)
    writer = background or runtime.device._connect().upload
    storage = allocate(runtime, values.size * dtype.itemsize, kind, writer)
    if storage.block is not None:
        runtime.pool.copy(storage.block.allocation, Copy(values, dtype, 0, True, background))
    return storage


def backed_by(runtime: Runtime, contiguous: NDArray[Any]) -> Storage:
    """A storage that reads this memory until its first write."""
    storage = Storage(runtime, contiguous.nbytes)
    memory = Span(contiguous.ctypes.data, contiguous.nbytes, contiguous, writeable=False)
    storage.block = runtime.pool.borrowing(np.asarray(memory), caller())
    return storage


def exposed(runtime: Runtime, block: Block) -> Storage:
    """The one storage of a block that others can reach."""
    storage = block.user() if block.user else None
    if not isinstance(storage, Storage):
        storage = Storage(runtime, block.allocation.requested)
        storage.block, storage.exposures, block.user = block, 1, weakref.ref(storage)
    return storage


@contextmanager
def mapped(
    storage: Storage, offset: int, nbytes: int, reads: bool, writes: bool, bars: bool
) -> Iterator[Bytes]:
    try:
        storage.exposures += 1
        prepare(storage, writes=bars)
        assert storage.block is not None
        pool = storage.runtime.pool
        with _mapping.mapped(pool, storage.block, offset, nbytes, reads, writes, bars) as memory:
            yield memory
    finally:
        storage.exposures -= 1


def start(storage: Storage) -> None:
    """Launch whatever has yet to write a storage."""
    if (tape := storage.writer) is not None:
        tape.flush()
    if storage.failure is not None:
        raise storage.failure.with_traceback(None)


def prepare(storage: Storage, writes: bool) -> None:
    """Launch whatever must come before a kernel that is on no tape."""
    if writes:
        storage.settle()
    start(storage)


def download(
    storage: Storage, offset: int, dtype: DType, out: NDArray[Any], blocking: bool = True
) -> None:
    """Fill ``out`` with the elements that lie in C order from ``offset``."""
    start(storage)
    own = storage.runtime.current.tape
    for tape in storage.runtime.tapes:
        if tape.checks and (tape is own or _concerns(tape, storage)):
            _resolve_checks(tape)
    background = None if blocking else own.transfer_queue(to_device=False)
    _copy_out(storage, Copy(out, dtype, offset, False, background))


def _concerns(tape: Tape, storage: Storage) -> bool:
    """Another thread's stream keeps its errors, and its waits, unless it wrote what is read."""
    write = storage.block.allocation.write if storage.block else None
    is_writer = write is not None and write[0] is tape.queue
    return is_writer or any(check.thread == threading.get_ident() for check in tape.checks)


def _copy_out(storage: Storage, copy: Copy) -> None:
    if copy.nbytes:
        assert storage.block is not None
        _mapping.claim(storage.block.allocation)
        storage.runtime.pool.copy(storage.block.allocation, copy)


def wait_for(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        tape.flush()
    for tape in tapes:
        tape.queue.finish()
        connection = tape.runtime.device._connect()
        for queue in (*tape.transfer_queues, connection.upload, connection.download):
            if not queue.is_idle():
                queue.finish()
        _resolve_checks(tape)


def raise_later_if(condition: Handle, error: Exception, result: Handle | None) -> None:
    """Raise by the next host read if a 0-d bool that only the device can compute is true.

    After that, any use of ``result`` raises too.
    """
    tape = condition._storage.runtime.current.tape
    error.add_note(f"The operation was called at {describe(*caller())}")
    spoilt = weakref.ref(result) if result is not None else None
    tape.checks.append(Check(condition, error, spoilt, threading.get_ident()))
    if len(tape.checks) > _MAX_PENDING_CHECKS:
        _resolve_checks(tape)


def _resolve_checks(tape: Tape) -> None:
    """They stay pending until all are read, so that a failed read or Ctrl-C loses no error."""
    if not tape.checks:
        return
    checks, errors = tape.checks[:], []
    for check in checks:
        condition = check.condition
        if condition._storage.failure is not None:
            errors.append(condition._storage.failure.with_traceback(None))
            continue
        truth = np.empty(1, BOOL)
        start(condition._storage)
        _copy_out(condition._storage, Copy(truth, BOOL, condition._offset, to_device=False))
        if truth[0]:
            errors.append(check.error)
            if check.result and (result := check.result()) is not None:
                result._storage.settle()
                result._storage.failure = check.error
    for check in checks:
        # Another thread may have read it too.
        with suppress(ValueError):
            tape.checks.remove(check)
    if errors:
        raise errors[0]
