"""Every elementwise function, in every dtype, on the values where it could go wrong."""

import platform
import random
from itertools import permutations

import numpy as np
import pytest
from support import (
    COMPLEXES,
    DTYPES,
    INTEGERS,
    REALS,
    agree,
    all_pairs,
    close,
    edge_values,
    quiet,
    same,
    twin,
    whole_numbers,
)

import clarion as xp
from clarion._runtime.driver.programs import Compiler

EXACT_UNARY = """
    abs bitwise_invert ceil conj floor imag isfinite isinf isnan logical_not negative positive real
    reciprocal round sign signbit sqrt square trunc
""".split()  # noqa: SIM905
EXACT_BINARY = """
    add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide
    equal floor_divide greater greater_equal less less_equal logical_and logical_or logical_xor
    maximum minimum multiply nextafter not_equal remainder subtract
""".split()  # noqa: SIM905
# The error that the OpenCL specification allows, in units in the last place.
UNARY_ULPS = {"acos": 4, "acosh": 4, "asin": 4, "asinh": 4, "atan": 5, "atanh": 5, "cos": 4}
UNARY_ULPS |= {"cosh": 4, "exp": 3, "expm1": 3, "log": 3, "log10": 3, "log1p": 2, "log2": 3}
UNARY_ULPS |= {"sin": 4, "sinh": 4, "tan": 5, "tanh": 5}
BINARY_ULPS = {"atan2": 6, "hypot": 4, "logaddexp": 4, "pow": 16}
COMPLEX_ULPS = 16
# These round more than once on complex numbers, and NumPy's own bits depend on its processor.
ROUNDED_IF_COMPLEX = {"abs", "divide", "multiply", "reciprocal", "sign", "sqrt", "square"}

WIDER = {"float16": "f8", "float32": "f8", "float64": "g", "complex64": "D", "complex128": "G"}


def defined(names, *operands):
    """Those of the functions that NumPy has for these operands, with its results."""
    results = {}
    for name in names:
        try:
            with quiet():
                results[name] = getattr(np, name)(*operands)
        except TypeError:
            with pytest.raises(TypeError):
                getattr(xp, name)(*map(xp.asarray, operands))
    return results


def computed(names, *operands):
    arrays = [xp.asarray(each) for each in operands]
    return {name: getattr(xp, name)(*arrays) for name in names}


def precise(name, *operands):
    """NumPy's result from a wider dtype, so that its own error does not count."""
    function = getattr(np, name)
    with quiet():
        wide = function(*(each.astype(WIDER[each.dtype.name]) for each in operands))
        return wide.astype(function(*operands).dtype)


def test_the_tables_hold_all_67_functions_of_the_standard():
    names = {*EXACT_UNARY, *EXACT_BINARY, *UNARY_ULPS, *BINARY_ULPS, "clip"}
    assert len(names) == 67
    assert names <= set(xp.__all__)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.long_cases(dtype=["int16", "uint16", "uint32", "complex128"])
def test_exact_unary_functions(dtype):
    x = edge_values(dtype)
    names = set(EXACT_UNARY) - (ROUNDED_IF_COMPLEX if dtype in COMPLEXES else set())
    if x.dtype.kind in "biu":
        # NumPy's integer 1/0 is whatever its processor makes of an infinity.
        names.remove("reciprocal")
        agree(lambda m, x: [m.reciprocal(x)], x[x != 0])
    wanted = defined(sorted(names), x)
    for name, got in computed(wanted, x).items():
        same(got, wanted[name], name)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.long_cases(dtype=["int16", "uint16", "uint32", "complex128"])
def test_exact_binary_functions(dtype):
    x, y = all_pairs(edge_values(dtype), edge_values(dtype))
    names = set(EXACT_BINARY) - (ROUNDED_IF_COMPLEX if dtype in COMPLEXES else set())
    wanted = defined(sorted(names), x, y)
    for name, got in computed(wanted, x, y).items():
        if name in ("maximum", "minimum", "nextafter"):
            # Which of two zeros NumPy returns depends on its processor and version.
            close(got, wanted[name], 0, name)
        else:
            same(got, wanted[name], name)


