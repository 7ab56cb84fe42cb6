"""Clarion's arrays as Dask's chunks: in threads, and on real worker processes on loopback."""

import os
import pickle
import signal
import sys
import tracemalloc
from contextlib import contextmanager
from unittest import mock

import cloudpickle
import dask
import dask.array as da
import distributed
import numpy as np
import psutil
import pytest
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed.protocol import deserialize, serialize
from support import MIB, ROOT, Counted, finish, output_of, same, start_python, twin, whole_numbers

import clarion as xp
from clarion.dask import DevicePlugin, local_cluster

pytestmark = pytest.mark.any_schedule

HOST = whole_numbers((8, 8), "float64")


def on_device(host, chunks=4):
    return da.from_array(host, chunks).to_backend("clarion")


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def with_nans(np, x):
    return np.where(x == 2, float("nan"), x)


EVERYDAY = {
    "elementwise": lambda np, x: [
        np.where(x > 0, np.sqrt(abs(x)), x.T).clip(-3, 2).astype("float32"),
        x + HOST,
    ],
    "indexing": lambda np, x: [x[1:7, ::2], x[3, 4], x[[5, 1, 7]], x[x > 0], assigned(x, 2, 7)],
    "shapes": lambda np, x: [np.stack([x, x]), np.roll(x, 3, 0), x.ravel(), np.pad(x, 1)],
    "reductions": lambda np, x: [x.sum(), x.mean(1), x.max(0), x.std(), x.var(0), x.argmin(0)],
    "nans": lambda np, x: [np.nanmean(with_nans(np, x), 0), np.nanstd(with_nans(np, x))],
    "products": lambda np, x: [x @ x, np.tensordot(x, x, 1), np.einsum("ij,kj->ik", x, x)],
    "others": lambda np, x: [x.cumsum(0), x.argmax(), np.unique(x), np.percentile(x[0, :4], [50])],
}


def check_everyday_operations():
    for kind, program in EVERYDAY.items():
        results = dask.compute(*program(da, on_device(HOST, (4, 8))), scheduler="threads")
        for got, want in zip(results, program(np, HOST), strict=True):
            assert isinstance(got, xp.Array), kind
            np.testing.assert_allclose(got.get(), want, rtol=1e-14, strict=True, err_msg=kind)
    print("agreed")


@pytest.mark.long
def test_everyday_operations():
    """In a process of its own, where PoCL can be told to compile each kernel only once."""
    code = "import test_dask; test_dask.check_everyday_operations()"
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    assert output_of(code, PYTHONPATH=path, POCL_WORK_GROUP_SPECIALIZATION=0) == "agreed"


@pytest.mark.long
def test_the_backend_creates_chunks_on_the_device():
    with dask.config.set({"array.backend": "clarion"}):
        fills = [da.zeros(4, chunks=2), da.ones(4, chunks=2), da.full(4, 2.5, chunks=2)]
        empty, steps = da.empty((4, 2), chunks=2), da.arange(1, 9, 2, chunks=2)
    for each in (*fills, empty, steps):
        assert isinstance(each._meta, xp.Array)
    for fill, value in zip(fills, (0.0, 1.0, 2.5)):
        same(fill.compute(), np.full(4, value))
    same(steps.compute(), np.arange(1, 9, 2))
    assert isinstance(empty.blocks[0].compute(), xp.Array)
    assert steps.name != da.arange(1, 9, 2, chunks=2).name
    back = steps.to_backend("numpy")
    assert type(back._meta) is type(back.compute()) is np.ndarray


@pytest.mark.long
@pytest.mark.parametrize("generator", [da.random.default_rng, da.random.RandomState])
def test_random_chunks_differ_and_repeat(generator):
    with dask.config.set({"array.backend": "clarion"}):
        first, again = (generator(7).normal(3, 2, (2, 5000), chunks=(1, 5000)) for _ in "12")
    with Counted() as spent:
        values = first.compute()
    assert spent.bytes_uploaded == 0
    same(values, host := again.compute().get())
    assert abs(host.mean() - 3) < 0.1 and abs(host.std() - 2) < 0.1
    assert abs(np.corrcoef(host)[0, 1]) < 0.1


@pytest.mark.long
def test_random_choices():
    with dask.config.set({"array.backend": "clarion"}):
        chosen = da.random.default_rng(0).choice(3, 100).compute()
    assert isinstance(chosen, xp.Array) and set(chosen.tolist()) == {0, 1, 2}


def test_an_operator_leaves_a_dask_array_lazy():
    a, x = xp.asarray(HOST), da.from_array(HOST, 8)
    for total in (a + x, x + a):
        assert isinstance(total, da.Array)
        same(total.compute(), HOST * 2)


def test_each_task_is_one_kernel_that_has_run_when_it_ends():
    x = on_device(HOST)
    y = (x * 2 + 1).map_blocks(lambda block: abs(block) - 3) * x
    xp.synchronize()
    before = xp.counters()
    y = y.persist(scheduler="threads", num_workers=4)
    assert (xp.counters() - before).kernels_launched == y.npartitions == 4
    assert xp.explain() == "nothing is pending"
    np.testing.assert_array_equal(y.to_backend("numpy"), (abs(HOST * 2 + 1) - 3) * HOST)


