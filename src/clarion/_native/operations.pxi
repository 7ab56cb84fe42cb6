# Operations, the dtypes that they take and give, and the packing of numbers as operands.

# The kinds of operation that the core treats differently.
cpdef enum Role:
    # Computes each element of the result from the operands' elements at the same index.
    MAP
    # A map that gives a 0-d array where the others give a scalar.
    WHERE
    # A map that only copies its operand, converting the dtype.
    CAST
    # Takes a hidden last operand: the index of each element.
    POSITIONAL
    # The second operand is an offset in elements, which a gather adds when it reads the first
    # operand, and a scatter adds when it writes the result.
    GATHER
    SCATTER
    # Creates a storage and writes nothing.
    EMPTY

cdef enum:
    MOST_OPERANDS = 254
    # A loop's key has six bits for each operand's type, for up to this many operands.
    KEYED_OPERANDS = 9
    NO_CASE = -1

# Python's number types, then NumPy's that a device can hold, then the long doubles. Their codes
# come after those of the dtypes.
cdef list NUMBER_TYPES = [bool, int, float, complex] + sorted(
    {kind for kind in np.sctypeDict.values() if np.dtype(kind).kind in "biufc"},
    key=lambda kind: (kind in (np.longdouble, np.clongdouble), np.dtype(kind).char),
)
cdef dict NUMBER_CODES = {kind: CODES + place for place, kind in enumerate(NUMBER_TYPES)}
cdef int FIRST_WIDE_NUMBER = CODES + len(NUMBER_TYPES) - 2
cdef object numpy_float64 = np.float64
cdef int64_t loop_count = 0


cdef class Operation:
    """An operation that a tape can record.

    ``resolve`` takes the operands' types, and returns the dtypes to cast them to and the result's.
    """

    cdef readonly object name, resolve
    cdef readonly int cost
    cdef readonly Role role
    cdef dict loops
    # The last two loops used. Often one is for two arrays, and the other for an array and a number.
    cdef uint64_t latest_key, earlier_key
    cdef Loop latest_loop, earlier_loop

    def __init__(self, name, cost, resolve, Role role=Role.MAP):
        self.name, self.cost, self.resolve, self.role = name, cost, resolve, role
        self.loops = {}


@cython.final
cdef class Loop:
    """An operation, specialised for the types of its operands and destination, as in a ufunc.

    ``dtypes`` has the dtype that each operand is cast to, and then that of the result before it is
    cast to ``out``. ``converters`` has a function for each operand that is a number.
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
        """Set the interpreter's cases for this loop. A case of -1 means that none is needed.

        ``casts`` convert the operands, and ``finish`` converts the result. A reduction computes a
        state of ``state_size`` bytes for each element, and merges the states. One element takes as
        long as ``weight`` additions.
        """
        for place, case in enumerate(casts[:3]):
            self.casts[place] = case
        self.compute, self.merge, self.finish = compute, merge, finish
        self.state_size, self.weight, self.is_interpreted = state_size, weight, len(casts) <= 3


cdef inline int number_code(number) except -2:
    """Return the code of a number's type, or -1 if it is not a number."""
    if type(number) is float:
        return CODES + 2
    return CODES + 1 if type(number) is int else NUMBER_CODES.get(type(number), -1)


cdef inline int64_t float_word(double value, int code) noexcept:
    """Return the bits of a float argument. A float16 is passed to a kernel as a float32."""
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
    """Write a number in the loop's dtype. Return the count of words: two if it is complex."""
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
