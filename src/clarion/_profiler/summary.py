"""A recording added up: by kernel, by line, and by what the host did."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clarion._compiler.operations import REDUCTIONS
from clarion._core.activity import Cost, Described, Span
from clarion._core.callsite import Describer, Site
from clarion._core.sizes import format_size
from clarion._core.source_lines import code_at, relative
from clarion._profiler.batches import Located
from clarion._profiler.first_launches import without_compiles
from clarion._profiler.host_lines import HostLines
from clarion._profiler.peaks import Peaks, peaks_of
from clarion._profiler.recording import Recording
from clarion._runtime.driver.device import Device

_HOST_KINDS = ("compile", "library", "fallback", "spill", "upload", "download", "wait")
_RATES = ("calls", "time", "share", "GB/s", "GFLOP/s", "peak")
# Operations that the program did not write itself.
_INDEX_CHECKS = ("if_outside", "in_range")
_UNNAMED = ("cast", "empty", "position", *_INDEX_CHECKS)
_HASH = re.compile(r"_[0-9a-f]{16}$")


class Launched(NamedTuple):
    label: str
    """What the kernel does, in words."""
    name: str
    """Its name in its source."""
    source: str
    cost: Cost


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    kernels: tuple[str, ...] = ()
    """The name of each row's kernel, if the rows are kernels."""

    @staticmethod
    def is_text(heading: str) -> bool:
        """The other columns hold numbers."""
        return heading in ("kernel", "what", "line", "why", "code", "cause")


@dataclass
class Total:
    calls: int = 0
    nanoseconds: float = 0
    nbytes: float = 0
    flops: float = 0
    # The time that the work would take at the device's peak.
    least_seconds: float = 0
    names: dict[str, None] = field(default_factory=dict)

    def add(self, nanoseconds: int, cost: Cost, least_seconds: float, share: float = 1) -> None:
        self.calls += 1
        self.nanoseconds += share * nanoseconds
        self.nbytes += share * cost.nbytes
        self.flops += share * cost.flops
        self.least_seconds += share * least_seconds


