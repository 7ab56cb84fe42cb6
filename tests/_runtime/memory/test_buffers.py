"""Kinds of memory, maps, views and the caller's own memory."""

import gc
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    invariant,
    rule,
    run_state_machine_as_test,
)
from pyopencl import status_code
from support import KIB, Counted, failing, same, twin, whole_numbers

import clarion as xp

# For each mechanism: its kind, what the device must have, and what is masked to reach it.
MECHANISMS = {
    "buffer": ("device", lambda can: True, {}),
    "staged buffer": ("device", lambda can: True, {"unified_memory": False}),
    "host buffer": ("host", lambda can: True, {"usm": False, "svm": None}),
    "coarse SVM": ("shared", lambda can: can.svm, {"usm": False, "svm": "coarse"}),
    "fine SVM": ("shared", lambda can: can.svm == "fine", {"usm": False}),
    "host USM": ("host", lambda can: can.usm, {}),
    "shared USM": ("shared", lambda can: can.usm, {}),
}


def device_for(mechanism, **settings):
    _, is_there, masks = MECHANISMS[mechanism]
    if not is_there(xp.get_device().capabilities):
        pytest.skip(f"{xp.get_device().platform} has no {mechanism}")
    return twin(**masks, **settings)


@pytest.fixture(params=MECHANISMS)
def kind(request):
    with device_for(request.param):
        kind = MECHANISMS[request.param][0]
        assert xp.memory.allocate(1, kind).mechanism == request.param.removeprefix("staged ")
        yield kind


def test_kernels_and_maps_see_each_others_writes(kind):
    buffer = xp.memory.allocate(4000, kind)
    with Counted() as spent:
        with buffer.map("w") as memory:
            memory.view("int32")[:] = np.arange(1000)
        x = xp.frombuffer(buffer, "int32")
        x[1:] += x[:-1]
        with buffer.view(40).map("r") as memory:
            assert memory.view("int32")[:2].tolist() == [19, 21]
            assert not memory.flags.writeable
    copied = (0, 0) if buffer.host_accessible else (4000, 3960)
    assert (spent.bytes_uploaded, spent.bytes_downloaded) == copied
    assert buffer.host_accessible or kind == "device"


def test_arrays_live_in_any_kind_and_stay_there(kind):
    host = whole_numbers((100, 100))
    x = xp.asarray(host, kind=kind)
    for a in (x, host):
        a[1:] = a[:-1] * 2
    others = xp.asarray(x, kind=kind), xp.empty(3, kind=kind)
    same(others[0], host)
    same(x, host)
    assert [block.kind for block in xp.memory.snapshot().blocks] == [kind] * 3


def test_mapping_a_view_of_an_array(kind):
    host = whole_numbers((6, 8))
    x = xp.asarray(host, kind=kind)
    early = x + 0
    with x[::-2, 1::3].map("w") as view:
        view[...] = 77
    same(early, host)
    host[::-2, 1::3] = 77
    same(x, host)
    assert not view.flags.writeable


def test_mapped_memory_cannot_be_used_on_the_device(kind):
    buffer = xp.memory.allocate(64, kind)
    x, y = xp.frombuffer(buffer, "uint8"), xp.zeros(64, "uint8")
    for array, mapping in [(x, buffer.view(60).map("r")), (x, x.map()), (y, y.map("r"))]:
        array[...] = 5
        with mapping:
            for use in (array.get, array.sum, lambda a=array: a + 1, lambda a=array: a.fill(0)):
                with pytest.raises(xp.MemoryUseError, match="mapped"):
                    use()
        same(array + 1, np.full(64, 6, "uint8"))


def test_maps_may_overlap_only_to_read(kind):
    buffer = xp.memory.allocate(256, kind)
    with buffer.view(0, 128).map("w") as left, buffer.view(128).map("w") as right:
        left[:], right[:] = 1, 2
        with pytest.raises(xp.MemoryUseError, match="already mapped"), buffer.view(5, 1).map("r"):
            pass
    with buffer.map("r") as first, buffer.map("r") as second:
        assert first.tolist() == second.tolist() == [1] * 128 + [2] * 128


def test_empty_buffers_and_maps(kind):
    empties = xp.memory.allocate(0, kind), xp.memory.allocate(8, kind).view(8), xp.zeros((0, 2))
    for empty in (*empties, xp.memory.wrap(b"")):
        with empty.map() as memory:
            assert memory.size == 0
    assert xp.frombuffer(empties[0]).get().shape == (0,)


