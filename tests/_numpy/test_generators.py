"""Random generators: their streams, their bounds, their cost and what they refuse."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import MIB, ROOT, same, twin

import clarion as xp

rng = xp.random.default_rng
BIT_GENERATORS = [
    getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
]


@pytest.fixture
def lenient(monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")


def draws(generator):
    """On the device, on the host, and on the device again."""
    found = generator.random(4), generator.geometric(1e-9, 4), generator.random(4)
    return [tuple(each.tolist()) for each in found]


def advanced(generator, steps):
    generator.bit_generator.advance(steps)
    return generator


def with_word_changed(generator, part, word):
    state = generator.bit_generator.state
    state["state"][part][word] ^= np.uint64(1 << 40)
    generator.bit_generator.state = state
    return generator


def with_state(generator, bits):
    generator.bit_generator.state = bits.state
    return generator


def generators():
    yield from map(rng, [3, 4, [3, 1], [1, 3], 2**64 + 3, 2**200, xp.asarray([3, 2])])
    yield from map(rng, np.random.SeedSequence(5).spawn(2))
    yield from rng(6).spawn(2)
    yield from rng(7).spawn(1)[0].spawn(2)
    yield from rng(np.random.MT19937(6)).spawn(2)
    yield from (advanced(rng(3), n) for n in (100, 2**63, 2**64, 2**65, 2**128, 2**192, -100))
    yield from (with_word_changed(rng(3), "counter", word) for word in range(4))
    yield from (with_word_changed(rng(3), "key", word) for word in range(2))
    yield from (with_state(rng(3), np.random.Philox(key=[9, word])) for word in range(3))
    yield from (rng(rng(8).bit_generator.jumped(n)) for n in (1, 2))
    yield from rng(rng(8).bit_generator.jumped()).spawn(2)
    yield from (rng(np.random.RandomState(9)), rng(np.random.default_rng(10)))
    yield from (rng(np.random.Philox(key=key)) for key in (1, 2**64 + 1))
    for kind in BIT_GENERATORS:
        yield rng(kind(11))
        if hasattr(kind, "jumped"):
            yield from (rng(kind(11).jumped(n)) for n in (1, 2))
            yield from (x for n in (1, 2) for x in copy.deepcopy(rng(kind(11).jumped(n))).spawn(2))
        if hasattr(kind, "advance"):
            yield advanced(rng(kind(11)), 2**70)


def test_each_way_of_seeding_gives_a_repeatable_stream_of_its_own(schedule, lenient):
    first, again = ([draws(each) for each in generators()] for _ in "12")
    assert first == again
    numbers = [number for each in first for part in each for number in part[:1]]
    assert len(set(numbers[::3] + numbers[2::3])) == 2 * len(first)
    assert len({each[1] for each in first}) == len(first)


def test_states_and_copies_go_on_alike(lenient):
    for generator, other in zip(generators(), generators()):
        draws(generator)
        state = generator.bit_generator.state
        other.bit_generator.state = state
        copies = [other, copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
        wanted = draws(generator)
        generator.bit_generator.state = state
        assert [draws(each) for each in (generator, *copies)] == [wanted] * 4


@pytest.mark.parametrize("kind", BIT_GENERATORS)
def test_a_bit_generator_is_shared(kind):
    generator = rng(bits := kind(3))
    assert generator.bit_generator is bits
    state, wanted = bits.state, generator.random(4).tolist()
    assert rng(bits).random(4).tolist() != wanted
    bits.state = state
    assert generator.random(4).tolist() == wanted


@pytest.mark.parametrize("edge", [0, 2**63, 2**64, 2**128])
def test_a_draw_runs_across_the_words_of_the_counter(schedule, edge):
    whole = (generator := advanced(rng(3), edge - 4)).random(8).tolist()
    parts = [advanced(rng(3), edge + n).random(4).tolist() for n in (-4, 0, 4)]
    assert whole == parts[0] + parts[1] and generator.random(4).tolist() == parts[2]


def test_threads_never_get_the_same_numbers(lenient):
    generator = rng(0)

    def work(number):
        if number % 2:
            return generator.standard_cauchy(50_000)[:4].tolist()
        return [x for _ in range(20) for x in generator.random(4).tolist()]

    with ThreadPoolExecutor(4) as pool:
        numbers = [x for each in pool.map(work, range(40)) for x in each]
    assert len(set(numbers)) == len(numbers)


def test_a_seed_keeps_its_numbers(schedule, lenient):
    generator = rng(7)
    assert generator.random(2).tolist() == [0.5439128760297028, 0.6727224204945698]
    assert generator.integers(100, size=3).tolist() == [5, 70, 70]
    assert generator.integers([0, 10], [5, 20]).tolist() == [0, 16]
    assert np.random.Generator(generator.bit_generator).poisson(50, 2).tolist() == [49, 52]
    assert generator.choice(1000, 3, replace=False).tolist() == [881, 576, 746]
    assert generator.normal(1, 2, 2).tolist() == [1.7420993762325163, -0.4685457481480366]
    assert generator.uniform(-1, 3, 2).tolist() == [0.9530712489655473, 1.0053625916116693]
    assert generator.choice(3, 4, p=[0.2, 0.3, 0.5]).tolist() == [1, 2, 1, 2]
    assert generator.spawn(2)[1].random(2).tolist() == [0.9383088816572517, 0.269965242021603]
    assert np.random.Generator(generator.spawn(1)[0].bit_generator).poisson(50, 2).tolist() == [
        46,
        44,
    ]
    stored = pickle.loads((ROOT / "tests/data/generator-1.pickle").read_bytes())
    for each in (generator, stored):
        assert each.random(2).tolist() == [0.3316202109842107, 0.9106964981639584]


FORMS = {
    "number": lambda n: n,
    "list": lambda n: [n] * 64,
    "host": lambda n: np.array([n] * 64),
    "device": lambda n: xp.asarray([n] * 64) if n < 2**64 else xp.full(64, float(n)),
}


@pytest.mark.parametrize(
    ("dtype", "form"),
    [
        (dtype, form)
        if dtype == "uint64" and form != "device"
        else pytest.param(dtype, form, marks=pytest.mark.long)
        for dtype in ("bool", "int8", "int64", "uint64")
        for form in FORMS
    ],
)
@pytest.mark.parametrize("endpoint", [False, True])
def test_bounds_reach_the_ends_of_the_dtype(schedule, dtype, form, endpoint):
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    generator, given = rng(0), FORMS[form]

    def between(low, last):
        return generator.integers(given(low), given(last + (not endpoint)), 64, dtype, endpoint)

    def values(low, last):
        return between(low, last).tolist()

    assert between(least, most).dtype == dtype
    assert set(values(least, least + 1)) == {least, least + 1}
    assert set(values(most - 1, most)) == {most - 1, most}
    assert 16 < sum(x > (least + most) // 2 for x in values(least, most)) < 48
    for low, last in [(least - 1, least), (most, most + 2**12), (most, most - 1)]:
        if low >= -(2**63) or form != "device":
            with pytest.raises(ValueError):
                between(low, last)


def test_lists_and_arrays_of_bounds_are_exact(schedule):
    low = [1, 2**63 + 1]
    assert rng(0).integers(low, [2, 2**63 + 2], dtype="uint64").tolist() == low
    ends = xp.asarray([0, 2**64 - 1], "uint64")
    assert rng(0).integers(ends, ends, dtype="uint64", endpoint=True).tolist() == [0, 2**64 - 1]


def test_a_wide_range_is_not_biased():
    """A remainder, or a product of 64 bits alone, would favour some thirds or some residues."""
    values = rng(0).integers(3 << 62, size=30_000, dtype="uint64").get()
    for classes in (values >> 62, values % 3):
        assert abs(np.bincount(classes.astype(int)) / values.size - 1 / 3).max() < 0.012


def test_a_sample_costs_its_size(schedule):
    with twin(schedule=schedule, limit=4 * MIB):
        for count in (10**7, 10**12, 2**63 - 1):
            few = rng(1).choice(count, 3, replace=False).tolist()
            assert len(set(few)) == 3 and count // 100 < max(few) < count
        for library in (np, xp):
            same(rng(1).choice(library.broadcast_to(7, 10**12), 3), [7, 7, 7])


@pytest.mark.long
def test_a_large_sample_has_no_repeats_and_no_order(schedule):
    many = rng(1).choice(200_000, (100, 250), replace=False).get().ravel()
    assert len(set(many)) == many.size and 0 <= many.min() <= many.max() < 200_000
    assert all(abs(half.mean() - 100_000) < 2_100 for half in np.split(many, 2))


def test_a_probability_of_zero_is_never_drawn():
    assert rng(0).choice(3, 2, replace=False, p=[1, 0, 5e-324]).tolist() == [0, 2]


def test_parameters_of_float64_suit_a_device_without_it():
    with twin(fp64=False):
        generator, host = rng(0), np.arange(6.0)
        generator.shuffle(host)
        values = generator.uniform(host, host + 1) + generator.normal(host, 0 * host)
        chosen = generator.choice([0.0, 1.0, 2.0, 3.0], 100, p=np.array([0.5, 0, 0.5, 0]))
    assert sorted(host) == list(range(6)) and set(chosen.tolist()) == {0, 2}
    assert values.dtype == "float32" and (values.get() // 2 == host).all()


REFUSED = [
    lambda xp, g: g.uniform(1, 0),
    lambda xp, g: g.uniform(xp.asarray([0.0, 2]), 1),
    lambda xp, g: g.uniform(0, np.inf),
    lambda xp, g: g.uniform([0], np.nan),
    lambda xp, g: g.uniform(-1e308, 1e308),
    lambda xp, g: g.normal(0, -0.0),
    lambda xp, g: g.normal(1j),
    lambda xp, g: g.normal(xp.asarray([1j])),
    lambda xp, g: g.exponential([1, -1]),
    lambda xp, g: g.lognormal(0, -1),
    lambda xp, g: g.random(out=xp.zeros(2, "float32")),
    lambda xp, g: g.random(out=xp.zeros(4)[::2]),
    lambda xp, g: g.integers(5, dtype=float),
    lambda xp, g: g.integers([0], [np.nan]),
    lambda xp, g: g.integers(xp.asarray([2**64 - 1]), 5),
    lambda xp, g: g.choice(0),
    lambda xp, g: g.choice([]),
    lambda xp, g: g.choice(2, p=[0.5, 0.50001]),
    lambda xp, g: g.choice(2, p=[np.nan, 1]),
    lambda xp, g: g.choice(2, 2, replace=False, p=[0, 1]),
    lambda xp, g: g.permutation(2.0),
    lambda xp, g: g.permutation(xp.asarray(2)),
    lambda xp, g: g.permutation([1, 2], 1),
    lambda xp, g: g.shuffle(xp.asarray(2)),
]


@pytest.mark.parametrize("call", REFUSED)
def test_what_numpy_refuses_raises_and_draws_nothing(call):
    with pytest.raises((ValueError, TypeError, OverflowError)) as theirs:
        call(np, np.random.default_rng(0))
    with pytest.raises(theirs.type):
        call(xp, generator := rng(0))
    assert generator.random(4).tolist() == rng(0).random(4).tolist()


def test_what_numpy_accepts_works():
    generator = rng(0)
    assert generator.integers(0, 300, 0, "uint8").shape == generator.permutation(-1).shape == (0,)
    assert set(generator.integers([1.5], [3.5], 64).tolist()) == {1, 2}
    assert generator.choice(2, p=np.float32([0.5, 0.5002])) in (0, 1)
    assert generator.choice(2**63, 4).max() > 2**60
