"""Errors that only the device can find: what depends on one raises it, and nothing else does."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from support import Counted, finish, same, start_python

import clarion as xp

HOST = np.arange(1, 5, dtype="float32")


@pytest.fixture
def a(schedule):
    return xp.asarray(HOST)


@pytest.fixture
def bad(schedule):
    return xp.asarray([0, 1, 2, 9])


def out_of_bounds():
    return pytest.raises(IndexError, match="out of bounds")


def test_every_read_raises_and_other_arrays_are_unharmed(a, bad):
    first, good, second = a[bad].sum(), a[bad % 4].sum(), a[bad + 1].sum()
    same(good, np.float32(8))
    for _ in range(2):
        for each in (first, second):
            with out_of_bounds() as raised:
                float(each)
            assert "test_device_errors.py" in "".join(raised.value.__notes__)
        same(a * 2, HOST * 2)
    xp.synchronize()


RESULTS = {
    "view": lambda x: x[::-1][1:],
    "element": lambda x: x[0],
    "chain": lambda x: xp.sqrt(x * 2 + 1).max(),
    "chain over several tapes": lambda x: sum([x] * 600),
    "as an index": lambda x: xp.arange(9)[x.astype("int64")],
    "gathered again": lambda x: x[[0, 1]],
    "join": lambda x: xp.concatenate([xp.ones(2, "float32"), x, x]),
    "scan": xp.cumsum,
    "sort": xp.sort,
    "fft": xp.fft.fft,
    "product": lambda x: xp.tile(x, (16, 4)) @ xp.ones((16, 16), "float32"),
    "updated in place": lambda x: x.__iadd__(1),
}


@pytest.mark.parametrize("name", RESULTS)
def test_the_error_follows_the_values(a, bad, name):
    result = RESULTS[name](a[bad])
    same(a + 1, HOST + 1)
    for _ in range(2):
        with out_of_bounds():
            result.get()
    with out_of_bounds():
        (result + 1).get()


def test_the_error_outlasts_many_later_checks_and_passes_between_streams(a, bad):
    spoilt = a[bad]
    good = [a[bad % 4] for _ in range(150)]
    with xp.Stream():
        spoilt = spoilt * 2
    same(good[-1], HOST[[0, 1, 2, 1]])
    with out_of_bounds():
        spoilt.get()


def test_a_singular_matrix_is_not_blamed_for_a_bad_index(a, bad):
    with out_of_bounds():
        xp.linalg.inv(a[bad.reshape(2, 2) * 9] * 0).get()


def enter(context):
    with context:
        pass


WAYS_OUT = {
    "map": lambda x: enter(x.map("r")),
    "map to write": lambda x: enter(x.map("rw")),
    "dlpack": lambda x: x.__dlpack__(),
    "dlpack to the host": lambda x: np.from_dlpack(x, device="cpu"),
    "pyopencl": lambda x: x.to_pyopencl(cl.CommandQueue(x.device.context)),
    "pickle": pickle.dumps,
    "print": repr,
    "without blocking": lambda x: x.get(blocking=False),
    "mask": lambda x: len(x[x > 0]),
    "masked sum": lambda x: float(x[x > 0].sum()),
    "fallback": lambda x: np.apply_along_axis(np.sum, 0, x),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_no_value_leaves_the_device(a, bad, way, monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    spoilt = a[bad] * 2
    for _ in range(2):
        with out_of_bounds():
            WAYS_OUT[way](spoilt)


COPY = "kernel void copy(global float *to, global const float *from) { *to = *from; }"
UPDATES = {
    "operator": lambda x, values: x.__iadd__(values),
    "slice": lambda x, values: x.__setitem__(slice(1, None), values[1:] * 2),
    "out": lambda x, values: xp.multiply(values, 2, out=x),
    "reduction's out": lambda x, values: xp.sum(values[None], 0, out=x),
    "scan's out": lambda x, values: xp.cumsum(values, out=x),
    "values at indices": lambda x, values: x.__setitem__([3, 2, 1, 0], values),
    "indices": lambda x, values: x.__setitem__(values.astype("int64") - 1, 7),
    "values at a mask": lambda x, values: x.__setitem__(x != 0, values),
    "mask": lambda x, values: x.__setitem__(values > 0, 7),
    "at": lambda x, values: np.add.at(x, [0, 0, 1, 1], values),
    "kernel": lambda x, values: xp.Program(COPY).copy(1, None, x, values),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_that_depends_on_the_error_is_not_made(a, bad, name):
    own = -HOST
    for target in (xp.asarray(-HOST), -a, xp.asarray(own, copy=False)):
        with out_of_bounds():
            UPDATES[name](target, a[bad])
            xp.synchronize()
        same(target, -HOST)
    assert own.tolist() == (-HOST).tolist()


def test_a_finished_join_is_an_existing_array(a, bad):
    spoilt, joined = a[bad], xp.concatenate([a[:2], a[2:]])
    with out_of_bounds():
        joined += spoilt
        xp.synchronize()
    same(joined, HOST)


def test_a_negative_power_in_place_is_not_made(schedule):
    x = xp.asarray([2, 3])
    with pytest.raises(ValueError, match="negative integer powers"):
        x **= xp.asarray([2, -1])
        xp.synchronize()
    same(x, [2, 3])


def test_an_assignment_at_a_bad_index_raises_once_and_changes_nothing(a, bad):
    a[bad] = 0
    doubled = a * 2
    same(bad, [0, 1, 2, 9])
    with out_of_bounds():
        doubled.get()
    same(a, HOST)
    xp.synchronize()
    own = HOST.copy()
    with out_of_bounds():
        xp.asarray(own, copy=False)[bad] = 0
    assert own.tolist() == HOST.tolist()


def test_good_indices_cost_no_read_until_a_value_is_wanted(a, bad):
    good, before = bad % 4, xp.counters()
    a[good] = 5
    result = xp.concatenate([a[good] * 2, xp.cumsum(a[good])])
    xp.compute(result)
    assert (xp.counters() - before).bytes_downloaded == 0
    same(result, np.array([10, 10, 10, 10, 5, 10, 15, 20], "float32"))
    with Counted() as spent:
        result.get()
    assert spent.bytes_downloaded == result.nbytes


def test_synchronize_raises_an_error_that_no_read_has_raised(a, bad):
    spoilt = a[bad]
    with ThreadPoolExecutor(1) as other:
        other.submit(xp.synchronize).result()
        with out_of_bounds():
            xp.synchronize()
        xp.synchronize()
        assert isinstance(other.submit(spoilt.get).exception(), IndexError)


def test_only_the_jobs_with_a_bad_index_raise(a, bad):
    good, together = bad % 4, threading.Barrier(4)

    def job(number):
        total = a[bad if number % 4 == 1 else good].sum()
        together.wait(60)
        try:
            xp.synchronize()
            return float(total)
        except IndexError:
            return None

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(job, range(120))) == [8, None, 8, 8] * 30


SCRIPT = """\
import sys, clarion as xp
log = open(sys.argv[1], "w")
log.write("kept")
a, bad = xp.arange(4), xp.asarray([9])
"""


@pytest.mark.any_schedule
@pytest.mark.parametrize(
    ("runner", "ending", "error"),
    [
        ([], "a[bad] = 0", "IndexError"),
        ([], "a ** -bad", "ValueError"),
        (["-m", "clarion", "run"], "b = a[bad]", "IndexError"),
        ([], "try: a[bad].get()\nexcept IndexError: a[bad % 4] = 0", None),
    ],
)
def test_an_error_that_was_never_read_fails_the_process(tmp_path, runner, ending, error):
    script, log = tmp_path / "script.py", tmp_path / "log"
    script.write_text(SCRIPT + ending)
    result = finish(start_python(*runner, script, log))
    assert log.read_text() == "kept"
    if error is None:
        assert (result.returncode, result.stderr) == (0, "")
    else:
        assert result.returncode > 0
        assert result.stderr.count(error) == 1 and "script.py:5" in result.stderr
