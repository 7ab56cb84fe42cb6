"""Quantiles, weighted means, correlations and histograms."""

import numpy as np

from differential import Call, Given, recipe
from differential.recipes.products import with_out


def _reduction(draw, x):
    # Before 2.5, NumPy's quantiles fail over several axes of an empty array.
    return draw.some(0.5, axis=draw.axis(x.ndim, several=x.size > 0), keepdims=True)


def _tame(draw, dtype, shape):
    return draw.array(dtype, shape, draw.choice("whole", "ordinary"))


def _size(x):
    return np.abs(x.astype(complex), where=np.isfinite(x), out=np.zeros(x.shape)).max(initial=0)


@recipe("ptp")
def ranges(draw, name):
    x = draw.array(draw.dtype("biuufff"))
    options = _reduction(draw, x)
    return Call(x, **with_out(draw, np.ptp, x, **options)).either_zero()


@recipe("median nanmedian", weight=2)
def medians(draw, name):
    x = draw.array(draw.dtype("biufff"))
    if name == "nanmedian" and x.dtype.kind == "f":
        # Along a short axis NumPy adds the middle element to itself, which may overflow.
        x = np.where(abs(x) > np.finfo(x.dtype).max / 2, np.nan, x)
    options = with_out(draw, getattr(np, name), x, **_reduction(draw, x))
    return Call(x, **options).within(1, precision=x.dtype)


