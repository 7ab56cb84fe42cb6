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
    """One kind of fault at one place in the source. ``print`` it for the sanitizer's text.

    The details are those of its first occurrence. One that does not apply is None or empty.

    Attributes
    ----------
    kind : str
        One of :data:`KINDS`.
    kernel : str or None
        None for a fault in a copy that the host asked for.
    file : str
        The source file, or the host's program for a mistake of the host's.
    line, column : int
        The place in that file.
    source : str
        The text of that line.
    message : str
        What happened.
    notes : tuple of str
        Further details.
    work_item : tuple of int, or None
        The global id. None if the fault was found on the host.
    count : int
        How often it happened.
    argument : str or None
        The argument or variable whose memory was accessed.
    offset, size : int or None
        Where in that memory the access was, and the size of that memory, in bytes.
    allocated_at, launched_at : str or None
        The ``file:line`` in the host's program that made the memory, and that launched the kernel.
    calls : tuple of str
        The calls in the kernel that led here, innermost first, as ``file:line:column in caller``.
    stack : tuple of str
        The host's frames, as ``file:line in function``: your own first, then its callers.
    through : tuple of str
        The frames of libraries between your own and OpenCL, outermost first.
    saved_as : str or None
        For source that came from no file, the path of a copy.

    Examples
    --------
    >>> source = "kernel void fill(global int *x) { x[get_global_id(0)] = 7; }"
    >>> try:
    ...     xp.Program(source, sanitize="bounds").fill(3, None, xp.zeros(2, "int32"))
    ... except xp.SanitizerError as error:
    ...     (finding,) = error.findings
    >>> finding.argument, finding.offset, finding.size, finding.work_item
    ('x', 8, 8, (2, 0, 0))
    """

    __module__ = "clarion.sanitizer"

    kind: str
    kernel: str | None
    file: str
    line: int
    column: int
    work_item: tuple[int, int, int] | None
    count: int
    message: str
    source: str
    argument: str | None = None
    offset: int | None = None
    size: int | None = None
    notes: tuple[str, ...] = ()
    allocated_at: str | None = None
    launched_at: str | None = None
    calls: tuple[str, ...] = ()
    stack: tuple[str, ...] = ()
    through: tuple[str, ...] = ()
    saved_as: str | None = None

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
    """A kernel, or a part of one, that ran without checks.

    :attr:`clarion.Program.unchecked` and :attr:`Report.unchecked` list these.

    Attributes
    ----------
    kernel : str
        The kernel's name.
    reason : str
        Why it could not be checked.
    file : str or None
        The source file, if it is known.
    line : int or None
        The line in that file.
    is_whole : bool
        Whether nothing in the kernel was checked.

    Examples
    --------
    >>> report = xp.sanitizer.Report.from_json('''{
    ...     "format": "clarion sanitizer report", "version": 2, "checks": "bounds", "launches": 1,
    ...     "unchecked_launches": 0, "skipped_launches": 0, "suppressed": 0, "findings": [],
    ...     "leaks": [],
    ...     "unchecked": [{"kernel": "mix", "reason": "inline assembly", "file": "a.cl", "line": 4}]
    ... }''')
    >>> print(report.unchecked[0])
    a.cl:4: unchecked in mix: inline assembly
    """

    __module__ = "clarion.sanitizer"

    kernel: str
    reason: str
    file: str | None = None
    line: int | None = None
    is_whole: bool = False

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.file else ""
        return f"{place}{'wholly ' * self.is_whole}unchecked in {self.kernel}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Leak:
    """The OpenCL objects that one line created, and that the program never released.

    Attributes
    ----------
    type : str
        The kind of object, such as ``"buffer"`` or ``"event"``.
    count : int
        How many there were.
    size : int
        Their memory in bytes, or zero.
    created_at : str
        The ``file:line`` that created them.

    Examples
    --------
    >>> report = xp.sanitizer.Report.from_json('''{
    ...     "format": "clarion sanitizer report", "version": 2, "checks": "bounds", "launches": 1,
    ...     "unchecked_launches": 0, "skipped_launches": 0, "suppressed": 0, "findings": [],
    ...     "unchecked": [],
    ...     "leaks": [{"type": "buffer", "count": 2, "size": 64, "created_at": "main.c:20"}]
    ... }''')
    >>> print(report.leaks[0])
    main.c:20: never released: 2 buffers of 64 bytes
    """

    __module__ = "clarion.sanitizer"

    type: str
    count: int
    size: int
    created_at: str

    def __str__(self) -> str:
        size = f" of {self.size:,} bytes" if self.size else ""
        return f"{self.created_at}: never released: {_counted(self.count, self.type)}{size}"


