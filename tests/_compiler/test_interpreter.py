"""Small work runs in the interpreter: NumPy's values, a fused kernel's bits, and few builds."""

import os
import random

import numpy as np
import pytest
from support import DTYPES, INTEGERS, Counted, agree, edge_values, quiet, same, twin, whole_numbers

import clarion as xp
from clarion._compiler.operations import UFUNCS
from clarion._runtime.runtime import runtime_of

pytestmark = pytest.mark.any_schedule

# Each dtype and each costly function takes a compile. `make test-interpreter` has them all.
IS_FULL = bool(os.environ.get("INTERPRETER_MATRIX"))
LONG = [pytest.param(x, marks=pytest.mark.long) for x in ("bool", "uint64", "float16", "complex64")]
SOME_DTYPES = DTYPES if IS_FULL else ["int8", "float32", *LONG]


@pytest.fixture(params=["cpu", "gpu"])
def family(request):
    if request.param == "cpu" and xp.get_device().kind != "cpu":
        pytest.skip("a GPU's compiler takes minutes over the interpreter for CPUs")
    return request.param


@pytest.fixture
def interpreted(family):
    with twin(schedule=family, interpret=True) as device:
        yield
        assert runtime_of(device).plans_made == 0


def on_both_tiers(family, program, *inputs):
    """Compare the bits of all that a program yields, but for those of a NaN."""
    found = []
    for interpret in (True, False):
        with twin(schedule=family, interpret=interpret):
            results = list(program(*map(xp.asarray, inputs)))
            found.append([(label, each.get()) for label, each in results])
            assert (runtime_of().plans_made == 0) is interpret
    for (label, first), (_, second) in zip(*found, strict=True):
        for part in (np.real, np.imag):
            ours, theirs = part(first), part(second)
            np.testing.assert_array_equal(ours, theirs, err_msg=label, strict=True)
            assert (np.signbit(ours) == np.signbit(theirs))[ours == 0].all(), label


def takes(name, dtype):
    ufunc = getattr(np, name)
    try:
        ufunc.resolve_dtypes((np.dtype(dtype),) * ufunc.nin + (None,))
    except TypeError:
        return False
    return True


@pytest.mark.parametrize("dtype", SOME_DTYPES)
@pytest.mark.long_cases(dtype=["int8"], family=["gpu"])
def test_every_operation_gives_the_bits_of_a_fused_kernel(family, dtype):
    edges, generator = edge_values(dtype), np.random.default_rng(0)
    ordinary = abs(generator.normal(0, 3, 40)).astype(dtype)
    values = np.concatenate([edges, ordinary])
    first, second = generator.choice(values, (2, 1501))
    names = [name for name in UFUNCS if takes(name, dtype)]
    if not IS_FULL:
        costly = ("exp", "sin", "remainder") if dtype == "float32" else ("remainder",)
        names = [name for name in names if UFUNCS[name].cost == 1 or name in costly]

    def program(x, y):
        for name in names:
            other = y & 63 if name == "power" and dtype[0] == "i" else y
            yield name, getattr(xp, name)(*(x, other)[: getattr(np, name).nin])

    on_both_tiers(family, program, first, second)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", SOME_DTYPES)
@pytest.mark.long_cases(dtype=["int8"])
def test_every_cast_gives_the_bits_of_a_fused_kernel(family, dtype):
    with quiet():
        wide = np.array([300.7, -300.7, 7e4, 3e9, -3e9, 1e19, 1 + 2.0**-11]).astype(dtype)

    def program(x):
        for target in DTYPES:
            yield target, x.astype(target)
            if np.can_cast(x.dtype, target):
                yield f"{target} operand", x + xp.zeros(1, target)

    on_both_tiers(family, program, np.concatenate([edge_values(dtype), wide]))


@pytest.mark.parametrize(
    "dtype", ["int16", "float32", pytest.param("complex128", marks=pytest.mark.long)]
)
def test_reductions_and_products(interpreted, dtype):
    def program(m, a):
        for axis in (None, 0, 2, (0, 2), (1, 2)):
            yield from (a.sum(axis), a[::-1, 1:].max(axis, keepdims=True), a.T.min(axis))
            yield (a.real > 7).any(axis)
        yield from (a.real.argmax(), a.real.argmin(1), a.real.T.argmax(2), a[0, :2, :3].prod(1))
        yield from (a[0, 0] @ a[1, 1], a[0] @ a[1, 0], a[0, :4] @ a[1, :3].T)

    values = whole_numbers((3, 7, 13), dtype)
    agree(program, np.where(values == 0, 1, values) if dtype[0] != "i" else values)


