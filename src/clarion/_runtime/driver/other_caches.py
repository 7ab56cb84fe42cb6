"""PoCL and PyOpenCL keep caches of their own, and fail without them."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clarion._runtime.driver import pocl_cache
from clarion._runtime.driver.binary_cache import is_private
from clarion._runtime.driver.pocl_cache import SETTING


@contextmanager
def writable_caches() -> Iterator[None]:
    """For the start of the drivers. If its usual folder will not do, PoCL gets a temporary one."""
    chosen, nearest = os.environ.get(SETTING), _nearest(pocl_cache.usual_folder())
    if _is_writable(nearest):
        # Once PyOpenCL is imported, PoCL may have started in its usual folder.
        needs_spare = "pyopencl" not in sys.modules and not pocl_cache.has_room(nearest)
    else:
        needs_spare = chosen is None
    if needs_spare and sys.platform != "win32":
        with suppress(OSError):
            os.environ[SETTING] = _spare_folder()
    try:
        pocl_cache.in_use()
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        if not _is_writable(_nearest(Path(caches, "pytools").absolute())):
            turn_off_pyopencls_cache()
        yield
    finally:
        if chosen is None:
            os.environ.pop(SETTING, None)
        else:
            os.environ[SETTING] = chosen


def turn_off_pyopencls_cache() -> None:
    import pyopencl as cl

    vars(cl)["_PYOPENCL_NO_CACHE"] = True


def _nearest(path: Path) -> Path:
    """The path, or its nearest parent that exists."""
    return next((each for each in (path, *path.parents) if os.path.exists(each)), path)


def _is_writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)


def _spare_folder() -> str:
    folder = Path(tempfile.gettempdir(), f"clarion-pocl-{os.geteuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    is_own = is_private(folder.lstat()) and folder.is_dir() and os.access(folder, os.W_OK)
    return str(folder) if is_own else tempfile.mkdtemp(prefix="clarion-pocl-")
