"""What loops save: launches that are bundled, and copies of edges that are already there."""

import gc
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from support import (
    Counted,
    agree,
    require_groups,
    same,
    start_python,
    synchronize_with_trouble,
    twin,
    waiting_groups,
    whole_numbers,
)

import clarion as xp
from clarion._compiler.schedule import gpu_tuning
from clarion._runtime import bundling
from clarion._runtime.driver import calls
from clarion._runtime.runtime import runtime_of

IN_BACKGROUND = bundling._in_background


@pytest.fixture(autouse=True)
def hot_at_once(monkeypatch):
    monkeypatch.setattr(bundling, "_HOT_LAUNCHES", 0)


def sweep(u):
    """Each statement needs the one before it, and the last one's result goes to a new block."""
    for i in range(1, 9):
        u[i] += u[i - 1] * 3
    u[:, 0] = u[:, 1]
    u[1:] += u[:-1]


def diffuse(u, steps):
    for _ in range(steps):
        u[1:] += u[:-1]


def test_a_hot_plans_small_kernels_are_one_launch(schedule):
    if schedule == "gpu":
        require_groups()
    host = whole_numbers((40, 24), "int64")
    u, launches = xp.asarray(host), []
    for _ in range(5):
        with Counted() as spent:
            sweep(u)
        launches.append(spent.kernels_launched)
        sweep(host)
    assert launches[:3] == [11] * 3 and launches[3] == launches[4] <= 2
    same(u, host)


