# The fast path for reading a few bytes back to the host.

cdef enum:
    # A read may block in the driver only behind fewer than this many elements of work.
    BRIEF_WORK = 1 << 24
    PAGE_BYTES = 4096


def read_behind(Tape tape not None, Storage storage not None, size_t offset, out):
    """Read from a storage into the small array ``out``.

    Return the bytes downloaded, or -1 if the caller must use the general path. The read goes in the
    stream's own queue, so the host waits only once. It blocks in the driver, so it is used only
    when the work before it is brief.
    """
    cdef Queue queue = tape.queue
    cdef Py_buffer memory
    cdef Buffer buffer = None
    cdef bint is_pending
    cdef Storage source = None
    if tape.owner and storage.writer is not tape:
        return -1
    PyObject_GetBuffer(out, &memory, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS)
    try:
        if storage.on_host(offset, memory.len) != NULL:
            memcpy(memory.buf, storage.on_host(offset, memory.len), memory.len)
            return 0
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
                return -1
            tape.launcher.pool.leases[queue] = (buffer,)
            queue.download(buffer, offset, memory.len, memory.buf)
            return memory.len + (0 if source is None else read_page(tape, source))
        finally:
            tape.launcher.pool.leases[queue] = ()
            tape.owner = 0
    finally:
        PyBuffer_Release(&memory)


cdef Storage reread_input(Tape tape, int position):
    """If an entry copies one element from the page of an input last read, return that input."""
    cdef int64_t *form = tape.form.data + tape.form_at[position]
    cdef int slot = form[3] >> 8
    if role_of(tape.loops[position]) != Role.CAST or form[0] & 255 or slot >= 0:
        return None
    cdef Storage source = tape.input_list[~slot]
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
