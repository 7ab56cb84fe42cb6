# The tape: one stream's operations in program order, kept until something needs their results.
#
# A tape names each storage by a slot. A new result's slot is the position of its entry. Inputs,
# which existed before the tape, count down from -1. Each entry is stored in two parts, and plans
# are looked up by the first:
#
# - form: the loop, flags, operand count and rank; the reduced axes; then a slot and a dtype for the
#   destination and for each operand.
# - sizes: the extents; the bytes of the destination's storage; then an offset and strides for the
#   destination and for each operand that is not a number.

cdef enum:
    # The lengths at which a tape is cut (flushed). It is cut at a call site where an earlier one
    # was, so that each part of a loop has one plan. A new site is best after a write, where no
    # temporary is live.
    CUT_AT_KNOWN_SITE = 128
    CUT_AT_WRITE = 384
    CUT_ANYWHERE = 512
    # Small work is one launch however long it is, so its tapes may have this many more entries.
    # That does not apply if the entries average SLOW_ENTRY nanoseconds or more: shorter tapes recur
    # sooner, and so get a plan sooner.
    LONGER_IF_SMALL = 384
    SLOW_ENTRY = 2500
    # A CPU interprets scalars in far less time than it takes to launch them, and never plans them.
    LONGER_IF_SCALAR = 1152
    MAX_LENGTH = CUT_ANYWHERE + LONGER_IF_SCALAR
    # This many small entries in a row get a tape of their own, apart from large work around them.
    SMALL_STRETCH = 48
    MOST_CUT_SITES = 256
    # An input's offsets count from a base, which is a multiple of this and is passed at launch.
    ALIGNMENT = 16
    # The slots of operands that are not in memory. A position operand's value is its own offset.
    POSITIONS = 1 << 30
    NUMBERS = POSITIONS + 1
    ELEMENTS_IN_LAUNCH = 1 << 11
    WORTH_STARTING = 1 << 21
    HISTORY_SLOTS = 4096

cdef enum Flag:
    IS_WRITE = 1
    # The entry calls a primitive's kernel. In place of extents it has its groups, bytes moved and
    # flops. In place of axes it has the number of arrays that it only reads. They have no strides.
    IS_CALL = 2
    # An operand may have to be streamed, because it is the user's host memory or is very large.
    MAY_STREAM = 4

BASE_ALIGNMENT, POSITION_SLOT = ALIGNMENT, POSITIONS
WRITE_FLAG, CALL_FLAG, STREAM_FLAG = IS_WRITE, IS_CALL, MAY_STREAM


is_exact = ContextVar("is_exact", default=False)
"""Set by a caller that can use NumPy instead. Narrowing and the fallback then raise Unsupported."""


class Obstacle(Exception):
    """An operation cannot be recorded yet. Call the argument without the lock, and retry."""


cdef class Runtime:
    """The state of one device that its tapes share."""

    cdef public bint is_eager, fp64
    # The tuple is replaced rather than changed, so that any thread may iterate over it.
    cdef public tuple tapes
    # Set while there is only one stream, to save looking up the thread's current one.
    cdef public Tape only_tape
    # Maps the hash of a form to its family of plans.
    cdef public dict plans
    cdef public Interpreter interpreter
    cdef public Tariff tariff
    # A table indexed by the hash of a form: the full hash, and the time spent interpreting that
    # form.
    cdef uint64_t[HISTORY_SLOTS] interpreted_forms
    cdef int64_t[HISTORY_SLOTS] interpreted_times

    def __cinit__(self):
        self.tapes, self.plans = (), {}

    @cython.final
    @cython.nonecheck(False)
    cdef inline Tape tape(self):
        return self.only_tape if self.only_tape is not None else self.current.tape


