# cython: language_level=3, nonecheck=True, c_api_binop_methods=True, auto_pickle=False
"""The native core. It is one extension, so that its parts call each other as C functions.

It does the work that every operation and every launch needs. For anything rarer, such as a cache
miss or a failure, a class calls a method of its Python subclass. ``core.pyi`` lists those.
"""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM, PyList_SET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_NE, PyObject, destructor
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memcpy, memset

import operator
import sys
import threading
import time
from collections import deque
from contextvars import ContextVar

import numpy as np

include "words.pxi"
include "symbols.pxi"
include "expressions.pxi"
include "layouts.pxi"
include "sites.pxi"
include "queues.pxi"
include "memory.pxi"
include "launches.pxi"
include "operations.pxi"
include "runs.pxi"
include "bundles.pxi"
include "outlines.pxi"
include "tape.pxi"
include "decoding.pxi"
include "reads.pxi"
include "interpreter.pxi"
include "arrays.pxi"
