"""Clients of the budget, running out of memory, and seeing who holds it."""

import logging
from pathlib import Path

import numpy as np
import pytest
from pyopencl import status_code
from support import KIB, MIB, ROOT, failing, finish, same, start_python, twin

import clarion as xp
from clarion.memory import Severity, Snapshot


class Client:
    """Holds memory of its own, and gives it all up at one severity."""

    def __init__(self, name, log, priority=0, nbytes=0, yields_at=None, action=lambda: None):
        self.name, self.log, self.priority = name, log, priority
        self.nbytes, self.yields_at, self.action = nbytes, yields_at, action
        xp.memory.register_client(self)

    def usage(self):
        return 0, self.nbytes

    def release(self, nbytes, severity):
        self.log.append((self.name, nbytes, severity))
        self.action()
        if severity == self.yields_at:
            self.nbytes = 0


@pytest.fixture
def tight():
    with twin(limit="4MiB") as device:
        yield device


def test_the_cache_goes_first_then_clients_cheapest_first_then_arrays(tight):
    log = []
    Client("dear", log, priority=9, nbytes=MIB, yields_at=Severity.HIGH)
    Client("cheap", log, priority=1, nbytes=MIB, yields_at=Severity.LOW)
    array = xp.asarray(np.ones(MIB, "uint8"))
    xp.memory.allocate(512 * KIB)
    held = [xp.memory.allocate(MIB)]
    assert (log, xp.memory.stats().cached) == ([], 0)
    held.append(xp.memory.allocate(MIB))
    assert log == [("cheap", MIB, Severity.LOW)]
    held.append(xp.memory.allocate(MIB))
    assert [(name, severity) for name, _, severity in log[1:]] == [
        ("cheap", Severity.LOW),
        ("dear", Severity.LOW),
        ("cheap", Severity.HIGH),
        ("dear", Severity.HIGH),
    ]
    assert xp.memory.stats().spills == 0
    held.append(xp.memory.allocate(MIB))
    assert xp.memory.stats().spills == 1
    assert Severity.CRITICAL not in [severity for *_, severity in log]
    same(array, np.ones(MIB, "uint8"))


def test_the_last_call_is_critical_and_an_unregistered_client_hears_nothing(tight):
    log = []
    xp.memory.unregister_client(gone := Client("gone", log, nbytes=4 * MIB))
    Client("stubborn", log, nbytes=4 * MIB, yields_at=Severity.CRITICAL)
    assert xp.memory.allocate(MIB).nbytes == MIB
    assert log == [("stubborn", MIB, severity) for severity in Severity]
    with pytest.raises(ValueError, match="not a registered"):
        xp.memory.unregister_client(gone)
    with pytest.raises(TypeError, match="lacks name, priority, usage, release"):
        xp.memory.register_client(object())


@pytest.mark.parametrize("misdeed", ["raises", "allocates", "computes"])
def test_a_client_that_misbehaves_does_not_break_recovery(misdeed, tight):
    x, log = xp.asarray(np.ones(MIB, "uint8")), []
    actions = {
        "raises": lambda: 1 / 0,
        "allocates": lambda: xp.memory.allocate(3 * MIB),
        "computes": lambda: (x + 2).get(),
    }
    Client("bad", log, action=actions[misdeed])
    Client("good", log, priority=1, nbytes=3 * MIB, yields_at=Severity.LOW)
    with pytest.warns(xp.ClientWarning, match="'bad' failed in release"):
        same(x + 1, np.full(MIB, 2, "uint8"))
    assert [name for name, *_ in log] == ["bad", "good"]


def test_a_client_may_drop_clarions_own_arrays(tight):
    cache = [xp.asarray(np.ones(3 * MIB, "uint8"))]
    Client("results", [], action=cache.clear)
    xp.memory.allocate(3 * MIB)
    assert (cache, xp.memory.stats().spills, xp.memory.stats().hits) == ([], 0, 1)


def test_recorded_work_lets_go_of_dropped_memory_before_a_request_is_refused(tight):
    for _ in range(2):
        xp.empty(3 * MIB, "uint8", kind="shared")[...] = 1
    assert xp.memory.allocate(3 * MIB).nbytes == 3 * MIB


