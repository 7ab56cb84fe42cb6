# Layouts: shape, strides and dtype, and NumPy's rules for the layout of a result.

cdef enum:
    MAX_RANK = 64
    INLINE_RANK = 4
    CACHED_LAYOUTS = 4096

cdef enum Code:
    BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128, CODES

MAX_DIMENSIONS = MAX_RANK

cdef tuple DTYPES = tuple([
    np.dtype(name)
    for name in (
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
        "float16 float32 float64 complex64 complex128"
    ).split()
])
cdef dict CODE_OF = {dtype: code for code, dtype in enumerate(DTYPES)}
cdef int[CODES] ITEMSIZES = [dtype.itemsize for dtype in DTYPES]
# A cache of layouts, indexed by hash. Reusing a layout also reuses its shape and strides tuples.
cdef list layout_cache = [None] * CACHED_LAYOUTS


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Layout:
    """Shape, strides in bytes and dtype. Make one with :func:`layout_of`."""

    cdef int rank, code
    # The extents and the strides, in one allocation.
    cdef int64_t *extents
    cdef int64_t *steps
    cdef int64_t[2 * INLINE_RANK] inline_words
    cdef uint64_t digest
    # Set once a map of operands with this layout is seen to give a result with it too.
    cdef bint is_kept_by_maps
    cdef tuple shape_tuple, strides_tuple
    # The layout of `a[i]`, once that has been asked for.
    cdef Layout row
    cdef readonly int64_t size, nbytes
    cdef readonly bint writeable
    # True where NumPy would return an immutable scalar rather than a 0-d array.
    cdef readonly bint is_scalar

    def __dealloc__(self):
        if self.rank > INLINE_RANK:
            PyMem_Free(self.extents)

    @property
    def dtype(self):
        return DTYPES[self.code]

    @property
    def shape(self):
        if self.shape_tuple is None:
            self.shape_tuple = as_tuple(self.extents, self.rank)
        return self.shape_tuple

    @property
    def strides(self):
        if self.strides_tuple is None:
            self.strides_tuple = as_tuple(self.steps, self.rank)
        return self.strides_tuple

    def __hash__(self):
        return self.digest >> 2

    def __eq__(self, other):
        return type(other) is Layout and self.equals(other)

    cdef inline bint equals(self, Layout other) noexcept:
        return self is other or self.matches(
            other.rank, other.extents, other.steps, other.code, other.writeable, other.is_scalar
        )

    @cython.nonecheck(False)
    cdef inline bint matches(
        self, int rank, int64_t *extents, int64_t *steps, int code, bint writeable, bint is_scalar
    ) noexcept:
        cdef int axis
        if rank != self.rank or code != self.code:
            return False
        for axis in range(rank):
            if extents[axis] != self.extents[axis] or steps[axis] != self.steps[axis]:
                return False
        return writeable == self.writeable and is_scalar == self.is_scalar

    def restrided(self, shape, strides):
        """Return a layout with another shape and strides, and the same dtype and writeable flag."""
        return layout_of(shape, strides, DTYPES[self.code], self.writeable)

    def permuted(self, axes):
        """Return the layout of a view that has these axes, in this order."""
        shape, strides = self.shape, self.strides
        return self.restrided([shape[x] for x in axes], [strides[x] for x in axes])

    def is_dense(self, order):
        """Whether the elements are contiguous, with the axes in ``order``, slowest first."""
        cdef int64_t[MAX_RANK] axes
        cdef int64_t step = ITEMSIZES[self.code]
        cdef int place, axis
        for place in reversed(range(read_axes(order, self.rank, axes) if self.size else 0)):
            axis = axes[place]
            if self.extents[axis] != 1 and self.steps[axis] != step:
                return False
            step *= self.extents[axis]
        return True


cpdef check_dimensions(Py_ssize_t ndim):
    if ndim > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} dimensions, not {ndim}")


