"""Prints the seconds that a plain PyOpenCL program takes for one launch of a brief kernel.

Its arguments are the names of a platform and of a device.
"""

import statistics
import sys
import time

import numpy as np
import pyopencl as cl

_SOURCE = "kernel void add(global int *to, global const int *from, int n) { *to = *from + n; }"
_LAUNCHES, _ROUNDS = 1000, 7


def main(platform: str, name: str) -> None:
    devices = [
        x
        for each in cl.get_platforms()
        if each.name.strip() == platform
        for x in each.get_devices()
    ]
    context = cl.Context([next(each for each in devices if each.name.strip() == name)])
    queue, kernel = cl.CommandQueue(context), cl.Program(context, _SOURCE).build().add
    total = np.zeros(1, np.int32)
    to, source = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=total) for _ in range(2))
    kernel.set_scalar_arg_dtypes([None, None, np.int32])
    rounds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        for step in range(_LAUNCHES):
            kernel(queue, (1,), (1,), to, source, step)
            to, source = source, to
        queue.finish()
        rounds.append((time.perf_counter() - start) / _LAUNCHES)
    cl.enqueue_copy(queue, total, source)
    if total[0] != _ROUNDS * sum(range(_LAUNCHES)):
        sys.exit(f"the launches add up to {total[0]}, which is wrong")
    print(statistics.median(rounds[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
