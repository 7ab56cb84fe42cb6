"""Any input to a parser gives NumPy's answer or a typed refusal.

Each run tries the same few examples, and fewer where they compile kernels.
FUZZ_EXAMPLES=20000 searches further, at random.
"""

import os
from contextlib import suppress
from decimal import Decimal
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import agree, same, whole_numbers

import clarion as xp
from clarion._core.sizes import parse_size
from clarion._numpy.advanced_indexing import _Located, has_arrays
from clarion._opencl_c.declarations import declarations
from clarion._opencl_c.files import Options, parse_options, source_of
from clarion._opencl_c.preprocessor import preprocess
from clarion._runtime.driver import discovery

pytestmark = pytest.mark.any_schedule

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
fuzz = settings(
    max_examples=int(EXAMPLES or 40),
    derandomize=not EXAMPLES,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much],
)


fuzz_with_kernels = settings(fuzz, max_examples=int(EXAMPLES or 10))


def joined(pieces, most=12, separator=""):
    return st.lists(st.sampled_from(pieces), max_size=most).map(separator.join)


def outcome(call, refusals):
    try:
        return call()
    except refusals as error:
        return next(kind for kind in refusals if isinstance(error, kind))


def shape_from(call, refusals):
    """The result dies unread, and its operations with it."""
    shape = outcome(lambda: call().shape, refusals)
    xp.synchronize()
    return shape


shapes = st.lists(st.integers(0, 4), max_size=4).map(tuple)
bounds = st.none() | st.integers(-6, 6) | st.sampled_from([2**63, -(2**63), 10**30, 1.5])
odd_entries = st.sampled_from([None, ..., np.int8(-1), np.uint64(1), 1.0, "a", 2**62])
basic_entries = st.integers(-5, 5) | st.builds(slice, bounds, bounds, bounds) | odd_entries
array_entries = (
    st.sampled_from(
        [[], [0], [1, -1], [[0], [1]], [7], [0.5], np.array(1), np.zeros((0, 2), int), range(2)]
    )
    | st.booleans()
    | arrays(bool, st.lists(st.integers(0, 3), max_size=2).map(tuple))
)


@fuzz
@given(shapes, st.lists(basic_entries, max_size=5).map(tuple))
def test_basic_indices_select_numpys_elements(shape, key):
    host = np.arange(np.prod(shape, dtype=int), dtype="int32").reshape(shape)
    refusals = (IndexError, TypeError, ValueError)
    wanted = outcome(lambda: host[key], refusals)
    got = outcome(lambda: xp.asarray(host)[key], refusals)
    if isinstance(wanted, type):
        # Of several faults, either may be met first.
        assert got is wanted or (len(key) > 1 and got in refusals)
        return
    assert got.shape == wanted.shape
    if isinstance(wanted, np.ndarray) and wanted.size:
        view = np.ndarray(got.shape, host.dtype, host, got._offset, got.strides)
        np.testing.assert_array_equal(view, wanted)


@fuzz
@given(shapes, st.lists(basic_entries | array_entries, max_size=4).map(tuple).filter(has_arrays))
def test_arrays_of_indices_give_numpys_shape(shape, key):
    refusals = (IndexError, TypeError, ValueError, DeprecationWarning)
    wanted = shape_from(lambda: np.zeros(shape)[key], refusals)
    got = shape_from(lambda: _Located(xp.zeros(shape, "int32"), key).selection, refusals)
    assert got == wanted or wanted is DeprecationWarning or {got, wanted} <= set(refusals)


@st.composite
def selections(draw):
    """A shape, and a key for it that NumPy takes, with masks or arrays of integers."""
    shape = tuple(draw(st.lists(st.sampled_from([3, 2, 4, 1]), min_size=1, max_size=4)))
    key, axis = [], 0
    kinds = st.sampled_from(["mask", "integers", "slice", "integer", None, ..., True])
    for kind in draw(st.lists(kinds, min_size=1, max_size=4)):
        rest = shape[axis:]
        if kind in (None, True) or (kind is ... and not any(x is ... for x in key)):
            key.append(kind)
            axis += draw(st.integers(0, len(rest))) if kind is ... else 0
        elif rest and kind == "mask":
            key.append(draw(arrays(bool, rest[: draw(st.integers(1, 2))], fill=st.nothing())))
            axis += key[-1].ndim
        elif rest and kind is not ...:
            indices = st.integers(-rest[0], rest[0] - 1)
            layouts = st.sampled_from([(2,), (3, 1), (1,), (), (0,)])
            many = arrays(st.sampled_from(["int64", "int8"]), layouts, elements=indices)
            key.append(draw({"integers": many, "integer": indices}.get(kind, st.slices(rest[0]))))
            axis += 1
    key = tuple(key)
    assume(
        has_arrays(key) and outcome(lambda: np.zeros(shape)[key], (IndexError,)) is not IndexError
    )
    return shape, key


