"""``memory.Allocator`` in programs that use PyOpenCL directly."""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest
from support import MIB, same, twin

import clarion as xp


@pytest.fixture(scope="module")
def context():
    return cl.Context([xp.get_device()._handle])


@pytest.fixture
def queue(context):
    return cl.CommandQueue(context)


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_it_serves_pyopencls_arrays(queue):
    allocator, host = xp.memory.Allocator(queue), np.arange(1000, dtype="float32")
    x = cl.array.to_device(queue, host, allocator)
    for _ in range(10):
        x = x + x
    assert (x[3:].get() == host[3:] * 1024).all()
    assert x.base_data.context == queue.context
    assert (allocator.active_blocks, allocator.held_blocks) == (1, 1)
    assert cl.array.empty(queue, 0, "float32", allocator=allocator).get().size == 0


def test_it_keeps_the_books_as_memorypool_does(queue):
    def history(pool):
        first, second = pool(4096), pool.allocate(8192)
        yield pool.active_blocks, pool.active_bytes, pool.held_blocks
        first.release()
        del second
        yield pool.active_blocks, pool.active_bytes, pool.held_blocks, pool.managed_bytes >= 12288
        third = pool(4096)
        yield pool.held_blocks, third.size >= 4096, pool.alloc_size(pool.bin_number(5000)) >= 5000
        pool.stop_holding()
        del third
        yield pool.active_blocks, pool.held_blocks, pool.managed_bytes

    theirs = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    assert list(history(xp.memory.Allocator(queue))) == list(history(theirs))


def test_a_second_queue_is_not_handed_a_buffer_that_the_first_still_uses(context, queue):
    other, gate = cl.CommandQueue(context), cl.UserEvent(context)
    allocator = xp.memory.Allocator(queue)
    allocator.add_queue(other)
    source, target, result = allocator(4096), allocator(4096), np.empty(4096, "uint8")
    cl.enqueue_copy(queue, source, np.full(4096, 7, "uint8"))
    address = source.int_ptr
    try:
        cl.enqueue_copy(queue, target, source, wait_for=[gate])
        del source
        reused = allocator(4096)
        overwrite = cl.enqueue_fill_buffer(other, reused, b"\x09", 0, 4096)
        other.flush()
        # A round trip on a third queue gives an unordered fill its chance to run.
        cl.enqueue_copy(cl.CommandQueue(context), result, cl.Buffer(context, 0, 4096))
        assert overwrite.command_execution_status != cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    overwrite.wait()
    cl.enqueue_copy(queue, result, target)
    assert (reused.int_ptr, set(result)) == (address, {7})


def test_it_shares_the_budget_with_arrays(queue):
    with twin(limit="4MiB"):
        allocator, x = xp.memory.Allocator(queue), xp.asarray(np.ones(3 * MIB, "uint8"))
        buffer = allocator(3 * MIB)
        assert xp.memory.stats().spilled == x.nbytes
        with pytest.raises(MemoryError, match="3 MiB  client PyOpenCL allocator"):
            allocator(2 * MIB)
        del buffer
        x += 1
        same(x, np.full(3 * MIB, 2, "uint8"))
        assert allocator.managed_bytes == 0
        del allocator
        assert [client.name for client in xp.memory.snapshot().clients] == ["staging"]


def test_a_sub_buffer_keeps_its_parents_memory(queue):
    allocator = xp.memory.Allocator(queue)
    buffer = allocator(4096)
    buffer.bind_to_queue(queue)
    region = buffer.get_sub_region(0, 512)
    del buffer
    assert (region.size, allocator.active_blocks) == (512, 1)
    del region
    assert allocator.active_blocks == 0


def test_bad_queues_and_sizes(queue):
    with pytest.raises(TypeError, match="CommandQueue, not Context"):
        xp.memory.Allocator(queue.context)
    with pytest.raises(ValueError, match="another context"):
        xp.memory.Allocator(queue, xp.Stream()._tape.queue._handle)
    with pytest.raises(ValueError, match="-1"):
        xp.memory.Allocator(queue)(-1)
