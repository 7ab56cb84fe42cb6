"""Saving a report as JSON, and as SARIF 2.1.0, which code hosts show beside the source."""

import json
import os
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from clarion._sanitizer.findings import Finding, Report

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_FRAME = re.compile(r"(.*?):(\d+)(?::(\d+))?(?: in (.*))?", re.DOTALL)
_ROOT = "SRCROOT"


class Outputs:
    """The files to which a run's report is saved."""

    def __init__(self, json_path: Path | None, sarif_path: Path | None) -> None:
        """Open the files now, so that a path that cannot be written fails before the run."""
        self._json, self._sarif = (each and each.absolute() for each in (json_path, sarif_path))
        for path in filter(None, (self._json, self._sarif)):
            path.open("a").close()

    def save(self, report: Report, complaint: str | None) -> None:
        if self._json:
            self._json.write_text(report.to_json() + "\n")
        if self._sarif:
            self._sarif.write_text(_to_sarif(report, complaint) + "\n")


def _to_sarif(report: Report, complaint: str | None) -> str:
    """Return a report as SARIF. ``complaint``, if any, says why the run cannot be trusted."""
    results = [_finding(each) for each in report.findings]
    for gap in report.unchecked:
        place = _location(gap.file, gap.line) if gap.file and gap.line else {}
        results.append(_result("unchecked", "error" if gap.is_whole else "warning", gap, place))
    results += [_result("leak", "note", each, _frame(each.created_at)) for each in report.leaks]
    rules = [{"id": each} for each in sorted({result["ruleId"] for result in results})]
    notes = [{"level": "error", "message": {"text": complaint}}] if complaint else []
    run = {
        "tool": {"driver": {"name": "Clarion", "version": version("clarion"), "rules": rules}},
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().rstrip("/") + "/"}},
        "invocations": [{"executionSuccessful": not notes, "toolExecutionNotifications": notes}],
        "results": results,
        "properties": {
            "checks": report.checks,
            "checkedLaunches": report.launches,
            "uncheckedLaunches": report.unchecked_launches,
        },
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _result(rule: str, level: str, subject: object, location: dict[str, Any]) -> dict[str, Any]:
    locations = [location] if "physicalLocation" in location else []
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": str(subject)},
        "locations": locations,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    location = _location(finding.saved_as or finding.file, finding.line, finding.column)
    result = _result(finding.kind, "error", finding, location)
    stacks = {"kernel": finding.calls, "host": (*reversed(finding.through), *finding.stack)}
    result["stacks"] = [
        {"message": {"text": name}, "frames": [{"location": _frame(each)} for each in frames]}
        for name, frames in stacks.items()
        if frames
    ]
    return result


def _frame(text: str) -> dict[str, Any]:
    match = _FRAME.fullmatch(text)
    place = _location(match[1], int(match[2]), int(match[3] or 1)) if match else {}
    return place | {"message": {"text": text}}


def _location(file: str, line: int, column: int = 1) -> dict[str, Any]:
    """Return a SARIF location. Code hosts match a path only if it is relative to the checkout."""
    if file.startswith("<") or line < 1:
        return {}
    path, artifact = Path(os.path.abspath(file)), {}
    if path.is_relative_to(Path.cwd()):
        artifact = {"uri": quote(path.relative_to(Path.cwd()).as_posix()), "uriBaseId": _ROOT}
    region = {"startLine": line, "startColumn": column}
    return {
        "physicalLocation": {
            "artifactLocation": artifact or {"uri": path.as_uri()},
            "region": region,
        }
    }
