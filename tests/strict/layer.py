"""The rules of the OpenCL specification that CPU drivers forgive, at every call."""

import math
import re
import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pyopencl as cl

from clarion._opencl_c.files import Options, SourceFile
from clarion._opencl_c.preprocessor import preprocess
from clarion._runtime.driver import calls, programs
from clarion._runtime.driver.foreign_objects import is_svm
from clarion._runtime.driver.programs import Compiler
from strict.native_calls import NativeCalls

HAS_SVM_NAMES = cl.get_cl_header_version() >= (2, 0)
_POINTER_BYTES = 8
_WRITING = cl.map_flags.WRITE | cl.map_flags.WRITE_INVALIDATE_REGION
_FEATURES = {
    "double precision": r"\b((as_|convert_)?double\d*(_rt[enpz])?)\b",
    "64-bit atomics": r"\b(atom_\w+|atomic_u?long)\b",
    "inline PTX": r"\b(asm|__asm|__asm__)\b",
}
_EXTENSIONS = {
    "double precision": ["cl_khr_fp64"],
    "64-bit atomics": ["cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"],
}


class Violation(AssertionError):
    """Not one of Clarion's errors, so that nothing retries it or passes it over."""


def driver_error(call, code):
    return cl.RuntimeError(cl._cl._ErrorRecord(routine=call, code=code, msg=""))


@dataclass(eq=False)
class _Map:
    start: int
    stop: int
    writes: bool


@dataclass
class _Kernel:
    declared_local: int
    group_limit: float
    given_local: int = 0
    # Handles only: setting an argument must not keep its buffer alive.
    buffers: Sequence[int] = ()