cdef class Tape:
    """The recorded operations of one stream. `_runtime/tape.py` handles the rare cases."""

    cdef readonly Runtime runtime
    cdef readonly Launcher launcher
    cdef readonly Queue queue
    cdef readonly Arguments arguments
    cdef type run_class
    # The thread that holds the lock, and whether another waits for it.
    cdef unsigned long owner
    cdef bint has_waiter
    cdef object waiter_lock

    cdef readonly int length
    cdef Words form, sizes
    cdef list outlines
    # For each entry: its loop, its call site, where its parts start, and its new storage or None.
    # Past the tape's end, `results` has spare storages for later entries.
    cdef list loops, codes, results
    cdef int[MAX_LENGTH] instructions, form_at, sizes_at, numbers_at
    cdef readonly list inputs
    # How many results the program still holds, and which ones it held at the latest flush.
    cdef int live
    cdef uint8_t[MAX_LENGTH] is_live
    # Whether the interpreter can run it, and by about how many nanoseconds that would outlast
    # recording.
    cdef public bint is_small
    cdef int64_t duration
    cdef int small_in_a_row
    cdef double elements
    cdef Encoder encoder
    cdef bint has_failed, has_call

    cdef Run run
    # The checks for device errors that its slots depend on, or None.
    cdef public object dependencies
    # Set if it uses exposed memory, which others may access as soon as the operation returns.
    cdef public bint must_finish
    cdef public int64_t bytes_created
    cdef dict cut_sites
    cdef uint8_t[256] may_be_cut_site

    def __init__(self, Runtime runtime not None, Launcher launcher not None, type run_class):
        self.runtime, self.launcher, self.queue = runtime, launcher, launcher.queue
        self.run_class, self.waiter_lock, self.cut_sites = run_class, threading.Lock(), {}
        self.form, self.sizes, self.arguments = Words(), Words(), Arguments()
        self.loops, self.codes = [None] * MAX_LENGTH, [None] * MAX_LENGTH
        self.results, self.inputs = [None] * MAX_LENGTH, []
        self.outlines, self.is_small = [None] * (1 << OUTLINE_BITS), True

    # The lock

    @cython.final
    @cython.nonecheck(False)
    cdef inline int acquire(self) except -1:
        if self.owner or self.has_waiter:
            return self.wait_for_lock()
        self.owner = PyThread_get_thread_ident()
        return 0

    cdef int wait_for_lock(self) except -1:
        self._before_waiting(self.owner == <unsigned long>PyThread_get_thread_ident())
        # Threads queue on this lock, or a busy thread could starve one that waits.
        with self.waiter_lock:
            self.has_waiter = True
            try:
                while self.owner:
                    time.sleep(1e-4)
                    PyErr_CheckSignals()
            finally:
                self.has_waiter = False
            self.owner = PyThread_get_thread_ident()
        return 0

    def exclusively(self, function, *arguments):
        """Call a function under the tape's lock, which is not reentrant."""
        self.acquire()
        try:
            return function(*arguments)
        finally:
            self.owner = 0

    # Recording

    def record(self, type kind, Operation operation not None, operands, into=None):
        """Record an operation on arrays and numbers, and return the array that it writes.

        If ``into`` is an array, that is written. Otherwise the result is a new array of class
        ``kind``, and ``into`` is None, the result's layout, or a reduction's ``(axes, keepdims)``.
        """
        if not issubclass(kind, Handle):
            raise TypeError(f"{kind} is no class of arrays")
        given = tuple(operands)
        return self.add(kind, operation, PySequence_Fast_ITEMS(given), len(given), into)

    @cython.final
    @cython.nonecheck(False)
    cdef Handle add(self, type kind, Operation operation, PyObject **operands, int count, into):
        cdef Handle target
        cdef int place
        for place in range(count):
            if is_selection(operands[place]):
                resolved(<Handle>operands[place])
        if is_selection(<PyObject *>into):
            resolved(into)
        while True:
            self.acquire()
            try:
                target = self.add_entry(kind, operation, operands, count, into)
                break
            except Obstacle as obstacle:
                prerequisite = obstacle.args[0]
            finally:
                self.owner = 0
            prerequisite()
        if target.storage.loans is not None:
            layout = None if operation.role == Role.SCATTER else target.layout
            target.storage.loans.refresh(layout, target.offset)
        return target

    @cython.final
    @cython.nonecheck(False)
    cdef inline int64_t *start_entry(self, int count) except NULL:
        if self.run is not None or self.length == MAX_LENGTH:
            raise Obstacle(self.flush)
        if count > MOST_OPERANDS:
            raise ValueError(f"an operation takes at most {MOST_OPERANDS} operands, not {count}")
        return self.form.room(count + 4)

    @cython.final
    @cython.nonecheck(False)
    cdef inline int add_view(
        self, PyObject *array, bint writes, bint is_indexed, int64_t *word, int64_t *offset
    ) except -1:
        """Set an array's word in the form and its offset. Its storage becomes an input if need be.

        ``is_indexed`` means that the operation may use elements of the storage outside the array.
        """
        cdef PyObject *storage = <PyObject *>(<Handle>array).storage
        cdef int slot
        if writes or (<Storage>storage).slot_tape is not self or (<Storage>storage).loans is not None:
            slot = self.slot_for(<Handle>array, writes, is_indexed)
        else:
            slot = (<Storage>storage).slot
        word[0] = <int64_t>slot * 256 + (<Handle>array).layout.code
        offset[0] = (<Handle>array).offset - (self.arguments.bases.data[~slot] if slot < 0 else 0)
        return 0

    @cython.final
    cdef int slot_for(self, Handle array, bint writes, bint is_indexed) except? -1:
        cdef Storage storage = array.storage
        if storage.loans is not None:
            self._admit_lent(storage.loans, None if is_indexed else array.layout, array.offset)
        if writes:
            storage.page, storage.page_start = None, 0
            if storage.selected is not None:
                raise Obstacle(storage.before_write)
        if writes and storage.writer is not self and storage.readers:
            if storage.readers > (Tape.slot_of_input(self, storage) < 0):
                self._make_way(storage)
        return storage.slot if storage.slot_tape is self else self.input_slot(storage, array.offset)

    cpdef int slot_of_input(self, Storage storage) except? 1:
        """Return the slot of an input, or zero if the storage is not one."""
        cdef int place
        if storage.slot_tape is self:
            return min(storage.slot, 0)
        for place in range(len(self.inputs) if storage.readers else 0):
            if item(self.inputs, place) == <PyObject *>storage:
                return ~place
        return 0

    @cython.final
    cdef int input_slot(self, Storage storage, int64_t offset) except 0:
        """Return the slot of an input storage, adding it to the inputs if it is new."""
        cdef int known = Tape.slot_of_input(self, storage), slot = known or ~len(self.inputs)
        cdef bint is_plain = storage.runtime is self.runtime and storage.failure is None
        if storage.exposures or (not known and (storage.checks or not is_plain)):
            self._admit(storage, slot, not known)
        if not known:
            if storage.writer is not None:
                raise Obstacle(storage.writer.flush)
            self.arguments.bases.append(offset & -ALIGNMENT)
            self.inputs.append(storage)
            storage.readers += 1
            if storage.slot_tape is None and not storage.exposures:
                storage.slot_tape, storage.slot = self, slot
        return slot

    @cython.final
    @cython.nonecheck(False)
    cdef inline Handle add_entry(self, type kind, Operation operation, PyObject **operands, int count, into):
        cdef int64_t *form = self.start_entry(count)
        cdef Outline outline = <Outline>outline_for(
            self.outlines, self.runtime, operation, operands, count, into
        )
        cdef bint writes = is_handle(<PyObject *>into)
        cdef int place, rank = outline.rank, parts = 0, flags = IS_WRITE * writes
        cdef int64_t *sizes = self.sizes.stage(outline.sizes)
        cdef int64_t *view = sizes + rank + 1
        cdef int64_t *numbers = self.arguments.numbers.room(2 * count)
        cdef int64_t most = self.launcher.pool.most_that_is_small()
        cdef PyObject *operand
        if writes:
            self.add_view(<PyObject *>into, True, operation.role == Role.SCATTER, form + 2, view)
            # A size of zero stops the planner from swapping the block, which exposed memory must
            # keep.
            sizes[rank] = 0 if (<Handle>into).storage.exposures else (<Handle>into).storage.nbytes
        else:
            form[2] = self.length * 256 + outline.layout.code
        for place in range(count):
            operand = operands[place]
            if is_handle(operand):
                view += rank + 1
                self.add_view(operand, False, operation.role == Role.GATHER, form + 3 + place, view)
                if (<Handle>operand).storage.exposures or (<Handle>operand).storage.nbytes > most:
                    flags |= MAY_STREAM
            else:
                form[3 + place] = <int64_t>NUMBERS * 256 + outline.loop.codes[place]
                parts += pack_number(<object>operand, outline.loop, place, numbers + parts)
        if operation.role == Role.POSITIONAL:
            form[3 + count] = <int64_t>POSITIONS * 256 + INT64
            count += 1
        form[0], form[1] = outline.loop.number << 24 | flags << 16 | count << 8 | rank, outline.axes
        if writes and self.dependencies is not None:
            self._check_write(form[2] >> 8, [form[3 + place] >> 8 for place in range(count)])
        if self.is_small and not outline.is_small and self.length >= SMALL_STRETCH:
            raise Obstacle(self.flush)

        cdef Storage result = None if writes else self.new_result(outline.layout.nbytes)
        cdef Handle target = <Handle>into if writes else new_handle(kind, result, outline.layout, 0)
        self.commit(outline.loop, result, count, outline.sizes.length, parts)
        target.storage.writer = self
        self.elements = self.elements + outline.elements
        self.duration = self.duration + outline.duration
        self.is_small = self.is_small and outline.is_small
        self.small_in_a_row = (self.small_in_a_row + 1) * outline.is_small
        if self.must_finish or self.runtime.is_eager or self.should_cut(writes):
            self.launch_all(True)
        return target

    @cython.final
    @cython.nonecheck(False)
    cdef inline Storage new_result(self, int64_t nbytes):
        cdef PyObject *spare = item(self.results, self.length)
        if spare == <PyObject *>None:
            return new_storage(self.runtime, nbytes)
        (<Storage>spare).nbytes = nbytes
        return <Storage>spare

    @cython.final
    @cython.nonecheck(False)
    cdef inline int commit(self, Loop loop, Storage result, int count, int sizes, int numbers) except -1:
        """Append the entry that has just been written past the end of the tape's arrays."""
        cdef int position = self.length
        set_item(self.codes, position, calling_code(&self.instructions[position]))
        set_item(self.loops, position, loop)
        set_item(self.results, position, result)
        self.form_at[position] = self.form.advance(count + 3)
        self.sizes_at[position] = self.sizes.advance(sizes)
        self.numbers_at[position] = self.arguments.numbers.advance(numbers)
        self.length = position + 1
        if result is not None:
            result.slot_tape, result.slot = self, position
            self.live = self.live + 1
        return 0

    def call(self, Loop loop not None, arrays, int reads, numbers, groups, nbytes, flops):
        """Record a kernel that reads the first ``reads`` of these arrays, and writes the others."""
        cdef Handle array
        for array in arrays:
            resolved(array)
        while True:
            self.acquire()
            try:
                self.add_call(loop, tuple(arrays), reads, tuple(numbers), groups, nbytes, flops)
                break
            except Obstacle as obstacle:
                prerequisite = obstacle.args[0]
            finally:
                self.owner = 0
            prerequisite()
        for array in arrays[reads:]:
            if array.storage.loans is not None:
                array.storage.loans.refresh()

    cdef int add_call(
        self, Loop loop, tuple arrays, int reads, tuple numbers, groups, nbytes, flops
    ) except -1:
        cdef int place, count = len(arrays) + len(numbers)
        cdef int64_t *form = self.start_entry(count)
        cdef int64_t *sizes = self.sizes.room(count + 4)
        cdef int64_t *words = self.arguments.numbers.room(count)
        cdef Handle array
        cdef bint is_alone = self.runtime.tariff is not None
        cdef int64_t size = max([array.layout.size for array in arrays])
        # Among small work, a call gets a tape to itself, so that the rest can still be interpreted.
        is_alone = is_alone and self.is_small and size <= self.runtime.tariff.most_elements
        if is_alone and self.elements:
            raise Obstacle(self.flush)
        sizes[0], sizes[1], sizes[2], sizes[3] = groups, nbytes, flops, 0
        for place, array in enumerate(arrays):
            self.add_view(<PyObject *>array, place >= reads, True, form + 2 + place, sizes + 4 + place)
        for place, number in enumerate(numbers):
            form[2 + len(arrays) + place], words[place] = <int64_t>NUMBERS * 256 + INT64, number
        form[0], form[1] = loop.number << 24 | IS_CALL << 16 | (count - 1) << 8 | 3, reads
        self.commit(loop, None, count - 1, 4 + len(arrays), len(numbers))
        for array in arrays[reads:]:
            array.storage.writer = self
        self.is_small, self.has_call, self.small_in_a_row = False, True, 0
        self.elements += size
        # Nothing fuses across a call, so start large work now rather than leave the device idle.
        is_alone |= self.elements >= WORTH_STARTING
        if is_alone or self.must_finish or self.runtime.is_eager or self.should_cut(True):
            self.launch_all(True)
        return 0

    @cython.final
    @cython.nonecheck(False)
    cdef inline bint should_cut(self, bint is_write) except -1:
        if self.is_small and self.live + len(self.inputs) > MOST_SMALL_STORAGES:
            return True
        if not self.is_small and self.small_in_a_row >= SMALL_STRETCH:
            return True
        cdef bint is_brief = self.is_small and self.duration < SLOW_ENTRY * self.length
        cdef bint is_scalar = self.duration <= 0 and self.elements <= self.length
        cdef int length = self.length - is_brief * (LONGER_IF_SCALAR if is_scalar else LONGER_IF_SMALL)
        if length < CUT_AT_KNOWN_SITE:
            return False
        cdef int instruction = self.instructions[self.length - 1]
        cdef bint is_long = length >= (CUT_AT_WRITE if is_write else CUT_ANYWHERE)
        if not (is_long or self.may_be_cut_site[instruction >> 1 & 255]):
            return False
        code = self.codes[self.length - 1]
        # Hashing a code object is slow, so use its id. The dict keeps it alive, so the id stays
        # unique.
        key = (id(code), instruction)
        if is_long and key not in self.cut_sites:
            if len(self.cut_sites) >= MOST_CUT_SITES:
                self.cut_sites.clear()
                memset(self.may_be_cut_site, 0, sizeof(self.may_be_cut_site))
            self.cut_sites[key], self.may_be_cut_site[instruction >> 1 & 255] = code, True
        return key in self.cut_sites

    # Queries for Python code that holds the lock

    cpdef tuple site(self, int position):
        return self.codes[position], self.instructions[position % MAX_LENGTH]

    @property
    def is_stalled(self):
        """Whether a flush has begun and not ended."""
        return self.run is not None

    def storage(self, int slot):
        return self.results[slot] if slot >= 0 else self.inputs[~slot]

    def live_slots(self):
        """Return the slots of the results that the program holds, as of any current flush."""
        if self.run is None and not self.form.length > self.form_end():
            self.note_liveness()
        return [slot for slot in range(self.length) if self.is_live[slot]]

    # Flushing

    cpdef flush(self):
        """Launch everything recorded. If this raises, the next flush resumes where it stopped."""
        self.acquire()
        try:
            self.launch_all(True)
        finally:
            self.owner = 0

    cdef inline Py_ssize_t form_end(self) noexcept:
        if not self.length:
            return 0
        cdef int last = self.form_at[self.length - 1]
        return last + (self.form.data[last] >> 8 & 255) + 3

    @cython.final
    @cython.nonecheck(False)
    cdef int note_liveness(self) except -1:
        cdef PyObject *result
        cdef int position
        for position in range(self.length):
            result = item(self.results, position)
            self.is_live[position] = result != <PyObject *>None and (
                (<Storage>result).holders > 0 or (<Storage>result).exposures > 0
            )
        return 0

    cdef int launch_all(self, bint submits) except -1:
        cdef bint must_finish = self.must_finish or self.runtime.is_eager
        cdef Queue queue = self.queue
        cdef double work = self.elements + self.length * ELEMENTS_IN_LAUNCH
        cdef bint is_sharing = queue.shares_events and work < BRIEF_WORK and not (must_finish or all_watchers)
        # A read cannot find this out later, while the last event is open.
        if is_sharing and self.length and not self.has_call and queue.backlog >= BRIEF_WORK:
            if queue.is_drained():
                queue.backlog = 0
        cdef double backlog = queue.backlog + work
        queue.may_be_slow, queue.is_sharing = self.has_call, is_sharing
        try:
            if self.run is None and self.length:
                self.note_liveness()
                try:
                    self.start()
                finally:
                    self.form.length = self.form_end()
            if self.run is not None:
                self.run.finish()
        finally:
            queue.is_sharing = False
        self.clear()
        if not queue.may_be_slow:
            queue.backlog = backlog
        if must_finish:
            queue.finish()
        elif submits:
            Queue.flush(queue)
        return 0

    @cython.final
    @cython.nonecheck(False)
    cdef int start(self) except -1:
        """Run the tape in the interpreter, or else find or make its plan and begin a run."""
        cdef Runtime runtime = self.runtime
        cdef int position, words = self.length // 64 + 1
        # The form ends with a bit for each result that is live.
        cdef uint64_t *bits = <uint64_t *>self.form.room(words)
        memset(bits, 0, words * sizeof(uint64_t))
        for position in range(self.length):
            bits[position >> 6] |= <uint64_t>self.is_live[position] << (position & 63)
        self.form.length += words
        if self.dependencies is not None:
            self._pass_on_checks()
        self.arguments.latest_snapshot = None
        cdef uint64_t digest = hash_of(self.form.data, self.form.length)
        cdef Family family = runtime.plans.get(digest)
        cdef Plan plan = None
        if family is not None and (
            len(family.form) != self.form.length * <Py_ssize_t>sizeof(int64_t)
            or memcmp(PyBytes_AS_STRING(family.form), self.form.data, len(family.form))
        ):
            family = None
        if family is not None:
            plan = family.find(self.sizes, self.arguments.registers)
        if self.is_small and self.prefers_interpreter(plan, digest) and self.interpret(digest):
            return 0
        if plan is None:
            plan = self._plan()
            if family is None:
                family = runtime.plans[digest] = Family.__new__(Family)
                family.form, family.plans, family.hints = self.form.as_bytes(), [], {}
            self.take_plan(plan)
            family.put_first(plan, None)
            if self.is_small and self.prefers_interpreter(plan, digest) and self.interpret(digest):
                return 0
        cdef Run run = self.run_class()
        run.begin(self, plan)
        run.has_failed = self.has_failed
        self.run = run
        return 0

    cdef take_plan(self, Plan plan):
        """Compute the arguments of a plan that was just made from this tape."""
        self.arguments.latest_snapshot = None
        if not plan.trace.evaluate(self.sizes, self.arguments.registers):
            raise RuntimeError("a plan's guards do not hold for the tape that it was made from")

    cdef bint prefers_interpreter(self, Plan plan, uint64_t digest) except -1:
        """Whether to interpret the tape rather than run a plan.

        A form is planned once the time spent interpreting it would have paid for planning and
        compiling. After that, the cheaper of the two is used.
        """
        cdef Runtime runtime = self.runtime
        cdef int slot = digest % HISTORY_SLOTS
        cdef int64_t duration = self.duration + runtime.tariff.launch
        if plan is not None or duration <= 0:
            return plan is None or plan.overhead >= duration
        if runtime.interpreted_forms[slot] != digest:
            runtime.interpreted_forms[slot], runtime.interpreted_times[slot] = digest, 0
        runtime.interpreted_times[slot] += duration
        if runtime.interpreted_times[slot] <= runtime.tariff.build + self.length * runtime.tariff.planning:
            return True
        runtime.interpreted_times[slot] = 0
        return False

    cdef bint interpret(self, uint64_t digest) except -1:
        """Interpret the tape. Return False, with nothing launched, if it needs a plan."""
        cdef list receipts = []
        if self.encoder is None:
            self.encoder = Encoder()
        try:
            self.is_small = self.encoder.run(self, digest, receipts)
        except Exception as error:
            # Leave a shortage of memory to a plan, which can work in tiles and fail step by step.
            self.is_small = False
            if receipts or not isinstance(error, MemoryError):
                self.has_failed = self._blame(error)
                raise
        finally:
            if receipts:
                self.clear()
        return self.is_small

    cdef inline int give_block(self, Storage storage, int64_t nbytes, int position) except -1:
        if nbytes:
            storage.block = self.launcher.pool.device_block(nbytes, Tape.site(self, position), self.queue)
        return 0

    @cython.final
    @cython.nonecheck(False)
    cdef int clear(self) except -1:
        cdef Storage storage
        cdef PyObject *result
        cdef int position, length = self.length
        for position in range(length):
            result = item(self.results, position)
            if result != <PyObject *>None:
                (<Storage>result).slot_tape = None
                (<Storage>result).writer = None
        for storage in self.inputs:
            storage.readers -= 1
            if storage.slot_tape is self:
                storage.slot_tape = None
            if storage.writer is self:
                storage.writer = None
        self.length = self.live = self.small_in_a_row = self.duration = self.bytes_created = 0
        self.form.length = self.sizes.length = self.arguments.bases.length = 0
        self.arguments.numbers.length, self.elements = 1, 0
        self.is_small, self.must_finish, self.has_failed, self.has_call = True, False, False, False
        # Dropping these may run finalizers, so do it only once the tape is consistent again.
        inputs, run, dependencies = self.inputs, self.run, self.dependencies
        self.inputs, self.run, self.dependencies = [], None, None
        del inputs, run, dependencies
        for position in range(length):
            result = item(self.results, position)
            if result != <PyObject *>None and not is_like_new(result):
                set_item(self.results, position, None)
        return 0
