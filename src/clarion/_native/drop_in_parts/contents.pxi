# Contents, the memory behind proxies, and the conversion of values to and from real arrays.

# Times in nanoseconds, to judge when small uses of an array have cost more than a move to the host.
cdef double SMALL_OPERATION = 2000, ELEMENT_READ = 30000, MOVE = 100000, MOVE_PER_BYTE = 0.2
# Containers are searched for proxies to MOST_DEPTH. One with more than MOST_SEARCHED items is
# searched only if it has a proxy at either end.
cdef int MOST_DEPTH = 4, MOST_SEARCHED = 64

cdef PyObject *newest_content = NULL
# The frame that is calling a library. Compiled code that calls back has no frame of its own.
cdef PyFrameObject *foreign_caller = NULL


@cython.final
@cython.no_gc
cdef class Content:
    """One allocation, on either the host or the device, and the proxies that view it."""

    # The NumPy array that owns the host's bytes, and the storage on the device.
    cdef public object memory, storage
    # While on the device: the layout that `memory` had or will have, or None for plain bytes.
    cdef public object layout
    cdef readonly int64_t size, nbytes
    # Whether it is on the device, or would be if every operation were bought. Accounts use this.
    cdef public bint is_up
    # Whether a library has seen the host's bytes, and so may have kept their address.
    cdef public bint was_lent
    # Whether the program has that address, in which case the content never moves.
    cdef public bint is_fixed
    # The account of the latest operation to need it on the device. It pays for the download.
    cdef Account user
    # For a small content: the number of small operations between it and a large one.
    cdef int depth
    cdef double small_uses
    # Linked lists of borrowed references: its proxies, and all contents.
    cdef PyObject *first_proxy
    cdef PyObject *older
    cdef PyObject *newer

    def __cinit__(self):
        global newest_content
        if newest_content != NULL:
            (<Content>newest_content).newer = <PyObject *>self
        self.older, newest_content = newest_content, <PyObject *>self

    def __dealloc__(self):
        global newest_content
        if self.older != NULL:
            (<Content>self.older).newer = self.newer
        if self.newer != NULL:
            (<Content>self.newer).older = self.older
        else:
            newest_content = self.older

    cpdef list proxies(self):
        cdef list found = []
        cdef PyObject *each = self.first_proxy
        while each != NULL:
            # A dying proxy is still listed while the callbacks of its weak references run.
            if references(each):
                found.append(<object>each)
            each = (<Proxy>each).following
        return found

    cdef bint is_shared(self) noexcept:
        """Whether anything but its proxies can reach the host's bytes."""
        if self.storage is not None:
            return False
        cdef Py_ssize_t own = 1
        cdef PyObject *each = self.first_proxy
        cdef PyObject *view
        while each != NULL:
            view = <PyObject *>(<Proxy>each).host
            if view != <PyObject *>self.memory and references(view) != 1:
                return True
            own, each = own + 1, (<Proxy>each).following
        return self.is_fixed or references(<PyObject *>self.memory) != own

    def take_views(self):
        """Detach and return each proxy's NumPy array, or None if the memory is shared."""
        cdef Proxy proxy
        cdef list taken = [(proxy, None) for proxy in self.proxies()]
        if self.is_shared():
            return None
        for place_, (proxy, _) in enumerate(taken):
            taken[place_], proxy.host = (proxy, proxy.host), None
        return taken

    cdef void mark_on_host(self) noexcept:
        """Mark it as needed on the host, and charge the download. The data moves in ``host_of``."""
        if self.is_up and self.user is not None:
            self.user.moved += self.nbytes
            self.user.waits += 1
        self.is_up, self.small_uses = False, 0

    cdef void count_small_use(self, double cost) noexcept:
        """Count a small use, and mark it for the host once those have cost more than a move."""
        self.small_uses += cost
        if self.small_uses > MOVE + MOVE_PER_BYTE * self.nbytes and not policy.is_forced:
            self.mark_on_host()


def contents():
    """Return all live contents."""
    cdef list found = []
    cdef PyObject *each = newest_content
    while each != NULL:
        found.append(<object>each)
        each = (<Content>each).older
    return found


cdef Proxy new_proxy(Content content, host, array):
    cdef Proxy proxy = Proxy.__new__(Proxy)
    proxy.host, proxy.array = host, array
    proxy.measure()
    if content.first_proxy != NULL:
        (<Proxy>content.first_proxy).preceding = <PyObject *>proxy
    proxy.content, proxy.following, content.first_proxy = content, content.first_proxy, <PyObject *>proxy
    return proxy


