"""Sharing memory with other libraries: DLPack, and PyOpenCL's arrays."""

import gc

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from support import Counted, same, whole_numbers

import clarion as xp

pytestmark = pytest.mark.any_schedule


class Stranger:
    """Another library's array, as far as DLPack can tell."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_to_and_from_the_cpu():
    host = whole_numbers((2, 3))
    a, borrowed = xp.from_dlpack(host), xp.from_dlpack(host, copy=False)
    borrowed += 1
    np.testing.assert_array_equal(np.from_dlpack(a.T, device="cpu"), host.T - 1)
    with pytest.raises(BufferError, match="as a copy"):
        np.from_dlpack(a, device="cpu", copy=False)


def test_dlpack_within_a_context(fresh):
    host = whole_numbers((4, 5))
    a = xp.asarray(host) * 2
    with Counted() as spent:
        view, copy = (xp.from_dlpack(Stranger(a[1:, ::-2]), copy=x) for x in (None, True))
        view += 1
    assert (spent.bytes_uploaded, spent.bytes_downloaded) == (0, 0)
    same(a[1:, ::-2], host[1:, ::-2] * 2 + 1)
    same(copy, host[1:, ::-2] * 2)
    assert xp.from_dlpack(Stranger(a[:0])).shape == (0, 5)
    del a, copy
    same(view, host[1:, ::-2] * 2 + 1)
    del view
    gc.collect()
    xp.memory.trim()
    assert xp.memory.stats().in_use == 0


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_pyopencl_arrays_share_memory_in_order(fresh):
    queue, host = cl.CommandQueue(fresh.context), whole_numbers(1 << 16)
    theirs = cl.array.to_device(queue, host)
    ours, copy = xp.asarray(theirs[3:], copy=False), xp.asarray(theirs)
    mine = xp.zeros(host.size - 3, "float32")
    lent = mine.to_pyopencl(queue)
    for _ in range(3):
        theirs += 1
        mine += ours
        lent *= 2
    np.testing.assert_array_equal(lent.get(), 14 * host[3:] + 22)
    same(mine, 14 * host[3:] + 22)
    same(copy, host)


def test_another_context_is_copied_from_or_refused():
    queue = cl.CommandQueue(context := cl.Context(xp.get_device().context.devices))
    theirs = cl.array.to_device(queue, np.arange(3))
    same(xp.asarray(theirs), np.arange(3))
    with pytest.raises(BufferError, match="another context"):
        xp.asarray(theirs, copy=False)
    with pytest.raises(ValueError, match=r"device\.context"):
        xp.ones(3).to_pyopencl(queue)
    del context
