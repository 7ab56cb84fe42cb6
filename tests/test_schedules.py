"""Each skeleton, at the sizes where its loops end early, late and exactly."""

import numpy as np
import pytest
from support import agree, same, twin, whole_numbers

import clarion as xp


def explained(*arrays):
    """The skeleton of each pending kernel."""
    lines = xp.explain(*arrays).splitlines()
    return [
        line.split()[2].partition("_")[0]
        for line in lines
        if line[:8].rstrip("123456789") == "kernel "
    ]


@pytest.mark.parametrize(
    ("family", "function", "skeletons"),
    [
        ("gpu", lambda x: x + 1, ["map"]),
        ("gpu", lambda x: x + x.T, ["transpose"]),
        ("gpu", lambda x: x.sum(), ["reduce", "reduce"]),
        ("cpu", lambda x: x + x.T, ["map"]),
        ("cpu", lambda x: x.sum(axis=1), ["rows"]),
        ("cpu", lambda x: x.sum(axis=0), ["columns", "columns"]),
    ],
)
def test_the_skeleton_suits_the_work(family, function, skeletons):
    with twin(schedule=family, target={"compute_units": 4}):
        result = function(xp.empty((1024, 1024), "float32"))
        assert explained(result) == skeletons


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_maps_write_their_elements_and_no_others(dtype, schedule):
    def program(m, x, y):
        for start, length in [(0, 1), (3, 7), (16, 8), (32, 1025), (2048, 32771), (35001, 32768)]:
            y[start : start + length] = x[:length] + x[start : start + length]
            if m is xp:
                xp.compute()
        yield y

    agree(program, *whole_numbers((2, 70_000), dtype))


@pytest.mark.parametrize("shape", [(32, 32), (33, 95), (3, 17, 300), (600, 20)])
def test_transposes(shape, schedule):
    x = whole_numbers(shape)
    agree(lambda m, x, y: [x + y.mT, y.mT.copy()], x, x.mT[..., ::-1].copy())


SHAPES = [(1, 2), (5, 7), (3, 129), (1000, 3), (70, 1024), (2, 8200), (3, 100_003), (40_000, 20)]


@pytest.mark.parametrize("compute_units", [1, 100])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_short_long_few_and_many_rows(axis, compute_units, schedule):
    with twin(schedule=schedule, target={"compute_units": compute_units}):
        for shape in SHAPES:
            x = whole_numbers(shape, below=100)
            agree(lambda m, x: [x.sum(axis) + 0, x.argmax(axis)], x)


@pytest.mark.parametrize("length", [5, 512, 1023, 8192, 20_001])
def test_rows_that_are_read_again_after_their_reduction(length, schedule):
    def program(m, x):
        shifted = x - x.max(axis=1, keepdims=True)
        yield shifted * shifted.sum(axis=1, keepdims=True)

    agree(program, whole_numbers((9, length), "int32"))


@pytest.mark.parametrize("max_group_size", [1, 48])
def test_devices_with_small_work_groups(max_group_size):
    def program(m, x):
        return x + x.T, x.sum(), x.max(axis=0), x - x.min(axis=1, keepdims=True)

    with twin(schedule="gpu", max_group_size=max_group_size):
        agree(program, whole_numbers((70, 70), "int32"))


def test_64_bit_indices_give_the_same_values():
    host = whole_numbers((70, 70), "int32")
    with twin(schedule="gpu", target={"narrow_limit": 100}):
        x = xp.asarray(host)
        results = x[::-1] + x.T, x[1:, ::2] * 2, x.sum(axis=0), x.argmax()
        assert "typedef int index" not in xp.explain(results)
    for got, want in zip(
        results, (host[::-1] + host.T, host[1:, ::2] * 2, host.sum(0), host.argmax())
    ):
        same(got, want)


@pytest.mark.long
def test_more_than_2_to_the_31_elements(schedule):
    n = 2**31 + 9
    if xp.get_device().capabilities.max_allocation < n:
        pytest.skip("the device has no allocation of 2 GiB")
    x = xp.zeros(n, dtype=xp.uint8)
    xp.compute(x)
    x[n - 2] = 1
    same(xp.argmax(x), n - 2)
    same(xp.count_nonzero(x), 1)
    same(x[:: -(2**30)], np.uint8([0, 0, 0]))
    same(x[7 :: 2**30], np.uint8([0, 0, 1]))
    del x
    xp.memory.trim()