cdef inline object host_of(Proxy proxy):
    while proxy.host is None:
        policy.bring_home(proxy.content)
    return proxy.host


cdef object lend(Proxy proxy):
    """Return the proxy's NumPy array for a library, which may keep its address."""
    proxy.content.mark_on_host()
    proxy.content.was_lent = True
    return host_of(proxy)


cpdef bint is_for_device(array) except -1:
    dtype = array.dtype
    return dtype.num in policy.dtype_numbers and dtype.isnative and dtype.metadata is None


cdef inline bint may_hold_proxies(value) except -1:
    return len(value) <= MOST_SEARCHED or has_proxy_at_an_end(value, 0)


cdef bint has_proxy_at_an_end(value, int depth) except -1:
    if type(value) is Proxy:
        return True
    if depth > MOST_DEPTH or not (type(value) in (dict, list, deque) or isinstance(value, tuple)):
        return False
    items = value.values() if type(value) is dict else value
    return len(items) > 0 and (
        has_proxy_at_an_end(next(iter(items)), depth + 1)
        or has_proxy_at_an_end(next(reversed(items)), depth + 1)
    )


cdef object with_real_arrays(value, int depth=0):
    """Return a copy of a NumPy function's arguments, with each proxy replaced by its real array."""
    if type(value) is Proxy:
        return host_of(<Proxy>value)
    if depth > MOST_DEPTH or not (type(value) is tuple or type(value) is list):
        return value
    if not may_hold_proxies(value):
        return value
    items = [with_real_arrays(each, depth + 1) for each in value]
    return items if type(value) is list else tuple(items)


@cython.final
cdef class Loan:
    """The arguments of a call to a library. During the call, their containers hold real arrays."""

    cdef list proxies, changed
    cdef bint was_on_device

    def __cinit__(self):
        self.proxies, self.changed = [], []

    cdef object lent(self, value, int depth):
        if type(value) is Proxy:
            self.proxies.append(value)
            self.was_on_device |= (<Proxy>value).host is None
            return lend(<Proxy>value)
        cdef bint is_tuple = isinstance(value, tuple)
        if not (is_tuple or type(value) is list or type(value) is dict or type(value) is deque):
            return value
        if depth > MOST_DEPTH or not may_hold_proxies(value):
            return value
        cdef Py_ssize_t before = len(self.proxies)
        if is_tuple:
            items = [self.lent(each, depth + 1) for each in tuple.__iter__(value)]
            if len(self.proxies) == before:
                return value
            if type(value) is tuple:
                return tuple(items)
            return value._make(items) if hasattr(value, "_make") else value
        # The callee may change a container or test its identity, so it is changed in place.
        for key, each in list(entries_of(value)):
            if (new := self.lent(each, depth + 1)) is not each and value[key] is each:
                value[key] = new
        if len(self.proxies) > before:
            self.changed.append(value)
        return value

    cdef list count_holders(self):
        return [references(<PyObject *>each) for each in self.changed]

    cdef int give_back(self, list holders) except -1:
        """Put the proxies back, except in containers that the callee has kept."""
        cdef Proxy proxy
        proxies = {id(proxy.host): proxy for proxy in self.proxies if proxy.host is not None}
        for container, before, after in zip(self.changed, holders, self.count_holders()):
            if after <= before:
                for key, each in list(entries_of(container)):
                    if id(each) in proxies:
                        container[key] = proxies[id(each)]
        return 0


cdef inline object entries_of(container):
    return container.items() if type(container) is dict else enumerate(container)


cdef object adopt(PyObject *result, list proxies, Account user, int depth):
    """Return a result of NumPy or a library, with proxies for the arrays that may go to the device.

    The caller holds one reference to ``result``. ``user`` is the operation's account if the result
    would have been made on the device, had the operation been bought.
    """
    cdef Py_ssize_t place_
    cdef PyObject **items
    cdef PyObject *old
    if type(<object>result) is ndarray:
        return adopt_array(result, proxies, user, depth)
    if references(result) == 1 and (isinstance(<object>result, tuple) or type(<object>result) is list):
        if len(<object>result) <= MOST_SEARCHED:
            items = PySequence_Fast_ITEMS(<object>result)
            for place_ in range(Py_SIZE(result)):
                new = adopt(items[place_], proxies, user, depth)
                # Nothing else holds the tuple yet, so it is safe to change.
                Py_INCREF(new)
                old, items[place_] = items[place_], <PyObject *>new
                Py_XDECREF(old)
    elif references(result) == 1 and type(<object>result) is dict and len(<dict>result) <= MOST_SEARCHED:
        for key in list(<dict>result):
            (<dict>result)[key] = adopt(PyDict_GetItem(<dict>result, key), proxies, user, depth)
    return <object>result


