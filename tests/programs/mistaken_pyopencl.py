"""A comment that names a kind of finding marks the line that it must lead to."""

import numpy as np
import pyopencl as cl
import pyopencl.array

flags = cl.mem_flags
context = cl.create_some_context(interactive=False)
queue, other = cl.CommandQueue(context), cl.CommandQueue(context)
SOURCE = """
kernel void put(global int *x, int value) { x[get_global_id(0)] = value; }
kernel void three_lanes(global float4 *v) { v[get_global_id(0)].xyz = 1; }
kernel void shifted(global float4 *v) { float4 t = v[0]; t.x += t.y; v[1] = t; v[2] = 2 * t; }
kernel void lane(global float4 *v, global float *out) { float4 t = v[1]; *out = t.x; }
kernel void last_lane(global float4 *v, global float *out) { float4 t = v[1]; *out = t.w; }
"""
program = cl.Program(context, SOURCE).build()
put = cl.Kernel(program, "put")
host, five = np.zeros(8, np.int32), np.int32(5)


def unset(nbytes=32):
    return cl.Buffer(context, flags.READ_WRITE, nbytes)


# A kernel that is held back until its input is there. Another user event holds nothing back.
idle, gate, late = cl.UserEvent(context), cl.UserEvent(context), unset(32)
cl.Kernel(program, "lane")(queue, (1,), None, late, unset(4), wait_for=[gate])
cl.enqueue_copy(other, late, host)
gate.set_status(cl.command_execution_status.COMPLETE)
queue.finish()

# Each queue has a half of one buffer.
x = unset()
uploads = []
for each, first in ((queue, 0), (other, 4)):
    uploads += [cl.enqueue_copy(each, x, host[:4], dst_offset=4 * first, is_blocking=False)]
    put(each, (4,), None, x, five, global_offset=(first,))
queue.finish()
other.finish()

# Whatever orders two queues.
x = unset()
cl.enqueue_copy(other, host, x, wait_for=[put(queue, (8,), None, x, five)])
put(queue, (8,), None, x, five).wait()
cl.enqueue_copy(other, host, x)
put(queue, (8,), None, x, five)
cl.enqueue_barrier(other, [cl.enqueue_marker(queue)])
queue.flush()
cl.enqueue_copy(other, host, x)
event = put(queue, (8,), None, x, five)
queue.flush()
while event.command_execution_status != cl.command_execution_status.COMPLETE:
    pass
cl.enqueue_copy(other, host, x)
cl.enqueue_copy(queue, x, host, is_blocking=False)
cl.enqueue_copy(other, host, x)
halves = [
    cl.enqueue_copy(q, x, host[:4], dst_offset=at, is_blocking=False)
    for q, at in ((queue, 0), (other, 16))
]
cl.wait_for_events(halves)
put(queue, (8,), None, x, five)
cl.enqueue_copy(other, host, x)  # unordered-commands
queue.finish()

idle.set_status(cl.command_execution_status.COMPLETE)

loose = cl.CommandQueue(
    context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
)
put(loose, (8,), None, x, five)
cl.enqueue_barrier(loose)
put(loose, (8,), None, x, five)
put(loose, (8,), None, x, five)  # unordered-commands
loose.finish()

put(queue, (8,), None, x, np.uint32(5))
put(queue, (8,), None, x, np.float32(0.123456))  # wrong-argument-type

put(queue, (7,), None, x := unset(), five)
cl.enqueue_copy(queue, host[:7], x)
cl.enqueue_copy(queue, host, x)  # uninitialized-download
put(queue, (7,), None, x := unset(), five)
event = cl.enqueue_copy(queue, host, x, is_blocking=False)  # uninitialized-download
cl.enqueue_fill_buffer(queue, x, five, 0, 32)

vectors, out = unset(48), unset(4)
program.three_lanes(queue, (1,), None, vectors)
program.shifted(queue, (1,), None, vectors)
program.lane(queue, (1,), None, vectors, out)
cl.enqueue_copy(queue, np.empty(12, np.float32), vectors)
program.last_lane(queue, (1,), None, vectors, out)  # uninitialized-read

header = cl.Program(context, "typedef struct { int step; } rule; int stepped(rule how, int at);")
parts = [
    cl.Program(context, f'#include "rule.h"\n{text}').compile(headers=[("rule.h", header)])
    for text in (
        "int stepped(rule how, int at) { return how.step * at; }",
        "kernel void k(global int *x) { x[stepped((rule){2}, get_global_id(0))] = 1; }",
    )
]
cl.link_program(context, parts).k(queue, (5,), None, x)  # out-of-bounds-write
loaded = cl.Program(context, context.devices, program.binaries).build()
loaded.put(queue, (9,), None, x, five)  # out-of-bounds-write

counted = cl.array.cumsum(cl.array.arange(queue, 5000, dtype=np.int32))
assert counted.get()[-1] == 4999 * 2500
