# The pool's free lists, and the blocks and storages that hold memory.

cdef extern from "Python.h":
    """
    #define HAS_WEAK_REFERENCES(x) (*(PyObject **)((char *)(x) + Py_TYPE(x)->tp_weaklistoffset) != NULL)
    """
    bint HAS_WEAK_REFERENCES(PyObject *)
    Py_ssize_t Py_REFCNT(PyObject *)

cdef enum:
    SMALLEST_CLASS = 512


cpdef object size_class(nbytes):
    """Round up to one of eight sizes per doubling."""
    cdef uint64_t wanted = nbytes, step = SMALLEST_CLASS
    while wanted >> 4 >= step:
        step <<= 1
    return (wanted + step - 1) & ~(step - 1)


@cython.final
cdef class Released:
    """Buffers whose blocks were dropped, until the pool reuses them. It needs no lock."""

    # Lists of buffers, keyed by `reusable_bytes`. `nbytes` is their total.
    cdef dict by_size
    cdef list unusable
    cdef readonly int64_t nbytes
    cdef int64_t count

    def __init__(self):
        self.unusable = []
        self.by_size = {0: self.unusable}

    def give_back(self, Buffer buffer):
        """Queue a buffer for the pool to collect. It is not reused before that."""
        self.unusable.append(buffer)

    cdef int add(self, Buffer buffer) except -1:
        size = <object>buffer.reusable_bytes
        self.count += 1
        buffer.released_at = self.count
        same_size = self.by_size.get(size)
        if same_size is None:
            same_size = self.by_size.setdefault(size, [])
        (<list>same_size).append(buffer)
        self.nbytes += buffer.reusable_bytes
        return 0

    def drain(self):
        """Remove and return all the buffers, in the order of their release."""
        cdef list found = [], buffers
        if self.nbytes or self.unusable:
            for size, buffers in self.by_size.copy().items():
                while buffers:
                    found.append(buffers.pop())
                    self.nbytes -= size
        return sorted(found, key=operator.attrgetter("released_at"))


@cython.final
@cython.no_gc_clear
@cython.freelist(16)
cdef class Block:
    """The right to use one allocation. Dropping it returns the allocation to the pool."""

    cdef readonly Buffer allocation
    # A weak reference to the storage of any arrays that were made over a user's buffer.
    cdef public object user
    cdef object __weakref__

    def __dealloc__(self):
        # The garbage collector may run this anywhere, even inside the pool, so it takes no lock. If
        # the whole pool is being collected, the allocation may already have been cleared.
        cdef Buffer buffer = self.allocation
        if buffer is not None and buffer.released is not None and buffer.released.by_size:
            buffer.home = None
            buffer.released.add(buffer)


cdef class Pool:
    """The memory pool's fast path, which reuses a buffer that was just released."""

    cdef readonly Released _released
    cdef readonly dict leases
    cdef public int64_t limit, max_allocation, _in_use, _peak, _hits
    cdef int64_t clock
    cdef public object cache_limit
    # Whether work may overlap: there is a second stream, or a transfer that does not block.
    cdef public bint is_overlapping

    def __cinit__(self):
        self._released, self.leases = Released(), {}

    def is_large(self, nbytes):
        """Whether a few arrays of this size might not fit on the device together."""
        return nbytes > self.most_that_is_small()

    @cython.final
    @cython.nonecheck(False)
    cdef inline int64_t most_that_is_small(self) noexcept:
        return min(self.limit >> 3, self.max_allocation)

    def now(self):
        """Advance the pool's logical clock, and return it."""
        self.clock += 1
        return self.clock

    def block(self, nbytes, site, kind="device", bint pooled=True, Queue writer=None):
        """Return a block of ``nbytes``, which must be positive.

        Unless it reuses a buffer, it gets device memory only when it is first used.
        """
        if pooled and kind == "device":
            return self.device_block(nbytes, site, writer)
        return block_of(self._new_allocation(nbytes, site, kind, pooled))

    cdef Block device_block(self, nbytes, site, Queue writer):
        cdef Released released = self._released
        cdef Buffer buffer
        size = size_class(nbytes)
        # A steady loop wants the buffer that it has just released, which still counts as in use.
        # Buffers that cannot be reused in that way are collected now.
        if released.unusable or self.cache_limit is not None:
            self.collect()
        cdef list same_size = released.by_size.get(size)
        if same_size:
            buffer = same_size.pop()
            released.nbytes -= size
        else:
            buffer = self._from_cache(size)
        if buffer is not None and not buffer.reusable_bytes:
            # Another thread was spilling it when it was released.
            released.unusable.append(buffer)
            buffer = None
        if self.is_overlapping and buffer is not None and writer is not None:
            buffer = self._unless_it_holds_up(buffer, writer)
        if buffer is None:
            return block_of(self._new_allocation(nbytes, site, "device", True))
        buffer.requested, buffer.site, buffer.is_fixed = nbytes, site, False
        self._hits += 1
        self._peak = max(self._peak, self._in_use - released.nbytes)
        return block_of(buffer)


