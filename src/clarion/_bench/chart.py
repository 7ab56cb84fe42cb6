"""Clarion's speed relative to each peer, as a bar chart in SVG. It needs matplotlib."""

from __future__ import annotations

import io
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from clarion._bench.results import Results
from clarion._bench.tables import three_digits
from clarion._core.errors import SettingError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In inches: the room for labels, a peer's panel, a bar, a section's heading and the title.
_LABELS, _PANEL, _BAR, _HEADING, _TITLE = 2.6, 2.8, 0.17, 0.6, 0.8
_LEAST_WIDTH = 7.6
_FASTER, _SLOWER, _QUIET, _GRID = "#2a78c2", "#dd7a2e", "#656d76", "#dde1e6"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,
    # Text stays text, which keeps the file small, and equal figures give equal files.
    "svg.fonttype": "none",
    "svg.hashsalt": "clarion",
}


class _Line(NamedTuple):
    label: str
    ratios: dict[str, float]
    """By peer."""
    weight: str = "normal"


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise SettingError("--chart needs matplotlib: pip install 'clarion[chart]'")


def svg(results: Results) -> str:
    """Draw a row of panels for each section, with a panel for each peer."""
    from matplotlib import style
    from matplotlib.figure import Figure

    rows = [row for row in results.rows if row.section != "scaling"]
    peers, names = results.peers_in(rows), dict.fromkeys(row.section for row in rows)
    sections = {name: lines for name in names if (lines := list(_lines(results, name, peers)))}
    ratios = [x for lines in sections.values() for line in lines for x in line.ratios.values()]
    # The longest bar needs room for its figure.
    limits = min([1, *ratios]) / 1.5, max([1, *ratios]) * 2.5
    width = max(_LABELS + _PANEL * len(peers), _LEAST_WIDTH)
    height = _TITLE + sum(_HEADING + _BAR * len(lines) for lines in sections.values()) + 0.1
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(width, height))

        def heading(down: float, text: str, **options: Any) -> None:
            figure.text(0.15 / width, 1 - down / height, text, **options)

        title = "Clarion's speed over each peer's, warm: above 1 it is faster"
        heading(0.3, title, size=12, weight="bold")
        heading(0.52, results.device.strip("<>").partition(": ")[2], color=_QUIET)
        heading(0.7, ", ".join(map(" ".join, results.versions.items())), color=_QUIET)
        down, panel = _TITLE, (width - _LABELS) / max(len(peers), 1)
        for name, lines in sections.items():
            heading(down + _HEADING - 0.1, name[0].upper() + name[1:], size=11, weight="bold")
            down += _HEADING + _BAR * len(lines)
            for number, peer in enumerate(peers):
                left, bottom = (_LABELS + number * panel) / width, 1 - down / height
                box = left, bottom, (panel - 0.2) / width, _BAR * len(lines) / height
                axes = figure.add_axes(
                    box, xscale="log", xlim=limits, ylim=(len(lines) - 0.5, -0.5)
                )
                _draw_panel(axes, peer, lines, has_labels=not number)
        figure.savefig(
            text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None}
        )
    return text.getvalue()


def _lines(results: Results, section: str, peers: list[str]) -> Iterator[_Line]:
    for row in results.rows_of(section):
        if ratios := {peer: ratio for peer in peers if (ratio := row.speed_over(peer))}:
            yield _Line(row.name, ratios)
    means = [mean for mean in results.means if mean.section == section]
    for group in dict.fromkeys(mean.group for mean in means):
        ratios = {mean.peer: mean.ratio for mean in means if mean.group == group}
        yield _Line(f"geometric mean, {group}", ratios, "bold")


def _draw_panel(axes: Axes, peer: str, lines: list[_Line], has_labels: bool) -> None:
    """Each bar starts at a ratio of one."""
    axes.set(frame_on=False, yticks=[], axisbelow=True)
    axes.minorticks_off()
    for y, line in enumerate(lines if has_labels else ()):
        place = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
        axes.text(-0.01, y, line.label, place, weight=line.weight)
    bars = {y: line.ratios[peer] for y, line in enumerate(lines) if peer in line.ratios}
    if not bars:
        axes.set_xticks([])
        return
    axes.set_title(f"over {peer}", size=9, weight="bold", y=1, pad=18)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labeltop=True, labelbottom=False, length=0, labelcolor=_QUIET)
    axes.grid(axis="x", color=_GRID)
    axes.axvline(1, color="black", linewidth=0.8)
    colours = [_FASTER if ratio >= 1 else _SLOWER for ratio in bars.values()]
    axes.hlines(list(bars), 1, list(bars.values()), colours, linewidth=0.7 * 72 * _BAR)
    for y, ratio in bars.items():
        options: dict[str, Any] = {"textcoords": "offset points", "weight": lines[y].weight}
        axes.annotate(three_digits(ratio), (max(ratio, 1), y), (3, 0), va="center", **options)
