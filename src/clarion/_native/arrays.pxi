# The state of an array, its operators, and basic indexing.

cdef extern from *:
    """
    #define NEW_INSTANCE(kind, arguments) \
        ((PyTypeObject *)(kind))->tp_new((PyTypeObject *)(kind), arguments, NULL)
    #define INHERIT(slot) own->nb_##slot = base->nb_##slot
    static void inherit_operators(PyTypeObject *kind, PyTypeObject *from) {
        PyNumberMethods *own = kind->tp_as_number, *base = from->tp_as_number;
        INHERIT(add), INHERIT(subtract), INHERIT(multiply), INHERIT(true_divide);
        INHERIT(floor_divide), INHERIT(remainder), INHERIT(lshift), INHERIT(rshift);
        INHERIT(and), INHERIT(or), INHERIT(xor);
    }
    """
    object NEW_INSTANCE(type, tuple)
    void inherit_operators(type, type)

OPERATORS = tuple((
    "less less_equal equal not_equal greater greater_equal add subtract multiply divide "
    "floor_divide remainder power bitwise_and bitwise_or bitwise_xor left_shift right_shift "
    "negative positive absolute invert square cast"
).split())
"""The operations that the core records by itself. The first six follow ``Py_LT`` to ``Py_GE``."""

cdef enum Operator:
    PLUS = 6
    MINUS, TIMES, OVER, FLOOR_OVER, REMAINDER, POWER, AND, OR, XOR, LEFT, RIGHT
    NEGATIVE, POSITIVE, ABSOLUTE, INVERT, SQUARE, COPY

cdef list operations = []
cdef Handle spare = None
cdef tuple array_like = (bool, np.bool, list, tuple, range, np.ndarray)
cdef object numpy_integer = np.integer


def connect_arrays(type kind not None, by_name):
    """Register the array class, and the operation that each name in ``OPERATORS`` records."""
    if not issubclass(kind, Handle):
        raise TypeError(f"{kind} is no class of arrays")
    # Copy the base class's operator slots, or Python would look them up by name at every use.
    inherit_operators(kind, Handle)
    operations[:] = [<Operation?>by_name[name] for name in OPERATORS]


