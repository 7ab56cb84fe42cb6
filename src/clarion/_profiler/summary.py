"""A recording added up: by kernel, by line, and by what else the host had to do."""

from __future__ import annotations

import linecache
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from clarion._core.activity import Cost, Described
from clarion._core.callsite import Site, describe
from clarion._core.sizes import format_size
from clarion._profiler.peaks import Peaks, peaks_of
from clarion._profiler.recording import Recording
from clarion._runtime.driver.device import Device

_HOST_KINDS = ("compile", "fallback", "spill", "upload", "download", "wait")
_RATES = ("calls", "device time", "share", "GB/s", "GFLOP/s", "of peak")


class Launched(NamedTuple):
    name: str
    source: str
    cost: Cost


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    text_columns: frozenset[int]
    """The others hold numbers."""
    rows: list[tuple[str, ...]]


@dataclass
class Total:
    calls: int = 0
    nanoseconds: int = 0
    nbytes: int = 0
    flops: int = 0
    floor_seconds: float = 0.0
    names: dict[str, None] = field(default_factory=dict)


class Summary:
    def __init__(self, recording: Recording) -> None:
        recording.read_times()
        self.recording = recording
        self.line = cache(lambda site: describe(*site))
        self._launched: dict[Described, Launched] = {}
        self.kernels: dict[str, Total] = defaultdict(Total)
        self.sources: dict[str, str] = {}
        self._lines: dict[str, Total] = defaultdict(Total)
        self._devices = {device._handle: device for device in recording.usage}
        self.peaks: dict[Device, Peaks] = {}
        self.commands = recording.commands + recording.estimated()
        for command in self.commands:
            if command.site is not None:
                self._add(command.what, command.site, command.queue, command.ended - command.began)

    def device_of(self, queue: Any) -> Device:
        return self._devices[queue.device]

    def launched(self, launch: Any) -> Launched:
        if launch not in self._launched:
            name, source = launch.kernel_text()
            self._launched[launch] = Launched(name, source, launch.cost())
        return self._launched[launch]

    def _add(self, launch: Any, site: Site, queue: Any, nanoseconds: int) -> None:
        name, self.sources[name], cost = self.launched(launch)
        device = self.device_of(queue)
        peaks = self.peaks[device] = self.peaks.get(device) or peaks_of(device)
        flops = peaks.double_flops if cost.is_double else peaks.single_flops
        floor = max(cost.nbytes / peaks.bytes_per_second, cost.flops / flops)
        for total in (self.kernels[name], self._lines[self.line(site)]):
            total.calls += 1
            total.nanoseconds += nanoseconds
            total.nbytes += cost.nbytes
            total.flops += cost.flops
            total.floor_seconds += floor
            total.names |= dict.fromkeys(cost.operations)

    def headline(self) -> list[str]:
        recording, totals = self.recording, self.kernels.values()
        lines = [
            f"{duration(recording.ended - recording.began)} in all, "
            f"{duration(sum(x.nanoseconds for x in totals))} in "
            f"{sum(x.calls for x in totals):,} kernel launches"
            + f", of which {len(recording.untimed):,} brief ones are estimated from a sample"
            * bool(recording.untimed)
        ]
        for device, peaks in self.peaks.items():
            double = f" ({peaks.double_flops / 1e9:,.0f} in float64)" * bool(peaks.double_flops)
            most = max(nbytes for _, nbytes in recording.usage[device].samples)
            lines.append(
                f"{device.name}: peak {peaks.bytes_per_second / 1e9:,.0f} GB/s and "
                f"{peaks.single_flops / 1e9:,.0f} GFLOP/s{double}; "
                f"at most {format_size(most)} in use"
            )
        return lines

    def tables(self) -> list[Table]:
        kernels = [(x, *rates, ", ".join(t.names)) for x, t, rates in _ranked(self.kernels)]
        lines = [(_short(x), *rates, _code(x)) for x, _, rates in _ranked(self._lines)]
        ends = frozenset({0, len(_RATES) + 1})
        tables = [
            Table("By kernel", ("kernel", *_RATES, "operations"), ends, kernels),
            Table("By line", ("line", *_RATES, "code"), ends, lines),
            self._host_table(),
        ]
        return [table for table in tables if table.rows]

    def holders(self, device: Device) -> Table:
        by_line = Counter[str]()
        for site, nbytes in self.recording.usage[device].holders.items():
            by_line[self.line(site)] += nbytes
        largest = by_line.most_common()
        rows: list[tuple[str, ...]] = [(_short(x), format_size(n), _code(x)) for x, n in largest]
        return Table(
            "Largest holders at the peak", ("line", "size", "code"), frozenset({0, 2}), rows
        )

    def _host_table(self) -> Table:
        totals: dict[tuple[str, str], Total] = defaultdict(Total)
        for span in self.recording.spans:
            total = totals[span.kind, self.line(span.site)]
            total.calls += 1
            total.nanoseconds += span.ended - span.began
            total.nbytes += span.nbytes
            total.names[span.name] = None
        order = sorted(totals, key=lambda x: (_HOST_KINDS.index(x[0]), -totals[x].nanoseconds))
        rows: list[tuple[str, ...]] = []
        for kind, line in order:
            total = totals[kind, line]
            size = format_size(total.nbytes) if total.nbytes else ""
            figures = (f"{total.calls:,}", duration(total.nanoseconds), size)
            what = ", ".join(total.names) if kind == "fallback" else _code(line)
            rows.append((kind, _short(line), *figures, what))
        headings = ("what", "line", "count", "host time", "size", "cause")
        return Table("On the host", headings, frozenset({0, 1, 5}), rows)


def _ranked(totals: dict[str, Total]) -> list[tuple[str, Total, tuple[str, ...]]]:
    whole = max(sum(total.nanoseconds for total in totals.values()), 1)
    ranked = []
    for key, total in sorted(totals.items(), key=lambda item: -item[1].nanoseconds):
        spent = max(total.nanoseconds, 1)
        rates = (
            f"{total.calls:,}",
            duration(total.nanoseconds),
            f"{total.nanoseconds / whole:.0%}",
            *(_rate(amount / spent) if amount else "" for amount in (total.nbytes, total.flops)),
            f"{total.floor_seconds * 1e9 / spent:.0%}" if total.floor_seconds else "",
        )
        ranked.append((key, total, rates))
    return ranked


def _short(line: str) -> str:
    return line.removeprefix(os.getcwd() + os.sep)


def _code(line: str) -> str:
    path, _, number = line.rpartition(":")
    return linecache.getline(path, int(number)).strip()


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.01 else "<0.01"


def duration(nanoseconds: float) -> str:
    for unit, size in (("µs", 1e3), ("ms", 1e6)):
        if nanoseconds < 999.5 * size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds / 1e9:,.2f} s"
