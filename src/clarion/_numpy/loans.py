"""Lending an array to a library as a NumPy array, so that each side sees the other's writes.

A lent storage has a mirror in host memory, with the same offsets and strides, and a snapshot of
it. Only the lent elements are ever filled in, so the other pages cost nothing. Where the two
differ, the library has written: that is uploaded before the next use of those elements. A write
on the device is downloaded to both before its operation returns.
"""

import math
import mmap
import sys
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import UINT8, DType
from clarion._core.layout import Layout, Shape, layout_of, reach
from clarion._numpy import copies, recording
from clarion._numpy.ndarray import Array
from clarion._runtime import host
from clarion._runtime.driver.buffers import Bytes, Span
from clarion._runtime.memory.mapping import claim
from clarion._runtime.tape import Storage

# Arrays are compared in pieces of this many elements, so that the result stays in the cache.
_PIECE = 1 << 17
# A smaller mirror is cheaper to clear than to map.
_MIN_MAPPED_BYTES = 1 << 18

_lock = threading.RLock()


class _Part(NamedTuple):
    """Some elements of a storage, without the repeats of a broadcast."""

    shape: Shape
    dtype: DType
    offset: int
    strides: Shape

    @classmethod
    def of(cls, layout: Layout, offset: int) -> "_Part":
        axes = [(n, step) for n, step in zip(layout.shape, layout.strides) if n > 1 and step]
        axes = sorted(axes, key=lambda axis: -abs(axis[1])) or [(1, layout.dtype.itemsize)]
        return cls(tuple(n for n, _ in axes), layout.dtype, offset, tuple(s for _, s in axes))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def within(self, memory: Bytes) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)

    def on_device(self, storage: Storage) -> Array:
        return copies.wrap(storage, layout_of(self.shape, self.strides, self.dtype), self.offset)


class _Loan:
    def __init__(self, part: _Part, memory: Bytes, snapshot: Bytes, doubt: str | None) -> None:
        self.part, self.doubt = part, doubt
        self.values, self.snapshot = part.within(memory), part.within(snapshot)


class Mirror:
    """The host copy of a storage that is on loan, which the storage keeps as ``loans``.

    Methods that take a layout and an offset act on those elements, and otherwise on all.
    """

    def __init__(self, storage: Storage, is_sparse: bool) -> None:
        self.memory, self._snapshot = (_zeros(storage.nbytes, is_sparse) for _ in range(2))
        # A library's array keeps only the memory alive, and not the storage.
        self._storage = weakref.ref(storage)
        self._loans: dict[_Loan, None] = {}
        self._lent_bytes = 0
        # Loans whose arrays have died, with writes that are still to be uploaded.
        self._returned: list[_Loan] = []
        self._lock = threading.RLock()
        self._copying_thread: int | None = None

    def is_ahead(self, layout: Layout | None = None, offset: int = 0) -> bool:
        """Whether :meth:`write_back` has work to do. This takes no lock."""
        if self._copying_thread == threading.get_ident():
            return False
        return bool(self._returned or self._written(layout, offset))

    def write_back(self, layout: Layout | None = None, offset: int = 0) -> None:
        """Before a use: record the upload of what libraries have written."""
        if self._copying_thread == threading.get_ident():
            return
        with self._copying() as storage:
            while self._returned:
                self._upload(loan := self._returned[0], storage)
                self._end(loan)
                del self._returned[0]
            for loan in self._written(layout, offset):
                self._upload(loan, storage)

    def refresh(self, layout: Layout | None = None, offset: int = 0) -> None:
        """After a write on the device: show it to the libraries."""
        if self._copying_thread == threading.get_ident():
            return
        with self._copying() as storage:
            parts = {each.part for each in self._touching(layout, offset)}
            if parts and layout is not None:
                written = _Part.of(layout, offset)
                parts = {written} if written.nbytes < sum(x.nbytes for x in parts) else parts
            for part in parts:
                self._download(part, storage)

    @contextmanager
    def _copying(self) -> Iterator[Storage]:
        """Lock the mirror. This thread's uses of the storage then trigger no further copies."""
        storage = self._storage()
        assert storage is not None
        with self._lock:
            try:
                self._copying_thread = threading.get_ident()
                yield storage
            finally:
                self._copying_thread = None

    def _touching(self, layout: Layout | None, offset: int) -> list[_Loan]:
        if layout is None:
            return list(self._loans)
        if not layout.size:
            return []
        used = _Part.of(layout, offset).within(self.memory)
        return [x for x in list(self._loans) if _may_overlap(x.values, used)]

    def _written(self, layout: Layout | None, offset: int) -> list[_Loan]:
        # A loop over the elements of a lent array must not compare all of them at each step.
        if layout is not None and 0 < layout.nbytes < self._lent_bytes:
            part = _Part.of(layout, offset)
            if _are_equal(part.within(self.memory), part.within(self._snapshot)):
                return []
        return [x for x in self._touching(layout, offset) if not _are_equal(x.values, x.snapshot)]

    def _upload(self, loan: _Loan, storage: Storage) -> None:
        changed = _differences(loan.values, loan.snapshot)
        if not changed.any():
            return
        box = _bounds(changed)
        target = loan.part.on_device(storage)[box]
        # Another thread may still be writing, so the snapshot gets exactly what is uploaded.
        values = loan.values[box].copy()
        source = copies.from_host(storage.runtime, values)
        if storage.exposures:
            # Others may have written the remaining elements.
            mask = copies.from_host(storage.runtime, _differences(values, loan.snapshot[box]))
            source = recording.where(mask, source, target)
        copies.assign(target, source)
        loan.snapshot[box] = values
        if doubt := loan.doubt:
            loan.doubt = None
            warnings.warn(doubt, RuntimeWarning, stacklevel=1)

    def _download(self, part: _Part, storage: Storage) -> None:
        """Update the mirror where the device has changed. A library's writes elsewhere are kept."""
        fresh, snapshot = copies.to_host(part.on_device(storage)), part.within(self._snapshot)
        changed = _differences(fresh, snapshot)
        np.copyto(part.within(self.memory), fresh, where=changed)
        np.copyto(snapshot, fresh, where=changed)

    def begin(self, x: Array, doubt: str | None) -> _Loan:
        """Count a loan, so that the mirror stays. :meth:`fill` must follow."""
        loan = _Loan(_Part.of(x._layout, x._offset), self.memory, self._snapshot, doubt)
        self._loans[loan] = None
        self._lent_bytes += loan.part.nbytes
        x._storage.loans = self
        _hold_for_buffer(x._storage, True)
        return loan

    def fill(self, loan: _Loan) -> None:
        with self._copying() as storage:
            if len(self._loans) > 1:
                return self._download(loan.part, storage)
            try:
                copies.to_host(loan.part.on_device(storage), loan.values)
            finally:
                loan.snapshot[...] = loan.values

    def take_back(self, loan: _Loan) -> None:
        """End a loan, or queue its writes. A finalizer calls this, so it may not lock or launch."""
        if _are_equal(loan.values, loan.snapshot):
            self._end(loan)
        else:
            self._returned.append(loan)

    def _end(self, loan: _Loan) -> None:
        if self._loans.pop(loan, True) is None:
            self._lent_bytes -= loan.part.nbytes
        if (storage := self._storage()) is not None and not self._loans and storage.loans is self:
            storage.loans = None
            _hold_for_buffer(storage, False)


