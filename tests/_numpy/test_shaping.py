"""Ranges, fills, edits, sorts and searches at the edges of what NumPy does."""

from collections import deque

import numpy as np
import pytest
from numpy import inf, nan
from support import Counted, agree, edge_values, same, twin

import clarion as xp
from clarion._numpy.routines import sorts


def test_ranges_compute_with_their_bounds_as_given(schedule):
    def program(xp):
        yield xp.arange(0, np.float32(0.3), 0.1)
        yield xp.arange(xp.asarray(0.5, "float16"), 1.1, 0.2)
        yield xp.arange(np.float32(0.1), 0.35, 0.125)
        yield from (xp.arange(0, 1, inf), xp.arange(0, -1, inf), xp.arange(-0.0, 2))
        yield from (xp.arange(0, 3e5, 1e5, dtype="float16"), xp.arange(2, dtype=bool))
        yield from (xp.arange(0, 3 + 4j), xp.arange(2**64, 2**64 + 2, dtype=float))
        yield from (xp.linspace(0, 1, np.uint8(0)), xp.mgrid[0.1:1:0.3, 0:0.9:4j])
        yield from xp.ogrid[np.float32(0.1) : 1 : 0.25, :2]

    agree(program)


def test_a_range_without_float64_keeps_its_step():
    with twin(fp64=False):
        got = xp.arange(1000, 1001, 1e-3).get()
    np.testing.assert_allclose(got, np.arange(1000, 1001, 1e-3), rtol=2e-7)


def test_narrow_integers_as_arguments_do_not_wrap(schedule):
    def program(xp, a):
        yield from (xp.diagonal(a, np.uint8(1)), xp.trace(a, np.uint8(1)))
        yield xp.roll(a, 2**63 + 1, 0)

    agree(program, np.arange(9).reshape(3, 3))
    same(xp.diag(xp.arange(20), np.int8(-7)), np.diag(np.arange(20), -7))
    same(xp.triu_indices(3, np.uint8(0))[1], np.triu_indices(3)[1])


def changed(x, method, *arguments):
    getattr(x, method)(*arguments)
    return x


def assigned(xp, dtype, value, key=slice(None)):
    return changed(xp.zeros(2, dtype), "__setitem__", key, value)


def resized_under_a_view(xp):
    a = xp.zeros(4)
    view = a[1:]
    a.resize(8)
    return view


REFUSED = [
    lambda xp: xp.pad([1, 2], 1, constant_values=nan),
    lambda xp: xp.pad([1, 2], 1, constant_values=(0, inf)),
    lambda xp: xp.pad(xp.zeros(2, "int8"), 1, constant_values=300),
    lambda xp: xp.pad(xp.zeros((2, 2), "uint8"), 1, constant_values=[[0, 0], [0, -1]]),
    lambda xp: xp.pad(xp.zeros((2, 2)), 1, constant_values=[[0, 0], [0, 1j]]),
    lambda xp: xp.full(2, 300, "uint8"),
    lambda xp: xp.insert(xp.arange(2), 1, nan),
    lambda xp: xp.insert(xp.asarray(1), 0, 2, axis=0),
    lambda xp: xp.put(xp.arange(2), [0], [nan]),
    lambda xp: xp.put(xp.zeros(0), [0], [], "wrap"),
    lambda xp: xp.putmask(xp.arange(2), [True, False], xp.ones(2)),
    lambda xp: xp.fill_diagonal(xp.eye(2, dtype="int8"), 300),
    lambda xp: assigned(xp, "int64", nan),
    lambda xp: assigned(xp, "int64", np.float64(inf), 0),
    lambda xp: assigned(xp, "int8", np.int64(300)),
    lambda xp: assigned(xp, "int64", xp.sqrt(xp.asarray(nan)), 0),
    lambda xp: assigned(xp, "int8", xp.asarray([100, 200]).sum()),
    lambda xp: assigned(xp, "uint8", -1.5),
    lambda xp: assigned(xp, "float64", 1j),
    lambda xp: xp.arange(2).fill(nan),
    lambda xp: changed(xp.arange(3).flat, "__setitem__", slice(None), [1, nan]),
    lambda xp: xp.arange(3, dtype=bool),
    lambda xp: xp.arange(0, 1e30),
    lambda xp: xp.roll(xp.arange(2), nan),
    lambda xp: xp.rollaxis(xp.zeros((2, 3)), 0, -3),
    lambda xp: xp.split(xp.arange(6), 2.5),
    lambda xp: xp.repeat(xp.arange(2), xp.asarray([1.5])),
    lambda xp: xp.repeat(xp.arange(2), [[2]]),
    lambda xp: xp.delete(xp.arange(2), [True]),
    lambda xp: xp.delete(xp.arange(2), np.uint64([2**64 - 1])),
    lambda xp: xp.take(xp.arange(2), [2**64 - 1]),
    lambda xp: xp.ravel_multi_index(([2**39], [1]), (2**40, 2**40)),
    lambda xp: xp.unravel_index([0], ()),
    lambda xp: xp.searchsorted(xp.arange(2), 1, sorter=[True, False]),
    lambda xp: xp.searchsorted(xp.arange(2), 1, sorter=[0, -1]).item(),
    lambda xp: xp.digitize([1], 3),
    lambda xp: xp.lexsort(()),
    lambda xp: xp.where(xp.asarray(1)),
    resized_under_a_view,
]


