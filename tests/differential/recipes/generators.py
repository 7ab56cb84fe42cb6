"""Random draws. Their numbers are not NumPy's, but their dtypes, shapes, ranges and errors are."""

import numpy as np

from differential import Call, Given, recipe


def _drawing(method, *arguments, **options):
    source = f"lambda *rest, **options: m.random.default_rng(1).{method}(*rest, **options)"
    return Call(*arguments, **options).through(source)


@recipe("random.default_rng")
def reals(draw, name):
    method, shape = draw.choice("uniform", "normal", "lognormal", "exponential"), draw.shape()
    first, second = (draw.array(draw.dtype("biuffc"), draw.broadcastable(shape)) for _ in "12")
    second = np.asarray(abs(second)) if draw.chance(0.8) else second
    first = np.asarray(-abs(first)) if first.dtype.kind == "f" else first
    parameters = [second] if method == "exponential" else [first, second]
    call = _drawing(method, *map(draw.operand, parameters), size=shape)
    return call.ignoring(np.True_).or_raising(TypeError, ValueError, OverflowError)


@recipe("random.Generator.integers", weight=2)
def integers(draw, name):
    """A range of one number has only one right value."""
    low = draw.array(dtype := draw.dtype("biu"), draw.shape(empty=0))
    endpoint, target = draw.chance(0.5), draw.partner(dtype, "biu")
    if low.ndim and not endpoint and dtype in ("int64", "uint64"):
        # One past the largest would not fit an array.
        low = low >> 1
    high = low if endpoint else low.astype("int64" if dtype != "uint64" else dtype) + 1
    high = high if low.ndim or endpoint else int(low) + 1
    # NumPy reads bounds in their order in memory, and then draws outside them.
    low, high = (Given(x.copy(), "dense") if isinstance(x, np.ndarray) else x for x in (low, high))
    return _drawing("integers", low, high, low.array.shape, target, endpoint)


@recipe("random.Generator.choice random.Generator.permutation")
def samples(draw, name):
    """A sample of everything, once sorted, has only one right value."""
    x = draw.array(draw.dtype("biuf"), draw.shape(1), "ordinary")
    axis = draw.integer(-x.ndim, x.ndim - 1)
    drawn = "permutation(x, axis)"
    if name.endswith("choice"):
        count = x.shape[axis]
        p = draw.choice(None, f"np.full({count}, 1 / max({count}, 1))")
        drawn = f"choice(x, {count + draw.chance(0.1)}, False, {p}, axis)"
    call = Call(draw.operand(x) if x.size else x, axis)
    return call.through(f"lambda x, axis: m.sort(m.random.default_rng(1).{drawn}, axis)")


@recipe("random.Generator.gamma random.Generator.beta random.Generator.poisson")
def by_rejection(draw, name):
    method, shape = name.rpartition(".")[2], draw.shape()
    count = 1 if method == "poisson" else 2
    given = [draw.array(draw.dtype("iuff"), draw.broadcastable(shape)) for _ in range(count)]
    given = [np.asarray(abs(x)) if draw.chance(0.9) else x for x in given]
    return _drawing(method, *map(draw.operand, given), size=shape).ignoring(np.True_)
