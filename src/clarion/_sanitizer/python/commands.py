"""Tracking PyOpenCL's commands other than launches: copies, fills, maps and markers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from clarion._sanitizer.python.buffers import Buffers
from clarion._sanitizer.python.hooks import Function, Hooks, Sentinel
from clarion._sanitizer.python.queues import Queues
from clarion._sanitizer.stacks import python_stack
from clarion._sanitizer.tracking import Command, Part, rows

_Given: TypeAlias = dict[str, Any]
_Parts: TypeAlias = tuple[Part | None, Part | None]

_RECTANGLE = "mem hostbuf buffer_origin host_origin region buffer_pitches host_pitches"
# The parameters after the queue, as PyOpenCL's own module names and orders them.
_PARAMETERS = {
    "_enqueue_read_buffer": "mem hostbuf src_offset wait_for is_blocking",
    "_enqueue_write_buffer": "mem hostbuf dst_offset wait_for is_blocking",
    "_enqueue_read_buffer_rect": f"{_RECTANGLE} wait_for is_blocking",
    "_enqueue_write_buffer_rect": f"{_RECTANGLE} wait_for is_blocking",
    "_enqueue_fill_buffer": "mem pattern offset size wait_for",
    "_enqueue_copy_buffer": "src dst byte_count src_offset dst_offset wait_for",
    "_enqueue_copy_buffer_rect": (
        "src dst src_origin dst_origin region src_pitches dst_pitches wait_for"
    ),
    "_enqueue_copy_image_to_buffer": "src dest origin region offset wait_for",
    "_enqueue_copy_buffer_to_image": "src dest offset origin region wait_for",
    "_enqueue_copy_image": "src dest src_origin dest_origin region wait_for",
    "_enqueue_read_image": "mem origin region hostbuf row_pitch slice_pitch wait_for is_blocking",
    "_enqueue_write_image": "mem origin region hostbuf row_pitch slice_pitch wait_for is_blocking",
    "enqueue_fill_image": "mem color origin region wait_for",
    "enqueue_map_buffer": "buf flags offset shape dtype order strides wait_for is_blocking",
    "enqueue_map_image": "img flags origin region shape dtype order strides wait_for is_blocking",
    "enqueue_migrate_mem_objects": "mem_objects flags wait_for",
    "enqueue_acquire_gl_objects": "mem_objects wait_for",
    "enqueue_release_gl_objects": "mem_objects wait_for",
    "_enqueue_svm_memcpy": "is_blocking dst src wait_for",
    "_enqueue_svm_memfill": "dst pattern byte_count wait_for",
    "_enqueue_svm_map": "is_blocking flags svm wait_for",
    "_enqueue_svm_unmap": "svm wait_for",
    "_enqueue_svm_migrate_mem": "svms flags wait_for",
    "_enqueue_marker": "",
    "_enqueue_marker_with_wait_list": "wait_for",
    "_enqueue_barrier": "",
    "_enqueue_barrier_with_wait_list": "wait_for",
    "_enqueue_wait_for_events": "wait_for",
}


class Commands:
    def __init__(self, queues: Queues, buffers: Buffers, hooks: Hooks) -> None:
        self._queues, self._handle, self._tracker = queues, buffers.handle, queues.monitor.tracker
        # Some are absent where PyOpenCL was built for OpenCL 1.2, or without OpenGL.
        for name in filter(partial(hasattr, cl._cl), _PARAMETERS):
            hooks.replace(cl._cl, name)(partial(self._enqueue, name))
        hooks.replace(cl.MemoryMap, "release")(self._unmap)

    def _enqueue(self, name: str, original: Function, queue: Any, *a: Any, **o: Any) -> Any:
        names = _PARAMETERS[name].split()
        given: _Given = {"is_blocking": "is_blocking" in names} | dict(zip(names, a)) | o
        topic, stack = name.partition("enqueue_")[2], python_stack()
        parts_of: Callable[[_Given], _Parts] | None = getattr(self, f"_{topic}", None)
        source, target = parts_of(given) if parts_of else (None, None)
        uses = [(each.handle, each is target) for each in (source, target) if each]
        if False in [self._tracker.may_copy(*use, stack) for use in uses]:
            return cl.enqueue_marker(queue, given.get("wait_for"))
        if topic == "map_buffer" and (handle := self._handle(given["buf"])).release_phrase:
            self._tracker.report_misuse(handle, "a map of", stack)
            raise ValueError(f"cannot map a buffer that {handle.release_phrase}")
        result = original(queue, *a, **o)
        event = result[1] if topic.startswith("map_") else result
        kind = "barrier" if topic.startswith(("barrier", "wait")) else topic.partition("_")[0]
        point = self._queues.enqueued(queue, given.get("wait_for"), event, kind)
        if topic == "map_buffer":
            self._map(given, result[0], Command(stack, "a map", point))
        elif uses:
            command = Command(stack, "a fill" if kind == "fill" else "a copy", point)
            self._tracker.copied(source, target, command, is_download=kind == "read")
        if given["is_blocking"]:
            self._queues.ended(event)
        return result

    # Each of these returns the parts that a command reads and writes. `_enqueue` finds them by
    # name.

    def _read_buffer(self, given: _Given) -> _Parts:
        return self._host_transfer(given, given.get("src_offset", 0)), None

    def _write_buffer(self, given: _Given) -> _Parts:
        return None, self._host_transfer(given, given.get("dst_offset", 0))

    def _host_transfer(self, given: _Given, offset: int) -> Part:
        host = given["hostbuf"]
        nbytes = (
            host.nbytes if isinstance(host, np.ndarray | np.generic) else memoryview(host).nbytes
        )
        return Part(self._handle(given["mem"]), [offset], nbytes)

    def _read_buffer_rect(self, given: _Given) -> _Parts:
        return self._rows(given, "mem", "buffer"), None

    def _write_buffer_rect(self, given: _Given) -> _Parts:
        return None, self._rows(given, "mem", "buffer")

    def _copy_buffer_rect(self, given: _Given) -> _Parts:
        return self._rows(given, "src", "src"), self._rows(given, "dst", "dst")

    def _rows(self, given: _Given, buffer: str, side: str) -> Part:
        place = given[f"{side}_origin"], given["region"], given.get(f"{side}_pitches")
        return rows(self._handle(given[buffer]), *place)

    def _fill_buffer(self, given: _Given) -> _Parts:
        return None, Part(self._handle(given["mem"]), [given["offset"]], given["size"])

    def _copy_buffer(self, given: _Given) -> _Parts:
        source, target = self._handle(given["src"]), self._handle(given["dst"])
        nbytes = given.get("byte_count", -1)
        nbytes = min(source.nbytes, target.nbytes) if nbytes < 0 else nbytes
        starts = [given.get("src_offset", 0)], [given.get("dst_offset", 0)]
        return Part(source, starts[0], nbytes), Part(target, starts[1], nbytes)

    def _copy_image_to_buffer(self, given: _Given) -> _Parts:
        nbytes = math.prod(given["region"]) * given["src"].element_size
        return None, Part(self._handle(given["dest"]), [given["offset"]], nbytes)

    def _copy_buffer_to_image(self, given: _Given) -> _Parts:
        nbytes = math.prod(given["region"]) * given["dest"].element_size
        return Part(self._handle(given["src"]), [given["offset"]], nbytes), None

    # Maps

    def _map(self, given: _Given, array: Any, command: Command) -> None:
        handle, key = self._handle(given["buf"]), object()
        self._tracker.mapped(
            Part(handle, [given["offset"]], array.nbytes), key, given["flags"], command
        )
        vars(array.base)["_clarion"] = Sentinel(
            None, partial(self._tracker.unmapped, handle.root, key)
        )

    def _unmap(
        self, original: Function, mapping: Any, queue: Any = None, wait_for: Any = None
    ) -> Any:
        vars(mapping).pop("_clarion", None)
        event = original(mapping, queue, wait_for)
        self._queues.enqueued(event.command_queue, wait_for, event)
        return event
