"""Random calls of every function that is on the device give what NumPy's give.

The run is the same every time. These variables change it:

    DIFFERENTIAL_SEED=7          other draws
    DIFFERENTIAL_DRAWS=40        so many of each function
    DIFFERENTIAL_ONLY=sum,fft.*  these functions, or those of these modules of recipes
    DIFFERENTIAL_SECONDS=240     skip what has not begun by then

A long run on a GPU:

    DIFFERENTIAL_DRAWS=400 DIFFERENTIAL_SECONDS=240 \\
        pytest tests/test_differential.py -q -n 16 --maxschedchunk 1
"""

import os
import time
from fnmatch import fnmatchcase

import pytest
from differential.calls import PREAMBLE
from differential.registry import all_recipes
from differential.runner import faults_in

import clarion as xp

SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
DRAWS = int(os.environ.get("DIFFERENTIAL_DRAWS", "2"))
ONLY = os.environ.get("DIFFERENTIAL_ONLY", "*").split(",")
DEADLINE = time.monotonic() + float(os.environ.get("DIFFERENTIAL_SECONDS", "inf"))
# The calls of one test are compiled together. A long run goes round all functions many times.
DRAWS_PER_ROUND, CALLS_PER_TEST = min(DRAWS, 8), 40


def batches():
    by_topic = {}
    for name, (function, weight) in all_recipes().items():
        topic = function.__module__.rpartition(".")[2]
        if any(fnmatchcase(name, pattern) or topic == pattern for pattern in ONLY):
            groups = by_topic.setdefault(topic, [{}])
            if sum(groups[-1].values()) * DRAWS_PER_ROUND >= CALLS_PER_TEST:
                groups.append({})
            groups[-1][name] = weight
    for number, done in enumerate(range(0, DRAWS, DRAWS_PER_ROUND)):
        for topic, groups in by_topic.items():
            for names in map(list, groups):
                draws = min(DRAWS_PER_ROUND, DRAWS - done)
                yield pytest.param(names, draws, number, id=f"{topic}-{names[0]}-{number}")


@pytest.mark.parametrize(("names", "draws", "round_number"), list(batches()))
def test_drawn_calls_agree_with_numpy(names, draws, round_number):
    if time.monotonic() > DEADLINE:
        pytest.skip("DIFFERENTIAL_SECONDS have passed")
    if not xp.get_device().capabilities.fp64:
        pytest.skip("NumPy's dtypes need float64")
    if faults := faults_in(names, SEED, draws, round_number):
        pytest.fail("\n\n".join([PREAMBLE, *faults]), pytrace=False)
