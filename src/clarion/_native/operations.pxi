# Operations, the dtypes that each takes and gives, and numbers as their operands.

# What the core must know of an operation.
cpdef enum Role:
    # It computes each element of its result from its operands' elements at the same place.
    MAP
    # A map that gives a 0-d array where the others give a scalar.
    WHERE
    # A map that only copies its operand, converted.
    CAST
    # It has one more operand than it is given: the position of each element.
    POSITIONAL
    # Its second operand says how many elements further to read its first, or to write its result.
    GATHER
    SCATTER
    # It makes a storage and writes nothing.
    EMPTY

cdef enum:
    MOST_OPERANDS = 254
    # A loop's key has six bits for the type of each operand, if there are no more than these.
    KEYED_OPERANDS = 9
    NO_CASE = -1

# Python's numbers, then NumPy's that a device can hold, then the rest. Their codes follow dtypes'.
cdef list NUMBER_TYPES = [bool, int, float, complex] + sorted(
    {kind for kind in np.sctypeDict.values() if np.dtype(kind).kind in "biufc"},
    key=lambda kind: (kind in (np.longdouble, np.clongdouble), np.dtype(kind).char),
)
cdef dict NUMBER_CODES = {kind: CODES + place for place, kind in enumerate(NUMBER_TYPES)}
cdef int FIRST_WIDE_NUMBER = CODES + len(NUMBER_TYPES) - 2
cdef object numpy_float64 = np.float64
cdef int64_t loop_count = 0


cdef class Operation:
    """``resolve`` maps the operands' types to the dtypes to cast them to, then the result's."""

    cdef readonly object name, resolve
    cdef readonly int cost
    cdef readonly Role role
    cdef dict loops
    # The two that were used last: often one is for two arrays, and one for an array and a number.
    cdef uint64_t latest_key, earlier_key
    cdef Loop latest_loop, earlier_loop

    def __init__(self, name, cost, resolve, Role role=Role.MAP):
        self.name, self.cost, self.resolve, self.role = name, cost, resolve, role
        self.loops = {}


@cython.final
cdef class Loop:
    """An operation for operands and a destination of certain types.

    ``dtypes`` are what each operand is cast to, then that of the result before it is cast to
    ``out``. ``converters`` has a function for each operand that is a number.
    """

    cdef readonly object operation
    cdef readonly tuple dtypes
    cdef tuple converters
    cdef bytes codes
    cdef int out
    cdef int64_t number
    # For the interpreter: see `interpret_with`.
    cdef bint is_interpreted
    cdef int[3] casts
    cdef int compute, merge, finish, state_size, weight

    def __init__(self, operation, tuple dtypes, out, tuple converters):
        global loop_count
        self.operation, self.dtypes, self.converters = operation, dtypes, converters
        self.codes, self.out = bytes([CODE_OF[dtype] for dtype in dtypes]), CODE_OF[out]
        self.number = loop_count
        loop_count += 1

    def interpret_with(self, casts, int compute, int merge, int finish, int state_size, int weight):
        """Give the numbers of the interpreter's cases that do its work. -1 stands for none.

        ``casts`` are for the operands and ``finish`` is for the result. A reduction computes a
        state of ``state_size`` bytes for each element, and merges those. An element takes as long
        as ``weight`` additions.
        """
        for place, case in enumerate(casts[:3]):
            self.casts[place] = case
        self.compute, self.merge, self.finish = compute, merge, finish
        self.state_size, self.weight, self.is_interpreted = state_size, weight, len(casts) <= 3


cdef inline int number_code(number) except -2:
    """-1 for what is no number."""
    if type(number) is float:
        return CODES + 2
    return CODES + 1 if type(number) is int else NUMBER_CODES.get(type(number), -1)


cdef inline int64_t float_word(double value, int code) noexcept:
    """A float16 is given to a kernel as a float32."""
    cdef int64_t word = 0
    cdef float narrow = <float>value
    if code == FLOAT64 or code == COMPLEX128:
        memcpy(&word, &value, sizeof(value))
    else:
        memcpy(&word, &narrow, sizeof(narrow))
    return word


cdef inline bint fits(int64_t value, int code) noexcept:
    cdef int bits = 8 * ITEMSIZES[code]
    if code >= UINT8:
        return value >= 0 and (bits == 64 or not value >> bits)
    return value >> (bits - 1) == value >> 63


cdef int pack_number(number, Loop loop, int operand, int64_t *words) except -1:
    """Write a number's parts in the dtype that the loop takes. Return how many there are."""
    cdef int code = loop.codes[operand], overflows = 0, count = 0
    cdef bint is_real = code == FLOAT32 or code == FLOAT64
    cdef int64_t whole
    if type(number) is int:
        whole = PyLong_AsLongLongAndOverflow(number, &overflows)
        if not overflows and (is_real or (INT8 <= code <= UINT64 and fits(whole, code))):
            words[0] = float_word(<double>whole, code) if is_real else whole
            return 1
    elif is_real and (type(number) is float or type(number) is numpy_float64):
        if code == FLOAT64 or fabs(PyFloat_AS_DOUBLE(number)) <= FLT_MAX:
            words[0] = float_word(PyFloat_AS_DOUBLE(number), code)
            return 1
    for part in loop.converters[operand](number)[:2]:
        if code >= FLOAT16:
            words[count] = float_word(part, code)
        else:
            words[count] = <int64_t><uint64_t>part if code == UINT64 else <int64_t>part
        count += 1
    return count
