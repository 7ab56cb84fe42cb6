# The hooks that the program's rewritten statements call. `_drop_in/rewriting.py` shows how.

cpdef enum Owner:
    # Who a callable or an object belongs to. OF_PYTHON is the standard library.
    OF_PROGRAM, OF_PYTHON, OF_NUMPY, OF_LIBRARY, OF_COMPILER, OF_CLARION

# A statement that meets no large array or library in this many runs goes on without its hooks.
cdef int WATCHED_RUNS = 32
cdef Py_ssize_t MOST_CACHED_OWNERS = 4096
cdef int64_t MOST_TURNS = <int64_t>1 << 62
cdef dict owner_cache = {}, class_owner_cache = {}
cdef object FunctionType = types.FunctionType, MethodType = types.MethodType
cdef object BuiltinType = types.BuiltinFunctionType, partial = functools.partial
cdef object ModuleType = types.ModuleType, DispatcherType = type(np.sum)
cdef object WrapperDescriptorType = types.WrapperDescriptorType

# Weak references to the statements that now run without hooks.
cdef list unwatched = []
# The ids of the compiled functions whose global proxies have been replaced by real arrays.
cdef set prepared = set()
cdef int64_t contents_made = 0, next_count = 0, next_size = 0


cdef void start_counting_contents() noexcept:
    global contents_made, next_count, next_size
    contents_made = next_count = next_size = 0


cdef int count_content(int64_t size) except -1:
    """Count a new content. Turn all hooks back on when contents double in number or size."""
    global contents_made, next_count, next_size, unwatched
    contents_made += 1
    if contents_made >= next_count or size >= next_size:
        next_count, next_size = 2 * contents_made, max(next_size, 2 * size)
        references_, unwatched = unwatched, []
        prepared.clear()
        for reference in references_:
            if (statement := reference()) is not None:
                statement.real = True
                watch(statement)
    return 0


