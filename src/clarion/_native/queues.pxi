# Command queues, events and buffers, and the ordering of commands across queues.

ctypedef void *Pointer

cdef struct Driver:
    int32_t (*clSetKernelArg)(Pointer, uint32_t, size_t, const void *) noexcept nogil
    int32_t (*clEnqueueNDRangeKernel)(
        Pointer, Pointer, uint32_t, size_t *, size_t *, size_t *, uint32_t, Pointer *, Pointer *
    ) noexcept nogil
    int32_t (*clEnqueueReadBuffer)(
        Pointer, Pointer, uint32_t, size_t, size_t, void *, uint32_t, Pointer *, Pointer *
    ) noexcept nogil
    int32_t (*clEnqueueWriteBuffer)(
        Pointer, Pointer, uint32_t, size_t, size_t, void *, uint32_t, Pointer *, Pointer *
    ) noexcept nogil
    int32_t (*clFlush)(Pointer) noexcept nogil
    int32_t (*clGetEventInfo)(Pointer, uint32_t, size_t, void *, size_t *) noexcept nogil
    int32_t (*clReleaseEvent)(Pointer) noexcept nogil

cdef enum:
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3
    # Once a queue holds this many commands, the host waits for the older half.
    MOST_IN_FLIGHT = 128
    MOST_SHARING_AN_EVENT = 16
    # Work on fewer elements than this is brief. Its launches may share an event, and a read may
    # block behind it in the driver.
    BRIEF_WORK = 1 << 24

DRIVER_CALLS = tuple(
    "clSetKernelArg clEnqueueNDRangeKernel clEnqueueReadBuffer clEnqueueWriteBuffer clFlush "
    "clGetEventInfo clReleaseEvent".split()
)
"""The names of the functions in ``Driver``, in the same order."""

MAX_IN_FLIGHT = MOST_IN_FLIGHT

cdef Driver driver
cdef int64_t launch_count = 0
cdef list all_interceptors = [], all_timers = []
interceptors, timers = all_interceptors, all_timers


def set_driver_call(name, uintptr_t address):
    """Set one of the functions through which the core calls OpenCL. Return its previous address."""
    cdef uintptr_t *entry = <uintptr_t *>&driver + <int>DRIVER_CALLS.index(name)
    address, entry[0] = entry[0], address
    return address


def launches():
    """Return how many kernels this process has enqueued."""
    return launch_count


cpdef inline announce(str name):
    """Tell the interceptors of an OpenCL call that is about to be made."""
    if all_interceptors:
        for interceptor in all_interceptors:
            interceptor(name)


@cython.final
@cython.freelist(128)
cdef class Event:
    """The end of one or more commands that the core enqueued on one queue.

    A driver's event makes a launch slower, so brief launches in a row share that of the last one.
    Until that is enqueued, the event is open. Using an open event closes it with a marker.

    Its attributes are those of a PyOpenCL event, which is created when one is first needed.
    """

    cdef Pointer pointer
    cdef object wrapped
    # Set only while it is open.
    cdef Queue queue
    # Keeps alive the host memory that an upload reads.
    cdef bytes source

    def __dealloc__(self):
        if self.pointer != NULL:
            driver.clReleaseEvent(self.pointer)

    def __getattr__(self, name):
        return getattr(in_pyopencl(self), name)


cpdef object in_pyopencl(event):
    """Return a PyOpenCL event, given either one of those or an ``Event``."""
    if type(event) is not Event:
        return event
    cdef Event own = <Event>event
    cdef Queue queue = own.queue
    if queue is not None:
        if queue.open_event is own:
            queue.open_event = None
        marker = queue._marker()
        # Another thread may have closed it meanwhile.
        if own.queue is not None:
            own.wrapped, own.queue = marker, None
    elif own.wrapped is None:
        import pyopencl

        own.wrapped = pyopencl.Event.from_int_ptr(<uintptr_t>own.pointer)
    return own.wrapped


cdef inline Pointer pointer_of(handle) except? NULL:
    if type(handle) is Event and (<Event>handle).pointer != NULL:
        return (<Event>handle).pointer
    return NULL if handle is None else <Pointer><uintptr_t>handle.int_ptr


@cython.final
cdef class CompiledKernel:
    """A ``cl_kernel``, with the state that its launches share."""

    cdef Pointer pointer
    # The buffer arguments from this index on are already null, so need not be set again.
    cdef int null_from
    # The two methods of a lock that is held from setting the arguments to enqueueing, since threads
    # share the kernel. `with` would look them up at every launch.
    cdef object lock, unlock
    cdef readonly object handle, max_group_size
    # Called with the grid. It raises if the driver needs to compile for that grid and cannot.
    cdef readonly object before_launch
    # Under the sanitizer, the checked kernel to launch instead. There is then no handle.
    cdef readonly object checked

    def __init__(self, handle, max_group_size, before_launch=None, checked=None):
        lock = threading.RLock()
        self.lock, self.unlock = lock.acquire, lock.release
        self.handle, self.pointer = handle, pointer_of(handle)
        self.max_group_size, self.before_launch, self.checked = max_group_size, before_launch, checked
        self.null_from = 1 << 30


