"""Streams, threads and processes."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import output_of, same, whole_numbers

import clarion as xp
from clarion._runtime.driver import calls
from clarion._runtime.driver.queue import MAX_IN_FLIGHT
from clarion._runtime.runtime import runtime_of


@pytest.fixture
def threads():
    """A pool whose threads are switched as often as Python can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("starts_at_once", [False, True])
def test_streams_order_their_reads_and_writes_as_the_program_did(starts_at_once, fresh):
    host = whole_numbers(1 << 20, "int64")
    x, streams, readings = xp.asarray(host), [xp.Stream(), xp.Stream(), xp.Stream()], []
    for k in range(12):
        with streams[k % 3]:
            x += x[::-1]
        with streams[k * 2 % 3]:
            readings.append(x * 3)
        if starts_at_once:
            xp.compute()
    for reading in readings:
        host += host[::-1]
        same(reading, host * 3)


def test_synchronize_covers_its_own_stream(fresh):
    with xp.Stream() as stream:
        inside = xp.arange(3) + 1
    outside = xp.arange(3) + 2
    stream.synchronize()
    assert stream.device is fresh
    assert xp.explain(inside) == "nothing is pending" != xp.explain(outside)


def test_work_outlives_its_stream(fresh):
    with xp.Stream():
        y = xp.arange(3) + 1
    same(y, [1, 2, 3])


def test_a_buffer_is_reused_by_another_queue_only_after_its_work(fresh, threads):
    def work(k):
        with fresh, xp.Stream():
            for _ in range(30):
                xp.compute(xp.sin(xp.ones(1 << 16)))
                same(xp.full(1 << 16, float(k)), np.full(1 << 16, float(k)))

    list(threads.map(work, range(2, 6)))


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_threads_share_inputs(has_own_stream, fresh, threads):
    shared, one_stream = xp.asarray(np.arange(64)), xp.Stream()

    def work(k):
        with fresh, xp.Stream() if has_own_stream else one_stream:
            total = shared * 0
            for _ in range(8):
                total = total + shared[::-1] * k
                xp.compute(total)
            return total.get()

    for k, total in enumerate(threads.map(work, range(8))):
        np.testing.assert_array_equal(total, np.arange(64)[::-1] * 8 * k)


@pytest.mark.parametrize("call", ["clBuildProgram", "clFinish", "clEnqueueReadBuffer"])
def test_a_stalled_stream_holds_up_no_other(call, cold, threads):
    is_stalled, may_go_on, main = threading.Event(), threading.Event(), threading.current_thread()

    def stall(name):
        if name == call and threading.current_thread() is not main:
            is_stalled.set()
            assert may_go_on.wait(120)

    def slow():
        with cold, xp.Stream() as stream:
            y = xp.arange(3) + 1
            stream.synchronize()
            return y.tolist()

    with calls.intercept(stall):
        result = threads.submit(slow)
        assert is_stalled.wait(120)
        same(xp.arange(3) * 2, [0, 2, 4])
        assert not result.done()
        may_go_on.set()
        assert result.result() == [1, 2, 3]


def test_the_host_waits_once_enough_is_in_flight(fresh):
    x, names = xp.asarray([0]), []
    with calls.intercept(names.append):
        for _ in range(3 * MAX_IN_FLIGHT):
            x += 1
            xp.compute(x)
            assert len(runtime_of().current.tape.queue._in_flight) <= MAX_IN_FLIGHT
    assert names.count("clWaitForEvents") == 4
    same(x, [3 * MAX_IN_FLIGHT])


def test_a_handler_that_interrupts_a_flush_is_refused_and_does_not_hang(fresh):
    x = xp.asarray([1]) + 1
    with calls.intercept(lambda _: x.get()), pytest.raises(RuntimeError, match="signal handler"):
        x.get()
    same(x, [2])


def test_a_process_exits_cleanly_with_work_in_flight():
    code = "import numpy; keep = xp.exp(xp.asarray(numpy.ones(1 << 23, 'float32')))\n"
    code += "xp.compute(); print(1)"
    assert output_of(code) == "1"


def test_a_forked_child_is_refused_and_does_not_hang():
    code = """
import os, signal, sys, warnings
warnings.simplefilter("ignore", DeprecationWarning)
x = xp.ones(2) + 1
x.get()
if os.fork() == 0:
    signal.alarm(60)
    for operand in (lambda: x, lambda: xp.ones(2)):
        try:
            (operand() * 4).get()
        except RuntimeError as error:
            print("spawn" in str(error), flush=True)
    os._exit(0)
print(os.wait()[1], x.tolist())"""
    assert output_of(code) == "True\nTrue\n0 [2.0, 2.0]"
