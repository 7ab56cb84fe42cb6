# Plans, and running one step by step, so that a failure or Ctrl-C loses nothing.

# A step's receipt is its event, or one of these if it ran in tiles or did not have to run.
TILED, NEEDLESS = "tiled", "needless"
cdef object tiled = TILED


cdef class Step:
    """One launch of a plan, with the allocations before it and the releases after it."""

    cdef readonly Launch launch
    # The position of the tape's entry that errors and explanations name.
    cdef readonly int position
    # Slots that are first written here, with their sizes.
    cdef readonly list allocate
    # Slots that no array holds and no later step uses.
    cdef readonly list release
    # After the launch, these two slots exchange their blocks.
    cdef readonly tuple swap
    cdef readonly bint is_second_stage

    def __init__(self, Launch launch not None, position, swap, is_second_stage):
        self.launch, self.position, self.swap = launch, position, swap
        self.is_second_stage, self.allocate, self.release = is_second_stage, [], []


cdef class Plan:
    """The steps that run a tape. It serves every tape of one form whose sizes pass its guards."""

    cdef public Trace trace
    cdef public list steps
    # Live results that no step writes, with their sizes.
    cdef public list unwritten
    cdef public int scratch_slots
    # The estimated time of its launches if the work is small, in nanoseconds.
    cdef public int64_t overhead
    # The compiled kernel of each step. None until all are built.
    cdef public list kernels
    # Maps a step's number to a bundle that can run it, and to the first later step that it cannot.
    cdef public dict bundles


@cython.final
cdef class Family:
    """The plans for one form of tape, most recently used first."""

    cdef bytes form
    cdef list plans
    # Maps the hash of a tape's sizes to the plan to try first.
    cdef dict hints

    cdef Plan find(self, Words sizes, Words registers):
        cdef Plan plan
        cdef list plans = self.plans
        if plans and (<Plan>plans[0]).trace.evaluate(sizes, registers):
            return plans[0]
        key = hash_of(sizes.data, sizes.length)
        plan = self.hints.get(key)
        if plan is None or not plan.trace.evaluate(sizes, registers):
            for plan in plans[1:]:
                if plan.trace.evaluate(sizes, registers):
                    break
            else:
                return None
        if len(self.hints) > 4 * MOST_PLANS_IN_FAMILY:
            self.hints = {}
        self.hints[key] = plan
        self.put_first(plan, plan)
        return plan

    cdef int put_first(self, Plan plan, Plan replaced) except -1:
        self.plans = [plan] + [x for x in self.plans if x is not replaced][:MOST_PLANS_IN_FAMILY]
        return 0


cdef enum:
    MOST_PLANS_IN_FAMILY = 64


