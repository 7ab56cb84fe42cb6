"""Findings, as objects, text and JSON."""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from clarion._core.documents import read_document

_FORMAT, _VERSION = "clarion sanitizer report", 2
_MAX_SHOWN_COLUMNS, _MAX_SHOWN_FRAMES = 160, 5

KINDS = (
    "out-of-bounds-read",
    "out-of-bounds-write",
    "null-pointer",
    "misaligned-pointer",
    "write-to-read-only",
    "read-of-write-only",
    "division-by-zero",
    "use-after-free",
    "use-while-mapped",
    "wrong-argument-type",
    "data-race",
    "uninitialized-read",
    "barrier-divergence",
    "async-copy-divergence",
    "async-copy-not-waited",
    "invalid-event",
    "unordered-commands",
    "uninitialized-download",
)
"""Every kind of finding. The level ``bounds`` looks for those before ``data-race``."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A fault at one place in the source. The details are those of its first occurrence."""

    __module__ = "clarion.sanitizer"

    kind: str
    """One of :data:`KINDS`."""
    kernel: str | None
    """None for a copy that the host asked for. The place is then in the host's program."""
    file: str
    line: int
    column: int
    work_item: tuple[int, int, int] | None
    """The global id. None if it was found on the host."""
    count: int
    """How often it happened."""
    message: str
    source: str
    """The line itself."""
    argument: str | None = None
    """The name of the argument or variable whose memory was accessed."""
    offset: int | None = None
    size: int | None = None
    """Of that memory. Both are in bytes."""
    notes: tuple[str, ...] = ()
    allocated_at: str | None = None
    launched_at: str | None = None
    """Like ``allocated_at``, a ``file:line`` of the host's program."""
    calls: tuple[str, ...] = ()
    """The calls in the kernel that led here, innermost first, as ``file:line:column in caller``."""
    stack: tuple[str, ...] = ()
    """The host's frames, as ``file:line in function``: the user's own first, then its callers."""
    through: tuple[str, ...] = ()
    """The frames of libraries between the user's own and OpenCL, outermost first."""
    saved_as: str | None = None
    """For source that came from no file, the path of a copy."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        lines = [f"{place}: {self.kind}" + (f" in {self.kernel}" if self.kernel else "")]
        first = max(min(self.column, len(self.source)) - _MAX_SHOWN_COLUMNS // 2, 0)
        first = first if len(self.source) > _MAX_SHOWN_COLUMNS else 0
        if shown := self.source[first : first + _MAX_SHOWN_COLUMNS].rstrip():
            indent = len(shown[: self.column - 1 - first].expandtabs(4))
            lines += [f"{self.line:>6} | {shown.expandtabs(4)}", f"{'':>6} | {' ' * indent}^"]
        lines.append(f"  {self.message}")
        times = "" if self.count == 1 else f", the first of {self.count:,} times"
        lines += [f"  by work-item {self.work_item}{times}"] if self.work_item else []
        lines += [f"  {note}" for note in self.notes]
        lines += [f"  called at {call}" for call in self.calls]
        lines += [f"  the source is saved as {self.saved_as}:{self.line}"] * bool(self.saved_as)
        lines += [f"  {self.argument} was allocated at {self.allocated_at}"] * bool(
            self.allocated_at
        )
        lines += [f"  launched at {self.launched_at}"] * bool(self.launched_at)
        lines += [f"    from {frame}" for frame in self.stack[1 : _MAX_SHOWN_FRAMES + 1]]
        lines += [f"    through {frame}" for frame in self.through[:_MAX_SHOWN_FRAMES]]
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Unchecked:
    """A kernel, or a part of one, that ran without checks, and why. The place may be unknown."""

    __module__ = "clarion.sanitizer"

    kernel: str
    reason: str
    file: str | None = None
    line: int | None = None
    is_whole: bool = False
    """Whether nothing in the kernel was checked."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.file else ""
        return f"{place}{'wholly ' * self.is_whole}unchecked in {self.kernel}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Leak:
    """The OpenCL objects that one line created, and that were not released by the exit."""

    __module__ = "clarion.sanitizer"

    type: str
    """Such as ``"buffer"`` or ``"event"``."""
    count: int
    size: int
    """Their memory in bytes, or zero."""
    created_at: str

    def __str__(self) -> str:
        size = f" of {self.size:,} bytes" if self.size else ""
        return f"{self.created_at}: never released: {_counted(self.count, self.type)}{size}"


