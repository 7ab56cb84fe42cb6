"""The tape reuses outlines, storages and array objects, and none keeps anything of its last use."""

import gc
import sys
import weakref

import numpy as np
import pytest
from support import Counted, edge_values, same

import clarion as xp


def test_operands_that_differ_in_one_way_each_get_numpys_result():
    def program(x):
        numbers = [True, 2, np.int32(2), np.float32(2), 2, x[0, 0], x[0], x.T, x[:, :1], x]
        results = [x + each for each in numbers] + [each - x for each in numbers[1:]]
        written = x.copy()
        written += x
        return [*results, written, x + x, x[1], x.T[1], x[::-1][1]]

    host = np.arange(9, dtype="int32").reshape(3, 3)
    device = xp.asarray(host.astype("float32"))
    for got, want in zip(program(device) * 2, program(host.astype("float32")) * 2, strict=True):
        if want.dtype != np.float64 or device.device.capabilities.fp64:
            same(got, want)


def test_a_mistake_is_found_again_each_time_and_spoils_no_later_operation():
    a, b, row = xp.ones((2, 3), "int32"), xp.ones((3, 2), "int32"), xp.ones(3, "int32")
    frozen = xp.broadcast_to(row, (2, 3))
    for _ in range(2):
        with pytest.raises(ValueError, match="broadcast"):
            a + b
        with pytest.raises(ValueError, match="read-only"):
            frozen += a
        with pytest.raises(OverflowError):
            a + 2**40
        same(a + 2, np.full((2, 3), 3, "int32"))
        for index in (2, -3, 2**70):
            same(a[-2], np.ones(3, "int32"))
            with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
                a[index]


def test_a_dropped_result_passes_on_neither_its_error_nor_its_value():
    a, bad = xp.asarray([1, 2, 3]), xp.asarray([7])
    for _ in range(3):
        assert [int(a[i]) for i in range(3)] == [1, 2, 3]
    a[0], a[1], a[bad] + 1
    with pytest.raises(IndexError):
        xp.synchronize()
    results = [a[0] + step for step in range(12)]
    assert [int(each) for each in results] == list(range(1, 13))


def test_arrays_are_freed_whatever_refers_to_them():
    class Derived(xp.Array):
        pass

    a = xp.asarray([1, 2, 3])
    gc.collect()
    before = sys.getrefcount(xp.Array), sys.getrefcount(Derived)
    dead = []
    references = [weakref.ref(a[1:], dead.append) for _ in range(100)]
    many = [a[1:] for _ in range(100)] + [Derived() for _ in range(100)]
    del many
    assert len(dead) == 100 and not any(each() is not None for each in references)
    assert (sys.getrefcount(xp.Array), sys.getrefcount(Derived)) == before
    fresh = [a + 1 for _ in range(40)]
    assert all(each.base is None for each in fresh)
    same(fresh[-1], np.array([2, 3, 4]))


def test_an_array_made_by_no_function_is_refused():
    a = xp.asarray([1, 2, 3])
    for use in (lambda x: x + 1, lambda x: a + x, lambda x: x[0], float, lambda x: xp.sqrt(a, x)):
        with pytest.raises((AttributeError, TypeError)):
            use(xp.Array())


@pytest.mark.parametrize("dtype", [np.dtype(code).name for code in "?bhiqBHIQefd"])
def test_a_scalar_is_read_as_numpy_reads_it(dtype):
    if dtype == "float64" and not xp.get_device().capabilities.fp64:
        pytest.skip("the device has no float64")
    for value in edge_values(dtype):
        scalar = xp.asarray(value).copy()
        with Counted() as spent:
            got = [bool(scalar), float(scalar), scalar.item()]
        assert repr(got) == repr([bool(value), float(value), value.item()])
        assert spent.bytes_downloaded == 3 * value.nbytes
        if np.isfinite(value):
            assert int(scalar) == int(value)
