# Outlines: the part of a tape's entry that follows from its operation and its operands' layouts.
#
# That is the loop, the broadcast shape, every stride, the result's layout and the cost. A loop in
# the user's program meets the same few outlines at each step, so each tape caches them.

cdef enum:
    OUTLINE_BITS = 8
    MOST_CACHED_OPERANDS = 3
    # With a cache line for each, this many elements no longer fit in the L1 cache.
    MANY_LINES = 512
    LINE_BYTES = 64


@cython.final
cdef class Outline:
    # What it was drawn for: see `outline_for`. The operation is None if it must not be used again.
    cdef Operation operation
    cdef list keys
    cdef int mode

    cdef Loop loop
    cdef Layout layout
    cdef int rank
    cdef uint64_t axes
    # The entry's sizes, but for the offsets and the bytes of an existing destination.
    cdef Words sizes
    cdef double elements
    # Whether the interpreter can run it, and in about how many nanoseconds.
    cdef bint is_small
    cdef int64_t duration

    def __cinit__(self):
        self.keys, self.sizes = [None] * (MOST_CACHED_OPERANDS + 1), Words()

    cdef int draw(
        self, Runtime runtime, Operation operation, PyObject **operands, int count, into
    ) except -1:
        """Work out everything, for operands and an ``into`` as in ``Tape.record``."""
        cdef bint writes = is_handle(<PyObject *>into)
        cdef Layout layout = None, shared = None, own
        cdef int64_t[MAX_RANK] shape
        cdef int64_t *strides[MOST_OPERANDS + 1]
        cdef int place, arrays = 0, axis
        cdef uint64_t axes = 0
        if writes or type(into) is Layout:
            layout = (<Handle>into).layout if writes else into
        cdef int code = -1 if layout is None else layout.code
        cdef Loop loop = loop_for(runtime, operation, operands, count, code, writes)
        cdef int rank = shape_of(operands, count, shape)
        if writes:
            check_output(operation, rank, shape, layout)
        if layout is not None:
            rank = layout.rank
            memcpy(shape, layout.extents, rank * sizeof(int64_t))

        self.sizes.length = 0
        cdef int64_t *sizes = self.sizes.room((count + 3) * (rank + 1))
        cdef int64_t *out = sizes + rank + 1
        cdef int64_t *view = out + rank + 1
        memcpy(sizes, shape, rank * sizeof(int64_t))
        for place in range(count):
            if is_handle(operands[place]):
                own = (<Handle>operands[place]).layout
                broadcast_steps(own, rank, shape, view + 1)
                strides[arrays] = view + 1
                shared = own if not arrays or shared is own else None
                arrays, view = arrays + 1, view + rank + 1

        if into is not None or operation.role != Role.MAP:
            shared = None
        elif shared is not None and shared.is_kept_by_maps and shared.code == loop.out:
            layout = shared
        if layout is not None:
            broadcast_steps(layout, rank, shape, out + 1)
        else:
            for axis in () if into is None else into[0]:
                axes |= 1ULL << (axis & 63)
            # NumPy's products and positions are in C order, whatever their operands are in.
            if axes and (arrays > 1 or operation.role == Role.POSITIONAL):
                arrays = 0
            layout = result_layout(
                rank, shape, strides, arrays, axes, into is None or into[1], loop.out,
                operation.role != Role.WHERE, out + 1,
            )
            layout.is_kept_by_maps |= layout is shared
        if operation.role == Role.POSITIONAL:
            count_positions(rank, shape, axes if axes else ~0ULL, view)
            view += rank + 1
        sizes[rank], out[0], self.sizes.length = layout.nbytes, 0, view - sizes
        self.loop, self.layout, self.rank, self.axes = loop, layout, rank, axes
        self.elements = operation.role != Role.EMPTY
        for place in range(rank):
            self.elements *= shape[place]
        strides[arrays] = out + 1
        self.price(runtime.tariff, strides, arrays + 1)
        return 0

    cdef inline void price(self, Tariff tariff, int64_t **strides, int views) noexcept:
        cdef double size = self.elements
        cdef int place
        self.is_small = tariff is not None and self.loop.is_interpreted and size <= tariff.most_elements
        self.duration = 0
        if self.is_small and size:
            self.duration = tariff.of(size, self.loop.weight, self.axes != 0)
            for place in range(views if size >= MANY_LINES else 0):
                self.duration += <int64_t>(tariff.scattered * size) * is_scattered(self.rank, strides[place])


@cython.nonecheck(False)
cdef inline PyObject *outline_for(
    list cache, Runtime runtime, Operation operation, PyObject **operands, int count, into
) except NULL:
    """Return an outline from a tape's cache, drawing it if need be. The cache owns the reference."""
    cdef PyObject *keys[MOST_CACHED_OPERANDS + 1]
    cdef int place, known = min(count, <int>MOST_CACHED_OPERANDS)
    cdef uint64_t digest = <uintptr_t><PyObject *>operation
    # An exact caller must not find a loop that was narrowed for another caller.
    cdef bint must_be_exact = not runtime.fp64 and is_exact.get(), writes = is_handle(<PyObject *>into)
    cdef int mode = count << 2 | writes << 1 | must_be_exact
    # An array stands for its layout, and a number for its type.
    for place in range(known):
        keys[place] = <PyObject *>operands[place].ob_type
        if is_handle(operands[place]):
            keys[place] = <PyObject *>(<Handle>operands[place]).layout
        digest = 31 * digest + <uintptr_t>keys[place]
    keys[known] = <PyObject *>(<Handle>into).layout if writes else <PyObject *>into
    digest = (31 * digest + <uintptr_t>keys[known]) * 0x9E3779B97F4A7C15ULL >> (64 - OUTLINE_BITS)
    cdef PyObject *outline = item(cache, digest)
    if (
        outline != <PyObject *>None and (<Outline>outline).operation is operation
        and (<Outline>outline).mode == mode
    ):
        for place in range(known + 1):
            if item((<Outline>outline).keys, place) != keys[place]:
                break
        else:
            return outline
    return draw_outline(cache, digest, runtime, operation, operands, count, into, keys, mode)


