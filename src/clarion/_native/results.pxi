# The shape and the layout of an operation's result.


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
