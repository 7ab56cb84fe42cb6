"""A run of the sections, printed as each ends and saved as it goes."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from clarion._bench import chart, suite, tables
from clarion._bench.results import Results
from clarion._runtime.driver.device import Device

_JSON_VERSION = 1


def save_json(path: Path | None, results: Any) -> None:
    if path is not None:
        document = {"format": "clarion bench", "version": _JSON_VERSION}
        path.write_text(json.dumps(document | dataclasses.asdict(results), indent=2) + "\n")


def run_sections(
    device: Device,
    sections: list[suite.Section],
    peer_names: Sequence[str] | None,
    calls: int,
    json_path: Path | None,
    chart_path: Path | None,
) -> Results:
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = tables.WIDTH

    def save(results: Results) -> None:
        save_json(json_path, results)
        if chart_path is not None:
            chart_path.write_text(chart.svg(results), encoding="utf-8")

    with console.status("") as status:
        run = suite.Run(device, peer_names, calls, lambda text: status.update(Text(text)), save)
        results, told = run.results, set[str]()
        console.print(*tables.heading(results), sep="\n")
        for section in sections:
            try:
                run.measure(section)
            finally:
                console.print(*tables.section(results, section.name), sep="\n")
                for texts, style in ((results.notes, ""), (results.failures, "bold red")):
                    for text in texts:
                        if text not in told:
                            console.print(Text(text, style))
                    told.update(texts)
    return results
