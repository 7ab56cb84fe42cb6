"""A program that knows nothing of Clarion. Each launch but those of `correct` has a fault."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

flags = cl.mem_flags
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = Path(__file__).with_name("copies.cl").read_text()
kernels = {each.function_name: each for each in cl.Program(context, source).build().all_kernels()}
ones = np.ones(8, np.int32)


def buffer(access=flags.READ_WRITE):
    return cl.Buffer(context, access | flags.COPY_HOST_PTR, hostbuf=ones)


def launch(name, to, source, count=8):
    kernels[name](queue, (count,), None, to, source)


def contents(memory):
    cl.enqueue_copy(queue, host := np.empty(memory.size // 4, np.int32), memory)
    return host.tolist()


assert kernels["correct"].num_args == 2
launch("past_the_end", buffer(), buffer(), 9)
launch("past_the_end", buffer(), buffer(), 10)
launch("unwritable", kept := buffer(flags.READ_ONLY), cl.array.zeros(queue, 8, np.int32).data)
assert contents(kept) == [1] * 8
launch("unreadable", buffer(), buffer(flags.WRITE_ONLY))

pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
launch("correct", pool.allocate(32), buffer())
launch("recycled", buffer(), pool.allocate(32))

parent = cl.Buffer(context, flags.READ_WRITE, 4096)
launch("past_a_region", parent[1024:1052], buffer())
launch("correct", buffer(), parent[1024:2048], 7)
cl.enqueue_copy(queue, parent, ones[:4], dst_offset=0)
cl.enqueue_fill_buffer(queue, parent, np.int32(2), 16, 8)
cl.enqueue_copy(queue, parent, ones, buffer_origin=(24, 0), host_origin=(0, 0), region=(4, 1))
cl.enqueue_copy(queue, twin := cl.Buffer(context, flags.READ_WRITE, 32), parent, byte_count=32)
launch("correct", buffer(), twin, 7)
launch("partly_set", buffer(), twin)

released = buffer()
kernels["released"].set_args(kept := buffer(), released)
released.release()
cl.enqueue_nd_range_kernel(queue, kernels["released"], (8,), None)
cl.enqueue_copy(queue, released, ones)  # a copy to a released buffer
kernels["dropped"].set_args(kept, buffer())
cl.enqueue_nd_range_kernel(queue, kernels["dropped"], (8,), None)

view, _ = cl.enqueue_map_buffer(queue, kept, cl.map_flags.WRITE, 0, (8,), np.int32)
launch("mapped", buffer(), kept)
view.base.release(queue)
launch("correct", buffer(), kept)

gate = cl.UserEvent(context)
late = [buffer(), buffer()]
kernels["gated"](queue, (9,), None, *late, wait_for=[gate])
gate.set_status(cl.command_execution_status.COMPLETE)

tiny = cl.Program(context, "kernel void tiny(global int *x) { *x = 5; }").build()
cl.Program(context, context.devices, tiny.binaries).build().tiny(queue, (1,), None, kept)
assert contents(kept)[0] == 5

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "value.h").write_text("#define VALUE 6")
    source = '#include "value.h"\nkernel void included(global int *x) { *x = VALUE; }'
    included = cl.Program(context, source).build(["-I", folder])
included.included(queue, (1,), None, kept)
assert contents(kept)[0] == 6
print(sys.argv[1:])
