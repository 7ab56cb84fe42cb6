# Growable arrays of 64-bit integers, which hold tapes, traces and arguments.

cdef enum:
    LEAST_CAPACITY = 12


@cython.final
cdef class Words:
    cdef int64_t *data
    cdef Py_ssize_t length, capacity

    def __dealloc__(self):
        PyMem_Free(self.data)

    @cython.nonecheck(False)
    cdef inline int64_t *room(self, Py_ssize_t count) except NULL:
        """Return a pointer to room for ``count`` more words. The caller then calls ``advance``."""
        if self.length + count >= self.capacity:
            self.grow(2 * (self.length + count) + LEAST_CAPACITY)
        return self.data + self.length

    cdef int grow(self, Py_ssize_t capacity) except -1:
        cdef void *larger = PyMem_Realloc(self.data, capacity * sizeof(int64_t))
        if larger == NULL:
            raise MemoryError
        self.data, self.capacity = <int64_t *>larger, capacity
        return 0

    @cython.nonecheck(False)
    cdef inline Py_ssize_t advance(self, Py_ssize_t count) noexcept:
        """Add to ``length``, and return what it was."""
        self.length = self.length + count
        return self.length - count

    @cython.nonecheck(False)
    cdef inline int append(self, int64_t word) except -1:
        self.room(1)[0] = word
        self.advance(1)
        return 0

    @cython.nonecheck(False)
    cdef inline int64_t *stage(self, Words other) except NULL:
        """Copy ``other``, which is not empty, to the room past the end. Return where that is."""
        cdef int64_t *start = self.room(max(other.length, <Py_ssize_t>LEAST_CAPACITY))
        # A copy of a constant size needs no call.
        if other.length <= LEAST_CAPACITY:
            memcpy(start, other.data, LEAST_CAPACITY * sizeof(int64_t))
        else:
            memcpy(start, other.data, other.length * sizeof(int64_t))
        return start

    cdef bint assign(self, Words other) except False:
        self.length = 0
        memcpy(self.room(other.length), other.data, other.length * sizeof(int64_t))
        self.length = other.length
        return True

    cdef bytes as_bytes(self):
        return PyBytes_FromStringAndSize(<char *>self.data, self.length * sizeof(int64_t))


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept:
    """One step of a hash that is the same in every process."""
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 29


cdef inline uint64_t hash_of(const int64_t *words, Py_ssize_t count) noexcept:
    # Four chains of multiplications overlap in the processor.
    cdef uint64_t[4] states = [count, 1, 2, 3]
    cdef Py_ssize_t each, lane
    for each in range(count >> 2):
        for lane in range(4):
            states[lane] = mix(states[lane], words[4 * each + lane])
    for each in range(count & -4, count):
        states[0] = mix(states[0], words[each])
    return mix(mix(mix(mix(0, states[0]), states[1]), states[2]), states[3])


cdef tuple as_tuple(const int64_t *words, int count):
    return tuple([words[each] for each in range(count)])


cdef inline PyObject *item(list items, Py_ssize_t index) noexcept:
    """Borrow an item, with no check of the index."""
    return PyList_GET_ITEM(items, index)


cdef inline void set_item(list items, Py_ssize_t index, value) noexcept:
    """Replace an item, with no check of the index."""
    cdef PyObject *old = item(items, index)
    if old != <PyObject *>value:
        Py_INCREF(value)
        PyList_SET_ITEM(items, index, value)
        Py_XDECREF(old)
