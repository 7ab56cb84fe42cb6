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
    #define IS_HEAP_TYPE(kind) PyType_HasFeature(kind, Py_TPFLAGS_HEAPTYPE)
    #define DESTRUCTOR(kind) (kind)->tp_dealloc
    #define SET_DESTRUCTOR(kind, function) (kind)->tp_dealloc = (function)
    """
    object NEW_INSTANCE(type, tuple)
    void inherit_operators(type, type)
    bint IS_HEAP_TYPE(type)
    destructor DESTRUCTOR(type)
    void SET_DESTRUCTOR(type, destructor)
    object PyObject_Init(PyObject *, type)
    void PyObject_GC_Track(void *)
    void PyObject_GC_UnTrack(void *)
    void Py_SET_REFCNT(PyObject *, Py_ssize_t)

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

cdef enum:
    MOST_FREE_ARRAYS = 32

cdef list operations = []
cdef type array_class = None
# Cython's own free lists do not serve a Python subclass.
cdef PyObject *free_arrays[MOST_FREE_ARRAYS]
cdef int free_array_count = 0
cdef Handle spare = None
cdef tuple array_like = (bool, np.bool, list, tuple, range, np.ndarray)
cdef object numpy_integer = np.integer


def connect_arrays(type kind not None, by_name):
    """Register the array class, and the operation that each name in ``OPERATORS`` records."""
    global array_class
    if kind.__base__ is not Handle or kind.__basicsize__ != Handle.__basicsize__ or kind.__dictoffset__:
        raise TypeError(f"{kind} must derive from Handle, and add no state")
    # Copy the base class's operator slots, or Python would look them up by name at every use.
    inherit_operators(kind, Handle)
    SET_DESTRUCTOR(kind, destroy_array)
    array_class = kind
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
            self.storage.runtime.tape().add(type(self), operator_of(COPY), &operand, 1, target)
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


cdef inline Operation operator_of(int which):
    return <Operation>item(operations, which)


cdef inline bint is_handle(PyObject *x) noexcept:
    cdef void *kind = x.ob_type
    return kind == <void *>array_class or (
        x != <PyObject *>None and kind != <void *>float and isinstance(<object>x, Handle)
    )


@cython.nonecheck(False)
cdef inline bint is_selection(PyObject *x) noexcept:
    return is_handle(x) and (<Handle>x)._selection is not None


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

    ``into`` is an array to write, or None. Return None if an argument needs the general path: a
    list, a selection, an int that overflows, or a scalar to write.
    """
    cdef Handle array = None
    if into is not None and (type(into) is not array_class or resolved(into).layout.is_scalar):
        return None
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


@cython.nonecheck(False)
cdef inline Handle new_handle(type kind, Storage storage, Layout layout, int64_t offset):
    global free_array_count
    cdef Handle array
    if free_array_count and kind is array_class:
        free_array_count -= 1
        array = <Handle>PyObject_Init(free_arrays[free_array_count], kind)
        PyObject_GC_Track(<void *>array)
    else:
        array = <Handle>NEW_INSTANCE(kind, ())
    storage.count_holder(1)
    array.storage = storage
    array.layout = layout
    array.offset = offset
    return array


@cython.nonecheck(False)
cdef void destroy_array(PyObject *array) noexcept:
    """Deallocate an array, or keep its memory for `new_handle`. This halves what an array costs."""
    global free_array_count
    cdef PyObject *kind = <PyObject *>array.ob_type
    if kind == <PyObject *>array_class and not HAS_WEAK_REFERENCES(array):
        PyObject_GC_UnTrack(array)
        # Cython may take references to it meanwhile.
        Py_SET_REFCNT(array, 1)
        if (<Handle>array).storage is not None:
            (<Handle>array).storage.count_holder(-1)
        (<Handle>array).storage = None
        (<Handle>array).layout = None
        (<Handle>array)._base = None
        (<Handle>array)._selection = None
        Py_SET_REFCNT(array, 0)
        if free_array_count < MOST_FREE_ARRAYS:
            free_arrays[free_array_count] = array
            free_array_count += 1
            Py_XDECREF(kind)
            return
    DESTRUCTOR(Handle)(array)
    # An instance holds a reference to its class, which only a heap type's destructor releases.
    if not IS_HEAP_TYPE(Handle):
        Py_XDECREF(kind)


cpdef Handle view(Handle x, Layout layout, int64_t shift=0):
    """Return a view of the memory of ``x`` that starts ``shift`` bytes after it."""
    cdef PyObject *operand = <PyObject *>x
    if resolved(x).layout.is_scalar:
        # A scalar is immutable, so the view is of a copy.
        own = make_layout(0, NULL, NULL, x.layout.code, True, False)
        x = x.storage.runtime.tape().add(type(x), operator_of(COPY), &operand, 1, own)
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
        result = x.storage.runtime.tape().add(type(x), operator_of(COPY), &operand, 1, None)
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
    return x.storage.runtime.tape().add(type(x), operator_of(which), &operand, 1, None)


cdef object binary(int which, x, y, bint in_place):
    cdef bint is_reflected = not is_handle(<PyObject *>x)
    cdef Handle array = <Handle>(y if is_reflected else x)
    cdef PyObject **operands = [<PyObject *>x, <PyObject *>y]
    other = x if is_reflected else y
    if array._selection is not None or is_selection(<PyObject *>other):
        result = array._operate_selected(OPERATORS[which], (x, y), in_place)
        if result is not None:
            return result
    # A scalar is immutable, so `+=` makes a new one.
    out = array if in_place and not array.layout.is_scalar else None
    if which == POWER:
        # Only squares are recorded here. Other powers depend on the values of their operands.
        if type(y) is int and y == 2 and FLOAT32 <= array.layout.code <= FLOAT64:
            return array.storage.runtime.tape().add(type(array), operator_of(SQUARE), operands, 1, out)
    elif type(other) is type(array) or 0 <= number_code(other) < FIRST_WIDE_NUMBER:
        try:
            return array.storage.runtime.tape().add(type(array), operator_of(which), operands, 2, out)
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


@cython.nonecheck(False)
cdef Layout select(Layout layout, key, int64_t *shift, bint *is_element):
    """Return the layout that a basic index selects, or None if the index has arrays.

    ``shift`` is set to the change in offset, and ``is_element`` to whether the result is a scalar.
    """
    if layout is None:
        raise TypeError("this array was not made by one of Clarion's functions")
    if type(key) is int and layout.row is not None:
        shift[0], is_element[0] = checked_index(key, 0, layout.extents[0]) * layout.steps[0], layout.rank == 1
        return layout.row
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
    cdef int64_t extent
    cdef int axis = 0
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
            shift[0] += checked_index(entry, axis, layout.extents[axis]) * layout.steps[axis]
            axis += 1
    is_element[0] = not (rank or ellipses)
    cdef Layout result = make_layout(rank, extents, steps, layout.code, layout.writeable, False)
    if type(key) is int:
        layout.row = result
    return result


cdef inline int64_t checked_index(number, int axis, int64_t extent) except -1:
    """Return an ``int`` index as one that counts from the start."""
    cdef int overflows = 0
    cdef int64_t index = PyLong_AsLongLongAndOverflow(number, &overflows)
    if overflows or not -extent <= index < extent:
        raise IndexError(f"index {number} is out of bounds for axis {axis} with size {extent}")
    return index + extent if index < 0 else index


def locate(Layout layout not None, key):
    """Return the layout that a basic index selects, and the change in offset, in bytes."""
    cdef int64_t shift
    cdef bint is_element
    return select(layout, key, &shift, &is_element), shift
