"""A call that NumPy takes works on Clarion itself: on the device, or through the one fallback."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from support import Counted, agree, quiet, same, twin, whole_numbers

import clarion as xp

pytestmark = pytest.mark.any_schedule

HOST = whole_numbers((3, 4), "float64")


@pytest.fixture
def lenient(monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")


def test_numpys_name_for_the_first_argument():
    mask = [True, False, False, True]
    same(xp.mean(a=xp.asarray(HOST), axis=1, where=mask), HOST.mean(1, where=mask))
    assert np.sum(xp.asarray(HOST), keepdims=np._NoValue).shape == ()


@pytest.mark.long
def test_numpys_keywords_and_defaults_stay_on_the_device():
    def program(xp, a):
        yield from (xp.sum(a=a, axis=0), xp.tile(A=a, reps=2), xp.flip(m=a), xp.real(val=a))
        yield from (xp.clip(a=a, a_min=0, a_max=2), xp.roll(a, shift=1))
        yield from (xp.zeros_like(a=a, subok=False), xp.zeros(2, like=a), xp.array(a, subok=True))
        yield from (xp.copy(a, "K", False), xp.stack(arrays=[a, a], casting="same_kind"))
        yield from (xp.add.reduce(array=a), xp.add(a, 1, order="K"), a.astype("f4", subok=False))
        yield xp.add(a, 0.5, out=xp.zeros((3, 4), int), casting="unsafe")

    agree(program, HOST)


@pytest.mark.long
def test_where_in_means_and_variances():
    def program(xp, a):
        mask = a > -4
        yield from (xp.mean(a, 1, where=mask), a.var(0, where=mask), xp.std(a, ddof=1, where=mask))
        yield from (xp.where(mask, a, np.nan).astype("f4").var(where=mask), a.mean(where=False))

    agree(program, HOST, ulps=4)
    with twin(fp64=False):
        same(xp.arange(4).mean(where=[1, 0, 0, 1]), np.float32(1.5))


LACKED = {
    "callback": lambda xp, a: xp.apply_along_axis(np.sum, 0, a),
    "pad": lambda xp, a: xp.pad(a, 2, "reflect", reflect_type="odd"),
    "linspace": lambda xp, a: xp.linspace(a[0], 5, 3),
    "method": lambda xp, a: a.std(mean=1.0, axis=0),
    "ufunc": lambda xp, a: xp.fmax.accumulate(a),
    "strings": lambda xp, a: a.astype(str),
    "where": lambda xp, a: xp.where(a > 0, "up", "down"),
    "objects": lambda xp, a: a.astype(object) * Fraction(1, 2),
    "dates": lambda xp, a: a.astype(int) * np.timedelta64(1, "D"),
    "long double": lambda xp, a: a + np.longdouble(1),
    "byte order": lambda xp, a: a.astype(">f4"),
    "host out": lambda xp, a: a.sum(0, out=np.zeros(4)),
    "mask": lambda xp, a: (a + np.ma.masked_less(HOST, 0)).filled(99),
    "matrix": lambda xp, a: np.asarray(xp.asmatrix(a) * HOST.T),
}


@pytest.mark.parametrize("name", LACKED)
def test_what_the_device_lacks_is_one_counted_fallback(name, monkeypatch):
    a, call = xp.asarray(HOST), LACKED[name]
    with pytest.raises(xp.FallbackError):
        call(xp, a)
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    with Counted() as spent, quiet():
        got, want = call(xp, a), call(np, HOST)
    assert spent.host_fallbacks == 1
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def test_what_never_meets_the_device_is_numpys_and_no_fallback():
    for data in (["a"], [None], np.zeros(1, "M8[s]"), np.zeros(1, "i4,i4")):
        assert type(xp.asarray(data)) is np.ndarray
    assert xp.array([1], ">i2").tobytes() == b"\0\1"
    assert xp.frombuffer(b"\0\1", ">u2").tolist() == [1]
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    assert (xp.sum(masked), xp.mean(a=masked), xp.sqrt(masked).count()) == (1, 1, 1)
    assert xp.asanyarray(masked) is masked
    gaps = np.array([np.nan])
    xp.nan_to_num(gaps, copy=False)
    assert gaps[0] == 0


BAD = [
    lambda xp, a: xp.sum(a, bogus=1),
    lambda xp, a: a.sum(bogus=1),
    lambda xp, a: xp.sort(a, kind="fastest"),
    lambda xp, a: xp.argsort(a, kind=3),
    lambda xp, a: a.sort(kind="stable", stable=True),
    lambda xp, a: xp.partition(a, 4),
    lambda xp, a: xp.pad(a, 1, "edge", constant_values=1),
    lambda xp, a: xp.concatenate([a, a.astype("f4")], casting="no"),
    lambda xp, a: xp.einsum("ij,kj,kl", a, a, a, optimize="bogus"),
    lambda xp, a: xp.add.reduce(a, 0, None, None, False, 0, True, 1),
    lambda xp, a: xp.where(a > 0, a),
    lambda xp, a: xp.deg2rad(a, out=a.astype(int)),
    lambda xp, a: xp.dot(a, a[0], out=xp.zeros(3, int)),
    lambda xp, a: xp.random.default_rng(0).random(2, out=a),
    lambda xp, a: xp.random.default_rng(0).choice(2.5),
    lambda xp, a: xp.bincount([0], [1j]),
]


@pytest.mark.parametrize("call", BAD)
def test_a_bad_argument_is_never_ignored(call):
    with pytest.raises((TypeError, ValueError, KeyError)) as numpys:
        call(np, HOST.copy())
    with pytest.raises(next(x for x in numpys.type.__mro__ if x.__module__ == "builtins")):
        call(xp, xp.asarray(HOST))


def test_a_write_to_what_the_fallback_gives_arrives_or_is_refused(lenient):
    a = xp.asarray([0.0, 1.0, 2.0, 0.0])
    xp.apply_over_axes(np.flip, a, 0)[2] = 5
    same(a, [0.0, 5.0, 2.0, 0.0])
    windows = xp.lib.stride_tricks.sliding_window_view(a, 2, writeable=True)
    for view in (windows, xp.apply_over_axes(np.flip, a[::2], 0), a.view(">f8")):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1


def test_nditer_writes_to_the_array_itself():
    def program(xp, a):
        with xp.nditer(a.T[::-1], ["multi_index"], ["readwrite"]) as elements:
            for number, element in enumerate(elements):
                element[...] = number + 100 * elements.multi_index[0]
        yield a

    agree(program, HOST[:2, :2])


def test_views_know_their_base():
    a = xp.asarray(HOST)
    assert a.base is None and a.flags.owndata and (a + 1).base is None and a[0, 0].base is None
    assert all(x.base is a and not x.flags["OWNDATA"] for x in (a[:], a.T[1:][0], a.view("i8")))
    a.setflags(write=False)
    with pytest.raises(ValueError, match="cannot be made writeable"):
        a[0].flags.writeable = True
    a.flags["WRITEABLE"] = True
    xp.einsum("ii->i", a[:, :3])[:] = 0
    same(a, np.where(np.eye(3, 4), 0, HOST))
    assert not xp.diagonal(a).flags.writeable


def test_scalars_act_as_numpys_do():
    two, large = xp.asarray([2, 2**62 + 1])
    assert [0] * two == [0, 0] and two * (1,) == (1, 1)
    assert math.floor(large) == math.ceil(large) == math.trunc(large) == 2**62 + 1
    assert (two / 2).is_integer() and (two / 4).as_integer_ratio() == (1, 2)
    assert not isinstance(two, xp.ndarray) and not xp.iterable(two)
    assert xp.isscalar(xp.squeeze(two)) and bytes(two) == b"\0\0"
    with Counted() as spent:
        mixed = xp.array([[two, 0.5], [True, two]])
    assert spent.bytes_uploaded == 0 and {2: "found"}[two] == "found"
    same(mixed, np.array([[2, 0.5], [1, 2]]))
    xp.testing.assert_equal(two, 2)
    with pytest.raises(AssertionError):
        xp.testing.assert_equal([two], [3])


def test_other_libraries_operands_keep_their_own_operators():
    from PIL import Image
    from scipy import sparse
    from xarray import DataArray

    a = xp.asarray(HOST)
    np.testing.assert_array_equal(a @ sparse.csr_array(HOST.T), HOST @ HOST.T)
    assert isinstance(a * DataArray(HOST), DataArray)
    alias = a
    alias += DataArray(HOST)
    same(a, HOST * 2)
    pixels = whole_numbers((2, 3), "uint8")
    np.testing.assert_array_equal(Image.fromarray(xp.asarray(pixels).T), pixels.T)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(a, copy=False)


def test_functions_can_be_pickled():
    for function in (xp.sum, xp.abs, xp.fmax, xp.roots, xp.linalg.solve, xp.linalg.eig):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_generators_state_is_its_bit_generators(lenient):
    generator = xp.random.default_rng(xp.asarray([1])[0])
    generator.random(3)
    state, copies = generator.bit_generator.state, [copy.deepcopy(generator)]
    copies.append(pickle.loads(pickle.dumps(generator)))

    def draws(source):
        return [
            source.random(3).tolist(),
            source.poisson(50, 3).tolist(),
            source.random(3).tolist(),
        ]

    first = draws(generator)
    generator.bit_generator.state = state
    assert first[0] != first[2] and all(draws(each) == first for each in (generator, *copies))
    children = [draws(each) for each in generator.spawn(2)]
    assert children[0] != children[1] and isinstance(generator, np.random.Generator)
    assert sorted(generator.choice(4, 4, replace=False, shuffle=False).tolist()) == [0, 1, 2, 3]


def test_the_legacy_generator_gives_numpys_numbers(lenient):
    def program(xp):
        xp.random.seed(3)
        yield from (xp.random.rand(2), xp.random.randn(2, 2), xp.random.randint(9, size=3))
        yield xp.random.RandomState(4).multivariate_normal([0, 0], [[1, 0], [0, 1]], 2)

    with Counted() as spent:
        agree(program)
    assert spent.host_fallbacks == 1


@pytest.mark.long
def test_ufuncs_that_are_made_of_others():
    def program(xp, gaps, n):
        yield from (xp.fmax.reduce(gaps), np.fmin(gaps, 1), xp.fmax.outer(gaps[0], gaps[1]))
        yield from (xp.fmod(gaps, -3), xp.fmod(n, 4), xp.heaviside(gaps, 0.5), *xp.divmod(n, 3))
        yield from (xp.cbrt(gaps), xp.float_power(n, 2), xp.isposinf(1 / gaps), xp.bitwise_not(n))
        yield xp.fabs(n, out=xp.ones((3, 4)), where=n < 0)

    agree(program, np.where(HOST > 4, np.nan, HOST), HOST.astype("int8"), ulps=2)


@pytest.mark.long
def test_building_from_pieces():
    def program(xp, a, narrow):
        yield from (xp.r_[0, narrow, 1.5], xp.r_[1:3, 0:1:3j], xp.c_[a, a[:, 0]], xp.tri(2, 3, 1))
        yield from (xp.block([[a, a], [a[0], a[1]]]), xp.insert(a, 1, [7, 8, 9], axis=1))
        yield from (xp.concatenate([narrow, 2.0], axis=None), xp.append(narrow, 2.0))
        yield from (xp.roll(a, 1.0), xp.repeat(a, 2.0))
        yield xp.ravel_multi_index(([1, 2], 3), a.shape)
        xp.putmask(a, a > 0, [1, 2, 3])
        narrow.resize((2, 3), refcheck=False)
        yield from (a, narrow)
        assert isinstance(xp.ndarray((2,), "f4"), type(a))

    agree(program, HOST, np.float32([1, 2, 3, 4]))


@pytest.mark.long
def test_functions_that_sort_select_or_scan():
    def program(xp, a, gaps):
        yield from (xp.delete(a, [0, -1], 1), *xp.triu_indices(3, 1), xp.intersect1d(a, [1, 2, 7]))
        yield from (xp.add.reduceat(a, [1, 1, 3], 1), xp.maximum.reduceat(a, [0, 2]))
        yield from (xp.nanmedian(gaps, 1), xp.nanmedian(gaps), xp.partition(a, 1)[:, 1])
        yield from xp.gradient(a, [0, 1, 3], xp.asarray([0.0, 2, 4, 8]), edge_order=2)
        yield from (xp.unwrap(a, period=4), xp.hanning(5), xp.hamming(4), xp.blackman(6))
        yield from (xp.sort(a, -1, None, None), xp.take(a, indices=[1], axis=1))
        a.put(indices=[0], values=[1])
        yield xp.linalg.multi_dot([a[:, 0], a, a.T, a])
        yield xp.einsum("ij,kj,kl,l", a, a, a, a[0], optimize="optimal")

    inputs = HOST.copy(), np.where(HOST > 4, np.nan, HOST)
    for got, want in zip(list(program(xp, *map(xp.asarray, inputs))), program(np, *inputs)):
        np.testing.assert_allclose(got.get(), want, atol=1e-13, rtol=0, strict=True)


def test_a_function_that_raises_a_type_error_has_run_once():
    calls = []

    def function(*indices):
        calls.append(indices)
        raise TypeError("the program's own")

    with pytest.raises(TypeError, match="the program's own"):
        xp.fromfunction(function, (2,))
    assert len(calls) == 1
