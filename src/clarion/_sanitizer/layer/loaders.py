"""Getting the shim into a program, whichever OpenCL loader that uses."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from clarion._core.errors import SettingError

_LAYERS = "OPENCL_LAYERS"
_NAMES = ("libOpenCL.so.1", "libOpenCL.so")
IS_SUPPORTED = sys.platform == "linux" and sys.maxsize > 1 << 32


def _shim() -> tuple[str, ctypes.CDLL]:
    spec = importlib.util.find_spec(f"{__package__}.shim")
    try:
        if spec is None or spec.origin is None:
            raise OSError("it was not built with this copy of Clarion")
        return spec.origin, ctypes.CDLL(spec.origin)
    except OSError as error:
        raise SettingError(f"the sanitizer's layer cannot be loaded: {error}") from None


def leave_to_python(address_in_loader: int, modules: Sequence[str]) -> None:
    """Tell the shim in this process to leave a loader's calls to the hooks in PyOpenCL.

    ``modules`` are the paths of the two extension modules through which Python calls OpenCL.
    """
    if IS_SUPPORTED:
        lines = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
        ends = []
        for path in map(os.path.realpath, modules):
            spans = [each.split()[0].split("-") for each in lines if each.endswith(path)]
            ends += [int(spans[0][0], 16), int(spans[-1][1], 16)]
        addresses = (ctypes.c_size_t * len(ends))(*ends)
        _shim()[1].clarion_leave_to_python(ctypes.c_void_p(address_in_loader), addresses)


def variables(program: str, socket: str, folder: Path) -> dict[str, str]:
    """Return the environment variables that load the shim. ``folder`` must outlast the run."""
    changes = {"CLARION_SANITIZER_SOCKET": socket} | before(_LAYERS, _shim()[0])
    if all(map(_has_layers, _system_loaders() + _linked_loaders(program, {}))):
        return changes
    # CUDA's loader ignores layers. PyOpenCL's bundled loader finds the same drivers, so use that.
    if (other := _pyopencls_loader()) is None:
        return changes
    for name in _NAMES:
        (folder / name).symlink_to(other)
    changes |= before("LD_LIBRARY_PATH", str(folder))
    if not all(map(_has_layers, _linked_loaders(program, changes))):
        # The program has its loader's folder built in, so only preloading overrides it.
        changes |= before("LD_PRELOAD", other)
    return changes


def before(name: str, path: str) -> dict[str, str]:
    """Return an environment variable that lists paths, with ``path`` put first."""
    others = [each for each in os.environ.get(name, "").split(os.pathsep) if each and each != path]
    return {name: os.pathsep.join([path, *others])}


def _has_layers(loader: str) -> bool:
    return _LAYERS.encode() in Path(loader).read_bytes()


def _system_loaders() -> list[str]:
    """Return the paths of the loaders that a program gets by opening them by name."""
    for name in _NAMES:
        with suppress(OSError):
            ctypes.CDLL(name)
    return _loaders_in(Path("/proc/self/maps").read_text(errors="surrogateescape"))


def _linked_loaders(program: str, changes: Mapping[str, str]) -> list[str]:
    with suppress(OSError):
        listing = subprocess.run(
            ["ldd", shutil.which(program) or program],
            capture_output=True,
            env={**os.environ, **changes},
        )
        return _loaders_in(os.fsdecode(listing.stdout))
    return []


def _loaders_in(listing: str) -> list[str]:
    return list(set(re.findall(r" (/.*/libOpenCL[^/\s]*)", listing)))


def _pyopencls_loader() -> str | None:
    import pyopencl  # noqa: F401

    return next(filter(_has_layers, _system_loaders()), None)
