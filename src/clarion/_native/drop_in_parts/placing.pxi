# Running one operation, in NumPy or on the device.

# A small result stays on the device for this many more operations, since it may be written back
# into a large array, as the edges of a grid are.
cdef int MOST_SMALL_STEPS = 6
# NumPy reuses a temporary operand for the result only from this size on.
cdef int64_t LEAST_REUSED_BYTES = 256 << 10
cdef object NOT_RUN = object(), FAILED = object()
cdef object RandomState = np.random.RandomState, Generator = np.random.Generator


cdef inline bint is_generator(value) noexcept:
    return type(value) is RandomState or type(value) is Generator


cdef inline bint is_matrix(value) except -1:
    kind = type(value)
    return len(policy.matrix_types) > 0 and <uintptr_t><PyObject *>kind in policy.matrix_types


@cython.final
@cython.freelist(8)
cdef class Operands:
    """A summary of an operation's arguments."""

    cdef list proxies
    cdef int64_t largest, nbytes, host_bytes
    cdef double sizes
    cdef int host_arrays
    # `is_foreign`: an argument is not a number, a plain array or a setting. It may be a table, a
    # masked array or a callback.
    cdef bint is_foreign, takes_matrices
    # The function's own estimate of its time, if it has one.
    cdef double work

    cdef int note(self, int64_t size, int64_t nbytes) except -1:
        self.largest, self.nbytes = max(self.largest, size), max(self.nbytes, nbytes)
        self.sizes *= size
        return 0

    cdef int scan(self, value, int depth, bint counts) except -1:
        kind = type(value)
        if kind is Proxy:
            self.proxies.append(value)
            if counts:
                self.note((<Proxy>value).count, (<Proxy>value).byte_count)
        elif kind is ndarray:
            nbytes = value.nbytes
            self.host_arrays += value.ndim > 0
            self.host_bytes += nbytes
            self.is_foreign |= not is_for_device(value)
            if counts:
                self.note(value.size, nbytes)
        elif kind is tuple or kind is list:
            if depth > MOST_DEPTH or not may_hold_proxies(value):
                # NumPy reads a long list of numbers faster than the device would.
                self.is_foreign |= not policy.is_forced or depth > MOST_DEPTH
            else:
                for each in value:
                    self.scan(each, depth + 1, counts)
        elif self.takes_matrices and is_matrix(value):
            entries, nbytes = policy.matrices.measure(value, policy.large)
            self.host_bytes += nbytes
            self.is_foreign |= not is_for_device(value) or value.ndim != 2
            self.note(entries, entries * (value.dtype.itemsize + 4))
            if entries >= policy.large:
                policy.matrices.note(value)
        elif not (kind in policy.number_types or value is None or value is Ellipsis or is_generator(value)):
            self.is_foreign |= not (kind is slice or kind is str or isinstance(value, (type, numpy_dtype)))
        return 0


cdef Operands operands_of(Function function, tuple arguments, dict options):
    cdef Operands found = Operands.__new__(Operands)
    cdef Py_ssize_t place_
    found.proxies, found.sizes, found.takes_matrices = [], 1, function.is_scipys
    for place_ in range(len(arguments)):
        found.scan(arguments[place_], 0, place_ or not function.is_indexing)
    if options:
        for each in options.values():
            found.scan(each, 0, True)
    return found


cdef object on_host(callee, tuple arguments, dict options, Operands operands):
    if operands.proxies:
        arguments = with_real_arrays(arguments, -1)
        if options:
            options = {key: with_real_arrays(each) for key, each in options.items()}
    return callee(*arguments, **options) if options else callee(*arguments)


