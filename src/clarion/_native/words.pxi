# Growable arrays of 64-bit integers, which hold tapes, traces and arguments.


@cython.final
cdef class Words:
    cdef int64_t *data
    cdef Py_ssize_t length, capacity

    def __dealloc__(self):
        PyMem_Free(self.data)

    cdef inline int64_t *room(self, Py_ssize_t count) except NULL:
        """Return a pointer to room for ``count`` more words. The caller then adds to ``length``."""
        if self.length + count >= self.capacity:
            self.grow(2 * (self.length + count) + 16)
        return self.data + self.length

    cdef int grow(self, Py_ssize_t capacity) except -1:
        cdef void *larger = PyMem_Realloc(self.data, capacity * sizeof(int64_t))
        if larger == NULL:
            raise MemoryError
        self.data, self.capacity = <int64_t *>larger, capacity
        return 0

    cdef inline int append(self, int64_t word) except -1:
        self.room(1)[0] = word
        self.length += 1
        return 0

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
    cdef uint64_t state = count
    cdef Py_ssize_t each
    for each in range(count):
        state = mix(state, words[each])
    return state


cdef tuple as_tuple(const int64_t *words, int count):
    return tuple([words[each] for each in range(count)])