cdef object too_big(shape, int code):
    return ValueError(f"array is too big: shape {shape} of {DTYPES[code]} exceeds 2**63 bytes")


@cython.cdivision(True)
cdef int64_t checked_size(int rank, int64_t *extents, int code) except -1:
    """Return the number of elements, or raise if the array is too big.

    As in NumPy, an empty array can be too big, since its strides are products of its other extents.
    """
    cdef int64_t size = 1, nbytes = ITEMSIZES[code], extent
    cdef int axis
    for axis in range(rank):
        extent = extents[axis]
        if extent < 0:
            raise ValueError(f"negative dimensions are not allowed: {as_tuple(extents, rank)}")
        if (nbytes | extent) >> 31 and extent > 0x7FFFFFFFFFFFFFFF // nbytes:
            raise too_big(as_tuple(extents, rank), code)
        size, nbytes = size * extent, nbytes * max(extent, 1)
    return size


@cython.nonecheck(False)
cdef Layout make_layout(
    int rank, int64_t *extents, int64_t *steps, int code, bint writeable, bint is_scalar
):
    cdef uint64_t digest = mix(0, code << 2 | writeable << 1 | is_scalar)
    cdef int axis
    cdef Layout layout
    for axis in range(rank):
        digest = mix(mix(digest, extents[axis]), steps[axis])
    layout = <Layout>item(layout_cache, digest % CACHED_LAYOUTS)
    if layout is not None and layout.matches(rank, extents, steps, code, writeable, is_scalar):
        return layout
    layout = Layout.__new__(Layout)
    layout.size = checked_size(rank, extents, code)
    layout.extents = layout.inline_words
    if rank > INLINE_RANK:
        layout.extents = <int64_t *>PyMem_Realloc(NULL, 2 * rank * sizeof(int64_t))
        if layout.extents == NULL:
            raise MemoryError
    layout.rank, layout.steps = rank, layout.extents + rank
    for axis in range(rank):
        layout.extents[axis], layout.steps[axis] = extents[axis], steps[axis]
    layout.code, layout.nbytes, layout.digest = code, layout.size * ITEMSIZES[code], digest
    layout.writeable, layout.is_scalar = writeable, is_scalar
    layout_cache[digest % CACHED_LAYOUTS] = layout
    return layout


cdef int read_words(items, int64_t *words) except -1:
    cdef int count = 0
    check_dimensions(len(items))
    for item in items:
        words[count] = operator.index(item) if type(item) is not int else item
        count += 1
    return count


cdef int read_axes(order, int rank, int64_t *axes) except -1:
    cdef int place, count = read_words(tuple(order), axes)
    for place in range(count):
        if count != rank or not 0 <= axes[place] < rank:
            raise ValueError(f"{as_tuple(axes, count)} is no order of {rank} axes")
    return count


def layout_of(shape, strides, dtype, bint writeable=True, bint is_scalar=False):
    cdef int64_t[MAX_RANK] extents, steps
    cdef int rank, code = CODE_OF[dtype]
    try:
        rank = read_words(shape, extents)
        if read_words(strides, steps) != rank:
            raise ValueError(f"the strides {strides} do not suit the shape {shape}")
    except OverflowError:
        raise too_big(tuple(shape), code) from None
    return make_layout(rank, extents, steps, code, writeable, is_scalar)


cdef int dense_steps(int rank, int64_t *extents, int64_t *order, int code, int64_t *steps) except -1:
    """Fill in contiguous strides. ``order`` has the axes slowest first. NULL is C order."""
    cdef int64_t step = ITEMSIZES[code]
    cdef int place, axis
    checked_size(rank, extents, code)
    for place in reversed(range(rank)):
        axis = order[place] if order else place
        steps[axis] = step
        step *= max(extents[axis], 1)
    return 0


