"""Wall time per call, over many calls in a row and one wait."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from clarion._core.counters import counters

# A contender gets all the calls in a row if they fit in the first of these, else a short batch.
_FULL_BATCH_SECONDS, _SHORT_BATCH_SECONDS = 0.06, 0.02
# A device that has been idle takes a while to reach its full clock speed.
_WARM_UP_SECONDS = 0.015
_LEAST_BATCHES, _MOST_BATCHES, _ENOUGH_SECONDS = 3, 7, 0.06
_SLOW_CALL_SECONDS = 0.5
_MOST_COMPILING_CALLS = 8


def per_call(start: Callable[[], Any], wait: Callable[[Any], Any], most: int) -> tuple[float, int]:
    """The median of some batches, and the number of calls in each."""

    def batch(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            # Or each call would find the last one's memory still taken.
            result = None
            result = start()
        wait(result)
        return (time.perf_counter() - began) / calls

    for _ in range(_MOST_COMPILING_CALLS):
        built, seconds = counters().programs_built, batch(1)
        if counters().programs_built == built:
            break
    if seconds > _SLOW_CALL_SECONDS:
        return seconds, 1
    if seconds < _WARM_UP_SECONDS:
        seconds = batch(min(int(_WARM_UP_SECONDS / seconds) + 1, most))
    fits = seconds * most <= _FULL_BATCH_SECONDS
    calls = most if fits else max(int(_SHORT_BATCH_SECONDS / seconds), 1)
    times = [batch(calls) for _ in range(_LEAST_BATCHES)]
    while len(times) < _MOST_BATCHES and sum(times) * calls < _ENOUGH_SECONDS:
        times.append(batch(calls))
    return statistics.median(times), calls
