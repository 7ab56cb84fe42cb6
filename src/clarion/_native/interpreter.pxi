# Encoding a tape of small work as instructions for the interpreter's kernel.
#
# `_compiler/interpreter.cl` describes the instructions. All are elementwise: a cast of an operand
# is an instruction of its own, and a reduction is a series of them that merge halves. A case is the
# number that selects an instruction's operation and dtypes.

cdef enum:
    BUFFERS = 32
    # One buffer holds the instructions and the temporaries, and an entry adds at most four
    # storages.
    MOST_SMALL_STORAGES = BUFFERS - 6
    # A table of up to this many words is passed as a kernel argument. A longer one is uploaded.
    INLINE_WORDS = 88
    ENCODED_RANK = 4
    SMALL_RANK = 8
    # Each stream keeps a buffer of this size for the table and the temporaries. If they need more,
    # it comes from the pool.
    OWN_SCRATCH_BYTES = 1 << 17
    # Nanoseconds to record an entry. The device works meanwhile, so this much of its time is free.
    RECORDING_TIME = 250
    SCRATCH_CLASSES = 32
    SMALLEST_SCRATCH = 6
    # The case that copies its operand. It has this number in every interpreter.
    MOVE = 0

cdef enum Source:
    # Where an operand comes from. For memory, the value is log2 of the element's size, plus SIGNED
    # for a signed integer of less than 64 bits.
    SIGNED = 5
    IMMEDIATE = 8
    COUNTER = 9

INTERPRETER_BUFFERS, INTERPRETER_INLINE_WORDS = BUFFERS, INLINE_WORDS

cdef struct Access:
    int source, size, buffer
    int64_t offset
    int64_t[SMALL_RANK] strides
    int64_t[2] number

cdef struct Location:
    # Where a slot's data is. A temporary is in buffer 0, and has 2 ** size_class bytes there.
    int buffer, size_class
    int64_t offset
    int last_use, next_write
    # The next slot that has the same last use, or -1.
    int next_to_free
    bint is_forwarded


@cython.final
cdef class Tariff:
    """The cost model that chooses between the interpreter and a plan.

    Times are estimates in nanoseconds, so that the choice never depends on a clock.
    """

    cdef readonly int64_t most_elements, launch, instruction, build, planning
    # The time for each element, and the extra for an operand whose elements lie far apart.
    cdef readonly double element, scattered
    cdef bint prefers_long_lines

    def __init__(
        self, *, most_elements, launch, instruction, element, scattered, build, planning,
        prefers_long_lines,
    ):
        self.launch, self.scattered = launch, scattered
        self.most_elements, self.instruction, self.element = most_elements, instruction, element
        self.build, self.planning, self.prefers_long_lines = build, planning, prefers_long_lines

    @cython.nonecheck(False)
    cdef inline int64_t of(self, double size, int weight, bint reduces) noexcept:
        return self.instruction * (1 + 5 * reduces) - RECORDING_TIME + <int64_t>(
            self.element * size * (weight + 2 * reduces)
        )


@cython.final
cdef class Interpreter:
    """A compiled interpreter. ``numbers`` maps each case to the kernel's own number, or to -1."""

    cdef readonly CompiledKernel kernel
    cdef readonly object source
    cdef readonly int group_size
    cdef Words numbers

    def __init__(self, CompiledKernel kernel, source, group_size, numbers):
        self.kernel, self.source, self.group_size, self.numbers = kernel, source, group_size, Words()
        for number in numbers:
            self.numbers.append(number)


class _CannotEncode(Exception):
    """An entry has more axes, or longer strides, than an instruction can hold."""