cdef object place(
    Function function, callee, tuple arguments, dict options, int64_t size, Statement statement,
    Proxy spare,
):
    """Run one operation: either ``callee`` in NumPy, or the function's counterpart on the device.

    ``size`` is the result's size, or 0 if unknown. ``spare`` is a temporary operand that may be
    overwritten.
    """
    cdef Operands operands = operands_of(function, arguments, options)
    cdef Proxy proxy
    cdef Content content
    cdef bint is_up = False, is_part_of_large = False
    cdef int depth = 0
    if function.size_of is not None:
        size = function.size_of(arguments, options)
    size = max(size, operands.largest)
    for proxy in operands.proxies:
        content = proxy.content
        if content.is_up and size < policy.large <= content.size and not function.may_view:
            content.count_small_use(SMALL_OPERATION)
        if content.is_up:
            is_up, depth = True, max(depth, content.depth + 1)
            is_part_of_large |= content.size >= policy.large
    if operands.proxies or size >= policy.large:
        watch(statement)
    elif statement is not None and not statement.makes_large:
        result = callee(*arguments, **options) if options else callee(*arguments)
        if size_of(result) < policy.large or is_called_by_library():
            return result
        return after_large_result(<PyObject *>result, function, operands, statement)

    cdef Account account = account_here(function)
    if account is None:
        return call_foreign(callee, arguments, options, None, None)
    if function.may_view:
        if not operands.proxies or operands.host_arrays or operands.is_foreign:
            return decline(function, callee, arguments, options, operands, None, statement, OPERAND)
        if not account.makes_copies:
            result = as_view(function, callee, arguments, options, operands, account)
            if result is not NOT_RUN:
                if account.makes_copies and not policy.is_forced and size >= policy.large:
                    after_first_copy(function, operands, account, result)
                return result

    size = max(size, account.result_size)
    cdef bint is_large = size >= policy.large
    if not (is_large or is_part_of_large):
        if not is_up or depth > MOST_SMALL_STEPS or operands.host_arrays:
            return decline(function, callee, arguments, options, operands, None, statement, OPERAND)
    depth = 0 if is_large or is_part_of_large else depth
    cdef int obstacle = reason_against(function, arguments, options, operands, account)
    if obstacle >= 0:
        if reuse_temporary(function, spare, arguments):
            for proxy in operands.proxies:
                proxy.content.mark_on_host()
            account.ran_on_host(<Reason>obstacle)
            return spare
        return decline(
            function, callee, arguments, options, operands, account if is_large else None, statement,
            <Reason>obstacle,
        )

    cdef bint was_bought = account.is_bought
    if policy.is_forced:
        account.is_bought = policy.runtime is not None or policy.open_device()
    elif function.estimate is not None:
        operands.work = function.estimate(arguments, options)
        account.enter(operands.work)
    else:
        # The result's size is not known yet. This guess is right for square matrices.
        account.enter(work_of(function, max(operands.nbytes, 8 * size), operands.sizes ** 1.5))
    if account.is_bought and not was_bought and policy.checks_arithmetic():
        return decline(function, callee, arguments, options, operands, account, statement, ERRSTATE)
    charge_transfers(operands, account, is_large)
    if account.is_bought:
        result = on_device(function, arguments, options, operands, account, depth, False)
        if result is FAILED:
            return decline(function, callee, arguments, options, operands, None, statement, OPERAND)
        if result is NOT_RUN:
            return decline(function, callee, arguments, options, operands, account, statement, REFUSED)
        account.device_runs += 1
    else:
        for proxy in operands.proxies:
            account.forced += 2 * proxy.content.nbytes * (proxy.host is None)
        if reuse_temporary(function, spare, arguments):
            result = spare
        else:
            result = on_host(callee, arguments, options, operands)
            result = adopt(<PyObject *>result, operands.proxies, account, depth)
        if is_large:
            account.ran_on_host(account.why_unbought)
    charge_work(function, operands, account, result, size)
    if account.result_size >= policy.large:
        watch(statement)
    return result


cdef int64_t size_of(result) except -1:
    if type(result) is Proxy:
        return (<Proxy>result).count
    if type(result) is ndarray:
        return result.size
    return size_of(result[0]) if type(result) in (tuple, list) and len(result) else 0


cdef object after_large_result(PyObject *result, Function function, Operands operands, Statement statement):
    """Adopt a large result of small operands, and treat the statement as large work from now on."""
    cdef Account account = None if function.may_view else account_here(function)
    if account is not None and (operands.is_foreign or function.on_device is None):
        account.ran_on_host(OPERAND if operands.is_foreign else NO_FUNCTION)
        account = None
    adopted = adopt(result, no_proxies, account, 0)
    watch(statement)
    if account is not None:
        account.enter(0)
        account.ran_on_host(account.why_unbought)
        charge_work(function, operands, account, adopted, 0)
        statement.makes_large = True
    return adopted


cdef int after_first_copy(Function function, Operands operands, Account account, result) except -1:
    """Charge the first call that copied rather than viewed, so that its loop counts it."""
    account.enter(0)
    account.ran_on_host(account.why_unbought)
    charge_transfers(operands, account, True)
    charge_work(function, operands, account, result, 0)
    if type(result) is Proxy:
        (<Proxy>result).content.is_up, (<Proxy>result).content.user = True, account
    return 0


