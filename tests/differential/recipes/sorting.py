"""Sorts, searches and sets."""

import numpy as np

from differential import Call, Given, recipe

_TAKES_DESCENDING = np.lib.NumpyVersion(np.__version__) >= "2.5.0"


@recipe("sort argsort ndarray.sort")
def sorts(draw, name):
    x = draw.array(shape=draw.shape(long=0.3))
    options = {"stable": True} | draw.some(0.5, axis=draw.axis(x.ndim))
    if draw.chance(0.4) and _TAKES_DESCENDING:
        options["descending"] = True
    if name == "ndarray.sort":
        return Call(x, **options).as_method("sort")
    return Call(draw.operand(x), **options)


@recipe("partition argpartition")
def partitions(draw, name):
    """Only the element of rank ``kth`` has a fixed place."""
    x, rank = draw.array(draw.dtype("biuf"), draw.shape(1)), draw.integer(-3, 3)
    found = f"m.{name}(x, kth, axis)"
    found = f"m.take_along_axis(x, {found}, axis)" if name == "argpartition" else found
    call = Call(x, rank, draw.axis(x.ndim)).either_zero().or_raising(IndexError)
    return call.through(f"lambda x, kth, axis: m.take({found}, kth, axis)")


@recipe("lexsort")
def by_several_keys(draw, name):
    shape = draw.shape()
    keys = [draw.operand(draw.array(shape=shape)) for _ in range(draw.integer(0, 3))]
    return Call(keys, **draw.some(axis=draw.axis(len(shape), none=False)))


def _with_some_of(draw, others):
    """An array of a partner's dtype, about half of whose elements are cast from ``others``."""
    x = draw.array(draw.partner(others.dtype))
    if not others.size or (others.dtype.kind in "fc" and x.dtype.kind in "iu"):
        return x
    chosen = draw.generator.choice(others.ravel(), x.shape).astype(x.dtype)
    return np.where(draw.generator.random(x.shape) < 0.5, chosen, x)


@recipe("searchsorted", weight=2)
def searches(draw, name):
    x = draw.array(shape=draw.shape(1, 1))
    options = draw.some(0.5, side="right", sorter=x.argsort())
    ordered = x if "sorter" in options else np.sort(x)
    return Call(ordered, draw.operand(_with_some_of(draw, x)), **options)


@recipe("digitize")
def bins(draw, name):
    edges = draw.array(draw.dtype("biuff"), draw.shape(1, 1), draw.choice("whole", "finite"))
    edges = draw.choice(np.sort(edges), np.sort(edges)[::-1], edges[:3])
    # NumPy judges the order of the edges as float64, and then searches them as they are.
    edges = edges >> 12 if edges.dtype in ("int64", "uint64") else edges
    return Call(draw.operand(_with_some_of(draw, edges)), draw.operand(edges), draw.chance(0.5))


def _with_one_nan(x):
    """Which of several complex NaNs stands for them all is not specified."""
    return np.where(np.isnan(x), x.dtype.type(np.nan), x) if x.dtype.kind == "c" else x


@recipe("unique")
def distinct(draw, name):
    options = draw.some(0.5, return_index=True, return_inverse=True, return_counts=True)
    if draw.chance(0.3):
        options |= {"equal_nan": False, "return_index": True}
    return Call(draw.operand(_with_one_nan(draw.array())), **options).either_zero()


@recipe("unique.axis", weight=2)
def distinct_slices(draw, name):
    x = draw.array(draw.dtype("biuff"), draw.shape(2), "whole")
    x = (x > 2).astype(x.dtype) if draw.chance(0.6) else x
    if x.size and x.dtype.kind == "f" and draw.chance(0.3):
        x.flat[0] = np.nan
    options = draw.some(0.5, return_index=True, return_inverse=True, return_counts=True)
    return Call(x, axis=draw.axis(x.ndim, none=False), **options).through("m.unique").either_zero()


@recipe("unique_values unique_counts unique_inverse unique_all")
def standard_distinct(draw, name):
    call = Call(_with_one_nan(draw.array())).either_zero()
    if name == "unique_values":
        return call.through("lambda x: m.sort(m.unique_values(x))")
    if name == "unique_inverse":
        # The order of NaNs is not specified.
        return call.through(
            "lambda x: (lambda values, at: (values, values[at]))(*m.unique_inverse(x))"
        )
    return call


@recipe("isin union1d intersect1d setdiff1d setxor1d")
def sets(draw, name):
    others = _with_one_nan(draw.array())
    x = _with_one_nan(_with_some_of(draw, others))
    if {x.dtype.kind, others.dtype.kind} == {"i", "u"} and name in ("isin", "setdiff1d"):
        # NumPy rounds these to float64 for some sizes and ranges, and Clarion never does.
        x, others = np.asarray(x >> 12), np.asarray(others >> 12)
    options = draw.some(invert=True) if name == "isin" else {}
    return Call(
        draw.operand(x), draw.choice(others, Given(others, "numpy")), **options
    ).either_zero()
