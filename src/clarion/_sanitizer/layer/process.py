"""Serving one process: each call that it reports goes to its handler."""

from __future__ import annotations

import gc
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from clarion._sanitizer.findings import Unchecked
from clarion._sanitizer.layer.calls import SLOTS, Call
from clarion._sanitizer.layer.commands import Commands
from clarion._sanitizer.layer.connection import Connection, Disconnected
from clarion._sanitizer.layer.objects import Held, Objects
from clarion._sanitizer.layer.programs import Programs
from clarion._sanitizer.layer.remote_workbench import RemoteQueue, RemoteWorkbench
from clarion._sanitizer.layer.symbols import Stacks
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.monitor import Monitor
from clarion._sanitizer.workbench import Workbench

_INVALID_MEM_OBJECT = -38
# A program calls these extension functions by address, which bypasses every layer.
_HIDDEN_LAUNCHES = (b"clCommandNDRangeKernelKHR",)

_BESIDE_PYTHON = Unchecked(
    kernel="a native library's kernels",
    reason="they were launched through PyOpenCL's loader, but not by PyOpenCL",
    is_whole=True,
)

_Handler = Callable[[Call], object]


class Process:
    def __init__(self, connection: Connection, number: int, ledger: Ledger) -> None:
        self._connection, self._ledger, self._stacks = connection, ledger, Stacks(number)
        self._user_events: set[int] = set()
        self._monitor = Monitor(ledger, self._must_not_wait)
        self._objects = objects = Objects(connection, self._monitor.tracker)
        self._benches: dict[tuple[int, int], Workbench] = {}
        self._programs = Programs(
            connection, objects, self._stacks, self._bench, ledger.scope.level, number
        )
        self._new_queue = partial(RemoteQueue, connection, benches=self._bench)
        self._commands = Commands(
            connection, objects, self._programs, self._stacks, self._monitor, self._new_queue
        )
        self._has_exited = False

    def serve(self) -> None:
        """Handle the process's calls until it ends."""
        before, after = self._handlers()
        with suppress(Disconnected):
            for call in self._connection.calls():
                try:
                    (after if call.is_after else before)[call.function](call)
                except Exception as error:
                    self._note_failure(call, error)
                if call.is_asked and self._connection.is_awaited:
                    self._connection.answer(bool(self._monitor.batches.unread))
        self._ledger.give_up_on_unread()
        self._ledger.leaks = self._objects.leaks() if self._has_exited else ()

    def _note_failure(self, call: Call, error: Exception) -> None:
        """Record a handler's error. The program must go on, but its run must not look clean."""
        why = Unchecked(
            kernel=call.function, reason=f"the sanitizer failed: {error!r}", is_whole=True
        )
        if why not in self._ledger.report().unchecked:
            traceback.print_exception(error)
        self._ledger.add(unchecked=[why])

    def _handlers(self) -> tuple[dict[str, _Handler], dict[str, _Handler]]:
        """Return the handlers for before and after each call. The keys here are prefixes."""
        objects, programs, commands = self._objects, self._programs, self._commands
        before: dict[str, _Handler] = {
            "clRelease": self._release,
            "clSVMFree": lambda call: objects.freed(call.pointer, self._stacks.of(call.frames)),
            "clBuildProgram": programs.built,
            "clCompileProgram": programs.built,
            "clEnqueue": commands.launch,
            "clSetEventCallback": commands.set_callback,
            "clSetUserEventStatus": self._set_user_event,
            "exit": self._exit,
            "idle": lambda call: self._monitor.batches.collect(),
        }
        after: dict[str, _Handler] = {
            "clRetain": lambda call: objects.retain(call.object),
            "clCreateContext": partial(self._created, "context"),
            "clCreateCommandQueue": self._created_queue,
            "clCreateBuffer": partial(self._created, "buffer"),
            "clCreateSubBuffer": partial(self._created, "buffer"),
            "clCreateImage": partial(self._created, "image"),
            "clCreatePipe": partial(self._created, "pipe"),
            "clCreateSampler": partial(self._created, "sampler"),
            "clCreateUserEvent": self._created_user_event,
            "clSVMAlloc": lambda x: objects.allocated(x.result, x.size, self._stacks.of(x.frames)),
            "clSetMemObjectDestructorCallback": lambda call: objects.has_destructor(call.buffer),
            "clCreateProgram": programs.created,
            "clCreateProgramWithSource": programs.created_with_source,
            "clCreateProgramWithBinary": programs.created_with_binary,
            "clBuildProgram": programs.after_build,
            "clLinkProgram": programs.linked,
            "clGetProgramInfo": programs.asked,
            "clCreateKernel": programs.created_kernels,
            "clCloneKernel": programs.cloned,
            "clSetKernelArg": programs.set_argument,
            "clSetKernelArgSVMPointer": programs.set_pointer,
            "clSetKernelExecInfo": programs.set_setting,
            "unseen": lambda call: self._ledger.ran_unchecked(_BESIDE_PYTHON),
            "repeated": commands.repeated,
            "clFinish": commands.finished,
            "clWaitForEvents": commands.waited,
            "clGetEvent": commands.asked_about_event,
            "clEnqueue": commands.other,
            "clEnqueueNDRangeKernel": commands.launched_natively,
            "clEnqueueTask": commands.launched_natively,
            **{
                f"clEnqueue{x}Buffer": commands.copied
                for x in ("Read", "Write", "Copy", "Fill", "CopyImageTo")
            },
            "clEnqueueMapBuffer": commands.mapped,
            "clEnqueueUnmapMemObject": commands.unmapped,
            "clEnqueueNativeKernel": commands.ran_on_host,
            "clEnqueueSVMFree": commands.freed_later,
            "clGetExtensionFunctionAddress": self._looked_up,
        }
        return _for_each_function(before), _for_each_function(after)

    def _must_not_wait(self) -> bool:
        return bool(self._user_events) or not self._connection.is_awaited

    def _bench(self, context: int, device: int) -> Workbench:
        if (bench := self._benches.get((context, device))) is None:
            bench = self._benches[context, device] = RemoteWorkbench(
                self._connection, context, device
            )
        return bench

    def _created(self, type: str, call: Call) -> None:
        stack = self._stacks.of(call.frames)
        self._objects.held[call.result] = Held(type, stack)
        if call.is_asked and type == "buffer":
            self._objects.created_buffer(call.result, stack)
        elif call.is_asked and type == "image":
            self._objects.created_image(call.result, stack)

    def _created_queue(self, call: Call) -> None:
        self._created("queue", call)
        if call.is_asked:
            self._objects.queues[call.result] = self._new_queue(call.result)

    def _created_user_event(self, call: Call) -> None:
        self._created("event", call)
        self._user_events.add(call.result)
        self._monitor.created_gate(call.result)

    def _set_user_event(self, call: Call) -> None:
        self._user_events.discard(call.event)
        self._monitor.ended([call.event])

    def _looked_up(self, call: Call) -> None:
        if call.is_asked and (name := self._connection.peek(call.name)) in _HIDDEN_LAUNCHES:
            reason = f"the program has {name.decode()}, whose launches cannot be seen"
            self._ledger.add(
                unchecked=[Unchecked(kernel="command buffers", reason=reason, is_whole=True)]
            )

    def _release(self, call: Call) -> None:
        objects, value = self._objects, call.object
        if (buffer := objects.buffers.get(value)) and buffer.released_at:
            self._monitor.tracker.report_misuse(
                buffer, "a release of", self._stacks.of(call.frames)
            )
            # The only reference left is the quarantine's, so refuse the call.
            if call.is_asked:
                self._connection.answer(bool(self._monitor.batches.unread), _INVALID_MEM_OBJECT)
        elif (held := objects.release(value)) is None:
            return
        elif buffer:
            objects.released_buffer(value, self._stacks.of(call.frames), call.is_asked)
        elif held.type == "event":
            self._monitor.points.pop(value, None)
        elif held.type in ("context", "queue"):
            queue = objects.queues.pop(value, None)
            if call.is_asked:
                self._monitor.batches.drain()
                self._close_if_unused(queue.context if queue else value)
        elif held.state and call.is_asked:
            self._drain_if_unused(getattr(held.state, "program", held.state))

    def _drain_if_unused(self, program: object) -> None:
        """Read a program's findings before the last reference to it or its kernels is released."""
        states = (each.state for each in self._objects.held.values() if each.state)
        if self._monitor.batches.unread and all(
            getattr(x, "program", x) is not program for x in states
        ):
            twins = getattr(program, "twins", {}).values()
            self._monitor.batches.drain(lambda launch: launch.program in twins)

    def _close_if_unused(self, context: int) -> None:
        """Release the sanitizer's objects in a context that the program has finished with."""
        if self._objects.is_in_use(context):
            return
        closed = [self._benches.pop(key) for key in list(self._benches) if key[0] == context]
        for program in self._programs.all:
            program.twins = {x: twin for x, twin in program.twins.items() if x not in closed}
        for each in self._objects.held.values():
            if each.type == "kernel" and each.state:
                each.state.launches.clear()
        self._monitor.tracker.lift_quarantine()
        self._commands.forget_recipes()
        del closed
        gc.collect()

    def _exit(self, call: Call) -> None:
        self._has_exited = True
        if call.is_asked:
            self._monitor.batches.finish()


def _for_each_function(by_prefix: dict[str, _Handler]) -> dict[str, _Handler]:
    """Map each function to the handler with the longest prefix of its name."""
    prefixes = sorted(by_prefix, key=len)
    return {name: by_prefix[x] for x in prefixes for name in SLOTS if name.startswith(x)}
