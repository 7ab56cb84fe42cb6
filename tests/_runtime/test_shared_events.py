"""Brief launches on a GPU share their events, and every use of their results stays in order."""

import numpy as np
import pytest
from support import failing, held_back, same, twin

import clarion as xp
from clarion._native import core
from clarion._runtime.driver import calls
from clarion._runtime.runtime import runtime_of

LAUNCHES = 40
START = np.arange(2000, dtype="float32")


@pytest.fixture(autouse=True)
def sharing():
    with twin(schedule="gpu", eager=0):
        yield


def count_up(a, steps=LAUNCHES):
    for _ in range(steps):
        a = a + 1
        xp.compute(a)
    return a


def test_brief_launches_need_few_events_and_one_marker():
    a = count_up(xp.asarray(START), 3)
    xp.synchronize()
    made = []
    with calls.intercept(made.append):
        a = count_up(a)
        in_flight = runtime_of().current.tape.queue._in_flight
        events = {id(each) for each in in_flight if type(each) is core.Event}
        xp.synchronize()
    assert made.count("clEnqueueNDRangeKernel") == LAUNCHES
    assert (len(events), made.count("clEnqueueMarker")) == (3, 1)
    same(a, START + LAUNCHES + 3)


@pytest.mark.parametrize("steps", [1, 15, 16, 17, 300])
def test_another_stream_reads_and_overwrites_after_them(steps):
    first, second, a = xp.Stream(), xp.Stream(), xp.asarray(START)
    with held_back(first):
        b = count_up(a, min(steps, 100))
        with second:
            c = b + 1
            a[...] = 0
            xp.compute()
    with first:
        b = count_up(b, steps - min(steps, 100))
    same(c, START + min(steps, 100) + 1)
    same(b, START + steps)


@pytest.mark.parametrize("waits_by", ["array", "event"])
def test_their_results_do_not_wait_for_what_holds_up_later_work(waits_by):
    held, a = xp.Stream(), xp.asarray(START)
    own = xp.Stream()
    with held_back(held):
        late = count_up(a, 1)
        with own:
            early = count_up(a, 2)
            if waits_by == "event":
                own.wait_for(held.record())
            later = count_up(late, 1)
            same(early, START + 2)
    same(later, START + 2)


def test_a_marker_that_fails_loses_nothing():
    a = count_up(xp.asarray(START), 3)
    with failing("clEnqueueMarker", -36), pytest.raises(xp.DriverError, match="clEnqueueMarker"):
        a.get()
    same(count_up(a, 2), START + 5)
    same(a, START + 3)
