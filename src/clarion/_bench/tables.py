"""Each section's figures as tables of at most 130 columns."""

from collections.abc import Iterator
from statistics import geometric_mean

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from clarion._bench.results import OWN, Results, Row, Timing

WIDTH = 130


def heading(results: Results) -> Iterator[RenderableType]:
    yield Text(results.device, style="bold")
    yield Text(", ".join(f"{name} {version}" for name, version in results.versions.items()))
    yield "In brackets: that time over Clarion's. A peak is of one call, beyond its inputs."


def section(results: Results, name: str) -> Iterator[RenderableType]:
    rows = results.rows_of(name)
    size = f", at size {results.sizes[name]}" if name in results.sizes else ""
    yield Text(f"\n{name}{size}, in {results.section_seconds.get(name, 0):.0f} s", style="bold")
    if name == "startup":
        yield _startup(results)
    elif name == "scaling":
        yield from (_growth(rows), _planning(results))
    elif rows:
        yield from (_warm(results, name, rows), _cold(results, rows))
    if results.bytes_per_second and any(row.floor_seconds for row in rows):
        yield (
            "The floor is the bytes that must move, at the "
            f"{results.bytes_per_second / 1e9:,.0f} GB/s that a plain kernel reached."
        )
    references = [row.checked_against for row in rows]
    for reference in dict.fromkeys(references):
        how = f"checked against {reference}" if reference else "NOT CHECKED, for want of a peer"
        yield f"{references.count(reference)} of {len(rows)} {how}."


def _warm(results: Results, name: str, rows: list[Row]) -> Table:
    peers, has_floor = results.peers_in(rows), any(row.floor_seconds for row in rows)
    floors = ["floor", "share"] * has_floor
    unit = "us per operation" if rows[0].operations else "warm, ms per call"
    table = new_table(unit, *floors, OWN, *peers)
    for row in rows:
        scale, own = 1e6 / row.operations if row.operations else 1e3, row.timings.get(OWN)
        floor = three_digits(row.floor_seconds * scale) if row.floor_seconds else ""
        share = f"{own.floor_share:.0%}" if own and own.floor_share else ""
        cells = [_time(row.timings.get(each), own, scale) for each in (OWN, *peers)]
        table.add_row(row.name, *[floor, share] * has_floor, *cells)
    table.add_section()
    means = {(x.group, x.peer): x for x in results.means if x.section == name}
    for group in dict.fromkeys(group for group, _ in means):
        ratios = [means.get((group, peer)) for peer in peers]
        texts = [f"({three_digits(x.ratio)}) of {x.cases}" if x else "" for x in ratios]
        table.add_row(f"geometric mean, {group}", *[""] * (len(floors) + 1), *texts)
    return table


def _time(timing: Timing | None, own: Timing | None, scale: float) -> Text:
    if timing is None:
        return Text("")
    if timing.is_right is False:
        return Text(f"{three_digits(timing.seconds * scale)} WRONG", style="bold red")
    return Text(figures(timing.seconds, (own or timing).seconds, scale))


def _cold(results: Results, rows: list[Row]) -> Table:
    names = [OWN, *results.peers_in(rows)]
    table = new_table("cold ms / peak MiB", "launches", *names)
    for row in rows:
        cells = [
            f"{x.cold_seconds * 1e3:.0f} / {_mebibytes(x.peak_bytes)}" if x else ""
            for x in map(row.timings.get, names)
        ]
        table.add_row(row.name, "" if row.launches is None else str(row.launches), *cells)
    table.add_section()
    means = []
    for peer in names[1:]:
        both = [row.timings for row in rows if row.speed_over(peer)]
        ratios = [each[peer].cold_seconds / each[OWN].cold_seconds for each in both]
        means.append(f"({three_digits(geometric_mean(ratios))}) of {len(ratios)}" if ratios else "")
    table.add_row("geometric mean, cold", "", "", *means)
    return table


def _mebibytes(nbytes: int | None) -> str:
    return "-" if nbytes is None else three_digits(round(nbytes / 2**20, 3))


def _startup(results: Results) -> Table:
    table = new_table("a new process, warm cache", "ms")
    for phase, seconds in results.startup.items():
        table.add_row(phase, three_digits(seconds * 1e3))
    return table


def _growth(rows: list[Row]) -> Table:
    table = new_table(OWN, "ms", "at ten times", "ratio", "peak MiB", "at ten times", "ratio")
    for name in dict.fromkeys(row.name for row in rows):
        pair = [row.timings[OWN] for row in rows if row.name == name and OWN in row.timings]
        if len(pair) == 2:
            times = _grown([each.seconds * 1e3 for each in pair])
            table.add_row(name, *times, *_grown([(x.peak_bytes or 0) / 2**20 for x in pair]))
    return table


def _planning(results: Results) -> Table:
    table = new_table(
        "planning", "operations", "at ten times", "ratio", "ms", "at ten times", "ratio"
    )
    for each in results.planning:
        times = _grown([seconds * 1e3 for seconds in each.seconds])
        table.add_row(each.name, *_grown([*each.operations]), *times)
    return table


def _grown(pair: list[float]) -> list[str]:
    return [*map(three_digits, pair), three_digits(pair[1] / pair[0]) if pair[0] else ""]


def new_table(unit: str, *headings: str) -> Table:
    table = Table(unit, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for each in headings:
        table.add_column(each, justify="right")
    return table


def figures(seconds: float, own: float, scale: float) -> str:
    ratio = "" if seconds == own else f" ({three_digits(seconds / own)})"
    return three_digits(seconds * scale) + ratio


def three_digits(number: float) -> str:
    return f"{number:.3g}" if number < 100 else f"{number:.0f}"