class _Receipt:
    """The owner of a lent NumPy array and of all its views. The loan ends when it dies."""

    def __init__(self, mirror: Mirror, loan: _Loan) -> None:
        self._memory, self._mirror, self._loan = (
            mirror.memory,
            weakref.ref(mirror),
            weakref.ref(loan),
        )

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing() and (mirror := self._mirror()) and (loan := self._loan()):
            mirror.take_back(loan)


def lend(x: Array, doubt: str | None = None) -> NDArray[Any]:
    """A NumPy array that acts as a view of ``x``, which is neither empty nor a scalar.

    Its base is the bytes that it spans. ``doubt`` is a warning to give if it is written.
    """
    storage, layout = x._storage, x._layout
    storage.before_write()
    allocation = storage.block.allocation if storage.block is not None else None
    owner: object
    if allocation is not None and allocation.is_borrowed:
        # Its contents are in host memory already, and work on them ends before it returns.
        host.prepare(storage, writes=True)
        claim(allocation)
        owner = memory = allocation.home
    else:
        if storage.loans is not None:
            storage.loans.write_back(layout, x._offset)
        with _lock:
            mirror = storage.loans or Mirror(storage, is_sparse=4 * layout.nbytes < storage.nbytes)
            loan = mirror.begin(x, doubt)
            owner, memory = _Receipt(mirror, loan), mirror.memory
        try:
            mirror.fill(loan)
        except BaseException:
            # The traceback must not keep the loan alive.
            del owner
            raise
    # Another OpenCL library would read the device's memory without asking for the upload.
    is_writeable = layout.writeable and (allocation is None or allocation.sharers is None)
    lowest, highest = reach(layout.shape, layout.strides)
    address, nbytes = memory.ctypes.data + x._offset + lowest, highest - lowest + x.itemsize
    span = np.asarray(Span(address, nbytes, owner, is_writeable))
    return np.ndarray(layout.shape, layout.dtype, span, -lowest, layout.strides)


def _hold_for_buffer(storage: Storage, holds: bool) -> None:
    """Make the block keep its storage alive during a loan.

    A :class:`Buffer` outlives the arrays over it, and must still get a library's writes.
    """
    if storage.block is not None and storage.block.user is not None:
        storage.block.user = (lambda: storage) if holds else weakref.ref(storage)


def _zeros(nbytes: int, is_sparse: bool) -> Bytes:
    """Allocate a mirror. A sparse one avoids NumPy's huge pages, which one write makes resident."""
    if not is_sparse or nbytes < _MIN_MAPPED_BYTES:
        return np.zeros(nbytes, UINT8)
    return np.frombuffer(mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY), UINT8)


def _may_overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two views may overlap, looking closely enough to tell columns apart."""
    return np.may_share_memory(first, second, max_work=100)  # type: ignore[arg-type]


def _differences(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool]:
    """Where two arrays differ in their bits, so that a NaN equals itself and 0.0 is not -0.0."""
    if first.itemsize > 8:
        return _differences(first.real, second.real) | _differences(first.imag, second.imag)
    bits = f"u{first.itemsize}"
    changed: NDArray[np.bool] = first.view(bits) != second.view(bits)
    return changed


def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.size <= _PIECE:
        return first.tobytes() == second.tobytes()
    if not (step := _PIECE * len(first) // first.size):
        return all(map(_are_equal, first, second))
    pieces = [slice(start, start + step) for start in range(0, len(first), step)]
    return not any(_differences(first[each], second[each]).any() for each in pieces)


def _bounds(changed: NDArray[np.bool]) -> tuple[slice, ...]:
    """The smallest box that holds every true element."""
    axes = range(changed.ndim)
    lines: list[Any] = [
        changed.any(tuple(other for other in axes if other != axis)) for axis in axes
    ]
    return tuple(slice(int(x.argmax()), len(x) - int(x[::-1].argmax())) for x in lines)
