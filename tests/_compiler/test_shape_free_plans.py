"""One plan serves many shapes, and its guards refuse those that it would get wrong."""

import operator
import random

import numpy as np
import pytest
from support import Counted, agree, same, twin, whole_numbers

import clarion as xp
from clarion._compiler.plan import make_plan
from clarion._compiler.schedule import tiling
from clarion._core import aliasing
from clarion._native import TILED, example
from clarion._runtime import recovery
from clarion._runtime.executable import instructions_of
from clarion._runtime.runtime import runtime_of


def test_a_thousand_large_shapes_plan_at_most_ten_times(schedule):
    host, generator = whole_numbers((300, 700), "int32"), random.Random(0)
    shapes = generator.sample([(n, m) for n in range(100, 300) for m in range(400, 700)], 1000)
    x = xp.asarray(host)
    for number, (n, m) in enumerate(shapes):
        result = x[:n, :m] * 3 + x[1 : n + 1, :m]
        xp.compute(result)
        if number % 50 == 0:
            same(result, host[:n, :m] * 3 + host[1 : n + 1, :m])
    assert 1 <= runtime_of().plans_made <= 10


def test_so_do_a_thousand_large_sums(schedule):
    host = whole_numbers(120_000, "int32")
    x, sizes = xp.asarray(host), random.Random(0).sample(range(40_000, 120_000), 1000)
    for size in sizes:
        same((x[:size] * 2).sum(), (host[:size] * 2).sum())
    assert 1 <= runtime_of().plans_made <= 10


@pytest.mark.parametrize("name", ["sort", "cumsum", "fft"])
def test_a_repeated_primitive_is_planned_once(name):
    def call(m, a):
        return m.fft.fft(a + 1) if name == "fft" else getattr(m, name)(a + 1)

    with twin(schedule="gpu"):
        for seed in range(3):
            host = whole_numbers(4096, seed=seed)
            result = call(xp, xp.asarray(host))
            np.testing.assert_allclose(result.get(), call(np, host), atol=1e-3)
            assert runtime_of().plans_made == 1


def test_a_gather_fuses_with_the_work_before_and_after_it(schedule):
    hosts = whole_numbers(5000), whole_numbers(3000, "int64", below=5000), whole_numbers(3000)
    a, index, b = map(xp.asarray, hosts)
    with Counted():
        before = xp.counters()
        xp.compute(result := (a * 2)[index] + b)
        spent = xp.counters() - before
    assert (spent.kernels_launched, spent.bytes_downloaded) == (1, 0)
    same(result, (hosts[0] * 2)[hosts[1]] + hosts[2])


def test_a_scatter_fuses_with_the_work_before_it(schedule):
    host, rows = whole_numbers((50, 40)), whole_numbers((1, 40), seed=1)
    a, values = xp.asarray(host), xp.asarray(rows)
    with Counted() as spent:
        a[[7]] = values * 2 + 1
    host[[7]] = rows * 2 + 1
    assert spent.kernels_launched == 1
    same(a, host)


def shifted_update(m, a, first, second, step):
    """One form of tape. Its operand lies apart from its target, between its elements, or on it."""
    a[first : first + 600 : step] += a[second : second + 600 : step]
    return [a]


# Each of the first two is planned without a temporary, which would be wrong for what follows it.
PLACES = [(0, 700, 2), (4, 5, 2), (4, 2, 2), (100, 40, 3), (9, 9, 2), (2, 1, 1)]


def run_shifted_updates():
    for places in PLACES:
        agree(lambda m, a, x=places: shifted_update(m, a, *x), np.arange(1500))


def test_a_plan_is_not_used_where_its_operands_overlap_otherwise(schedule):
    run_shifted_updates()


@pytest.mark.any_schedule
def test_that_test_fails_without_the_guards(monkeypatch):
    monkeypatch.setattr(
        "clarion._compiler.instructions.may_overlap",
        lambda *regions: aliasing.overlap(*(each.each(example) for each in regions)),
    )
    with twin(schedule="cpu"), pytest.raises(AssertionError, match="result 0"):
        run_shifted_updates()


def launches_of(steps, arguments, registers):
    return [
        (
            step.launch.source.name,
            step.launch.slots,
            step.launch.packed(arguments),
            [(slot, tiling.value_of(nbytes, registers)) for slot, nbytes in step.allocate],
        )
        for step in steps
    ]


PROGRAMS = {
    "map": lambda a: a[1:] * a[:-1] + a[0],
    "transposed": lambda a: a.T.copy() + 1,
    "rows": lambda a: a.sum(1),
    "columns": lambda a: a.argmax(0),
    "phases": lambda a: a - a.max(1, keepdims=True),
    "product": lambda a: a @ a.T,
    "reshaped": lambda a: (a + 1).reshape(-1)[::3] * 2,
    "update": lambda a: operator.iadd(a[1:], a[:-1]),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("nvidia", [False, True])
def test_a_plan_that_is_found_is_the_one_that_would_be_made(schedule, name, nvidia, monkeypatch):
    """Any choice of the planner's that no guard covers shows here. Nothing is built or run."""
    runtime, generator, checked = runtime_of(), random.Random(1), []
    features = {"has_global_fence": True, "has_warps": True, "largest_group_size": 1024}
    runtime.target = runtime.target._replace(compute_units=8, **features if nvidia else {})

    def compare(run):
        tape = run.tape
        fresh = make_plan(instructions_of(tape), set(tape.live_slots()), runtime.target)
        found, made = (
            launches_of(steps, tape.arguments, tape.arguments.snapshot())
            for steps in (run.plan.steps, fresh.steps)
        )
        assert found == made
        checked.append(found)
        run.receipts.extend([TILED] * len(run.plan.steps))
        run.has_failed = True

    whole = xp.empty(1 << 23, "int32")
    monkeypatch.setattr(recovery.Run, "_build", compare)
    for _ in range(150):
        rows, columns = (int(2 ** generator.uniform(1.6, 11)) for _ in range(2))
        pitch, start = columns + generator.choice([0, 0, 1, 4]), generator.randrange(5)
        a = whole[start : start + rows * pitch].reshape(rows, pitch)[:, :columns]
        xp.compute(PROGRAMS[name](a))
    assert runtime.plans_made < len(checked) == 150