def test_tasks_use_the_callers_device(fresh):
    for chunk in on_device(HOST).persist(scheduler="threads").dask.values():
        assert chunk.device is fresh


def beyond_the_end(block, then_fail=False):
    taken = block[xp.asarray([99])]
    if then_fail:
        raise KeyError("the task's own")
    return taken


@pytest.mark.long
@pytest.mark.parametrize("then_fail", [False, True])
def test_an_error_on_the_device_belongs_to_its_task(then_fail):
    task = dask.delayed(beyond_the_end)(xp.asarray(HOST), then_fail)
    with pytest.raises(KeyError if then_fail else IndexError):
        task.compute()
    xp.synchronize()


def test_sizes_and_tokens():
    a = xp.asarray(HOST)
    wide = xp.broadcast_to(a, (1000, 8, 8))
    with Counted() as spent:
        assert (sizeof(a), sizeof(a[:2]), sizeof(wide)) == (512, 128, 512)
        assert tokenize(wide) != tokenize(wide[1:])
    assert spent.bytes_downloaded == 1024
    token = tokenize(a, ensure_deterministic=True)
    assert token == tokenize(xp.asarray(HOST))
    assert token not in (tokenize(HOST), tokenize(a.T), tokenize(a.view("int64")))
    with a[3].map() as row:
        row += 1
    assert tokenize(a) != token


def test_frames_are_out_of_band_and_load_on_the_receivers_device():
    a, receiver = xp.asarray(HOST), twin()
    cases = [(a, HOST), (a.T, HOST.T), (a[:0], HOST[:0]), (a[1, 2], HOST[1, 2])]
    for x, want in [*cases, (xp.broadcast_to(a[0], (99, 8)), np.broadcast_to(HOST[0], (99, 8)))]:
        header, (frame,) = serialize(x, serializers=["dask"], on_error="raise")
        assert frame.nbytes == sizeof(x)
        with receiver:
            loaded = deserialize(header, [frame])
        assert loaded.device is receiver
        same(loaded, want)
    tracemalloc.start()
    serialize(xp.asarray(FIELD), serializers=["dask"], on_error="raise")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert FIELD.nbytes <= peak < 1.5 * FIELD.nbytes
    frames = []
    stream = pickle.dumps({"count": 1, "total": a}, 5, buffer_callback=frames.append)
    assert len(stream) < a.nbytes
    same(pickle.loads(stream, buffers=frames)["total"], HOST)


@pytest.mark.long
@pytest.mark.parametrize(
    "order", ["clarion, distributed, dask.array", "dask.array, distributed, clarion"]
)
def test_registration_needs_no_import_and_causes_none(order):
    first, second, last = order.split(", ")
    code = f"""
import sys, {first}
assert not ("dask" in sys.modules and "clarion" in sys.modules)
import {second}
assert "{last}" not in sys.modules
import {last}
print(
    dask.array.chunk_types.is_valid_chunk_type(clarion.Array),
    dask.array.dispatch.tensordot_lookup.dispatch(clarion.Array) is clarion.tensordot.__wrapped__,
    callable(distributed.protocol.dask_deserialize.dispatch(clarion.Array)),
)"""
    result = finish(start_python("-c", code))
    assert (result.stdout, result.stderr) == ("True True True\n", "")


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "clarion.dask")
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'clarion\[dask\]'"):
        import clarion.dask  # noqa: F401


def test_bad_requests_start_nothing():
    for options, error, message in [
        ({"devices": "gpu"}, TypeError, r"write \['gpu'\]"),
        ({"devices": []}, ValueError, "empty"),
        ({"devices": [1.5]}, TypeError, "an index or a name"),
        ({"devices": [77]}, xp.NoDeviceError, "matches no device"),
        ({"device_memory_limit": "lots"}, xp.SettingError, "device_memory_limit='lots'"),
        ({"n_workers": 2}, TypeError, "each entry of devices"),
    ]:
        with pytest.raises(error, match=message):
            local_cluster(**options)
    forking = dask.config.set({"distributed.worker.multiprocessing-method": "fork"})
    with forking, pytest.raises(ValueError, match="fork"):
        local_cluster()


# Clusters

LIMIT = 1 * MIB

FIELD = whole_numbers((1024, 1024), "float64")


@contextmanager
def client_of(start):
    """Workers cannot import this file, and Dask leaves their settings in our environment."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    settings = mock.patch.dict(os.environ, POCL_WORK_GROUP_SPECIALIZATION="0")
    with settings, start() as cluster, cluster.get_client() as client:
        yield client


@pytest.fixture(scope="module")
def client():
    devices = [xp.get_device()] * 2
    with client_of(lambda: local_cluster(devices, device_memory_limit=LIMIT)) as client:
        yield client


def persisted(client):
    """Four times what the two workers' devices may hold, from uploads."""
    assert FIELD.nbytes == 4 * 2 * LIMIT
    x = on_device(FIELD, (128, 128)).persist()
    distributed.wait(x)
    return x