class Summary:
    def __init__(self, recording: Recording, host_lines: HostLines | None) -> None:
        recording.read_times()
        self.recording, self.host_lines = recording, host_lines
        self.line = Describer()
        self._launched: dict[Described, Launched] = {}
        # By label, name and line.
        self.kernels: dict[tuple[str, str, str], Total] = defaultdict(Total)
        # By name.
        self.sources: dict[str, Launched] = {}
        self._lines: dict[str, Total] = defaultdict(Total)
        self._batches, self._steps = Counter[str](), Counter[str]()
        self._devices = {device._handle: device for device in recording.usage}
        self.peaks: dict[Device, Peaks] = {}
        timed, compiles = without_compiles(recording)
        self.commands, self.spans = timed + recording.estimated(), recording.spans + compiles
        self._compiling = _merged(span for span in self.spans if span.kind == "compile")
        self._first_launches = _merged(compiles)
        for command in self.commands:
            if command.site is not None:
                self._add(command.what, command.site, command.queue, command.ended - command.began)

    def device_of(self, queue: Any) -> Device:
        return self._devices[queue.device]

    def launched(self, launch: Any) -> Launched:
        if launch not in self._launched:
            (name, source), cost = launch.kernel_text(), launch.cost()
            self._launched[launch] = Launched(_label(launch, name, cost), name, source, cost)
        return self._launched[launch]

    def _add(self, launch: Any, site: Site, queue: Any, nanoseconds: int) -> None:
        label, name, _, cost = launched = self.launched(launch)
        self.sources.setdefault(name, launched)
        device = self.device_of(queue)
        peaks = self.peaks[device] = self.peaks.get(device) or peaks_of(device)
        flops = peaks.double_flops if cost.is_double else peaks.single_flops
        least = max(cost.nbytes / peaks.bytes_per_second, cost.flops / flops)
        self.kernels[label, name, self.line(site)].add(nanoseconds, cost, least)
        steps = Counter[str]()
        if isinstance(launch, Located):
            self._batches[launch.kind] += 1
            self._steps[launch.kind] += launch.contents.steps
            for each, count in launch.contents.sites:
                steps[self.line(each)] += count
        else:
            steps[self.line(site)] = 1
        for line, count in steps.items():
            self._lines[line].add(nanoseconds, cost, least, count / steps.total())

    def headline(self) -> list[str]:
        recording, totals = self.recording, self.kernels.values()
        library = sum(x.ended - x.began for x in self.spans if x.kind == "library")
        stretches = self.host_lines.stretches if self.host_lines else []
        parts = [
            (sum(ended - began for began, ended in self._compiling), "compiling"),
            (library, "in BLAS, LAPACK, sorts and FFTs"),
            (sum(x.ended - x.began for x in stretches), "in NumPy and Python"),
        ]
        launches = _counted(sum(x.calls for x in totals), "kernel launch", "es")
        lines = [
            f"{duration(recording.ended - recording.began)} in all",
            f"  {duration(sum(x.nanoseconds for x in totals)):>8} in {launches}",
        ]
        notes = [
            f"{self._batches[kind]:,} of them {did} {_counted(self._steps[kind], what)}"
            for kind, did, what in (
                ("interpreted", "interpreted", "small operation"),
                ("loop", "ran loops, with", "step"),
            )
            if self._batches[kind]
        ]
        if untimed := len(recording.untimed):
            notes.append(f"{untimed:,} of them estimated from a sample, being brief")
        lines += [f"{'':13}{note}" for note in notes]
        lines += [f"  {duration(time):>8} {words}" for time, words in parts if time]
        for device, peaks in self.peaks.items():
            double = f" ({peaks.double_flops / 1e9:,.0f} in float64)" * bool(peaks.double_flops)
            most = max(nbytes for _, nbytes in recording.usage[device].samples)
            lines += [
                f"{device.name}: at most {format_size(most)} in use",
                f"  peak: {peaks.bytes_per_second / 1e9:,.0f} GB/s and "
                f"{peaks.single_flops / 1e9:,.0f} GFLOP/s{double}",
            ]
        return lines

    def tables(self) -> list[Table]:
        ranked = _ranked(self.kernels)
        kernels = [(label, relative(line), *rates) for (label, _, line), rates in ranked]
        names = tuple([name for (_, name, _), _ in ranked])
        lines = [(relative(x), *rates, code_at(x)) for x, rates in _ranked(self._lines)]
        tables = [
            Table("On the device, by kernel", ("kernel", "line", *_RATES), kernels, names),
            Table("On the device, by line", ("line", *_RATES, "code"), lines),
            self._numpy_table(),
            self._host_table(),
        ]
        return [table for table in tables if table.rows]

    def holders(self, device: Device) -> Table:
        by_line = Counter[str]()
        for site, nbytes in self.recording.usage[device].holders:
            by_line[self.line(site)] += nbytes
        rows: list[tuple[str, ...]] = [
            (relative(line), format_size(size), code_at(line))
            for line, size in by_line.most_common()
        ]
        return Table("Largest holders at the peak", ("line", "size", "code"), rows)

    def _numpy_table(self) -> Table:
        totals: dict[str, Total] = defaultdict(Total)
        if self.host_lines:
            for stretch in self.host_lines.stretches:
                totals[stretch.line].nanoseconds += stretch.ended - stretch.began
            for line, runs, reason in sorted(self.host_lines.runs, key=lambda x: -x.runs):
                totals[line].calls += runs
                totals[line].names[reason] = None
        rows: list[tuple[str, ...]] = [
            (
                relative(line),
                f"{total.calls:,}" if total.calls else "",
                duration(total.nanoseconds) if total.nanoseconds else "",
                next(iter(total.names), ""),
                code_at(line),
            )
            for line, total in sorted(
                totals.items(), key=lambda x: (-x[1].nanoseconds, -x[1].calls)
            )
        ]
        return Table("In NumPy and Python", ("line", "calls", "time", "why", "code"), rows)

    def _host_table(self) -> Table:
        totals: dict[tuple[str, str, str], Total] = defaultdict(Total)
        for span in self.spans:
            what = span.name if span.kind == "library" else span.kind
            total = totals[span.kind, what, self.line(span.site)]
            total.calls += 1
            total.nanoseconds += self._own_time(span)
            total.nbytes += span.nbytes
            total.names[span.name] = None
        order = sorted(totals, key=lambda x: (_HOST_KINDS.index(x[0]), -totals[x].nanoseconds))
        rows: list[tuple[str, ...]] = []
        for kind, what, line in order:
            total = totals[kind, what, line]
            size = format_size(int(total.nbytes)) if total.nbytes else ""
            figures = (f"{total.calls:,}", duration(total.nanoseconds), size)
            cause = ", ".join(total.names) if kind == "fallback" else code_at(line)
            rows.append((what, relative(line), *figures, cause))
        return Table("On the host", ("what", "line", "calls", "time", "size", "cause"), rows)

    def _own_time(self, span: Span) -> int:
        """A wait for a kernel that PoCL is still compiling has been counted as that compile."""
        time = span.ended - span.began
        if span.kind == "wait":
            first = bisect(self._first_launches, span.began, key=lambda each: each[1])
            stop = bisect(self._first_launches, span.ended, key=lambda each: each[0])
            for began, ended in self._first_launches[first:stop]:
                time -= min(ended, span.ended) - max(began, span.began)
        return time