@pytest.mark.long
@fuzz_with_kernels
@given(selections(), st.booleans())
def test_masks_and_arrays_of_indices_read_and_write_numpys_elements(selection, is_uploaded):
    shape, key = selection

    def program(m, x):
        own = tuple(m.asarray(k) if is_uploaded and isinstance(k, np.ndarray) else k for k in key)
        yield (chosen := x[own]).copy()
        x[own] = -1 - np.arange(chosen.size, dtype="int32").reshape(chosen.shape)
        yield x

    agree(program, np.arange(np.prod(shape), dtype="int32").reshape(shape))


@st.composite
def contractions(draw):
    """Subscripts and shapes that are often right, and otherwise nearly so."""
    pieces = ["i", "j", "k", "I"] * 4 + ["..."] * 3 + [" ", ".", "1", "é", "-", ">", ","]
    terms = draw(st.lists(joined(pieces, 3), min_size=1, max_size=3))
    output = draw(st.just("") | joined(pieces, 3).map("->".__add__))
    extents = st.sampled_from([2, 2, 2, 2, 2, 1, 1, 3, 0])
    ranks = [sum(map(str.isalpha, x)) + ("..." in x) * draw(st.integers(0, 2)) for x in terms]
    return ",".join(terms) + output, [[draw(extents) for _ in range(rank)] for rank in ranks]


@fuzz
@given(contractions())
def test_einsum_gives_numpys_shape(contraction):
    subscripts, shapes = contraction

    def shape_in(m):
        operands = (m.zeros(shape, "int32") for shape in shapes)
        return shape_from(lambda: m.einsum(subscripts, *operands), (ValueError,))

    assert shape_in(xp) == shape_in(np)


@st.composite
def right_contractions(draw):
    """Subscripts and operands that NumPy takes, with diagonals, ellipses and broadcasting."""
    extents = {"i": 2, "j": 3, "k": 3, "I": 4}
    terms, operands = [], []
    for seed in range(draw(st.sampled_from([2, 1, 3]))):
        term = draw(st.lists(st.sampled_from(list(extents)), max_size=3))
        stretched = draw(st.sampled_from([None, None, *extents]))
        shape = [1 if label == stretched else extents[label] for label in term]
        if (unnamed := draw(st.sampled_from([None, None, (), (2,), (3, 1), (3, 2)]))) is not None:
            place = draw(st.integers(0, len(term)))
            term[place:place], shape[place:place] = ["..."], unnamed
        terms.append("".join(term))
        operands.append(whole_numbers(shape, "int32", seed))
    inputs = ",".join(terms)
    kept = [label for label in extents if label in inputs and draw(st.booleans())]
    output = "".join(draw(st.permutations(kept + ["..."] * ("..." in inputs))))
    return inputs + draw(st.sampled_from([f"->{output}", ""])), operands


@pytest.mark.long
@fuzz_with_kernels
@given(right_contractions(), st.booleans())
def test_einsum_gives_numpys_values(contraction, optimize):
    subscripts, operands = contraction
    got = xp.einsum(subscripts, *map(xp.asarray, operands), optimize=optimize)
    same(got, np.einsum(subscripts, *operands))


@fuzz
@given(st.text() | joined([*"0199.. %kKMibBe-+_", "inf", "9" * 400, "\u0663", "\u212a"], 6))
@example("9" * 400)
def test_any_text_is_a_size_or_is_refused(text):
    with suppress(xp.SettingError):
        assert parse_size(text, 1000, "size") >= 0


@fuzz
@given(st.decimals(0, 10**18, places=2), st.sampled_from(["", "kB", " MiB", "g", "TiB", "%"]))
@example(Decimal("2.01"), "kB")
def test_sizes_are_exact(number, unit):
    factor = {"": 1, "kB": 10**3, " MiB": 2**20, "g": 10**9, "TiB": 2**40, "%": 7}[unit]
    assert parse_size(f"{number:f}{unit}", 700, "size") == int(number * 100) * factor // 100


