"""PyOpenCL's own scan, sort, reduction and elementwise kernels, against NumPy."""

import numpy as np
import pyopencl as cl
import pyopencl.algorithm
import pyopencl.array

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
host = np.random.default_rng(0).integers(0, 1 << 16, 5001).astype(np.int32)
keys = cl.array.to_device(queue, host)

assert cl.array.sum(keys[3:] * 2).get() == (host[3:] * 2).sum()
assert (cl.array.cumsum(keys).get() == host.cumsum()).all()
sort = cl.algorithm.RadixSort(context, "int *keys", "keys[i]", ["keys"])
(ordered,), _ = sort(keys, key_bits=16)
assert (ordered.get() == np.sort(host)).all()