cdef class Buffer:
    """Device memory, with the events of its last write and of its last read on each queue.

    The events outlive any one owner, so a reused buffer stays ordered after its earlier work.
    """

    cdef Pointer pointer
    cdef object memory
    cdef public uint64_t nbytes
    cdef public tuple write
    cdef public dict reads
    # For the sanitizer: True until a byte is written, and then its record of which bytes have been.
    # A write that the sanitizer does not see sets this to None.
    cdef public object unset
    # The remaining fields belong to the pool. A request for `reusable_bytes` may reuse the buffer.
    cdef public int64_t requested, reusable_bytes, stamp, released_at
    cdef public object site, home
    cdef public Released released
    # Whether it must never be spilled.
    cdef public bint is_fixed
    # Whether it is being spilled, which happens under the pool's lock.
    cdef public bint is_leaving

    def __cinit__(self):
        self.reads = {}

    @property
    def handle(self):
        return self.memory

    @handle.setter
    def handle(self, handle):
        self.pointer = pointer_of(handle)
        self.memory = handle


cdef class Queue:
    """An in-order queue. Each command declares the buffers that it reads and writes."""

    cdef Pointer pointer
    cdef object handle
    cdef readonly object _in_flight
    cdef object add_in_flight
    cdef public bint is_timing, skips_timing
    # How long to poll before blocking. Zero if the driver blocks when asked for a command's status.
    cdef public int64_t _poll_nanoseconds
    # Set by a command whose duration is unknown, such as one that waits for another queue.
    cdef bint may_be_slow
    # An upper bound on the elements that unfinished commands process. It is infinite unless a tape
    # supplied it.
    cdef double backlog
    # Whether launches may share an event: at all, and in the flush that is under way.
    cdef public bint shares_events
    cdef bint is_sharing
    cdef Event open_event, spare_event
    cdef int open_launches

    def __cinit__(self):
        self._in_flight = deque()
        self.add_in_flight = self._in_flight.append

    @property
    def _handle(self):
        return self.handle

    @_handle.setter
    def _handle(self, handle):
        self.pointer = pointer_of(handle)
        self.handle = handle

    cdef inline int check(self, str name, int32_t code) except -1:
        if code:
            raise self._failure(name, code)
        return 0

    cpdef flush(self):
        announce("clFlush")
        self.check("clFlush", driver.clFlush(self.pointer))

    cpdef _close_event(self):
        if self.open_event is not None:
            in_pyopencl(self.open_event)

    cpdef list _prepare(self, reads, writes):
        """Make room for one more command, and return the events that it must wait for."""
        cdef Buffer buffer
        cdef list foreign = []
        if len(self._in_flight) >= MOST_IN_FLIGHT:
            self._wait_for_older_half()
        if (not all_timers or self.skips_timing) == self.is_timing:
            self._set_timing(not self.is_timing)
        for buffer in reads:
            # A queue that has read a buffer since its last write is already ordered after that
            # write.
            if buffer.write is not None and buffer.write[0] is not self and self not in buffer.reads:
                foreign.append(buffer.write)
        for buffer in writes:
            if buffer.write is not None and buffer.write[0] is not self:
                foreign.append(buffer.write)
            if buffer.reads and len(buffer.reads) > (self in buffer.reads):
                foreign += [read for read in list(buffer.reads.items()) if read[0] is not self]
        # Earlier launches must not seem to last as long as a slow command.
        if foreign or not self.is_sharing:
            Queue._close_event(self)
        if not foreign:
            return None
        self.may_be_slow = True
        # Another queue's command may never start unless that queue is flushed.
        for queue in {command[0] for command in foreign}:
            queue.flush()
        return [command[1] for command in foreign]

    cpdef _note(self, event, reads, writes):
        """Record a command's event as the latest use of the buffers that it reads and writes."""
        cdef Buffer buffer
        write, self.backlog = (self, event), INFINITY
        for buffer in reads:
            buffer.reads[self] = event
        for buffer in writes:
            buffer.write, buffer.unset = write, None
            if buffer.reads:
                buffer.reads = {}
        self.add_in_flight(event)

    def launch(self, CompiledKernel kernel, sizes, arguments, reads, writes, list receipts):
        """Enqueue a kernel with arguments that PyOpenCL sets, such as a user's.

        Its event is appended to ``receipts`` if and only if it was enqueued, whatever is raised.
        """
        cdef size_t[3][3] given
        cdef size_t *pointers[3]
        cdef int which, axis, rank = len(sizes[0])
        for which in range(3):
            pointers[which] = NULL
            if sizes[which] is not None:
                if not len(sizes[which]) == rank <= 3:
                    raise ValueError(f"the sizes {sizes} must all have the same 1 to 3 axes")
                pointers[which] = given[which]
                for axis in range(rank):
                    given[which][axis] = sizes[which][axis]
        if kernel.before_launch is not None:
            kernel.before_launch(sizes)
        waits = self._prepare(reads, writes)
        kernel.lock()
        try:
            kernel.null_from = 1 << 30
            self._set_arguments(kernel, arguments)
            self.enqueue(kernel, rank, pointers, waits, reads, writes, receipts)
        finally:
            kernel.unlock()

    cdef int enqueue(
        self, CompiledKernel kernel, int rank, size_t **sizes, list waits, reads, writes,
        list receipts,
    ) except -1:
        """Enqueue a kernel. ``sizes`` are the global size, the local size and the global offset."""
        global launch_count
        cdef Pointer made = NULL
        cdef Words listed = self.before_command(waits)
        announce("clEnqueueNDRangeKernel")
        cdef bint leaves_open = self.is_sharing and waits is None and (
            self.open_event is None or self.open_launches + 1 < MOST_SHARING_AN_EVENT
        )
        self.check("clEnqueueNDRangeKernel", driver.clEnqueueNDRangeKernel(
            self.pointer, kernel.pointer, rank, sizes[2], sizes[0], sizes[1],
            listed.length, <Pointer *>listed.data, NULL if leaves_open else &made,
        ))
        # No Python code runs between the enqueue and these lines, so Ctrl-C cannot separate them.
        event = self.event_of(made)
        receipts.append(event)
        Queue._note(self, event, reads, writes)
        launch_count += 1
        return 0

    cdef int upload(self, Buffer buffer, bytes source) except -1:
        """Write the start of a buffer, without waiting."""
        cdef Pointer made = NULL
        waits = self._prepare((), (buffer,))
        cdef Words listed = self.before_command(waits)
        announce("clEnqueueWriteBuffer")
        self.check("clEnqueueWriteBuffer", driver.clEnqueueWriteBuffer(
            self.pointer, buffer.pointer, False, 0, len(source), PyBytes_AS_STRING(source),
            listed.length, <Pointer *>listed.data, &made,
        ))
        cdef Event event = self.event_of(made)
        event.source = source
        Queue._note(self, event, (), (buffer,))
        return 0

    cdef inline Words before_command(self, list waits):
        """Return the wait list, and allocate now what `event_of` may need."""
        if self.spare_event is None:
            self.spare_event = Event.__new__(Event)
        return wait_list(waits)

    cdef inline Event event_of(self, Pointer made):
        """Return the event of the command just enqueued, given the driver's if it has one."""
        cdef Event event = self.open_event
        if event is None:
            event, self.spare_event, self.open_launches = self.spare_event, None, 0
        self.open_launches += 1
        event.pointer = made
        event.queue = self if made == NULL else None
        self.open_event = event if made == NULL else None
        return event

    cdef int download(self, Buffer buffer, size_t offset, size_t nbytes, void *out) except -1:
        """Read a buffer that this queue wrote last. It blocks, and ignores Ctrl-C."""
        cdef int32_t code
        cdef Pointer queue = self.pointer, memory = buffer.pointer
        announce("clEnqueueReadBuffer")
        with nogil:
            code = driver.clEnqueueReadBuffer(queue, memory, True, offset, nbytes, out, 0, NULL, NULL)
        self.check("clEnqueueReadBuffer", code)
        self.backlog = 0
        return 0

    cdef bint is_drained(self) except -1:
        """Whether all of its commands are known to have finished."""
        cdef int32_t status = 0
        if self._in_flight:
            last = self._in_flight[-1]
            if not self._poll_nanoseconds or last is self.open_event:
                return False
            announce("clGetEventInfo")
            self.check("clGetEventInfo", driver.clGetEventInfo(
                pointer_of(last), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status), &status, NULL
            ))
        return status == 0


cdef Words no_events = Words()


cdef inline Words wait_list(list events):
    if events is None:
        return no_events
    cdef Words listed = Words()
    cdef Pointer *pointers = <Pointer *>listed.room(len(events))
    for event in events:
        pointers[listed.length] = pointer_of(event)
        listed.length += 1
    return listed
