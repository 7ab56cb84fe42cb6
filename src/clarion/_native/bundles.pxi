# Bundles, which run several steps of a plan in one launch. `_compiler/bundles.cl` describes the
# table that lists the steps.

cdef enum:
    MOST_BUNDLED_BUFFERS = 32
    # The table's header has a byte for each of the kernel's pointers.
    HEADER_WORDS = MOST_BUNDLED_BUFFERS >> 3
    # A bundle ends once it holds this much memory that separate launches would have released.
    MOST_IDLE_BYTES = 1 << 20
    # Up to this many work-items, one group is faster than several that must wait for each other.
    MOST_ITEMS_IN_ONE_TILE = 512
    SHORTEST_TILE = 128
    TICKET_COUNTERS = 96


cdef class Bundle:
    """A compiled kernel that can run any sequence of steps of certain kinds."""

    cdef readonly CompiledKernel kernel
    # The number of each kind of step, keyed by its kernel's source.
    cdef readonly dict kinds
    cdef readonly int group_size, most_groups, buffers, words

    def __init__(self, CompiledKernel kernel, dict kinds, group_size, most_groups, buffers, words):
        if not 0 < buffers <= MOST_BUNDLED_BUFFERS:
            raise ValueError(f"a bundle cannot take {buffers} buffers")
        self.kernel, self.kinds, self.group_size = kernel, kinds, group_size
        self.most_groups, self.buffers, self.words = most_groups, buffers, words


