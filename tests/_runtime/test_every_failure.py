"""A mixed workload, with its first driver call failing, then its second, and so on to the last."""

import gc
import itertools
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
from pyopencl import status_code
from strict.layer import Layer, driver_error
from support import KIB, same, twin, waiting_groups, whole_numbers

import clarion as xp
from clarion._runtime import bundling
from clarion._runtime.memory import pieces, staging, transfer
from clarion._runtime.runtime import runtime_of

pytestmark = [pytest.mark.long, pytest.mark.any_schedule]

SOURCE = "kernel void bump(global int *x, int by) { x[get_global_id(0)] += by; }"
KEPT, GRID = whole_numbers(6000, "int32"), whole_numbers((20, 12), "int32", seed=1)
LARGE = whole_numbers(36_000, "int32", seed=2)
PIECE_BYTES, LIMIT = 16 * KIB, 128 * KIB


class Work:
    """Steps that run on NumPy or on Clarion. Each yields its results, or updates ``grid`` once."""

    def __init__(self, module):
        self.xp = module
        self.kept, self.grid = module.asarray(KEPT.copy()), module.asarray(GRID.copy())

    def fuse(self):
        if self.xp is xp:
            runtime_of().kernels._kernels.clear()
        yield self.xp.asarray(KEPT[::-1]) * 2 + self.kept

    def shift(self):
        self.grid[1:] += self.grid[:-1]
        yield self.grid

    def add_reversed(self):
        self.grid[:4] += self.grid[3::-1]
        yield self.grid

    def reduce(self):
        yield self.kept.max()

    def scan_and_choose(self):
        yield self.grid.cumsum(0)
        yield self.kept[self.kept > 7]

    def index(self):
        order = self.xp.asarray(np.array([3, -1, 0, 3]))
        yield (self.grid * 2)[order] + 1
        self.grid[order] = self.grid[:4]
        yield self.grid

    def loop(self):
        rows = self.xp.asarray(GRID.copy())
        for _ in range(3):
            for i in range(1, 4):
                rows[i] += rows[i - 1]
            yield rows

    def cross_streams(self):
        doubled = self.kept * 2 + self.kept
        with xp.Stream() if self.xp is xp else nullcontext() as stream:
            result = doubled * 2 + doubled
        if stream:
            xp.Stream().wait_for(stream.record())
        yield result

    def bump(self):
        if self.xp is xp:
            xp.Program(SOURCE).bump(GRID.size, None, self.grid, 5)
        else:
            self.grid += 5
        yield self.grid

    def transfer(self):
        if self.xp is np:
            yield KEPT * 3
            return
        out, x = xp.memory.pinned_empty(KEPT.shape, "int32"), xp.asarray(KEPT, blocking=False)
        (x * 2 + x).get(out=out, blocking=False)
        xp.synchronize()
        yield out

    def update_in_tiles(self):
        large = self.xp.asarray(LARGE.copy())
        large += 1
        yield large

    def spill(self):
        yield from [self.xp.asarray(LARGE[n:10_000].copy()) for n in range(4)]

    def map(self):
        x = self.xp.asarray(KEPT.copy())
        with x.map("rw") if self.xp is xp else nullcontext(x) as view:
            view[::2] = 0
        yield x


STEPS = [name for name in vars(Work) if not name.startswith("_")]


