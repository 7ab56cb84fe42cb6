"""Bounding the space that Clarion's programs take in PoCL's cache, which PoCL never trims.

An entry is the folder of one built program. Other applications have entries there too, so Clarion
lists its own in a ledger: a folder with an empty file for each, dated by its last use. Only those
are deleted, least recently used first.

PoCL aborts if an entry vanishes while it is used, and it compiles into one at a kernel's first
launch. So a process pins the entries of its live programs. A pin is a shared lock on one byte of
the ledger's lock file, which the system releases however the process ends.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from clarion._core.errors import BuildError

if TYPE_CHECKING:
    import pyopencl as cl

MAX_BYTES = 256 << 20
TRIM_EVERY = 64
"""Measuring every entry is slow, so it waits for this many new ones from all processes."""

# A binary starts with this name too.
_ENTRY = re.compile(r"[A-P]{2}/[A-P]{37}")
_HEADER_BYTES = 128
# Pinned during a compile, whose entry is known only afterwards.
_EVERY_ENTRY = ""


class Entries:
    """Raises OSError if the ledger cannot be made. Make only one for each folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._ledger = folder, folder / f"clarion-{os.geteuid()}"
        self._ledger.mkdir(mode=0o700, exist_ok=True)
        # It is never closed, since that would drop all locks. Its size counts the new entries.
        self._file = os.open(self._ledger / "lock", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        # The system does not count a process's locks, nor hold them against it.
        self._pins = Counter[str]()
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._of_program: weakref.WeakKeyDictionary[cl.Program, list[str]]
        self._of_program = weakref.WeakKeyDictionary()

    def loading(self, binary: bytes, build: Callable[[], cl.Program]) -> cl.Program:
        names = _ENTRY.findall(binary[:_HEADER_BYTES].decode("latin-1"))
        with self._trimming_held_off():
            program = build()
            self._keep(names, program)
        return program

    def compiling(self, build: Callable[[], cl.Program]) -> cl.Program:
        with self._trimming_held_off():
            # The file system's clock, which on a network is not this machine's.
            os.utime(self._file)
            began = os.fstat(self._file).st_mtime_ns
            try:
                program = build()
            except BuildError as error:
                self._keep(self._made(began, "build.log", error.log.splitlines()[:1]), error)
                raise
            kernels = str(program.kernel_names).split(";") if program.num_kernels else []
            names = self._made(began, "program.bc", kernels) or self._reused(began)
            self._keep(names, program)
            self._of_program[program] = names
        return program

    def folders_of(self, program: cl.Program) -> list[Path]:
        """Those that it was compiled into, if they are known."""
        return [self._folder / name for name in self._of_program.get(program, ())]

    def _made(self, since: int, file: str, words: Sequence[str]) -> list[str]:
        """The new entries with these words in that file. Others are another application's."""
        found = []
        with suppress(OSError):
            for prefix in os.listdir(self._folder) if words else ():
                if len(prefix) == 2 and self._changed(prefix, since):
                    for name in (f"{prefix}/{x}" for x in os.listdir(self._folder / prefix)):
                        if _ENTRY.fullmatch(name) and self._changed(f"{name}/{file}", since):
                            content = (self._folder / name / file).read_bytes()
                            found += [name] * all(word.encode() in content for word in words)
        return found

    def _reused(self, since: int) -> list[str]:
        return [name for name in self._listed() if self._changed(f"{name}/last_accessed", since)]

    def _changed(self, path: str, since: int) -> bool:
        try:
            return os.stat(f"{self._folder}/{path}").st_mtime_ns >= since
        except OSError:
            return False

    def _listed(self) -> list[str]:
        with suppress(OSError):
            names = (file.replace("-", "/") for file in os.listdir(self._ledger))
            return list(filter(_ENTRY.fullmatch, names))
        return []

    def _record(self, name: str) -> Path:
        return self._ledger / name.replace("/", "-")

    def _keep(self, names: Sequence[str], user: object) -> None:
        """Put these entries in the ledger, and pin them while ``user`` lives."""
        for name in names:
            with suppress(OSError):
                self._pin(name)
                weakref.finalize(user, self._release, name).atexit = False
                is_new = not self._record(name).exists()
                self._record(name).touch()
                os.write(self._file, b"." * is_new)

    def _release(self, name: str) -> None:
        if os.getpid() == self._process:
            # A launch may still be in a queue, so the entry must be the last to go.
            with suppress(OSError):
                os.utime(self._record(name))
            self._unpin(name)

    @contextmanager
    def _trimming_held_off(self) -> Iterator[None]:
        self._pin(_EVERY_ENTRY)
        try:
            yield
        finally:
            self._unpin(_EVERY_ENTRY)
            with suppress(OSError):
                if os.fstat(self._file).st_size >= TRIM_EVERY:
                    self._trim()

    def _pin(self, name: str) -> None:
        # On a file system without locks, no process can trim either.
        with self._lock, suppress(OSError):
            self._pins[name] += 1
            fcntl.lockf(self._file, fcntl.LOCK_SH, 1, _byte_of(name))

    def _unpin(self, name: str) -> None:
        with self._lock, suppress(OSError):
            self._pins[name] -= 1
            if not self._pins[name]:
                del self._pins[name]
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _byte_of(name))

    @contextmanager
    def _unless_pinned(self, name: str) -> Iterator[None]:
        """Raises OSError if any process has pinned it. Meanwhile none can."""
        with self._lock:
            if self._pins[name]:
                raise BlockingIOError
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _byte_of(name))
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _byte_of(name))

    def _trim(self) -> None:
        """If another build is under way, this raises, and a later one trims."""
        with self._unless_pinned(_EVERY_ENTRY):
            os.ftruncate(self._file, 0)
            room = MAX_BYTES
            for name in sorted(self._listed(), key=lambda x: -self._record(x).stat().st_mtime_ns):
                nbytes = _bytes_in(f"{self._folder}/{name}")
                room -= nbytes
                if room < 0 or not nbytes:
                    with suppress(OSError), self._unless_pinned(name):
                        shutil.rmtree(self._folder / name, ignore_errors=True)
                        self._record(name).unlink()


def _byte_of(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


def _bytes_in(folder: str) -> int:
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for each in entries:
            status = each.stat(follow_symlinks=False)
            total += max(status.st_size, 512 * status.st_blocks)
            total += _bytes_in(each.path) if each.is_dir(follow_symlinks=False) else 0
    return total