cdef class Statement:
    """The hooks of one statement, kept as a constant in the code. See :class:`Guarded`."""

    # The module's source, for compilers that must see the code as it was.
    cdef readonly object source
    # For a `for` loop: its lines, and the length and the starting clock of its latest run.
    cdef readonly int first_line, last_line
    cdef readonly int64_t length, began
    # An iterator that loses one item at each turn of the loop, and its length at the start.
    cdef object counter
    cdef int64_t full_count
    cdef int runs_left
    # Set once it has reached a library. It then uses its hooks whenever a proxy is alive.
    cdef bint meets_library
    # Set once it has passed a function to a compiler. It then always uses its hooks.
    cdef bint meets_compiler
    cdef bint makes_large

    def __init__(self, source, int first_line, int last_line):
        self.source, self.first_line, self.last_line = source, first_line, last_line
        self.runs_left, self.real = WATCHED_RUNS, True

    def __neg__(self):
        if self.runs_left:
            self.runs_left -= 1
            return True
        if self.meets_library or self.meets_compiler or policy.is_forced:
            return newest_content != NULL or self.meets_compiler or policy.is_forced
        self.real = False
        unwatched.append(weakref.ref(self))
        return False

    def __reduce__(self):
        # A function that is pickled by value runs as plain Python wherever it is loaded.
        return int, ()

    def call(self, callee):
        """Return what to call in place of ``callee``."""
        cdef Function function = None
        kind, receiver = type(callee), None
        if callee is type:
            self.meets_library = True
            return type_of
        if kind is BuiltinType and type(callee.__self__) is ndarray:
            function, receiver = policy.methods.get(callee.__name__), callee.__self__
        elif (kind is MethodType or kind is BuiltinType) and is_generator(callee.__self__):
            receiver = callee.__self__
            function = policy.draws.get((type(receiver), getattr(callee, "__name__", None)))
        elif kind is MethodType and is_matrix(callee.__self__):
            function, receiver = policy.products.get(callee.__name__), callee.__self__
        elif kind in (ufunc_type, DispatcherType, BuiltinType, FunctionType):
            function = policy.functions.get(callee)
        if function is not None:
            self.meets_library |= function.is_scipys
            return numpy_call(function, self, receiver)
        cdef Owner owner = owner_of(callee)
        if owner == OF_PROGRAM:
            return callee
        self.meets_library |= owner >= OF_LIBRARY
        cdef Call call = foreign_call(callee, self)
        call.owner = owner
        return call

    def binary(self, int which, x, y):
        """Apply an operator. For calibration, a negative ``which`` gives the refcount of ``x``."""
        if which < 0:
            return references(<PyObject *>x)
        cdef Function function = operator_list[which]
        if not (is_array(x) or is_array(y)):
            return function.on_host(x, y)
        cdef PyObject *spare = <PyObject *>None
        if type(x) is Proxy and references(<PyObject *>x) == policy.temporary_references:
            spare = <PyObject *>x
        elif type(y) is Proxy and references(<PyObject *>y) == policy.temporary_references:
            spare = <PyObject *>y
        other = y if is_array(x) else x
        if not (is_array(other) or type(other) in policy.number_types):
            if owner_of_type(type(other)) <= OF_PYTHON:
                return function.on_host(x, y)
            self.meets_library = True
            if is_matrix(other):
                # In SciPy's older classes, `*` is the product too.
                is_old = which == MUL and type(other).__name__.endswith("matrix")
                if which == MATMUL or is_old:
                    function = policy.products["*" if is_old else "@"]
                    return place(function, function.on_host, (x, y), None, 0, self, None)
            return call_foreign(function.on_host, (x, y), None, self, None)
        return operate(function, x, y, self, <Proxy>spare)

    def holder(self, container):
        """Return what to subscript, or to set an attribute of, in place of ``container``."""
        kind = type(container)
        if kind is Proxy or kind is list or kind is dict or kind is tuple:
            return container
        if kind is not ndarray:
            if owner_of_type(kind) <= OF_PYTHON:
                return container
            self.meets_library = True
        cdef Holder holder = Holder.__new__(Holder)
        holder.container, holder.statement = container, self
        return holder

    def same(self, x, y):
        """Return ``x is y``, where a proxy is the same object as the NumPy array behind it."""
        self.meets_library |= is_array(x) or is_array(y)
        if type(x) is Proxy and type(y) is ndarray:
            return (<Proxy>x).host is y
        return x is y or (type(y) is Proxy and type(x) is ndarray and (<Proxy>y).host is x)

    def returned(self, value):
        """Convert a function's return value to real arrays, if a library called the function."""
        cdef PyFrameObject *caller = PyFrame_GetBack(PyEval_GetFrame())
        if caller == NULL:
            return value
        # A frame that is running is kept alive by its thread.
        Py_XDECREF(<PyObject *>caller)
        if newest_content == NULL or not (caller == foreign_caller or frame_of(caller).is_library):
            return value
        cdef Loan loan = Loan()
        value = loan.lent(value, 0)
        self.meets_library |= len(loan.proxies) > 0
        return value

    def exported(self, value):
        """Convert the result of an ``__array__`` method, which must always be a real array."""
        self.meets_library = True
        return lend(value) if type(value) is Proxy else value

    def loop(self, values):
        """Wrap what a ``for`` loop iterates over, to count its turns and so predict its work."""
        self.counter = None
        if type(values) not in (range, list, tuple, ndarray, Proxy):
            return values
        length = attempt(len, (values,))
        if type(length) is not int or length > MOST_TURNS:
            return values
        self.length, self.began = length, policy.clock
        if type(values) is range:
            self.counter, self.full_count = iter(values), length
            return self.counter
        # Count with a separate iterator. Holding the loop's own would keep its items alive after an
        # exception.
        self.counter, self.full_count = itertools.repeat(True, MOST_TURNS), MOST_TURNS
        return itertools.compress(values, self.counter)

    @property
    def turns_done(self):
        """The number of finished turns of its loop, or -1 if they are not counted."""
        return -1 if self.counter is None else self.full_count - operator.length_hint(self.counter) - 1


class Guarded(Statement):
    """A statement for which ``statement.real and -statement`` says whether to use the hooks.

    ``real`` is a slot, which Python reads without a call. It has that name because a statement is
    pickled as the int 0, and ``(0).real`` is false.
    """

    __slots__ = ("real", "__weakref__")


cdef inline void watch(Statement statement) noexcept:
    if statement is not None and not policy.is_off:
        statement.runs_left = WATCHED_RUNS


def type_of(*arguments, **options):
    if len(arguments) == 1 and type(arguments[0]) is Proxy and not options:
        return ndarray
    if len(arguments) == 1 and is_matrix(arguments[0]) and not options:
        return policy.matrix_types[id(type(arguments[0]))]
    return type(*arguments, **options)


cdef Owner cached_owner(key, judge) except *:
    found = owner_cache.get(key)
    if found is None:
        if len(owner_cache) > MOST_CACHED_OWNERS:
            owner_cache.clear()
        found = owner_cache[key] = int(judge(key))
    return <Owner><int>found


cdef inline Owner owner_of_type(kind) except *:
    # Key by address and hold the class weakly, since it may be short-lived or unhashable.
    cdef tuple found = class_owner_cache.get(<uintptr_t><PyObject *>kind)
    if found is None or found[0]() is not kind:
        if len(class_owner_cache) > MOST_CACHED_OWNERS:
            class_owner_cache.clear()
        found = weakref.ref(kind), int(policy.owner_of_class(kind))
        class_owner_cache[<uintptr_t><PyObject *>kind] = found
    return <Owner><int>found[1]