def _counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{plural * (count != 1)}"


@dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that one run of the sanitizer found. ``print`` it for the text.

    ``clarion sanitize --json`` writes one, and :meth:`from_json` reads it.

    Attributes
    ----------
    findings : tuple of Finding
        The faults.
    unchecked : tuple of Unchecked
        What ran without checks.
    leaks : tuple of Leak
        The objects that were never released.
    checks : str
        The level: ``"bounds"`` or ``"all"``.
    launches, unchecked_launches, skipped_launches : int
        How many launches were checked, ran wholly unchecked, and were left out by ``--kernel``.
    suppressed : int
        How many findings and unchecked places the suppressions left out.

    Examples
    --------
    >>> report = xp.sanitizer.Report.from_json('''{
    ...     "format": "clarion sanitizer report", "version": 2, "checks": "all", "launches": 12,
    ...     "unchecked_launches": 0, "skipped_launches": 0, "suppressed": 0, "findings": [],
    ...     "unchecked": [], "leaks": []
    ... }''')
    >>> print(report)
    0 findings in 12 checked launches (checks: all), 0 unchecked launches
    >>> xp.sanitizer.Report.from_json(report.to_json()) == report
    True
    """

    __module__ = "clarion.sanitizer"

    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    checks: str
    launches: int
    suppressed: int
    unchecked_launches: int = 0
    skipped_launches: int = 0
    leaks: tuple[Leak, ...] = ()

    def __str__(self) -> str:
        listed = "\n".join([*map(str, self.leaks + self.unchecked), counts_of(self)])
        return "\n\n".join([*map(str, self.findings), listed])

    def to_json(self) -> str:
        """Write the report as JSON.

        Returns
        -------
        str
            Text that :meth:`from_json` reads, in this and every later release.
        """
        fields = {"format": _FORMAT, "version": _VERSION, **dataclasses.asdict(self)}
        return json.dumps(fields, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a report from JSON.

        Parameters
        ----------
        text : str or bytes
            What :meth:`to_json` or ``clarion sanitize --json`` wrote.

        Returns
        -------
        Report
            Equal to the one that was written.

        Raises
        ------
        ValueError
            If the text is not a report, is damaged, or has a newer version of the format.
        """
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
    """Upgrade a report. Version 1 gave no place for a wholly unchecked kernel, and did not count
    its launches, so each counts as one.
    """
    unchecked = [{**each, "is_whole": each["file"] is None} for each in fields["unchecked"]]
    counts = {"unchecked_launches": sum(x["is_whole"] for x in unchecked), "skipped_launches": 0}
    return {**fields, **counts, "unchecked": unchecked, "leaks": []}


def counts_of(report: Report) -> str:
    """The line of totals that ends a report's text."""
    counts = [
        f"{_counted(len(report.findings), 'finding')} in "
        f"{_counted(report.launches, 'checked launch')} (checks: {report.checks})",
        _counted(report.unchecked_launches, "unchecked launch"),
        *[f"{report.skipped_launches:,} left out by the filter"] * bool(report.skipped_launches),
        *[f"{report.suppressed} suppressed"] * bool(report.suppressed),
    ]
    return ", ".join(counts)


def site_of(finding: Finding) -> tuple[object, ...]:
    """The key that all occurrences of one finding share."""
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