@cython.no_gc_clear
cdef class Handle:
    """The base class of arrays: a storage, a layout and an offset in bytes.

    An array with a ``_selection`` is a lazy ``a[mask]``. Its length is not known yet, and it has
    the storage and layout of an empty array. Code that needs those calls ``resolved`` first. See
    `_numpy/selections.py`.
    """

    cdef Storage storage
    cdef Layout layout
    cdef int64_t offset
    # For a view, the array that owns the memory.
    cdef public Handle _base
    cdef public object _selection
    cdef object __weakref__

    def __dealloc__(self):
        if self.storage is not None:
            self.storage.count_holder(-1)

    @property
    def _storage(self):
        return resolved(self).storage

    @_storage.setter
    def _storage(self, Storage storage not None):
        resolved(self).hold(storage)

    @property
    def _layout(self):
        return resolved(self).layout

    @_layout.setter
    def _layout(self, Layout layout not None):
        resolved(self).layout = layout

    @property
    def _offset(self):
        return resolved(self).offset

    @_offset.setter
    def _offset(self, int64_t offset):
        resolved(self).offset = offset

    @cython.final
    cdef inline int hold(self, Storage storage) except -1:
        storage.count_holder(1)
        if self.storage is not None:
            self.storage.count_holder(-1)
        self.storage = storage
        return 0

    def _become(self, Handle other not None):
        """Replace this array's selection with ``other``, which holds the selected elements."""
        self.layout, self.offset = resolved(other).layout, other.offset
        self.hold(other.storage)
        self._selection = None

    def __len__(self):
        if not resolved(self).layout.rank:
            raise TypeError("len() of a 0-d array")
        return self.layout.extents[0]

    def __getitem__(self, key):
        cdef int64_t shift
        cdef bint is_element
        cdef Layout layout = select(resolved(self).layout, key, &shift, &is_element)
        if layout is None:
            return self._select(key)
        return copy_of_element(self, layout, shift) if is_element else view(self, layout, shift)

    def __setitem__(self, key, value):
        cdef int64_t shift
        cdef bint is_element
        if resolved(self).layout.is_scalar:
            raise TypeError(f"a {self.layout.dtype} scalar does not support item assignment")
        cdef Layout layout = select(self.layout, key, &shift, &is_element)
        if layout is None:
            self._assign_selected(key, value)
            return
        cdef Handle target = new_handle(type(self), self.storage, layout, self.offset + shift)
        cdef PyObject *operand = <PyObject *>value
        if is_same_view(value, target) and layout.writeable:
            return
        if isinstance(value, Handle) and (<Handle>value).storage is self.storage and type(key) is int:
            self._check_row_move()
        if needs_no_conversion(value, layout):
            self.storage.runtime.tape().add(type(self), operations[COPY], &operand, 1, target)
        else:
            target._assign(value)

    def __delitem__(self, key):
        raise ValueError("cannot delete array elements")

    def __richcmp__(self, other, int relation):
        return binary(relation, self, other, False)

    def __add__(x, y):
        return binary(PLUS, x, y, False)

    def __sub__(x, y):
        return binary(MINUS, x, y, False)

    def __mul__(x, y):
        return binary(TIMES, x, y, False)

    def __truediv__(x, y):
        return binary(OVER, x, y, False)

    def __floordiv__(x, y):
        return binary(FLOOR_OVER, x, y, False)

    def __mod__(x, y):
        return binary(REMAINDER, x, y, False)

    def __pow__(x, y, modulus):
        return binary(POWER, x, y, False) if modulus is None else NotImplemented

    def __and__(x, y):
        return binary(AND, x, y, False)

    def __or__(x, y):
        return binary(OR, x, y, False)

    def __xor__(x, y):
        return binary(XOR, x, y, False)

    def __lshift__(x, y):
        return binary(LEFT, x, y, False)

    def __rshift__(x, y):
        return binary(RIGHT, x, y, False)

    def __iadd__(self, other):
        return binary(PLUS, self, other, True)

    def __isub__(self, other):
        return binary(MINUS, self, other, True)

    def __imul__(self, other):
        return binary(TIMES, self, other, True)

    def __itruediv__(self, other):
        return binary(OVER, self, other, True)

    def __ifloordiv__(self, other):
        return binary(FLOOR_OVER, self, other, True)

    def __imod__(self, other):
        return binary(REMAINDER, self, other, True)

    def __ipow__(self, other, modulus):
        return binary(POWER, self, other, True)

    def __iand__(self, other):
        return binary(AND, self, other, True)

    def __ior__(self, other):
        return binary(OR, self, other, True)

    def __ixor__(self, other):
        return binary(XOR, self, other, True)

    def __ilshift__(self, other):
        return binary(LEFT, self, other, True)

    def __irshift__(self, other):
        return binary(RIGHT, self, other, True)

    def __neg__(self):
        return unary(NEGATIVE, self)

    def __pos__(self):
        return unary(POSITIVE, self)

    def __abs__(self):
        return unary(ABSOLUTE, self)

    def __invert__(self):
        return unary(INVERT, self)


cdef inline bint is_selection(x) noexcept:
    return isinstance(x, Handle) and (<Handle>x)._selection is not None


cdef inline Handle resolved(Handle x):
    """Return ``x``, after computing its selection if it has one."""
    selection = x._selection
    if selection is not None:
        selection.resolve()
    return x


def array_over(type kind not None, Storage storage not None, Layout layout not None, int64_t offset=0):
    if not issubclass(kind, Handle):
        raise TypeError(f"{kind} is no class of arrays")
    return new_handle(kind, storage, layout, offset)


