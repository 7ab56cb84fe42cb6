"""Temporarily replacing PyOpenCL's functions."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import pyopencl as cl

from clarion._core.callsite import frame_outside

Function = Callable[..., Any]
_HAS_VECTORCALL = 1 << 11
# The offset of tp_vectorcall_offset, which is the sixth field of a type after the object header.
_VECTORCALL_OFFSET = object.__basicsize__ + 5 * ctypes.sizeof(ctypes.c_void_p)


class Hooks(ExitStack):
    """A set of replacements, which are undone when its ``with`` block ends."""

    def replace(self, owner: Any, *names: str) -> Callable[[Function], None]:
        """Return a decorator that installs a replacement for these functions.

        The replacement is called with the original, and then the arguments. Clarion's own calls
        still go to the original, since it tracks its memory and kernels itself.
        """

        def install(replacement: Function) -> None:
            for name in names:
                original = getattr(owner, name)
                if name == "__init__":
                    self._disable_vectorcall(owner)
                self.put(owner, name, _hooked(original, replacement))

        return install

    def replace_property(self, owner: type, name: str, replacement: Function) -> None:
        """Replace a property. The replacement is called with the original getter and the object."""
        self.put(owner, name, property(_hooked(getattr(owner, name).__get__, replacement)))

    def watch_pointer(self, owner: type, lend: Callable[[Any], None]) -> None:
        """Call ``lend`` with an object whose ``int_ptr`` is read, as it is for a native library."""
        pointer_of = vars(owner)["int_ptr"].__get__

        def pointer(subject: Any) -> Any:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.partition(".")[0] not in ("pyopencl", "clarion"):
                lend(subject)
            return pointer_of(subject)

        self.put(owner, "int_ptr", property(pointer))

    def put(self, owner: Any, name: str, value: object) -> None:
        original = getattr(owner, name)
        # The package may export the same function under the same name.
        is_exported = owner is cl._cl and vars(cl).get(name) is original
        for each in (owner, cl) if is_exported else (owner,):
            self.callback(setattr, each, name, original)
            setattr(each, name, value)

    def _disable_vectorcall(self, kind: type) -> None:
        """Turn off the shortcut by which PyOpenCL's classes bypass a replaced ``__init__``.

        The shortcut is their vectorcall pointer, which CPython allows to be null.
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


class Sentinel:
    """Calls a function when the PyOpenCL object that holds it is freed.

    Those objects accept attributes, but not weak references.
    """

    def __init__(self, subject: Any, on_free: Callable[[], object]) -> None:
        self.subject, self._on_free = subject, on_free

    def __del__(self) -> None:
        self._on_free()
