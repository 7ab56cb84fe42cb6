"""A summary as one HTML page that needs nothing else. All text from a program is escaped."""

import json
from html import escape
from importlib import resources
from itertools import zip_longest
from string import Template

from clarion._profiler import timeline
from clarion._profiler.summary import Summary, Table

_MOST_HOLDERS = 20


def page(summary: Summary, title: str) -> str:
    def resource(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text("utf-8")

    tables = summary.tables()
    for device in timeline.memory(summary):
        holders = summary.holders(device)
        heading = f"{holders.title}, on {timeline.owner_of(summary, device)}"
        tables.append(holders._replace(title=heading, rows=holders.rows[:_MOST_HOLDERS]))
    ranked = dict.fromkeys(name for each in tables for name in each.kernels)
    sources = [
        f'<details id="source-{escape(name)}">'
        f"<summary>{escape(summary.sources[name].label)} ({escape(name)})</summary>"
        f"<pre>{escape(summary.sources[name].source)}</pre></details>"
        for name in ranked
    ]
    return Template(resource("page.html")).substitute(
        title=escape(title),
        headline=headline(summary),
        tables="\n".join(table(each, links=True) for each in tables),
        sources="\n".join(sources) or "<p>No kernel was launched.</p>",
        # Inside a script element, only "<" can end it or change how it is parsed.
        data=json.dumps(_data(summary), separators=(",", ":")).replace("<", "\\u003c"),
        script=resource("page.js"),
    )


def headline(summary: Summary) -> str:
    return "<pre>" + escape("\n".join(summary.headline())) + "</pre>"


def table(content: Table, links: bool = False) -> str:
    def row(cells: tuple[str, ...], tag: str, kernel: str = "") -> str:
        texts = list(map(escape, cells))
        if links and kernel:
            texts[0] = f'<a href="#source-{escape(kernel)}">{texts[0]}</a>'
        sides = ["left" if content.is_text(each) else "right" for each in content.headings]
        inner = (f'<{tag} style="text-align:{side}">{x}</{tag}>' for side, x in zip(sides, texts))
        return f"<tr>{''.join(inner)}</tr>"

    body = "\n".join(
        row(x, "td", kernel) for x, kernel in zip_longest(content.rows, content.kernels)
    )
    return f"<h2>{escape(content.title)}</h2><table>{row(content.headings, 'th')}\n{body}</table>"


def _data(summary: Summary) -> dict[str, object]:
    """Return the timeline for the page's script. Bars share labels, to keep a long run small."""
    labels: dict[tuple[str, str, str, int], int] = {}
    tracks = [
        {
            "owner": owner,
            "name": name,
            "bars": [
                (
                    x.start,
                    x.duration,
                    labels.setdefault((x.kind, x.name, x.line, x.nbytes), len(labels)),
                )
                for x in bars
            ],
        }
        for (owner, name), bars in timeline.tracks(summary).items()
    ]
    memory = [
        {"owner": timeline.owner_of(summary, device), "samples": samples}
        for device, samples in timeline.memory(summary).items()
    ]
    length = summary.recording.ended - summary.recording.began
    return {"length": length, "tracks": tracks, "labels": list(labels), "memory": memory}
