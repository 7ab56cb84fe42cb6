# Launching Clarion's own kernels. Each takes its buffers, and then one struct of arguments.

cdef enum:
    MOST_ARGUMENT_BYTES = 1 << 15

cdef enum Origin:
    REGISTER, NUMBER, BASE

cdef list all_watchers = []
watchers = all_watchers


@cython.final
cdef class Arguments:
    """The values from which a plan's launches fill their arguments, for one tape."""

    # The trace's registers, the tape's numbers, and the base of each input's offsets.
    cdef Words registers, numbers, bases
    cdef object latest_snapshot

    def __init__(self):
        self.registers, self.numbers, self.bases = Words(), Words(), Words()
        self.numbers.append(0)

    def base(self, int slot):
        return self.bases.data[~slot] if 0 <= ~slot < self.bases.length else 0

    def snapshot(self):
        """Return a copy of the registers that later tapes do not change."""
        if self.latest_snapshot is None:
            self.latest_snapshot = memoryview(self.registers.as_bytes()).cast("q")
        return self.latest_snapshot


cdef class Launch:
    """A kernel's grid and arguments. ``items`` and the values of fields may be symbols.

    The kernel takes ``buffers`` pointers. The slots' buffers come first, and the first
    ``read_only`` of those are not written. If ``counters`` is not zero, the next buffer has that
    many 32-bit zeros, which the kernel must leave as zeros. The remaining pointers are null.

    A field of the struct is ``(size, value)`` or ``(size, None, index)``, with its size in bytes.
    An index of 0 or more selects one of the tape's numbers, of which the first is always zero. A
    negative index is an input's slot, and selects that input's base.
    """

    cdef readonly object items
    cdef readonly list slots, fields
    cdef readonly int group_size, read_only, counters, buffers, nbytes
    # The struct with its constants filled in, and three words for each field that varies.
    cdef Words template, patches

    def __init__(self, items, group_size, list slots, read_only, counters, buffers, list fields):
        cdef int size, at = 0
        cdef int64_t constant
        self.items, self.group_size, self.slots, self.fields = items, group_size, slots, fields
        self.read_only, self.counters, self.buffers = read_only, counters, buffers
        self.template, self.patches = Words(), Words()
        memset(self.template.room(len(fields)), 0, len(fields) * sizeof(int64_t))
        for field in fields:
            size, value = field[0], simplest(field[1])
            if size not in (0, 1, 2, 4, 8):
                raise ValueError(f"no argument has {size} bytes")
            at += -at % (size or 8)
            if value is None:
                self.patch(at, size, BASE if field[2] < 0 else NUMBER, max(field[2], ~field[2]))
            elif type(value) is Symbol:
                self.patch(at, size, REGISTER, value.register)
            else:
                constant = value
                memcpy(<char *>self.template.data + at, &constant, size)
            at += size
        self.nbytes = at + -at % 8
        if self.nbytes > MOST_ARGUMENT_BYTES:
            raise ValueError(f"a kernel cannot take {self.nbytes} bytes of arguments")

    cdef int patch(self, int at, int size, Origin origin, int64_t index) except -1:
        self.patches.append(at << 8 | size)
        self.patches.append(origin)
        return self.patches.append(index)

    cdef void pack(self, Arguments given, char *packed, Origin last_origin) noexcept:
        cdef int64_t **origins = [given.registers.data, given.numbers.data, given.bases.data]
        cdef int64_t *patch
        cdef Py_ssize_t each
        memcpy(packed, self.template.data, self.nbytes)
        for each in range(0, self.patches.length, 3):
            patch = self.patches.data + each
            # Host and device are little-endian, so a narrow field is the first bytes of its word.
            if patch[1] <= last_origin:
                copy_field(packed + (patch[0] >> 8), origins[patch[1]] + patch[2], patch[0] & 255)

    def geometry(self, Arguments given not None):
        """Return the struct without numbers and bases. It is equal for launches of equal work."""
        cdef char[MOST_ARGUMENT_BYTES] packed
        self.pack(given, packed, REGISTER)
        return packed[:self.nbytes]

    def packed(self, Arguments given not None):
        """Return the grid's global size, local size and offset, and the packed struct."""
        cdef char[MOST_ARGUMENT_BYTES] packed
        self.pack(given, packed, BASE)
        sizes = (value_of(self.items, given.registers),), (self.group_size,), None
        return sizes, packed[:self.nbytes]


