"""PyOpenCL's queues and events, and what the program learns by waiting for them."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import pyopencl as cl

from clarion._core.errors import DriverError
from clarion._runtime.driver.calls import call
from clarion._runtime.driver.capabilities import query
from clarion._runtime.driver.programs import Compiler
from clarion._sanitizer.ledger import Ledger
from clarion._sanitizer.local_workbench import LocalWorkbench
from clarion._sanitizer.monitor import Monitor
from clarion._sanitizer.ordering import Point, Timeline
from clarion._sanitizer.python.hooks import Function, Hooks, Sentinel
from clarion._sanitizer.workbench import ZEROS, ProgramQueue, Scratch, Workbench

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_REMEMBERED_EVENTS = 1 << 16
# The original functions, saved before the hooks replace them.
_status_of: Any = cl.Event.get_info
_fill: Any = cl._cl._enqueue_fill_buffer


class PythonQueue(ProgramQueue):
    def __init__(self, queue: Any, queues: Queues) -> None:
        # Take a reference of our own, since the program may close its object.
        self.handle, self._queues = cl.CommandQueue.from_int_ptr(queue.int_ptr), queues
        self.is_in_order = (
            not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        )
        # Intel's driver refuses a context that only its queues keep alive.
        self._context = queue.context
        self.timeline = Timeline(self.is_in_order)

    @cached_property
    def bench(self) -> Workbench:  # type: ignore[override]
        return self._queues.bench(self._context, self.handle.device)

    def clear(self, scratch: Scratch, nbytes: int) -> None:
        call(
            "clEnqueueFillBuffer",
            _fill,
            self.handle,
            scratch.handle,
            ZEROS,
            0,
            nbytes,
        )

    def status(self, event: Any) -> int:
        return int(_status_of(event, _STATUS))

    def wait(self, event: Any) -> None:
        with suppress(DriverError):
            call("clWaitForEvents", event.wait)


class Queues:
    def __init__(self, ledger: Ledger, hooks: Hooks) -> None:
        self.monitor = Monitor(ledger, self._has_pending_user_event)
        self._user_events: list[Any] = []
        self._known: weakref.WeakValueDictionary[int, PythonQueue] = weakref.WeakValueDictionary()
        self._benches: weakref.WeakValueDictionary[object, Workbench] = (
            weakref.WeakValueDictionary()
        )
        hooks.replace(cl.CommandQueue, "__init__")(self._create_queue)
        hooks.replace(cl.UserEvent, "__init__")(self._create_user_event)
        hooks.replace(cl.UserEvent, "set_status")(self._set_status)
        hooks.watch_pointer(cl.CommandQueue, self._lend)
        hooks.replace(cl.CommandQueue, "finish")(self._finish)
        hooks.replace(cl._cl, "wait_for_events")(self._wait_for_events)
        hooks.replace(cl.Event, "wait", "get_profiling_info")(self._wait)
        hooks.replace(cl.Event, "set_callback")(self._set_callback)
        hooks.replace(cl.Event, "get_info")(self._get_info)
        hooks.replace_property(
            cl.Event, "command_execution_status", lambda _, x: x.get_info(_STATUS)
        )

    def known(self, queue: Any) -> PythonQueue:
        known: PythonQueue | None = queue.__dict__.get("_clarion")
        if known is None:
            known = self._known.get(queue.int_ptr) or PythonQueue(queue, self)
            self._known[queue.int_ptr] = vars(queue)["_clarion"] = known
        return known

    def bench(self, context: Any, device: Any) -> Workbench:
        key = (context.int_ptr, device.int_ptr)
        if (bench := self._benches.get(key)) is None:
            is_cpu = bool(device.type & cl.device_type.CPU)
            bench = self._benches[key] = LocalWorkbench(
                Compiler(context, device), query(device), is_cpu
            )
        return bench

    def before_launch(
        self, queue: Any, wait_for: Sequence[Any] | None, arguments: list[Any]
    ) -> None:
        if self._user_events:
            waits = [each.int_ptr for each in wait_for or ()]
            self.monitor.note_waits(self.known(queue).timeline, waits, arguments)

    def enqueued(
        self, queue: Any, wait_for: Sequence[Any] | None, event: Any, kind: str = "command"
    ) -> Point | None:
        monitor = self.monitor
        if monitor.order is None:
            return None
        # Nothing says when an event is freed, but a new one soon reuses its address and its entry.
        if len(monitor.points) > _REMEMBERED_EVENTS:
            monitor.points.clear()
        waits = [each.int_ptr for each in wait_for] if wait_for else ()
        number = 0 if event is None else event.int_ptr
        point = monitor.enqueued(self.known(queue).timeline, waits, number, kind)
        if isinstance(event, cl.NannyEvent):
            # Such an event waits for its copy when it is freed.
            vars(event)["_clarion"] = Sentinel(
                None, partial(monitor.order.has_ended, monitor.points[number])
            )
        return point

    def ended(self, *events: Any) -> None:
        self.monitor.ended(each.int_ptr for each in events)
        self.monitor.batches.collect()

    def _has_pending_user_event(self) -> bool:
        if self._user_events:
            self._user_events = [
                each for each in self._user_events if _status_of(each, _STATUS) > 0
            ]
        return bool(self._user_events)

    def _create_queue(self, original: Function, queue: Any, *a: Any, **o: Any) -> None:
        original(queue, *a, **o)
        self.known(queue)

    def _create_user_event(self, original: Function, event: Any, *a: Any, **o: Any) -> None:
        original(event, *a, **o)
        self._user_events.append(event)
        self.monitor.created_gate(event.int_ptr)

    def _set_status(self, original: Function, event: Any, status: int) -> None:
        self.monitor.ended([event.int_ptr])
        original(event, status)

    def _lend(self, queue: Any) -> None:
        timeline = self.known(queue).timeline
        timeline.is_lent = True
        self.monitor.finished(timeline)

    def _finish(self, original: Function, queue: Any) -> None:
        original(queue)
        self.monitor.finished(self.known(queue).timeline)
        self.monitor.batches.collect()

    def _wait_for_events(self, original: Function, events: Any) -> None:
        original(events := list(events))
        self.ended(*events)

    def _wait(self, original: Function, event: Any, *arguments: Any) -> Any:
        result = original(event, *arguments)
        self.ended(event)
        return result

    def _set_callback(self, original: Function, event: Any, *a: Any, **o: Any) -> None:
        """Treat the event as ended, since the callback may tell the program so unseen."""
        self.monitor.ended([event.int_ptr])
        original(event, *a, **o)

    def _get_info(self, original: Function, event: Any, name: int) -> Any:
        if (value := original(event, name)) == 0 and name == _STATUS:
            self.ended(event)
        return value
