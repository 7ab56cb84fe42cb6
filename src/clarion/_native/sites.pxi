# Finding the instruction in the user's program that called us.

cdef extern from "Python.h":
    ctypedef struct PyFrameObject:
        pass
    PyFrameObject *PyEval_GetFrame()
    PyFrameObject *PyFrame_GetBack(PyFrameObject *)
    int PyFrame_GetLasti(PyFrameObject *)
    object frame_code "(PyObject *)PyFrame_GetCode"(PyFrameObject *)
    dict PyFrame_GetGlobals(PyFrameObject *)
    void Py_DECREF(void *)

OWN_PACKAGES = frozenset([
    f"clarion.{name}"
    for name in (
        "_cli _drop_in _kernels _numpy _numpy.random _numpy.routines _runtime _runtime.memory"
    ).split()
])
"""The packages whose frames are skipped in the search for the user's frame."""

cdef frozenset own_packages = OWN_PACKAGES
cdef object no_code = compile("", "<no Python frame>", "exec")
cdef object latest_code = None


cdef object calling_code(int *instruction):
    global latest_code
    cdef PyFrameObject *frame = PyEval_GetFrame()
    cdef PyFrameObject *outer
    instruction[0] = 0
    if frame == NULL:
        return no_code
    code = frame_code(frame)
    while code is not latest_code:
        if PyFrame_GetGlobals(frame).get("__package__") not in own_packages:
            latest_code = code
            break
        outer = PyFrame_GetBack(frame)
        if outer == NULL:
            break
        # A frame that is running is kept alive by its thread.
        Py_DECREF(outer)
        frame, code = outer, frame_code(outer)
    instruction[0] = PyFrame_GetLasti(frame)
    return code


def caller():
    """Return the code and the instruction of the user's frame."""
    cdef int instruction
    code = calling_code(&instruction)
    return code, instruction


def stack_of(thread):
    """Return the module, file and line of each of a thread's frames, innermost first.

    It is native so that the thread cannot run meanwhile. Otherwise a function could return while we
    hold its frame, and that would keep its locals alive.
    """
    cdef list stack = []
    frame = sys._current_frames().get(thread)
    while frame is not None:
        code = frame.f_code
        line = frame.f_lineno or code.co_firstlineno
        stack.append((str(frame.f_globals.get("__name__")), code.co_filename, line))
        frame = frame.f_back
    return stack