@pytest.mark.parametrize("dtype", REALS)
def test_real_math_is_within_the_limits_of_opencl(dtype):
    if dtype == "float32" and not xp.get_device().capabilities.denormals:
        pytest.skip("some results are subnormal, and this device makes those zero")
    generator = np.random.default_rng(0)
    spread = generator.standard_normal(400) * 10.0 ** generator.integers(-3, 3, 400)
    x = np.concatenate([edge_values(dtype), spread.astype(dtype)])
    for name, got in computed(UNARY_ULPS, x).items():
        close(got, precise(name, x), UNARY_ULPS[name], name)
    x, y = all_pairs(x[:60], x[:60])
    results = computed(BINARY_ULPS, x, y)
    for name in ("atan2", "hypot", "pow"):
        close(results[name], precise(name, x, y), BINARY_ULPS[name], name)
    # Its two terms may cancel, so its error is relative to the larger of 1 and the result.
    bound = BINARY_ULPS["logaddexp"] * np.finfo(dtype).eps
    np.testing.assert_allclose(results["logaddexp"], precise("logaddexp", x, y), bound, bound)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_math_with_its_special_values_and_branch_cuts(dtype):
    generator = np.random.default_rng(0)
    parts = generator.standard_normal((2, 300)) * 10.0 ** generator.integers(-3, 2, (2, 300))
    z = np.concatenate([edge_values(dtype), (parts[0] + 1j * parts[1]).astype(dtype)])
    results = computed([*UNARY_ULPS, "abs", "sqrt", "sign"], z)
    for name, got in results.items():
        close(got, precise(name, z), COMPLEX_ULPS, name)


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.long_cases(dtype=["complex64"])
def test_complex_arithmetic(dtype):
    x, y = all_pairs(edge_values(dtype), edge_values(dtype))
    agree(lambda m, x, y: [x * y, x / y, m.square(x), m.reciprocal(x)], x, y, ulps=4)
    is_finite = np.isfinite(x) & np.isfinite(y)
    agree(lambda m, x, y: [x**y, x**2, x**3, x**0.5], x[is_finite], y[is_finite], ulps=32)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_powers_wrap(dtype):
    values = edge_values(dtype)
    agree(lambda m, x, y: [x**y, x**2, x**0, 3**y], *all_pairs(values, values[values >= 0]))


def test_math_of_integers_takes_the_smallest_float_that_holds_them():
    inputs = [whole_numbers(20, dtype) for dtype in ("bool", "int8", "uint16", "int32", "uint64")]
    agree(lambda m, *xs: [f(x) for x in xs for f in (m.exp, m.arctan)], *inputs, ulps=8)


@pytest.mark.parametrize("left", DTYPES)
@pytest.mark.long_cases(left=[x for x in DTYPES if x not in ("int8", "uint64", "float32")])
def test_mixed_dtypes_promote_as_in_numpy(left):
    def program(m, x, *others):
        for y in others:
            yield from (x + y, x < y, m.where(x, x, y))

    others = [whole_numbers(33, dtype, seed=1) for dtype in DTYPES]
    agree(program, whole_numbers(33, left), *others)


def test_signed_and_unsigned_64_bit_integers_compare_exactly():
    x, y = all_pairs(edge_values("int64"), edge_values("uint64"))
    agree(lambda m, x, y: [x < y, x <= y, x == y, x != y, y < x, y <= x], x, y)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fusion_never_contracts_or_reorders(dtype, schedule):
    inputs = np.random.default_rng(0).random((3, 5003)).astype(dtype)
    agree(lambda m, a, b, c: [a * b + c, m.sqrt(a * a + b * b) / c - a, a + b - a], *inputs)


def test_float16_rounds_after_every_operation():
    inputs = np.random.default_rng(0).random((3, 1000)).astype("float16")
    agree(lambda m, a, b, c: [a * b + c, (a + 2048) - 2048, a / b * c], *inputs)


def test_a_function_gives_the_same_bits_in_a_vector_and_in_its_tail(schedule):
    values = np.random.default_rng(0).random(200, "float32")
    x = xp.asarray(np.repeat(values[:, None], 203, axis=1))[:, 1:]
    for got in [np.asarray(each) for each in (xp.exp(x), xp.sin(x), xp.log(x))]:
        assert (got == got[:, :1]).all()


def test_a_huge_or_nan_angle_does_not_disturb_its_neighbours():
    x = np.float32([1e-3, -1e-6, 1e20, 0.5, 1e-3, 2, 3, 4, 1e-3, np.nan, np.inf, 1e-6])
    agree(lambda m, x: [m.sin(x), m.cos(x), m.tan(x)], x, ulps=5)


def test_without_avx512_no_built_in_function_gets_64_bytes(tmp_path, monkeypatch):
    """PoCL 3 gets such calls wrong on AMD's Zen 4. Here they fail to build on any x86."""
    device = xp.get_device()
    is_pocl = device.platform == "Portable Computing Language"
    if not (is_pocl and device.capabilities.fp64 and platform.machine() == "x86_64"):
        pytest.skip("needs PoCL on x86-64")
    wide = ["double8 exp(double8)", "double8 atan2(double8, double8)", "int any(long8)"]
    prefix = "#undef __AVX512F__\n" + "".join(
        f"__attribute__((overloadable, unavailable)) {each};\n" for each in wide
    )
    build = Compiler.compile
    monkeypatch.setattr(Compiler, "compile", lambda x, text, flags: build(x, prefix + text, flags))
    with twin(schedule="cpu"):
        monkeypatch.setenv("CLARION_CACHE_DIR", str(tmp_path))
        agree(lambda m, x: [m.exp(x), m.atan2(x, 2 - x)], np.linspace(-3, 3, 21), ulps=6)
        agree(lambda m, n: [3**n], np.arange(21))