cdef int reason_against(
    Function function, tuple arguments, dict options, Operands operands, Account account
) except -2:
    """Return the reason why the device cannot do this as NumPy would, or -1 if it can."""
    if policy.is_off:
        return NO_DEVICE
    if function.on_device is None:
        return NO_FUNCTION
    if operands.is_foreign or (options and ("like" in options or "device" in options)):
        return OPERAND
    if function.needs_c_order and not is_in_c_order(arguments):
        return OPERAND
    if account.is_refused:
        return REFUSED
    if operands.nbytes > policy.most_bytes:
        return TOO_LARGE
    # The order of threads differs from run to run, and placement must not.
    if not policy.is_forced and <unsigned long>PyThread_get_thread_ident() != policy.main_thread:
        return THREAD
    target = arguments[function.written] if function.written < len(arguments) else None
    target = options.get(function.out_name, target) if options else target
    target = target[0] if type(target) is tuple and len(target) else target
    if type(target) is ndarray or (type(target) is Proxy and is_held_on_host((<Proxy>target).content)):
        return SHARED
    # The test takes a microsecond, so for work that stays in NumPy it is made only for the summary.
    is_asked = account.is_bought or account.runs < 2 or policy.is_forced
    return ERRSTATE if is_asked and policy.checks_arithmetic() else -1


cdef bint is_in_c_order(value) except -1:
    if type(value) is tuple or type(value) is list:
        return not may_hold_proxies(value) or all([is_in_c_order(each) for each in value])
    if not is_array(value) or value.ndim < 2:
        return True
    steps = [abs(stride) for extent, stride in zip(value.shape, value.strides) if extent > 1 and stride]
    return steps == sorted(steps, reverse=True)


cdef inline bint is_held_on_host(Content content) noexcept:
    return not content.is_up and content.is_shared()


cdef object decline(
    Function function, callee, tuple arguments, dict options, Operands operands, Account account,
    Statement statement, Reason reason,
):
    """Run in NumPy an operation that the device would not run even if it were bought."""
    cdef Proxy proxy
    if account is not None:
        account.ran_on_host(reason)
        if reason in (NO_FUNCTION, REFUSED) and any([proxy.host is None for proxy in operands.proxies]):
            policy.fell_back(function.name)
    if operands.is_foreign:
        return call_foreign(callee, arguments, options, statement, None)
    for proxy in operands.proxies:
        proxy.content.mark_on_host()
    result = on_host(callee, arguments, options, operands)
    if account is not None:
        account.result_size = size_of(result)
    if size_of(result) >= policy.large:
        watch(statement)
        if account is None and not function.may_view and (account := account_here(function)) is not None:
            account.result_size = size_of(result)
    return adopt(<PyObject *>result, operands.proxies, None, 0)


cdef object as_view(
    Function function, callee, tuple arguments, dict options, Operands operands, Account account
):
    """Run a function that may return a view, on the side where its operands are.

    If it makes a copy instead, its account treats it as ordinary work from then on.
    """
    cdef Proxy proxy
    if all([proxy.host is None for proxy in operands.proxies]):
        result = on_device(function, arguments, options, operands, account, 0, not policy.is_forced)
    elif all([proxy.host is not None for proxy in operands.proxies]):
        result = on_host(callee, arguments, options, operands)
        result = adopt(<PyObject *>result, operands.proxies, None, 0)
        first = result[0] if type(result) in (tuple, list) and len(result) else result
        if type(first) is Proxy:
            account.makes_copies = not any(
                [proxy.content is (<Proxy>first).content for proxy in operands.proxies]
            )
        return result
    else:
        result = NOT_RUN
    account.makes_copies = result is NOT_RUN or result is FAILED
    return NOT_RUN if account.makes_copies else result


cdef int charge_transfers(Operands operands, Account account, bint is_large) except -1:
    cdef Proxy proxy
    cdef Content content
    account.moved += operands.host_bytes
    account.waits += operands.host_arrays
    for proxy in operands.proxies:
        content = proxy.content
        if is_held_on_host(content):
            account.moved += proxy.byte_count
            account.waits += 1
            continue
        if not content.is_up:
            account.moved += content.nbytes
            account.waits += 1
        content.is_up, content.user = True, account
        if is_large:
            content.small_uses = 0
    return 0


cdef int charge_work(Function function, Operands operands, Account account, result, int64_t size) except -1:
    account.result_size = size_of(result)
    cdef int64_t nbytes = (<Proxy>result).byte_count if type(result) is Proxy else 8 * account.result_size
    if result is None and function.is_indexing and operands.proxies:
        nbytes = size * operands.proxies[0].itemsize
    account.work += operands.work or work_of(
        function, max(nbytes, operands.nbytes), operands.sizes * max(account.result_size, 1)
    )
    account.waits += function.waits or not (result is None or account.result_size)
    return 0