@cython.final
cdef class Encoder:
    """Turns one stream's small tapes into instruction tables, and launches them."""

    cdef Tape tape
    cdef Words table
    # The index in the table at which each instruction starts.
    cdef Words starts
    # Indexed by slot through a pointer to its middle, since inputs have negative slots.
    cdef Location[BUFFERS + MAX_LENGTH] all_locations
    cdef Location *locations
    cdef uint8_t[MAX_LENGTH] is_needed
    # For each position, the first slot that is last used there, or -1.
    cdef int[MAX_LENGTH] first_to_free
    cdef int64_t scratch_bytes
    # For each size class, the free offsets in the scratch buffer.
    cdef list free
    # The offset and size class of each temporary of the current entry.
    cdef Words temporaries
    cdef list reads, writes
    cdef Interpreter interpreter
    cdef Launch launch
    cdef Buffer scratch

    def __init__(self):
        self.table, self.starts, self.temporaries = Words(), Words(), Words()
        self.locations, self.free = &self.all_locations[BUFFERS], [Words() for _ in range(SCRATCH_CLASSES)]

    cdef bint run(self, Tape tape, uint64_t digest, list receipts) except -1:
        """Encode and launch a tape. Return False, with nothing launched, if it is unsuitable."""
        cdef int position
        self.tape, self.reads, self.writes = tape, [], []
        try:
            if len(tape.inputs) >= BUFFERS or not self.find_needed() or not self.find_buffers():
                return False
            self.table.length = self.starts.length = self.scratch_bytes = 0
            for free in self.free:
                (<Words>free).length = 0
            for position in range(tape.length):
                if self.is_needed[position]:
                    self.encode(position)
            return not self.starts.length or self.submit(digest, receipts)
        except _CannotEncode:
            return False
        finally:
            self.tape = self.reads = self.writes = None

    @cython.nonecheck(False)
    cdef bint find_needed(self) except -1:
        """Walk the tape backwards to find the entries that are needed, and each slot's last use."""
        cdef Tape tape = self.tape
        cdef int position, slot, place, rank, source, last
        cdef int64_t size
        cdef int64_t *form
        cdef Location *out
        for slot in range(-len(tape.inputs), tape.length):
            self.locations[slot] = Location(0, 0, 0, -1, MAX_LENGTH, -1, False)
        for position in reversed(range(tape.length)):
            form = tape.form.data + tape.form_at[position]
            slot, rank, size = form[2] >> 8, form[0] & 255, 1
            if rank > SMALL_RANK:
                return False
            for place in range(rank):
                size *= tape.sizes.data[tape.sizes_at[position] + place]
            out, last = &self.locations[slot], position
            self.first_to_free[position] = -1
            self.is_needed[position] = size and (slot < 0 or tape.is_live[slot] or out.last_use >= 0)
            if not self.is_needed[position]:
                continue
            if slot != position:
                out.last_use, out.next_write = max(out.last_use, position), position
            elif size == 1 and not tape.is_live[slot] and out.next_write == MAX_LENGTH:
                # Skip the copy of one element, such as `a[i]`, if its source is not written before
                # the copy's last use.
                source = form[3] >> 8 if form[0] >> 8 & 255 else NUMBERS
                out.is_forwarded = (
                    role_of(<object>item(tape.loops, position)) == Role.CAST and source < POSITIONS
                    and form[2] & 255 == form[3] & 255
                    and self.locations[source].next_write >= out.last_use
                )
                last = out.last_use if out.is_forwarded else position
            for place in range(form[0] >> 8 & 255):
                source = form[3 + place] >> 8
                if source < POSITIONS:
                    self.locations[source].last_use = max(self.locations[source].last_use, last)
        return True

    cdef bint find_buffers(self) except -1:
        """Give a buffer number to each storage that outlives the tape.

        Those that are only read get negative numbers, and those that are written get positive ones.
        Buffer 0 is the scratch buffer. Return False if there are too many, or if one has failed.
        """
        cdef Tape tape = self.tape
        cdef int slot
        cdef Storage storage
        cdef Location *location
        for slot in range(-len(tape.inputs), tape.length):
            location = &self.locations[slot]
            if location.last_use < 0 if slot < 0 else not (tape.is_live[slot] and self.is_needed[slot]):
                continue
            storage = tape.results[slot] if slot >= 0 else tape.inputs[~slot]
            if storage.failure is not None:
                return False
            if slot < 0:
                location.offset = tape.arguments.bases.data[~slot]
            elif storage.block is None:
                tape.give_block(storage, storage.nbytes, slot)
            if slot < 0 and location.next_write == MAX_LENGTH:
                self.reads.append(storage.block.allocation)
                location.buffer = -len(self.reads)
            else:
                self.writes.append(storage.block.allocation)
                location.buffer = len(self.writes)
        return len(self.reads) + len(self.writes) < BUFFERS

    @cython.nonecheck(False)
    cdef int64_t take_scratch(self, int64_t nbytes, int *size_class) except -1:
        size_class[0] = SMALLEST_SCRATCH
        while 1LL << size_class[0] < nbytes:
            size_class[0] += 1
        if size_class[0] >= SCRATCH_CLASSES:
            raise _CannotEncode
        cdef Words free = <Words>item(self.free, size_class[0])
        if free.length:
            return free.data[free.advance(-1) - 1]
        self.scratch_bytes += 1LL << size_class[0]
        return self.scratch_bytes - (1LL << size_class[0])

    @cython.nonecheck(False)
    cdef int temporary(
        self, Access *access, int source, int rank, int64_t *shape, uint64_t slowest
    ) except -1:
        """Allocate a temporary in C order, but with the axes in the mask ``slowest`` first."""
        cdef int axis, size_class, is_slow
        access.source, access.size, access.buffer = source, 1 << source % SIGNED, 0
        cdef int64_t step = access.size
        for is_slow in range(2):
            for axis in reversed(range(rank)):
                if <int>(slowest >> axis & 1) == is_slow:
                    access.strides[axis] = step if shape[axis] > 1 else 0
                    step *= shape[axis]
        access.offset = self.take_scratch(step, &size_class)
        self.temporaries.append(access.offset)
        return self.temporaries.append(size_class)

    @cython.nonecheck(False)
    cdef int encode(self, int position) except -1:
        cdef Tape tape = self.tape
        cdef Loop loop = <Loop>item(tape.loops, position)
        cdef Role role = role_of(loop)
        cdef int64_t *form = tape.form.data + tape.form_at[position]
        cdef int64_t *shape = tape.sizes.data + tape.sizes_at[position]
        cdef int rank = form[0] & 255, count = form[0] >> 8 & 255, slot = form[2] >> 8, place
        cdef int64_t *view = shape + rank + 1
        cdef int64_t *number = tape.arguments.numbers.data + tape.numbers_at[position]
        cdef Location *location = &self.locations[slot]
        cdef Access[4] accesses
        if location.is_forwarded and slot == position:
            location.buffer = self.locations[form[3] >> 8].buffer
            location.offset = self.locations[form[3] >> 8].offset + view[rank + 1]
            return 0
        if slot == position and not location.buffer:
            location.offset = self.take_scratch(shape[rank], &location.size_class)
            location.next_to_free = self.first_to_free[location.last_use]
            self.first_to_free[location.last_use] = slot
        for place in range(count + 1):
            if form[2 + place] >> 8 == NUMBERS:
                number += immediate(&accesses[place], form[2 + place] & 255, number)
            else:
                self.locate(&accesses[place], form[2 + place], view, rank)
                view += rank + 1
        self.temporaries.length = 0
        for place in range(count):
            if loop.casts[place] != NO_CASE:
                self.convert(loop.casts[place], loop.codes[place], rank, shape, &accesses[place + 1])
        if form[1]:
            self.reduce(loop, rank, shape, form[1], accesses, count)
        elif role != Role.EMPTY:
            self.map(loop, role, rank, shape, accesses, count)
        for place in range(0, self.temporaries.length, 2):
            (<Words>item(self.free, self.temporaries.data[place + 1])).append(self.temporaries.data[place])
        slot = self.first_to_free[position]
        while slot >= 0:
            (<Words>item(self.free, self.locations[slot].size_class)).append(self.locations[slot].offset)
            slot = self.locations[slot].next_to_free
        return 0

    @cython.nonecheck(False)
    cdef inline void locate(self, Access *access, int64_t word, int64_t *view, int rank) noexcept:
        cdef int axis, slot = word >> 8, code = word & 255
        access.source, access.size = source_of(code), ITEMSIZES[code]
        if slot == POSITIONS:
            access.source, access.buffer, access.offset = COUNTER, 0, view[0]
        else:
            access.buffer, access.offset = self.locations[slot].buffer, self.locations[slot].offset + view[0]
        for axis in range(rank):
            access.strides[axis] = view[axis + 1]

    cdef int convert(self, int case, int code, int rank, int64_t *shape, Access *operand) except -1:
        """Apply a case to each element of an operand, and replace the operand with the result."""
        cdef Access[2] accesses
        cdef int64_t[SMALL_RANK] own
        cdef int axis
        for axis in range(rank):
            own[axis] = shape[axis] if operand.strides[axis] else 1
        accesses[1] = operand[0]
        self.temporary(&accesses[0], source_of(code), rank, own, 0)
        operand[0] = accesses[0]
        return self.emit(case, Role.MAP, rank, own, accesses, 1)

    @cython.nonecheck(False)
    cdef int map(
        self, Loop loop, Role role, int rank, int64_t *shape, Access *accesses, int count
    ) except -1:
        cdef Access[2] last
        cdef int place, code = loop.codes[count]
        cdef bint overlaps = False
        for place in range(1, count + 1):
            if role == Role.SCATTER:
                if accesses[place].source < IMMEDIATE and accesses[place].buffer == accesses[0].buffer:
                    self.convert(MOVE, loop.codes[place - 1], rank, shape, &accesses[place])
            else:
                overlaps |= is_hazard(&accesses[0], &accesses[place], rank, shape)
        if loop.finish == NO_CASE and not (overlaps and role != Role.GATHER):
            return self.emit(loop.compute, role, rank, shape, accesses, count)
        # Write to a temporary first: the result needs a cast, or the destination overlaps an
        # operand.
        last[0] = accesses[0]
        code = loop.out if loop.finish == NO_CASE else code
        self.temporary(&accesses[0], source_of(code), rank, shape, 0)
        last[1] = accesses[0]
        self.emit(loop.compute, role, rank, shape, accesses, count)
        return self.emit(max(loop.finish, <int>MOVE), Role.MAP, rank, shape, last, 1)

    cdef int reduce(
        self, Loop loop, int rank, int64_t *shape, uint64_t axes, Access *accesses, int count
    ) except -1:
        cdef Access[3] halves
        cdef Access[2] last
        cdef int64_t[SMALL_RANK] kept
        cdef int64_t rows = 1, length = 1, merged
        cdef int axis, source = 0
        for axis in range(rank):
            kept[axis] = 1 if axes >> axis & 1 else shape[axis]
            rows *= kept[axis]
            length *= shape[axis] if axes >> axis & 1 else 1
        while 1 << source < loop.state_size:
            source += 1
        if loop.state_size == ITEMSIZES[loop.out]:
            source = source_of(loop.out)
        last[0] = accesses[0]
        self.temporary(&accesses[0], source, rank, shape, axes)
        self.emit(loop.compute, Role.MAP, rank, shape, accesses, count)
        halves[0] = last[1] = accesses[0]
        halves[0].strides[0] = loop.state_size
        halves[2] = halves[1] = halves[0]
        while length > 1:
            merged, length = length // 2 * rows, length - length // 2
            halves[2].offset = halves[0].offset + length * rows * loop.state_size
            self.emit(loop.merge, Role.MAP, 1, &merged, halves, 2)
        return self.emit(max(loop.finish, <int>MOVE), Role.MAP, rank, kept, last, 1)

    @cython.nonecheck(False)
    cdef int emit(
        self, int case, Role role, int rank, int64_t *shape, Access *accesses, int count
    ) except -1:
        """Add one instruction. ``accesses`` has its destination and then ``count`` operands."""
        cdef int[SMALL_RANK] axes
        cdef int64_t[SMALL_RANK] extents
        cdef int place, axis, lines = 0
        cdef int64_t size = 1, stride
        if rank:
            lines = merge_axes(rank, shape, accesses, count, axes, extents)
            if lines > ENCODED_RANK:
                raise _CannotEncode
            if self.tape.runtime.tariff.prefers_long_lines:
                put_longest_first(lines, axes, extents)
        cdef int64_t *words = self.table.room(3 * count + 6)
        words[1] = 0
        for axis in range(ENCODED_RANK):
            words[1] |= (extents[axis] if axis < lines else 1) << 16 * axis
            size *= extents[axis] if axis < lines else 1
        cdef int indexed = 1 if role == Role.GATHER else 2 if role == Role.SCATTER else 0
        words[0] = size << 32 | indexed << 24 | lines << 20 | count << 16 | case
        for place in range(count + 1):
            words += 3 if place else 2
            words[0] = accesses[place].offset * 65536 + accesses[place].source
            words[0] |= (accesses[place].buffer + len(self.reads)) << 8
            if accesses[place].source == IMMEDIATE:
                words[1], words[2] = accesses[place].number[0], accesses[place].number[1]
                continue
            words[1] = words[2] = 0
            for axis in range(lines):
                stride = accesses[place].strides[axes[axis]]
                if stride != <int32_t>stride:
                    raise _CannotEncode
                words[1 + (axis >> 1)] |= <uint64_t><uint32_t>stride << 32 * (axis & 1)
        return self.starts.append(self.table.advance(3 * count + 5))

    @cython.nonecheck(False)
    cdef bint renumber(self, Interpreter interpreter) except -1:
        """Translate the table's cases to an interpreter's numbers, if it has them all."""
        cdef Py_ssize_t each
        cdef int64_t *head
        cdef int64_t case
        if interpreter is None:
            return False
        for each in range(self.starts.length):
            case = self.table.data[self.starts.data[each]] & 65535
            if case >= interpreter.numbers.length or interpreter.numbers.data[case] < 0:
                return False
        for each in range(self.starts.length):
            head = self.table.data + self.starts.data[each]
            head[0] += interpreter.numbers.data[head[0] & 65535] - (head[0] & 65535)
        return True

    cdef bint submit(self, uint64_t digest, list receipts) except -1:
        cdef Tape tape = self.tape
        cdef Launcher launcher = tape.launcher
        cdef Interpreter interpreter = tape.runtime.interpreter
        cdef Py_ssize_t each
        if not self.renumber(interpreter):
            cases = {self.table.data[self.starts.data[each]] & 65535 for each in range(self.starts.length)}
            interpreter = tape.runtime._interpreter_for(cases)
            if not self.renumber(interpreter):
                return False
        if interpreter is not self.interpreter:
            self.launch, self.interpreter = tape._interpreter_launch(interpreter), interpreter
        self.table.append(0)
        cdef bint is_inline = self.table.length <= INLINE_WORDS
        # Pad the table, since the kernel reads three operands for every instruction.
        cdef int64_t table_bytes = ((self.table.length + 8) * sizeof(int64_t) + 63) & -64
        cdef int64_t *header = self.launch.template.data
        header[0] = self.table.length * is_inline | len(self.reads) << 16 | table_bytes << 32
        header[1] = digest
        if is_inline:
            memcpy(header + 2, self.table.data, self.table.length * sizeof(int64_t))
        site = tape.site(tape.length - 1)
        cdef Block block = None
        if table_bytes + self.scratch_bytes > OWN_SCRATCH_BYTES:
            block = launcher.pool.device_block(table_bytes + self.scratch_bytes, site, tape.queue)
        elif self.scratch is None:
            self.scratch = launcher._scratch(OWN_SCRATCH_BYTES, site)
        cdef Buffer scratch = self.scratch if block is None else block.allocation
        allocations = self.reads[::-1]
        allocations.append(scratch)
        allocations += self.writes
        self.launch.read_only = len(self.reads)
        try:
            if not is_inline:
                if not launcher.lease(allocations):
                    return False
                tape.queue.upload(scratch, self.table.as_bytes())
            return launcher.launch(
                self.launch, interpreter.kernel, allocations, tape.arguments, receipts, site
            )
        finally:
            launcher.pool.leases[tape.queue] = ()


