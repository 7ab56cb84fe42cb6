"""Each skeleton, at the sizes where its loops end early, late and exactly."""

import numpy as np
import pytest
from support import Counted, agree, require_groups, same, twin, whole_numbers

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
    if family == "gpu":
        require_groups()
    with twin(
        schedule=family,
        target={"compute_units": 4, "has_global_fence": False, "has_deep_stack": True},
    ):
        result = function(xp.empty((1024, 1024), "float32"))
        assert explained(result) == skeletons


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.long_cases(dtype=["complex128"])
def test_maps_write_their_elements_and_no_others(dtype, schedule):
    def program(m, x, y):
        for start, length in [(0, 1), (3, 7), (16, 8), (32, 1025), (2048, 32771), (35001, 32768)]:
            y[start : start + length] = x[:length] + x[start : start + length]
            if m is xp:
                xp.compute()
        yield y

    agree(program, *whole_numbers((2, 70_000), dtype))


@pytest.mark.any_schedule
def test_a_large_map_on_a_cpu_has_a_loop_for_whole_vectors_and_the_same_bits():
    host = np.random.default_rng(0).normal(size=(400, 335)).astype("float32")
    with twin(schedule="cpu"):
        x = xp.asarray(host)
        few = xp.exp(x[:3, 1:]).get()
        many = xp.exp(x[:, 1:])
        assert "count = 8;" in xp.explain(many)
        same(many[:3], few)
        x[:, 1:-3] *= 2
    host[:, 1:-3] *= 2
    same(x, host)


def test_bytes_divided_by_a_scalar(schedule):
    """Unless they are widened first, this crashes the compiler of Rusticl's llvmpipe."""
    agree(lambda m, x: [x // 3, x % -7, x // -1], np.arange(-128, 128).astype("int8"))


@pytest.mark.parametrize("shape", [(32, 32), (33, 95), (3, 17, 300), (600, 20)])
@pytest.mark.long_cases(shape=[(32, 32), (600, 20)])
def test_transposes(shape, schedule):
    x = whole_numbers(shape)
    agree(lambda m, x, y: [x + y.mT, y.mT.copy()], x, x.mT[..., ::-1].copy())


SHAPES = [(1, 2), (5, 7), (3, 129), (1000, 3), (70, 1024), (2, 8200), (3, 100_003), (40_000, 20)]


@pytest.mark.parametrize("compute_units", [1, 100])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.long_cases(compute_units=[1])
@pytest.mark.long_cases(schedule=["cpu"], axis=[1])
def test_reductions_of_short_long_few_and_many_rows(axis, compute_units, schedule):
    with twin(schedule=schedule, target={"compute_units": compute_units}):
        for shape in SHAPES:
            x = whole_numbers(shape, below=100)
            agree(lambda m, x: [x.sum(axis) + 0, x.argmax(axis)], x)


@pytest.mark.parametrize("has_global_fence", [False, True])
@pytest.mark.gpu_schedule
def test_split_rows_are_merged_by_the_last_group_or_by_a_second_kernel(has_global_fence):
    device = xp.get_device()
    if has_global_fence and device.kind != "cpu" and not device.capabilities.inline_ptx:
        pytest.skip("this device has no fence between work-groups")
    with twin(schedule="gpu", target={"has_global_fence": has_global_fence, "compute_units": 8}):
        # The later rounds find the counters as the earlier ones left them.
        for seed, shape in enumerate([(3, 100_000), (3, 100_000), (5, 40_000), (70_000, 20)]):
            host, axis = whole_numbers(shape, seed=seed, below=100), int(np.argmax(shape))
            x = xp.asarray(host)
            with Counted() as spent:
                results = x.sum(axis) * 2, x.argmax(axis), x + 1
            assert spent.kernels_launched == 2 - has_global_fence
            for got, want in zip(results, (host.sum(axis) * 2, host.argmax(axis), host + 1)):
                same(got, want)


@pytest.mark.parametrize("length", [5, 512, 1023, 8192, 20_001])
@pytest.mark.long_cases(length=[512, 8192])
def test_rows_that_are_read_again_after_their_reduction(length, schedule):
    def program(m, x):
        shifted = x - x.max(axis=1, keepdims=True)
        yield shifted * shifted.sum(axis=1, keepdims=True)

    agree(program, whole_numbers((9, length), "int32"))


@pytest.mark.parametrize("max_group_size", [1, 48])
@pytest.mark.long_cases(max_group_size=[1])
def test_devices_with_small_work_groups(max_group_size):
    def program(m, x):
        return x + x.T, x.sum(), x.max(axis=0), x - x.min(axis=1, keepdims=True)

    with twin(schedule="gpu", max_group_size=max_group_size):
        agree(program, whole_numbers((70, 70), "int32"))


def test_64_bit_indices_give_the_same_values():
    require_groups()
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
    assert xp.memory.trim() >= n


@pytest.mark.long
@pytest.mark.parametrize(
    ("length", "dtype"), [(8193, "float32"), (8192, "float64"), (20_000, "float64")]
)
def test_rows_longer_than_a_usual_group_holds(length, dtype):
    def program(xp, a):
        centred = a - a.max(1, keepdims=True)
        yield centred * centred.sum(1, keepdims=True)
        yield (a * a).ravel()[:-1].sum(dtype="float64")

    with twin(schedule="gpu"):
        agree(program, whole_numbers((140, length), dtype))