cdef object adopt_array(PyObject *result, list proxies, Account user, int depth):
    cdef Proxy proxy
    cdef Content content
    for proxy in proxies:
        if <PyObject *>proxy.host == result:
            return proxy
    cdef bint is_unshared = references(result) == 1
    array = <object>result
    cdef int64_t size = array.size
    if not size or not is_unshared or policy.is_off:
        return array
    base = array.base
    if base is not None:
        for proxy in proxies:
            if type(base).__name__ == "DummyArray" and base.base is proxy.host:
                # NumPy's stride tricks put an object of their own between a view and its memory.
                array = policy.rebased(array, proxy.content.memory)
                base = array.base
            if proxy.content.memory is base:
                if (size >= policy.large or proxy.content.is_up) and is_for_device(array):
                    return new_proxy(proxy.content, array, None)
                proxy.content.mark_on_host()
                return array
        if references(<PyObject *>base) != 2:
            return array
    memory = base if type(base) is ndarray else array
    base = None
    if size < policy.large and user is None:
        return array
    if not (owns_its_bytes(memory) and is_for_device(array) and is_for_device(memory)):
        return array
    content = Content()
    content.memory, content.size, content.nbytes = memory, memory.size, memory.nbytes
    content.is_up, content.user, content.depth = user is not None, user, depth
    count_content(content.size)
    return new_proxy(content, array, None)


cdef bint owns_its_bytes(memory) except -1:
    """Whether an array owns its memory, or alone holds the bytes that a file reader made."""
    if memory.flags.owndata:
        return True
    base = memory.base
    return type(base) is bytes and references(<PyObject *>base) == 2 and memory.flags.forc


cdef object adopt_from_device(result, list proxies, Account user, int depth):
    """Return the device's result, with proxies for its arrays and NumPy scalars for its scalars."""
    cdef Proxy proxy
    cdef Content content = None
    if type(result) is not policy.array_type:
        if not isinstance(result, (tuple, list)):
            return result
        items = [adopt_from_device(each, proxies, user, depth) for each in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    layout, storage = result._layout, result._storage
    if layout.is_scalar or not layout.size:
        return policy.read(result)
    for proxy in proxies:
        if proxy.array is result:
            return proxy
        if proxy.content.storage is storage:
            content = proxy.content
    if content is None:
        content = Content()
        content.storage, content.nbytes = storage, storage.nbytes
        content.size = content.nbytes // <int64_t>layout.dtype.itemsize
        content.is_up, content.user, content.depth = True, user, depth
        content.layout = layout if layout.nbytes == content.nbytes and not result._offset else None
    proxy = new_proxy(content, None, result)
    proxies.append(proxy)
    return proxy


cdef object call_foreign(callee, tuple arguments, dict options, Statement statement, name):
    """Call a function with real arrays in place of proxies.

    ``name`` is given for a NumPy function, so that leaving the device counts as a fallback.
    """
    global foreign_caller
    cdef Loan loan = None
    cdef Account account
    if newest_content != NULL and (options or not are_numbers(arguments)):
        loan = Loan()
        arguments = tuple([loan.lent(each, 0) for each in arguments])
        if options:
            options = {key: loan.lent(each, 0) for key, each in options.items()}
        if name is not None and loan.was_on_device:
            policy.fell_back(name)
    holders = loan.count_holders() if loan is not None and loan.changed else None
    cdef PyFrameObject *outer = foreign_caller
    foreign_caller = PyEval_GetFrame()
    try:
        result = callee(*arguments, **options) if options else callee(*arguments)
    finally:
        foreign_caller = outer
        if holders is not None:
            loan.give_back(holders)
    cdef list proxies = no_proxies if loan is None else loan.proxies
    if not (type(result) is ndarray or isinstance(result, (tuple, list, dict)) or proxies):
        return result
    if is_called_by_library():
        return result
    cdef PyObject *newest = newest_content
    result = adopt(<PyObject *>result, proxies, None, 0)
    if proxies or newest != newest_content:
        watch(statement)
        if policy.is_summarized and (account := account_here(None)) is not None:
            account.ran_on_host(LIBRARY if name is None else NO_FUNCTION)
    return result


cdef inline bint are_numbers(tuple values) except -1:
    for each in values:
        if type(each) not in policy.number_types:
            return False
    return True


cdef list no_proxies = []