def test_the_first_nan_is_the_extreme_and_a_sum_starts_from_zero(interpreted):
    def program(m, a, zeros):
        yield from (a.argmax(), a.argmin(), a.max(), a[4:].argmax(), zeros.sum())

    agree(
        program, np.array([1, 9, np.nan, np.nan, 3, 3, 2], "float32"), np.full(5, -0.0, "float32")
    )


def test_writes_that_overlap_their_operands(interpreted):
    def program(m, a, b):
        a[1:] += a[:-1]
        a[:, ::-1] = a
        a -= a[2, 3]
        a[:, 0], a[:, 1] = a[:, 1] * 2, a[:, 0] + a[0, 0]
        first = a[0, 0]
        a[0, 0], a[1, 1] = a[1, 1], first
        b += a[0]
        b.view("int16")[1:] = b.view("int16")[:-1].copy()
        return a, b, first, a + a.T

    agree(program, whole_numbers((9, 9), "int64"), whole_numbers(9, "int32"))


def test_indexing(interpreted):
    def program(m, a, i):
        yield from (a[i], a[:, i], a[i, i[::-1]], a[i[:, None], i], (a * 2)[i] + 1)
        a[i] = 3
        yield a

    agree(program, whole_numbers((6, 6), "int8"), np.array([0, -1, 3, 3, -6], "int16"))
    with pytest.raises(IndexError, match="out of bounds"):
        xp.arange(5)[xp.asarray([1, 5])].get()


def test_many_axes_and_many_arrays(family):
    host = whole_numbers((2, 3) * 3, "int32")
    with twin(schedule=family, interpret=True):
        agree(lambda m, a: [a + a.transpose(2, 1, 4, 5, 0, 3), a.T.copy()], host)
        agree(lambda m, a: [a + k for k in range(100)], host)
        agree(lambda m, *arrays: [sum(arrays)], *whole_numbers((100, 5), "int32"))


def test_temporaries_beyond_the_streams_own_memory(interpreted):
    def program(m, a):
        parts = [a * k for k in range(12)]
        total = sum(parts)
        del parts
        return [total]

    agree(program, whole_numbers(16_000, "int64"))


STEPS = [
    lambda m, x, y: x * 0.5 + y,
    lambda m, x, y: m.sqrt(abs(x)),
    lambda m, x, y: m.maximum(x, y) - 0.25,
    lambda m, x, y: m.where(x > y, x - y, y),
    lambda m, x, y: x[::-1] / (x.max() - x.min() + 1),
]


@pytest.mark.parametrize("reads", [False, True])
def test_steps_that_never_repeat_build_at_most_two_programs(family, cold, reads):
    hosts = np.random.default_rng(0).random((2, 50), "float32")
    steps = random.Random(0).choices(STEPS, k=2000)

    def program(m, x, y):
        for step in steps:
            x = step(m, x, y)
            if reads and x[0] > 0.5:
                y = y[::-1]
        return [x]

    with twin(schedule=family, interpret=True), Counted() as spent:
        agree(program, *hosts)
    assert 1 <= spent.programs_built <= 2


def test_a_scalar_accumulation_builds_at_most_two_programs(family, cold):
    def program(m, a):
        total = 0
        for each in a:
            total += each * each
        return [total]

    with twin(schedule=family, interpret=True), Counted() as spent:
        agree(program, np.random.default_rng(0).random(1000, "float32"))
    assert 1 <= spent.programs_built <= 2
    assert spent.kernels_launched <= 6


def test_work_is_fused_once_repeating_it_has_paid_for_that(family):
    host, plans = whole_numbers(16_000, "int32"), []
    with twin(schedule=family, interpret=True):
        x = xp.asarray(host)
        for _ in range(1000):
            for a in (x, host):
                a[...] = (a * 3 + 1) % 1000 - a
            xp.compute(x)
            plans.append(runtime_of().plans_made)
        same(x, host)
    assert plans[2] == 0 and plans[-1] == 1


@pytest.mark.long
def test_an_interpreter_with_some_ninety_cases(interpreted):
    """Rusticl's llvmpipe crashes on a switch that long."""
    names = ["add", "subtract", "multiply", "maximum", "minimum", "less", "equal", "greater"]
    of_integers = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
    of_integers += ["floor_divide", "remainder", "logical_xor"]

    def program(m, *arrays):
        for x in arrays:
            for name in names + of_integers * (x.dtype.kind != "f"):
                yield getattr(m, name)(x, x[::-1])

    agree(program, *(whole_numbers(9, dtype) for dtype in [*INTEGERS, "float32", "float16"]))