@recipe("quantile percentile", weight=3)
@recipe("nanquantile nanpercentile", weight=2)
def quantiles(draw, name):
    x = draw.array(draw.dtype("biufffff"))
    if x.dtype.kind in "if":
        # The gap between two neighbours overflows in NumPy, and not here.
        x = np.asarray(x // 2 if x.dtype.kind == "i" else x / 2)
    shape = draw.choice((), (), (1,), (4,), (4,), (2, 2), (0,))
    shares = draw.generator.choice([0, 0.1, 0.25, 0.3, 1 / 3, 0.5, 0.7, 0.9, 1], shape)
    shares = (shares + draw.chance(0.03)) * (100 if name.endswith("percentile") else 1)
    dtypes = ["float64", "float64", "float32", "float32", "int64"]
    q = np.asarray(shares, draw.choice(*dtypes, *["float16"] * (x.size < 2000)))
    if np.lib.NumpyVersion(np.__version__) < "2.4.0":
        # Until then, q was often cast to the dtype of the data.
        x, q = x.astype(float) if x.dtype.kind == "f" else x, q.astype(float)
    # Where NumPy only picks elements, which dtypes `out` may have depends on its version.
    takes_out, q = x.dtype.kind == q.dtype.kind == "f", draw.operand(q)
    methods = ["linear", "lower", "higher", "midpoint", "nearest"]
    options = _reduction(draw, x) | draw.some(0.7, method=draw.choice(*methods))
    if options.get("method", "linear") in ("linear", "midpoint") and takes_out:
        options = with_out(draw, getattr(np, name), x, q, **options)
    call, is_one_row = Call(x, q, **options).either_zero(), not shape or name.startswith("nan")
    if x.dtype.kind == "f" and np.isnan(x).any() and is_one_row and "out" not in options:
        # One result that is NaN has the dtype of the data in NumPy, whatever that of q.
        call.through(f"lambda *a, **k: m.{name}(*a, **k).astype(float)")
    return call.within(2, _size(x), x.dtype) if "out" in options else call


@recipe("average", weight=2)
def weighted_means(draw, name):
    x = _tame(draw, draw.dtype(), draw.shape(long=0))
    options = _reduction(draw, x) | draw.some(returned=True)
    if draw.chance(0.75):
        axes = np.atleast_1d(options.get("axis") or 0).astype(int)
        shape = draw.choice(x.shape, [x.shape[n] for n in axes if -x.ndim <= n < x.ndim])
        weights = draw.generator.integers(0, 5, shape).astype(draw.partner(x.dtype))
        options["weights"] = draw.operand(np.asarray(weights))
    return Call(x, **options).within(16, of=_size(x))


@recipe("cov corrcoef")
def correlations(draw, name):
    shape = draw.choice(*[(3, 9), (1, 5), (5, 1), (7,), (4, 130)] * 3, (0, 3), (1,), (2, 2, 2))
    arrays = [draw.array(draw.dtype("iuffc"), shape, "ordinary")]
    if draw.chance(0.4):
        other = draw.choice(shape, shape[-1:], shape[::-1])
        arrays.append(draw.array(draw.dtype("iuffc"), other, "ordinary"))
    if arrays[0].dtype.kind == "f" and arrays[0].size and draw.chance(0.2):
        arrays[0].flat[0] = np.nan
    options = draw.some(rowvar=False)
    if name == "corrcoef":
        return Call(*arrays, **options).within(4096, of=1)
    options |= draw.some(bias=True, ddof=draw.choice(0, 1, 2, 2.0, 0.5))
    return Call(*arrays, **options).within(64, of=max(map(_size, arrays)) ** 2)


@recipe("bincount")
def counts(draw, name):
    shape = draw.shape(draw.chance(0.97), 1 + draw.chance(0.03))
    x = draw.generator.integers(-draw.chance(0.05), draw.choice(2, 9, 120), shape)
    options = draw.some(minlength=draw.choice(0, 5, 2000, np.uint8(200), -1))
    if draw.chance(0.5):
        options["weights"] = draw.array(draw.dtype("biuffff" + "c" * bool(x.size)), shape, "whole")
    dtype = draw.choice("bool", "int8", "int32", "int64", "int64", "uint8", "uint16", "float32")
    return (
        Call(np.asarray(x.astype(dtype)), **options).either_zero().or_raising(TypeError, ValueError)
    )


@recipe("histogram", weight=4)
def histograms(draw, name):
    # With float16, NumPy's guess at a bin can be off by more than it corrects.
    x = draw.array(draw.dtype("biuffff"), values=draw.choice("whole", "ordinary", None))
    options = draw.some(0.7, bins=draw.choice(1, 3, 7, 50, np.int8(4), 0))
    if draw.chance(0.3):
        edges = np.sort(draw.array(draw.partner(x.dtype, "iuf"), (draw.integer(1, 6),)))
        options["bins"] = draw.operand(edges)
    elif draw.chance(0.6):
        limits = np.sort(_tame(draw, draw.partner(np.result_type(x, "uint8"), "iuf"), (2,)))
        limits = draw.choice(*[limits] * 3, np.array([0.1, 0.3], limits.dtype), limits[::-1])
        options["range"] = draw.choice(
            tuple(limits), tuple(limits.tolist()), Given(limits, "dense")
        )
    if draw.chance(0.3):
        dtype = draw.choice("int16", "int64", "float32", "float64", "complex64", "bool")
        options["weights"] = draw.array(dtype, x.shape, "whole")
    options |= draw.some(0.2, density=True)
    return (
        Call(x, **options).within(4 * ("density" in options)).either_zero().or_raising(ValueError)
    )


@recipe("histogram_bin_edges")
def edges_of_bins(draw, name):
    x = _tame(draw, draw.dtype("iufff"), draw.shape())
    options = draw.some(0.6, bins=draw.choice(1, 7, 0, [0, 1, 5]), range=(-1, draw.choice(2.5, -3)))
    return Call(x, **options).either_zero()


@recipe("histogram2d histogramdd", weight=2)
def grids_of_bins(draw, name):
    count, ndim = draw.choice(0, 1, 30, 30, 3000), 2 if "2" in name else draw.integer(1, 3)
    points = _tame(draw, draw.dtype("iufff"), (count, ndim))
    edges = np.array([-3, -1, 0, 0.5, 4])
    bins = draw.choice(4, [3, 5, 2][:ndim], [edges, 3, edges][:ndim], edges if "2" in name else 1)
    options = draw.some(0.5, bins=bins, range=[(-2, 3), None, (0, 1)][:ndim], density=True)
    options |= draw.some(weights=draw.array(draw.dtype("iuf"), (count,), "whole"))
    given = list(points.T.copy()) if "2" in name else [draw.choice(points, list(points.T.copy()))]
    return Call(*given, **options).within(8 * ("density" in options)).either_zero()
