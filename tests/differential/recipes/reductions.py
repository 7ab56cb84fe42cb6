"""Reductions and running totals, as functions, as methods and as the methods of ufuncs."""

import numpy as np

from differential import Call, recipe
from differential.arithmetic import attempt, dtype_to_hold, is_inexact, magnitudes, plain, widened

METHODS = "sum prod mean var std min max any all argmin argmax cumsum cumprod"


def _numpys(name):
    first, _, method = name.partition(".")
    return getattr(getattr(np, first), method) if method else getattr(np, first)


def _call(draw, name, x, *arguments, **options):
    """Of the function or the method. Return it with the array that NumPy makes of its operand."""
    if name in METHODS.split() and "correction" not in options and draw.chance(0.3):
        return Call(x, *arguments, **options).as_method(name), x
    # A list would bring another dtype to the drawn options.
    operand = x if options.keys() & {"dtype", "out", "initial"} else draw.operand(x)
    return Call(operand, *arguments, **options), np.asarray(plain(operand))


def _axes(draw, x, several=True):
    return draw.some(0.8, axis=draw.axis(x.ndim, several=several)) | draw.some(keepdims=True)


def _with_out(draw, name, x, options):
    """NumPy keeps its partial results in ``out``, so a narrower one must hold them all."""
    out = draw.out(_numpys(name), x, **options) if draw.chance(0.3) else None
    if out is None:
        return x, options
    if not np.can_cast(attempt(_numpys(name), x, **options).dtype, out.dtype):
        x = np.asarray(abs(draw.array(x.dtype, x.shape, "whole").real)).astype(x.dtype)
        if x.size > 25 or "initial" in options or "prod" in name or "multiply" in name:
            return x, options
    elif not is_inexact(out.dtype) and is_inexact(np.result_type(x.dtype, out.dtype)):
        return x, options
    return x, options | {"out": out}


def _working_dtype(x, options):
    if "dtype" in options:
        return np.dtype(options["dtype"])
    return np.result_type(x.dtype, options["out"].dtype) if "out" in options else x.dtype


def _selecting(name, options):
    """The options that say which elements go into which result."""
    chosen = {key: plain(options[key]) for key in ("axis", "keepdims", "where") if key in options}
    return {"axis": 0} | chosen if "." in name else chosen


def _precise(name, x, dtype, options):
    """NumPy's result in wider arithmetic, from the elements as it casts them."""
    rest = {key: plain(value) for key, value in options.items() if key not in ("dtype", "out")}
    if "initial" in rest:
        rest["initial"] = dtype.type(rest["initial"])
    if name.startswith("nan") and dtype.kind == "f" and x.dtype.kind == "c":
        x = np.where(np.isnan(x), np.nan, x)
    return lambda: _numpys(name)(widened(x.astype(dtype)), **rest)


