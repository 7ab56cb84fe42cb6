"""Other holders of device memory, which share the budget and are asked to give some back."""

import enum
import threading
import warnings
from dataclasses import dataclass
from typing import Protocol

from clarion._core.errors import ClientWarning


class Severity(enum.IntEnum):
    """How badly memory is needed, as :meth:`Client.release` is told.

    Attributes
    ----------
    LOW
        Give up what is only cached.
    HIGH
        Also give up what can be computed or loaded again. Arrays are spilled next.
    CRITICAL
        Give up everything possible. This is the last request.

    Examples
    --------
    >>> xp.memory.Severity.LOW < xp.memory.Severity.HIGH < xp.memory.Severity.CRITICAL
    True
    """

    __module__ = "clarion.memory"

    LOW = 1
    HIGH = 2
    CRITICAL = 3


class Client(Protocol):
    """The protocol for other holders of device memory that share Clarion's budget.

    Any object with these four members will do. Pass it to :func:`register_client`. If one of its
    methods raises, Clarion gives a :class:`clarion.ClientWarning` and goes on without it.

    Examples
    --------
    >>> class Textures:
    ...     name, priority, cached = "textures", 10, 6 << 20
    ...
    ...     def usage(self):
    ...         return 0, self.cached
    ...
    ...     def release(self, nbytes, severity):
    ...         self.cached = 0
    >>> xp.memory.set_limit("8MiB")
    >>> xp.memory.register_client(textures := Textures())
    >>> buffer = xp.memory.allocate(4 << 20)
    >>> textures.cached
    0
    """

    @property
    def name(self) -> str:
        """The client's name in reports and errors."""

    @property
    def priority(self) -> float:
        """Clients with a lower number are asked for memory first."""

    def usage(self) -> tuple[int, int]:
        """Report the memory held. This is called often, from any thread, and must not block.

        Returns
        -------
        in_use, cached : int
            Bytes, not counting Clarion's own arrays and buffers.
        """

    def release(self, nbytes: int, severity: Severity) -> object:
        """Free some memory. This may drop arrays and allocate, but must not compute.

        Parameters
        ----------
        nbytes : int
            About how much is needed.
        severity : Severity
            How much is worth giving up for it.

        Returns
        -------
        object
            Ignored. Clarion calls :meth:`usage` to see what was freed.
        """


@dataclass(frozen=True, kw_only=True)
class ClientUsage:
    """What one :class:`Client` held when a :class:`Snapshot` was taken.

    Attributes
    ----------
    name : str
        The client's name.
    in_use, cached : int
        The bytes that it reported.

    Examples
    --------
    >>> import types
    >>> mine = types.SimpleNamespace(name="mine", priority=0, usage=lambda: (64, 0), release=print)
    >>> xp.memory.register_client(mine)
    >>> [each for each in xp.memory.snapshot().clients if each.name == "mine"]
    [ClientUsage(name='mine', in_use=64, cached=0)]
    """

    __module__ = "clarion.memory"

    name: str
    in_use: int
    cached: int


class _Asking(threading.local):
    is_asking = False


asking = _Asking()
"""Whether this thread is inside a client's ``release``."""


class Clients:
    """A device's clients. They are called with no lock held, and their errors become warnings."""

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
