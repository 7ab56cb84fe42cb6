"""Findings, as objects, text and JSON."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Self

from clarion._core.documents import read_document

_FORMAT, _VERSION = "clarion sanitizer report", 1
_MAX_SHOWN_COLUMNS = 160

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
    "data-race",
    "uninitialized-read",
    "barrier-divergence",
    "async-copy-divergence",
    "async-copy-not-waited",
)
"""Every kind of finding. The level ``bounds`` looks for those before ``data-race``."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A fault at one place in the source. The details are those of its first occurrence."""

    __module__ = "clarion.sanitizer"

    kind: str
    """One of :data:`KINDS`."""
    kernel: str | None
    """None for a copy that the host asked for. The place is then in the Python program."""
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
    """Like ``allocated_at``, a ``file:line`` of the Python program."""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}"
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
        lines += [f"  {self.argument} was allocated at {self.allocated_at}"] * bool(
            self.allocated_at
        )
        lines += [f"  launched at {self.launched_at}"] * bool(self.launched_at)
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Unchecked:
    """A kernel, or a part of one, that ran without checks, and why. The place may be unknown."""

    __module__ = "clarion.sanitizer"

    kernel: str
    reason: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}: " if self.file else ""
        return f"{place}unchecked in {self.kernel}: {self.reason}"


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
    """How many more findings there would have been."""

    def __str__(self) -> str:
        counts = [
            f"{len(self.findings)} finding{'s' * (len(self.findings) != 1)} in {self.launches:,} "
            f"checked launch{'es' * (self.launches != 1)} (checks: {self.checks})",
            *[f"{len(self.unchecked)} unchecked"] * bool(self.unchecked),
            *[f"{self.suppressed} suppressed"] * bool(self.suppressed),
        ]
        summary = "\n".join([*map(str, self.unchecked), ", ".join(counts)])
        return "\n\n".join([*map(str, self.findings), summary])

    def to_json(self) -> str:
        """The report as text that :meth:`from_json` of this and every later release reads."""
        fields = {"format": _FORMAT, "version": _VERSION, **dataclasses.asdict(self)}
        return json.dumps(fields, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what :meth:`to_json` or ``clarion sanitize --json`` wrote."""
        with read_document(text, _FORMAT, _VERSION) as fields:
            tuples = [
                {key: tuple(x) if isinstance(x, list) else x for key, x in dict(each).items()}
                for each in fields["findings"]
            ]
            return cls(
                findings=tuple(Finding(**each) for each in tuples),  # type: ignore[arg-type]
                unchecked=tuple(Unchecked(**each) for each in fields["unchecked"]),
                **{name: fields[name] for name in ("checks", "launches", "suppressed")},
            )
