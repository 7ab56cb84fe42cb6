"""Random calls of every function that is on the device give what NumPy's give.

The run is the same every time. These variables change it:

    DIFFERENTIAL_SEED=7          other draws
    DIFFERENTIAL_DRAWS=40        so many of each function
    DIFFERENTIAL_ONLY=sum,fft.*  these functions, or those of these modules of recipes
    DIFFERENTIAL_SECONDS=240     skip what has not begun by then

A long run on a GPU:

    DIFFERENTIAL_DRAWS=400 DIFFERENTIAL_SECONDS=240 \\
        pytest tests/_numpy/test_differential.py -q -n 16 --maxschedchunk 1
"""

import os
import re
import time
from fnmatch import fnmatchcase

import numpy as np
import pytest
from differential import Call, Draw, Given
from differential.calls import PREAMBLE, Script
from differential.recipes import ufuncs
from differential.registry import all_recipes
from differential.runner import Trial, fault_of, faults_in
from support import COMPLEXES, REALS, ROOT, quiet

import clarion as xp

SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
DRAWS = int(os.environ.get("DIFFERENTIAL_DRAWS", "1"))
ONLY = os.environ.get("DIFFERENTIAL_ONLY", "*").split(",")
DEADLINE = time.monotonic() + float(os.environ.get("DIFFERENTIAL_SECONDS", "inf"))
# The calls of one test are compiled together. A long run goes round all functions many times.
DRAWS_PER_ROUND, CALLS_PER_TEST = min(DRAWS, 8), 24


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
@pytest.mark.differential
def test_drawn_calls_agree_with_numpy(names, draws, round_number):
    if time.monotonic() > DEADLINE:
        pytest.skip("DIFFERENTIAL_SECONDS have passed")
    if not xp.get_device().capabilities.fp64:
        pytest.skip("NumPy's dtypes need float64")
    if faults := faults_in(names, SEED, draws, round_number):
        pytest.fail("\n\n".join([PREAMBLE, *faults]), pytrace=False)


@pytest.mark.long
@pytest.mark.parametrize("dtype", [*REALS, *COMPLEXES, "int8", "int64", "uint64"])
def test_every_ufunc_on_thousands_of_awkward_values(dtype):
    draw = Draw(SEED)
    arrays = [
        np.concatenate([draw.array(dtype, (500,), "awkward") for _ in range(30)]) for _ in "xy"
    ]
    trials = {}
    with quiet():
        for ufunc in dict.fromkeys(getattr(np, name) for name in ufuncs.NAMES.split()):
            operands = [Given(each, "dense") for each in arrays[: ufunc.nin]]
            call = ufuncs.allowing_for_rounding(Call(*operands), ufunc, operands, {})
            trials[ufunc.__name__] = Trial(Script(call, draw, (ufunc.__name__, SEED, 0)))
        accepted = {name: trial for name, trial in trials.items() if not trial.refusal}
        for trial in accepted.values():
            trial.record()
        faults = [f"{name}: {fault}" for name, x in accepted.items() if (fault := fault_of(x))]
    assert accepted
    assert not faults, "\n".join(faults)


def test_every_function_on_the_device_has_a_recipe():
    page = (ROOT / "docs/names.md").read_text()
    lists = re.findall(r"## clarion\.?(\w*)\s+\*\*On the device:\*\*([^*#]*)", page)
    names = {
        f"{module}.{name}".lstrip(".")
        for module, text in lists
        for name in re.findall(r"`(\w+)`", text)
        # Its numbers are not NumPy's.
        if module != "random"
    }
    assert {"sum", "linalg.solve", "fft.rfft"} <= names
    assert sorted(names - all_recipes().keys()) == []
