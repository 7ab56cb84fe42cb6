"""Joins, rolls, pads and repeats that their readers read in place."""

import numpy as np
import pytest
from support import agree, same, twin, whole_numbers

import clarion as xp
from clarion._compiler.planner import forwarding

pytestmark = pytest.mark.any_schedule

PROGRAMS = {
    "rolls": lambda m, a: m.roll(a, 1, 0) + m.roll(m.roll(a, -1, 0), 2, 1) - a,
    "a pad": lambda m, a: (p := m.pad(a, 1, "wrap"))[2:, 1:-1] - p[1:-1, :-2],
    "a join": lambda m, a: m.concatenate([a[9:] * 2, a[:9]]) + m.hstack([a[:, 5:], a[:, :5]]),
    "repeats": lambda m, a: m.repeat(a[::2], 2, 0) + m.tile(a[:, :512], 2),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_copy_is_never_stored(name):
    host = whole_numbers((1024, 1024), "float64")
    with twin():
        result = PROGRAMS[name](xp, a := xp.asarray(host))
        xp.synchronize()
        assert xp.memory.stats().peak == a.nbytes + result.nbytes
        same(result, PROGRAMS[name](np, host))


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(forwarding, "_LEAST_BYTES", {"cpu": 0, "gpu": 0})
    monkeypatch.setattr(forwarding, "_SHORTEST_LINE", 1)
    with twin(interpret=False):
        yield


def test_sources_and_copies_that_are_written_meanwhile(at_any_size):
    def program(m, a):
        a += m.roll(a, 1, 0) + m.roll(a, -1, 1)
        yield a.copy()
        rolled = m.roll(a, 1, 0)
        a[0] += 1
        result = rolled + a
        rolled = m.roll(a, 2, 1)
        rolled[1:3] += 1
        rolled[2, 2] = 7
        a[:3] = (rolled + a)[:3]
        del rolled
        yield from (result, a.copy())
        a[...] = m.concatenate([a[3:], a[:3]])
        yield a

    agree(program, whole_numbers((7, 6), "float64"))


def test_one_plan_serves_only_the_shifts_and_shapes_that_it_suits(at_any_size):
    for rows, first, second in np.ndindex(3, 5, 5):
        host = whole_numbers((rows + 4, 5), "float64")
        a = xp.asarray(host)
        result = xp.roll(a, first, 0) - xp.roll(a, second, 0)
        same(result, np.roll(host, first, 0) - np.roll(host, second, 0))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2))])
def test_drawn_copies_and_readers(at_any_size, seed):
    def program(m, a):
        draw = np.random.default_rng(seed).integers
        copies = [
            lambda x: m.roll(x, int(draw(-4, 5)), int(draw(2))),
            lambda x: m.pad(x, 2, ["constant", "edge", "wrap", "reflect"][draw(4)])[1:7, 3:9],
            lambda x: m.concatenate([x[(cut := int(draw(7))) :], x[:cut] * 2]),
            lambda x: m.repeat(x[:3], 2, 0),
            lambda x: m.tile(x[:, 1:3], 3),
            lambda x: m.stack([x[0], x[4]], 1).reshape(2, 6)[1] + x,
            lambda x: x.T,
            lambda x: x[::-1],
        ]
        for _ in range(6):
            yield copies[draw(8)](copies[draw(8)](a)) - copies[draw(8)](a)

    agree(program, whole_numbers((6, 6), "float64"))