def holdings(dask_worker):
    return set(map(type, dask_worker.data.values())), xp.memory.stats(), xp.counters()


def laplacian(u):
    result = u.copy()
    result[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    return result


def stencil(x):
    return x.map_overlap(laplacian, depth=1, boundary="periodic")


STENCIL = laplacian(np.pad(FIELD, 1, "wrap"))[1:-1, 1:-1]


@pytest.mark.long
def test_a_cluster_works_on_four_times_its_devices_memory(client):
    x = persisted(client)
    held = list(client.run(holdings).values())
    assert [kinds for kinds, *_ in held] == [{xp.Array}] * 2
    assert sum(stats.in_use + stats.spilled for _, stats, _ in held) >= FIELD.nbytes

    results = dask.persist(stencil(x), x.sum(axis=0), x @ x[:, :128])
    for got, want in zip(results, (STENCIL, FIELD.sum(axis=0), FIELD @ FIELD[:, :128])):
        assert {chunk.type for chunk in distributed.wait(got).done} == {xp.Array}
        np.testing.assert_array_equal(got.to_backend("numpy"), want, strict=True)
    same(results[1].compute(), FIELD.sum(axis=0))
    for _, stats, counters in client.run(holdings).values():
        assert stats.peak <= stats.limit == LIMIT and stats.spills
        assert counters.kernels_launched and not counters.host_fallbacks


@pytest.mark.long
def test_a_workers_task_is_one_kernel_and_has_its_own_errors(client):
    def launched():
        return sum(each.kernels_launched for each in client.run(xp.counters).values())

    x, before = on_device(HOST), launched()
    distributed.wait(y := (abs(x * 2 + 1) - 3).persist())
    assert launched() - before == y.npartitions
    failed = client.submit(beyond_the_end, xp.asarray(HOST))
    assert isinstance(failed.exception(), IndexError)
    np.testing.assert_array_equal(y.to_backend("numpy"), abs(HOST * 2 + 1) - 3)


@pytest.mark.long
def test_a_cluster_listens_on_loopback_alone(client):
    for pid in (os.getpid(), *client.run(os.getpid).values()):
        sockets = psutil.Process(pid).net_connections()
        assert {x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def held_up(block, block_id=None):
    """One block reports its process and waits. All that comes after it must wait too."""
    if block_id == (4, 4) and not distributed.Event("killed").is_set():
        distributed.Queue("holder").put(os.getpid())
        distributed.Event("killed").wait()
    return block


@pytest.mark.long
def test_the_result_is_right_when_a_worker_is_killed_midway(client):
    x, ours = persisted(client), set(client.run(os.getpid).values())
    assert all(client.has_what().values())
    y = stencil(x).map_blocks(held_up, meta=x._meta)
    futures = client.compute([y.to_backend("numpy"), (y @ x[:, :128]).sum(axis=0)])
    victim = distributed.Queue("holder").get(timeout=120)
    assert victim in ours and not any(each.done() for each in futures)
    os.kill(victim, signal.SIGKILL)
    distributed.Event("killed").set()
    np.testing.assert_array_equal(futures[0].result(timeout=120), STENCIL)
    same(futures[1].result(timeout=120), (STENCIL @ FIELD[:, :128]).sum(axis=0))
    client.wait_for_workers(2, timeout=120)
    assert victim not in client.run(os.getpid).values()
    assert [stats.limit for _, stats, _ in client.run(holdings).values()] == [LIMIT] * 2


@pytest.mark.long
def test_the_plugin_deals_devices_to_an_existing_cluster():
    def add_device():
        from clarion._runtime.driver.discovery import survey

        survey().devices.append(xp.get_device()._masked())

    def assignment():
        return xp.devices().index(xp.get_device()), xp.memory.stats().limit

    def start():
        options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        return distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options)

    first, second = xp.devices().index(xp.get_device()), len(xp.devices())
    with client_of(start) as client:
        client.run(add_device)
        before = client.run(assignment)
        client.register_plugin(DevicePlugin([first, second], device_memory_limit="3MiB"))
        assigned = client.run(assignment)
        assert sorted(assigned.values()) == [(first, 3 * MIB), (second, 3 * MIB)]
        for worker, (index, _) in assigned.items():
            sent = client.scatter(xp.asarray(HOST), workers=worker, hash=False)
            place = client.submit(lambda x: xp.devices().index(x.device), sent, workers=worker)
            assert place.result() == index
        client.register_plugin(DevicePlugin([first, first]))
        assert client.run(assignment) == {
            x: (first, limit // 2) for x, (_, limit) in before.items()
        }
        with pytest.raises(xp.NoDeviceError, match="no such"):
            client.register_plugin(DevicePlugin(["no such"]))
        assert client.run(assignment) == before
