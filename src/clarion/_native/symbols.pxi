# Symbolic integers, which make a plan shape-free.
#
# The planner is ordinary Python, run once on symbols in place of a tape's extents, strides and
# offsets. Each symbol has its value on that tape. Arithmetic on it is recorded in a trace, and so
# is the outcome of each comparison: a guard. For a later tape, the trace either computes the plan's
# arguments, or stops at a guard that no longer holds.

cdef enum Rule:
    CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO, LEAST, GREATEST, SHIFT, BIT_LENGTH
    # The guards.
    EQUAL, UNEQUAL, LESS, NOT_LESS

# The limit on values in a trace, which keeps its arithmetic from overflowing.
cdef double LARGEST = 2.0**62


@cython.cdivision(True)
cdef inline bint compute(int rule, int64_t x, int64_t y, int64_t *result) noexcept:
    """Apply a rule. Return False for a failed guard, or an undefined or oversized result."""
    cdef int64_t rest
    if rule == ADD or rule == SUBTRACT:
        if fabs(<double>x) + fabs(<double>y) > LARGEST:
            return False
        result[0] = x + y if rule == ADD else x - y
    elif rule == MULTIPLY:
        if fabs(<double>x * <double>y) > LARGEST:
            return False
        result[0] = x * y
    elif rule == DIVIDE or rule == MODULO:
        if y == 0:
            return False
        result[0], rest = x // y, x % y
        # Python rounds down, where C rounds towards zero.
        if rest and (rest ^ y) < 0:
            result[0], rest = result[0] - 1, rest + y
        if rule == MODULO:
            result[0] = rest
    elif rule == LEAST:
        result[0] = min(x, y)
    elif rule == GREATEST:
        result[0] = max(x, y)
    elif rule == SHIFT:
        if x != 1 or not 0 <= y < 62:
            return False
        result[0] = x << y
    elif rule == BIT_LENGTH:
        result[0], rest = 0, llabs(x)
        while rest:
            result[0], rest = result[0] + 1, rest >> 1
    elif rule == EQUAL:
        return x == y
    elif rule == UNEQUAL:
        return x != y
    else:
        return (x < y) == (rule == LESS)
    return True


cdef dict IN_PYTHON = {
    ADD: operator.add,
    SUBTRACT: operator.sub,
    MULTIPLY: operator.mul,
    DIVIDE: operator.floordiv,
    MODULO: operator.mod,
    LEAST: min,
    GREATEST: max,
    SHIFT: operator.lshift,
    BIT_LENGTH: lambda x, _: x.bit_length(),
}