def test_what_numpy_refuses_raises(schedule):
    for call in REFUSED:
        with pytest.raises((ValueError, TypeError, OverflowError, IndexError)) as theirs:
            call(np)
        with pytest.raises(theirs.type):
            call(xp)


def test_what_numpy_accepts_works(schedule):
    def program(xp, a):
        yield from (xp.full(2, 300.0, "uint8"), xp.full(2, [300, 1], "uint8"), xp.full(2, [[1, 2]]))
        yield from (xp.pad(a, 1, constant_values=None), xp.tri(-1), a.reshape(None))
        yield from (xp.take(a, [1.5]), xp.take(a, [4], mode=1), xp.repeat(a, [1.5, 2, 0]))
        yield from (xp.squeeze(a[0, ...], 0), xp.diff(a[0], 0), xp.lexsort(a))
        yield xp.stack([a, a], dtype="int8", casting="unsafe")
        yield xp.asarray([xp.ones(1, each) for each in ("int8", "uint8", "float16")])
        yield xp.concatenate([a.astype("int8"), 300], axis=None)
        yield xp.select([a > 2, a > 1], [a.astype("int8"), 300], -200)
        yield from (xp.asarray([xp.arange(0), []]), xp.take(xp.ones((0, 2)), [5], axis=1))
        yield xp.digitize(a, [nan, 2.5])
        yield changed(xp.zeros(3, int).flat, "__setitem__", slice(None), [2**62 + 1, 0.5]).base

    agree(program, np.array([1.0, 2, 3]))


def test_a_0d_array_as_an_index_gives_a_copy(schedule):
    def program(xp, a, index):
        for key in (index, np.array(1), index[()]):
            row = a[key]
            row += 1
            a[key] *= 2
            yield a.copy()

    agree(program, np.ones((2, 3)), np.array(0))


def test_an_array_grows_once_its_views_are_gone():
    a = xp.arange(2)
    total = a[1:] + 1
    for size in (3, 4):
        a.resize(size)
    same(a, [0, 1, 0, 0])
    same(total, [2])


