"""Each kind of work that makes PoCL write, while the caches cannot grow and once they can again.

With a folder as its argument it fills that folder's disk. Without, it limits the size of files.
"""

import os
import resource
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

import clarion as xp
from clarion._runtime import bundling
from clarion._runtime.runtime import runtime_of

SOURCE = "kernel void fill(global int *x) { x[get_global_id(0)] = %d; }"


@contextmanager
def full():
    if len(sys.argv) > 1:
        filler = Path(sys.argv[1], "filler")
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
        yield
        filler.unlink()
    else:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        yield
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def refused(work):
    with full():
        try:
            work()
        except xp.DriverError as error:
            assert os.environ["POCL_CACHE_DIR"] in str(error), error
        else:
            raise AssertionError("PoCL had no room, yet nothing was raised")
    result = work()
    xp.synchronize()
    return result


x = xp.asarray(np.arange(8, dtype="int32"))
squares = x * x
assert refused(squares.tolist) == [n * n for n in range(8)]

# From source, from a binary, a first launch, and a launch with another local size.
program = refused(lambda: xp.Program(SOURCE % 1))
refused(lambda: xp.Program(SOURCE % 1))
refused(lambda: program.fill(8, 2, x))
refused(lambda: program.fill(8, 4, x))
with full():
    program.fill(8, 4, x)
    assert x.tolist() == [1] * 8

checked = xp.Program(SOURCE % 2, sanitize="bounds")
refused(lambda: checked.fill(8, 2, x))
refused(lambda: checked.fill(8, 4, x))
assert (x.tolist(), checked.unchecked) == ([2] * 8, ())


def step():
    x[:4] += x[4:]
    x[5:] -= x[:3]
    xp.synchronize()


# The loop becomes hot on a full disk, and goes on without its bundle.
runtime_of().tariff = None
step()
with full():
    for _ in range(300):
        step()
    assert bundling._building
    bundling.wait()
print("survived")
