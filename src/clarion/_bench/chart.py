"""Clarion's speed relative to each peer, as a bar chart in one SVG file."""

import math
from collections.abc import Iterator
from html import escape

from clarion._bench.results import Results
from clarion._bench.tables import three_digits

_MARGIN, _LABELS, _PANEL, _GAP, _LINE = 20, 210, 250, 24, 18
_LEAST_WIDTH = 760
# Room for a figure beside the longest bar.
_FIGURE = 40
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #24292f; }
.title { font-size: 17px; } .title, .strong { font-weight: 600; }
.quiet { fill: #656d76; font-size: 11px; } .mid { text-anchor: middle; }
.faster { fill: #2a78c2; } .slower { fill: #dd7a2e; } .band { fill: #f4f6f8; }
.grid { stroke: #dde1e6; } .one { stroke: #24292f; }
"""

_Line = tuple[str, dict[str, float], bool]
"""A label, the ratio for each peer, and whether it is a mean."""


def _lines(results: Results, section: str, peers: list[str]) -> Iterator[_Line]:
    for row in results.rows_of(section):
        if ratios := {peer: ratio for peer in peers if (ratio := row.speed_over(peer))}:
            yield row.name, ratios, False
    means = [mean for mean in results.means if mean.section == section]
    for group in dict.fromkeys(mean.group for mean in means):
        yield f"geometric mean, {group}", {x.peer: x.ratio for x in means if x.group == group}, True


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" class="{style}">{escape(content)}</text>'


def _box(x: float, y: float, width: float, height: float, style: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" class="{style}"/>'


def _panel(peer: str, lines: list[_Line], left: int, top: int, span: range) -> Iterator[str]:
    """Bars from a ratio of one, on a scale that covers these powers of ten."""

    def place(ratio: float) -> float:
        share = (math.log10(ratio) - span[0]) / (len(span) - 1)
        return left + _FIGURE / 2 + share * (_PANEL - _FIGURE)

    yield _text(place(1), top - 22, f"over {peer}", "strong mid")
    for power in span:
        x, bottom = place(10**power), top + _LINE * len(lines)
        yield f'<path d="M{x:.1f} {top}V{bottom}" class="{"grid" if power else "one"}"/>'
        yield _text(x, top - 6, f"{10**power:g}", "quiet mid")
    for number, (_, ratios, is_mean) in enumerate(lines):
        if ratio := ratios.get(peer):
            y, (start, end) = top + number * _LINE, sorted((place(1), place(ratio)))
            yield _box(start, y + 3, end - start, _LINE - 6, "faster" if ratio >= 1 else "slower")
            yield _text(end + 4, y + 13, three_digits(ratio), "strong" if is_mean else "")


def svg(results: Results) -> str:
    peers = results.peers_in([row for row in results.rows if row.section != "scaling"])
    names = dict.fromkeys(row.section for row in results.rows if row.section != "scaling")
    sections = {name: lines for name in names if (lines := list(_lines(results, name, peers)))}
    powers = [math.log10(x) for each in sections.values() for _, r, _ in each for x in r.values()]
    span = range(math.floor(min([0, *powers])), math.ceil(max([1, *powers])) + 1)
    width = max(2 * _MARGIN + _LABELS + len(peers) * (_PANEL + _GAP), _LEAST_WIDTH)
    parts = [
        _text(_MARGIN, 32, "Clarion's speed over each peer's, warm: above 1 it is faster", "title"),
        _text(_MARGIN, 52, results.device.strip("<>").partition(": ")[2], "quiet"),
        _text(_MARGIN, 68, ", ".join(map(" ".join, results.versions.items())), "quiet"),
    ]
    top = 120
    for name, lines in sections.items():
        parts.append(_text(_MARGIN, top - 8, name[0].upper() + name[1:], "title"))
        for number, (label, _, is_mean) in enumerate(lines):
            y = top + number * _LINE
            parts += [_box(_MARGIN, y, width - 2 * _MARGIN, _LINE, "band")] * (number % 2 == 0)
            parts.append(_text(_MARGIN + 4, y + 13, label, "strong" if is_mean else ""))
        for number, peer in enumerate(peers):
            if any(peer in ratios for _, ratios, _ in lines):
                parts += _panel(
                    peer, lines, _MARGIN + _LABELS + number * (_PANEL + _GAP), top, span
                )
        top += _LINE * len(lines) + 56
    height = top - 36
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">\n<style>{_STYLE}</style>\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
