"""A device's memory at one moment, as numbers, text and JSON."""

import dataclasses
import json
from collections import Counter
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
_HOLDERS_NAMED = 5
_BLOCKS_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class MemoryStats:
    """A pool at one moment. Sizes are in bytes. ``print`` it for a report."""

    __module__ = "clarion.memory"

    in_use: int
    cached: int
    """Released by arrays and kept for reuse."""
    spilled: int
    """Arrays that are on the host or on disk."""
    staging: int
    """The ring of pinned chunks that large transfers pass through."""
    peak: int
    """The most that was ever in use."""
    limit: int
    hits: int
    """Requests served from the cache."""
    misses: int
    """Requests that went to the driver."""
    spills: int
    """How often an array was moved off the device."""
    pinning_failures: int
    """How often pageable memory had to serve in place of pinned."""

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
    """One live block."""

    __module__ = "clarion.memory"

    nbytes: int
    kind: str
    state: str
    """``"resident"``, ``"mapped"``, ``"spilled"``, ``"borrowed"`` or ``"reserved"``."""
    site: str
    """The ``file:line`` that asked for it."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Every live block of a device, largest first. ``print`` it for a table."""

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
        """The snapshot as text that :meth:`from_json` of this and every later release reads."""
        fields = dataclasses.asdict(self)
        return json.dumps({"format": _FORMAT, "version": _VERSION, **fields}, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what :meth:`to_json` wrote."""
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


def largest_holders(live: Iterable[Allocation], clients: Iterable[ClientUsage]) -> str:
    holders = Counter({f"client {each.name}": each.in_use + each.cached for each in clients})
    for allocation in live:
        if allocation.handle is not None:
            holders[describe(*allocation.site)] += allocation.nbytes
    largest = (+holders).most_common(_HOLDERS_NAMED)
    lines = "".join(f"\n{format_size(nbytes):>11}  {name}" for name, nbytes in largest)
    return f"Largest holders:{lines or ' none'}"