def record_plain(Operation operation not None, tuple operands not None, into=None):
    """Record an operation on arrays and numbers.

    Return None if an operand needs the general path: a list, a selection or an int that overflows.
    """
    cdef Handle array = None
    for operand in operands:
        if not isinstance(operand, Handle):
            if not 0 <= number_code(operand) < FIRST_WIDE_NUMBER:
                return None
        elif (<Handle>operand)._selection is not None:
            return None
        elif array is None:
            array = <Handle>operand
    if array is None:
        return None
    try:
        return array.storage.runtime.tape().add(
            type(array), operation, PySequence_Fast_ITEMS(operands), len(operands), into
        )
    except OverflowError:
        return None


cdef inline Handle new_handle(type kind, Storage storage, Layout layout, int64_t offset):
    cdef Handle array = <Handle>NEW_INSTANCE(kind, ())
    storage.count_holder(1)
    array.storage, array.layout, array.offset = storage, layout, offset
    return array


cpdef Handle view(Handle x, Layout layout, int64_t shift=0):
    """Return a view of the memory of ``x`` that starts ``shift`` bytes after it."""
    cdef PyObject *operand = <PyObject *>x
    if resolved(x).layout.is_scalar:
        # A scalar is immutable, so the view is of a copy.
        own = make_layout(0, NULL, NULL, x.layout.code, True, False)
        x = x.storage.runtime.tape().add(type(x), operations[COPY], &operand, 1, own)
    cdef Handle result = new_handle(type(x), x.storage, layout, x.offset + shift)
    result._base = x if x._base is None else x._base
    return result


cdef Handle copy_of_element(Handle x, Layout layout, int64_t shift):
    # The tape keeps no reference to an operand, so one spare handle serves every call.
    global spare
    cdef Handle element = spare if spare is not None else Handle()
    cdef PyObject *operand = <PyObject *>element
    spare, element.storage = None, x.storage
    element.layout, element.offset = layout, x.offset + shift
    try:
        result = x.storage.runtime.tape().add(type(x), operations[COPY], &operand, 1, None)
    finally:
        spare, element.storage = element, None
    # If the host has the element cached, pass it on, so that reading the copy needs no wait. That
    # speeds up loops that index with elements, such as a loop over a sparse matrix.
    cdef char *known = x.storage.on_host(x.offset + shift, layout.nbytes)
    if known != NULL:
        (<Handle>result).storage.page = PyBytes_FromStringAndSize(known, layout.nbytes)
    return result


cdef inline Handle unary(int which, Handle x):
    cdef PyObject *operand = <PyObject *>x
    if x._selection is not None:
        result = x._operate_selected(OPERATORS[which], (x,), False)
        if result is not None:
            return result
    return x.storage.runtime.tape().add(type(x), operations[which], &operand, 1, None)


cdef object binary(int which, x, y, bint in_place):
    cdef bint is_reflected = not isinstance(x, Handle)
    cdef Handle array = <Handle>(y if is_reflected else x)
    cdef PyObject **operands = [<PyObject *>x, <PyObject *>y]
    other = x if is_reflected else y
    if array._selection is not None or is_selection(other):
        result = array._operate_selected(OPERATORS[which], (x, y), in_place)
        if result is not None:
            return result
    # A scalar is immutable, so `+=` makes a new one.
    out = array if in_place and not array.layout.is_scalar else None
    if which == POWER:
        # Only squares are recorded here. Other powers depend on the values of their operands.
        if type(y) is int and y == 2 and FLOAT32 <= array.layout.code <= FLOAT64:
            return array.storage.runtime.tape().add(type(array), operations[SQUARE], operands, 1, out)
    elif type(other) is type(array) or 0 <= number_code(other) < FIRST_WIDE_NUMBER:
        try:
            return array.storage.runtime.tape().add(type(array), operations[which], operands, 2, out)
        except OverflowError:
            # A comparison accepts an int of any size, which the general path handles.
            if which >= PLUS:
                raise
    return array._operate(OPERATORS[which], other, is_reflected, out)


cpdef bint is_same_view(value, Handle target) except -1:
    """Whether ``value`` is the same view as ``target``, as at the end of ``a[i:j] += x``."""
    return (
        isinstance(value, Handle) and resolved(<Handle>value).storage is resolved(target).storage
        and (<Handle>value).offset == target.offset
        and (<Handle>value).layout.equals(target.layout)
    )


