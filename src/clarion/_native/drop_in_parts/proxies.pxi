# Proxies, which stand in for NumPy arrays that may be on the device.

OPERATORS = tuple((
    "lt le eq ne gt ge add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor "
    "iadd isub imul imatmul itruediv ifloordiv imod ipow ilshift irshift iand ior ixor "
    "neg pos abs invert getitem setitem assign"
).split())
"""Names in ``operator``. The first six follow ``Py_LT``. ``assign`` is a basic ``setitem``."""

cdef enum Operator:
    ADD = 6
    SUB, MUL, MATMUL, TRUEDIV, FLOORDIV, MOD, POW, LSHIFT, RSHIFT, AND, OR, XOR
    IADD, ISUB, IMUL, IMATMUL, ITRUEDIV, IFLOORDIV, IMOD, IPOW, ILSHIFT, IRSHIFT, IAND, IOR, IXOR
    NEG, POS, ABS, INVERT, GETITEM, SETITEM, ASSIGN

cdef enum Key:
    ELEMENT, VIEW, ADVANCED

operators = []
"""The :class:`Function` of each of the :data:`OPERATORS`."""

cdef list operator_list = operators
# These attributes give the program the address of the memory.
cdef frozenset ADDRESSES = frozenset(["ctypes", "__array_interface__", "__array_struct__"])


