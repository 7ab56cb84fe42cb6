"""The files to which a run's report is saved."""

from pathlib import Path

from clarion._sanitizer.findings import Report
from clarion._sanitizer.sarif import to_sarif


class Outputs:
    def __init__(self, json_path: Path | None, sarif_path: Path | None) -> None:
        """Open the files now, so that a path that cannot be written fails before the run."""
        self._json, self._sarif = (each and each.absolute() for each in (json_path, sarif_path))
        for path in filter(None, (self._json, self._sarif)):
            path.open("a").close()

    def save(self, report: Report, complaint: str | None) -> None:
        if self._json:
            self._json.write_text(report.to_json() + "\n")
        if self._sarif:
            self._sarif.write_text(to_sarif(report, complaint) + "\n")
