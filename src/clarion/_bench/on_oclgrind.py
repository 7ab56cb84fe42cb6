"""Run under ``oclgrind``: print the seconds that one launch of a kernel of ``checked.cl`` takes."""

import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl


def main(path: str, name: str, side: int) -> None:
    (platform,) = [each for each in cl.get_platforms() if each.name == "Oclgrind"]
    context = cl.Context(platform.get_devices())
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, Path(path).read_text()).build(), name)
    values = np.ones((side, side), np.float32)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(3)]
    start = time.perf_counter()
    kernel(queue, (side, side), (16, 16), *buffers, np.int32(side)).wait()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
