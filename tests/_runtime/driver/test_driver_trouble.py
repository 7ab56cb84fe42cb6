"""What only a strict driver, or a failure of one of its lesser calls, brings out."""

import gc

import pytest
from pyopencl import status_code
from strict.layer import Layer, driver_error
from support import same, twin

import clarion as xp

pytestmark = pytest.mark.any_schedule


@pytest.fixture
def layer():
    with twin(unified_memory=True) as device, Layer(device.capabilities) as layer:
        yield layer
    assert not layer.violations


def fail_once(layer, call, code=status_code.INVALID_OPERATION):
    def before_call(name):
        if name == call:
            del layer.before_call
            raise driver_error(name, code)

    layer.before_call = before_call


def test_a_buffer_made_as_a_profile_begins_is_filled_in_the_timed_queue(layer):
    """In the other, nothing would flush it, and it could land after the buffer's contents."""
    with xp.profile():
        x = xp.empty(8, "int8")
        queue, fill = x._storage.block.allocation.write
        assert queue.is_timing
        assert fill.command_queue == queue._handle


def test_a_failed_unmap_leaves_nothing_mapped(layer):
    x = xp.asarray([1, 2])
    with pytest.raises(xp.DriverError, match="clEnqueueUnmapMemObject"), x.map("rw") as view:
        view[0] = 5
        fail_once(layer, "clEnqueueUnmapMemObject")
    same(x + 1, [6, 3])


@pytest.mark.parametrize("call", ["clGetEventInfo", "clWaitForEvents"])
def test_a_failed_question_about_a_command_is_a_driver_error(call, layer):
    # A small result would be read in its own queue, with no question asked.
    x = xp.asarray([1, 2] * 1000) + 1
    xp.compute(x)
    # A kernel that still ran would be waited for twice, and one failure would go unnoticed.
    xp.synchronize()
    fail_once(layer, call)
    with pytest.raises(xp.DriverError, match=call):
        x.get()
    same(x, [2, 3] * 1000)


@pytest.mark.parametrize("kind", ["device", "host"])
def test_a_failure_while_choosing_a_cached_buffer_leaks_none(kind, layer):
    x = xp.asarray([1, 2], kind=kind)
    x += 1
    xp.synchronize()
    del x
    with xp.Stream():
        fail_once(layer, "clGetEventInfo")
        with pytest.raises(xp.DriverError, match="clGetEventInfo"):
            xp.empty(2, "int64", kind=kind)
    assert xp.memory.stats().in_use == 0


def test_a_passing_shortage_leaves_no_array_for_the_collector(layer):
    gc.disable()
    try:
        fail_once(layer, "clEnqueueCopy", status_code.MEM_OBJECT_ALLOCATION_FAILURE)
        same(xp.asarray([1, 2]), [1, 2])
        assert xp.memory.stats().in_use == 0
    finally:
        gc.enable()