@cython.final
cdef class Trace:
    """A recorded integer program. Registers hold a tape's sizes, then each step's result."""

    # Two words for each step: the rule and the first register, then the second or a constant.
    cdef Words steps
    cdef Py_ssize_t inputs
    # The registers for the last sizes that passed the guards. A steady loop repeats those sizes.
    cdef Words latest
    # The result of each recorded step, so that none is recorded twice. None once the trace is
    # closed.
    cdef dict known

    def __init__(self):
        self.steps, self.latest, self.known = Words(), Words(), {}

    def close(self):
        """Stop recording. From now on, its symbols only name registers."""
        self.known = None

    cdef Symbol symbol(self, Py_ssize_t register, int64_t value):
        cdef Symbol new = Symbol.__new__(Symbol)
        new.trace, new.register, new.value = self, register, value
        return new

    cdef Py_ssize_t add_step(self, int rule, int64_t first, int64_t second) except -1:
        self.steps.append(first << 8 | rule)
        self.steps.append(second)
        return self.inputs + self.steps.length // 2 - 1

    cdef Py_ssize_t register_of(self, x) except -1:
        if self.known is None:
            raise RuntimeError("a symbol was used after its plan was made")
        if type(x) is Symbol:
            return (<Symbol>x).register
        key = (x,)
        if key not in self.known:
            self.known[key] = self.add_step(CONSTANT, 0, x)
        return self.known[key]

    cdef object record(self, int rule, x, y, int64_t value):
        cdef int64_t first = self.register_of(x), second = self.register_of(y)
        if second < first and rule in (ADD, MULTIPLY, LEAST, GREATEST, EQUAL, UNEQUAL):
            first, second = second, first
        key = (first << 28 | second) << 4 | rule
        found = self.known.get(key)
        if found is None:
            found = self.known[key] = self.symbol(self.add_step(rule, first, second), value)
        return simplest(found)

    cdef int evaluate(self, Words sizes, Words registers) except -1:
        """Fill the registers for a tape's sizes, and return whether every guard holds."""
        if self.latest.length and not memcmp(self.latest.data, sizes.data, self.inputs * sizeof(int64_t)):
            return registers.assign(self.latest)
        registers.length = 0
        cdef int64_t *values = registers.room(self.inputs + self.steps.length // 2)
        cdef int64_t *result = values + self.inputs
        cdef int64_t *step = self.steps.data
        cdef Py_ssize_t at
        memcpy(values, sizes.data, self.inputs * sizeof(int64_t))
        for at in range(0, self.steps.length, 2):
            result[0] = step[at + 1]
            if step[at] != CONSTANT and not compute(
                step[at] & 255, values[step[at] >> 8], values[step[at + 1]], result
            ):
                return False
            result += 1
        registers.length = result - values
        return self.latest.assign(registers)


@cython.final
cdef class Symbol:
    """An integer in a trace. Converting it to a plain int adds a guard that it keeps its value."""

    cdef Trace trace
    cdef readonly Py_ssize_t register
    cdef int64_t value
    # A constant or an earlier symbol that a guard has shown to be equal to this one.
    cdef object same

    def __add__(x, y):
        return arithmetic(ADD, x, y)

    def __sub__(x, y):
        return arithmetic(SUBTRACT, x, y)

    def __mul__(x, y):
        return arithmetic(MULTIPLY, x, y)

    def __floordiv__(x, y):
        return arithmetic(DIVIDE, x, y)

    def __mod__(x, y):
        return arithmetic(MODULO, x, y)

    def __divmod__(x, y):
        return x // y, x % y

    def __lshift__(x, y):
        return arithmetic(SHIFT, x, y)

    def __neg__(self):
        return arithmetic(SUBTRACT, 0, self)

    def __abs__(self):
        return arithmetic(GREATEST, self, -self)

    def bit_length(self):
        return arithmetic(BIT_LENGTH, self, 0)

    def __richcmp__(self, other, int relation):
        if not isinstance(other, (Symbol, int)):
            return NotImplemented
        if relation == Py_EQ or relation == Py_NE:
            return holds(EQUAL, self, other) == (relation == Py_EQ)
        if relation == Py_GT or relation == Py_LE:
            return holds(LESS, other, self) == (relation == Py_GT)
        return holds(LESS, self, other) != (relation == Py_GE)

    def __bool__(self):
        return not holds(EQUAL, self, 0)

    def __index__(self):
        holds(EQUAL, self, self.value)
        return self.value

    def __hash__(self):
        # A dict never compares keys with different hashes, so no guard records that they differ. On
        # a later tape they may be equal, but treating them as different only makes the plan more
        # cautious.
        return hash(self.value)

    def __repr__(self):
        return repr(self.value)


cdef inline object simplest(x):
    while type(x) is Symbol and (<Symbol>x).same is not None:
        x = (<Symbol>x).same
    return x


cpdef object example(x):
    """Return the value that a symbol has on the tape that is being planned, with no guard."""
    return (<Symbol>x).value if type(x) is Symbol else x


cpdef tuple examples(items):
    """Return nested tuples as plain ones, with each symbol's ``example`` in its place."""
    return tuple([examples(x) if isinstance(x, tuple) else example(x) for x in items])


cdef inline bint is_traceable(x) except -1:
    return type(x) is Symbol or x.bit_length() <= 62


cdef inline Trace trace_of(x, y):
    return (<Symbol>(x if type(x) is Symbol else y)).trace


cdef object arithmetic(int rule, x, y):
    cdef int64_t value = 0
    if not (isinstance(x, (Symbol, int)) and isinstance(y, (Symbol, int))):
        return NotImplemented
    x, y = simplest(x), simplest(y)
    if type(x) is not Symbol:
        if type(y) is not Symbol:
            return IN_PYTHON[rule](x, y)
        if rule == ADD or rule == MULTIPLY:
            x, y = y, x
    if type(y) is not Symbol:
        if (y == 0 and rule in (ADD, SUBTRACT)) or (y == 1 and rule in (MULTIPLY, DIVIDE)):
            return x
        if (y == 0 and rule == MULTIPLY) or (y == 1 and rule == MODULO):
            return 0
    if is_traceable(x) and is_traceable(y) and compute(rule, example(x), example(y), &value):
        return trace_of(x, y).record(rule, x, y, value)
    return IN_PYTHON[rule](operator.index(x), operator.index(y))


cdef bint holds(int rule, x, y) except -1:
    """Compare two values by EQUAL or LESS, and record the outcome as a guard."""
    x, y = simplest(x), simplest(y)
    cdef bint truth = example(x) == example(y) if rule == EQUAL else example(x) < example(y)
    if x is y or (type(x) is not Symbol and type(y) is not Symbol):
        return truth
    # A constant beyond 64 bits compares the same way with every register, so it needs no guard.
    if all([type(each) is Symbol or each.bit_length() < 64 for each in (x, y)]):
        trace_of(x, y).record(rule + (not truth), x, y, 0)
    if truth and rule == EQUAL:
        if type(x) is not Symbol or (type(y) is Symbol and x.register < y.register):
            x, y = y, x
        (<Symbol>x).same = y if type(y) is Symbol else int(y)
    return truth


def least(first, *others):
    """Like ``min``, but with no guard on which argument is the least."""
    for other in others:
        first = arithmetic(LEAST, first, other)
    return first


def greatest(first, *others):
    """Like ``max``, but with no guard on which argument is the greatest."""
    for other in others:
        first = arithmetic(GREATEST, first, other)
    return first


cdef inline int64_t value_of(x, Words registers) except? -1:
    return registers.data[(<Symbol>x).register] if type(x) is Symbol else x
