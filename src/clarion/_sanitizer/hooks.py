"""Replacing PyOpenCL's functions for a while, and the replacements that follow its buffers."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyopencl as cl

from clarion._core.callsite import frame_outside
from clarion._runtime.memory.allocator import Allocator
from clarion._sanitizer.tracking import Tracker, rows

Function = Callable[..., Any]
_HAS_VECTORCALL = 1 << 11
# Of tp_vectorcall_offset, the sixth field of a type after the header of every object.
_VECTORCALL_OFFSET = object.__basicsize__ + 5 * ctypes.sizeof(ctypes.c_void_p)


class Hooks(ExitStack):
    def replace(self, owner: Any, *names: str) -> Callable[[Function], None]:
        """A decorator. The replacement is given the original, then the arguments.

        Clarion's own calls go to the original: it follows its memory and kernels by itself.
        """

        def install(replacement: Function) -> None:
            for name in names:
                original = getattr(owner, name)
                if name == "__init__":
                    self._construct_the_usual_way(owner)
                # A function may also stand in the package under the same name.
                is_exported = owner is cl._cl and vars(cl).get(name) is original
                for each in (owner, cl) if is_exported else (owner,):
                    self.callback(setattr, each, name, original)
                    setattr(each, name, _hooked(original, replacement))

        return install

    def _construct_the_usual_way(self, kind: type) -> None:
        """PyOpenCL's classes have a shortcut that goes past a replaced ``__init__``.

        It is their vectorcall pointer, which CPython allows to be null.
        """
        if type(kind).__flags__ & _HAS_VECTORCALL:
            offset = ctypes.c_ssize_t.from_address(id(type(kind)) + _VECTORCALL_OFFSET).value
            shortcut = ctypes.c_void_p.from_address(id(kind) + offset)
            self.callback(setattr, shortcut, "value", shortcut.value)
            shortcut.value = None


def _hooked(original: Function, replacement: Function) -> Function:
    @functools.wraps(original)
    def function(*arguments: Any, **options: Any) -> Any:
        frame = frame_outside(["pyopencl"], sys._getframe(1))
        if frame.f_globals.get("__name__", "").startswith("clarion._runtime.driver"):
            return original(*arguments, **options)
        return replacement(original, *arguments, **options)

    return function


def follow_buffers(hooks: Hooks, tracker: Tracker) -> None:
    native: Any = cl._cl

    @hooks.replace(cl.Buffer, "__init__")
    def _(original: Function, buffer: Any, *arguments: Any, **options: Any) -> None:
        original(buffer, *arguments, **options)
        tracker.created(buffer)

    def allocate(original: Function, allocator: Any, size: int) -> Any:
        if (buffer := original(allocator, size)) is not None:
            tracker.created(buffer, size)
        return buffer

    hooks.replace(native.MemoryPool, "allocate", "__call__")(allocate)
    hooks.replace(native.AllocatorBase, "__call__")(allocate)
    hooks.replace(Allocator, "allocate", "__call__")(allocate)

    @hooks.replace(cl.Buffer, "get_sub_region", "__getitem__")
    def _(original: Function, buffer: Any, *arguments: Any, **options: Any) -> Any:
        region = original(buffer, *arguments, **options)
        tracker.divided(buffer, region)
        return region

    def release(original: Function, buffer: Any) -> None:
        tracker.released(buffer)
        original(buffer)

    hooks.replace(cl.MemoryObject, "release")(release)
    hooks.replace(native.PooledBuffer, "release")(release)

    @hooks.replace(native, "enqueue_map_buffer")
    def _(
        original: Function, queue: Any, buf: Any, flags: int, offset: int, *a: Any, **o: Any
    ) -> Any:
        writes = bool(flags & ~cl.map_flags.READ)
        if fate := tracker.handle(buf).fate:
            tracker.may_copy(buf, writes)
            raise ValueError(f"cannot map a buffer that {fate}")
        array, event = original(queue, buf, flags, offset, *a, **o)
        tracker.mapped(buf, array.base, writes, offset, array.nbytes)
        return array, event

    @hooks.replace(cl.MemoryMap, "release")
    def _(original: Function, mapping: Any, *arguments: Any, **options: Any) -> Any:
        tracker.unmapped(mapping)
        return original(mapping, *arguments, **options)

    _follow_copies(hooks, tracker)


def _follow_copies(hooks: Hooks, tracker: Tracker) -> None:
    """The parameters are named and ordered as in PyOpenCL's own module."""

    def follow(name: str, parameters: str, read: str, written: str, after: Function) -> None:
        @hooks.replace(cl._cl, f"_enqueue_{name}")
        def _(original: Function, queue: Any, *arguments: Any, **options: Any) -> Any:
            given = dict(zip(parameters.split(), arguments)) | options
            uses = [(given[key], key == written) for key in (read, written) if key]
            if False in [tracker.may_copy(*use) for use in uses]:
                return cl.enqueue_marker(queue, given.get("wait_for"))
            event = original(queue, *arguments, **options)
            after(**given)
            return event

    def nothing(**_: Any) -> None:
        pass

    def write(mem: Any, hostbuf: Any, dst_offset: int = 0, **_: Any) -> None:
        nbytes = hostbuf.nbytes if isinstance(hostbuf, np.ndarray) else memoryview(hostbuf).nbytes
        tracker.handle(mem).set(dst_offset, nbytes)

    def fill(mem: Any, offset: int, size: int, **_: Any) -> None:
        tracker.handle(mem).set(offset, size)

    def copy(
        src: Any, dst: Any, byte_count: int = -1, src_offset: int = 0, dst_offset: int = 0, **_: Any
    ) -> None:
        nbytes = min(src.size, dst.size) if byte_count < 0 else byte_count
        tracker.copied(src, src_offset, dst, dst_offset, nbytes)

    def write_rows(
        mem: Any, buffer_origin: Any, region: Any, buffer_pitches: Any = None, **_: Any
    ) -> None:
        for offset in rows(buffer_origin, region, buffer_pitches):
            tracker.handle(mem).set(offset, region[0])

    def copy_rows(
        src: Any, dst: Any, src_origin: Any, dst_origin: Any, region: Any, **more: Any
    ) -> None:
        starts = rows(src_origin, region, more.get("src_pitches"))
        for start, offset in zip(starts, rows(dst_origin, region, more.get("dst_pitches"))):
            tracker.copied(src, start, dst, offset, region[0])

    def from_image(dest: Any, offset: int, **_: Any) -> None:
        tracker.handle(dest).set(offset, dest.size - offset)

    rectangle = "mem hostbuf buffer_origin host_origin region buffer_pitches"
    follow("read_buffer", "mem", "mem", "", nothing)
    follow("read_buffer_rect", "mem", "mem", "", nothing)
    follow("write_buffer", "mem hostbuf dst_offset", "", "mem", write)
    follow("write_buffer_rect", rectangle, "", "mem", write_rows)
    follow("fill_buffer", "mem pattern offset size wait_for", "", "mem", fill)
    follow("copy_buffer", "src dst byte_count src_offset dst_offset", "src", "dst", copy)
    follow("copy_buffer_rect", "src dst src_origin dst_origin region", "src", "dst", copy_rows)
    follow("copy_image_to_buffer", "src dest origin region offset", "", "dest", from_image)