cdef bint reuse_temporary(Function function, Proxy spare, tuple arguments) except -1:
    """Write a result over its temporary operand if NumPy would. Return whether it did."""
    if spare is None or function.in_place is None or spare.byte_count < LEAST_REUSED_BYTES:
        return False
    if spare.host is None:
        return False
    if spare.host is not spare.content.memory or references(<PyObject *>spare.host) != 2:
        return False
    if spare.content.is_fixed or not (spare is arguments[0] or function.commutes):
        return False
    host, other = spare.host, arguments[arguments[0] is spare]
    dtype = host.dtype
    if dtype.kind not in ("fc" if function.in_place is operator.itruediv else "fciu"):
        return False
    if type(other) is Proxy or type(other) is ndarray:
        fits = other.dtype == dtype and other.shape == host.shape
    else:
        fits = type(other) in (int, dtype.type) or (type(other) is float and dtype.kind in "fc")
    if not (fits and host.flags.writeable):
        return False
    function.in_place(host, with_real_arrays(other))
    return True


cdef object for_device(value, list uploads, bint may_stay):
    """Return an argument with device arrays in it. With ``may_stay``, host arrays are left."""
    cdef Proxy proxy
    if type(value) is Proxy:
        proxy = <Proxy>value
        if proxy.array is not None or policy.move_up(proxy.content):
            return proxy.array
        value = proxy.host
    if type(value) is ndarray:
        # An index is checked on the host and a filter's weights are read there, which saves a wait.
        if may_stay:
            return value
        uploads.append(policy.upload(value))
        return uploads[-1]
    if (type(value) is tuple or type(value) is list) and may_hold_proxies(value):
        items = [for_device(each, uploads, may_stay) for each in value]
        return items if type(value) is list else tuple(items)
    return policy.matrices.on_device(value) if is_matrix(value) else value


cdef bint shares_storage(result, list arrays) except -1:
    if type(result) is policy.array_type:
        return any([result._storage is each._storage for each in arrays])
    return isinstance(result, (tuple, list)) and any([shares_storage(each, arrays) for each in result])


cdef bint is_new_array(result, list proxies) except -1:
    if type(result) is policy.array_type:
        return not any([result._storage is (<Proxy>each).content.storage for each in proxies])
    return isinstance(result, (tuple, list)) and any([is_new_array(each, proxies) for each in result])


cdef object on_device(
    Function function, tuple arguments, dict options, Operands operands, Account account, int depth,
    bint only_views,
):
    """Run an operation on the device, and return its result.

    Return NOT_RUN if the device does not support it, or FAILED if the arguments are at fault. The
    caller then has NumPy run it, which gives the result or NumPy's own error.
    """
    acquire()
    token = PyContextVar_Set(policy.exactness, True)
    try:
        result = attempt(record, (function, arguments, options, operands, account, depth, only_views))
    finally:
        PyContextVar_Reset(policy.exactness, token)
        release()
    if isinstance(result, Exception):
        return NOT_RUN if policy.is_refusal(result, account) else FAILED
    return result


def record(
    Function function, tuple arguments, dict options, Operands operands, Account account, int depth,
    bint only_views,
):
    cdef list uploads = []
    cdef Py_ssize_t place_
    checks = policy.runtime.current.tape.checks
    known = set(checks) if checks else ()
    given = [
        for_device(arguments[place_], uploads, function.is_scipys or (function.is_indexing and place_ == 1))
        for place_ in range(len(arguments))
    ]
    named = options and {key: for_device(x, uploads, function.is_scipys) for key, x in options.items()}
    try:
        result = function.on_device(*given, **named) if named else function.on_device(*given)
    finally:
        # NumPy will raise for a call that fails, so its checks must not be reported again at exit.
        new = [each for each in checks if each not in known] if checks else ()
        for each in new:
            del checks[each]
    if new:
        account.waits += 1
        policy.verify(new)
    # A view of an uploaded copy would not be a view of the program's array.
    if uploads and shares_storage(result, uploads):
        return FAILED
    if result is NotImplemented or (only_views and is_new_array(result, operands.proxies)):
        return FAILED
    return adopt_from_device(result, list(operands.proxies), account, depth)


cdef int64_t broadcast_size(x, y) except -1:
    """Return an upper bound on the size of two arrays' broadcast shape."""
    cdef tuple first = x.shape, second = y.shape
    cdef int64_t size = 1, left, right
    cdef Py_ssize_t axis
    for axis in range(1, max(len(first), len(second)) + 1):
        left = first[-axis] if axis <= len(first) else 1
        right = second[-axis] if axis <= len(second) else 1
        size *= max(left, right)
    return size


cdef inline bint is_array(value) noexcept:
    return type(value) is Proxy or type(value) is ndarray


cdef object operate(Function function, x, y, Statement statement, Proxy spare):
    cdef int64_t size = 0
    if function.growth == LINEAR and is_array(x) and is_array(y):
        size = broadcast_size(x, y)
    return place(function, function.on_host, (x, y), None, size, statement, spare)
