"""Timing: wall time per call, over many calls in a row and one wait, after a checked first call."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from clarion._cli.bench import workloads
from clarion._cli.bench.contenders import Contender, contenders
from clarion._driver.device import Device
from clarion._profiler.peaks import bandwidth

_BATCHES = 5
# A slow contender gets fewer calls in a row, so that the whole run takes about a minute.
_BATCH_SECONDS = 0.5
_WARM_UP_SECONDS = 0.1
_TINY_SHAPE = (16,)
_TINY_CALLS_FACTOR = 20
# In float32 NumPy adds a column in sequence, and that is the least accurate result here.
_TOLERANCE = 1e-4


@dataclass
class Timing:
    seconds: float
    """Per call: the median of the batches."""
    calls: int
    is_right: bool


@dataclass
class Row:
    name: str
    floor_seconds: float
    operations: int
    timings: dict[str, Timing] = field(default_factory=dict)


@dataclass
class Results:
    device: str
    size: int
    bytes_per_second: float
    versions: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def are_right(self) -> bool:
        return all(timing.is_right for row in self.rows for timing in row.timings.values())


def run(device: Device, size: int, calls: int, progress: Callable[[str], None]) -> Results:
    generator = np.random.default_rng(0)
    large = [generator.random((size, size), np.float32) for _ in "ab"]
    tiny = [generator.random(_TINY_SHAPE, np.float32) for _ in "ab"]
    progress("measuring the memory's bandwidth")
    results = Results(repr(device), size, bandwidth(device, large[0].nbytes))
    field_of_peers = list(contenders(device, results.notes.append))
    results.versions = {each.name: each.version for each in field_of_peers}
    cases = [(workload, large, calls) for workload in workloads.LARGE]
    cases += [(workload, tiny, calls * _TINY_CALLS_FACTOR) for workload in workloads.TINY]
    for workload, inputs, most_calls in cases:
        floor = workload.arrays_moved * inputs[0].nbytes / results.bytes_per_second
        row = Row(workload.name, floor, workload.operations)
        expected = workload.function(np, *(each.astype(np.float64) for each in inputs))
        for contender in field_of_peers:
            progress(f"{workload.name}: {contender.name}")
            row.timings[contender.name] = _time(contender, workload, inputs, expected, most_calls)
        results.rows.append(row)
    return results


def _time(
    contender: Contender, workload: workloads.Workload, inputs: list[Any], expected: Any, calls: int
) -> Timing:
    start = partial(contender.prepare(workload.function), *map(contender.upload, inputs))
    first = contender.download(start())
    is_right = (
        first.shape == expected.shape
        and first.dtype == np.float32
        and np.allclose(first, expected, rtol=_TOLERANCE, atol=0)
    )
    return Timing(*_per_call(start, contender.wait, calls), is_right)


def _per_call(start: Callable[[], Any], wait: Callable[[Any], Any], most: int) -> tuple[float, int]:
    def batch(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            result = start()
        wait(result)
        return (time.perf_counter() - began) / calls

    batch(2)
    calls = min(max(int(_BATCH_SECONDS / batch(1)), 1), most)
    # A device that has been idle takes a while to reach its full clock speed.
    warm_until = time.perf_counter() + _WARM_UP_SECONDS
    while time.perf_counter() < warm_until:
        batch(calls)
    return statistics.median(batch(calls) for _ in range(_BATCHES)), calls
