"""Totals of the work that this process has done."""

import threading
from dataclasses import dataclass, fields

from clarion._native import launches


@dataclass(frozen=True, kw_only=True)
class Counters:
    """Totals for the process at one moment. Subtract two to count what happened between."""

    __module__ = "clarion"

    kernels_launched: int = 0
    programs_built: int = 0
    """Compiled from source. A program that comes from the binary cache does not count."""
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
    """Return the totals for this process. Pending work is not started."""
    with _lock:
        return Counters(**_totals | {"kernels_launched": launches()})
