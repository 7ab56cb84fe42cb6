# Accounts: the estimated cost of each operation in the program, from sizes and never the clock.
#
# An operation is "bought" once it has been given to the device. `_drop_in/costs.py` decides when.

cpdef enum Reason:
    # Why large work ran in NumPy.
    UNPAID, TRANSFERS, NO_GAIN, NO_DEVICE, NO_FUNCTION, OPERAND, REFUSED, SHARED, ERRSTATE, THREAD
    TOO_LARGE, LIBRARY

cpdef enum Growth:
    # How NumPy's time grows with the operands.
    LINEAR, SORTING, PRODUCT, FACTOR


cdef class Placement:
    """The settings of ``clarion run``. Its subclass in ``_drop_in`` makes the rare decisions."""

    # Whether everything that can be on the device goes there, whatever it costs.
    cdef public bint is_forced
    # Whether the device is unusable: there is none, this is a forked child, or Python is exiting.
    cdef public bint is_off
    cdef public bint is_summarized
    # An array needs at least this many elements to get a proxy.
    cdef public int64_t large
    cdef public int64_t most_bytes
    cdef public unsigned long main_thread
    # A logical clock: the number of operations that the accounts have seen.
    cdef public int64_t clock
    # The reference count that a hook sees for a temporary operand, or 0 if it cannot tell one.
    cdef public int temporary_references
    cdef public object array_type, exactness, runtime
    cdef public frozenset dtype_numbers, number_types
    cdef public dict functions, methods, draws
    # Set once `scipy.sparse` is imported: its classes, its products, and `_drop_in/matrices.py`.
    cdef public dict matrix_types, products
    cdef public object matrices

    def activate(self):
        global policy
        policy = self
        frames.clear()
        owner_cache.clear()
        class_owner_cache.clear()
        start_counting_contents()

    @property
    def lock(self):
        """The lock that is held while a content moves, or an operation is given to the device."""
        return lock


cdef Placement policy = None
cdef int64_t functions_made = 0
cdef object MethodDescriptorType = types.MethodDescriptorType
# Parameters that Clarion's functions add to NumPy's. A call with one needs real device arrays.
cdef frozenset ADDED = frozenset(["blocking", "device"])


@cython.final
cdef class Function:
    """One of NumPy's functions, methods or operators, with its counterpart on the device."""

    cdef readonly str name
    cdef readonly object on_host, on_device
    cdef public object family
    # NumPy's time in nanoseconds for eight bytes, or for one multiplication in a product.
    cdef public double cost
    cdef public Growth growth
    # Whether it may return a view, or a fact about its operand. It then runs where the operand is.
    cdef public bint may_view
    # Whether the second argument is an index, so that the first one's size is not the work's.
    cdef public bint is_indexing
    # Whether the host must wait for the device to learn the result's size.
    cdef public bint waits
    # Whether NumPy's result follows its operands' memory order, where the device's is in C order.
    cdef public bint needs_c_order
    # The position of the argument that it writes. A call may have fewer arguments than that.
    cdef public Py_ssize_t written
    # For an operator: the form that overwrites its left operand.
    cdef public object in_place
    cdef public bint commutes
    # For a random draw: a function that gives the result's size from the arguments and options.
    cdef public object size_of
    # Whether it is SciPy's. It then takes sparse matrices, and host arrays are not uploaded for it.
    cdef public bint is_scipys
    # A function that gives a call's time in nanoseconds. If set, it replaces `cost` and `growth`.
    cdef public object estimate
    cdef public str out_name
    # The cost of compiling its kernels, in lines of ordinary array code.
    cdef public double lines
    cdef int64_t number

    def __init__(self, str name, on_host, on_device):
        global functions_made
        self.name, self.on_host, self.on_device, self.written = name, on_host, on_device, 1 << 30
        self.out_name, self.lines = "out", 1
        self.number = functions_made = functions_made + 1

    def __call__(self, *arguments, **options):
        if options and type(self.on_host) is not MethodDescriptorType and not ADDED.isdisjoint(options):
            return policy.call_clarion(self.on_device, arguments, options)
        return place(self, self.on_host, arguments, options, 0, None, None)

    def __getattr__(self, name):
        member = getattr(self.on_host, name)
        return policy.functions.get(member, member) if callable(member) else member


