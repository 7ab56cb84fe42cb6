"""What was measured. ``--json`` saves these fields."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

OWN = "Clarion"


@dataclass
class Timing:
    seconds: float
    """Per call, warm: the median of the batches."""
    calls: int
    """In each batch."""
    cold_seconds: float
    """The first call, with whatever the library's cache on disk holds."""
    peak_bytes: int | None = None
    """Of one call, beyond its inputs."""
    floor_share: float | None = None
    is_right: bool | None = None
    """None if there was no other result to check it against."""


@dataclass
class Row:
    section: str
    name: str
    group: str
    shapes: list[tuple[int, ...]]
    floor_seconds: float | None
    operations: int
    checked_against: str | None = None
    launches: int | None = None
    """The kernels that Clarion launches in a call."""
    timings: dict[str, Timing] = field(default_factory=dict)

    def speed_over(self, peer: str) -> float | None:
        """The peer's time over Clarion's, if both ran and neither was wrong."""
        ours, theirs = self.timings.get(OWN), self.timings.get(peer)
        if ours is None or theirs is None or False in (ours.is_right, theirs.is_right):
            return None
        return theirs.seconds / ours.seconds


@dataclass
class Mean:
    """The geometric mean of a peer's time over Clarion's."""

    section: str
    group: str
    peer: str
    ratio: float
    cases: int


@dataclass
class Planning:
    name: str
    operations: list[int]
    seconds: list[float]


@dataclass
class Results:
    device: str
    sizes: dict[str, int] = field(default_factory=dict)
    section_seconds: dict[str, float] = field(default_factory=dict)
    bytes_per_second: float | None = None
    versions: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    means: list[Mean] = field(default_factory=list)
    startup: dict[str, float] = field(default_factory=dict)
    """Seconds for each phase."""
    planning: list[Planning] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Clarion's own errors and wrong results. A peer's are notes."""

    def are_right(self) -> bool:
        return not self.failures

    def complain(self, name: str, text: str) -> None:
        (self.failures if name == OWN else self.notes).append(f"{name} {text}")

    def rows_of(self, section: str) -> list[Row]:
        return [row for row in self.rows if row.section == section]

    def peers_in(self, rows: list[Row]) -> list[str]:
        return [x for x in self.versions if x != OWN and any(x in row.timings for row in rows)]

    def add_means(self, section: str) -> None:
        rows = self.rows_of(section)
        groups = {row.group: [x for x in rows if x.group == row.group] for row in rows if row.group}
        for group, members in (groups | {"all": rows} if len(groups) > 1 else groups).items():
            for peer in self.peers_in(members):
                if ratios := _known(row.speed_over(peer) for row in members):
                    mean = statistics.geometric_mean(ratios)
                    self.means.append(Mean(section, group, peer, mean, len(ratios)))


def _known(ratios: Iterable[float | None]) -> list[float]:
    return [ratio for ratio in ratios if ratio is not None]
