"""Files that are mapped read-only, and noticing when this process is about to change one.

Work that reads such a file may stay pending, and so fuse, while nothing in the process can write
to it. Python's audit events announce each ``open`` before it happens.
"""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from clarion._runtime.memory.blocks import Block

_Identity = tuple[int, int]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC


class MappedFile:
    def __init__(self, identity: _Identity) -> None:
        self._identity = identity
        # What to do with each block that reads the file, before the file may change.
        self.readers: weakref.WeakKeyDictionary[Block, Callable[[Block], object]]
        self.readers = weakref.WeakKeyDictionary()
        self._had_writer = True
        # The threads that were announced to open it for writing, and may not have done so yet.
        self._opening: set[threading.Thread] = set()

    def may_change(self) -> bool:
        """Whether the process can write to the file without another audit event."""
        if self._had_writer:
            this = threading.current_thread()
            self._opening -= {x for x in self._opening.copy() if x is this or not x.is_alive()}
            self._had_writer = bool(self._opening) or _has_writer(self._identity)
        return self._had_writer

    def before_change(self) -> None:
        self._opening.add(threading.current_thread())
        self._had_writer = True
        for block, protect in list(self.readers.items()):
            protect(block)


_files: weakref.WeakValueDictionary[_Identity, MappedFile] = weakref.WeakValueDictionary()
_file_of: weakref.WeakKeyDictionary[Block, MappedFile] = weakref.WeakKeyDictionary()


def memmap_under(array: Any) -> "np.memmap[Any, Any] | None":
    """The ``numpy.memmap`` that an array is a view of, if there is one."""
    while isinstance(array, np.ndarray | memoryview):
        if isinstance(array, np.memmap) and array.mode is not None:
            return array
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return None


def watch(array: Any, block: Block, protect: Callable[[Block], object]) -> None:
    """If ``array`` is in a read-only map of a file, call ``protect`` before that file changes."""
    memmap = memmap_under(array)
    if memmap is not None and memmap.mode == "r" and (identity := _identity(memmap.filename)):
        _start_listening()
        file = _file_of[block] = _files.setdefault(identity, MappedFile(identity))
        file.readers[block] = protect


def is_protected(block: Block) -> bool:
    """Whether the block's file cannot change before ``protect`` is called."""
    file = _file_of.get(block)
    return file is not None and not file.may_change()


@cache
def _start_listening() -> None:
    # A hook cannot be removed, and slows every audited call a little, so it is added only now.
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    is_change = (event == "open" and arguments[2] & _WRITING) or event == "os.truncate"
    identity = _identity(arguments[0]) if is_change and _files else None
    if identity and (file := _files.get(identity)):
        file.before_change()


def _identity(path: Any) -> _Identity | None:
    try:
        status = os.stat(path)
    except (OSError, TypeError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _has_writer(identity: _Identity) -> bool:
    """Whether the process has the file open for writing. A writable ``mmap`` counts too."""
    if sys.platform == "win32":
        # A process cannot list its descriptors there.
        return True
    import fcntl

    for descriptor in map(int, os.listdir("/dev/fd")):
        # Another thread may close it meanwhile.
        with suppress(OSError):
            is_writer = fcntl.fcntl(descriptor, fcntl.F_GETFL) & _WRITING
            if is_writer and _identity(descriptor) == identity:
                return True
    return False
