"""Basic indexing and reshaping give views exactly where NumPy's do."""

import copy

import numpy as np
import pytest
from support import Counted, agree, same, whole_numbers

import clarion as xp

VIEWS = {
    "row": lambda m, x: x[1],
    "negative index": lambda m, x: x[-1, :, -2],
    "steps": lambda m, x: x[::-1, 1::2, 4:0:-3],
    "clamped": lambda m, x: x[-9:9, 2:99],
    "empty": lambda m, x: x[:, 3:1],
    "ellipsis and newaxis": lambda m, x: x[None, ..., 2, None],
    "ellipsis for no axis": lambda m, x: x[1:, ..., 2, ::2],
    "0-d": lambda m, x: x[1, 2, 3, ...],
    "numpy integer": lambda m, x: x[np.int8(2), np.uint64(1) :],
    "array as integer": lambda m, x: x[m.asarray(2) + 0],
    "T": lambda m, x: x.T,
    "mT": lambda m, x: x.mT,
    "permute": lambda m, x: m.permute_dims(x, (1, -1, 0)),
    "swapaxes": lambda m, x: x.swapaxes(0, -1),
    "moveaxis": lambda m, x: m.moveaxis(x, (0, 1), (-1, 0)),
    "flip": lambda m, x: m.flip(x, (0, 2)),
    "squeeze": lambda m, x: m.squeeze(m.expand_dims(x[:, :1], (0, -1))),
    "reshape": lambda m, x: x.reshape(2, -1, 3),
    "reshape with gaps": lambda m, x: x[..., ::2].reshape(12, 3),
    "reshape that copies": lambda m, x: x.T.reshape(-1),
    "reshape in F order": lambda m, x: x.T.reshape(6, 12, order="F"),
    "ravel": lambda m, x: x.ravel(),
    "ravel with gaps": lambda m, x: x[..., ::2].ravel(),
    "ravel in K order": lambda m, x: x.T.ravel("K"),
    "flatten": lambda m, x: x.flatten(),
    "copy": lambda m, x: x.T.copy(),
    "copy module": lambda m, x: copy.deepcopy(x[1]),
    "asarray": lambda m, x: m.asarray(x),
    "array": lambda m, x: m.array(x, ndmin=4),
    "contiguous": lambda m, x: m.ascontiguousarray(x.T),
}


@pytest.mark.parametrize("name", VIEWS)
def test_writes_show_through_views_and_not_through_copies(name):
    def program(m, x):
        result = VIEWS[name](m, x)
        x += 100
        yield result.copy()
        result[...] = -1
        yield x

    agree(program, np.arange(72.0).reshape(3, 4, 6))


def test_a_view_launches_and_allocates_nothing(fresh):
    x = xp.asarray(whole_numbers((8, 8)))
    with Counted() as spent:
        views = [x[1:], x.T, x.reshape(4, 16), xp.broadcast_to(x, (3, 8, 8)), xp.flip(x)]
    assert (len(views), spent.kernels_launched, xp.memory.stats().misses) == (5, 0, 1)


def test_real_and_imaginary_parts_are_views():
    def program(m, z):
        z.real[::2] = 7
        z.imag *= 2
        z.real, z.imag = z.imag, z.real
        yield from (z, z.real.imag + 0)

    agree(program, whole_numbers(21, "complex64"))


def test_attributes_and_memory_order_follow_numpy():
    host = np.asfortranarray(whole_numbers((3, 4, 5), "int16"))
    x = xp.asarray(host)
    for got, want in [(x, host), (x[::-1, 1], host[::-1, 1]), (x.T + 1, host.T + 1)]:
        for name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"):
            assert getattr(got, name) == getattr(want, name), name
    assert x.get().flags.f_contiguous


def test_an_element_is_a_snapshot():
    a = xp.asarray([1, 2])
    t = a[0]
    a[0] = a[1]
    a[1] = t
    same(a, [2, 1])
    alias = total = a.sum()
    total += 10
    same(alias, 3)
    same(total, 13)
    with pytest.raises(TypeError, match="scalar"):
        alias[...] = 0


def test_where_gives_a_0_d_array_and_not_a_scalar():
    def program(m, x):
        alias = chosen = m.where(x[0] > 0, x[1], x[2])
        chosen += 5
        yield alias

    agree(program, np.arange(3))


def test_iteration_and_membership():
    x = xp.arange(6).reshape(3, 2)
    assert [row.tolist() for row in x] == [[0, 1], [2, 3], [4, 5]]
    assert (len(x), 4 in x, 7 in x) == (3, True, False)


def test_broadcasting_functions():
    def program(m, row, column):
        yield from m.broadcast_arrays(row, column)
        yield m.broadcast_to(row, m.broadcast_shapes((2, 1, 1), row.shape))

    agree(program, whole_numbers(4), whole_numbers((3, 1)))