cdef class Run:
    """A plan's progress in one flush. No step runs twice, since it may update in place."""

    cdef readonly Tape tape
    cdef readonly Plan plan
    # Indexed by slot. Inputs have negative slots, so they come last, in reverse.
    cdef readonly list storages
    # One for each finished step: its event, or the reason why it has none.
    cdef readonly list receipts
    cdef Py_ssize_t settled
    # Pairs of slots that have been swapped, so that their blocks differ only where the swaps write.
    cdef tuple swapped_pairs
    cdef public bint has_failed
    # Whether any step is being run in tiles, or has had its work pruned.
    cdef public bint is_irregular

    def change_plan(self, Plan plan not None):
        """Switch to a new plan before any step has run. Later tapes will use it too."""
        cdef Family family
        for family in list(self.tape.runtime.plans.values()):
            if self.plan in family.plans:
                family.hints = {}
                family.put_first(plan, self.plan)
        self.tape.take_plan(plan)
        self.begin(self.tape, plan)

    cdef begin(self, Tape tape, Plan plan):
        """Prepare to run a plan whose trace has just been evaluated."""
        cdef int slot, inputs = len(tape.inputs)
        cdef list storages = [None] * (tape.length + plan.scratch_slots + inputs)
        for slot in range(tape.length):
            set_item(storages, slot, <object>item(tape.results, slot))
        for slot in range(plan.scratch_slots):
            set_item(storages, tape.length + slot, new_storage(tape.runtime, 0))
        for slot in range(inputs):
            storages[~slot] = tape.inputs[slot]
        self.tape, self.plan, self.storages, self.receipts, self.swapped_pairs = tape, plan, storages, [], ()

    cdef int finish(self) except -1:
        cdef Py_ssize_t done
        Run.settle(self)
        try:
            if self.has_failed:
                self._retry_the_rest()
            elif self.plan.kernels is None:
                self._build()
            if self.plan.bundles is None and not self.has_failed:
                self._heat()
            while len(self.receipts) < len(self.plan.steps):
                done = len(self.receipts)
                bundle = self.plan.bundles.get(done) if self.plan.bundles else None
                if bundle is None or not self.launch_bundle(bundle[0], bundle[1]):
                    Run.launch(self, self.plan.steps[done], self.plan.kernels[done])
            self.allocate(self.plan.unwritten, 0)
        except Exception as error:
            if not self._recover(error):
                raise
        else:
            return 0
        return self.finish()

    cdef int allocate(self, list slots, int position) except -1:
        cdef Storage storage
        cdef tuple each
        for each in slots:
            storage = self.storages[each[0]]
            if storage.block is None:
                nbytes = value_of(each[1], self.tape.arguments.registers)
                self.tape.give_block(storage, nbytes, position)
        return 0

    cdef bint start(self, Launch launch, CompiledKernel kernel, int position) except -1:
        cdef Tape tape = self.tape
        allocations = [(<Storage>self.storages[slot]).block.allocation for slot in launch.slots]
        site = tape.site(position) if all_watchers else None
        return Launcher.launch(
            tape.launcher, launch, kernel, allocations, tape.arguments, self.receipts, site
        )

    cpdef launch(self, Step step, CompiledKernel kernel):
        cdef list receipts = self.receipts
        cdef Py_ssize_t done = len(receipts)
        cdef bint is_launched = False
        self.allocate(step.allocate, step.position)
        if self.is_irregular and self._needs_tiles(step):
            self._in_tiles(step, None)
        elif step.is_second_stage and receipts[-1] is tiled:
            receipts.append(tiled)
        elif step.swap is not None and step.swap in self.swapped_pairs:
            receipts.append(NEEDLESS)
        else:
            shortage = None
            try:
                is_launched = self.start(step.launch, kernel, step.position)
            except MemoryError as error:
                if len(receipts) > done:
                    raise
                shortage = error.with_traceback(None)
            if not is_launched:
                self._in_tiles(step, shortage)
        Run.settle(self)

    cdef bint launch_bundle(self, Bundle bundle, int stop) except -1:
        """Launch steps before ``stop`` as one. Return False if the next must run alone."""
        cdef list receipts = self.receipts
        cdef Py_ssize_t first = len(receipts)
        if self.is_irregular or (receipts and receipts[-1] is tiled):
            return False
        cdef Table table = Table(self, bundle)
        try:
            table.fill(first, stop)
            if table.entries > 1:
                table.launch(first)
        except Exception as error:
            self._give_up_bundles(error)
        finally:
            if len(receipts) > first:
                table.commit(first)
        return len(receipts) > first

    cpdef settle(self):
        """Do the swaps and releases of each finished step, exactly once."""
        cdef Step step
        cdef Storage storage, replacement
        while self.settled < len(self.receipts):
            step = self.plan.steps[self.settled]
            if step.swap is not None and self.receipts[self.settled] is not tiled:
                storage, replacement = self.storages[step.swap[0]], self.storages[step.swap[1]]
                storage.block, replacement.block = replacement.block, storage.block
                storage.failure = replacement.failure
                if step.swap not in self.swapped_pairs:
                    self.swapped_pairs += (step.swap,)
            self.settled += 1
            for slot in step.release:
                storage = self.storages[slot]
                storage.block = storage.failure = None
