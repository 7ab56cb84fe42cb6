"""A million operations on shapes that never repeat. Prints the memory in use as it goes."""

import gc
import random
import resource
import sys
from pathlib import Path

import numpy as np

import clarion as xp

SHAPES, ROUNDS, OPERATIONS = 1250, 20, 40


def work(m, host):
    x = y = m.asarray(host)
    for _ in range(ROUNDS):
        y = y[::-1]
        for _ in range(OPERATIONS // 2):
            y = (y + 3) ^ x
        if m is xp:
            xp.compute(y)
    return np.asarray(y)


def report():
    gc.collect()
    stats = xp.memory.stats()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    print(resident, sys.getallocatedblocks(), stats.in_use + stats.cached)


# Some are small enough for the interpreter, and the others are planned.
shapes = [(rows, columns) for rows in range(2, 150) for columns in range(100, 300)]
for number, shape in enumerate(random.Random(0).sample(shapes, SHAPES), 1):
    host = np.arange(shape[0] * shape[1], dtype="int32").reshape(shape)
    assert (work(xp, host) == work(np, host)).all()
    if number % 50 == 0:
        report()
