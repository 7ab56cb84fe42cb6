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
    MAX_LENGTH = CUT_ANYWHERE + LONGER_IF_SMALL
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
    # With a cache line for each, this many elements no longer fit in the L1 cache.
    MANY_LINES = 512
    LINE_BYTES = 64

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
    # For each entry: its loop, its call site, where its parts start, and its new storage or None.
    cdef list loops, codes, results
    cdef int[MAX_LENGTH] instructions, form_at, sizes_at, numbers_at
    # Maps each input storage to its slot.
    cdef readonly dict inputs
    cdef list input_list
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
        self.results, self.inputs, self.input_list = [], {}, []
        self.is_small = True

    # The lock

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

    cdef Handle add(self, type kind, Operation operation, PyObject **operands, int count, into):
        cdef Handle target
        cdef int place
        for place in range(count):
            if is_selection(<object>operands[place]):
                resolved(<Handle>operands[place])
        if is_selection(into):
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

    cdef inline int64_t *start_entry(self, int count) except NULL:
        if self.run is not None or self.length == MAX_LENGTH:
            raise Obstacle(self.flush)
        if count > MOST_OPERANDS:
            raise ValueError(f"an operation takes at most {MOST_OPERANDS} operands, not {count}")
        return self.form.room(count + 4)

    cdef int add_view(
        self, Handle array, bint writes, bint is_indexed, int64_t *word, int64_t *offset
    ) except -1:
        """Set an array's word in the form and its offset. Its storage becomes an input if need be.

        ``is_indexed`` means that the operation may use elements of the storage outside the array.
        """
        cdef Storage storage = array.storage
        if storage.loans is not None:
            self._admit_lent(storage.loans, None if is_indexed else array.layout, array.offset)
        if writes:
            storage.page, storage.page_start = None, 0
            if storage.selected is not None:
                raise Obstacle(storage.before_write)
        cdef int slot = storage.slot
        if writes and storage.writer is not self and storage.readers > (storage in self.inputs):
            self._make_way(storage)
        if storage.slot_tape is not self:
            slot = self.input_slot(storage, array.offset)
        word[0] = <int64_t>slot * 256 + array.layout.code
        offset[0] = array.offset - (self.arguments.bases.data[~slot] if slot < 0 else 0)
        return 0

    cdef int input_slot(self, Storage storage, int64_t offset) except 0:
        """Return the slot of an input storage, adding it to the inputs if it is new."""
        known = self.inputs.get(storage)
        cdef int slot = ~len(self.input_list) if known is None else known
        cdef bint is_plain = storage.runtime is self.runtime and storage.failure is None
        if storage.exposures or (known is None and (storage.checks or not is_plain)):
            self._admit(storage, slot, known is None)
        if known is None:
            if storage.writer is not None:
                raise Obstacle(storage.writer.flush)
            self.arguments.bases.append(offset & -ALIGNMENT)
            self.input_list.append(storage)
            self.inputs[storage] = slot
            storage.readers += 1
            if storage.slot_tape is None and not storage.exposures:
                storage.slot_tape, storage.slot = self, slot
        return slot

    cdef Loop loop_for(self, Operation operation, PyObject **operands, int count, int out, bint writes):
        cdef uint64_t key = (out + 1) << 2 | writes << 1 | self.runtime.fp64
        cdef uint8_t[MOST_OPERANDS] codes
        cdef int place, code
        if not self.runtime.fp64 and is_exact.get():
            # An exact caller must not find a loop that was narrowed for another caller.
            key |= <uint64_t>1 << 63
        for place in range(count):
            operand = <object>operands[place]
            code = (<Handle>operand).layout.code if isinstance(operand, Handle) else number_code(operand)
            if code < 0:
                raise TypeError(f"an operand must be an array or a number, not {type(operand)}")
            codes[place] = code
            if place < KEYED_OPERANDS:
                key |= <uint64_t>(code + 1) << (6 * place + 6)
        if key == operation.latest_key and operation.latest_loop is not None:
            return operation.latest_loop
        if key == operation.earlier_key and operation.earlier_loop is not None:
            return operation.earlier_loop
        full_key = key if count <= KEYED_OPERANDS else (key, codes[:count])
        loop = operation.loops.get(full_key)
        if loop is None:
            types = [DTYPES[x] if x < CODES else NUMBER_TYPES[x - CODES] for x in codes[:count]]
            loop = self.runtime._loop(operation, types, DTYPES[out] if out >= 0 else None, writes)
            loop = operation.loops.setdefault(full_key, <Loop?>loop)
        if count < KEYED_OPERANDS:
            operation.earlier_key, operation.earlier_loop = operation.latest_key, operation.latest_loop
            operation.latest_key, operation.latest_loop = key, loop
        return loop

    cdef Handle add_entry(self, type kind, Operation operation, PyObject **operands, int count, into):
        cdef int64_t *form = self.start_entry(count)
        cdef Handle target = into if isinstance(into, Handle) else None, array
        cdef Layout layout = target.layout if target is not None else None, shared = None
        cdef int64_t[MAX_RANK] shape
        cdef int64_t *strides[MOST_OPERANDS]
        cdef int place, arrays = 0, parts = 0, flags = 0 if target is None else IS_WRITE
        cdef uint64_t axes = 0
        if type(into) is Layout:
            layout = into
        cdef Loop loop = self.loop_for(
            operation, operands, count, -1 if layout is None else layout.code, flags
        )
        cdef int rank = shape_of(operands, count, shape)
        if target is not None:
            check_output(operation, rank, shape, layout)
        if layout is not None:
            rank = layout.rank
            memcpy(shape, layout.extents, rank * sizeof(int64_t))

        cdef int64_t *sizes = self.sizes.room((count + 3) * (rank + 1))
        cdef int64_t *out = sizes + rank + 1
        cdef int64_t *view = out + rank + 1
        cdef int64_t *numbers = self.arguments.numbers.room(2 * count)
        memcpy(sizes, shape, rank * sizeof(int64_t))
        if target is not None:
            self.add_view(target, True, operation.role == Role.SCATTER, form + 2, out)
            # A size of zero stops the planner from swapping the block, which exposed memory must
            # keep.
            sizes[rank] = 0 if target.storage.exposures else target.storage.nbytes
        for place in range(count):
            if isinstance(<object>operands[place], Handle):
                array = <Handle>operands[place]
                broadcast_steps(array.layout, rank, shape, view + 1)
                self.add_view(array, False, operation.role == Role.GATHER, form + 3 + place, view)
                if array.storage.exposures or (
                    array.storage.nbytes > self.launcher.pool.most_that_is_small()
                ):
                    flags |= MAY_STREAM
                strides[arrays] = view + 1
                shared = array.layout if not arrays or shared is array.layout else None
                arrays, view = arrays + 1, view + rank + 1
            else:
                form[3 + place] = <int64_t>NUMBERS * 256 + loop.codes[place]
                parts += pack_number(<object>operands[place], loop, place, numbers + parts)

        if into is not None or operation.role != Role.MAP:
            shared = None
        elif shared is not None and shared.is_kept_by_maps and shared.code == loop.out:
            layout = shared
        if layout is not None:
            broadcast_steps(layout, rank, shape, out + 1)
        else:
            for axis in () if into is None else into[0]:
                axes |= 1ULL << (<int>axis & 63)
            # NumPy's products and positions are in C order, whatever their operands are in.
            if axes and (arrays > 1 or operation.role == Role.POSITIONAL):
                arrays = 0
            layout = result_layout(
                rank, shape, strides, arrays, axes, into is None or into[1], loop.out,
                operation.role != Role.WHERE, out + 1,
            )
            layout.is_kept_by_maps |= layout is shared
        if operation.role == Role.POSITIONAL:
            form[3 + count] = <int64_t>POSITIONS * 256 + INT64
            count_positions(rank, shape, axes if axes else ~0ULL, view)
            count, view = count + 1, view + rank + 1
        form[0], form[1] = loop.number << 24 | flags << 16 | count << 8 | rank, axes
        if target is None:
            form[2], sizes[rank], out[0] = self.length * 256 + layout.code, layout.nbytes, 0
        elif self.dependencies is not None:
            self._check_write(form[2] >> 8, [form[3 + place] >> 8 for place in range(count)])

        cdef double size = operation.role != Role.EMPTY
        for place in range(rank):
            size *= shape[place]
        cdef Tariff tariff = self.runtime.tariff
        cdef bint is_small = tariff is not None and loop.is_interpreted and size <= tariff.most_elements
        if self.is_small and not is_small and self.length >= SMALL_STRETCH:
            raise Obstacle(self.flush)
        cdef Storage result = None
        if target is None:
            result = new_storage(self.runtime, layout.nbytes)
            target = new_handle(kind, result, layout, 0)
        self.commit(loop, result, count, view - sizes, parts)
        target.storage.writer = self
        self.elements += size
        self.is_small &= is_small
        self.small_in_a_row = (self.small_in_a_row + 1) * is_small
        if is_small and size:
            self.duration += tariff.of(size, loop.weight, axes != 0)
            if size >= MANY_LINES:
                for place in range(arrays + 1):
                    view = strides[place] if place < arrays else out + 1
                    self.duration += <int64_t>(tariff.scattered * size) * is_scattered(rank, view)
        if self.must_finish or self.runtime.is_eager or self.should_cut(result is None):
            self.launch_all(True)
        return target

    cdef int commit(self, Loop loop, Storage result, int count, int sizes, int numbers) except -1:
        """Append the entry that has just been written past the end of the tape's arrays."""
        cdef int position = self.length
        self.codes[position] = calling_code(&self.instructions[position])
        self.loops[position] = loop
        self.results.append(result)
        self.form_at[position], self.sizes_at[position] = self.form.length, self.sizes.length
        self.numbers_at[position] = self.arguments.numbers.length
        self.form.length += count + 3
        self.sizes.length += sizes
        self.arguments.numbers.length += numbers
        self.length += 1
        if result is not None:
            result.slot_tape, result.slot = self, position
            self.live += 1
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
            self.add_view(array, place >= reads, True, form + 2 + place, sizes + 4 + place)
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

    cdef inline bint should_cut(self, bint is_write) except -1:
        if self.is_small and self.live + len(self.input_list) > MOST_SMALL_STORAGES:
            return True
        if not self.is_small and self.small_in_a_row >= SMALL_STRETCH:
            return True
        cdef bint is_brief = self.is_small and self.duration < SLOW_ENTRY * self.length
        cdef int length = self.length - LONGER_IF_SMALL * is_brief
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
        return self.results[slot] if slot >= 0 else self.input_list[~slot]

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

    cdef int note_liveness(self) except -1:
        cdef Storage storage
        cdef int position
        for position in range(self.length):
            storage = <Storage>self.results[position]
            self.is_live[position] = storage is not None and (storage.holders or storage.exposures)
        return 0

    cdef int launch_all(self, bint submits) except -1:
        cdef bint must_finish = self.must_finish or self.runtime.is_eager
        cdef double backlog = self.queue.backlog + self.elements + self.length * ELEMENTS_IN_LAUNCH
        self.queue.may_be_slow = self.has_call
        if self.run is None and self.length:
            self.note_liveness()
            try:
                self.start()
            finally:
                self.form.length = self.form_end()
        if self.run is not None:
            self.run.finish()
        self.clear()
        if not self.queue.may_be_slow:
            self.queue.backlog = backlog
        if must_finish:
            self.queue.finish()
        elif submits:
            self.queue.flush()
        return 0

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
            storage.block = self.launcher.pool.device_block(nbytes, self.site(position), self.queue)
        return 0

    cdef int clear(self) except -1:
        cdef Storage storage
        for storage in self.results:
            if storage is not None:
                storage.slot_tape = storage.writer = None
        for storage in self.input_list:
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
        dropped = self.results, self.inputs, self.input_list, self.run, self.dependencies
        self.results, self.inputs, self.input_list = [], {}, []
        self.run = self.dependencies = None
        del dropped
        return 0


cdef inline bint is_scattered(int rank, int64_t *strides) noexcept:
    """Whether each element of a view is in a different cache line."""
    cdef int axis
    cdef bint moves = False
    for axis in range(rank):
        if 0 < llabs(strides[axis]) < LINE_BYTES:
            return False
        moves |= strides[axis] != 0
    return moves
