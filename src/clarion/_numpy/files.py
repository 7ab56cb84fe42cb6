"""Arrays in NumPy's files."""

import os
from typing import Any, Literal

import numpy as np

from clarion._core.errors import Unsupported
from clarion._numpy.creation import DeviceLike, asarray
from clarion._numpy.execution import asnumpy
from clarion._numpy.ndarray import Array


def load(
    file: str | os.PathLike[str],
    mmap_mode: Literal["r", "r+", "c"] | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """Read the array in a ``.npy`` file, which may be larger than the device's memory.

    With ``mmap_mode`` the file is the array's memory, and streams through the device at each use.
    ``device`` is Clarion's own, and says where the array goes, as for :func:`get_device`.
    """
    if mmap_mode not in (None, "r", "r+", "c"):
        raise ValueError(f"mmap_mode must be None, 'r', 'r+' or 'c', not {mmap_mode!r}")
    if not isinstance(file, str | os.PathLike) or _is_archive(file):
        raise Unsupported(f"load takes the path of a .npy file, not {file!r}: use numpy.load")
    try:
        mapped = np.lib.format.open_memmap(file, mmap_mode or "r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"cannot read {file} as a .npy file: {error}") from None
    if mmap_mode and not mapped.dtype.isnative:
        raise Unsupported(f"the device cannot use the byte order of {mapped.dtype.str} in place")
    return asarray(mapped, device=device, copy=mmap_mode is None)


def _is_archive(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"PK"


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write an array to a ``.npy`` file."""
    np.save(file, asnumpy(arr), allow_pickle)


def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """Write several arrays to one ``.npz`` file."""
    np.savez(file, *map(asnumpy, args), **{name: asnumpy(x) for name, x in kwds.items()})  # type: ignore[arg-type]