@cython.final
@cython.no_gc
cdef class Proxy:
    """Acts as a NumPy array. It views its content through either ``host`` or ``array``."""

    cdef Content content
    cdef object host, array
    cdef int64_t count, byte_count
    cdef Py_ssize_t rank
    cdef PyObject *preceding
    cdef PyObject *following
    cdef object __weakref__

    def __init__(self, *arguments, **options):
        raise TypeError("a proxy is made by NumPy's functions, under `clarion run`")

    def __dealloc__(self):
        if self.following != NULL:
            (<Proxy>self.following).preceding = self.preceding
        if self.preceding != NULL:
            (<Proxy>self.preceding).following = self.following
        elif self.content is not None:
            self.content.first_proxy = self.following

    cdef int measure(self) except -1:
        shown = self.host if self.array is None else self.array._layout
        self.count, self.byte_count, self.rank = shown.size, shown.nbytes, len(shown.shape)
        return 0

    cdef inline object described(self):
        return self.array._layout if self.array is not None else host_of(self)

    @property
    def __class__(self):
        # `isinstance` reads this. A library that reads it by name would skip its conversion if it
        # saw `ndarray`, so it is told the truth.
        cdef PyFrameObject *running = PyEval_GetFrame()
        cdef Frame frame = None if running == NULL else frame_of(running)
        return Proxy if frame is not None and frame.is_library and frame.reads_class else ndarray

    @property
    def shape(self):
        return self.described().shape

    @property
    def strides(self):
        return self.described().strides

    @property
    def dtype(self):
        return self.described().dtype

    @property
    def itemsize(self):
        return self.described().dtype.itemsize

    @property
    def ndim(self):
        return self.rank

    @property
    def size(self):
        return self.count

    @property
    def nbytes(self):
        return self.byte_count

    @property
    def device(self):
        return "cpu"

    @property
    def __array_priority__(self):
        return 0.0

    def __getattribute__(self, str name):
        cdef Function function = policy.methods.get(name)
        if function is None:
            return PyObject_GenericGetAttr(self, name) if name in OWN_NAMES else member_of(self, name)
        if type(function.on_host) is not attrgetter:
            return MethodType(function, self)
        if self.content.is_up or is_called_by_library():
            return function(self)
        view = function.on_host(host_of(self))
        return adopt_array(<PyObject *>view, [self], None, 0)

    def __setattr__(self, str name, value):
        call_foreign(setattr, (self, name, value), None, None, None)
        self.measure()

    def __dir__(self):
        return dir(ndarray)

    def __len__(self):
        return self.described().shape[0] if self.rank else len(host_of(self))

    def __getitem__(self, key):
        return get_item(self, key)

    def __setitem__(self, key, value):
        cdef Key kind = kind_of(key, self.rank)
        cdef int64_t size = 0
        if kind == ELEMENT and type(value) not in policy.number_types:
            # NumPy has its own rules for what may be assigned to one element.
            host_for_use(self)[key] = with_real_arrays(value)
            return
        if kind == VIEW:
            size = selected_size(host_of(self) if self.array is None else self.array, key)
        if kind != ADVANCED and size < policy.large and not self.content.is_up:
            if type(value) is not Proxy and not policy.is_forced:
                host_of(self)[key] = value
                return
        cdef Function function = operator_list[<int>(SETITEM if kind == ADVANCED else ASSIGN)]
        place(function, function.on_host, (self, key, value), None, size, None, None)

    def __delitem__(self, key):
        del host_of(self)[key]

    def __iter__(self):
        return map(self.__getitem__, range(len(self))) if self.rank > 1 else iter(lend(self))

    def __contains__(self, value):
        return call_foreign(operator.contains, (self, value), None, None, None)

    def __richcmp__(self, other, int relation):
        return binary(relation, self, other)

    def __add__(x, y):
        return binary(ADD, x, y)

    def __sub__(x, y):
        return binary(SUB, x, y)

    def __mul__(x, y):
        return binary(MUL, x, y)

    def __matmul__(x, y):
        return binary(MATMUL, x, y)

    def __truediv__(x, y):
        return binary(TRUEDIV, x, y)

    def __floordiv__(x, y):
        return binary(FLOORDIV, x, y)

    def __mod__(x, y):
        return binary(MOD, x, y)

    def __divmod__(x, y):
        return call_foreign(divmod, (x, y), None, None, None)

    def __pow__(x, y, modulus):
        return binary(POW, x, y) if modulus is None else NotImplemented

    def __lshift__(x, y):
        return binary(LSHIFT, x, y)

    def __rshift__(x, y):
        return binary(RSHIFT, x, y)

    def __and__(x, y):
        return binary(AND, x, y)

    def __or__(x, y):
        return binary(OR, x, y)

    def __xor__(x, y):
        return binary(XOR, x, y)

    def __iadd__(self, other):
        return binary(IADD, self, other)

    def __isub__(self, other):
        return binary(ISUB, self, other)

    def __imul__(self, other):
        return binary(IMUL, self, other)

    def __imatmul__(self, other):
        return binary(IMATMUL, self, other)

    def __itruediv__(self, other):
        return binary(ITRUEDIV, self, other)

    def __ifloordiv__(self, other):
        return binary(IFLOORDIV, self, other)

    def __imod__(self, other):
        return binary(IMOD, self, other)

    def __ipow__(self, other, modulus):
        return binary(IPOW, self, other)

    def __ilshift__(self, other):
        return binary(ILSHIFT, self, other)

    def __irshift__(self, other):
        return binary(IRSHIFT, self, other)

    def __iand__(self, other):
        return binary(IAND, self, other)

    def __ior__(self, other):
        return binary(IOR, self, other)

    def __ixor__(self, other):
        return binary(IXOR, self, other)

    def __neg__(self):
        return operator_list[<int>NEG](self)

    def __pos__(self):
        return operator_list[<int>POS](self)

    def __abs__(self):
        return operator_list[<int>ABS](self)

    def __invert__(self):
        return operator_list[<int>INVERT](self)

    def __bool__(self):
        return bool(host_for_use(self))

    def __int__(self):
        return int(host_for_use(self))

    def __float__(self):
        return float(host_for_use(self))

    def __complex__(self):
        return complex(host_for_use(self))

    def __index__(self):
        # Callers try this on any object, so raise NumPy's error without moving the array.
        return operator.index(np.empty(2) if self.rank else host_for_use(self))

    def __repr__(self):
        return repr(host_for_use(self))

    def __str__(self):
        return str(host_for_use(self))

    def __format__(self, form):
        return format(host_for_use(self), form)

    def __copy__(self):
        return policy.methods["copy"](self, "K")

    def __deepcopy__(self, memo):
        if is_held_on_host(self.content):
            # A library holds the same array, and the memo must give both holders the same copy.
            return copy.deepcopy(self.host, memo)
        return policy.methods["copy"](self, "K")

    def __reduce_ex__(self, protocol):
        if is_held_on_host(self.content):
            return np.asarray, (self.host,)
        return lend(self).__reduce_ex__(protocol)

    def __reduce__(self):
        return lend(self).__reduce__()

    def __sizeof__(self):
        return host_for_use(self).__sizeof__()

    def __getbuffer__(self, Py_buffer *view, int flags):
        # Export the NumPy array's own buffer, which keeps the content on the host while it lives.
        Py_XDECREF(<PyObject *>view.obj)
        (<PyObject **>&view.buf)[1] = NULL
        PyObject_GetBuffer(lend(self), view, flags)

    def __array__(self, dtype=None, copy=None):
        return np.array(lend(self), dtype, copy=copy)

    def __array_ufunc__(self, ufunc, str method, *inputs, **options):
        callee = ufunc if method == "__call__" else getattr(ufunc, method)
        return through_protocol(callee, callee, inputs, options)

    def __array_function__(self, function, kinds, arguments, options):
        callee = function
        if all([kind is Proxy or kind is ndarray for kind in kinds]):
            # Skip NumPy's dispatch, which would recur for a proxy in an unsearched container.
            callee = getattr(function, "_implementation", function)
        return through_protocol(function, callee, tuple(arguments), options)


cdef frozenset OWN_NAMES = frozenset(vars(Proxy)).union(vars(object))
cdef object attrgetter = operator.attrgetter
# With this name, error messages and `type(a).__name__` read nearly as they do for NumPy's arrays.
(<PyTypeObject *>Proxy).tp_name = "clarion.ndarray"