cdef inline void copy_field(char *field, int64_t *word, int size) noexcept:
    # A copy of a constant size needs no call.
    if size == 8:
        memcpy(field, word, 8)
    elif size == 4:
        memcpy(field, word, 4)
    else:
        memcpy(field, word, size)


cdef class Launcher:
    """Launches kernels on one stream's queue, with memory from the device's pool."""

    cdef readonly Pool pool
    cdef readonly Queue queue

    def __init__(self, Pool pool not None, Queue queue not None):
        self.pool, self.queue = pool, queue

    cpdef bint lease(self, list allocations) except -1:
        """Pin allocations on the device. Return False if one of them is the user's host memory.

        They stay pinned until the caller, who holds the tape's lock, empties
        ``pool.leases[queue]``.
        """
        cdef Buffer buffer
        self.pool.leases[self.queue] = allocations
        self.pool.clock += 1
        for buffer in allocations:
            if buffer.is_leaving or buffer.pointer == NULL:
                return self._place(allocations)
            buffer.stamp = self.pool.clock
        return True

    cpdef bint launch(
        self, Launch launch, CompiledKernel kernel, list allocations, Arguments given,
        list receipts, site,
    ) except -1:
        """Enqueue a kernel. Return False, having done nothing, if it uses the user's host memory.

        ``receipts`` gains the kernel's event if and only if the kernel was enqueued.
        """
        cdef Py_ssize_t before = len(receipts)
        described = None
        try:
            if not Launcher.lease(self, allocations):
                return False
            counters = self._counters(launch.counters) if launch.counters else None
            if all_watchers:
                described = self._before_watched(launch, given)
            if kernel.checked is not None:
                kernel = self._checked(launch, kernel, allocations, counters, given, receipts)
            try:
                if kernel is not None:
                    Launcher.enqueue(self, launch, kernel, allocations, counters, given, receipts)
            except MemoryError:
                if len(receipts) > before:
                    raise
                command = (launch, kernel, allocations, counters, given, receipts)
                self.pool.retrying(self.queue, self.enqueue, *command)
        finally:
            self.pool.leases[self.queue], self.queue.skips_timing = (), False
        if described is not None:
            for watcher in all_watchers:
                watcher.launched(described, site, self.pool, self.queue, receipts[-1])
        return True

    cpdef enqueue(
        self, Launch launch, CompiledKernel kernel, list allocations, Buffer counters,
        Arguments given, list receipts,
    ):
        cdef char[MOST_ARGUMENT_BYTES] packed
        cdef size_t items = value_of(launch.items, given.registers), group = launch.group_size
        cdef size_t **sizes = [&items, &group, NULL]
        cdef Queue queue = self.queue
        cdef int place, count = len(allocations), used = count + (counters is not None)
        cdef Pointer memory
        if kernel.before_launch is not None:
            kernel.before_launch(((items,), (group,), None))
        reads, writes = allocations[:launch.read_only], allocations[launch.read_only:]
        waits = queue._prepare(reads, writes)
        launch.pack(given, packed, BASE)
        kernel.lock()
        try:
            announce("clSetKernelArg")
            kernel.null_from = min(max(kernel.null_from, used), launch.buffers)
            for place in range(kernel.null_from):
                memory = NULL
                if place < used:
                    memory = (<Buffer?>allocations[place] if place < count else counters).pointer
                queue.check("clSetKernelArg", driver.clSetKernelArg(
                    kernel.pointer, place, sizeof(Pointer), &memory
                ))
            kernel.null_from = used
            queue.check("clSetKernelArg", driver.clSetKernelArg(
                kernel.pointer, launch.buffers, launch.nbytes, packed
            ))
            queue.enqueue(kernel, 1, sizes, waits, reads, writes, receipts)
        finally:
            kernel.unlock()
