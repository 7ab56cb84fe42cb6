"""PoCL and PyOpenCL keep caches of their own, and fail without them."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clarion._driver.binary_cache import is_private

_SETTING = "POCL_CACHE_DIR"


@contextmanager
def writable_caches() -> Iterator[None]:
    """For the start of the drivers. If the home folder will not do, PoCL gets a temporary one."""
    if not _can_write_to("pytools"):
        turn_off_pyopencls_cache()
    spare = None
    if sys.platform != "win32" and _SETTING not in os.environ and not _can_write_to("pocl/kcache"):
        with suppress(OSError):
            spare = os.environ[_SETTING] = _spare_folder()
    try:
        yield
    finally:
        if spare is not None:
            del os.environ[_SETTING]


def turn_off_pyopencls_cache() -> None:
    import pyopencl as cl

    vars(cl)["_PYOPENCL_NO_CACHE"] = True


def _can_write_to(cache: str) -> bool:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    usual = Path(caches, cache).absolute()
    nearest = next(each for each in (usual, *usual.parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _spare_folder() -> str:
    folder = Path(tempfile.gettempdir(), f"clarion-pocl-{os.geteuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    is_own = is_private(folder.lstat()) and folder.is_dir() and os.access(folder, os.W_OK)
    return str(folder) if is_own else tempfile.mkdtemp(prefix="clarion-pocl-")