cdef object member_of(Proxy proxy, str name):
    """Return an attribute of ``ndarray`` that has no counterpart on the device."""
    member = ndarray_members.get(name)
    if member is None or name == "__array_finalize__":
        if policy.is_forced and name in ("get", "map") and policy.move_up(proxy.content):
            return getattr(proxy.array, name)
        return getattr(np.empty(0), name)
    if name == "resize":
        return MethodType(resize, proxy)
    if name == "base":
        return base_of(proxy)
    if callable(member) and proxy.content.is_up:
        return MethodType(foreign_call(member, None), proxy)
    proxy.content.is_fixed |= name in ADDRESSES
    return getattr(lend(proxy), name)


cdef dict ndarray_members = dict(vars(ndarray))


def state_of(Proxy proxy not None):
    """Return a proxy's content, NumPy array and device array. One of the arrays is None."""
    return proxy.content, proxy.host, proxy.array


def set_state(Proxy proxy not None, host, array):
    proxy.host, proxy.array = host, array


cdef object through_protocol(function, callee, tuple arguments, dict options):
    cdef Function found = policy.functions.get(function)
    if found is None:
        return call_foreign(callee, arguments, options, None, function)
    return place(found, callee, arguments, options, 0, None, None)


cdef inline object binary(int which, x, y):
    return operate(<Function>operator_list[which], x, y, None, None)


cdef object host_for_use(Proxy proxy):
    """Return the proxy's NumPy array, for a use that keeps no reference to it."""
    proxy.content.mark_on_host()
    return host_of(proxy)


cdef object base_of(Proxy proxy):
    cdef Proxy each
    base = lend(proxy).base
    for each in proxy.content.proxies():
        if each.host is base:
            return each
    return base


def resize(Proxy proxy, *arguments, refcheck=True):
    host = host_for_use(proxy)
    # NumPy's check would count the references that the proxy and its content hold.
    is_alone = host is proxy.content.memory and references(<PyObject *>host) == 3
    host.resize(*arguments, refcheck=refcheck and not is_alone)
    proxy.measure()
    if host is proxy.content.memory:
        proxy.content.size, proxy.content.nbytes = proxy.count, proxy.byte_count
    proxy.content.is_fixed |= not proxy.count


cdef inline Key kind_of(key, Py_ssize_t rank) except *:
    cdef PyObject *only = <PyObject *>key
    cdef PyObject **entries = PySequence_Fast_ITEMS(key) if type(key) is tuple else &only
    cdef Py_ssize_t place_, count = len(<tuple>key) if type(key) is tuple else 1
    cdef Key kind = ELEMENT if count == rank else VIEW
    for place_ in range(count):
        entry = <object>entries[place_]
        if type(entry) is int:
            continue
        if type(entry) is slice or entry is None or entry is Ellipsis:
            kind = VIEW
        elif not isinstance(entry, numpy_integer):
            return ADVANCED
    return kind


cdef int64_t selected_size(array, key) except -1:
    if type(array) is ndarray:
        return array[key].size
    selected = attempt(operator.getitem, (array, key))
    # The assignment itself will raise for a bad key.
    return 0 if isinstance(selected, Exception) else selected.size


cdef object get_item(Proxy proxy, key):
    cdef Key kind = kind_of(key, proxy.rank)
    cdef Content content = proxy.content
    if kind == ADVANCED:
        if not content.is_up and type(key) is ndarray and proxy.rank:
            host = host_of(proxy)
            if key.size * proxy.count < policy.large * len(host):
                return host[key]
            host = None
        return operator_list[<int>GETITEM](proxy, key)
    if content.is_up:
        if kind == ELEMENT:
            content.count_small_use(ELEMENT_READ)
            if content.user is not None:
                content.user.waits += 1
        elif is_called_by_library():
            return lend(proxy)[key]
    if content.is_up and proxy.array is not None:
        result = item_on_device(proxy, key, kind)
        if result is not NOT_RUN:
            return result
    result = host_of(proxy)[key]
    if kind == ELEMENT or not (content.is_up or result.size >= policy.large) or is_called_by_library():
        return result
    return adopt_array(<PyObject *>result, [proxy], None, 0)


cdef object item_on_device(Proxy proxy, key, Key kind):
    acquire()
    try:
        if kind == ELEMENT:
            # A view of the element can be read with no kernel.
            key = (*key, ...) if type(key) is tuple else (key, ...)
        view = attempt(operator.getitem, (proxy.array, key))
        if isinstance(view, Exception):
            return NOT_RUN
        if kind == ELEMENT:
            return policy.read(view)[()]
        return new_proxy(proxy.content, None, view) if view._layout.size else policy.read(view)
    finally:
        release()