cdef Block block_of(Buffer buffer):
    cdef Block block = Block.__new__(Block)
    block.allocation, buffer.unset = buffer, True
    return block


cdef frozenset no_checks = frozenset()


@cython.final
@cython.freelist(512)
cdef class Storage:
    """The memory that an array and its views share."""

    cdef readonly Runtime runtime
    cdef readonly int64_t nbytes
    # None until it has been computed, and always for an empty array.
    cdef public Block block
    # The error that prevented its value from being computed, if any.
    cdef public object failure
    # How many outside users can reach its block. While any can, the block is never swapped, and
    # each use is checked.
    cdef public int exposures
    # The checks for device errors that its value depends on. They are complete once it has no
    # writer.
    cdef public frozenset checks
    # Set only if its memory is that of a `numpy.memmap`.
    cdef public object memmap
    # Set only while libraries have some of it as NumPy arrays: see `_numpy/loans.py`.
    cdef public object loans
    # The lazy selections (`a[mask]`) that have yet to read it, or None.
    cdef public object selected
    # A host copy of one page, for reads of single elements, and the page's offset. While there is
    # no copy, `page_start` is one more than the offset of the page that was last read.
    cdef bytes page
    cdef int64_t page_start
    # How many arrays refer to it, and how many tapes have it as an input.
    cdef readonly Py_ssize_t holders, readers
    # The tape with a pending write to it, if any.
    cdef readonly Tape writer
    # Its slot on one of the tapes that use it, cached to save that tape a lookup.
    cdef Tape slot_tape
    cdef readonly int slot
    cdef object __weakref__

    def __init__(self, Runtime runtime not None, int64_t nbytes):
        self.runtime, self.nbytes, self.checks = runtime, nbytes, no_checks

    @cython.nonecheck(False)
    cdef inline void count_holder(self, int change) noexcept:
        if self.slot_tape is not None and self.slot >= 0:
            self.slot_tape.live = self.slot_tape.live + (self.holders + change > 0) - (self.holders > 0)
        self.holders = self.holders + change

    def check_is_on(self, runtime):
        if self.runtime is not runtime:
            raise ValueError(
                f"arrays on different devices cannot be mixed: {runtime.device!r} and "
                f"{self.runtime.device!r}. Move one with to_device."
            )

    def before_write(self):
        """Drop the cached page, and let pending selections copy the old contents."""
        self.page, self.page_start = None, 0
        if self.selected is not None:
            self.selected.detach()

    cdef inline char *on_host(self, int64_t offset, int64_t nbytes) noexcept:
        """Return a pointer to these bytes in the cached page, or NULL if they are not there."""
        if self.page is None or not 0 <= offset - self.page_start <= len(self.page) - nbytes:
            return NULL
        return PyBytes_AS_STRING(self.page) + offset - self.page_start

    def start(self):
        """Launch any pending work that writes it, and raise if that could not be launched."""
        cdef Tape tape = self.writer
        if tape is not None:
            Tape.flush(tape)
        if self.failure is not None:
            raise self.failure.with_traceback(None)

    def settle(self):
        """Launch all recorded work that uses it, as is needed before a write on no tape."""
        cdef Tape tape
        self.before_write()
        for tape in self.runtime.tapes:
            if tape is self.writer or tape.slot_of_input(self):
                tape.flush()


cdef inline Storage new_storage(Runtime runtime, int64_t nbytes):
    cdef Storage storage = Storage.__new__(Storage)
    storage.runtime, storage.nbytes, storage.checks = runtime, nbytes, no_checks
    return storage


@cython.nonecheck(False)
cdef inline bint is_like_new(PyObject *storage) noexcept:
    """Whether a storage that one list refers to may serve again: it has no state, and no other user."""
    if Py_REFCNT(storage) > 1 or HAS_WEAK_REFERENCES(storage):
        return False
    return (
        (<Storage>storage).block is None and (<Storage>storage).failure is None
        and (<Storage>storage).checks is no_checks and not (<Storage>storage).exposures
        and (<Storage>storage).memmap is None and (<Storage>storage).loans is None
        and (<Storage>storage).selected is None
        and (<Storage>storage).page is None and not (<Storage>storage).page_start
    )