def _label(launch: Described, name: str, cost: Cost) -> str:
    """Say what a kernel does. A reduction comes first, since a narrow table cuts the end off."""
    if isinstance(launch, Located):
        operations = _named(launch.contents.operations or cost.operations)
        return f"{launch.kind}: {', '.join(operations)}"
    if not cost.operations:
        # It was written by hand, in Clarion or by the user.
        return _HASH.sub("", name)
    operations = _named(cost.operations)
    reductions = ", ".join(each for each in operations if each in REDUCTIONS)
    others = ", ".join(each for each in operations if each not in REDUCTIONS)
    return " of ".join(filter(None, (reductions, others)))


def _named(operations: tuple[str, ...]) -> list[str]:
    checks = ["index check"] if any(each in operations for each in _INDEX_CHECKS) else []
    return [each for each in operations if each not in _UNNAMED] + checks or ["copy"]


def _merged(spans: Iterable[Span]) -> list[tuple[int, int]]:
    """Return the sorted intervals in which any of the spans was going on."""
    merged: list[tuple[int, int]] = []
    for began, ended in sorted((span.began, span.ended) for span in spans):
        if merged and began <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(ended, merged[-1][1])
        else:
            merged.append((began, ended))
    return merged


def _ranked(totals: dict[Any, Total]) -> list[tuple[Any, tuple[str, ...]]]:
    """Return each key with its figures, the costliest first."""
    whole = max(sum(total.nanoseconds for total in totals.values()), 1)
    ranked = []
    for key, total in sorted(totals.items(), key=lambda item: -item[1].nanoseconds):
        spent = max(total.nanoseconds, 1)
        rates = (
            f"{total.calls:,}",
            duration(total.nanoseconds),
            f"{total.nanoseconds / whole:.0%}",
            *(_rate(amount / spent) if amount else "" for amount in (total.nbytes, total.flops)),
            f"{total.least_seconds * 1e9 / spent:.0%}" if total.least_seconds else "",
        )
        ranked.append((key, rates))
    return ranked


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural * (count != 1)}"


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.1 else "<0.1"


def duration(nanoseconds: float) -> str:
    for unit, size in (("µs", 1e3), ("ms", 1e6)):
        if nanoseconds < 999.5 * size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds / 1e9:,.2f} s"