@cython.final
cdef class Table:
    """The steps of one launch of a bundle.

    ``fill`` lists them, ``launch`` enqueues them, and only then does ``commit`` change the run.
    """

    cdef Run run
    cdef Bundle bundle
    cdef Words words
    cdef int steps, entries
    # For each slot whose block these steps change, the block that it has afterwards.
    cdef dict blocks
    cdef tuple swapped_pairs
    # Blocks that an earlier step has released, and that a later one may reuse.
    cdef list idle
    cdef int64_t idle_bytes
    # The buffers that were reused, each with its new size and call site.
    cdef list reused
    # The buffers that the steps use. Bit i of the masks below stands for buffer i.
    cdef list allocations
    cdef uint64_t written, read_in_round, written_in_round
    # The number of tiles so far, before the current round, and in the largest round. A round is a
    # series of steps that do not depend on each other.
    cdef int64_t tiles, round_start, widest
    cdef bint is_in_one_tile

    def __cinit__(self, Run run, Bundle bundle):
        self.run, self.bundle, self.swapped_pairs, self.words = run, bundle, run.swapped_pairs, Words()
        self.blocks, self.idle, self.reused, self.allocations = {}, [], [], []
        memset(self.words.room(bundle.words), 0, bundle.words * sizeof(int64_t))
        self.words.length = HEADER_WORDS

    cdef inline Block block(self, slot):
        if slot in self.blocks:
            return self.blocks[slot]
        return (<Storage>self.run.storages[slot]).block

    cdef int fill(self, Py_ssize_t first, Py_ssize_t stop) except -1:
        cdef Step step
        cdef Block block
        cdef Py_ssize_t number
        for number in range(first, stop):
            step = self.run.plan.steps[number]
            if not self.has_room(step.launch):
                break
            for slot, nbytes in step.allocate:
                if self.block(slot) is None:
                    nbytes = value_of(nbytes, self.run.tape.arguments.registers)
                    self.blocks[slot] = self.take(nbytes, step.position)
            if step.swap is None or step.swap not in self.swapped_pairs:
                self.add(step.launch)
            if step.swap is not None:
                one, other = step.swap
                self.blocks[one], self.blocks[other] = self.block(other), self.block(one)
                self.swapped_pairs += (step.swap,) * (step.swap not in self.swapped_pairs)
            for slot in step.release:
                block, self.blocks[slot] = self.block(slot), None
                if block is not None:
                    self.idle.append(block)
                    self.idle_bytes += block.allocation.nbytes
            self.steps += 1
            if self.idle_bytes > MOST_IDLE_BYTES and not self.idle_covers_step(number + 1, stop):
                break
        return 0

    cdef bint has_room(self, Launch launch) except -1:
        cdef Py_ssize_t buffers = len(self.allocations) + len(launch.slots)
        cdef Block block
        if buffers >= self.bundle.buffers:
            for slot in launch.slots:
                block = self.block(slot)
                buffers -= block is not None and block.allocation in self.allocations
        # Leave one buffer for the counters, and one word for the end of the table.
        return buffers < self.bundle.buffers and self.words.length + entry_words(launch) < self.bundle.words

    cdef bint idle_covers_step(self, Py_ssize_t number, Py_ssize_t stop) except -1:
        """Whether the idle blocks cover all that step ``number`` allocates."""
        cdef Block block
        if number == stop:
            return False
        sizes = [block.allocation.reusable_bytes for block in self.idle]
        for _, nbytes in (<Step>self.run.plan.steps[number]).allocate:
            nbytes = size_class(value_of(nbytes, self.run.tape.arguments.registers))
            if nbytes not in sizes:
                return False
            sizes.remove(nbytes)
        return True

    cdef Block take(self, int64_t nbytes, int position):
        cdef Tape tape = self.run.tape
        cdef Py_ssize_t place
        cdef int64_t size = size_class(nbytes)
        for place in range(len(self.idle)):
            if (<Block>self.idle[place]).allocation.reusable_bytes == size:
                self.idle_bytes -= size
                self.reused.append(((<Block>self.idle[place]).allocation, nbytes, tape.site(position)))
                return self.idle.pop(place)
        return tape.launcher.pool.device_block(nbytes, tape.site(position), tape.queue)

    cdef int add(self, Launch launch) except -1:
        cdef Arguments given = self.run.tape.arguments
        cdef int64_t *entry = self.words.data + self.words.length
        cdef uint64_t reads = 0, writes = 0
        cdef Py_ssize_t place, index, count = len(launch.slots)
        for place in range(count):
            allocation, index = self.block(launch.slots[place]).allocation, 0
            while index < len(self.allocations) and self.allocations[index] is not allocation:
                index += 1
            if index == len(self.allocations):
                self.allocations.append(allocation)
            (<uint8_t *>(entry + 2))[place] = index
            reads |= 1ULL << index
            writes |= <uint64_t>(place >= launch.read_only) << index
        launch.pack(given, <char *>(entry + 2 + (count + 7) // 8), BASE)

        cdef int64_t items = value_of(launch.items, given.registers), span = items, tiles = 1
        if self.bundle.most_groups > 1 and items > MOST_ITEMS_IN_ONE_TILE:
            span = max((items - 1) // self.bundle.most_groups + 32 & -32, <int64_t>SHORTEST_TILE)
            tiles = (items - 1) // span + 1
        cdef bint depends = (reads & self.written_in_round | writes & self.read_in_round) != 0
        if tiles == 1 and self.is_in_one_tile and (not depends or self.tiles == self.round_start + 1):
            # The group that runs the previous step also runs this one.
            tiles = 0
        elif depends:
            self.round_start, self.read_in_round, self.written_in_round = self.tiles, 0, 0
        entry[0] = items | <int64_t>self.bundle.kinds[launch.source] << 32 | entry_words(launch) << 48
        entry[1] = span | tiles << 32 | self.round_start << 48
        self.words.length += entry_words(launch)
        self.entries, self.tiles, self.is_in_one_tile = self.entries + 1, self.tiles + tiles, tiles <= 1
        self.widest = max(self.widest, self.tiles - self.round_start)
        self.read_in_round |= reads
        self.written_in_round |= writes
        self.written |= writes
        return 0

    cdef int launch(self, Py_ssize_t first) except -1:
        cdef Bundle bundle = self.bundle
        cdef Tape tape = self.run.tape
        cdef uint8_t *order = <uint8_t *>self.words.data
        cdef list allocations = [], steps = self.run.plan.steps
        cdef Py_ssize_t index, is_written
        cdef Launch launch = Launch.__new__(Launch)
        site = None
        if all_watchers:
            launch = bundle._watched_launch(steps[first:first + self.steps])
            site = tape.site((<Step>steps[first + self.steps - 1]).position)
        memset(order, MOST_BUNDLED_BUFFERS, MOST_BUNDLED_BUFFERS)
        for is_written in range(2):
            launch.read_only = len(allocations)
            for index in range(len(self.allocations)):
                if <Py_ssize_t>(self.written >> index & 1) == is_written:
                    order[len(allocations)] = index
                    allocations.append(self.allocations[index])
        order[len(allocations)] = MOST_BUNDLED_BUFFERS - 1
        cdef int64_t groups = min(self.widest, <int64_t>bundle.most_groups)
        launch.items, launch.group_size = groups * bundle.group_size, bundle.group_size
        launch.buffers, launch.counters = bundle.buffers, TICKET_COUNTERS * (groups > 1)
        launch.template, launch.patches = self.words, no_patches
        launch.nbytes = bundle.words * sizeof(int64_t)
        tape.launcher.launch(launch, bundle.kernel, allocations, tape.arguments, self.run.receipts, site)
        return 0

    cdef int commit(self, Py_ssize_t first) except -1:
        cdef Run run = self.run
        cdef Buffer buffer
        for buffer, nbytes, site in self.reused:
            buffer.requested, buffer.site = nbytes, site
        run.receipts += [run.receipts[first]] * (self.steps - 1)
        run.settled, run.swapped_pairs = len(run.receipts), self.swapped_pairs
        for slot, block in self.blocks.items():
            (<Storage>run.storages[slot]).block = block
        return 0


cdef Words no_patches = Words()


cdef inline int64_t entry_words(Launch launch) noexcept:
    return 2 + (len(launch.slots) + 7) // 8 + launch.nbytes // 8
