"""Python and NumPy numbers as operands, and arrays as numbers and as text."""

import numpy as np
import pytest
from support import DTYPES, Counted, agree, same, whole_numbers

import clarion as xp


@pytest.mark.parametrize("dtype", DTYPES)
def test_python_numbers_are_weak_and_numpy_numbers_are_not(dtype):
    numbers = [True, 3, 0.1, 2j, np.int16(3), np.float32(0.1), np.float64(0.1), np.array(3)]
    agree(lambda m, x: [x + number for number in numbers], whole_numbers(9, dtype))


def test_a_python_float_brings_no_double_into_a_kernel():
    y = xp.ones(2, dtype=xp.float32) * 0.1
    assert "kernel" in xp.explain(y)
    assert "double" not in xp.explain(y)
    same(y, np.float32([0.1, 0.1]))


def test_integers_beyond_the_dtype_compare_but_do_not_add():
    def program(m, x):
        for number in (3, 300, -1, 2**70):
            yield from (x < number, x == number)

    agree(program, whole_numbers(9, "uint8"))
    x = xp.asarray(np.uint8([1]))
    same(x + 1, [2])
    # The operation is known by now, and its number must still be checked.
    with pytest.raises(OverflowError, match="300"):
        x + 300


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats_beyond_the_dtype_become_infinite(dtype):
    with pytest.warns(RuntimeWarning, match="overflow"):
        agree(lambda m, x: [x * 1e300, x + np.nan, x * -0.0, x * 1e-300], np.ones(3, dtype))


def test_comparisons_with_what_is_no_element():
    agree(lambda m, x: [x == None, x != None, m.less(2**70, 2**71)], np.arange(3))  # noqa: E711
    assert None not in xp.arange(3)


def test_scalars_stay_scalars():
    def program(m, x, z):
        for kept in (x[1].squeeze(), x[1].reshape(()), z[0].round(1)):
            alias = kept
            alias += 1
            yield kept
        yield x[0] ** 0.5

    agree(program, np.array([-np.inf, 2]), np.array([1.25j]))


def test_conversions():
    x = xp.asarray([2.5, 0.0, 7.0])
    assert (float(x[0]), int(x[0]), complex(x[2]), bool(x[1])) == (2.5, 2, 7 + 0j, False)
    assert (x.item(2), x.tolist(), round(x[0]), f"{x[0]:.2f}") == (7.0, [2.5, 0, 7], 2, "2.50")
    assert "abc"[x.argmax()] == "c"
    assert {x[2]: "found"}[7.0] == "found"


def test_text():
    x = xp.arange(4, dtype="int32").reshape(2, 2)
    assert repr(x) == "Array([[0, 1],\n       [2, 3]], dtype=int32)"
    assert (str(x), str(x[1, 1]), repr(x[1, 1])) == (str(x.get()), "3", "Array(3, dtype=int32)")
    assert repr(x[:0]) == "Array([], shape=(0, 2), dtype=int32)"


def test_printing_a_large_array_downloads_only_what_is_shown():
    host = whole_numbers((300, 2, 400))
    x = xp.asarray(host)
    with Counted() as spent:
        assert str(x) == str(host)
    assert spent.bytes_downloaded == 6 * 2 * 6 * 4
    assert "shape=(300, 2, 400)" in repr(x)


@pytest.mark.any_schedule
def test_elements_that_are_read_in_turn_come_a_page_at_a_time():
    host = np.arange(3000, dtype="int32") * 3
    a = xp.asarray(host)
    with Counted() as spent:
        assert [int(each) for each in a] == host.tolist()
    assert spent.kernels_launched <= 12

    def write_by_map():
        with a.map("rw") as memory:
            memory += 1

    source = "kernel void add(global int *x) { ++x[get_global_id(0)]; }"
    add = xp.Program(source).add
    for write in (lambda: a.__iadd__(1), write_by_map, lambda: add(a.size, None, a)):
        before = [a[place] for place in range(5) if int(a[place]) >= 0]
        write()
        assert [int(each) for each in before] == host[:5].tolist()
        host += 1
        assert [int(a[place]) for place in range(5)] == host[:5].tolist()
