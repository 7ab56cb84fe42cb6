"""``clarion bench --streams``: a pipeline against its stages in turn, and the profiler's cost."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

import clarion as xp
from clarion._bench import transfers
from clarion._bench.transfers import Figure
from clarion._runtime.driver.device import Device

_CHUNKS, _STREAMS, _REPEATS = 16, 3, 7
_HEAT_SIDE, _HEAT_STEPS, _HEAT_STEPS_PER_READ = 2048, 500, 25
_HEAT_SECONDS = 3

# Its length is a number, so that it can be made to take as long as the transfers do.
_SOURCE = """
kernel void churn(global const uint *x, global uint *y, int rounds) {
    uint value = x[get_global_id(0)];
    for (int round = 0; round < rounds; ++round)
        value = value * 1664525 + (value >> 7);
    y[get_global_id(0)] = value;
}
"""


class Results(transfers.Results):
    """Each figure's value is in seconds, and its library is a way of running the work."""


def run(device: Device, nbytes: int, progress: Callable[[str], None]) -> Results:
    results = Results(repr(device), nbytes)
    progress("the pipeline")
    results.figures += _Pipeline(nbytes // _CHUNKS // 4).figures()
    progress("the profiler")
    results.figures += _profiler()
    return results


def _seconds(action: Callable[[], Any]) -> float:
    began = time.perf_counter()
    action()
    xp.synchronize()
    return time.perf_counter() - began


def _median(action: Callable[[], Any]) -> float:
    action()
    xp.synchronize()
    return statistics.median(_seconds(action) for _ in range(_REPEATS))


class _Pipeline:
    def __init__(self, length: int) -> None:
        self._inputs, self._outputs = (
            xp.memory.pinned_empty((_CHUNKS, length), np.uint32) for _ in "io"
        )
        self._inputs[...] = np.random.default_rng(0).integers(0, 1 << 32, self._inputs.shape)
        self._churn, self._rounds = xp.Program(_SOURCE).churn, 16

    def _computed(self, x: xp.Array) -> xp.Array:
        y: xp.Array = xp.empty_like(x)
        self._churn(x.size, None, x, y, self._rounds)
        return y

    def _in_turn(self) -> None:
        for source, result in zip(self._inputs, self._outputs):
            self._computed(xp.asarray(source)).get(out=result)

    def _overlapped(self, streams: list[AbstractContextManager[Any]]) -> None:
        for number, (source, result) in enumerate(zip(self._inputs, self._outputs)):
            with streams[number % len(streams)]:
                self._computed(xp.asarray(source, blocking=False)).get(out=result, blocking=False)

    def figures(self) -> list[Figure]:
        x = xp.asarray(self._inputs[0])
        moving = _median(lambda: [xp.asarray(a).get(out=b) for a, b in self._pairs()])
        for _ in range(4):
            kernels = _median(lambda: [self._computed(x).size for _ in range(_CHUNKS)])
            self._rounds = max(round(self._rounds * moving / kernels), 1)
        kernels = _median(lambda: [self._computed(x).size for _ in range(_CHUNKS)])
        streams: list[AbstractContextManager[Any]] = [xp.Stream() for _ in range(_STREAMS)]
        ways: dict[str, Callable[[], Any]] = {
            "each stage in turn": self._in_turn,
            "not blocking, one stream": lambda: self._overlapped([nullcontext()]),
            "not blocking, three streams": lambda: self._overlapped(streams),
        }
        found = [Figure("pipeline", way, *self._checked(action)) for way, action in ways.items()]
        stages = {"its transfers alone": moving, "its kernels alone": kernels}
        return found + [Figure("pipeline", way, seconds, True) for way, seconds in stages.items()]

    def _pairs(self) -> list[tuple[Any, Any]]:
        return list(zip(self._inputs, self._outputs))

    def _checked(self, action: Callable[[], Any]) -> tuple[float, bool]:
        self._outputs[...] = 0
        seconds, expected = _median(action), self._inputs[:, ::4099].copy()
        for _ in range(self._rounds):
            expected = expected * 1664525 + (expected >> 7)
        return seconds, np.array_equal(self._outputs[:, ::4099], expected)


def _profiler() -> list[Figure]:
    """The loop of the heat example. The two ways take turns, so that both see the same machine."""
    field, results = np.random.default_rng(0).random((_HEAT_SIDE,) * 2, np.float32), {}

    def solve(way: str, watching: Callable[[], AbstractContextManager[Any]]) -> None:
        with watching():
            u = xp.asarray(field)
            for done in range(1, _HEAT_STEPS + 1):
                u[1:-1, 1:-1] += 0.2 * (
                    u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
                )
                if done % _HEAT_STEPS_PER_READ == 0:
                    float(u[0, 0])
            results[way] = u.get()

    ways: dict[str, Any] = {"without a profile": nullcontext, "in a profile": xp.profile}
    times: dict[str, list[float]] = {way: [] for way in ways}
    while len(times["in a profile"]) < 3 or sum(times["in a profile"][1:]) < _HEAT_SECONDS:
        for way, watching in ways.items():
            times[way].append(_seconds(lambda: solve(way, watching)))  # noqa: B023
    is_right = np.array_equal(results["in a profile"], results["without a profile"])
    return [Figure("heat", way, statistics.median(times[way][1:]), is_right) for way in ways]