def _factors(draw, x):
    """Products that cannot all be taken out of order: many are large, and many small or zero."""
    if not is_inexact(x.dtype) or draw.chance(0.4):
        # Infinite complex factors give infinities or NaN by the order of their products.
        return draw.array(x.dtype, x.shape, "whole") if x.dtype.kind == "c" else x
    steps = np.where(np.indices(x.shape).sum(0) % 2, 1, -1) * (np.finfo(x.dtype).maxexp // 3)
    near_one = draw.choice(1, -1, 1j if x.dtype.kind == "c" else 1) * (
        1 + draw.generator.uniform(-0.01, 0.01, x.shape)
    )
    is_zero = draw.generator.random(x.shape) < draw.choice(0, 0, 0.05)
    return np.asarray(np.where(is_zero, 0, near_one * 2.0**steps)).astype(x.dtype)


def _totals(draw, name, x, options, is_running=False):
    is_product = "prod" in name or "multiply" in name
    x = _factors(draw, x) if is_product else x
    x, options = _with_out(draw, name, x, options)
    call, x = _call(draw, name, x, **options)
    dtype, selecting = _working_dtype(x, options), _selecting(name, options)
    if "mean" in name and "dtype" not in options and not is_inexact(x.dtype):
        dtype = np.dtype("float64")
    if not is_inexact(dtype) or attempt(_numpys(name), x, **options | {"out": None}) is None:
        return call.or_raising(TypeError, ValueError, OverflowError)
    if is_running:
        initial = {key: options[key] for key in ("include_initial",) if key in options}

        def total(terms):
            rows = np.ravel(terms) if selecting.get("axis") is None else np.atleast_1d(terms)
            return np.cumulative_sum(rows, axis=selecting.get("axis"), **initial)
    else:

        def total(terms):
            return np.sum(terms, **selecting)

    precise, count = _precise(name, x, dtype, options), total(np.ones(x.shape))
    call.or_near(precise)
    if is_product:
        # Each factor is one more rounding, of three products if it is complex.
        call.within((count + 1) * (3 if dtype.kind == "c" else 1), precision=dtype)
        return call.ignoring(_is_out_of_range(x.astype(dtype), total, precise()))
    start = magnitudes(dtype.type(options.get("initial", 0)))
    size = total(magnitudes(x.astype(dtype))) + start
    # Whether such a sum overflows depends on its order. float16 is summed in float32.
    call.ignoring(size > np.finfo(np.promote_types(dtype, "float32")).max)
    if "mean" in name:
        size = size / total(~np.isnan(x) if name == "nanmean" else np.ones(x.shape))
    return call.within(4 + np.sqrt(count) * is_running, size, dtype)


def _is_out_of_range(x, total, precise):
    """Where the wider product may have left its range too, so that there is no reference."""
    logs = np.log2(np.where(magnitudes(x) > 0, magnitudes(x), 1))
    is_lost = ~np.isfinite(precise) | ((precise == 0) & (total(x == 0) == 0))
    return is_lost & (total(abs(logs)) > np.finfo(precise.dtype).maxexp)


@recipe("sum prod nansum nanprod add.reduce multiply.reduce mean nanmean", weight=2)
def totals(draw, name):
    x = draw.array(draw.dtype("biufffc"))
    options = _axes(draw, x) | draw.some(0.25, dtype=dtype_to_hold(draw, x.dtype))
    if "nan" not in name:
        options |= draw.some(0.2, where=draw.mask(x.shape))
    if "nan" not in name and "mean" not in name:
        options |= draw.some(0.2, initial=draw.number(draw.dtype("if"), "ordinary"))
    if "mean" in name and not is_inexact(options.get("dtype", float)):
        # No mean is NaN, or beyond the integers that float64 holds.
        x = draw.array(x.dtype, tuple(max(n, 1) for n in x.shape), "whole")
        x, options = np.asarray(abs(x)), {"dtype": options["dtype"]} | _axes(draw, x)
    return _totals(draw, name, x, options)


@recipe("cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod", weight=2)
@recipe("add.accumulate multiply.accumulate")
def running_totals(draw, name):
    x = draw.array(draw.dtype("biufffc"), draw.shape(long=0.3))
    options = draw.some(0.8, axis=draw.axis(x.ndim, none="." not in name))
    options |= draw.some(0.25, dtype=dtype_to_hold(draw, x.dtype))
    options |= draw.some(include_initial=True) if name.startswith("cumulative") else {}
    return _totals(draw, name, x, options, is_running=True)


@recipe("var std nanvar nanstd", weight=2)
def spread(draw, name):
    x = draw.array(draw.dtype("biufffc"))
    options = _axes(draw, x) | draw.some(
        0.25, dtype=draw.dtype("fffc" if x.dtype.kind != "c" else "c")
    )
    options |= draw.some(**{draw.choice("ddof", "ddof", "correction"): draw.choice(1, 2, 0.5)})
    options |= draw.some(0.2, where=draw.mask(x.shape)) if "nan" not in name else {}
    x, options = _with_out(draw, name, x, options)
    call, x = _call(draw, name, x, **options)
    if attempt(_numpys(name), x, **options | {"out": None}) is None:
        return call.or_raising(TypeError, ValueError)
    dtypes = [np.dtype(options.get("dtype", float)), x.dtype if is_inexact(x.dtype) else "d"]
    coarsest = max(dtypes, key=lambda each: float(np.finfo(each).eps))
    info, selecting = np.finfo(coarsest), _selecting(name, options)
    rest = {key: plain(value) for key, value in options.items() if key not in ("dtype", "out")}
    precise = _numpys(name)(widened(x), **rest)
    # The mean is a sum, and its error is in each deviation. So are the squares that underflow.
    largest = np.max(magnitudes(x), initial=0, **selecting)
    error = 8 * float(info.eps) * largest
    slack = (error**2 + float(info.tiny) * float(info.eps)) * 4
    size = (slack if "var" in name else np.sqrt(slack)) / float(info.eps)
    squares = np.sum(magnitudes(x) ** 2, **selecting)
    limit = np.finfo(np.promote_types(coarsest, "float32")).max
    call.ignoring(lambda wanted: (squares > limit / 4) & ~np.isfinite(wanted))
    return call.within(4, size, coarsest).or_near(lambda: precise)


@recipe("min max nanmin nanmax", weight=2)
@recipe("amin amax minimum.reduce maximum.reduce fmin.reduce fmax.reduce")
def extremes(draw, name):
    x = draw.array()
    options = _axes(draw, x)
    if "nan" not in name and draw.chance(0.35):
        options |= {"initial": draw.number(draw.partner(x.dtype, "bif"), "ordinary")}
        options |= draw.some(0.5, where=draw.mask(x.shape))
    x, options = _with_out(draw, name, x, options)
    call = _call(draw, name, x, **options)[0].either_zero().or_raising(ValueError, OverflowError)
    # Which of several complex numbers with a NaN is chosen depends on the order.
    return call.judged_by(_same_or_both_nan) if x.dtype.kind == "c" else call


def _same_or_both_nan(got, wanted):
    assert np.array_equal(got, wanted, equal_nan=True), f"got {got}, not {wanted}"


@recipe("minimum.accumulate maximum.accumulate")
def running_extremes(draw, name):
    x = draw.array(shape=draw.shape(long=0.3))
    options = draw.some(0.8, axis=draw.axis(x.ndim, none=False))
    options |= draw.some(0.25, dtype=dtype_to_hold(draw, x.dtype))
    x, options = _with_out(draw, name, x, options)
    return Call(x, **options).either_zero()


@recipe("any all count_nonzero logical_and.reduce logical_or.reduce")
def truths(draw, name):
    x = draw.array(draw.dtype("bbbiufc"))
    options = _axes(draw, x)
    if name != "count_nonzero":
        options |= draw.some(where=draw.mask(x.shape))
        options |= draw.some(out=draw.out(_numpys(name), x, **options))
    return _call(draw, name, x, **options)[0]


@recipe("argmin argmax nanargmin nanargmax", weight=2)
def positions(draw, name):
    x = draw.array()
    options = _axes(draw, x, several=False)
    options |= draw.some(0.25, out=draw.out(_numpys(name), x, **options))
    return _call(draw, name, x, **options)[0].or_raising(TypeError, ValueError)


@recipe("add.reduceat maximum.reduceat")
def reduceat(draw, name):
    values = "whole" if name == "add.reduceat" else None
    x = draw.array(shape=draw.shape(min_ndim=1, empty=0), values=values)
    axis = draw.integer(-x.ndim, x.ndim - 1)
    starts = draw.generator.integers(0, x.shape[axis] + draw.chance(0.05), draw.integer(1, 5))
    starts = np.sort(starts) if draw.chance(0.9) else starts
    return Call(x, draw.operand(starts), axis=axis).either_zero()
