"""Wall time per call, over many calls in a row and one wait."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from clarion._core.counters import counters
from clarion._runtime import bundling

# A contender gets all the calls in a row if they fit in the first of these, else a short batch.
_FULL_BATCH_SECONDS, _SHORT_BATCH_SECONDS = 0.06, 0.02
# A device that has been idle takes a while to reach its full clock speed.
_WARM_UP_SECONDS = 0.015
_LEAST_BATCHES, _MOST_BATCHES, _ENOUGH_SECONDS = 3, 7, 0.06
_SLOW_CALL_SECONDS = 0.5
_MOST_WARMING_BATCHES, _QUIET_BATCHES, _QUIET_SECONDS = 100, 20, 0.2


class Measured(NamedTuple):
    seconds: float
    """Per call: the median of the batches."""
    calls: int
    """In each batch."""
    last_result: Any


def per_call(
    start: Callable[[], Any], wait: Callable[[Any], Any], most: int, has_built: bool
) -> Measured:
    """``has_built`` is whether the calls before these compiled anything."""
    result = None

    def batch(calls: int) -> float:
        nonlocal result
        began = time.perf_counter()
        for _ in range(calls):
            # Or each call would find the last one's memory still taken.
            result = None
            result = start()
        wait(result)
        return (time.perf_counter() - began) / calls

    # It is warm once nothing has been compiled for a while: a hot loop gets kernels of its own.
    quiet: list[float] = []
    for _ in range(_MOST_WARMING_BATCHES):
        built, calls = counters().programs_built, min(len(quiet) ** 2 + 1, most)
        seconds = batch(calls)
        bundling.wait()
        # PoCL compiles a kernel again at its first launch, which may be in the next call.
        had_built, has_built = has_built, counters().programs_built != built
        quiet = [] if had_built or has_built else [*quiet, seconds * calls]
        if len(quiet) >= _QUIET_BATCHES or sum(quiet) > _QUIET_SECONDS:
            break
    if seconds > _SLOW_CALL_SECONDS:
        return Measured(seconds, 1, result)
    if seconds < _WARM_UP_SECONDS:
        seconds = batch(min(int(_WARM_UP_SECONDS / seconds) + 1, most))
    fits = seconds * most <= _FULL_BATCH_SECONDS
    calls = most if fits else max(int(_SHORT_BATCH_SECONDS / seconds), 1)
    times = [seconds] if seconds > _SHORT_BATCH_SECONDS else []
    while len(times) < (_MOST_BATCHES if sum(times) * calls < _ENOUGH_SECONDS else _LEAST_BATCHES):
        times.append(batch(calls))
    return Measured(statistics.median(times), calls, result)
