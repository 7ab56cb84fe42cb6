"""Run as a script: print how long each phase takes up to a first result, on a device by index."""

import json
import sys
import time
from itertools import pairwise


def main(index: int) -> None:
    marks = [time.perf_counter()]
    import numpy as np

    marks.append(time.perf_counter())
    import pyopencl  # noqa: F401

    marks.append(time.perf_counter())
    import clarion as xp

    marks.append(time.perf_counter())
    xp.devices()[index].context  # noqa: B018
    marks.append(time.perf_counter())
    with xp.get_device(index):
        a = xp.asarray(np.arange(1000, dtype=np.float32))
        total = float(xp.sqrt(a * a).sum())
    marks.append(time.perf_counter())
    phases = [end - start for start, end in pairwise(marks)]
    print(json.dumps([phases, total, xp.counters().programs_built]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
