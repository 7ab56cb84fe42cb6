"""Growth: the same work on ten times the data, and planning ten times the operations."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import clarion as xp
from clarion._bench import routines, simulations, workloads
from clarion._bench.cases import Case, Function, several
from clarion._bench.results import Planning

FACTOR = 10

# Ten times as many must fit on one tape, or some would be compiled and run.
_STEPS = 4
_REPEATS = 5


def cases(size: int) -> Iterator[Case]:
    for group, rows in (("once", max(size // 4, 3)), ("ten times", FACTOR * max(size // 4, 3))):
        pair = several(2, (rows, size))
        yield Case("chain", workloads.chain, pair, group=group)
        yield Case("softmax", workloads.softmax, pair, group=group)
        yield Case("heat 2-D", simulations.heat, pair[:1], (4,), group=group)
        yield Case("sort", routines.sort, several(1, (rows * size,)), group=group, tolerance=0)


# Not the other sections' functions: a tape is cut wherever an earlier one was.
def _expression(a: Any, steps: int) -> Any:
    for _ in range(steps):
        a = xp.sqrt(a * a + 1) * xp.exp(-a) + a / 2
    return a


def _time_loop(a: Any, steps: int) -> Any:
    u = a + 1
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u[0] = u[1]
        u[:, 0] = u[:, 1]
    return u


def _planned(record: Function, steps: int, side: int) -> tuple[int, float]:
    a = xp.ones((side, side), xp.float32)
    xp.synchronize()
    result = record(a, steps)
    began = time.perf_counter()
    text = xp.explain(result)
    return int(text.split()[0]), time.perf_counter() - began


def planning() -> Iterator[Planning]:
    for name, record in (("one expression", _expression), ("a time loop", _time_loop)):
        found = Planning(name, [], [])
        for steps in (_STEPS, FACTOR * _STEPS):
            runs = [_planned(record, steps, 64 + 8 * number) for number in range(_REPEATS)]
            found.operations.append(runs[0][0])
            found.seconds.append(statistics.median(seconds for _, seconds in runs))
        yield found
