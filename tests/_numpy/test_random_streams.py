"""NumPy's own random numbers are drawn on the device, and leave NumPy's state."""

import pickle

import numpy as np
import pytest
from support import Counted, close, same, twin

import clarion as xp
from clarion._numpy.random import mersenne, sampling

pytestmark = pytest.mark.any_schedule
SOURCES = ["RandomState", "PCG64", "MT19937"]


@pytest.fixture
def gpu():
    with twin(schedule="gpu", interpret=True):
        yield


def source(m, name, seed=7):
    if name == "RandomState":
        return m.random.RandomState(seed)
    return m.random.Generator(getattr(np.random, name)(seed))


def state_of(generator):
    is_legacy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def compare(name, *draws):
    """Each draw is a method, its arguments, and how many roundings its numbers may differ by."""
    ours, theirs = source(xp, name), source(np, name)
    for method, arguments, roundings in draws:
        method = "randint" if (method, name) == ("integers", "RandomState") else method
        got, want = (getattr(each, method)(*arguments) for each in (ours, theirs))
        if not np.ndim(want):
            assert got == want and type(got) is type(want)
        elif roundings:
            assert isinstance(got, xp.Array)
            close(got, want, roundings, (method, arguments))
        else:
            same(got, want, (method, arguments))
        np.testing.assert_equal(state_of(ours), state_of(theirs), err_msg=f"{method}{arguments}")


def mixed(count):
    """Odd counts leave half a word or half a pair, which single numbers on the host then take."""
    return [
        ("random", [count], 0),
        ("integers", [-5, 1000, count + 1], 0),
        ("standard_normal", [count + 1], 8),
        ("integers", [10], 0),
        ("uniform", [2, 3.5, (2, count)], 1),
        ("normal", [0, 3, count], 8),
        ("standard_normal", [], 0),
        ("integers", [0, 7, count + 1], 0),
        ("exponential", [2.0, count], 8),
        ("integers", [0, 1 << 32, count], 0),
        ("random", [], 0),
    ]


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.long_cases(name=["RandomState", "MT19937"])
def test_millions_of_draws_in_a_mixed_sequence(gpu, name):
    with Counted() as spent:
        compare(name, *mixed(400_000))
    assert spent.bytes_uploaded < 100_000 and not spent.host_fallbacks


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.long_cases(name=["MT19937"])
def test_short_draws_and_draws_of_many_rounds(gpu, name, monkeypatch):
    compare(name, *mixed(0), *mixed(1), *mixed(2), *mixed(311), *mixed(312))
    monkeypatch.setattr(sampling, "_MOST_ATTEMPTS", 96)
    compare(name, *mixed(700), ("integers", [0, 5, 901, "uint8"], 0))


def test_groups_jump_ahead_in_the_twister(gpu, monkeypatch):
    monkeypatch.setattr(mersenne, "_SPAN", 3)
    compare("RandomState", *[("random", [312 * blocks], 0) for blocks in (4, 7, 13, 35)])


RANGES = {
    "bool": [(0, 2), (1, 2)],
    "int8": [(-128, 128), (-100, 29)],
    "uint16": [(3, 40_000)],
    "int32": [(-(2**31), 2**31), (-7, 2**31)],
    "int64": [(-(2**63), 2**63), (-5, 2**32), (0, 2**40), (4, 5)],
    "uint64": [(9, 2**63 + 11)],
}


@pytest.mark.parametrize("name", [*SOURCES[:2], pytest.param(SOURCES[2], marks=pytest.mark.long)])
def test_integers_of_every_width(gpu, name):
    draws = [[*ends, 1001, dtype] for dtype, ranges in RANGES.items() for ends in ranges]
    compare(name, *[("integers", each, 0) for each in draws])


@pytest.mark.parametrize("name", SOURCES[1:])
def test_single_precision(gpu, name):
    compare(name, ("random", [1001, "float32"], 0), ("standard_normal", [10**6, "float32"], 8))


@pytest.mark.parametrize(("name", "dtype"), list(sampling._ZIGGURATS))
def test_each_core_of_a_ziggurat_ends_where_numpys_does(name, dtype):
    """An attempt outside its core takes a second word. Too few fall near an end for a sample."""
    form, bits = sampling._ZIGGURATS[name, dtype], np.random.SFC64(0)
    draw, start = getattr(np.random.Generator(bits), name), bits.state

    def is_in_core(layer, size):
        start["state"]["state"][:] = (
            (layer | size << 8 + form.is_normal) << form.spare_bits,
            0,
            0,
            0,
        )
        bits.state = start
        draw(dtype=dtype)
        return bits.state["state"]["state"][3] == 1 and bits.state["has_uint32"] == (dtype == "f")

    # Of 2**52 sizes, a few at each end may go the other way.
    margin = 0 if dtype == "float32" else 64
    for layer, end in enumerate(sampling._tables(name, dtype)[1].tolist()):
        assert not is_in_core(layer, end + margin), layer
        assert not end or is_in_core(layer, end - 1 - margin), layer


def test_the_global_state_is_numpys(schedule):
    def draws(m, other):
        m.random.seed(3)
        yield from (m.random.rand(2, 3), m.random.randn(5), m.asarray(other.random.randn(3)))
        yield from (m.random.randint(9, size=4), m.random.normal(m.zeros(3), [1, 2, 3], (2, 3)))
        yield from (m.random.uniform(3, 1, 4), m.random.lognormal(size=3))

    with Counted() as spent:
        results = list(draws(xp, np))
    for got, want in zip(results, draws(np, np), strict=True):
        assert isinstance(got, xp.Array)
        close(got, want, 16)
    assert not spent.host_fallbacks


@pytest.mark.parametrize("name", SOURCES[:2])
def test_a_refused_draw_takes_no_word(gpu, name):
    generator = source(xp, name)
    integers = generator.randint if name == "RandomState" else generator.integers
    for draw in (
        lambda: generator.normal(0, -1, 5),
        lambda: generator.normal([0, 0], 1, 5),
        lambda: generator.random(-1),
        lambda: integers(3, 3, 5),
        lambda: integers(0, 300, 5, "uint8"),
    ):
        with pytest.raises(ValueError):
            draw()
    np.testing.assert_equal(state_of(generator), state_of(source(np, name)))


def test_copies_and_children_keep_their_kind_of_stream(gpu, monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    ours, theirs = source(xp, "PCG64"), source(np, "PCG64")
    same(ours.gamma(2, size=3), theirs.gamma(2, size=3))
    same(ours.spawn(2)[1].random(3), theirs.spawn(2)[1].random(3))
    same(pickle.loads(pickle.dumps(ours)).random(out=xp.empty(3)), theirs.random(3))
    own = xp.random.default_rng(np.random.PCG64(7))
    same(pickle.loads(pickle.dumps(own)).random(3), numbers := own.random(3).get())
    assert not np.isin(numbers, source(np, "PCG64").random(9)).any()


def test_without_float64_only_what_needs_it_falls_back():
    with twin(schedule="gpu", fp64=False, interpret=True):
        compare("PCG64", ("integers", [0, 2**50, 99], 0), ("random", [99, "float32"], 0))
        with pytest.raises(xp.FallbackError):
            source(xp, "PCG64").random(3)