def test_the_drivers_own_shortage_leads_to_clients_and_spilling(fresh):
    log, array = [], xp.asarray(np.arange(1000))
    Client("cache", log, nbytes=MIB, yields_at=Severity.LOW)
    with failing("clEnqueueFillBuffer", status_code.OUT_OF_RESOURCES, times=3):
        xp.memory.allocate(MIB)
    assert (log[0][0], xp.memory.stats().spills) == ("cache", 1)
    same(array + 1, np.arange(1000) + 1)


def test_out_of_memory_names_the_request_the_limit_and_the_holders_and_work_resumes(tight):
    x = xp.asarray(np.ones(MIB, "uint8"))
    Client("textures", [], nbytes=MIB)
    ballast = xp.memory.allocate(3 * MIB)
    holders = r"3 MiB  \S*test_pressure.py:\d+\n +1 MiB  client textures"
    with pytest.raises(MemoryError, match=rf"allocate 2 MiB.*limit is 4 MiB\n.*\n +{holders}"):
        xp.memory.allocate(2 * MIB)
    y = x + 1
    with pytest.raises(MemoryError, match=holders):
        y.get()
    ballast.free()
    same(y, np.full(MIB, 2, "uint8"))


def test_a_snapshot_lists_blocks_with_size_state_and_line(tight):
    spilled = xp.asarray(np.ones(3 * MIB, "uint8"))
    buffer = xp.memory.allocate(2 * MIB, "shared")
    computed, wrapped = xp.arange(100), xp.memory.wrap(bytearray(10))
    xp.compute(computed)
    with buffer.map():
        snapshot = xp.memory.snapshot()
    assert [(each.nbytes, each.kind, each.state) for each in snapshot.blocks] == [
        (spilled.nbytes, "device", "spilled"),
        (2 * MIB, "shared", "mapped"),
        (800, "device", "resident"),
        (wrapped.nbytes, "host", "borrowed"),
    ]
    lines = Path(__file__).read_text().splitlines()
    for block, call in zip(snapshot.blocks, ["asarray(", "allocate(", "arange(", "wrap("]):
        assert call in lines[int(block.site.rpartition(":")[2]) - 1]
        assert block.site in str(snapshot)
    assert "spilled  3 MiB; 1 spills" in str(snapshot)
    assert Snapshot.from_json(snapshot.to_json()) == snapshot


def test_a_stored_snapshot_of_version_1_opens_whole():
    text = (ROOT / "tests" / "data" / "snapshot-1.json").read_text()
    snapshot = Snapshot.from_json(text)
    assert (snapshot.stats.spilled, snapshot.blocks[0].site) == (3 * MIB, "solver.py:12")
    assert snapshot.to_json() == text.strip()
    for old, new, message in [
        ('"version": 1', '"version": 9', "version 9"),
        ("peak", "x", "damaged"),
    ]:
        with pytest.raises(ValueError, match=message):
            Snapshot.from_json(text.replace(old, new))
    with pytest.raises(ValueError, match="format"):
        Snapshot.from_json("[]")


def test_debug_mode_logs_poisons_and_reports_misuse(monkeypatch, caplog):
    monkeypatch.setenv("CLARION_MEMORY_DEBUG", "1")
    with twin(unified_memory=True), caplog.at_level(logging.DEBUG, "clarion.memory"):
        buffer = xp.memory.allocate(4096, "host")
        with buffer.map("w") as memory:
            memory[:] = 0
            stale = memory[:]
        buffer.free()
        with pytest.raises(xp.MemoryUseError, match=r"double free.*test_pressure.py:\d+"):
            buffer.free()
        reused = xp.memory.allocate(4096, "host")
        assert np.isnan(xp.frombuffer(reused, "float32").get()).all()
        assert [line.split(" from ")[0] for line in caplog.messages] == [
            f"{event} 4 KiB of host memory" for event in ("allocated", "released", "allocated")
        ]
        is_coherent = reused.mechanism != "host buffer"
        reused.free()
        xp.synchronize()
        if is_coherent:
            stale[17] = 1
            xp.memory.allocate(4096, "host")
            assert "use after free: byte 17 of 4 KiB" in caplog.text


def test_debug_mode_reports_what_is_held_at_exit():
    code = "import clarion as xp\nxp.memory.allocate(9)\nkept = xp.memory.allocate(2048)"
    result = finish(start_python("-c", code, CLARION_MEMORY_DEBUG=1))
    assert [line for line in result.stderr.splitlines() if "exit" in line] == [
        "clarion.memory: still held at exit: 2 KiB of device memory from <string>:3"
    ]