cdef inline bint needs_no_conversion(value, Layout target) except -1:
    if isinstance(value, Handle):
        return (<Handle>value).layout.code == target.code and (<Handle>value).layout.rank <= target.rank
    return target.code != BOOL and (type(value) is int or (type(value) is float and target.code >= FLOAT16))


cpdef bint is_advanced(entry) except -1:
    """Whether an entry of an index is an array. A 0-d array is, but an integer scalar is not."""
    if isinstance(entry, Handle):
        return not (<Handle>entry).layout.is_scalar or (<Handle>entry).layout.code == BOOL
    if isinstance(entry, numpy_integer):
        return False
    return isinstance(entry, array_like) or getattr(entry, "ndim", 0) > 0


cdef object as_index(entry):
    try:
        return operator.index(entry)
    except TypeError:
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None (`newaxis`) and integer or "
            f"boolean arrays are valid indices, not {entry!r}"
        ) from None


cdef Layout select(Layout layout, key, int64_t *shift, bint *is_element):
    """Return the layout that a basic index selects, or None if the index has arrays.

    ``shift`` is set to the change in offset, and ``is_element`` to whether the result is a scalar.
    """
    cdef PyObject *only = <PyObject *>key
    cdef PyObject **entries = PySequence_Fast_ITEMS(key) if type(key) is tuple else &only
    cdef Py_ssize_t place, count = len(<tuple>key) if type(key) is tuple else 1
    cdef Py_ssize_t indexed = 0, ellipses = 0, rank = layout.rank, start, stop, step
    for place in range(count):
        entry = <object>entries[place]
        if entry is Ellipsis:
            ellipses += 1
        elif entry is None:
            rank += 1
        else:
            indexed += 1
            if type(entry) is not slice:
                rank -= 1
                if type(entry) is not int and is_advanced(entry):
                    return None
    if ellipses > 1:
        raise IndexError(f"an index can only have a single ellipsis ('...'): {key!r}")
    if indexed > layout.rank:
        raise IndexError(
            f"too many indices for array: array is {layout.rank}-dimensional, "
            f"but {indexed} were indexed"
        )
    check_dimensions(rank)

    cdef int64_t[MAX_RANK] extents, steps
    cdef int64_t index, extent
    cdef int axis = 0, overflows = 0
    rank, shift[0] = 0, 0
    for place in range(count + 1):
        # A key without an ellipsis acts as if it ended with one.
        entry = <object>entries[place] if place < count else Ellipsis
        if type(entry) is slice:
            PySlice_Unpack(entry, &start, &stop, &step)
            extent = PySlice_AdjustIndices(layout.extents[axis], &start, &stop, step)
            shift[0] += start * layout.steps[axis] if extent else 0
            extents[rank], steps[rank] = extent, layout.steps[axis] * (step if extent > 1 else 1)
            axis, rank = axis + 1, rank + 1
        elif entry is None:
            extents[rank], steps[rank] = 1, 0
            rank += 1
        elif entry is Ellipsis:
            for _ in range(layout.rank - (indexed if place < count else axis)):
                extents[rank], steps[rank] = layout.extents[axis], layout.steps[axis]
                axis, rank = axis + 1, rank + 1
        else:
            entry = entry if type(entry) is int else as_index(entry)
            index, extent = PyLong_AsLongLongAndOverflow(entry, &overflows), layout.extents[axis]
            if overflows or not -extent <= index < extent:
                raise IndexError(f"index {entry} is out of bounds for axis {axis} with size {extent}")
            shift[0] += (index + extent if index < 0 else index) * layout.steps[axis]
            axis += 1
    is_element[0] = not (rank or ellipses)
    return make_layout(rank, extents, steps, layout.code, layout.writeable, False)


def locate(Layout layout not None, key):
    """Return the layout that a basic index selects, and the change in offset, in bytes."""
    cdef int64_t shift
    cdef bint is_element
    return select(layout, key, &shift, &is_element), shift
