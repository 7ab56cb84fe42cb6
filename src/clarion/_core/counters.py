"""Totals of the work that this process has done."""

import threading
from dataclasses import dataclass, fields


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
_launch_tallies: list[list[int]] = []
_lock = threading.Lock()


def count(name: str, amount: int = 1) -> None:
    with _lock:
        _totals[name] += amount


def launch_tally() -> list[int]:
    """A count of launches, as a list of one, for a queue to add to without the lock."""
    _launch_tallies.append(tally := [0])
    return tally


def counters() -> Counters:
    """Return the totals for this process. Pending work is not started."""
    launched = sum(tally[0] for tally in _launch_tallies)
    with _lock:
        return Counters(**_totals | {"kernels_launched": launched})