def relax(m, u, v):
    """Large and small steps, dependent or not, with swaps and temporaries."""
    for _ in range(3):
        old = u.copy()
        u[1:-1, 1:-1] = old[2:, 1:-1] + old[:-2, 1:-1] - old[1:-1, 2:] + v[1:-1, :-2]
        u[0], v[0] = u[1], v[1]
        u[-1] = u[0]
        costly = (u // 3) * 5 + v
        v[1:] = costly[1:] - costly[:-1]
        del old, costly


@pytest.mark.any_schedule
def test_a_loop_is_one_launch_across_groups():
    hosts = [whole_numbers((61, 60), "int64", seed) for seed in range(2)]
    with waiting_groups():
        u, v = map(xp.asarray, hosts)
        launches, peaks = [], []
        for _ in range(12):
            with Counted() as spent:
                relax(xp, u, v)
            relax(np, *hosts)
            launches.append(spent.kernels_launched)
            peaks.append(xp.memory.stats().peak)
        assert launches[-1] <= launches[0] // 4 and peaks[-1] <= peaks[0] + u.nbytes + 512
        same(u, hosts[0])
        same(v, hosts[1])


@pytest.mark.any_schedule
def test_waiting_groups_do_not_hang_beside_other_streams_and_processes():
    """Other work takes compute units away, so that a launch's groups are not all resident."""
    is_gpu = xp.get_device().kind == "gpu"
    side, turns, results = 700 if is_gpu else 61, 300 if is_gpu else 8, []
    hosts = [whole_numbers((side, side), "int64", seed) for seed in range(2)]
    busy = (
        "import clarion as xp\na = xp.ones((4096, 4096))\nprint(float((a @ a)[0, 0]), flush=True)"
    )
    busy += "\nfor _ in range(3000): float((a @ a)[0, 0])"

    def loop():
        with device, xp.Stream():
            u, v = map(xp.asarray, hosts)
            for _ in range(turns):
                relax(xp, u, v)
                xp.compute(u)
            results.append((u.get(), v.get()))

    with waiting_groups() as device, ExitStack() as stack:
        if is_gpu:
            other = stack.enter_context(start_python("-c", busy))
            stack.callback(other.kill)
            other.stdout.readline()
        with Counted() as spent:
            threads = [threading.Thread(target=loop) for _ in range(3)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    assert spent.kernels_launched < 3 * turns * 15
    for _ in range(turns):
        relax(np, *hosts)
    np.testing.assert_array_equal(results, [hosts] * 3)


@pytest.mark.any_schedule
def test_a_loop_goes_on_while_its_bundles_are_built(fused, monkeypatch):
    if runtime_of().target.schedule == "gpu":
        require_groups()
    monkeypatch.setattr(bundling, "_in_background", IN_BACKGROUND)
    host, runtime, may_build = whole_numbers((40, 24), "int64"), runtime_of(), threading.Event()
    u, launches, kernels = xp.asarray(host), [], runtime.kernels.get

    def stalled(sources, **options):
        assert not any(x.name.startswith("bundle") for x in sources) or may_build.wait(120)
        return kernels(sources, **options)

    monkeypatch.setattr(runtime.kernels, "get", stalled)
    for number in range(6):
        if number == 5:
            may_build.set()
            bundling.wait()
        with Counted() as spent:
            sweep(u)
        launches.append(spent.kernels_launched)
        sweep(host)
    assert launches[:5] == [11] * 5
    assert launches[5] <= 2
    same(u, host)


@pytest.mark.any_schedule
def test_repeated_writes_copy_the_edges_once(fused):
    host = whole_numbers((40, 24), "int64")
    u = xp.asarray(host)
    with Counted() as spent:
        diffuse(u, 5)
    assert spent.kernels_launched == 6
    for array in (u, host):
        diffuse(array, 5 * (array is host) + 1)
        array[0] += 1
        diffuse(array, 2)
    same(u, host)


@pytest.mark.long
@pytest.mark.parametrize("program", [sweep, lambda u: diffuse(u, 4)])
def test_ctrl_c_at_any_call_repeats_and_loses_nothing(program, fused):
    host = whole_numbers((40, 24), "int64")
    u = xp.asarray(host)
    for troubled_call in [*range(12), *range(12)]:
        program(u)
        program(host)
        synchronize_with_trouble(KeyboardInterrupt, troubled_call)
        same(u, host)


@pytest.mark.long
def test_loops_on_an_array_that_does_not_fit():
    host = whole_numbers((40, 2000), "int64")
    with twin(limit="1MiB", interpret=False):
        u = xp.asarray(host)
        for _ in range(5):
            for array in (u, host):
                sweep(array)
                diffuse(array, 3)
            xp.compute(u)
        same(u, host)


def test_only_the_first_reader_of_an_upload_waits_for_it(fused):
    x, flushes = xp.asarray([1, 2]), []
    for _ in range(3):
        names = []
        with calls.intercept(names.append):
            xp.compute(y := x + x)
        flushes.append(names.count("clFlush"))
        same(y, [2, 4])
    # The queue of the uploads is flushed for the wait.
    assert flushes == [2, 1, 1]


def test_a_loop_of_rolls_and_joins_holds_only_what_it_needs(fused):
    def program(m, x):
        for _ in range(30):
            x = m.roll(x, (1, -2), (0, 1))
            x = m.concatenate([x[1:], x[:1]])
        return x

    host = np.arange(64 * 64).reshape(64, 64)
    with Counted() as spent:
        x = program(xp, xp.asarray(host))
    same(x, program(np, host))
    assert spent.kernels_launched == 30 * (4 + 2)
    assert xp.memory.stats().peak <= 4 * host.nbytes


def eliminate(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]


def test_shrinking_slices_are_planned_without_compiles_or_garbage(fused):
    first, second = (whole_numbers((side, side), "int32") for side in (15, 13))
    a, b = xp.asarray(first), xp.asarray(second)
    eliminate(a)
    xp.synchronize()
    # The kernels of earlier tests' devices take several collections to go.
    while gc.collect():
        pass
    gc.disable()
    try:
        with Counted() as spent:
            eliminate(b)
            xp.compute(b)
        assert (spent.programs_built, gc.collect()) == (0, 0)
    finally:
        gc.enable()
    for array, host in ((a, first), (b, second)):
        eliminate(host)
        same(array, host)


@pytest.mark.any_schedule
def test_a_large_stencil_takes_several_lines_at_once(monkeypatch):
    monkeypatch.setattr(gpu_tuning, "_MIN_STACKED_ELEMENTS", 0)

    def program(m, a):
        yield a[0, 2:, 1:-1] + a[0, :-2, 1:-1] - a[0, 1:-1, 2:] * a[0, 1:-1, :-2]
        a[1:-1, 1:, 1:] += a[2:, :-1, 1:] - a[:-2, 1:, :-1]
        assert m is np or "args.bands" in xp.explain(a)
        yield a

    with twin(schedule="gpu"):
        agree(program, whole_numbers((4, 39, 45), "float32"))
