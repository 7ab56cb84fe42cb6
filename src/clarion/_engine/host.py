"""Where the host meets the tape: new memory, uploads, downloads, waits and deferred errors."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.callsite import caller, describe
from clarion._core.dtypes import BOOL, DType
from clarion._driver.buffers import Bytes, Kind, Span, as_kind
from clarion._engine.runtime import Runtime
from clarion._engine.storage import Handle, Storage
from clarion._engine.tape import Tape
from clarion.memory import _mapping
from clarion.memory._blocks import Block
from clarion.memory._transfer import Copy

# A tape keeps its inputs alive. It is flushed before it can hold this much that is otherwise dead.
_MAX_BYTES_HELD = 256 << 20
_MAX_PENDING_CHECKS = 64


def allocate(runtime: Runtime, nbytes: int, kind: Kind = "device") -> Storage:
    """What finds no room on the device is on the host."""
    as_kind(kind)
    tape, pool, storage = runtime.current.tape, runtime.pool, Storage(runtime, nbytes)
    if tape.sites:
        if tape.bytes_created > min(_MAX_BYTES_HELD, pool.limit // 8):
            tape.flush()
        else:
            tape.bytes_created += nbytes
    if nbytes:
        block = pool.block(nbytes, caller(), kind)
        allocation = block.allocation
        allocation.is_fixed, allocation.stamp = kind != "device", next(pool.clock)
        if allocation.handle is None:
            try:
                pool.place_new(allocation)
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
    storage = allocate(runtime, values.size * dtype.itemsize, kind)
    if storage.block is not None:
        copy = Copy(values, dtype, 0, to_device=True)
        runtime.pool.copy(storage.block.allocation, copy, blocking)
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
    storage: Storage, offset: int, nbytes: int, reads: bool, writes: bool
) -> Iterator[Bytes]:
    try:
        storage.exposures += 1
        storage.settle()
        start(storage)
        assert storage.block is not None
        pool = storage.runtime.pool
        with _mapping.mapped(pool, storage.block, offset, nbytes, reads, writes) as memory:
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
    for tape in storage.runtime.tapes:
        if tape.checks:
            _resolve_checks(tape)
    _copy_out(storage, Copy(out, dtype, offset, to_device=False), blocking)


def _copy_out(storage: Storage, copy: Copy, blocking: bool = True) -> None:
    if copy.nbytes:
        assert storage.block is not None
        _mapping.claim(storage.block.allocation)
        storage.runtime.pool.copy(storage.block.allocation, copy, blocking)


def wait_for(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        tape.flush()
    for tape in tapes:
        tape.queue.finish()
        connection = tape.runtime.device._connect()
        for queue in (connection.upload, connection.download):
            if not queue.is_idle():
                queue.finish()
        _resolve_checks(tape)


def raise_later_if(condition: Handle, error: Exception, result: Handle | None) -> None:
    """Raise by the next host read if a 0-d bool that only the device can compute is true.

    After that, any use of ``result`` raises too.
    """
    tape = condition._storage.runtime.current.tape
    error.add_note(f"The operation was called at {describe(*caller())}")
    tape.checks.append((condition, error, weakref.ref(result) if result is not None else None))
    if len(tape.checks) > _MAX_PENDING_CHECKS:
        _resolve_checks(tape)


def _resolve_checks(tape: Tape) -> None:
    checks, tape.checks = tape.checks, []
    errors = []
    for condition, error, reference in checks:
        truth = np.empty(1, BOOL)
        start(condition._storage)
        _copy_out(condition._storage, Copy(truth, BOOL, condition._offset, to_device=False))
        if truth[0]:
            errors.append(error)
            if reference and (result := reference()) is not None:
                result._storage.settle()
                result._storage.failure = error
    if errors:
        raise errors[0]
