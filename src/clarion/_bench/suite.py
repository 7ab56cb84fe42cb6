"""The sections of ``clarion bench``: choosing among them, and running them in turn."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clarion._bench import (
    numerics,
    peers,
    programs,
    routines,
    scaling,
    scientific,
    startup,
    workloads,
)
from clarion._bench.cases import Case
from clarion._bench.contenders import Clarion
from clarion._bench.measure import Bench
from clarion._bench.results import OWN, Results
from clarion._core.errors import ClarionError
from clarion._profiler.peaks import bandwidth
from clarion._runtime.driver.device import Device

_GPU_SIZE = 8192
# Each section's cases for a size, and its size on a CPU.
_SECTIONS = {
    "kernels": (workloads.kernels, 4096),
    "routines": (routines.routines, 2048),
    "numerics": (numerics.numerics, 2048),
    "scipy": (scientific.cases, 2048),
    "programs": (programs.programs, 2048),
    "tiny": (workloads.tiny, 0),
    "startup": (lambda size: iter(()), 0),
    "scaling": (scaling.cases, 2048),
}
# These are about Clarion alone, and are chosen only as a whole.
_WHOLE = ("startup", "scaling")
SECTIONS = tuple(_SECTIONS)


class Section(NamedTuple):
    name: str
    size: int
    cases: list[Case]


def choose(device: Device, size: int | None, only: Sequence[str]) -> list[Section]:
    """Each text is a section's name, or part of the names of cases. None chooses everything."""
    texts = [text.lower() for text in only]
    sections, unused = [], dict.fromkeys(text for text in texts if text not in _SECTIONS)
    parts = list(unused)
    for name, (make, cpu_size) in _SECTIONS.items():
        side = size or (cpu_size if device.kind == "cpu" else _GPU_SIZE)
        cases = [x for x in make(side) if device.capabilities.fp64 or x.dtype != "float64"]
        if not texts or name in texts:
            sections.append(Section(name, side, cases))
        elif name not in _WHOLE and (chosen := [x for x in cases if _matches(x, parts)]):
            sections.append(Section(name, side, chosen))
        if name not in _WHOLE:
            unused = {text: None for text in unused if not any(_matches(x, [text]) for x in cases)}
    if unused:
        raise ClarionError(
            f"--only {next(iter(unused))!r} is not part of any case's name, "
            f"nor one of: {', '.join(SECTIONS)}"
        )
    return sections


def _matches(case: Case, parts: list[str]) -> bool:
    return any(part in case.name.lower() for part in parts)


class Run:
    """``results`` grows case by case, and ``save`` is called each time."""

    def __init__(
        self,
        device: Device,
        peer_names: Sequence[str] | None,
        calls: int,
        progress: Callable[[str], None],
        save: Callable[[Results], None],
    ) -> None:
        self._device, self._progress, self._save = device, progress, save
        self.results = results = Results(repr(device))
        # A path that cannot be written is found before any time is spent.
        save(results)
        progress("importing the peers")
        self._contenders = [Clarion(device), *peers.find(device, peer_names, results.notes.append)]
        results.versions = {each.name: each.version for each in self._contenders}
        self._bench = Bench(results, calls, progress)

    def measure(self, section: Section) -> None:
        results, name, began = self.results, section.name, time.perf_counter()
        if name not in ("tiny", "startup"):
            results.sizes[name] = section.size
        if results.bytes_per_second is None and any(case.bytes_moved for case in section.cases):
            self._progress("measuring the memory's bandwidth")
            results.bytes_per_second = bandwidth(self._device, 4 * section.size**2)
        # One peer is enough to check the results.
        contenders = self._contenders[:2] if name in _WHOLE else self._contenders
        try:
            for case in section.cases:
                self._bench.measure(name, case, contenders)
                self._save(results)
            self._progress(name)
            if name == "startup":
                results.startup = startup.run(self._device)
            elif name == "scaling":
                results.planning += scaling.planning()
        except ClarionError as error:
            results.failures.append(f"{OWN} failed in {name}: {error}")
        finally:
            results.section_seconds[name] = time.perf_counter() - began
            if name not in _WHOLE:
                results.add_means(name)
            self._save(results)
