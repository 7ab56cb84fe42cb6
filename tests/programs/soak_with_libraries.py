"""A plain NumPy program for `clarion run`, with threads and libraries. It prints its memory in use.

python -m clarion run soak_with_libraries.py ROUNDS
"""

import gc
import io
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import ndimage, sparse

import clarion

REPORTS, STEPS = 20, 40


def evolve(field):
    """Each step moves values and adds one, so the total is known."""
    for _ in range(STEPS):
        field = np.concatenate([field[1:], field[:1]]) * 3 // 3 + 1
    return field


def work(seed, threads):
    generator = np.random.default_rng(seed)
    start = generator.integers(0, 1000, (int(generator.integers(400, 600)), 512))
    beside = [threads.submit(evolve, start[n::8].copy()) for n in range(2)]
    field = evolve(start)
    assert field.sum() == start.sum() + STEPS * start.size
    for n, each in enumerate(beside):
        assert each.result().sum() == (start[n::8] + STEPS).sum()

    frame = pd.DataFrame({"key": field.ravel() % 7, "value": field.ravel()})
    assert frame.groupby("key")["value"].sum().sum() == field.sum()
    ndimage.maximum_filter(field, 3, output=(highest := field * 0))
    assert (highest >= field).all() and highest.max() == field.max()
    assert ((sparse.eye_array(len(field), format="csr") * 2) @ field == 2 * field).all()
    with h5py.File(io.BytesIO(), "w") as file:
        file["field"] = field + 1
        file["field"].read_direct(highest)
    assert (highest - field == 1).all()


def report():
    gc.collect()
    stats, launches = clarion.memory.stats(), clarion.counters().kernels_launched
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    print(resident, sys.getallocatedblocks(), stats.in_use + stats.cached, launches, flush=True)


each = int(sys.argv[1]) // REPORTS
with ThreadPoolExecutor(2) as threads:
    for seed in range(1, each * REPORTS + 1):
        work(seed, threads)
        if seed % each == 0:
            report()
