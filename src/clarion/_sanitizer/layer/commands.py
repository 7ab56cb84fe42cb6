"""Tracking the commands of another process: launches, copies, maps and waits."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from clarion._core.errors import DeviceMemoryError, DriverError
from clarion._sanitizer.launch import CheckedLaunch
from clarion._sanitizer.layer.calls import Call
from clarion._sanitizer.layer.connection import (
    Connection,
    Owned,
    Recipe,
    Script,
    Word,
    number_in,
    words,
)
from clarion._sanitizer.layer.objects import Held, Objects
from clarion._sanitizer.layer.programs import Kernel, Programs
from clarion._sanitizer.layer.remote_workbench import EVENT_STATUS, RemoteQueue
from clarion._sanitizer.layer.symbols import Stacks
from clarion._sanitizer.monitor import Monitor
from clarion._sanitizer.ordering import Point
from clarion._sanitizer.program import CannotCheck
from clarion._sanitizer.records import Grid
from clarion._sanitizer.stacks import Stack
from clarion._sanitizer.tracking import Command, Part, rows

_ELEMENT_SIZE = 0x1111
_MOST_SCALARS, _MOST_RECIPES = 64, 1024
_KINDS = {
    "clEnqueueMarker": "marker",
    "clEnqueueMarkerWithWaitList": "marker",
    "clEnqueueBarrier": "barrier",
    "clEnqueueBarrierWithWaitList": "barrier",
    "clEnqueueWaitForEvents": "barrier",
}
_IN_CALLBACK = "it was launched from an event's callback, which must not wait"


class _Repeated(NamedTuple):
    queue: RemoteQueue
    launch: CheckedLaunch
    arguments: list[Any]
    stack: Stack


@dataclass
class Commands:
    """The handlers for commands. ``process.py`` says which call goes to which."""

    connection: Connection
    objects: Objects
    programs: Programs
    stacks: Stacks
    monitor: Monitor
    new_queue: Callable[[int], RemoteQueue]
    # Why a launch that the program is about to make has no checks, keyed by queue and kernel.
    _refusals: dict[tuple[int, int], CannotCheck] = field(default_factory=dict)
    _recipes: list[_Repeated] = field(default_factory=list)

    def _queue(self, call: Call) -> RemoteQueue | None:
        """Return a call's queue. It may be unknown so far, if an extension made it."""
        if call.queue not in self.objects.queues and call.is_asked:
            self.objects.queues[call.queue] = self.new_queue(call.queue)
        return self.objects.queues.get(call.queue)

    def _enqueued(self, call: Call, event: int | None = None) -> Point | None:
        if event is None:
            (event,) = getattr(call, "event", ()) or (0,)
        if event:
            self.objects.held[event] = Held("event", self.stacks.of(call.frames))
        if (queue := self._queue(call)) is None:
            return None
        kind = _KINDS.get(call.function, "command")
        # A blocking command without an event gets the stand-in event -1, so that its end can be
        # noted.
        return self.monitor.enqueued(queue.timeline, call.waits, event or -call.blocking, kind)

    def _waited(self, call: Call, *events: int) -> None:
        self.monitor.ended(events)
        if call.is_asked:
            self.monitor.batches.collect()

    def other(
        self, call: Call, follow: Callable[[Command], None] = lambda command: None, name: str = ""
    ) -> None:
        follow(Command(self.stacks.of(call.frames), name, self._enqueued(call)))
        if call.blocking:
            self._waited(call, *call.event or (-call.blocking,))

    # Waits

    def finished(self, call: Call) -> None:
        if queue := self._queue(call):
            self.monitor.finished(queue.timeline)
        self._waited(call)

    def waited(self, call: Call) -> None:
        self._waited(call, *call.events)

    def asked_about_event(self, call: Call) -> None:
        is_timed = call.function == "clGetEventProfilingInfo"
        if is_timed or (
            call.question == EVENT_STATUS and call.answer and not number_in(call.answer[:4])
        ):
            self._waited(call, call.event)

    def set_callback(self, call: Call) -> None:
        """Treat the event as ended, since the callback may tell the program so unseen."""
        self.monitor.ended([call.event])

    # Copies and maps

    def copied(self, call: Call) -> None:
        source, target = self._parts(call)
        tracker, stack = self.monitor.tracker, self.stacks.of(call.frames)
        for part in filter(None, (source, target)):
            tracker.may_copy(part.handle, part is target, stack)
        follow = partial(tracker.copied, source, target, is_download="Read" in call.function)
        self.other(call, follow, "a fill" if "Fill" in call.function else "a copy")

    def _parts(self, call: Call) -> tuple[Part | None, Part | None]:
        """Return the parts that a copy reads and writes. A buffer of unknown origin is left out."""
        known, function = self.objects.buffers.get, call.function
        if function.startswith("clEnqueueCopyBuffer") and "Image" not in function:
            source, target = (
                self._part(call, handle, f"{side}_")
                if (handle := known(getattr(call, side)))
                else None
                for side in ("source", "target")
            )
            return source, target
        part = self._part(call, handle, "") if (handle := known(call.buffer)) else None
        return (part, None) if "Read" in function or "ToImage" in function else (None, part)

    def _part(self, call: Call, handle: Any, side: str) -> Part:
        if "Rect" in call.function:
            origin, *pitches = (
                getattr(call, side + x) for x in ("origin", "row_pitch", "slice_pitch")
            )
            return rows(handle, origin, call.region, pitches)
        if "Image" not in call.function:
            return Part(handle, [getattr(call, side + "offset")], call.size)
        if not call.is_asked:
            return Part(handle, [call.offset], handle.nbytes - call.offset)
        pixel = self.connection.number("clGetImageInfo", call.image, _ELEMENT_SIZE)
        return Part(handle, [call.offset], pixel * math.prod(call.region))

    def mapped(self, call: Call) -> None:
        if (handle := self.objects.buffers.get(call.buffer)) is None:
            return self.other(call)
        if handle.released_at:
            self.monitor.tracker.report_misuse(handle, "a map of", self.stacks.of(call.frames))
        # Two maps may return the same pointer, so each key has a unique object.
        key, part = (call.buffer, call.result, object()), Part(handle, [call.offset], call.size)
        return self.other(
            call, partial(self.monitor.tracker.mapped, part, key, call.flags), "a map"
        )

    def unmapped(self, call: Call) -> None:
        if handle := self.objects.buffers.get(call.buffer):
            keys: list[Any] = list(handle.root.maps)
            if key := next(
                (each for each in keys if each[:2] == (call.buffer, call.pointer)), None
            ):
                self.monitor.tracker.unmapped(handle.root, key)
        self.other(call)

    def ran_on_host(self, call: Call) -> None:
        for handle in filter(None, map(self.objects.buffers.get, call.buffers)):
            handle.memory().assume_written()
        self.other(call)

    def freed_later(self, call: Call) -> None:
        for each in call.pointers:
            self.objects.freed(each, self.stacks.of(call.frames))
        self.other(call)

    # Launches

    def launch(self, call: Call) -> None:
        """Launch the twin instead. If this sends no answer, the program's own launch goes ahead."""
        queue, grid = self._queue(call), _grid(call)
        if not (call.is_asked and queue and grid):
            return
        try:
            kernel = self.programs.kernel(call.kernel)
        except DriverError:
            return
        if not self.monitor.wants(kernel, queue):
            return
        self._refusals.pop((call.queue, call.kernel), None)
        stack, queue.script = self.stacks.of(call.frames), Script()
        try:
            arguments = kernel.converted(kernel.describe(queue.bench), self.objects)
            self.monitor.note_waits(queue.timeline, call.waits, arguments)
            enqueue = partial(self._enqueue, call, queue, kernel)
            launch, event = self.monitor.launch(queue, kernel, arguments, grid, stack, enqueue)
        except CannotCheck as refusal:
            self._refusals[call.queue, call.kernel] = refusal
        except (DeviceMemoryError, DriverError) as error:
            self._refusals[call.queue, call.kernel] = CannotCheck(
                kernel.name, str(error).splitlines()[0]
            )
        else:
            point = self._enqueued(call, event.value if call.event_at else 0)
            self.monitor.launched(launch, arguments, point, stack)
            if queue.script.recipe.twin:
                self._recipes.append(_Repeated(queue, launch, arguments, stack))

    def _may_repeat(self, call: Call, queue: RemoteQueue, launch: CheckedLaunch) -> bool:
        """Whether the shim may repeat a launch by itself.

        The launch must be in the open batch already. Its records and shadows are then in place, and
        it has not moved those of another recipe.
        """
        is_plain = not launch.has_svm and launch.grid == _grid(call)
        return (
            is_plain
            and len(self._recipes) < _MOST_RECIPES
            and self.monitor.batches.has(queue, launch, self.stacks.of(call.frames))
        )

    def repeated(self, call: Call) -> None:
        queue, launch, arguments, stack = self._recipes[call.recipe]
        last = Owned(self.connection, "clReleaseEvent", call.last)
        self.monitor.batches.add_repeats(queue, launch, stack, call.times, last)
        if event := call.event_at and call.last:
            self.objects.held[event] = Held("event", stack)
        point = self.monitor.enqueued(queue.timeline, call.waits, event)
        self.monitor.launched(launch, arguments, point, stack)

    def _enqueue(
        self, call: Call, queue: RemoteQueue, kernel: Kernel, launch: Any, arguments: list[Any]
    ) -> Owned:
        script, twin, (size, local, offset) = queue.script, launch.kernel, launch.grid
        twin.set_arguments(script, arguments)
        for name, value in kernel.settings.items():
            script.call("clSetKernelExecInfo", twin.handle.value, name, len(value), value)
        if self._may_repeat(call, queue, launch):
            kinds = [each.type.kind for each in launch.described.parameters[:_MOST_SCALARS]]
            scalars = sum(
                1 << n for n, kind in enumerate(kinds) if kind not in ("pointer", "opaque")
            )
            script.recipe = Recipe(
                twin.handle.value, len(self._recipes), scalars, len(script.steps)
            )
        else:
            self._recipes.clear()
        sizes = [words(*each) if each else 0 for each in (offset, size, local)]
        request = (call.queue, twin.handle.value, len(size), *sizes, call.count, call.waits_at)
        script.call("clEnqueueNDRangeKernel", *request, event := script.room())
        if call.event_at:
            script.call("clRetainEvent", Word(event))
            script.evaluate("copy", call.event_at, event, 8)
        try:
            self.connection.answer(has_unread=True, result=0, script=script)
        except DriverError as error:
            raise CannotCheck.refused(kernel.name, error) from None
        return Owned(self.connection, "clReleaseEvent", script.word(event))

    def forget_recipes(self) -> None:
        self._recipes.clear()

    def launched_natively(self, call: Call) -> None:
        self._enqueued(call)
        kernel = (
            self.programs.kernel(call.kernel) if call.is_asked else self.objects.state(call.kernel)
        )
        name = kernel.name if kernel else "a kernel"
        refusal: CannotCheck | None = self._refusals.pop(
            (call.queue, call.kernel), CannotCheck(name, _IN_CALLBACK)
        )
        if _grid(call):
            refusal = refusal if self.monitor.ledger.scope.includes(name) else None
            self.monitor.ran_natively(refusal, kernel.buffers() if kernel else ())


def _grid(call: Call) -> Grid | None:
    """Return the grid, or None if it is empty or invalid, which is left to the driver."""
    if call.function == "clEnqueueTask":
        return Grid((1,), (1,), None)
    if not call.size or 0 in call.size + call.local:
        return None
    return Grid(call.size, call.local or None, call.offset or None)
