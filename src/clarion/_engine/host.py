"""Where the host meets the tape: new memory, uploads, downloads, waits and deferred errors."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.callsite import caller, describe
from clarion._core.dtypes import BOOL
from clarion._core.errors import DeviceMemoryError
from clarion._engine.runtime import Runtime
from clarion._engine.storage import Handle, Storage
from clarion._engine.tape import Tape
from clarion.memory import _transfer
from clarion.memory._pool import Block

# A tape keeps its inputs alive. It is flushed before it can hold this much that is otherwise dead.
_MAX_BYTES_HELD = 256 << 20
_MAX_PENDING_CHECKS = 64


def allocate(runtime: Runtime, nbytes: int) -> Storage:
    queue = runtime.current.tape.queue
    return _new_storage(runtime, nbytes, lambda: runtime.pool.allocate(nbytes, queue))


def upload(runtime: Runtime, contiguous: NDArray[Any]) -> Storage:
    device = runtime.device
    return _new_storage(runtime, contiguous.nbytes, lambda: _transfer.upload(device, contiguous))


def _new_storage(runtime: Runtime, nbytes: int, make_block: Callable[[], Block]) -> Storage:
    tape = runtime.current.tape
    if tape.sites:
        if tape.bytes_created > min(_MAX_BYTES_HELD, runtime.pool.limit // 8):
            tape.flush()
        else:
            tape.bytes_created += nbytes
    storage = Storage(runtime, nbytes)
    if nbytes:
        try:
            storage.block = make_block()
        except DeviceMemoryError:
            pending = [each for each in runtime.tapes if each.sites]
            if not pending:
                raise
            for each in pending:
                each.flush()
            storage.block = make_block()
    return storage


def start(storage: Storage) -> None:
    """Launch whatever has yet to write a storage."""
    if (tape := storage.writer) is not None:
        tape.flush()
    if storage.failure is not None:
        raise storage.failure.with_traceback(None)


def download(storage: Storage, offset: int, contiguous: NDArray[Any]) -> None:
    start(storage)
    for tape in storage.runtime.tapes:
        if tape.checks:
            _resolve_checks(tape)
    _copy_out(storage, offset, contiguous)


def _copy_out(storage: Storage, offset: int, contiguous: NDArray[Any]) -> None:
    if contiguous.nbytes:
        assert storage.block is not None
        _transfer.download(storage.runtime.device, storage.block, offset, contiguous)


def wait_for(tapes: Sequence[Tape]) -> None:
    for tape in tapes:
        tape.flush()
    for tape in tapes:
        tape.queue.finish()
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
        _copy_out(condition._storage, condition._offset, truth)
        if truth[0]:
            errors.append(error)
            if reference and (result := reference()) is not None:
                result._storage.settle()
                result._storage.failure = error
    if errors:
        raise errors[0]