def attempt(step, work, oracle, layer, code=None, troubled_call=None):
    """Run a step and check what came of it. Return the names of its calls."""
    names, before = [], oracle.grid.copy()
    wanted = [each.copy() for each in getattr(oracle, step)()]

    def fail_in_turn(name):
        # A wait polls any number of times.
        if names[-1:] == [name] == ["clGetEventInfo"]:
            return
        names.append(name)
        if len(names) - 1 == troubled_call:
            raise driver_error(name, code)

    # Without plans, each attempt makes the same calls up to the one that fails.
    runtime_of().plans = {}
    try:
        with mock.patch.object(layer, "before_call", fail_in_turn):
            results = [np.array(each) for each in getattr(work, step)()]
    except xp.DriverError as error:
        assert error.code == code
        grid = work.grid.get()
        assert (grid == before).all() or (grid == oracle.grid).all(), "a partial or double update"
        oracle.grid = grid
    else:
        for got, want in zip(results, wanted, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
    xp.synchronize()
    same(work.kept, KEPT)
    same(work.grid, oracle.grid)
    return names


def check_nothing_leaked(layer, own_buffers=0):
    # A traceback may be in a cycle with the arrays of its frames.
    gc.collect()
    xp.memory.trim()
    stats = xp.memory.stats()
    assert len(xp.memory.snapshot().blocks) == 2, "a block besides those of the two arrays"
    resident = [each for each in runtime_of().pool.live() if each.handle is not None]
    assert (stats.in_use, stats.cached) == (sum(each.nbytes for each in resident), 0)
    # A queue keeps four bytes for its events, and a stream some memory for the interpreter.
    own = sum(each.size == 128 * KIB for each in layer.buffers)
    assert own <= len(runtime_of().tapes)
    assert sum(each.size > 4 for each in layer.buffers) - own - own_buffers == len(resident)


def sweep(step, work, oracle, layer, code, own_buffers=0):
    """Make each call of a step fail in turn. Return the names of those calls."""
    failed = set()
    attempt(step, work, oracle, layer)
    check_nothing_leaked(layer, own_buffers)
    for troubled_call in itertools.count():
        try:
            names = attempt(step, work, oracle, layer, code, troubled_call)
            check_nothing_leaked(layer, own_buffers)
        except Exception as error:
            error.add_note(f"Call {troubled_call} of the step {step} was made to fail.")
            raise
        if troubled_call >= len(names):
            break
        failed.add(names[troubled_call])
    return failed


@pytest.fixture(autouse=True)
def small_and_hot(monkeypatch):
    """Small arrays take the paths of large ones, in one thread so that the calls have an order."""
    monkeypatch.setattr(bundling, "_HOT_LAUNCHES", 0)
    for module in (pieces, staging, transfer):
        monkeypatch.setattr(module, "PIECE_BYTES", PIECE_BYTES)
        monkeypatch.setattr(module, "THREADS", 1)
    monkeypatch.setattr(transfer, "_MIN_STAGED_BYTES", 2 * PIECE_BYTES)


@pytest.fixture(autouse=True)
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize(("unified_memory", "interpret"), [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize("code", ["MEM_OBJECT_ALLOCATION_FAILURE", "INVALID_OPERATION"])
def test_any_one_call_may_fail(code, unified_memory, interpret):
    code = getattr(status_code, code)
    # With the fence a queue keeps counters, which are no block.
    target = {"has_global_fence": False}
    settings = {"limit": LIMIT, "interpret": interpret, "unified_memory": bool(unified_memory)}
    device = twin(schedule="gpu", target=target, **settings)
    with device, Layer(device.capabilities) as layer:
        work, oracle, failed = Work(xp), Work(np), set()
        for step in STEPS:
            failed |= sweep(step, work, oracle, layer, code)
        assert not layer.violations
        assert xp.memory.stats().spills
    kernels = {"interpreter"} if interpret else {"copy_gaps", "reduce", "bundle"}
    assert {"map", "compact", "bump", *kernels} <= set(layer.launched)
    assert {"clBuildProgram", "clEnqueueMapBuffer", "clEnqueueBarrier", "clFinish"} <= failed


class WideLoop(Work):
    def loop(self):
        rows = self.xp.asarray(LARGE[:24_000].reshape(4, -1).copy())
        for _ in range(4):
            for i in range(1, 4):
                rows[i, 1:] += rows[i - 1, :-1]
            yield rows


@pytest.mark.parametrize("code", ["MEM_OBJECT_ALLOCATION_FAILURE", "INVALID_OPERATION"])
def test_any_one_call_of_a_loop_across_groups_may_fail(code):
    device, code = waiting_groups(interpret=False), getattr(status_code, code)
    with device, Layer(device.capabilities) as layer:
        # The queue keeps one buffer of counters, at which the groups wait for each other.
        failed = sweep("loop", WideLoop(xp), WideLoop(np), layer, code, own_buffers=1)
        assert not layer.violations
    assert "clEnqueueNDRangeKernel" in failed and "bundle" in layer.launched
