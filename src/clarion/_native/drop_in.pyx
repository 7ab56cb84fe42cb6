# cython: language_level=3, nonecheck=True, c_api_binop_methods=True, auto_pickle=False
"""The hot path of ``clarion run``: proxies, the placement of each operation, and statement hooks.

NumPy and libraries are called from here rather than from Python, so that they see the program's
frame as their caller. Anything rare goes to ``policy``, which ``_drop_in/placement.py`` provides.
"""

cimport cython
from cpython.buffer cimport PyObject_GetBuffer
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set
from cpython.dict cimport PyDict_GetItem
from cpython.object cimport PyObject, PyObject_GenericGetAttr, PyTypeObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport log2, sqrt
from libc.stdint cimport int64_t, uintptr_t

import copy
import functools
import itertools
import operator
import threading
import types
import weakref
from collections import deque

import numpy as np

cdef extern from "Python.h":
    """
    /* Tracebacks look as they do in plain Python: this module adds no entry to them.
       Cython's `except` counts on there being one, so use `attempt` in its place. */
    #include "traceback.h"
    #define PyTraceBack_Here(frame) ((void)0)
    """
    ctypedef struct PyFrameObject:
        pass
    PyFrameObject *PyEval_GetFrame()
    PyFrameObject *PyFrame_GetBack(PyFrameObject *)
    int PyFrame_GetLasti(PyFrameObject *)
    object frame_code "(PyObject *)PyFrame_GetCode"(PyFrameObject *)
    Py_ssize_t references "Py_REFCNT"(PyObject *)
    Py_ssize_t Py_SIZE(PyObject *)
    PyObject *call_or_null "PyObject_Call"(object, tuple, PyObject *)
    bint PyErr_ExceptionMatches(object)
    void PyErr_Fetch(PyObject **, PyObject **, PyObject **)
    void PyErr_NormalizeException(PyObject **, PyObject **, PyObject **)
    # Takes ownership of a new reference. NULL raises the current exception.
    object take_over "(PyObject *)"(PyObject *)

cdef object ndarray = np.ndarray, numpy_integer = np.integer
cdef object numpy_dtype = np.dtype, ufunc_type = np.ufunc
# The errors that mean bad arguments. Any other, such as a timeout from a signal handler, may come
# after the operation was recorded, so NumPy must not run it again.
cdef tuple ARGUMENT_ERRORS = (
    TypeError, ValueError, LookupError, ArithmeticError, AttributeError, NotImplementedError, Warning
)
cdef object lock = threading.RLock()
cdef object acquire = lock.acquire, release = lock.release


cdef object attempt(function, tuple arguments):
    """Call a function. Return its result, or the exception if it is one of ``ARGUMENT_ERRORS``."""
    cdef PyObject *result = call_or_null(function, arguments, NULL)
    cdef PyObject *kind
    cdef PyObject *traceback
    if result == NULL and PyErr_ExceptionMatches(ARGUMENT_ERRORS):
        PyErr_Fetch(&kind, &result, &traceback)
        PyErr_NormalizeException(&kind, &result, &traceback)
        Py_XDECREF(kind)
        Py_XDECREF(traceback)
    return take_over(result)


include "drop_in_parts/accounts.pxi"
include "drop_in_parts/contents.pxi"
include "drop_in_parts/placing.pxi"
include "drop_in_parts/proxies.pxi"
include "drop_in_parts/statements.pxi"
