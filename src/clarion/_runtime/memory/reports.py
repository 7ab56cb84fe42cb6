"""A device's memory at one moment, as numbers, text and JSON."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Self

from clarion._core.callsite import describe
from clarion._core.documents import read_document
from clarion._core.sizes import format_size
from clarion._runtime.memory.blocks import Allocation
from clarion._runtime.memory.clients import ClientUsage

_FORMAT, _VERSION = "clarion memory snapshot", 1
_BLOCKS_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class MemoryStats:
    """A device's memory figures at one moment, from :func:`stats`. ``print`` it for a report.

    Attributes
    ----------
    in_use : int
        Bytes that arrays and buffers hold on the device.
    cached : int
        Bytes that were released, and are kept for reuse.
    spilled : int
        Bytes of arrays that were moved to the host or to disk.
    staging : int
        Bytes of pinned host memory that large transfers pass through.
    peak : int
        The most that was ever in use.
    limit : int
        The budget.
    hits, misses : int
        How many requests the cache served, and how many went to the driver.
    spills : int
        How often an array was moved off the device.
    pinning_failures : int
        How often pageable memory had to be used in place of pinned memory.

    Examples
    --------
    >>> print(xp.memory.stats())
    in use   ... of ..., peak ...
    cached   ...; ... hits, ... misses
    spilled  ...; ... spills
    staging  ...; ... failures to pin
    """

    __module__ = "clarion.memory"

    in_use: int
    cached: int
    spilled: int
    staging: int
    peak: int
    limit: int
    hits: int
    misses: int
    spills: int
    pinning_failures: int

    def _rows(self) -> dict[str, str]:
        used = f"{format_size(self.in_use)} of {format_size(self.limit)}"
        return {
            "in use": f"{used}, peak {format_size(self.peak)}",
            "cached": f"{format_size(self.cached)}; {self.hits} hits, {self.misses} misses",
            "spilled": f"{format_size(self.spilled)}; {self.spills} spills",
            "staging": f"{format_size(self.staging)}; {self.pinning_failures} failures to pin",
        }

    def __str__(self) -> str:
        return "\n".join(f"{name:9}{text}" for name, text in self._rows().items())

    def _repr_html_(self) -> str:
        gauge = f'<meter value="{self.in_use}" max="{self.limit}" style="width:20em"></meter>'
        return gauge + _html_table(self._rows().items())


@dataclass(frozen=True, kw_only=True)
class BlockInfo:
    """One live block of memory in a :class:`Snapshot`.

    Attributes
    ----------
    nbytes : int
        The size that was asked for.
    kind : str
        ``"device"``, ``"host"`` or ``"shared"``.
    state : str
        ``"resident"`` on the device, ``"mapped"`` by the host, ``"spilled"`` to RAM or disk,
        ``"borrowed"`` from the caller, or ``"reserved"`` and given no memory yet.
    site : str
        The ``file:line`` that asked for it.

    Examples
    --------
    >>> buffer = xp.memory.allocate(1234)
    >>> [block for block in xp.memory.snapshot().blocks if block.nbytes == 1234]
    [BlockInfo(nbytes=1234, kind='device', state='resident', site='...')]
    """

    __module__ = "clarion.memory"

    nbytes: int
    kind: str
    state: str
    site: str


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Everything that holds a device's memory, from :func:`snapshot`. ``print`` it for a table.

    Attributes
    ----------
    device : str
        The device's name.
    stats : MemoryStats
        The totals.
    clients : tuple of ClientUsage
        What each registered client held.
    blocks : tuple of BlockInfo
        The live blocks, largest first.

    Examples
    --------
    >>> snapshot = xp.memory.snapshot()
    >>> xp.memory.Snapshot.from_json(snapshot.to_json()) == snapshot
    True
    """

    __module__ = "clarion.memory"

    device: str
    stats: MemoryStats
    clients: tuple[ClientUsage, ...]
    blocks: tuple[BlockInfo, ...]

    def __str__(self) -> str:
        clients = [
            f"client   {x.name}: {format_size(x.in_use)} in use, {format_size(x.cached)} cached"
            for x in self.clients
            if x.in_use or x.cached
        ]
        blocks = [
            f"{format_size(each.nbytes):>11}  {each.kind:6}  {each.state:8}  {each.site}"
            for each in self.blocks
        ]
        return "\n".join([self.device, str(self.stats), *clients, *blocks])

    def _repr_html_(self) -> str:
        shown = self.blocks[:_BLOCKS_SHOWN]
        rows = [(format_size(x.nbytes), x.kind, x.state, x.site) for x in shown]
        rest = len(self.blocks) - len(shown)
        more = f"<p>and {rest:,} smaller blocks</p>" * bool(rest)
        return f"<p>{escape(self.device)}</p>{self.stats._repr_html_()}{_html_table(rows)}{more}"

    def to_json(self) -> str:
        """Write the snapshot as JSON.

        Returns
        -------
        str
            Text that :meth:`from_json` reads, in this and every later release.
        """
        fields = dataclasses.asdict(self)
        return json.dumps({"format": _FORMAT, "version": _VERSION, **fields}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a snapshot from JSON.

        Parameters
        ----------
        text : str or bytes
            What :meth:`to_json` wrote.

        Returns
        -------
        Snapshot
            Equal to the one that was written.

        Raises
        ------
        ValueError
            If the text is not a snapshot, is damaged, or has a newer version of the format.
        """
        with read_document(text, _FORMAT, _VERSION) as fields:
            return cls(
                device=fields["device"],
                stats=MemoryStats(**fields["stats"]),
                clients=tuple(ClientUsage(**each) for each in fields["clients"]),
                blocks=tuple(BlockInfo(**each) for each in fields["blocks"]),
            )


def _html_table(rows: Iterable[Iterable[str]]) -> str:
    cells = ("".join(f'<td style="text-align:left">{escape(x)}</td>' for x in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def block_info(allocation: Allocation) -> BlockInfo:
    if allocation.maps or allocation.handle is not None:
        state = "mapped" if allocation.maps else "resident"
    elif allocation.home is None:
        state = "reserved"
    else:
        state = "borrowed" if allocation.is_borrowed else "spilled"
    site = describe(*allocation.site)
    return BlockInfo(nbytes=allocation.requested, kind=allocation.kind, state=state, site=site)
