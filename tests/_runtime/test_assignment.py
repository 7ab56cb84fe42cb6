"""Writes, and that laziness cannot be seen."""

import numpy as np
import pytest
from support import agree, same, whole_numbers

import clarion as xp


@pytest.mark.parametrize("is_stored", [False, True])
def test_overlapping_updates_read_the_old_values(is_stored, schedule):
    n = 1 << 18
    v, w = xp.arange(n), xp.arange(n)
    if is_stored:
        xp.compute(v, w)
    v += v[::-1]
    w[3:] = w[:-3]
    same(v, np.full(n, n - 1))
    same(w[3:], np.arange(n - 3))


def test_overlaps_in_two_dimensions(schedule):
    def program(m, a, b, c, d):
        a += a.T
        b[1:-1, 1:-1] = b[:-2, 1:-1] + b[2:, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:]
        c -= c[0]
        c[:, 0] = c[0]
        d[::2, 1:] += d[1::2, :-1]
        d[1::2] *= d[0, 1, ...]
        return a, b, c, d

    agree(program, *whole_numbers((4, 300, 300)))


def test_a_pending_reader_does_not_see_a_later_write():
    u = xp.asarray([5, 6, 7])
    early = u * u
    u[1:][0] = 0
    same(early, [25, 36, 49])
    same(u, [5, 0, 7])


def test_changing_a_host_array_later_changes_nothing():
    host = np.full(1 << 18, 2.0, "f4")
    pending, y = xp.asarray(host) + 1, xp.asarray(host) + host
    y[...] += host
    host[:] = -9
    y.get()[:] = 0
    same(pending, np.full(1 << 18, 3.0, "f4"))
    same(y, np.full(1 << 18, 6.0, "f4"))


def test_views_made_before_a_stencil_update_see_it():
    def program(m, u):
        edge, inner = u[0], u[1:-1]
        for _ in range(3):
            u[1:-1] = u[:-2] + u[2:]
        return edge, inner

    agree(program, whole_numbers((200, 200)))


def test_values_are_broadcast_and_cast():
    def program(m, x, y):
        x[0] = 2.9
        x[1] = [1, 2, 3, 4]
        x[2] = y[None, None]
        x[3:, ::2] = np.float32([[7.5], [-7.5]])
        x[3, 1] = True
        y[1:].fill(0.5)
        return x, y

    agree(program, whole_numbers((5, 4), "int16"), whole_numbers(4) / 4)


def test_a_refused_write_changes_nothing():
    x = xp.arange(4, dtype="uint8")
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(x, (2, 4))[0] = 1
    with pytest.raises(OverflowError, match="300"):
        x[0] = 300
    with pytest.raises(TypeError, match="float64"):
        x += 0.5
    with pytest.raises(ValueError, match=r"\(3,\)"):
        x[:] = [9, 9, 9]
    same(x, [0, 1, 2, 3])