@cython.nonecheck(False)
cdef inline Role role_of(loop) noexcept:
    return (<Operation>(<Loop>loop).operation).role


cdef inline int source_of(int code) noexcept:
    cdef int size = ITEMSIZES[code]
    return (size > 1) + (size > 2) + (size > 4) + (size > 8) + SIGNED * (INT8 <= code <= INT32)


cdef inline int immediate(Access *access, int code, int64_t *parts) noexcept:
    """Make ``access`` a constant operand. Return how many words of ``parts`` that used."""
    access.source, access.size, access.buffer, access.offset = IMMEDIATE, 0, 0, 0
    access.number[0], access.number[1] = parts[0], parts[1] if code == COMPLEX128 else 0
    if code == COMPLEX64:
        access.number[0] |= <uint64_t>parts[1] << 32
    memset(access.strides, 0, sizeof(access.strides))
    return 1 + (code >= COMPLEX64)


cdef bint is_hazard(Access *out, Access *operand, int rank, int64_t *shape) noexcept:
    """Whether writing one element of ``out`` may change the operand of another element."""
    if operand.source >= IMMEDIATE or operand.buffer != out.buffer:
        return False
    cdef bint is_same = out.offset == operand.offset and out.size == operand.size, is_one = True
    cdef int64_t lowest = operand.offset - out.offset - out.size
    cdef int64_t highest = operand.offset + operand.size - out.offset, own, theirs
    cdef int axis
    for axis in range(rank):
        own, theirs = out.strides[axis] * (shape[axis] - 1), operand.strides[axis] * (shape[axis] - 1)
        is_same, is_one = is_same and own == theirs, is_one and shape[axis] == 1
        lowest += min(theirs, 0) - max(own, 0)
        highest += max(theirs, 0) - min(own, 0)
    return not (is_same or is_one) and lowest < 0 < highest