cdef PyObject *draw_outline(
    list cache, int index, Runtime runtime, Operation operation, PyObject **operands, int count, into,
    PyObject **keys, int mode,
) except NULL:
    if cache[index] is None:
        cache[index] = Outline()
    cdef Outline outline = <Outline>cache[index]
    cdef int place
    outline.operation = None
    for place in range(min(count, <int>MOST_CACHED_OPERANDS) + 1):
        outline.keys[place] = <object>keys[place]
    outline.draw(runtime, operation, operands, count, into)
    if count <= MOST_CACHED_OPERANDS and (into is None or type(<object>keys[count]) is Layout):
        outline.operation, outline.mode = operation, mode
    return <PyObject *>outline


cdef Loop loop_for(
    Runtime runtime, Operation operation, PyObject **operands, int count, int out, bint writes
):
    cdef uint64_t key = (out + 1) << 2 | writes << 1 | runtime.fp64
    cdef uint8_t[MOST_OPERANDS] codes
    cdef int place, code
    if not runtime.fp64 and is_exact.get():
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
        loop = runtime._loop(operation, types, DTYPES[out] if out >= 0 else None, writes)
        loop = operation.loops.setdefault(full_key, <Loop?>loop)
    if count < KEYED_OPERANDS:
        operation.earlier_key, operation.earlier_loop = operation.latest_key, operation.latest_loop
        operation.latest_key, operation.latest_loop = key, loop
    return loop


cdef inline int shape_of(PyObject **operands, int count, int64_t *shape) except -1:
    """Broadcast the operands' shapes, and return the rank."""
    cdef int place, axis, rank = 0
    cdef Layout layout
    for place in range(count):
        if isinstance(<object>operands[place], Handle):
            rank = max(rank, (<Handle>operands[place]).layout.rank)
    for axis in range(rank):
        shape[axis] = 1
    for place in range(count if rank else 0):
        if isinstance(<object>operands[place], Handle):
            layout = (<Handle>operands[place]).layout
            if not broadcast_into(rank, shape, layout.rank, layout.extents):
                given = [<object>operands[axis] for axis in range(count)]
                raise mismatch([x._layout.shape for x in given if isinstance(x, Handle)])
    return rank


cdef inline int check_output(Operation operation, int rank, int64_t *shape, Layout out) except -1:
    cdef int axis, added = out.rank - rank
    if not out.writeable:
        raise ValueError("assignment destination is read-only")
    for axis in range(0 if operation.role == Role.CAST else rank):
        if added < 0 or (shape[axis] != 1 and shape[axis] != out.extents[axis + added]):
            raise ValueError(
                f"non-broadcastable output operand with shape {out.shape} doesn't match the "
                f"broadcast shape {broadcast_shape([as_tuple(shape, rank), out.shape])}"
            )
    return 0


cdef inline Layout result_layout(
    int rank, int64_t *shape, int64_t **strides, int operands, uint64_t axes, bint keepdims,
    int code, bint may_be_scalar, int64_t *over_shape,
):
    """Return a result's layout, and set ``over_shape`` to its strides over ``shape``."""
    cdef int64_t[MAX_RANK] extents, steps, order
    cdef int axis, kept = 0
    for axis in range(rank):
        extents[axis] = 1 if axes >> axis & 1 else shape[axis]
    order_axes(rank, strides, operands, order)
    dense_steps(rank, extents, order, code, steps)
    for axis in range(rank):
        over_shape[axis] = 0 if extents[axis] == 1 else steps[axis]
        if keepdims or not axes >> axis & 1:
            extents[kept], steps[kept] = extents[axis], steps[axis]
            kept += 1
    return make_layout(kept, extents, steps, code, True, may_be_scalar and not kept)


cdef void count_positions(int rank, int64_t *shape, uint64_t axes, int64_t *view) noexcept:
    """Fill in a view whose address for each element is its C-order index along ``axes``."""
    cdef uint64_t step = sizeof(int64_t)
    cdef int axis
    view[0] = 0
    for axis in reversed(range(rank)):
        view[axis + 1] = 0
        if axes >> axis & 1 and shape[axis] > 1:
            view[axis + 1] = step
            step *= shape[axis]


cdef inline bint is_scattered(int rank, int64_t *strides) noexcept:
    """Whether each element of a view is in a different cache line."""
    cdef int axis
    cdef bint moves = False
    for axis in range(rank):
        if 0 < llabs(strides[axis]) < LINE_BYTES:
            return False
        moves |= strides[axis] != 0
    return moves
