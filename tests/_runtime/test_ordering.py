"""Work on several queues: ordered where arrays are shared, and otherwise independent."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from support import finish, held_back, same, start_python, whole_numbers

import clarion as xp
from clarion._runtime.driver.queue import Queue

THREADS, STREAMS, ARRAYS, LENGTH = 8, 4, 6, 1 << 12


def step(choice, arrays, first, second, results):
    """The same statement for NumPy and for Clarion. The last two free an array."""
    if choice == 0:
        arrays[first] += arrays[second][::-1]
    elif choice == 1:
        arrays[first][:] = arrays[second] * 3
    elif choice == 2:
        results.append(arrays[first] - arrays[second])
    else:
        arrays[first] = arrays[first] - arrays[second]


def stress(seed, rounds, while_stalled):
    """Return how many arrays differ from NumPy's. In each round one stream cannot run."""
    theirs = list(whole_numbers((ARRAYS, LENGTH), "int64", seed))
    ours, wanted, got = [xp.asarray(each) for each in theirs], [], []
    streams, locks = [xp.Stream() for _ in range(STREAMS)], [threading.Lock() for _ in theirs]
    device = xp.get_device()

    def work(key):
        generator, results = np.random.default_rng([seed, *key]), ([], [])
        for _ in range(4):
            choice, stream = generator.integers(4), streams[generator.integers(STREAMS)]
            pair = generator.choice(ARRAYS, 2, replace=False)
            # A program has one order for the statements on an array, and so has the oracle.
            with device, stream, locks[min(pair)], locks[max(pair)]:
                step(choice, theirs, *pair, results[0])
                step(choice, ours, *pair, results[1])
            if generator.random() < 0.9:
                xp.compute()
        return results

    with ThreadPoolExecutor(THREADS) as threads:
        for number in range(rounds):
            stalled = streams[number % STREAMS]
            with held_back(stalled):
                for results in threads.map(work, [(number, n) for n in range(THREADS)]):
                    wanted += results[0]
                    got += results[1]
                xp.compute()
                while_stalled([stream for stream in streams if stream is not stalled])
    return sum(not np.array_equal(a.get(), b) for a, b in zip(ours + got, theirs + wanted))


@pytest.mark.any_schedule
@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.long)])
def test_threads_and_streams_that_share_arrays_give_numpys_results(seed, fresh, request):
    rounds = 40 if request.node.get_closest_marker("long") else 2
    assert stress(seed, rounds, lambda others: time.sleep(0.05)) == 0


@pytest.mark.any_schedule
def test_the_stress_fails_without_the_waits_between_queues(fresh, monkeypatch):
    prepare = Queue._prepare
    monkeypatch.setattr(
        Queue, "_prepare", lambda x, *uses: None if "stream" in x.name else prepare(x, *uses)
    )
    assert stress(1, 2, lambda others: [stream._tape.queue.finish() for stream in others]) > 0


def test_a_stalled_stream_holds_up_neither_transfers_nor_reuse_of_memory(fresh):
    host, slow, other = whole_numbers(LENGTH, "int64"), xp.Stream(), xp.Stream()
    x, late = xp.asarray(host), np.zeros_like(host)
    with held_back(slow):
        (x * 3).get(out=late, blocking=False)
        ended = xp.Event(slow)
        with other:
            # These are of the size that the stalled stream has just released.
            early = (xp.asarray(host, blocking=False) * 3).get(blocking=False)
            other.synchronize()
            same(xp.asarray(host) * 3, early)
        assert not ended.is_done()
        assert not late.any()
    ended.wait()
    np.testing.assert_array_equal([early, late], [host * 3] * 2)


def test_a_thread_that_waits_for_heavy_work_holds_up_no_other(fresh):
    def heavy():
        with fresh, stream:
            total = xp.sum(xp.sin(xp.ones(1 << 22)))
            xp.compute(total)
            is_started.set()
            return float(total)

    stream, is_started = xp.Stream(), threading.Event()
    same(xp.arange(3) * 2, [0, 2, 4])
    heavy()
    is_started.clear()
    with ThreadPoolExecutor(1) as pool:
        with held_back(stream), xp.Stream():
            result = pool.submit(heavy)
            assert is_started.wait(120)
            for _ in range(30):
                same(xp.arange(3) * 2, [0, 2, 4])
            assert not result.done()
        assert result.result() == pytest.approx(np.sin(1) * (1 << 22), rel=1e-12)


def test_buffers_are_passed_over_only_so_often(fresh):
    x, slow, other = xp.asarray(np.arange(LENGTH)), xp.Stream(), xp.Stream()
    with held_back(slow):
        for _ in range(40):
            with other:
                y = x * 3
                xp.compute(y)
            xp.compute(y * 3)
            del y
    assert xp.memory.stats().misses <= 10


def test_events_are_polled_waited_for_and_timed(fresh):
    first, second, x = xp.Stream(), xp.Stream(), xp.asarray(np.arange(3))
    start = first.record()
    with held_back(first):
        y = x * 3
        end = first.record()
        assert xp.explain(y) == "nothing is pending"
        second.wait_for(end)
        follower = second.record()
        time.sleep(0.05)
        assert not end.is_done()
        assert not follower.is_done()
        assert "pending" in repr(end)
    assert follower.seconds_since(start) >= end.seconds_since(start) > 0
    assert start.seconds_since(end) == -end.seconds_since(start)
    assert end.is_done()
    assert xp.Event().device is fresh
    with pytest.raises(TypeError, match="expected an Event, not Stream"):
        second.wait_for(first)
    with pytest.raises(TypeError, match="takes a Stream"):
        xp.Event("gpu")


def test_a_bad_index_is_raised_in_its_own_thread_and_stream(fresh):
    x, bad, stream = xp.asarray(np.arange(3)), xp.asarray([7]), xp.Stream()

    def gather():
        with stream:
            return x[bad]

    with ThreadPoolExecutor(1) as thread:
        spoilt = thread.submit(gather).result()
    same(x, [0, 1, 2])
    with pytest.raises(IndexError):
        spoilt.get()


INTERRUPTED = """
import sys, threading, clarion as xp, pyopencl as cl
stream, x = xp.Stream(), xp.asarray([1, 2])
(x * 3).get()
gate = cl.UserEvent(x.device.context)
barrier = cl.enqueue_barrier(stream._tape.queue._handle, wait_for=[gate])
with stream:
    y = x * 3
for wait in (y.get, stream.synchronize, xp.synchronize, stream.record().wait):
    # It can print only if the wait lets go of the GIL.
    threading.Timer(0.3, print, ["waiting"], {"flush": True}).start()
    try:
        wait()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
gate.set_status(cl.command_execution_status.COMPLETE)
print(y.tolist())
"""


@pytest.mark.any_schedule
@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
def test_ctrl_c_ends_a_wait_for_work_that_never_would():
    process = start_python("-c", INTERRUPTED)
    with ExitStack() as stack:
        stack.callback(process.kill)
        watchdog = threading.Timer(200, process.kill)
        stack.callback(watchdog.cancel)
        watchdog.start()
        for _ in range(4):
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
        assert process.stdout.readline() == "[3, 6]\n"
        result = finish(process)
    assert (result.returncode, result.stderr) == (0, "")
