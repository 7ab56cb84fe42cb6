"""PoCL compiles inside its cache folder, and aborts the process if it cannot write there.

So Clarion checks for room before each call that may make PoCL write: a build, a request for a
binary, and the first launch of a kernel with a new local size.
"""

from __future__ import annotations

import errno
import itertools
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from clarion._core.errors import DriverError

if TYPE_CHECKING:
    import pyopencl as cl

    from clarion._runtime.driver.calls import Sizes
    from clarion._runtime.driver.pocl_entries import Entries

SETTING = "POCL_CACHE_DIR"

# Left free for the launches that are still in a queue, and for other programs' writes.
_RESERVE_BYTES = 16 << 20
# What PoCL writes at a launch, and at a compile, for which it expands its own headers.
_LAUNCH_BYTES, _COMPILE_BYTES = 256 << 10, 4 << 20
# From this global size on, PoCL compiles a kernel again.
_LARGE_GRID = 65535
_REMEMBERED_LAUNCHES = 1024


class PoclCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._entries: Entries | None = None
        self._lock = threading.RLock()

    def require_room(self, nbytes: int = 0) -> None:
        nbytes += _LAUNCH_BYTES
        try:
            # It may have been deleted since PoCL made it.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not has_room(self.folder, nbytes):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            # Only a write shows a quota, a limit on file sizes, or a lack of inodes.
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.write(bytes(nbytes))
        except OSError as error:
            raise DriverError(
                f"PoCL has no room to compile in {self.folder}: {error.strerror}. "
                f"Free some space, or set {SETTING} to another folder."
            ) from error

    def build(self, content: str | bytes, build: Callable[[], cl.Program]) -> cl.Program:
        """Return ``build()``, which builds this source or binary."""
        is_source = isinstance(content, str)
        self.require_room(_COMPILE_BYTES + 8 * len(content) if is_source else 2 * len(content))
        if (entries := self._open_entries()) is None:
            return build()
        return (
            entries.compiling(build)
            if isinstance(content, str)
            else entries.loading(content, build)
        )

    def folders_of(self, program: cl.Program) -> list[Path]:
        return [] if (entries := self._open_entries()) is None else entries.folders_of(program)

    def _open_entries(self) -> Entries | None:
        """None on Windows, or if the ledger cannot be made. Nothing is then deleted."""
        with self._lock, suppress(OSError):
            if self._entries is None and sys.platform != "win32":
                from clarion._runtime.driver.pocl_entries import Entries

                self._entries = Entries(self.folder)
        return self._entries

    def launch_check(self) -> Callable[[Sizes], None]:
        """A function to call before each launch of one kernel."""
        # The sizes that were checked, and the forms of the kernel that they needed.
        seen: set[object] = set()

        def check(sizes: Sizes) -> None:
            if sizes in seen:
                return
            size, local, offset = sizes
            form = (local or size, offset and any(offset), max(size) < _LARGE_GRID)
            if form not in seen:
                self.require_room()
            if len(seen) >= _REMEMBERED_LAUNCHES:
                seen.clear()
            seen.update((form, sizes))

        return check


def is_specializing() -> bool:
    """Whether PoCL compiles a form of each kernel for its launches, beside the general one."""
    return os.environ.get("POCL_WORK_GROUP_SPECIALIZATION") != "0"


def reuse_launched_form(entry: Path, kernel: str) -> None:
    """Let a kernel's launched form stand for its general one.

    PoCL would compile the general form for a binary, though it never runs that.
    """
    for launched in itertools.islice((entry / kernel).glob(f"*/{kernel}.so"), 1):
        with suppress(OSError):
            (general := entry / kernel / "0-0-0").mkdir(exist_ok=True)
            os.link(launched, general / launched.name)


def has_room(folder: Path, nbytes: int = _COMPILE_BYTES + _RESERVE_BYTES) -> bool:
    """By default, whether it is worth starting PoCL there."""
    usage = shutil.disk_usage(folder)
    # Some file systems report no size.
    return not usage.total or usage.free >= nbytes + _RESERVE_BYTES


def usual_folder() -> Path:
    if chosen := os.environ.get(SETTING):
        return Path(chosen).absolute()
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or tempfile.gettempdir(), "pocl")
    home = os.environ.get("HOME")
    caches = os.environ.get("XDG_CACHE_HOME") or (f"{home}/.cache" if home else "/tmp")
    return Path(caches, "pocl", "kcache").absolute()


@cache
def in_use() -> PoclCache:
    """PoCL reads its setting once, when it starts. Call this first with that environment."""
    return PoclCache(usual_folder())
