"""Ctrl-C at many points of some work. After each, arrays must be whole and the work must run.

Python handles a signal on entering a function and on returning from one in C. A profile function
is called at just those points, so it can stand in for a signal at a chosen one.
"""

import faulthandler
import itertools
import os
import random
import shutil
import signal
import sys
import time
from contextlib import nullcontext, suppress

import numpy as np

import clarion as xp

SOURCE = "#define TWO 2\nkernel void twice(global int *x) { x[get_global_id(0)] *= TWO; }"
HOST = np.arange(64, dtype="int32")
WANTED = int((HOST[1:] * 2 + HOST[:-1]).sum())


def arrays(counter):
    x = xp.asarray(HOST)
    counter += 1
    assert int((x[1:] * 2 + x[:-1]).sum()) == WANTED


def own_kernel(counter):
    x = xp.asarray(HOST)
    xp.Program(SOURCE).twice(64, None, x)
    counter += 1
    assert x.get().tolist() == (HOST * 2).tolist()


def at_point(chosen, files=""):
    """Interrupts at that point of those in some files. Returns how many it passed."""

    def run(work):
        points = itertools.count()

        def watch(frame, event, _):
            is_point = event in ("call", "c_return") and files in frame.f_code.co_filename
            if is_point and next(points) == chosen:
                print(f"at {frame.f_code.co_filename}:{frame.f_lineno}", flush=True)
                raise KeyboardInterrupt

        try:
            sys.setprofile(watch)
            work()
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        return next(points)

    return run


def after_seconds(delay):
    def run(work):
        with suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            work()
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                time.sleep(delay / 10)
            time.sleep(delay)

    return run


def trial(work, interrupt, is_new_device=False, is_cold=False):
    faulthandler.dump_traceback_later(100, exit=True)
    if is_cold:
        shutil.rmtree(os.path.join(os.environ["CLARION_CACHE_DIR"], "kernels"), ignore_errors=True)
    with xp.get_device()._masked() if is_new_device else nullcontext():
        counter = xp.asarray(HOST)
        points = interrupt(lambda: work(counter))
        (count,) = set((counter.get() - HOST).tolist())
        assert count in (0, 1)
        work(counter)
        assert counter.get().tolist() == (HOST + count + 1).tolist()
    return points


def sweep(work, most, files="", **options):
    trial(work, at_point(-1), **options)
    points = trial(work, at_point(-1, files), **options)
    assert points > 20
    for chosen in range(0, points, -(-points // most)):
        trial(work, at_point(chosen, files), **options)


def signals(count):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    trial(arrays, at_point(-1))
    began = time.perf_counter()
    trial(arrays, lambda work: work())
    length, generator = time.perf_counter() - began, random.Random(0)
    for _ in range(count):
        trial(arrays, after_seconds(generator.uniform(1e-5, length / 2)))


# An interrupt in a finalizer is reported and dropped, in any Python program.
sys.unraisablehook = lambda report: (
    report.exc_type is KeyboardInterrupt or sys.__unraisablehook__(report)
)
{
    "running": lambda: sweep(arrays, 2000),
    "planning": lambda: sweep(arrays, 60, is_new_device=True),
    "building": lambda: sweep(arrays, 25, "driver", is_new_device=True, is_cold=True),
    "own kernel": lambda: sweep(own_kernel, 100),
    "signals": lambda: signals(1500),
}[sys.argv[1]]()
print("survived")