def dense_layout(shape, dtype, order=None, bint is_scalar=False):
    """Return a contiguous layout. ``order`` has the axes slowest first. None is C order."""
    cdef int64_t[MAX_RANK] extents, steps, axes
    cdef int rank, code = CODE_OF[dtype]
    try:
        rank = read_words(shape, extents)
    except OverflowError:
        raise too_big(tuple(shape), code) from None
    if order is not None:
        read_axes(order, rank, axes)
    dense_steps(rank, extents, NULL if order is None else &axes[0], code, steps)
    return make_layout(rank, extents, steps, code, True, is_scalar)


cdef void order_axes(int rank, int64_t **strides, int operands, int64_t *order) noexcept:
    """Sort axes as NumPy's order ``K`` does: zero strides are ignored, and C wins conflicts."""
    cdef int axis, place, position, operand, other, votes
    cdef int64_t own, theirs
    # An insertion sort: each axis starts before the later ones, and moves past the slower of them.
    for axis in reversed(range(rank)):
        place = axis
        for position in range(axis + 1, rank):
            other, votes = order[position], 0
            for operand in range(operands):
                own, theirs = llabs(strides[operand][axis]), llabs(strides[operand][other])
                if own and theirs and votes >= 0:
                    votes = 1 if own < theirs else -1
            if votes < 0:
                break
            if votes:
                place = position
        for position in range(axis, place):
            order[position] = order[position + 1]
        order[place] = axis


def memory_order(int ndim, all_strides):
    """Return the axes, slowest first, in the memory order of operands with these strides."""
    cdef Words words = Words(), rows = Words()
    cdef int64_t[MAX_RANK] order
    cdef int operand, operands = len(all_strides)
    cdef int64_t **strides = <int64_t **>rows.room(operands)
    check_dimensions(ndim)
    words.room(operands * MAX_RANK)
    for operand in range(operands):
        strides[operand] = words.data + operand * MAX_RANK
        if read_words(all_strides[operand], strides[operand]) != ndim:
            raise ValueError(f"the strides {all_strides[operand]} are not those of {ndim} axes")
    order_axes(ndim, strides, operands, order)
    return as_tuple(order, ndim)


cdef inline bint broadcast_into(int rank, int64_t *shape, int own_rank, int64_t *own) noexcept:
    """Broadcast ``shape`` in place with one that has no more axes. Return whether that is valid."""
    cdef int axis
    shape += rank - own_rank
    for axis in range(own_rank):
        if shape[axis] == 1:
            shape[axis] = own[axis]
        elif own[axis] != 1 and own[axis] != shape[axis]:
            return False
    return True


cdef object mismatch(shapes):
    listed = " ".join(map(str, shapes))
    return ValueError(f"operands could not be broadcast together with shapes {listed}")


def broadcast_shape(shapes):
    cdef int64_t[MAX_RANK] result, own
    cdef int axis, own_rank, rank = max(map(len, shapes), default=0)
    check_dimensions(rank)
    for axis in range(rank):
        result[axis] = 1
    for shape in shapes:
        own_rank = read_words(shape, own)
        if not broadcast_into(rank, result, own_rank, own):
            raise mismatch(shapes)
    return as_tuple(result, rank)


cdef inline int broadcast_steps(Layout layout, int rank, int64_t *shape, int64_t *steps) except -1:
    """Fill in the strides that broadcast a layout to a shape. An axis of extent 1 gets zero."""
    cdef int axis, own, added = rank - layout.rank
    cdef bint fits = added >= 0
    for axis in range(rank if fits else 0):
        own, steps[axis] = axis - added, 0
        if own >= 0 and layout.extents[own] != 1:
            fits &= layout.extents[own] == shape[axis]
            steps[axis] = layout.steps[own]
    if not fits:
        raise ValueError(
            f"could not broadcast input array from shape {layout.shape} "
            f"into shape {as_tuple(shape, rank)}"
        )
    return 0


def broadcast_strides(Layout layout not None, shape):
    cdef int64_t[MAX_RANK] extents, steps
    cdef int rank = read_words(shape, extents)
    broadcast_steps(layout, rank, extents, steps)
    return as_tuple(steps, rank)
