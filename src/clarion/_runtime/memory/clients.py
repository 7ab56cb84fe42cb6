"""Other holders of device memory, which share the budget and are asked to give some back."""

import enum
import threading
import warnings
from dataclasses import dataclass
from typing import Protocol

from clarion._core.errors import ClientWarning


class Severity(enum.IntEnum):
    """How badly memory is needed."""

    __module__ = "clarion.memory"

    LOW = 1
    """Give up what is merely cached."""
    HIGH = 2
    """Also what can be computed or loaded again. Arrays are spilled next."""
    CRITICAL = 3
    """Everything possible. The request fails next."""


class Client(Protocol):
    """A holder of device memory. Those with a lower ``priority`` are asked first."""

    @property
    def name(self) -> str:
        """What reports call it."""

    @property
    def priority(self) -> float:
        """Its place in the order of asking."""

    def usage(self) -> tuple[int, int]:
        """The bytes in use and the bytes cached, apart from any that came from Clarion."""

    def release(self, nbytes: int, severity: Severity) -> object:
        """Free about ``nbytes``, if that can be done at this severity."""


@dataclass(frozen=True, kw_only=True)
class ClientUsage:
    """What a client held at the moment of a snapshot, in bytes."""

    __module__ = "clarion.memory"

    name: str
    in_use: int
    cached: int


class _Asking(threading.local):
    is_asking = False


asking = _Asking()
"""Whether this thread is inside a client's ``release``."""


class Clients:
    """``release`` is called with no lock held. What a client raises is only reported."""

    def __init__(self) -> None:
        # Replaced, never changed, so that any thread may iterate it.
        self.by_priority: tuple[Client, ...] = ()
        self._lock = threading.RLock()

    def add(self, client: Client) -> None:
        missing = [x for x in ("name", "priority", "usage", "release") if not hasattr(client, x)]
        if missing:
            raise TypeError(f"the memory client {client!r} lacks {', '.join(missing)}")
        with self._lock:
            others = [each for each in self.by_priority if each is not client]
            self.by_priority = tuple(sorted([*others, client], key=lambda each: each.priority))

    def remove(self, client: Client) -> None:
        with self._lock:
            others = tuple(each for each in self.by_priority if each is not client)
            if len(others) == len(self.by_priority):
                raise ValueError(f"{client!r} is not a registered memory client of this device")
            self.by_priority = others

    def usages(self) -> list[ClientUsage]:
        found = []
        for client in self.by_priority:
            try:
                in_use, cached = (max(int(each), 0) for each in client.usage())
                found.append(ClientUsage(name=client.name, in_use=in_use, cached=cached))
            except Exception as error:
                _report(client, "usage", error)
        return found

    def total(self) -> int:
        return sum(usage.in_use + usage.cached for usage in self.usages())

    def ask(self, client: Client, nbytes: int, severity: Severity) -> None:
        # A client that allocates while it is being asked must not be asked again.
        if asking.is_asking:
            return
        try:
            asking.is_asking = True
            client.release(nbytes, severity)
        except Exception as error:
            _report(client, "release", error)
        finally:
            asking.is_asking = False


def _report(client: Client, method: str, error: Exception) -> None:
    message = f"the memory client {client.name!r} failed in {method}(): {error!r}"
    warnings.warn(message, ClientWarning, stacklevel=2)