@cython.final
cdef class Account:
    """The costs of one operation at one place in the program, the same whichever side runs it."""

    cdef readonly object code, function
    cdef readonly int line
    cdef public bint is_bought, is_refused
    # Totals since it was last bought or sold: runs, the bytes moved and the waits that the device
    # needs, and NumPy's time in nanoseconds.
    cdef public int64_t runs, moved, waits
    cdef public double work
    # The bytes that moved only because this operation was not bought.
    cdef public int64_t forced
    # The clock at its first, latest and previous runs, and the longest gap between two runs.
    cdef public int64_t first, latest, previous, period
    cdef public int64_t next_review
    cdef public double distrust
    cdef public Reason reason, why_unbought
    cdef readonly int64_t device_runs, host_runs
    cdef bint makes_copies
    cdef int64_t result_size

    def __init__(self, code, int line, function):
        self.code, self.line, self.function = code, line, function
        self.next_review, self.distrust = 2, 1 if function is None else function.lines

    cdef int enter(self, double work) except -1:
        """Count a run of about ``work`` nanoseconds, and review the account if that is due."""
        policy.clock += 1
        self.runs += 1
        self.previous, self.latest = self.latest, policy.clock
        if self.previous:
            self.period = max(self.period, self.latest - self.previous)
        else:
            self.first = self.latest
        if self.runs >= self.next_review or work > WORTH_A_REVIEW:
            policy.review(self, work)
        return 0

    cdef void ran_on_host(self, Reason reason) noexcept:
        self.host_runs += 1
        self.reason = reason


# One operation of this many nanoseconds may pay for its own kernel.
cdef double WORTH_A_REVIEW = 5e7


@cython.final
cdef class Frame:
    """What is known about one code object. It keeps the code alive, as its address is the key."""

    cdef object code
    cdef bint is_library, reads_class
    cdef dict accounts


cdef dict frames = {}
cdef Py_ssize_t MOST_FRAMES = 1 << 14


cdef Frame frame_of(PyFrameObject *frame):
    code = frame_code(frame)
    cdef Frame found = frames.get(<uintptr_t><PyObject *>code)
    if found is None:
        if len(frames) > MOST_FRAMES:
            frames.clear()
        found = Frame()
        found.code, found.is_library, found.accounts = code, policy.is_library_code(code), {}
        found.reads_class = "__class__" in code.co_names
        frames[<uintptr_t><PyObject *>code] = found
    return found


cdef bint is_called_by_library() except -1:
    cdef PyFrameObject *frame = PyEval_GetFrame()
    return frame == NULL or frame_of(frame).is_library


cdef Account account_here(Function function):
    """Return the account of the running instruction, or None in a library's code."""
    cdef PyFrameObject *running = PyEval_GetFrame()
    if running == NULL:
        return None
    cdef Frame frame = frame_of(running)
    if frame.is_library:
        return None
    cdef int instruction = PyFrame_GetLasti(running)
    key = (0 if function is None else function.number << 32) | instruction
    cdef Account account = frame.accounts.get(key)
    if account is None:
        account = frame.accounts[key] = policy.account_at(frame.code, instruction, function)
    return account


cdef double work_of(Function function, int64_t nbytes, double sizes) noexcept:
    """Estimate NumPy's time in ns. ``sizes`` is the product of the operands' and result's sizes."""
    cdef double words = nbytes / 8.0
    if function.growth == PRODUCT:
        # BLAS reads its operands with all cores.
        return function.cost * sqrt(sizes) + 0.25 * words
    if function.growth == FACTOR:
        return function.cost * words * sqrt(words)
    if function.growth == SORTING:
        return function.cost * words * log2(words + 2)
    # Half of a cheap operation's time is memory traffic, which an array in the cache saves.
    return (function.cost - (0.5 * min(function.cost, 1) if nbytes < 2 << 20 else 0)) * words
