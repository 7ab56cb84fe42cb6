"""Checking the launches of a program that uses PyOpenCL."""

from __future__ import annotations

import struct
from contextlib import suppress
from functools import lru_cache, partial, wraps
from typing import Any

import numpy as np
import pyopencl as cl

from clarion._runtime.driver.calls import failure
from clarion._runtime.driver.foreign_objects import is_svm
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.memory import Local, Memory, svm_at
from clarion._sanitizer.monitor import KnownKernel
from clarion._sanitizer.program import CannotCheck
from clarion._sanitizer.python.buffers import Buffers
from clarion._sanitizer.python.commands import Commands
from clarion._sanitizer.python.hooks import Function, Hooks
from clarion._sanitizer.python.programs import Programs
from clarion._sanitizer.python.queues import Queues
from clarion._sanitizer.records import Grid
from clarion._sanitizer.scalars import Scalar
from clarion._sanitizer.stacks import python_stack
from clarion._sanitizer.tracking import Handle

_KINDS = {"b": "integer", "i": "integer", "u": "integer", "f": "float"}
# The attribute that marks a kernel as Clarion's own. Its launches are checked elsewhere, if at all.
_OWN = "clarion_program"


class Interception:
    def __init__(self, ledger: Ledger, hooks: Hooks) -> None:
        self._queues = Queues(ledger, hooks)
        self.monitor = self._queues.monitor
        self._buffers = Buffers(self.monitor.tracker, hooks)
        self._programs = Programs(self._queues, hooks)
        Commands(self._queues, self._buffers, hooks)
        hooks.replace(cl.Kernel, "__init__")(self._create_kernel)
        hooks.replace(cl._cl._Program, "all_kernels")(self._all_kernels)
        # On macOS, PyOpenCL is built for OpenCL 1.2.
        if cl.get_cl_header_version() >= (2, 1):
            hooks.replace(cl.Kernel, "clone")(self._clone_kernel)
        setters: dict[str, Function] = {
            "set_arg": self._set_one,
            "_set_arg_buf": self._set_one,
            "_set_arg_null": lambda _, kernel, index: self._set_one(_set_null, kernel, index, None),
            "_set_arg_multi": self._set_several,
            "_set_arg_buf_multi": self._set_several,
            "_set_arg_buf_pack_multi": self._set_numbers,
        }
        if cl.get_cl_header_version() >= (2, 0):
            setters["_set_arg_svm"] = self._set_one
        for name, setter in setters.items():
            hooks.put(cl.Kernel, name, _for_programs_kernels(getattr(cl.Kernel, name), setter))
        original = cl._cl.enqueue_nd_range_kernel
        hooks.put(cl._cl, original.__name__, wraps(original)(partial(self._launch, original)))

    # Kernels

    def _known(self, kernel: Any) -> KnownKernel:
        known: KnownKernel | None = kernel.__dict__.get("_clarion")
        if known is None:
            program = self._programs.known(kernel.program)
            known = kernel.__dict__["_clarion"] = KnownKernel(
                program, kernel.function_name, kernel.num_args
            )
        return known

    def _create_kernel(self, original: Function, kernel: Any, *a: Any, **o: Any) -> None:
        original(kernel, *a, **o)
        # NVIDIA's driver returns a kernel for any name, and then fails every query about it.
        with suppress(cl.Error):
            self._known(kernel)

    def _clone_kernel(self, original: Function, kernel: Any) -> Any:
        clone = original(kernel)
        self._known(clone).arguments = self._known(kernel).arguments[:]
        return clone

    def _all_kernels(self, original: Function, program: Any) -> Any:
        kernels = original(program)
        for kernel in kernels:
            self._known(kernel)
        return kernels

    # Arguments

    def _noted(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return Scalar(bytes(value.data), _KINDS.get(value.dtype.kind, "other"))
        if isinstance(value, cl.Image):
            self._buffers.shared_with_image(value)
        elif isinstance(value, cl.MemoryObjectHolder) and not isinstance(value, cl.Pipe):
            return self._buffers.handle(value)
        elif isinstance(value, cl.LocalMemory):
            return Local(value.size)
        elif is_svm(value):
            return svm_at(value, value.svm_ptr, value.size)
        elif isinstance(value, np.ndarray):
            return Scalar(
                value.tobytes(), "other" if value.ndim else _KINDS.get(value.dtype.kind, "other")
            )
        with suppress(TypeError):
            return Scalar(bytes(memoryview(value)))
        return value

    def _set_one(self, original: Function, kernel: Any, index: int, value: Any) -> None:
        self._set_several(lambda kernel, pair: original(kernel, *pair), kernel, (index, value))

    def _set_several(self, original: Function, kernel: Any, pairs: tuple[Any, ...]) -> None:
        noted, safe = {}, pairs
        for place in range(1, len(pairs), 2):
            sentinel = getattr(pairs[place], "_clarion", None)
            each = noted[pairs[place - 1]] = (
                sentinel.subject if sentinel else self._noted(pairs[place])
            )
            # A driver may crash if it is given a buffer that it has freed.
            if sentinel and each.released_at:
                safe = (*safe[:place], None, *safe[place + 1 :])
        original(kernel, safe)
        arguments = self._known(kernel).arguments
        for index in noted:
            arguments[index] = noted[index]

    def _set_numbers(self, original: Function, kernel: Any, triples: tuple[Any, ...]) -> None:
        original(kernel, triples)
        arguments = self._known(kernel).arguments
        for place in range(0, len(triples), 3):
            index, code, number = triples[place : place + 3]
            arguments[index] = Scalar(
                struct.pack(code, number), "float" if code in b"fd" else "integer"
            )

    # Launches

    def _launch(
        self,
        original: Function,
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> Any:
        sizes = (global_work_size, local_work_size, global_work_offset)
        if _OWN in kernel.__dict__:
            return original(queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)
        monitor, known = self.monitor, self._known(kernel)
        try:
            grid = _remembered_grid(*sizes, g_times_l)
        except TypeError:
            grid = _grid(*sizes, g_times_l)
        arguments = [each.memory() if type(each) is Handle else each for each in known.arguments]
        refusal, stack, own_queue = None, python_stack(), self._queues.known(queue)
        if grid and monitor.wants(known, own_queue):
            enqueue = partial(_enqueue, original, queue, wait_for)
            self._queues.before_launch(queue, wait_for, arguments)
            try:
                launch, event = monitor.launch(own_queue, known, arguments, grid, stack, enqueue)
            except CannotCheck as error:
                refusal = error
            else:
                if monitor.order:
                    point = self._queues.enqueued(queue, wait_for, event)
                    monitor.launched(launch, arguments, point, stack)
                return event
        for index, each in enumerate(known.arguments):
            if type(each) is Handle and each.released_at:
                _set_null(kernel, index, None)
        # If the program's own launch is invalid, this raises the error that it would have got.
        event = original(queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)
        self._queues.enqueued(queue, wait_for, event)
        if grid:
            monitor.ran_natively(refusal, [each for each in arguments if type(each) is Memory])
        return event


_set_null: Function = cl.Kernel.set_arg


def _for_programs_kernels(original: Function, replacement: Function) -> Function:
    def method(kernel: Any, *arguments: Any) -> Any:
        if _OWN in kernel.__dict__:
            return original(kernel, *arguments)
        return replacement(original, kernel, *arguments)

    return method


def _grid(size: Any, local: Any, offset: Any, is_in_groups: bool) -> Grid | None:
    """Return the grid, or None if it is empty or invalid, which is left to the driver."""
    try:
        size = tuple(map(int, size))
        local = local if local is None else tuple(map(int, local))
        offset = offset if offset is None else tuple(map(int, offset))
        if is_in_groups and local:
            rank = max(len(size), len(local))
            size, local = (*size, 1, 1)[:rank], (*local, 1, 1)[:rank]
            size = tuple(groups * items for groups, items in zip(size, local))
        return Grid(size, local, offset) if min(size + (local or ())) > 0 else None
    except (TypeError, ValueError):
        return None


_remembered_grid = lru_cache(maxsize=256)(_grid)


def _enqueue(
    original: Function, queue: Any, wait_for: Any, launch: Any, arguments: list[Any]
) -> Any:
    """Enqueue a twin. The batches' lock keeps other threads from changing its arguments."""
    handle = launch.kernel.handle
    try:
        handle.set_args(*arguments)
        return original(queue, handle, *launch.grid, wait_for)
    except cl.Error as error:
        raise CannotCheck.refused(
            launch.described.name, failure(error.routine, error.code)
        ) from None