cdef int merge_axes(
    int rank, int64_t *shape, Access *accesses, int count, int *axes, int64_t *extents
) noexcept:
    """List the axes in the destination's order, fastest first, and merge contiguous ones.

    Return how many are left.
    """
    cdef int[SMALL_RANK] order
    cdef int axis, place, found = 0, lines = 0
    cdef bint continues
    for axis in reversed(range(rank)):
        if shape[axis] > 1:
            place, found = found, found + 1
            while place and 0 < llabs(accesses.strides[axis]) < llabs(accesses.strides[order[place - 1]]):
                order[place], place = order[place - 1], place - 1
            order[place] = axis
    for axis in order[:found]:
        continues = lines > 0
        for place in range(count + 1):
            continues = continues and accesses[place].strides[axis] == (
                accesses[place].strides[axes[lines - 1]] * extents[lines - 1]
            )
        if continues:
            extents[lines - 1] *= shape[axis]
        else:
            axes[lines], extents[lines] = axis, shape[axis]
            lines += 1
    return lines


cdef void put_longest_first(int lines, int *axes, int64_t *extents) noexcept:
    """Swap a short innermost axis for a longer one, since a CPU has a fixed cost for each line."""
    cdef int line
    for line in range(1, lines):
        if extents[0] < min(extents[line], 16):
            axes[0], axes[line] = axes[line], axes[0]
            extents[0], extents[line] = extents[line], extents[0]