def test_an_error_in_the_body_leaks_nothing_and_writes_nothing_back():
    with twin(unified_memory=False):
        x = xp.asarray([1, 2])
        with pytest.raises(KeyError), x.map() as view:
            view[0] = 9
            raise KeyError
        same(x + 0, [1, 2])
        del x
        assert xp.memory.stats().in_use == 0


@pytest.mark.parametrize(
    ("unified_memory", "call"),
    [
        (False, "clEnqueueWriteBuffer"),
        (True, "clEnqueueMapBuffer"),
        (True, "clEnqueueUnmapMemObject"),
    ],
)
def test_a_failed_map_or_write_back_raises(unified_memory, call):
    with twin(unified_memory=unified_memory):
        x = xp.asarray([1, 2])
        with (
            failing(call, status_code.INVALID_VALUE),
            pytest.raises(xp.DriverError, match=call),
            x.map(),
        ):
            pass
        same(x + 0, [1, 2])


def test_a_map_that_finds_no_memory_is_retried():
    with twin(unified_memory=True):
        x = xp.asarray([1, 2])
        with failing("clEnqueueMapBuffer", status_code.MAP_FAILURE), x.map("r") as view:
            assert view.tolist() == [1, 2]


def test_views_clones_and_arrays_outlive_a_free(fresh):
    buffer = xp.memory.allocate(1024)
    array, clone, inner = xp.frombuffer(buffer, "uint8"), buffer.clone(), buffer.view(3).view(4, 2)
    array[...] = xp.arange(1024)
    buffer.free()
    buffer.free()
    for use in (buffer.clone, lambda: buffer.map().__enter__(), lambda: xp.frombuffer(buffer)):
        with pytest.raises(xp.MemoryUseError, match=r"use after free.*test_buffers.py"):
            use()
    del array
    clone.free()
    with inner.map("r") as memory:
        assert (memory.tolist(), xp.memory.stats().in_use) == ([7, 8], 1024)
    inner.free()
    assert xp.memory.stats().in_use == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.view(9, 2), "2 bytes at offset 9.*10 bytes"),
        (lambda b: b.view(-1, 1), "offset -1"),
        (lambda b: b.map("x").__enter__(), "'x'"),
        (lambda b: xp.frombuffer(b, "int32"), "10 bytes.*int32"),
        (lambda b: xp.frombuffer(b, "int32", 3), "3 elements"),
        (lambda b: xp.frombuffer(b, "int32", 1, 1), "1 bytes"),
        (lambda b: xp.memory.allocate(-1), "-1"),
        (lambda b: xp.memory.allocate(1, "pinned"), "'pinned'"),
        (lambda b: xp.empty(1, kind="pinned"), "'pinned'"),
        (lambda b: xp.memory.wrap(np.ones(4)[::2]), "strides"),
        (lambda b: xp.memory.wrap(b"abc").map("w").__enter__(), "read-only"),
        (lambda b: xp.asarray(np.ones(2, ">f4"), copy=False), "byte order"),
        (lambda b: xp.ones(2).sum().map().__enter__(), "scalar"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(xp.memory.allocate(10))


@pytest.mark.parametrize("unified_memory", [False, True])
def test_work_on_the_callers_memory_is_over_when_it_returns(unified_memory):
    host = np.arange(100_000).reshape(100, -1)
    wanted = host.copy()
    with twin(unified_memory=unified_memory, limit="256KiB"):
        x, reversed_x = xp.asarray(host, copy=False), xp.asarray(host[::-1], copy=False)
        x += reversed_x
        wanted += wanted[::-1]
        assert (host == wanted).all()
        total = x.sum()
        host[:] = 1
        same(total, wanted.sum())
        same(x.sum(), 100_000)
        with x.map() as view:
            assert np.shares_memory(view, host)


def test_overlapping_views_of_one_bytearray_and_letting_go_of_it():
    data = bytearray(np.arange(100_000).tobytes())
    with twin(limit="256KiB"):
        late = xp.frombuffer(memoryview(data)[200_000:], "int64")
        late[...] = xp.frombuffer(data, "int64", count=75_000)
        assert np.frombuffer(data, "int64")[25_000:].tolist() == list(range(75_000))
        del late
        data.clear()


def test_wrapping_bytes():
    data = bytearray(b"abcd")
    buffer = xp.memory.wrap(data)
    assert (buffer.mechanism, buffer.host_accessible) == ("caller's", True)
    xp.frombuffer(buffer.view(1), "uint8")[:2] -= 32
    assert data == b"aBCd"
    constant = xp.frombuffer(b"ab", "uint8")
    same(constant + 1, [98, 99])
    with pytest.raises(ValueError, match="read-only"):
        constant[0] = 1


class Memory(RuleBasedStateMachine):
    """Each handle is paired with a NumPy view that is given the same writes."""

    LIMIT = 96 * KIB
    handles = Bundle("handles")
    arrays = Bundle("arrays")
    kind = "device"

    def __init__(self):
        super().__init__()
        self.streams, self.values = itertools.cycle([xp.Stream(), xp.Stream()]), itertools.count()
        self.pairs = []

    def pattern(self, nbytes):
        return (np.arange(nbytes) + next(self.values)).astype("uint8")

    def kept(self, first, second):
        self.pairs.append(pair := [first, second])
        return pair

    @rule(target=handles, nbytes=st.integers(0, 3000), how=st.sampled_from(["pool", "own", "wrap"]))
    def allocate(self, nbytes, how):
        model = self.pattern(nbytes)
        if how == "wrap":
            return self.kept(xp.memory.wrap(model.copy()), model)
        buffer = xp.memory.allocate(nbytes, self.kind, pool=how == "pool")
        with buffer.map("w") as memory:
            memory[:] = model
        return self.kept(buffer, model)

    @rule(target=arrays, kib=st.sampled_from([1, 30, 50, 130]))
    def upload(self, kib):
        model = self.pattern(kib * KIB)
        return self.kept(xp.asarray(model), model)

    @rule(target=handles, pair=handles, ends=st.tuples(st.floats(0, 1), st.floats(0, 1)))
    def view(self, pair, ends):
        start, stop = sorted(int(end * pair[0].nbytes) for end in ends)
        return self.kept(pair[0].view(start, stop - start), pair[1][start:stop])

    @rule(target=handles, pair=handles)
    def clone(self, pair):
        return self.kept(pair[0].clone(), pair[1])

    @rule(target=arrays, pair=handles)
    def as_array(self, pair):
        return self.kept(xp.frombuffer(pair[0], "uint8"), pair[1])

    @rule(pair=consumes(handles) | consumes(arrays), trims=st.booleans())
    def free(self, pair, trims):
        if isinstance(pair[0], xp.memory.Buffer):
            pair[0].free()
        pair.clear()
        xp.memory.trim(None if trims else 0)

    @rule(pair=handles | arrays, mode=st.sampled_from(["r", "w", "rw"]))
    def map(self, pair, mode):
        with pair[0].map(mode) as memory:
            if "r" in mode:
                assert (memory == pair[1]).all()
            if "w" in mode:
                memory[:] = pair[1][:] = self.pattern(memory.size)

    @rule(first=arrays, second=arrays, starts=st.booleans())
    def add(self, first, second, starts):
        length = min(first[1].size, second[1].size)
        with next(self.streams):
            for x, y in zip(first, second):
                x[:length] += y[len(y) - length :]
        if starts:
            xp.compute()

    @invariant()
    def the_budget_holds(self):
        stats = xp.memory.stats()
        assert max(stats.in_use + stats.cached, stats.peak) <= self.LIMIT

    def teardown(self):
        for pair in filter(None, self.pairs):
            self.map(pair, "r")
            pair.clear()
        xp.synchronize()
        # A compile runs other libraries' code, whose cycles may hold the frames of its flush.
        if xp.memory.snapshot().blocks:
            gc.collect()
        assert xp.memory.stats().in_use == xp.memory.stats().spilled == 0


@pytest.mark.parametrize("examples", [8, pytest.param(50, marks=pytest.mark.long)])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_any_sequence_of_uses_keeps_every_byte(mechanism, examples, monkeypatch):
    monkeypatch.setattr(Memory, "kind", MECHANISMS[mechanism][0])
    options = settings(
        max_examples=examples,
        stateful_step_count=30,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with device_for(mechanism, limit=Memory.LIMIT):
        run_state_machine_as_test(Memory, settings=options)