@fuzz
@given(st.integers() | st.text() | joined([*"019 -(\0²\u0663", "cpu", "GPU", "pocl", "e"], 3))
def test_any_name_finds_a_device_that_matches_or_is_refused(name):
    default = xp.get_device()
    with mock.patch.object(discovery, "_survey", discovery.Survey([default], [], default)) as only:
        only.faults[default] = None
        found = outcome(lambda: xp.get_device(name), (xp.NoDeviceError,))
    text = str(name).strip().lower()
    if text.isdecimal() and len(text) <= 2:
        assert (found is default) == (int(text) == 0)
    elif text in ("cpu", "gpu"):
        assert (found is default) == (text == default.kind)
    elif text not in f"{default.name} {default.platform} pocl".lower():
        assert found is xp.NoDeviceError


@fuzz
@given(joined(["x", "y", "T", "int", "unsigned", "const", "float4", *"  ,,*1é\n"], 8))
def test_any_parameters_of_an_elementwise_function_are_distinct_names_or_are_refused(text):
    with suppress(ValueError):
        names = list(xp.elementwise(text, "0")._declared)
        assert len(names) == text.count(",") + 1
        assert all(name.isidentifier() for name in names)


option_texts = joined(["-D", "-U", "-I", "-cl-std=", "-w", "A", "F(x)", *"  =1\"'\\\0\n#/"])


@fuzz
@given(option_texts | st.lists(option_texts, max_size=3))
@example(["-DA=1\n+ 2"])
def test_any_build_options_are_read_or_are_refused(options):
    with suppress(ValueError):
        parsed = parse_options(options)
        assert not any(flag.startswith(("-D", "-U", "-I")) for flag in parsed.flags)
        assert not any("\n" in directive for directive in parsed.directives)
        with suppress(xp.BuildError):
            tokens_of("A F(1)", parsed)


def tokens_of(source, options=None):
    return preprocess(
        source_of(source), options or Options(), dict.fromkeys, {}, expand=True
    ).tokens


WORDS = [
    *["A", "F", "x", "F(", "F(x)", "F(x, ...)", "__VA_ARGS__", "defined", "__LINE__", "__FILE__"],
    *["__has_include(", "_Pragma(", '""', '"a.h"', '"\0"', "<a.h>", "once", "/*", "*/", "//"],
    *["0", "1", "09", "1u", "1.5", "9" * 5000, "\u0663", "'a'", r"'\x'", r"'\N'", r"'\q'", "'€'"],
    *["##", "<<", "&&", "...", *"()()#,?:/%-!\"'\\"],
]
DIRECTIVES = ["define ", "define F(x) ", "define A ", "undef ", "include ", "pragma ", "line ", ""]
lines = st.tuples(st.sampled_from(["", "", *(f"#{x}" for x in DIRECTIVES)]), joined(WORDS, 5, " "))
conditions = joined(WORDS, 5, " ").map("#if {}\n#elif 1\n#else\n#endif".format)


@fuzz
@given(st.lists(lines.map("".join) | conditions, max_size=5).map("\n".join) | st.binary())
@example("#if '\\x'\n#endif")
@example(f"#if {'9' * 5000}\n#endif")
@example(f"#line {'9' * 5000}")
@example("#define F(...) , ## __VA_ARGS__ ## x\nF()")
def test_any_source_is_preprocessed_or_is_refused(source):
    with suppress(xp.BuildError):
        assert all(token.text for token in tokens_of(source))


def operations(operands):
    symbols = st.sampled_from([*"+-*&|^<>", "<=", ">=", "==", "!="])
    return st.tuples(operands, symbols, operands)


@fuzz
@given(st.recursive(st.integers(0, 2**63 - 1), operations, max_leaves=6))
def test_conditions_have_the_arithmetic_of_int64(tree):
    def written(node, number):
        if isinstance(node, int):
            return number.format(node)
        inner = f"({written(node[0], number)} {node[1]} {written(node[2], number)})"
        return number.format(inner)

    with np.errstate(over="ignore"):
        wanted = eval(written(tree, "int64({})"), {"int64": np.int64})
    source = f"#if {written(tree, '{}')} == {wanted}\nequal\n#endif"
    assert [token.text for token in tokens_of(source)] == ["equal"]


@fuzz
@given(joined(["kernel", "void", "k", "int", "struct", "__attribute__", *"(){}[]*,;=1"], 12, " "))
def test_any_declarations_are_found_or_are_refused(source):
    with suppress(xp.BuildError):
        tokens = tokens_of(source)
        for each in declarations(tokens):
            assert each.name in source.split()
            assert each.parameters is None or tokens[each.parameters].text == "("
            assert each.body is None or tokens[each.body].text == "{"
