"""Room on the host for arrays that are not on their device: RAM, then temporary files."""

import errno
import mmap
import os
import shutil
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from operator import itemgetter

import numpy as np

from clarion._core import settings
from clarion._core.errors import DeviceMemoryError
from clarion._core.sizes import format_size
from clarion._runtime.driver.buffers import Bytes, Span

# Each file costs two descriptors, so many arrays share one. It is sparse, except on Windows.
_FILE_BYTES = 64 << 20 if sys.platform == "win32" else 1 << 30
_ASSUMED_HOST_BYTES = 8 << 30


class _File:
    """A temporary file that many arrays spill to. Having no name, it goes even after a kill."""

    def __init__(self, folder: str, nbytes: int) -> None:
        self._file = tempfile.TemporaryFile(prefix="clarion-", dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(nbytes)
        self._memory = mmap.mmap(self._file.fileno(), nbytes)
        self._address = np.frombuffer(self._memory, np.uint8).ctypes.data
        self._process = os.getpid()
        self.room = nbytes
        # The start and size of each dropped part whose blocks the system could not take back.
        self._spare: list[tuple[int, int]] = []

    def reuse(self, nbytes: int) -> Bytes | None:
        if not (fitting := [part for part in self._spare[:] if part[1] >= nbytes]):
            return None
        start, size = part = min(fitting, key=itemgetter(1))
        self._spare.remove(part)
        self._spare += [(start + nbytes, size - nbytes)] * (size > nbytes)
        return self._part(start, nbytes)

    def take(self, nbytes: int) -> Bytes:
        start = len(self._memory) - self.room
        self.room -= nbytes
        try:
            self._reserve(start, nbytes)
        except OSError:
            self._punch_hole(start, nbytes)
            raise
        return self._part(start, nbytes)

    def _reserve(self, start: int, nbytes: int) -> None:
        """Take the disk blocks now: on a full disk, a write through the map kills the process."""
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._file.fileno(), start, nbytes)
        else:
            self._file.seek(start)
            for _ in range(nbytes // mmap.PAGESIZE):
                self._file.write(bytes(mmap.PAGESIZE))
            self._file.flush()

    def _part(self, start: int, nbytes: int) -> Bytes:
        span = Span(self._address + start, nbytes, self)
        weakref.finalize(span, self._give_back, start, nbytes).atexit = False
        return np.asarray(span)

    def _give_back(self, start: int, nbytes: int) -> None:
        if not self._punch_hole(start, nbytes):
            self._spare.append((start, nbytes))

    def _punch_hole(self, start: int, nbytes: int) -> bool:
        if hasattr(mmap, "MADV_REMOVE") and os.getpid() == self._process:
            with suppress(OSError):
                self._memory.madvise(mmap.MADV_REMOVE, start, nbytes)
                return True
        return False


class SpillSpace:
    """Hands out host memory for spills. Dropping the array from :meth:`take` gives it back."""

    def __init__(self, may_use_ram: bool) -> None:
        self._ram_limit = settings.spill_limit(_host_bytes()) if may_use_ram else 0
        self._folder = settings.spill_dir()
        self._ram_bytes = 0
        self._files: weakref.WeakSet[_File] = weakref.WeakSet()
        self._lock = threading.RLock()

    def take(self, nbytes: int) -> Bytes:
        with self._lock:
            if self._ram_bytes + nbytes <= self._ram_limit:
                try:
                    return self._take_ram(nbytes)
                except MemoryError:
                    pass
            folder = self._folder or tempfile.gettempdir()
            try:
                return self._take_file(folder, nbytes)[:nbytes]
            except OSError as error:
                raise DeviceMemoryError(
                    f"cannot spill {format_size(nbytes)} to {folder}: {error.strerror}. "
                    "Free some space, or set CLARION_SPILL_DIR to another folder."
                ) from error

    def _take_ram(self, nbytes: int) -> Bytes:
        memory = np.empty(nbytes, np.uint8)
        self._ram_bytes += nbytes
        weakref.finalize(memory, self._return_ram, nbytes).atexit = False
        return memory

    def _return_ram(self, nbytes: int) -> None:
        self._ram_bytes -= nbytes

    def _take_file(self, folder: str, nbytes: int) -> Bytes:
        nbytes += -nbytes % mmap.ALLOCATIONGRANULARITY
        for each in self._files:
            if (part := each.reuse(nbytes)) is not None:
                return part
        # Check first, since a failed reservation would briefly fill the disk for other programs.
        if nbytes > shutil.disk_usage(folder).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file = next((each for each in self._files if each.room >= nbytes), None)
        if file is None:
            self._files.add(file := _File(folder, max(nbytes, _FILE_BYTES)))
        return file.take(nbytes)


def _host_bytes() -> int:
    """The machine's RAM, or a container's share of it."""
    try:
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, OSError, ValueError):
        total = _ASSUMED_HOST_BYTES
    try:
        with open("/sys/fs/cgroup/memory.max") as file:
            return min(total, int(file.read()))
    except (OSError, ValueError):
        return total