class Layer(ExitStack):
    """Inside ``with``, the whole process is held to these capabilities."""

    def __init__(self, capabilities, has_64_bit_atomics=True):
        super().__init__()
        self.can = capabilities
        self.violations = []
        # By kernel name, without the digest that ends a generated one.
        self.launched = Counter()
        self.buffers = weakref.WeakSet()
        present = (capabilities.fp64, has_64_bit_atomics, capabilities.inline_ptx)
        self._absent = [name for name, is_there in zip(_FEATURES, present) if not is_there]
        # By the driver's handles. A map ends when PyOpenCL's object for it is dropped.
        self._maps = defaultdict(weakref.WeakSet)
        self._unflushed = defaultdict(set)
        self._kernels = {}
        self._wrapped_calls = {"clCreateBuffer", "clEnqueueReadBuffer", "clEnqueueWriteBuffer"}

    def before_call(self, name):
        """Replace it to stall a call, or to raise :func:`driver_error` as the driver would."""

    def __enter__(self):
        for call, owner, name, replacement in [
            *[("clSVMAlloc", cl, "SVMAllocation", self._allocate_svm)] * HAS_SVM_NAMES,
            ("clEnqueueNDRangeKernel", cl, "enqueue_nd_range_kernel", self._launch),
            ("clEnqueueCopy", cl, "enqueue_copy", self._copy),
            ("clEnqueueFillBuffer", cl, "enqueue_fill_buffer", self._fill),
            ("clEnqueueMapBuffer", cl, "enqueue_map_buffer", self._map),
            ("clEnqueueMarker", cl, "enqueue_marker", self._order),
            ("clEnqueueBarrier", cl, "enqueue_barrier", self._order),
            ("clEnqueueUnmapMemObject", cl.MemoryMap, "release", self._unmap),
            ("clSetKernelArg", cl.Kernel, "set_args", self._set_args),
            ("clFlush", cl.CommandQueue, "flush", self._flush),
            ("clFinish", cl.CommandQueue, "finish", self._flush),
            ("clWaitForEvents", cl.Event, "wait", self._wait),
            ("clGetEventInfo", cl.Event, "command_execution_status", lambda ask, x: ask(x)),
            (None, Compiler, "compile", self._compile),
            # A binary that another device left in the cache is never shown to the compiler.
            (None, Compiler, "key", self._look_up),
        ]:
            self._wrap(call, owner, name, replacement)
            self._wrapped_calls.add(call)
        self.enter_context(mock.patch.object(cl, "Buffer", self._buffer_class()))
        self.enter_context(NativeCalls(self).installed())
        self.enter_context(calls.intercept(self._announce_unless_wrapped))
        return self

    def _wrap(self, call, owner, name, replacement):
        original = getattr(owner, name)
        is_property = isinstance(original, property)

        def wrapper(*arguments, **options):
            if call:
                self.before_call(call)
            return replacement(original.fget if is_property else original, *arguments, **options)

        patched = property(wrapper) if is_property else wrapper
        self.enter_context(mock.patch.object(owner, name, patched))

    def _announce_unless_wrapped(self, call):
        if call not in self._wrapped_calls:
            self.before_call(call)

    def _require(self, condition, complaint):
        if not condition:
            self.violations.append(complaint)
            raise Violation(complaint)

    # Memory

    def _buffer_class(self):
        layer, original = self, cl.Buffer

        class Buffer(original):
            def __init__(self, context, flags, size=0, hostbuf=None):
                layer.before_call("clCreateBuffer")
                layer._check_allocation(size or (0 if hostbuf is None else hostbuf.nbytes))
                original.__init__(self, context, flags, size, hostbuf)
                layer.buffers.add(self)

        return Buffer

    def _check_allocation(self, nbytes):
        self._require(nbytes > 0, "an empty buffer")
        most = self.can.max_allocation
        self._require(nbytes <= most, f"{nbytes} bytes, where the largest allocation is {most}")

    def _allocate_svm(self, original, context, nbytes, alignment, flags):
        self._require(self.can.svm, "SVM on a device that has none")
        is_fine = flags & cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER
        self._require(self.can.svm == "fine" or not is_fine, "fine SVM on a device with coarse")
        self._check_allocation(nbytes)
        return original(context, nbytes, alignment, flags)

    def _map(self, original, queue, buffer, flags, offset, shape, dtype, **options):
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self._require(nbytes, "an empty map")
        this, maps = _Map(offset, offset + nbytes, bool(flags & _WRITING)), self._maps_of(buffer)
        for other in maps:
            overlaps = other.start < this.stop and this.start < other.stop
            self._require(
                not (overlaps and (this.writes or other.writes)), "overlapping write maps"
            )
        self._check_waits(queue, options.get("wait_for"))
        array, event = original(queue, buffer, flags, offset, shape, dtype, **options)
        array.base.strict_map = this
        self._maps[buffer.int_ptr].add(this)
        return array, self.enqueued(queue, event, options.get("is_blocking", True))

    def _unmap(self, original, mapping, queue=None, wait_for=None):
        event = original(mapping, queue, wait_for)
        mapping.strict_map = None
        return self.enqueued(event.command_queue, event)

    def _maps_of(self, buffer):
        return list(self._maps.get(buffer.int_ptr, ()))

    def _check_unmapped(self, buffer, writes):
        for each in self._maps_of(buffer):
            self._require(not (writes or each.writes), "a command on a mapped buffer")

    def _copy(self, original, queue, target, source, **options):
        for end in (target, source):
            if isinstance(end, cl.MemoryObjectHolder):
                self._check_unmapped(end, writes=end is target)
            elif not is_svm(end):
                self._require(memoryview(end).nbytes, "an empty copy")
        self._check_waits(queue, options.get("wait_for"))
        event = original(queue, target, source, **options)
        has_host_end = not all(isinstance(x, cl.MemoryObjectHolder) for x in (target, source))
        return self.enqueued(queue, event, has_host_end and options.get("is_blocking", True))

    def check_copy(self, queue, buffer, nbytes, writes, waits):
        self._require(nbytes, "an empty copy")
        self._check_unmapped(buffer, writes)
        self._check_waits(queue, waits)

    def _fill(self, original, queue, buffer, pattern, offset, size, wait_for=None):
        self._require(size, "an empty fill")
        self._check_unmapped(buffer, writes=True)
        self._check_waits(queue, wait_for)
        return self.enqueued(queue, original(queue, buffer, pattern, offset, size, wait_for))

    # Kernels

    def _look_up(self, original, compiler, kind, options, text):
        self._check_source(text)
        return original(compiler, kind, options, self._without_extensions(text))

    def _compile(self, original, compiler, text, options):
        self._check_source(text)
        return original(compiler, self._without_extensions(text), options)

    def _without_extensions(self, text):
        """So that source which asks for an absent extension is compiled in its other form."""
        names = [x for feature in self._absent for x in _EXTENSIONS.get(feature, ()) if x in text]
        return "".join(f"#undef {name}\n#line 1\n" for name in names) + text

    def _check_source(self, text):
        for feature in self._absent:
            if re.search(_FEATURES[feature], text):
                # It may stand in a comment or in a branch that is not taken.
                code = preprocess(SourceFile("<source>", text), Options(), dict.fromkeys, {}, True)
                found = re.search(_FEATURES[feature], " ".join(x.text for x in code.tokens))
                self._require(not found, f"{feature} on a device that has none: {found}")

    def declare(self, kernel):
        """Call it before arguments are set, since the driver's answer would include theirs."""
        # A kernel's handle is used again once it is released.
        key = kernel.int_ptr, kernel.function_name, kernel.program.int_ptr
        if key not in self._kernels:
            device = kernel.context.devices[0]
            declared = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
            # NVIDIA's driver reports less than it launches.
            is_binding = "cl_nv_compiler_options" not in device.extensions
            limit = programs.group_limit(kernel, device) if is_binding else math.inf
            self._kernels[key] = _Kernel(declared, limit)
        return self._kernels[key]

    def note_arguments(self, kernel, sizes, buffers, local):
        total = 0
        for size in sizes:
            alignment = min(size & -size, _POINTER_BYTES)
            total = -(-total // alignment) * alignment + size
        most = self.can.max_parameter_size
        self._require(total <= most, f"{total} bytes of arguments, where {most} are allowed")
        known = self.declare(kernel)
        known.buffers, known.given_local = buffers, local

    def _set_args(self, original, kernel, *arguments):
        def size(each):
            is_pointer = isinstance(each, cl.MemoryObjectHolder | cl.LocalMemory) or is_svm(each)
            return _POINTER_BYTES if is_pointer or each is None else memoryview(each).nbytes

        buffers = [x.int_ptr for x in arguments if isinstance(x, cl.MemoryObjectHolder)]
        local = sum(x.size for x in arguments if isinstance(x, cl.LocalMemory))
        self.note_arguments(kernel, map(size, arguments), buffers, local)
        original(kernel, *arguments)

    def check_launch(self, queue, kernel, size, group, waits):
        name, known = re.sub(r"_[0-9a-f]{16}$", "", kernel.function_name), self.declare(kernel)
        self._require(math.prod(size), f"an empty launch of {name}")
        if group is not None:
            items, most = math.prod(group), min(self.can.max_group_size, known.group_limit)
            self._require(items <= most, f"{name} has groups of {items}, where {most} are allowed")
            is_whole = not any(whole % part for whole, part in zip(size, group))
            self._require(is_whole, f"{name}'s size {size} is no multiple of its group {group}")
        needed, most = known.declared_local + known.given_local, self.can.local_memory
        self._require(needed <= most, f"{name} needs {needed} bytes of local memory, of {most}")
        # What a kernel writes is not known here, so a map for reading bars it too.
        for handle in known.buffers:
            self._require(not self._maps.get(handle), f"{name} is given a mapped buffer")
        self._check_waits(queue, waits)
        self.launched[name] += 1

    def _launch(self, original, queue, kernel, size, group, offset=None, wait_for=None, **options):
        self.check_launch(queue, kernel, size, group, wait_for)
        return self.enqueued(
            queue, original(queue, kernel, size, group, offset, wait_for, **options)
        )

    # Queues

    def _order(self, original, queue, wait_for=None):
        self._check_waits(queue, wait_for)
        return self.enqueued(queue, original(queue, wait_for))

    def _check_waits(self, queue, events):
        for event in events or ():
            if (other := event.command_queue) is not None and other != queue:
                is_flushed = event.int_ptr not in self._unflushed[other.int_ptr]
                self._require(is_flushed, "a wait for a command whose queue was not flushed")

    def enqueued(self, queue, event, is_blocking=False):
        if is_blocking:
            self._unflushed[queue.int_ptr].clear()
        elif event is not None:
            self._unflushed[queue.int_ptr].add(event.int_ptr)
        return event

    def _flush(self, original, queue):
        self.flushed(queue.int_ptr)
        return original(queue)

    def flushed(self, handle):
        self._unflushed[handle].clear()

    def _wait(self, original, event):
        """Waiting for a command flushes it, but not those after it."""
        for events in list(self._unflushed.values()):
            events.discard(event.int_ptr)
        return original(event)
