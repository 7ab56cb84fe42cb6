"""Where the host meets the tape: new memory, uploads, downloads, waits and their errors."""

import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.activity import tell, watchers
from clarion._core.callsite import caller
from clarion._core.dtypes import DType
from clarion._core.layout import layout_of
from clarion._native import read_behind, read_number
from clarion._runtime import deferred, kernels
from clarion._runtime.deferred import Check
from clarion._runtime.driver.buffers import Bytes, Kind, Span, as_kind
from clarion._runtime.driver.queue import Queue
from clarion._runtime.memory import mapped_files, mapping
from clarion._runtime.memory.blocks import Block
from clarion._runtime.memory.transfer import Copy
from clarion._runtime.tape import Handle, Runtime, Storage, Tape

# A tape keeps its inputs alive. It is flushed before it can hold this much that is otherwise dead.
_MAX_BYTES_HELD = 64 << 20
# The latest checks are left unread, since reading them would wait for the device.
_UNREAD_CHECKS = 32
_MOST_READ_BEHIND = 4096


def allocate(
    runtime: Runtime, nbytes: int, kind: Kind = "device", writer: Queue | None = None
) -> Storage:
    """Return a new storage, whose memory is on the host if the device has no room.

    ``writer`` is the queue that will write it first, by default the current stream's.
    """
    as_kind(kind)
    tape, pool, storage = runtime.current.tape, runtime.pool, Storage(runtime, nbytes)
    if tape.length:
        if tape.bytes_created > min(_MAX_BYTES_HELD, pool.limit // 8):
            tape.flush()
        else:
            tape.bytes_created += nbytes
    if nbytes:
        writer = writer or tape.queue
        block = pool.block(nbytes, caller(), kind, writer=writer)
        allocation = block.allocation
        allocation.is_fixed, allocation.stamp = kind != "device", pool.now()
        if allocation.handle is None:
            try:
                pool.place_new(allocation, writer)
            except BaseException:
                # The traceback must not keep a block alive.
                del block
                raise
        # Counting it as exposed stops a plan from swapping in a block of another kind of memory.
        storage.block, storage.exposures = block, int(allocation.is_fixed)
    return storage


def upload(
    runtime: Runtime, values: NDArray[Any], dtype: DType, kind: Kind, blocking: bool
) -> Storage:
    """Return a new storage with these elements, as ``dtype``, in C order."""
    background = None if blocking else runtime.current.tape.transfer_queue(to_device=True)
    writer = background or runtime.device._connect().upload
    storage = allocate(runtime, values.size * dtype.itemsize, kind, writer)
    if storage.block is not None:
        runtime.pool.copy(storage.block.allocation, Copy(values, dtype, 0, True, background))
    return storage


def backed_by(runtime: Runtime, mapped: NDArray[Any]) -> Storage:
    """Return a storage for a contiguous, read-only file map. A write to either side copies it."""
    storage, pool = Storage(runtime, mapped.nbytes), runtime.pool
    memory = Span(mapped.ctypes.data, mapped.nbytes, mapped, writeable=False)
    storage.block = block = pool.borrowing(np.asarray(memory), caller())
    mapped_files.watch(mapped, block, pool.stop_borrowing)
    if not mapped_files.is_protected(block):
        pool.stop_borrowing(block)
    return storage


def exposed(runtime: Runtime, block: Block) -> Storage:
    """Return the storage of a block that other code can reach. A block has at most one."""
    storage = block.user() if block.user else None
    if not isinstance(storage, Storage):
        storage = Storage(runtime, block.allocation.requested)
        storage.block, storage.exposures, block.user = block, 1, weakref.ref(storage)
    return storage


@contextmanager
def mapped(
    storage: Storage, offset: int, nbytes: int, reads: bool, writes: bool, bars: bool
) -> Iterator[Bytes]:
    """Map part of a storage into the host's memory.

    The program's own map ``bars`` other uses of the storage. A map without that holds an input
    of a library routine, such as LAPACK's, so a profile counts its time as that routine's.
    """
    _write_back(storage)
    try:
        storage.exposures += 1
        if bars:
            storage.settle()
            _complete(storage)
        else:
            storage.start()
        assert storage.block is not None
        pool = storage.runtime.pool
        with mapping.mapped(pool, storage.block, offset, nbytes, reads, writes, bars) as memory:
            has_waited()
            began = time.perf_counter_ns() if watchers and not bars else 0
            yield memory
            if began:
                tell("library", began)
    finally:
        storage.exposures -= 1
        if bars and storage.block is not None and not storage.block.allocation.maps:
            after_write(storage)


def _write_back(storage: Storage) -> None:
    if (loans := storage.loans) is not None:
        loans.write_back()


def after_write(storage: Storage) -> None:
    """Pass a write that bypassed the tape on to the libraries that have borrowed the storage."""
    if (loans := storage.loans) is not None:
        loans.refresh()


def prepare(storage: Storage, writes: bool) -> None:
    """Ready a storage for use outside the tape: launch its pending work, and raise its errors."""
    _write_back(storage)
    if writes:
        storage.settle()
    _complete(storage)


def _complete(storage: Storage) -> None:
    storage.start()
    if storage.checks:
        deferred.verify(storage.checks)
        storage.checks = deferred.remaining(storage.checks)


def download(
    storage: Storage, offset: int, dtype: DType, out: NDArray[Any], blocking: bool = True
) -> None:
    """Fill ``out`` with the elements that lie in C order from ``offset``."""
    if (loans := storage.loans) is not None:
        loans.write_back(layout_of((out.size,), (dtype.itemsize,), dtype), offset)
    is_small = 0 < out.nbytes <= _MOST_READ_BEHIND and out.dtype is dtype and out.flags.c_contiguous
    if not (blocking and is_small and read_behind(storage, offset, out)):
        _copy_out(storage, offset, dtype, out, blocking)
    has_waited()


def number(x: Handle) -> Any:
    """Return a 0-d array as a Python number, or None if it must be downloaded as any other is."""
    value = read_number(x)
    if value is not None and kernels.after_wait is not None:
        kernels.after_wait()
    return value


def has_waited() -> None:
    if kernels.after_wait is not None:
        kernels.after_wait()


def _copy_out(
    storage: Storage, offset: int, dtype: DType, out: NDArray[Any], blocking: bool
) -> None:
    _complete(storage)
    runtime = storage.runtime
    background = None if blocking else runtime.current.tape.transfer_queue(to_device=False)
    if out.size:
        assert storage.block is not None
        mapping.claim(storage.block.allocation)
        runtime.pool.copy(storage.block.allocation, Copy(out, dtype, offset, False, background))


def wait_for(tapes: Sequence[Tape], any_thread: bool = False) -> None:
    """Wait for all work, and raise the first error of this thread's that no read has raised."""
    for tape in tapes:
        if tape.masks:
            tape.resolve_selections()
        tape.flush()
    for tape in tapes:
        tape.queue.finish()
        connection = tape.runtime.device._connect()
        for queue in (*tape.transfer_queues, connection.upload, connection.download):
            if not queue.is_idle():
                queue.finish()
    has_waited()
    if checks := [each for tape in tapes for each in _read_checks(tape, all_but=0)]:
        thread = threading.current_thread()
        deferred.verify([each for each in checks if any_thread or each.thread is thread])


def raise_later_if(
    flag: Handle, error: Exception, result: Handle, spoils: bool = True, raised: int = 1
) -> None:
    """Make reads of ``result``, and of arrays made from it, raise if a 0-d flag equals ``raised``.

    Without ``spoils``, the result is an existing array that the failed operation leaves unchanged.
    """
    tape = flag._storage.runtime.current.tape
    check = Check(partial(_read_flag, flag, raised), error, spoils, caller())
    tape.checks[check] = None
    if result._storage.exposures:
        # Other code reads this memory directly, so the error cannot wait for a read.
        deferred.verify([check])
    else:
        tape.exclusively(tape.attach, result._storage, frozenset([check]))
    if len(tape.checks) > 2 * _UNREAD_CHECKS:
        _read_checks(tape, all_but=_UNREAD_CHECKS)


def _read_flag(flag: Handle, raised: int) -> bool | Exception:
    storage, value = flag._storage, np.empty(1, flag._layout.dtype)
    if not read_behind(storage, flag._offset, value):
        if (tape := storage.writer) is not None:
            tape.flush()
        if storage.failure is not None:
            return storage.failure
        assert storage.block is not None
        copy = Copy(value, value.dtype, flag._offset, False)
        storage.runtime.pool.copy(storage.block.allocation, copy)
    return bool(value[0] == raised)


def _read_checks(tape: Tape, all_but: int) -> list[Check]:
    """Read a tape's older checks, which frees their flags. Return those that are still to raise."""
    checks = list(tape.checks)
    for check in checks[: max(len(checks) - all_but, 0)]:
        check.read()
        if check.was_raised or not check.has_failed:
            tape.checks.pop(check, None)
    return [each for each in checks if each.has_failed and not each.was_raised]


def pass_on_checks(source: Handle, result: Handle) -> None:
    """Give a result made outside the tape the checks of a source that has no pending writes."""
    if checks := deferred.remaining(source._storage.checks):
        tape = result._storage.runtime.current.tape
        tape.exclusively(tape.attach, result._storage, checks)


def check_update(target: Handle, *sources: Handle) -> None:
    """Before a scatter or a primitive writes an existing array: raise its sources' errors."""
    of_target, *of_sources = [_checks_of(each._storage) for each in (target, *sources)]
    if checks := [check for each in of_sources for check in each]:
        deferred.verify(deferred.blocking_update(checks, of_target))


def _checks_of(storage: Storage) -> frozenset[Check]:
    tape = storage.writer
    return storage.checks if tape is None else tape.exclusively(tape.checks_of, storage)
