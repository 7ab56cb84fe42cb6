"""Images: seeded random calls beside SciPy's, and what only large images reach."""

from functools import partial

import numpy as np
import pytest
import scipy.ndimage
from oracle import ROUNDS_EACH_PRODUCT, compare, generators, near, pick, values
from support import Counted, twin

import clarion as xp
from clarion.scipy import ndimage

# Small work is interpreted, so most of these need no kernel of their own.
pytestmark = pytest.mark.any_schedule

MODES = [
    "reflect",
    "constant",
    "nearest",
    "mirror",
    "wrap",
    "grid-mirror",
    "grid-constant",
    "grid-wrap",
]
REALS = ["uint8", "int16", "int32", "float32", "float64"]
INEXACT = ["float32", "float64", "complex64"]
SUMMED = [*REALS, "complex64"] if ROUNDS_EACH_PRODUCT else INEXACT
check = partial(compare, ndimage, scipy.ndimage)


def image(rng, dtypes, least_rank=1, least_extent=1):
    shape = rng.integers(least_extent, 8, rng.integers(least_rank, 4))
    return values(rng, shape, pick(rng, *dtypes))


def border(rng):
    return {"mode": pick(rng, *MODES), "cval": pick(rng, 0, 3, 2.5)}


def window(rng, x):
    """Its shape, which may be larger than the image, and its options."""
    axes = pick(rng, None, sorted(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()))
    rank = x.ndim if axes is None else len(axes)
    shape = rng.integers(1, [0, 12, 6, 4][rank], rank).tolist()
    return shape, {"axes": axes, "origin": [int(rng.integers(n)) - n // 2 for n in shape]}


def footprint(rng, shape):
    found = rng.random(shape) < 0.6
    found.flat[rng.integers(found.size)] = True
    return found


def linear_call(name, rng, x):
    shape, options = window(rng, x)
    axis, line = int(rng.integers(x.ndim)), {"origin": options["origin"][0]}
    if name in ("correlate", "convolve"):
        return [values(rng, shape, "float64") * footprint(rng, shape)], options
    if name in ("correlate1d", "convolve1d"):
        weights = values(rng, shape[0], "float64")
        return [weights + pick(rng, 0, 1, -1) * weights[::-1], axis], line
    if name == "uniform_filter":
        return [shape], options
    if name == "uniform_filter1d":
        return [shape[0], axis], line
    if name in ("sobel", "prewitt"):
        return [axis], {}
    sigma = [] if name == "laplace" else [rng.uniform(0.3, 2)]
    if name == "gaussian_filter1d":
        return [*sigma, axis, int(rng.integers(3))], {"radius": pick(rng, None, 2)}
    return sigma, {"axes": None if "magnitude" in name else options["axes"]}


LINEAR = """
    correlate convolve correlate1d convolve1d uniform_filter uniform_filter1d sobel prewitt
    laplace gaussian_filter gaussian_filter1d gaussian_laplace gaussian_gradient_magnitude
"""


@pytest.mark.parametrize("name", LINEAR.split())
def test_linear_filters(name):
    for rng in generators(name):
        x = image(rng, INEXACT if "magnitude" in name else SUMMED)
        arguments, options = linear_call(name, rng, x)
        if x.dtype.kind != "c":
            options["output"] = pick(rng, None, None, "float64")
        got = check(name, rng, x, *arguments, roundings=16, **options, **border(rng))
        assert got.flags.c_contiguous


CHOOSING = """
    minimum_filter maximum_filter minimum_filter1d maximum_filter1d median_filter rank_filter
    percentile_filter grey_erosion grey_dilation grey_opening grey_closing
"""


@pytest.mark.parametrize("name", CHOOSING.split())
def test_filters_that_choose(name):
    for rng in generators(name):
        # A vector's footprint with holes is left to SciPy.
        is_ranked = name.startswith(("median", "rank", "percentile"))
        x = image(rng, [*REALS, "bool"], least_rank=1 + is_ranked)
        shape, options = window(rng, x)
        options |= pick(rng, {"size": shape}, {"footprint": footprint(rng, shape)})
        if name.endswith("1d"):
            options = {"size": int(pick(rng, 1, 4, 17, 150)), "axis": int(rng.integers(x.ndim))}
        elif name.startswith("grey") and "footprint" in options and x.dtype.kind in "if":
            options["structure"] = pick(rng, None, rng.integers(0, 4, shape))
        arguments = {"rank_filter": [-1], "percentile_filter": [rng.uniform(-100, 100)]}
        options |= {"mode": pick(rng, *MODES[:6]), "cval": 1}
        check(name, rng, x, *arguments.get(name, ()), **options)


@pytest.mark.parametrize("axes", [(2, 0), (1, 2, 0)])
@pytest.mark.parametrize("rank", [0, 1, -1])
def test_every_rank_has_one_window_when_the_axes_are_out_of_order(rank, axes):
    rng, count = np.random.default_rng(0), len(axes)
    options = {"size": (2, 3, 4)[:count], "origin": (0, -1, 1)[:count], "axes": axes}
    x = values(rng, (5, 6, 7), "float64")
    check("rank_filter", rng, x, rank, **options)
    if rank != 1:
        check("rank_filter", rng, x, rank, mode=["wrap", "nearest", "mirror"][:count], **options)


@pytest.mark.parametrize("kind", ["erosion", "dilation", "opening", "closing"])
def test_binary_morphology(kind):
    for rng in generators(kind):
        shape, options = window(rng, x := image(rng, ["bool", "uint8"]))
        structure, iterations = footprint(rng, shape), pick(rng, 1, 2, 20)
        if rng.random() < 0.4:
            structure, iterations, options = None, pick(rng, 1, 0), {}
        options |= {"mask": pick(rng, None, values(rng, x.shape, bool)), "brute_force": True}
        options["border_value"] = int(rng.integers(2))
        check(f"binary_{kind}", rng, x, structure, iterations, **options)


@pytest.mark.parametrize(
    "order",
    [0, 1, 3, pytest.param(2, marks=pytest.mark.long), pytest.param(5, marks=pytest.mark.long)],
)
@pytest.mark.parametrize("name", ["map_coordinates", "affine_transform", "shift", "zoom", "rotate"])
@pytest.mark.long_cases(order=[0])
@pytest.mark.long_cases(order=[3], name=["shift"])
def test_resampling(name, order):
    for rng in generators(f"{name}{order}"):
        dtypes = SUMMED if order < 2 else INEXACT
        x = image(rng, dtypes, least_rank=1 + (name == "rotate"), least_extent=1 + (order > 1))
        options = border(rng) | {"order": order, "prefilter": rng.random() < 0.8}
        if order > 1 and options["mode"] in ("reflect", "grid-mirror"):
            # SciPy starts its recursion with an error that is below a rounding only on long lines.
            x = values(rng, (22,) * min(x.ndim, 2), x.dtype)
        argument = {
            "map_coordinates": rng.uniform(-20, 30, (x.ndim, 9)) * rng.random(9),
            "affine_transform": rng.normal(size=pick(rng, x.ndim, (x.ndim, x.ndim + 1))),
            "shift": pick(rng, rng.uniform(-9, 9, x.ndim), rng.integers(-30, 30, x.ndim) / 2),
            "zoom": pick(rng, 2, rng.uniform(0.4, 2, x.ndim)),
            "rotate": pick(rng, rng.uniform(-400, 400), 90, -180, *[45, 30] * ROUNDS_EACH_PRODUCT),
        }[name]
        if name == "zoom" and x.dtype.kind != "c" and (order or ROUNDS_EACH_PRODUCT):
            options["grid_mode"] = rng.random() < 0.5
        options |= {"reshape": rng.random() < 0.5} if name == "rotate" else {}
        check(
            name,
            rng,
            x,
            argument,
            roundings=16 if order < 2 and ROUNDS_EACH_PRODUCT else 256,
            **options,
        )


def test_coordinates_that_are_not_finite_read_nothing_outside():
    x, points = np.arange(6.0).reshape(2, 3), [[np.nan, np.inf, -1e300, 1], [0, 1, 1e300, 1]]
    for mode in MODES:
        found = ndimage.map_coordinates(x, points, order=1, mode=mode, cval=-1)
        assert (found[0], found[3]) == (-1, 4)


def labelled(x, structure=None):
    (got, count), (want, wanted) = (m.label(x, structure) for m in (ndimage, scipy.ndimage))
    near(got, want)
    assert count == wanted
    return want


def test_labels_have_scipys_numbers(schedule):
    for rng in generators("label")[:3]:
        x = rng.random(pick(rng, (400,), (90, 70), (12, 20, 30))) < rng.uniform(0.2, 0.7)
        structure = rng.random((3,) * x.ndim) < 0.4
        for each in (None, np.ones_like(structure), structure | np.flip(structure)):
            labelled(x, each)
    # A single path that winds through the whole image.
    maze = np.zeros((301, 300), bool)
    maze[:, ::2] = maze[0, 1::4] = maze[-1, 3::4] = True
    assert labelled(maze).max() == labelled(np.ones((300, 300))).max() == 1
    with pytest.raises(RuntimeError, match="uint8 cannot number 300"):
        ndimage.label(np.arange(600) % 2, output="uint8")


def test_measurements():
    for rng in generators("measurements"):
        x = abs(image(rng, ["uint8", "float64"], least_rank=2)) + 1
        labels = rng.integers(-1, 4, x.shape) * pick(rng, 1, 1000)
        index = pick(rng, None, 2, [1, 3, 0, 1, 9], [-1, 2000])
        for name in ("sum_labels", "mean"):
            check(name, rng, x, *pick(rng, (), (labels, index)), roundings=16)
        with np.errstate(invalid="ignore"):
            want = scipy.ndimage.center_of_mass(x, labels, index)
        got = ndimage.center_of_mass(xp.asarray(x), labels, index)
        assert type(got) is type(want)
        np.testing.assert_allclose(got, want, 1e-13)


LARGE = {
    "gaussian": lambda m, x: m.gaussian_filter(x, (0, 5)),
    "median": lambda m, x: m.median_filter(x, 3),
    "percentile": lambda m, x: m.percentile_filter(x, 30, (4, 5)),
    "wide median": lambda m, x: m.median_filter(x, 9),
    "maximum": lambda m, x: m.maximum_filter(x, (1, 40)),
    "rotate": lambda m, x: m.rotate(x, 17, order=1),
}


@pytest.mark.parametrize(
    "name", [x if x == "median" else pytest.param(x, marks=pytest.mark.long) for x in LARGE]
)
def test_large_images(schedule, name, monkeypatch):
    monkeypatch.setattr("clarion._scipy.ndimage.ranks._MOST_SORTED_AT_ONCE", 1 << 19)
    x = values(np.random.default_rng(0), (150, 131), "float32")
    near(LARGE[name](ndimage, xp.asarray(x)), LARGE[name](scipy.ndimage, x), 1)


def test_infinite_weights_are_paired_as_in_scipy():
    x, weights = np.array([3.0, 1, -2, 5, -7]), [np.inf, 2, np.inf]
    got = ndimage.correlate1d(xp.asarray(x), weights).get()
    np.testing.assert_array_equal(got, scipy.ndimage.correlate1d(x, weights))


def test_a_filter_fuses_with_what_reads_it(fused):
    x = xp.asarray(host := values(np.random.default_rng(0), (150, 131), "float64"))
    counts = []
    for finish in (lambda y: y, lambda y: abs(y * 2 - x) > 1):
        with Counted() as spent:
            smooth = finish(ndimage.uniform_filter1d(x, 3))
        counts.append(spent.kernels_launched)
    assert counts[0] == counts[1]
    near(smooth, abs(scipy.ndimage.uniform_filter1d(host, 3) * 2 - host) > 1)


def test_output_may_be_the_input_or_a_view():
    host = values(np.random.default_rng(0), (6, 7), "float64")
    x, wide = xp.asarray(host), xp.zeros((6, 14), "int16")
    assert ndimage.sobel(x * 9, output=(view := wide[:, ::2])) is view
    near(wide[:, ::2], scipy.ndimage.sobel(host * 9, output="int16"))
    assert ndimage.maximum_filter(x, 3, output=x) is x
    near(x, scipy.ndimage.maximum_filter(host, 3))
    unchanged = ndimage.gaussian_filter(x, 0)
    assert not xp.may_share_memory(unchanged, x)
    near(ndimage.sobel(xp.zeros((0, 3))), np.zeros((0, 3)))


def test_without_float64():
    x = values(np.random.default_rng(0), (9, 8), "float32")
    with twin(fp64=False):
        near(ndimage.gaussian_filter(x, 1), scipy.ndimage.gaussian_filter(x, 1), 4)
        near(ndimage.zoom(x, 1.5, mode="mirror"), scipy.ndimage.zoom(x, 1.5, mode="mirror"), 32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, x: m.sobel(x, mode="edge"), RuntimeError, "'edge'"),
        (lambda m, x: m.uniform_filter(x, (3, 3, 3)), RuntimeError, "size"),
        (lambda m, x: m.correlate(x, np.ones((3, 3)), origin=2), ValueError, "origin"),
        (lambda m, x: m.rank_filter(x, 9, 3), RuntimeError, "rank 9"),
        (lambda m, x: m.shift(x, 1, order=6), RuntimeError, "order"),
        (lambda m, x: m.median_filter(x * 1j, 3), TypeError, "complex"),
        (lambda m, x: m.label(x, np.ones((3, 5))), ValueError, "extent of 3"),
    ],
)
def test_errors_have_scipys_types(call, error, message):
    with pytest.raises(error):
        call(scipy.ndimage, np.ones((4, 4)))
    with pytest.raises(error, match=message):
        call(ndimage, xp.ones((4, 4)))
