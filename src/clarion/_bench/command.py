"""A run of the sections, printed as each ends and saved as it goes."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from clarion._bench import chart, npbench, suite, tables
from clarion._bench.results import Results
from clarion._runtime.driver.device import Device

_JSON_VERSION = 1


def save_json(path: Path | None, results: Any) -> None:
    if path is not None:
        document = {"format": "clarion bench", "version": _JSON_VERSION}
        path.write_text(json.dumps(document | dataclasses.asdict(results), indent=2) + "\n")


class _Output:
    """The terminal, and the files that the figures are saved to as they come."""

    def __init__(self, json_path: Path | None, chart_path: Path | None) -> None:
        self.console = Console(highlight=False, markup=False)
        if not self.console.is_terminal:
            self.console.width = tables.WIDTH
        self._json_path, self._chart_path, self._told = json_path, chart_path, set[str]()

    def save(self, results: Results) -> None:
        save_json(self._json_path, results)
        # Drawing is slow. The first time finds a bad path before any time is spent.
        if not results.rows:
            self._draw(results)

    def _draw(self, results: Results) -> None:
        if self._chart_path is not None:
            self._chart_path.write_text(chart.svg(results), encoding="utf-8")

    def show(self, results: Results, section: str) -> None:
        self._draw(results)
        self.console.print(*tables.section(results, section), sep="\n")
        for texts, style in ((results.notes, ""), (results.failures, "bold red")):
            for text in texts:
                if text not in self._told:
                    self.console.print(Text(text, style))
            self._told.update(texts)


def run_sections(
    device: Device,
    sections: list[suite.Section],
    peer_names: Sequence[str] | None,
    calls: int,
    json_path: Path | None,
    chart_path: Path | None,
) -> Results:
    output = _Output(json_path, chart_path)
    with output.console.status("") as status:
        run = suite.Run(device, peer_names, calls, lambda x: status.update(Text(x)), output.save)
        output.console.print(*tables.heading(run.results), sep="\n")
        for section in sections:
            try:
                run.measure(section)
            finally:
                output.show(run.results, section.name)
    return run.results


def run_npbench(
    device: Device,
    programs: list[npbench.Program],
    preset: str,
    peer_names: Sequence[str] | None,
    json_path: Path | None,
    chart_path: Path | None,
) -> Results:
    output = _Output(json_path, chart_path)
    with output.console.status("") as status:
        results = npbench.run(device, programs, preset, peer_names, status.update, output.save)
    output.console.print(*tables.heading(results), sep="\n")
    output.show(results, npbench.SECTION)
    return results