def _counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{plural * (count != 1)}"


@dataclass(frozen=True, kw_only=True)
class Report:
    """All that one run found. ``print`` it for the text."""

    __module__ = "clarion.sanitizer"

    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    checks: str
    """``"bounds"`` or ``"all"``."""
    launches: int
    """How many ran with checks."""
    suppressed: int
    """How many more findings, and entries of ``unchecked``, there would have been."""
    unchecked_launches: int = 0
    """How many ran without any."""
    skipped_launches: int = 0
    """How many a filter by kernel left out."""
    leaks: tuple[Leak, ...] = ()

    def __str__(self) -> str:
        listed = "\n".join([*map(str, self.leaks + self.unchecked), counts_of(self)])
        return "\n\n".join([*map(str, self.findings), listed])

    def to_json(self) -> str:
        """The report as text that :meth:`from_json` of this and every later release reads."""
        fields = {"format": _FORMAT, "version": _VERSION, **dataclasses.asdict(self)}
        return json.dumps(fields, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what :meth:`to_json` or ``clarion sanitize --json`` wrote."""
        with read_document(text, _FORMAT, _VERSION) as fields:
            if fields["version"] == 1:
                fields = _from_version_1(fields)
            lists: dict[str, Any] = {
                name: tuple(kind(**_with_tuples(each)) for each in fields[name])
                for name, kind in (("findings", Finding), ("unchecked", Unchecked), ("leaks", Leak))
            }
            return cls(checks=fields["checks"], **lists, **{x: fields[x] for x in _COUNTS})


_COUNTS = ("launches", "suppressed", "unchecked_launches", "skipped_launches")


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(x) if isinstance(x, list) else x for name, x in dict(fields).items()}


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It gave no place for a whole kernel, and did not count its launches. There was one."""
    unchecked = [{**each, "is_whole": each["file"] is None} for each in fields["unchecked"]]
    counts = {"unchecked_launches": sum(x["is_whole"] for x in unchecked), "skipped_launches": 0}
    return {**fields, **counts, "unchecked": unchecked, "leaks": []}


def counts_of(report: Report) -> str:
    """The last line of its text."""
    counts = [
        f"{_counted(len(report.findings), 'finding')} in "
        f"{_counted(report.launches, 'checked launch')} (checks: {report.checks})",
        _counted(report.unchecked_launches, "unchecked launch"),
        *[f"{report.skipped_launches:,} left out by the filter"] * bool(report.skipped_launches),
        *[f"{report.suppressed} suppressed"] * bool(report.suppressed),
    ]
    return ", ".join(counts)


def site_of(finding: Finding) -> tuple[object, ...]:
    """What the occurrences of one finding have in common."""
    return finding.kind, finding.kernel, finding.file, finding.line, finding.column, finding.source


def merged(reports: Sequence[Report], checks: str) -> Report:
    """One report for several processes or tests."""
    findings: dict[object, Finding] = {}
    occurrences = Counter[object]()
    for each in [finding for report in reports for finding in report.findings]:
        findings.setdefault(site_of(each), each)
        occurrences[site_of(each)] += each.count
    return Report(
        findings=tuple(
            dataclasses.replace(x, count=occurrences[site_of(x)]) for x in findings.values()
        ),
        unchecked=tuple({each: None for report in reports for each in report.unchecked}),
        leaks=tuple(each for report in reports for each in report.leaks),
        checks=checks,
        **{name: sum(getattr(report, name) for report in reports) for name in _COUNTS},
    )