@pytest.mark.parametrize("seed", [18, *(pytest.param(n, marks=pytest.mark.long) for n in range(8))])
def test_many_masks_that_share_their_operands(seed):
    def program(m, *xs):
        draw = random.Random(seed)
        masks = [draw.choice([x < y, x == y, x != 0]) for x, y in permutations(xs, 2)]
        for _ in range(7):
            p, q = draw.sample(masks, 2)
            masks += [p & q, p | q, draw.choice([p ^ q, p & ~q])]
        return [*masks[-21:], m.where(p, xs[0], m.where(q, xs[1], xs[2]))]

    with twin(schedule="gpu"):
        agree(program, *whole_numbers((4, 2000), "float64", below=2))


def test_operators():
    def program(m, a, b):
        yield from (a + b, a - b, a * b, a / b, a // b, a % b, a**b, *divmod(a, b))
        yield from (a & b, a | b, a ^ b, a << b, a >> b, -a, +a, abs(a), ~a)
        yield from (a < b, a <= b, a == b, a != b, a > b, a >= b)
        yield from (5 + b, 5 - b, 5 * b, 5 / b, 5 // b, 5 % b, 5**b, *divmod(5, b))
        yield from (5 & b, 5 | b, 5 ^ b, 5 << b, 200 >> b, 2 < b, b + [1] * 40)  # noqa: SIM300

    agree(program, whole_numbers(40, "int32"), whole_numbers(40, "uint8", seed=1))


def test_in_place_operators_write_through_and_keep_the_dtype():
    def program(m, a, b, x):
        view, half = a[::2], b[::2]
        view += half
        view *= 3
        view -= 1
        view **= 2
        view //= 2
        view <<= 2
        view ^= half
        view |= 64
        view &= 1021
        view >>= 1
        view %= 77
        x /= b + 0.5
        yield from (a, x)

    agree(program, whole_numbers(40, "int16"), whole_numbers(40, "int64", 1), whole_numbers(40))


def test_signs_of_floor_division_and_remainder():
    a, b = xp.asarray([-11, 11, -11]), xp.asarray([4, -4, -4])
    same(a // b, [-3, -3, 2])
    same(a % b, [1, -1, -3])
    same(xp.asarray([-2.5]) % 2, [1.5])


def test_where_clip_round_and_out():
    def program(m, x, n, z):
        yield from (m.where(x > 0, x, 0), m.where(n, 1.5, n), m.where(True, n, x))
        yield from (m.clip(x, -1, 1), m.clip(x, None, n), x.clip(min=n), m.clip(n, -500, 3))
        yield from (m.clip(x, 2, 1), m.clip(x, np.nan, 1), m.clip(n, 0.5, 2))
        yield from (m.round(x, 1), m.round(x * 100, -1), m.round(n, -1), z.round(2), z[3].round(1))
        out = m.zeros((2, 50))
        assert m.add(x, n, out=out) is out
        m.negative(x, out=out[1])
        yield out

    generator = np.random.default_rng(0)
    x = generator.standard_normal(50).astype("float32") * 3
    x[7] = np.nan
    agree(program, x, whole_numbers(50, "int8"), generator.standard_normal(100).view("complex128"))


def test_broadcasting_and_mixed_memory_orders(schedule):
    def program(m, c, f, row):
        yield from (c - f, f * row, c[:, :1] + row, c[:, None] * f, row[::-1] + c[::2])

    c = whole_numbers((37, 53))
    agree(program, c, np.asfortranarray(c[::-1]), whole_numbers(53, seed=1))
    host = np.arange(6.0).reshape(2, 3)
    same(xp.asarray(host) - xp.asarray(np.asfortranarray(host)), np.zeros((2, 3)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cubes_and_fourth_powers(dtype):
    def program(m, x):
        yield from (x**3, x**4.0)
        x **= 3
        yield x

    ordinary = np.random.default_rng(0).uniform(-30, 30, 500).astype(dtype)
    agree(program, np.concatenate([edge_values(dtype), ordinary]), ulps=2)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_a_complex_iteration_stays_with_numpys(dtype):
    """Chaos would magnify any difference in the last bit."""
    c = (np.linspace(-2, 0.5, 64) + 1j * np.linspace(0, 1, 64)[:, None]).astype(dtype)
    if not (c * c.conj()).imag.any():
        pytest.skip("NumPy does not fuse multiplications and additions on this processor")

    def program(m, c):
        z = c
        for _ in range(4):
            z = m.where(abs(z) < 2, z * z + c, z**2 * 0.01)
        yield from (z, abs(z), z * c)

    agree(program, c)
