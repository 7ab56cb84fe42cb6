"""How many kernels are launched and how many programs are built."""

import numpy as np
import pytest
from support import Counted, close, output_of, same, twin, whole_numbers

import clarion as xp
from clarion._bench import workloads
from clarion._runtime import tape
from clarion._runtime.driver.queue import MAX_IN_FLIGHT
from clarion._runtime.runtime import runtime_of


def dot(m, a, b):
    return (a * b).sum()


def layer_norm(m, a, b):
    return (a - a.mean(axis=1, keepdims=True)) / a.std(axis=1, keepdims=True) + 10


def heat_step(u):
    u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


@pytest.mark.parametrize(
    ("function", "most"),
    [
        (workloads.chain, 1),
        (workloads.stencil, 1),
        (workloads.softmax, 1),
        (layer_norm, 1),
        (dot, 2),
    ],
)
@pytest.mark.parametrize("shape", [(33, 47), (512, 2048)])
@pytest.mark.long_cases(shape=[(33, 47)])
def test_kernels_per_expression(function, most, shape, schedule):
    hosts = np.random.default_rng(0).random((2, *shape), "float32")
    a, b = map(xp.asarray, hosts)
    with Counted() as spent:
        result = function(xp, a, b)
    assert 1 <= spent.kernels_launched <= most
    close(result, function(np, *hosts.astype("float64")).astype("float32"), 8)


def test_only_live_results_are_computed_and_stored(fresh):
    a = xp.asarray(whole_numbers(1 << 16))
    with Counted() as spent:
        xp.exp(a).sum()
    assert spent.kernels_launched == 0
    with Counted() as spent:
        doubled, shifted = (a + 1) * 2, (a + 1) - 3
    assert spent.kernels_launched == 1
    assert xp.memory.stats().peak == a.nbytes + doubled.nbytes + shifted.nbytes


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_a_loop_that_is_never_read_stays_bounded(family, cold):
    host = np.random.default_rng(0).random((128, 128), "float32")
    with twin(schedule=family), Counted() as spent:
        tape, u = runtime_of().current.tape, xp.asarray(host)
        for _ in range(1000):
            heat_step(u)
            assert tape.length <= 512
            assert len(tape.queue._in_flight) <= MAX_IN_FLIGHT
        memory = xp.memory.stats()
    assert 1 <= spent.programs_built <= 8
    assert memory.peak + memory.cached <= 4 * host.nbytes
    for _ in range(1000):
        heat_step(host)
    same(u, host)


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_scalars_and_lengths_are_arguments(family, cold):
    with twin(schedule=family), Counted() as spent:
        x = xp.zeros(4)
        for k in range(1, 101):
            x = x + k
            same(x[0], k * (k + 1) // 2)
            same(xp.sum(xp.ones(k)), k)
    assert 1 <= spent.programs_built <= 6


@pytest.mark.long
@pytest.mark.parametrize("read", [float, lambda x: x], ids=["to the host", "on the device"])
def test_100_000_reads_and_writes_of_elements_hold_constant_memory(read, cold):
    host, runtime = np.arange(1000.0), runtime_of()
    x, sizes = xp.asarray(host), []
    with Counted() as spent:
        for part in range(5):
            for a in (host, x):
                for k in range(20_000 * part, 20_000 * (part + 1)):
                    a[k % 1000] = (read(a[k * 7919 % 1000]) + k) % 1009
            same(x, host)
            memory = xp.memory.stats()
            sizes.append((memory.in_use, memory.cached, memory.peak))
    # A plan that has become hot is built once more, as one kernel.
    assert 1 <= spent.programs_built <= 4 and len(runtime.kernels._kernels) <= 8
    assert len(set(sizes[1:])) == 1, sizes
    assert runtime.plans_made <= 4


def test_a_loop_over_shrinking_slices_builds_little(cold):
    host = whole_numbers((60, 60), "int64")
    x = xp.asarray(host)
    with Counted() as spent:
        for a in (host, x):
            for k in range(59):
                a[k + 1 :, k:] -= a[k, k:] * 3
                int(a[k, k])
    assert 1 <= spent.programs_built <= 8
    same(x, host)


def test_a_second_process_builds_nothing(tmp_path):
    code = """
x = xp.zeros(4)
for k in range(1, 101):
    x = x + k
    total = float(x[0]) + float(xp.ones(k).sum())
print(total, xp.counters().programs_built)"""
    first, second = (output_of(code, CLARION_CACHE_DIR=tmp_path).split() for _ in range(2))
    assert first[0] == second[0] == "5150.0"
    assert int(first[1]) > int(second[1]) == 0


def test_long_and_wide_expressions_are_cut_to_fit():
    hosts = whole_numbers((80, 10), "int32")
    with twin(max_parameter_size=256), Counted() as spent:
        total = sum(xp.asarray(host) * k for k, host in enumerate(hosts))
    assert 1 < spent.kernels_launched < 80
    same(total, sum(host * k for k, host in enumerate(hosts)))


def test_forgetting_plans_changes_no_value(fused, monkeypatch):
    monkeypatch.setattr(tape, "MAX_PLAN_WEIGHT", 7)
    x = xp.arange(5)
    for k in range(20):
        x = (x + 1) * 1
        same(x, np.arange(5) + k + 1)


def test_eager_mode_launches_each_operation_at_once():
    with twin(eager=1):
        a = xp.asarray([1.0, 2.0])
        before = xp.counters()
        b = (a + 1) * a - 2
        assert (xp.counters() - before).kernels_launched == 3
        same(b, [0.0, 4.0])


def test_explain_shows_kernels_cuts_and_lines_without_running_them(fused):
    a = xp.asarray(whole_numbers((40, 40)))
    before = xp.counters()
    b = xp.sqrt(abs(a)).sum(axis=0)[:5] + 1
    text = xp.explain(b)
    assert xp.counters() == before
    assert "4 pending operations in 2 kernels" in text
    assert "test_fusion.py" in text
    assert "sqrt(" in text
    xp.compute(b)
    assert (xp.counters() - before).kernels_launched == 2
    assert xp.explain(b) == "nothing is pending"


def test_transfers_are_counted():
    with Counted() as spent:
        xp.asarray(np.ones(100, "float32"))[:10].get()
    assert (spent.bytes_uploaded, spent.bytes_downloaded) == (400, 40)
