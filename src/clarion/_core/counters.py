"""Totals of the work that this process has done."""

import threading
from dataclasses import dataclass, fields

from clarion._native import bytes_read, launches


@dataclass(frozen=True, kw_only=True)
class Counters:
    """Totals for the process at one moment, from :func:`counters`.

    Subtract an earlier one to count what happened in between.

    Attributes
    ----------
    kernels_launched : int
        Launches on all devices.
    programs_built : int
        Programs compiled from source. One that comes from the kernel cache does not count.
    bytes_uploaded, bytes_downloaded : int
        Bytes copied to devices, and back to the host.
    host_fallbacks : int
        Calls that NumPy or SciPy served on the host.

    Examples
    --------
    >>> before = xp.counters()
    >>> a = xp.asarray(np.ones(100_000, "float32"))
    >>> (xp.counters() - before).bytes_uploaded
    400000
    """

    __module__ = "clarion"

    kernels_launched: int = 0
    programs_built: int = 0
    bytes_uploaded: int = 0
    bytes_downloaded: int = 0
    host_fallbacks: int = 0

    def __sub__(self, earlier: "Counters") -> "Counters":
        if not isinstance(earlier, Counters):
            return NotImplemented
        return Counters(**{name: getattr(self, name) - getattr(earlier, name) for name in _totals})


_totals = {field.name: 0 for field in fields(Counters)}
_lock = threading.Lock()


def count(name: str, amount: int = 1) -> None:
    with _lock:
        _totals[name] += amount


def counters() -> Counters:
    """Return the totals of launches, builds, transfers and fallbacks in this process.

    Pending work is not started, and so is not counted yet.

    Returns
    -------
    Counters
        The totals now. They do not change afterwards.

    Examples
    --------
    >>> before = xp.counters()
    >>> int(xp.asarray([1, 2, 3]).sum())
    6
    >>> (xp.counters() - before).host_fallbacks
    0
    """
    with _lock:
        downloaded = _totals["bytes_downloaded"] + bytes_read()
        return Counters(
            **_totals | {"kernels_launched": launches(), "bytes_downloaded": downloaded}
        )
