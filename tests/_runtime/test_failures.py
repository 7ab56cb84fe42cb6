"""A driver call that fails or is interrupted is reported clearly, and loses nothing."""

import itertools

import numpy as np
import pytest
from pyopencl import status_code
from support import compiled, failing, same, synchronize_with_trouble, twin, whole_numbers

import clarion as xp

NO_MEMORY = status_code.MEM_OBJECT_ALLOCATION_FAILURE
CALLS_THAT_NEED_MEMORY = [
    "clCreateBuffer",
    "clEnqueueFillBuffer",
    "clEnqueueWriteBuffer",
    "clEnqueueNDRangeKernel",
    "clEnqueueReadBuffer",
]


def test_an_error_names_the_call_the_code_the_cause_and_the_users_line(fresh):
    x = xp.asarray([1, 2])
    y = x + 1
    with (
        failing("clEnqueueNDRangeKernel", status_code.INVALID_COMMAND_QUEUE),
        pytest.raises(xp.DriverError, match="Likely cause: an earlier kernel") as raised,
    ):
        y.get()
    error = raised.value
    assert (error.call, error.code) == ("clEnqueueNDRangeKernel", -36)
    assert error.code_name == "CL_INVALID_COMMAND_QUEUE"
    assert "test_failures.py" in error.__notes__[0]
    same(y, [2, 3])


def test_a_real_build_failure_carries_its_log():
    with pytest.raises(xp.BuildError, match="CL_BUILD_PROGRAM_FAILURE") as raised:
        compiled("kernel void k() { undeclared_name = 1; }")
    assert "undeclared_name" in raised.value.log


def test_a_result_that_cannot_be_computed_fails_alone(fresh):
    x = xp.asarray([1, 2, 3])
    lost = x[:2] * 2
    dependent, independent = lost[::-1].sum(), x + 1
    with failing("clEnqueueNDRangeKernel", status_code.INVALID_KERNEL_ARGS, times=2):
        with pytest.raises(xp.DriverError):
            xp.synchronize()
        same(independent, [2, 3, 4])
    for use in (lost.get, dependent.get, lambda: lost + 1):
        with pytest.raises(xp.DriverError, match="CL_INVALID_KERNEL_ARGS"):
            use()
    same(x + 1, [2, 3, 4])


@pytest.mark.parametrize("call", CALLS_THAT_NEED_MEMORY)
def test_a_passing_shortage_is_retried_and_a_lasting_one_is_a_memory_error(call, fresh):
    with failing(call, NO_MEMORY):
        same(xp.asarray([0, 1, 2]) + 1, [1, 2, 3])
    xp.memory.trim()
    with failing(call, NO_MEMORY, times=99), pytest.raises(MemoryError, match=call):
        (xp.asarray([0, 1, 2]) + 1).get()
    same(xp.asarray([0, 1, 2]) + 1, [1, 2, 3])


def test_a_shortage_at_a_map_is_retried_and_then_is_a_memory_error():
    with twin(unified_memory=True):
        x = xp.asarray([0, 1, 2])
        with failing("clEnqueueMapBuffer", NO_MEMORY), x.map("r") as view:
            assert view.tolist() == [0, 1, 2]
        lasting = failing("clEnqueueMapBuffer", NO_MEMORY, times=99)
        with lasting, pytest.raises(MemoryError, match="clEnqueueMapBuffer"), x.map("r"):
            pass
        same(xp.arange(3) + 1, [1, 2, 3])
        same(x, [0, 1, 2])


def test_an_impossible_allocation_leaves_everything_else_usable(fresh):
    with pytest.raises(MemoryError, match="256 PiB"):
        xp.ones(1 << 58, dtype=xp.uint8).get()
    same(xp.arange(3) + 1, [1, 2, 3])
    with pytest.raises(MemoryError, match="256 PiB"):
        xp.empty(1 << 58, dtype=xp.uint8)


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, xp.DriverError])
def test_trouble_at_any_call_of_a_flush_repeats_and_drops_no_write(trouble, fresh):
    def program(u, v):
        u += 1
        u[1:-1] = u[:-2] + u[2:]
        v += u[::-1]
        v -= v.sum()
        return u, v

    hosts = whole_numbers((2, 40_000), "int64")
    wanted = program(*hosts.copy())
    for troubled_call in itertools.count():
        xp.memory.trim()
        results = program(*map(xp.asarray, hosts))
        was_reached = synchronize_with_trouble(trouble, troubled_call)
        for got, want in zip(results, wanted):
            same(got, want)
        if not was_reached:
            break
    assert troubled_call > 10


def test_a_join_that_cannot_fit_fails_at_the_call_and_loses_nothing(fresh):
    a = xp.asarray(np.ones((3, 4), "float32"))
    a += 1
    kept = a + 2
    with pytest.raises(MemoryError):
        xp.pad(a, 1 << 22)
    same(a, np.full((3, 4), 2, "float32"))
    same(kept, np.full((3, 4), 4, "float32"))