def test_nditer_loses_no_write(schedule, monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")

    def program(xp, a):
        for flags in (["external_loop"], ["external_loop", "buffered"], ["buffered"]):
            roles = [["readwrite"], ["readonly"]]
            with xp.nditer([a[::-1, 1:], np.int8([1, 2])], flags, roles) as chunks:
                for chunk, step in chunks:
                    chunk += step
            yield a.copy()
        for earlier, later in xp.nditer([a[0, :-1], a[0, 1:]], [], [["readonly"], ["readwrite"]]):
            later += earlier
        elements = xp.nditer(a, ["multi_index"], ["readwrite"])
        elements.multi_index = (1, 1)
        elements.copy()[0] = -1
        assert elements.dtypes == (a.dtype,)
        yield from (a, xp.nditer(a.T, [], ["readwrite"]).itviews[0])

    agree(program, np.arange(6.0).reshape(2, 3))
    with pytest.raises(TypeError, match="cannot copy or cast"):
        xp.nditer(xp.ones(2), [], ["readwrite", "updateifcopy"], ["f4"], casting="same_kind")


def descending_order(values):
    """NumPy's from 2.5: stable, with NaN last."""
    if values.dtype.kind == "c":
        rank = 2 * np.isnan(values.real) + np.isnan(values.imag)
        return np.lexsort([-values.imag, -values.real, rank])
    return (-values if values.dtype.kind == "f" else ~values).argsort(stable=True)


@pytest.mark.parametrize(
    ("dtype", "length"),
    [
        ("float64", 60),
        ("float16", 700),
        *(
            pytest.param(dtype, length, marks=pytest.mark.long)
            for dtype in ("bool", "int32", "uint64", "float32", "complex64")
            for length in (60, 700)
        ),
    ],
)
def test_descending_sorts_put_nan_last(schedule, dtype, length):
    host = np.random.default_rng(0).choice(edge_values(dtype), length)
    a, order = xp.asarray(host), descending_order(host)
    same(xp.sort(a, descending=True), host[order])
    same(a.argsort(descending=True), order)
    a.sort(descending=True)
    same(a, host[order])


def test_the_descending_sort_of_numpy_2_5(schedule):
    same(xp.sort([3, nan, 1, 2], descending=True), np.array([3, 2, 1, nan]))
    with pytest.raises(ValueError, match="kind and descending"):
        xp.sort([1, 2], kind="stable", descending=True)


@pytest.mark.long
@pytest.mark.any_schedule
@pytest.mark.parametrize("size", [128, 64, 32, 8])
def test_sorts_suit_small_groups(size):
    host = np.random.default_rng(0).integers(0, 1000, (2, 2500), "uint16")
    with twin(schedule="gpu", max_group_size=size):
        agree(lambda xp, a: [xp.argsort(a, stable=True)], host)


@pytest.mark.any_schedule
def test_many_short_rows_are_sorted_in_several_launches(monkeypatch):
    monkeypatch.setattr(sorts, "_MOST_COMPARISONS", 60 * 100)
    host = np.random.default_rng(0).random((5, 60))
    with twin(schedule="gpu"):
        a = xp.asarray(host)
        with Counted() as spent:
            result = xp.sort(a)
    same(result, np.sort(host))
    assert spent.kernels_launched == 3


def test_isin_is_exact_for_int64_beside_uint64(schedule):
    signed = np.concatenate([2**62 + 2 * np.arange(20), [-1]])
    unsigned = np.uint64([*range(2**62, 2**62 + 20), 2**64 - 1])
    for values, others in [(signed, unsigned), (unsigned, signed)]:
        same(xp.isin(values, others), [x in others.tolist() for x in values.tolist()])


@pytest.mark.long
def test_complex_keys_with_nan_and_infinite_parts(schedule):
    values = np.random.default_rng(0).choice(edge_values("complex64"), (2, 100))
    agree(lambda xp, a: [xp.lexsort(a), xp.isin(a[0], a[1])], values)


def test_only_what_lacks_a_required_flag_is_copied(schedule):
    def program(xp, a):
        for view, flags in [(a, "C"), (a[:, ::2], "C"), (a[0], "O"), (a.T, ["FORTRAN", "w"])]:
            required = xp.require(view, requirements=flags)
            required += 1
            yield a.copy()
        xp.asarray(a[:, ::2], order="A")[...] = 7
        yield a
        yield xp.require(xp.broadcast_to(a, (2, 2, 3)), "float32", "W").__iadd__(1)

    agree(program, np.ones((2, 3)))


def test_a_grid_between_arrays_has_numpys_shape(monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    agree(lambda xp, a: [xp.mgrid[a : a + 1 : 3j, 0:1:3j]], np.arange(3.0).reshape(3, 1))


def test_an_object_is_compared_with_each_element(monkeypatch):
    agree(lambda xp, a: [a == object(), a != ..., a == "a"], np.arange(3))
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    odd = type("Odd", (), {"__eq__": lambda _, other: other % 2 == 1})()
    agree(lambda xp, a: [a == odd, a != odd, a == deque([0, 2, 2])], np.arange(3))
    assert xp.arange(3.0) == pytest.approx([0, 1, 2])
