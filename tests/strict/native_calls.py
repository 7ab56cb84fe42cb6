"""The native core's OpenCL calls, passed through the strict layer by way of its function table."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_int32, c_size_t, c_uint32, c_void_p, cast
from functools import cache
from unittest import mock

import pyopencl as cl

from clarion._native import core
from clarion._runtime.driver.calls import connect_native_core, failure
from clarion._runtime.driver.queue import Queue

_RAISED = -12345
_SIZES, _EVENTS = POINTER(c_size_t), (c_uint32, POINTER(c_void_p), POINTER(c_void_p))
_COPY = (c_void_p, c_void_p, c_uint32, c_size_t, c_size_t, c_void_p, *_EVENTS)
SIGNATURES = {
    "clSetKernelArg": (c_void_p, c_uint32, c_size_t, c_void_p),
    "clEnqueueNDRangeKernel": (c_void_p, c_void_p, c_uint32, *[_SIZES] * 3, *_EVENTS),
    "clEnqueueReadBuffer": _COPY,
    "clEnqueueWriteBuffer": _COPY,
    "clFlush": (c_void_p,),
    "clGetEventInfo": (c_void_p, c_uint32, c_size_t, c_void_p, _SIZES),
}


class NativeCalls:
    """Each method is given the driver's own function, and then the call's arguments."""

    def __init__(self, layer):
        self._layer, self._raised = layer, threading.local()
        # By a kernel's handle and an argument's place: its size, and its first word.
        self._arguments = defaultdict(dict)
        # PyOpenCL generates code for each kernel that it wraps.
        self._kernel = cache(cl.Kernel.from_int_ptr)

    @contextmanager
    def installed(self):
        connect_native_core()
        originals = {}
        try:
            for name, signature in SIGNATURES.items():
                kind = CFUNCTYPE(c_int32, *signature)
                address = core.set_driver_call(name, 0)
                originals[name] = address, kind(self._entry(name, kind(address)))
                core.set_driver_call(name, cast(originals[name][1], c_void_p).value)
            with mock.patch.object(Queue, "_failure", self._failure):
                yield
        finally:
            for name, (address, _) in originals.items():
                core.set_driver_call(name, address)

    def _failure(self, name, code):
        return vars(self._raised).pop("error") if code == _RAISED else failure(name, code)

    def _entry(self, name, original):
        def entry(*arguments):
            try:
                self._layer.before_call(name)
                return getattr(self, name)(original, *arguments)
            except cl.Error as error:
                return error.code
            except BaseException as error:
                # No exception can pass through C. The core asks for this one in its place.
                self._raised.error = error
                return _RAISED

        return entry

    def clSetKernelArg(self, original, handle, place, size, value):
        kernel = self._kernel(handle)
        self._layer.declare(kernel)
        # The core sets every pointer that is not null, from the first, and then one struct.
        given = self._arguments[handle]
        given[place] = size, c_void_p.from_address(value).value
        if place == kernel.num_args - 1:
            sizes = [given.get(each, (8,))[0] for each in range(place + 1)]
            buffers = [given[each][1] for each in range(place) if each in given]
            self._layer.note_arguments(kernel, sizes, buffers, 0)
            del self._arguments[handle]
        return original(handle, place, size, value)

    def clEnqueueNDRangeKernel(self, original, queue, kernel, rank, offset, size, group, *events):
        own = cl.CommandQueue.from_int_ptr(queue)
        sizes = size[:rank], group[:rank] if group else None
        self._layer.check_launch(own, self._kernel(kernel), *sizes, _waits(events))
        return self._enqueued(
            own, original(queue, kernel, rank, offset, size, group, *events), events
        )

    def _copy(self, original, arguments, writes):
        queue, buffer, is_blocking, _, nbytes, _, *events = arguments
        own = cl.CommandQueue.from_int_ptr(queue)
        self._layer.check_copy(
            own, cl.MemoryObject.from_int_ptr(buffer), nbytes, writes, _waits(events)
        )
        return self._enqueued(own, original(*arguments), events, is_blocking)

    def clEnqueueReadBuffer(self, original, *arguments):
        return self._copy(original, arguments, writes=False)

    def clEnqueueWriteBuffer(self, original, *arguments):
        return self._copy(original, arguments, writes=True)

    def clFlush(self, original, queue):
        self._layer.flushed(queue)
        return original(queue)

    def clGetEventInfo(self, original, *arguments):
        return original(*arguments)

    def _enqueued(self, queue, status, events, is_blocking=False):
        if status == 0:
            event = cl.Event.from_int_ptr(events[2][0]) if events[2] else None
            self._layer.enqueued(queue, event, is_blocking)
        return status


def _waits(events):
    count, handles, _ = events
    return [cl.Event.from_int_ptr(handles[each]) for each in range(count)]