cdef Owner owner_of(callee) except *:
    kind = type(callee)
    if kind is MethodType:
        return owner_of(callee.__func__)
    if kind is partial:
        return owner_of(callee.func)
    if kind is FunctionType:
        return cached_owner(callee.__code__.co_filename, policy.owner_of_file)
    if kind is Function or kind is Call:
        return OF_PROGRAM
    if kind is DispatcherType or kind is ufunc_type:
        return OF_NUMPY
    if kind is BuiltinType:
        receiver = callee.__self__
        if receiver is None or type(receiver) is ModuleType:
            return cached_owner(callee, policy.owner_of_builtin)
        return owner_of_type(receiver if isinstance(receiver, type) else type(receiver))
    if issubclass(kind, type):
        return owner_of_type(callee)
    if kind is MethodDescriptorType or kind is WrapperDescriptorType:
        return max(owner_of_type(callee.__objclass__), OF_PYTHON)
    if kind.__name__ == "cython_function_or_method":
        return cached_owner(callee, policy.owner_of_builtin)
    return owner_of_type(kind)


@cython.final
@cython.freelist(16)
cdef class Call:
    """Stands in for a function of NumPy or a library, and converts its arguments."""

    cdef object callee, receiver
    cdef Function function
    cdef Statement statement
    cdef Owner owner

    def __call__(self, *arguments, **options):
        if self.function is not None:
            if self.receiver is not None:
                arguments = (self.receiver, *arguments)
            return place(self.function, self.callee, arguments, options, 0, self.statement, None)
        if self.owner == OF_PYTHON:
            # `map`, executors and the like pass their other arguments on to a function argument.
            if not (has_library_function(arguments) or has_library_function(options.values())):
                return self.callee(*arguments, **options)
            self.statement.meets_library = True
        if self.owner == OF_CLARION:
            return policy.call_clarion(self.callee, arguments, options)
        engine = options.get("engine") if options else None
        if self.owner == OF_COMPILER or (type(engine) is str and engine == "numba"):
            self.prepare_for_compiler(arguments, options)
        name = self.callee if self.owner == OF_NUMPY else None
        return call_foreign(self.callee, arguments, options, self.statement, name)

    cdef int prepare_for_compiler(self, tuple arguments, dict options) except -1:
        if id(self.callee) in prepared and not options and not any([callable(x) for x in arguments]):
            return 0
        if len(prepared) > MOST_CACHED_OWNERS:
            prepared.clear()
        prepared.add(id(self.callee))
        if policy.prepare_for_compiler(self.callee, arguments, options) and self.statement is not None:
            self.statement.meets_compiler = True
        return 0

    def __getattr__(self, name):
        return getattr(self.callee, name)


cdef bint has_library_function(values) except -1:
    for each in values:
        if callable(each) and not issubclass(type(each), type):
            if owner_of(each) in (OF_LIBRARY, OF_COMPILER) or type(each) is MethodDescriptorType:
                return True
    return False


def through_boundary(callee):
    """Wrap a NumPy function that the device lacks, so that it is called as a hook would call it."""
    cdef Call call = foreign_call(callee, None)
    call.owner = OF_NUMPY
    return call


cdef Call numpy_call(Function function, Statement statement, receiver):
    cdef Call call = Call.__new__(Call)
    call.function, call.callee = function, function.on_host
    call.statement, call.receiver = statement, receiver
    return call


cdef Call foreign_call(callee, Statement statement):
    cdef Call call = Call.__new__(Call)
    call.callee, call.statement, call.owner = callee, statement, OF_LIBRARY
    return call


@cython.final
@cython.freelist(16)
cdef class Holder:
    """Stands in for a NumPy array or a library's object, in a subscript or an attribute store."""

    cdef object container
    cdef Statement statement

    def __getitem__(self, key):
        if type(self.container) is not ndarray:
            return call_foreign(operator.getitem, (self.container, key), None, self.statement, None)
        if kind_of(key, 0) != ADVANCED:
            return self.container[key]
        cdef Function function = operator_list[<int>GETITEM]
        return place(function, function.on_host, (self.container, key), None, 0, self.statement, None)

    def __setitem__(self, key, value):
        call_foreign(operator.setitem, (self.container, key, value), None, self.statement, None)

    def __getattribute__(self, name):
        return getattr(self.container, name)

    def __setattr__(self, name, value):
        call_foreign(setattr, (self.container, name, value), None, self.statement, None)
