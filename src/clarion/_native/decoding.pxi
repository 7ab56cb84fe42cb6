# Decoding a tape's entries for the planner and the checks. The caller holds the tape's lock.

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void *object)

cdef enum:
    DEEPEST_COMPARISON = 8


def entries_of(Tape tape not None, Trace trace, type view not None, type param not None):
    """Return the tape's entries. If a new trace is given, their sizes are symbols of that trace.

    An entry is ``(loop, flags, axes, shape, nbytes, destination, operands)``. An array is the named
    tuple ``view(slot, dtype, offset, strides, is_indexed)``, and a number is ``param(place, dtype)``.
    """
    cdef int position, place, rank, count, flags, at, number, slot, code, indexed
    cdef int64_t *form
    cdef list found = []
    if trace is not None:
        trace.inputs = tape.sizes.length
    for position in range(tape.length):
        form, at = tape.form.data + tape.form_at[position], tape.sizes_at[position]
        rank, count, flags = form[0] & 255, form[0] >> 8 & 255, form[0] >> 16 & 255
        shape, nbytes = sizes_from(tape, trace, at, rank, 1), sizes_from(tape, trace, at + rank, 1, -1)[0]
        at, number, views = at + rank + 1, tape.numbers_at[position], []
        rank *= not flags & IS_CALL
        role = role_of(tape.loops[position])
        indexed = 0 if role == Role.SCATTER else 1 if role == Role.GATHER else -1
        for place in range(count + 1):
            slot, code = form[2 + place] >> 8, form[2 + place] & 255
            if slot == NUMBERS:
                views.append(record(param, (number, DTYPES[code])))
                number += 1 + (code >= COMPLEX64)
                continue
            offset = sizes_from(tape, trace, at, 1, 0 if slot >= 0 else -1)[0]
            strides = sizes_from(tape, trace, at + 1, rank, ITEMSIZES[code])
            is_indexed = place == indexed or flags & IS_CALL != 0
            views.append(record(view, (slot, DTYPES[code], offset, strides, is_indexed)))
            at += rank + 1
        out = views.pop(0)
        found.append((tape.loops[position], flags, <uint64_t>form[1], shape, nbytes, out, tuple(views)))
    return found


cdef object record(type kind, tuple fields):
    """Make a named tuple. It is in no cycle, so the collector is spared from visiting it."""
    made = tuple.__new__(kind, fields)
    PyObject_GC_UnTrack(<void *>made)
    return made


def flows_of(Tape tape not None, int start):
    """Return the data flow of each entry from position ``start`` on.

    That is the slots that it reads, the slots that it writes, and the change in their number of
    uninitialised bytes. The change is positive for an empty array, negative for a write, and None
    for a call of a primitive, where it is not known.
    """
    cdef int position, place, rank, count
    cdef int64_t *form
    cdef int64_t *sizes
    cdef list found = []
    for position in range(max(start, 0), tape.length):
        form, sizes = tape.form.data + tape.form_at[position], tape.sizes.data + tape.sizes_at[position]
        rank, count = form[0] & 255, form[0] >> 8 & 255
        slots = [form[2 + place] >> 8 for place in range(count + 1) if form[2 + place] >> 8 < POSITIONS]
        if form[0] >> 16 & IS_CALL:
            found.append((slots, slots[form[1]:], None))
            continue
        nbytes = <object>ITEMSIZES[form[2] & 255]
        for place in range(rank):
            nbytes *= <object>sizes[place]
        is_empty = role_of(tape.loops[position]) == Role.EMPTY
        found.append((slots[1:], slots[:1], nbytes if is_empty else -nbytes))
    return found


cdef tuple sizes_from(Tape tape, Trace trace, int at, int count, int usual):
    """Return ``count`` sizes from index ``at``, as symbols if there is a trace.

    Zero and the ``usual`` value stay constants, since the planner would branch on them anyway. If
    ``usual`` is negative, every size is a symbol.
    """
    if trace is None:
        return as_tuple(tape.sizes.data + at, count)
    cdef list sizes = []
    for at in range(at, at + count):
        symbol = trace.symbol(at, tape.sizes.data[at])
        if usual >= 0 and tape.sizes.data[at] in (0, usual):
            sizes.append(symbol.__index__())
        else:
            sizes.append(symbol)
    return tuple(sizes)


def computes_alike(Tape tape not None, Handle first not None, Handle second not None):
    """Whether two arrays are results of the same operations on the same values."""
    cdef int start = tape.length
    if not (first.storage.slot_tape is tape and second.storage.slot_tape is tape):
        return False
    while start and tape.results[start - 1] is not None:
        start -= 1
    return (
        first.offset == second.offset and first.layout.equals(second.layout)
        and are_alike(tape, first.storage.slot, second.storage.slot, start, DEEPEST_COMPARISON)
    )


cdef bint are_alike(Tape tape, int first, int second, int start, int depth) except -1:
    """Whether two slots hold the same computation. No entry from ``start`` on may be a write."""
    if first == second:
        return True
    if min(first, second) < start or max(first, second) >= tape.length or not depth:
        return False
    cdef int64_t *one = tape.form.data + tape.form_at[first]
    cdef int64_t *other = tape.form.data + tape.form_at[second]
    cdef int place, rank = one[0] & 255, views = 2, numbers = 0
    if one[0] != other[0] or one[1] != other[1] or role_of(tape.loops[first]) == Role.EMPTY:
        return False
    for place in range(3, 3 + (one[0] >> 8 & 255)):
        if one[place] & 255 != other[place] & 255:
            return False
        if not are_alike(tape, one[place] >> 8, other[place] >> 8, start, depth - 1):
            return False
        views += one[place] >> 8 != NUMBERS
        numbers += (one[place] >> 8 == NUMBERS) * (1 + (one[place] & 255 >= COMPLEX64))
    one, other = tape.sizes.data + tape.sizes_at[first], tape.sizes.data + tape.sizes_at[second]
    if memcmp(one, other, views * (rank + 1) * sizeof(int64_t)):
        return False
    one = tape.arguments.numbers.data
    return not memcmp(
        one + tape.numbers_at[first], one + tape.numbers_at[second], numbers * sizeof(int64_t)
    )
