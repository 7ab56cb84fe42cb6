"""Tracking the lifetimes of PyOpenCL's buffers."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

import pyopencl as cl

from clarion._runtime.driver.foreign_objects import placement
from clarion._runtime.memory.allocator import Allocator
from clarion._sanitizer.python.hooks import Function, Hooks, Sentinel
from clarion._sanitizer.stacks import python_stack
from clarion._sanitizer.tracking import Handle, Root, Tracker


class Buffers:
    def __init__(self, tracker: Tracker, hooks: Hooks) -> None:
        self._tracker = tracker
        self._roots: weakref.WeakValueDictionary[int | None, Root] = weakref.WeakValueDictionary()
        native: Any = cl._cl
        hooks.replace(cl.Buffer, "__init__")(self._create)
        hooks.replace(native.MemoryPool, "allocate", "__call__")(self._allocate)
        hooks.replace(native.AllocatorBase, "__call__")(self._allocate)
        hooks.replace(Allocator, "allocate", "__call__")(self._allocate)
        hooks.replace(cl.Buffer, "get_sub_region", "__getitem__")(self._divide)
        hooks.replace(cl.MemoryObject, "release")(self._release)
        hooks.replace(native.PooledBuffer, "release")(self._release)
        hooks.watch_pointer(cl.MemoryObjectHolder, _lend)

    def handle(self, buffer: Any) -> Handle:
        if sentinel := getattr(buffer, "__dict__", {}).get("_clarion"):
            return sentinel.subject  # type: ignore[no-any-return]
        whole, origin, *_ = placement(buffer)
        root = self._roots.setdefault(whole, Root())
        return Handle(root, lambda: buffer, origin, buffer.size, buffer.flags, is_followed=False)

    def shared_with_image(self, image: Any) -> None:
        if (buffer := image.associated_memobject) is not None and isinstance(buffer, cl.Buffer):
            self.handle(buffer).memory().assume_written()

    def _create(self, original: Function, buffer: Any, *arguments: Any, **options: Any) -> None:
        original(buffer, *arguments, **options)
        self._created(buffer, buffer.size)

    def _allocate(self, original: Function, allocator: Any, size: int) -> Any:
        """Record the size that was asked for, since a pool may give a larger buffer."""
        if (buffer := original(allocator, size)) is not None:
            self._created(buffer, size or buffer.size)
        return buffer

    def _created(self, buffer: Any, nbytes: int) -> None:
        root = self._tracker.new_root(nbytes, buffer.flags, python_stack())
        self._roots[buffer.int_ptr] = root
        _follow(buffer, root, 0, nbytes)

    def _divide(self, original: Function, buffer: Any, *arguments: Any, **options: Any) -> Any:
        region = original(buffer, *arguments, **options)
        _follow(region, self.handle(buffer).root, region.offset, region.size)
        return region

    def _release(self, original: Function, buffer: Any) -> None:
        handle = self.handle(buffer)
        if handle.released_at is None:
            if not handle.is_followed:
                handle = _follow(buffer, handle.root, handle.origin, handle.nbytes)
            # Keep it alive, since PyOpenCL asks the driver about a buffer before a copy.
            self._tracker.quarantine(handle.open(), handle.nbytes)
            handle.end(python_stack())
        original(buffer)


def _follow(buffer: Any, root: Root, origin: int, nbytes: int) -> Handle:
    open_anew = partial(cl.Buffer.from_int_ptr, buffer.int_ptr)
    handle = Handle(root, open_anew, origin, nbytes, buffer.flags)
    dropped = partial(handle.end, "when its last reference went")
    vars(buffer)["_clarion"] = Sentinel(handle, dropped)
    return handle


def _lend(buffer: Any) -> None:
    """Assume that a buffer is written, since a library that has its pointer may do so unseen."""
    if sentinel := getattr(buffer, "_clarion", None):
        sentinel.subject.memory().assume_written()
