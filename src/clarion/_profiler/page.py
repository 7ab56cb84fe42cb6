"""A summary as one HTML page that needs nothing else. All text from a program is escaped."""

import json
from html import escape
from importlib import resources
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
    ranked = sorted(summary.kernels, key=lambda name: -summary.kernels[name].nanoseconds)
    sources = [
        f'<details id="source-{escape(name)}"><summary>{escape(name)}</summary>'
        f"<pre>{escape(summary.sources[name])}</pre></details>"
        for name in ranked
    ]
    return Template(resource("page.html")).substitute(
        title=escape(title),
        headline=headline(summary),
        tables="\n".join(table(each, links=each.headings[0] == "kernel") for each in tables),
        sources="\n".join(sources) or "<p>No kernel was launched.</p>",
        # Inside a script element, only "<" can end it or change how it is parsed.
        data=json.dumps(_data(summary), separators=(",", ":")).replace("<", "\\u003c"),
        script=resource("page.js"),
    )


def headline(summary: Summary) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in summary.headline())


def table(content: Table, links: bool = False) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        texts = list(map(escape, cells))
        if links and tag == "td":
            texts[0] = f'<a href="#source-{texts[0]}">{texts[0]}</a>'
        sides = ["left" if n in content.text_columns else "right" for n in range(len(cells))]
        inner = (f'<{tag} style="text-align:{side}">{x}</{tag}>' for side, x in zip(sides, texts))
        return f"<tr>{''.join(inner)}</tr>"

    body = "\n".join(row(cells, "td") for cells in content.rows)
    return f"<h2>{escape(content.title)}</h2><table>{row(content.headings, 'th')}\n{body}</table>"


def _data(summary: Summary) -> dict[str, object]:
    """A bar is its start, its duration and its label's number, which keeps a long run small."""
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
