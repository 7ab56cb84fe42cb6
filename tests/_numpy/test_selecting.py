"""Indexing with arrays, and what is built on it."""

import numpy as np
import pytest
from support import Counted, agree, same, whole_numbers

import clarion as xp

S = np.s_


def keys(xp):
    rows, columns = xp.asarray([2, 0, -1, 2]), xp.asarray([[1], [-5]], "int8")
    mask = xp.asarray(np.arange(20).reshape(4, 5) % 3 == 0)
    return [
        rows, [1, 1], S[:, columns], S[rows, columns], S[rows, :, rows],
        S[rows, ..., 1], S[1, :, rows],
        S[None, ::-1, rows, 1:], S[rows, ..., rows, :], mask, S[mask, ::2], S[:, mask[0], None],
        S[[True, False, True, True], 0], True, S[:, False], [], S[rows[:0], 1:], (range(2), (0, 1)),
    ]  # fmt: skip


def test_reading():
    def program(xp, a):
        yield from (a[key] for key in keys(xp))
        yield a.T[::-1][xp.asarray([1, 0])]
        yield a[xp.asarray(1), [2], 3][0]

    agree(program, whole_numbers((4, 5, 6), below=1000))


def test_the_last_write_wins():
    def program(xp, a):
        for key in keys(xp):
            b, shape = a.copy(), a[key].shape
            b[key] = xp.asarray(np.arange(np.prod(shape), dtype="float32").reshape(shape))
            yield b
        a[[0, 0, 3]] = a[1:]
        a[[1, 1], 2] += 100
        a[a > 500] = -1
        a[[2], [0]] = 7
        yield a

    agree(program, whole_numbers((4, 5, 6), below=1000))
    many, places = xp.zeros(3, "complex128"), np.arange(100_000) % 3
    many[places] = xp.arange(100_000, dtype="complex128")
    same(many, [99_999, 99_997, 99_998])


def test_a_masked_fill_fuses_and_does_not_wait():
    a = xp.asarray(whole_numbers(100))
    with Counted() as spent:
        a[a < 0] = 0
    assert (spent.kernels_launched, spent.bytes_downloaded) == (1, 0)


def test_a_vector_goes_where_a_mask_is_true():
    def unshared(view):
        """Here NumPy reads elements that it has already written."""
        return view.copy() if isinstance(view, np.ndarray) else view

    def program(xp, a):
        a[a > 0] = xp.arange(int((a > 0).sum()))
        yield a.copy()
        a[a > 99] = []
        a[xp.ones(a.shape, bool)] = unshared(a.ravel()[::-1])
        yield a
        flags = a.ravel() > 0
        flags[1:][unshared(flags[:-1])] = ~flags[1:][flags[:-1]]
        yield flags

    agree(program, whole_numbers((4, 5)))
    x = xp.arange(4)
    with pytest.raises(ValueError, match="3 input values to the 2 output values"):
        x[x > 1] = [7, 8, 9]
    same(x, [0, 1, 2, 3])


def test_bad_and_repeated_indices():
    x, i = xp.arange(4), xp.asarray([0, 9])
    with pytest.raises(IndexError, match="out of bounds"):
        x[i].get()
    x[i] = 5
    with pytest.raises(IndexError, match="out of bounds"):
        x.get()
    same(i, [0, 9])
    for key, words in [
        ([4], "index 4 is out of bounds for axis 0"),
        ([True], "boolean index did not match"),
        ([0.0], "integer or boolean"),
        (([0], [0]), "too many indices"),
    ]:
        with pytest.raises(IndexError, match=words):
            x[key]
    with pytest.raises(ValueError, match="broadcast"):
        x[[0, 1]] = [1, 2, 3]
    x[xp.asarray([2, 2, 2])] = xp.asarray([7, 8, 9])
    same(x, [0, 1, 9, 3])


def test_the_callers_own_memory():
    host = np.arange(6.0)
    x = xp.asarray(host, copy=False)
    x[[0, 5]] = x[[1, 2]]
    assert host.tolist() == [1, 1, 2, 3, 4, 2]


def test_functions():
    def program(xp, a, i):
        yield from (xp.take(a, i), a.take(i * 3, 1, mode="wrap"), a.take(9, 0, mode="clip"))
        yield xp.take_along_axis(a, i[None, :3], 1)
        yield from (*xp.nonzero(a > 3), *xp.where(i), xp.argwhere(a > 7), xp.flatnonzero(i > 9))
        yield from (xp.diag(a, 1), xp.diag(i, -1), a.trace(-1), a.compress(i > 1, 1))
        yield from (xp.select([a > 5, a > 0], [a, -a], 2), *xp.unravel_index(i, (2, 2)))
        yield from (a[xp.ix_([0, 2], i)], a.flat[3:9], xp.repeat(a, i, 1))
        b = a.copy()
        np.add.at(b, (i[:, None] % 2, i % 2), a[0] / 3)
        np.maximum.at(b, i % 3, 2)
        yield b.copy()
        b.put(i, [1, 2])
        b.T.flat[::7] = 9
        xp.fill_diagonal(b, [4, 5])
        xp.copyto(b, a[0], where=a > 4)
        yield b

    agree(program, whole_numbers((4, 5)), np.array([1, 3, 0, 1, 2]))
