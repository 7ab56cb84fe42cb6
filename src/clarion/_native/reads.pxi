# The fast path for reading a few bytes back to the host.

cdef enum:
    PAGE_BYTES = 4096


cdef union Number:
    int8_t i1
    int16_t i2
    int32_t i4
    int64_t i8
    uint64_t unsigned_
    float f4
    double f8

cdef int64_t read_byte_count = 0


def bytes_read():
    """Return how many bytes this process has downloaded by the fast path."""
    return read_byte_count


def read_behind(Storage storage not None, size_t offset, out):
    """Fill the small array ``out`` from a storage. Return False if that needs the general path."""
    cdef Py_buffer memory
    PyObject_GetBuffer(out, &memory, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS)
    try:
        return try_to_read(storage, offset, memory.len, memory.buf)
    finally:
        PyBuffer_Release(&memory)


def read_number(Handle x not None):
    """Return a real 0-d array as a Python number, or None if that needs the general path."""
    cdef Number number
    cdef int code = resolved(x).layout.code
    if x.layout.rank or code == FLOAT16 or code >= COMPLEX64 or x.storage.loans is not None:
        return None
    number.unsigned_ = 0
    if not try_to_read(x.storage, x.offset, ITEMSIZES[code], &number):
        return None
    if code >= FLOAT32:
        return number.f4 if code == FLOAT32 else number.f8
    if code == BOOL:
        return number.unsigned_ != 0
    if code >= UINT8:
        return number.unsigned_
    if code <= INT16:
        return number.i1 if code == INT8 else number.i2
    return number.i4 if code == INT32 else number.i8


cdef bint try_to_read(Storage storage, size_t offset, size_t nbytes, void *out) except -1:
    """Read in the stream's own queue, so that the host waits only once. Return whether it did.

    It blocks in the driver, so it is used only when the work before it is brief.
    """
    global read_byte_count
    cdef Tape tape = storage.writer if storage.writer is not None else storage.runtime.tape()
    cdef Queue queue = tape.queue
    cdef Buffer buffer = None
    cdef bint is_pending
    cdef Storage source = None
    if tape.owner and storage.writer is not tape:
        return False
    if storage.on_host(offset, nbytes) != NULL:
        memcpy(out, storage.on_host(offset, nbytes), nbytes)
        return True
    tape.acquire()
    try:
        is_pending = storage.writer is tape
        if is_pending and storage.slot_tape is tape and storage.slot >= 0:
            source = reread_input(tape, storage.slot)
        if queue.backlog >= BRIEF_WORK and not all_watchers and queue.is_drained():
            queue.backlog = 0
        if is_pending:
            tape.launch_all(False)
        if queue.backlog < BRIEF_WORK and not all_watchers:
            buffer = readable(storage, queue)
        if buffer is None:
            if is_pending:
                queue.flush()
            return False
        tape.launcher.pool.leases[queue] = (buffer,)
        queue.download(buffer, offset, nbytes, out)
        if source is not None:
            nbytes += read_page(tape, source)
        read_byte_count += nbytes
        return True
    except MemoryError:
        # If only the read failed, the general path can still free memory and try again.
        if storage.writer is not None:
            raise
        return False
    finally:
        tape.launcher.pool.leases[queue] = ()
        tape.owner = 0


cdef Storage reread_input(Tape tape, int position):
    """If an entry copies one element from the page of an input last read, return that input."""
    cdef int64_t *form = tape.form.data + tape.form_at[position]
    cdef int slot = form[3] >> 8
    if role_of(tape.loops[position]) != Role.CAST or form[0] & 255 or slot >= 0:
        return None
    cdef Storage source = tape.inputs[~slot]
    if source.writer is not None or source.checks or source.exposures or source.loans is not None:
        return None
    cdef int64_t offset = tape.sizes.data[tape.sizes_at[position] + 2] + tape.arguments.bases.data[~slot]
    cdef bint is_near = source.page is None and source.page_start == (offset & -PAGE_BYTES) + 1
    source.page, source.page_start = None, (offset & -PAGE_BYTES) + 1
    return source if is_near else None


cdef int64_t read_page(Tape tape, Storage source) except -1:
    """Cache the page that a storage was last read from, and return the bytes downloaded.

    The tape's queue must have just read the storage, and finished.
    """
    cdef int64_t start = source.page_start - 1
    cdef Buffer buffer = None if source.block is None else source.block.allocation
    tape.launcher.pool.leases[tape.queue] = (buffer,) * (buffer is not None)
    if start & (PAGE_BYTES - 1) or buffer is None or buffer.is_leaving or buffer.pointer == NULL:
        return 0
    page = PyBytes_FromStringAndSize(NULL, min(<int64_t>PAGE_BYTES, source.nbytes - start))
    tape.queue.download(buffer, start, len(page), PyBytes_AS_STRING(page))
    # Another thread may have written it meanwhile.
    if source.page_start == start + 1 and source.writer is None:
        source.page, source.page_start = page, start
    return len(page)


cdef Buffer readable(Storage storage, Queue queue):
    """Return a storage's buffer if ``queue`` wrote it last and it needs no other check."""
    if storage.block is None or storage.writer is not None or storage.failure is not None:
        return None
    cdef Buffer buffer = storage.block.allocation
    if storage.checks or storage.exposures or buffer.is_leaving or buffer.write is None:
        return None
    return buffer if buffer.write[0] is queue else None
