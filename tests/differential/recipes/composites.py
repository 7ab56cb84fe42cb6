"""Elementwise functions that are not ufuncs, and comparisons of whole arrays."""

import numpy as np

from differential import Call, recipe
from differential.arithmetic import is_inexact


@recipe("real imag isreal iscomplex isposinf isneginf fix")
def parts_and_kinds(draw, name):
    return Call(draw.operand(draw.array()))


def _beside(draw, x):
    """An operand that broadcasts to this array."""
    shape = () if draw.chance(0.4) else draw.broadcastable(x.shape)
    return draw.operand(draw.array(draw.partner(x.dtype), shape))


@recipe("where", weight=3)
def where(draw, name):
    x = draw.array()
    condition = draw.operand(draw.array(draw.dtype("bbbifc"), draw.broadcastable(x.shape)))
    if draw.chance(0.1):
        return Call(condition)
    return Call(condition, *draw.sample([draw.operand(x), _beside(draw, x)], 2))


@recipe("clip", weight=3)
def clip(draw, name):
    x = draw.array(draw.dtype("biiuuffc"))
    bounds = [None if draw.chance(0.15) else _beside(draw, x) for _ in range(2)]
    out = draw.some(out=draw.out(np.clip, x, *bounds))
    if draw.chance(0.3):
        call = Call(x, *bounds, **out).as_method("clip")
    elif draw.chance(0.3):
        call = Call(draw.operand(x), min=bounds[0], max=bounds[1], **out)
    else:
        call = Call(draw.operand(x), *bounds, **out)
    return call.either_zero()


@recipe("round around", weight=2)
def round_to_decimals(draw, name):
    x = draw.array(draw.dtype("biufffc"))
    decimals = draw.choice(0, 0, 1, 1, 2, 3, 5, 9, 25, 40, -1, -1, -2, -5, -25)
    if not is_inexact(x.dtype) and decimals < 0:
        # An integer that is rounded out of its dtype is cast back as the processor has it.
        x = np.asarray(x // 4).astype(x.dtype)
    return Call(draw.operand(x), decimals, **draw.some(out=draw.out(np.round, x, decimals)))


@recipe("isclose allclose array_equal", weight=2)
def closeness(draw, name):
    # The magnitude of a complex number is rounded, so it is kept away from the tolerance.
    x = draw.array(draw.dtype("biufffc"))
    dtype = draw.partner(x.dtype, "fc" if is_inexact(x.dtype) else "biufc")
    y = x.astype(dtype)
    if draw.chance(0.7 if name == "isclose" else 0.3):
        y = np.where(draw.array("bool", x.shape), y, draw.array(dtype, x.shape))
    options = draw.some(equal_nan=True)
    if name != "array_equal":
        options |= draw.some(rtol=draw.choice(0, 0.013, np.float32(0.53), np.float64(1e-3)))
        each = np.asarray(draw.generator.random(draw.broadcastable(x.shape)))
        options |= draw.some(atol=draw.choice(0, 0.77, draw.operand(each)))
    return Call(draw.operand(x), draw.operand(y), **options)


@recipe("nan_to_num", weight=2)
def nan_to_num(draw, name):
    x = draw.array(draw.dtype("ifffc"), values="awkward")
    numbers = {key: draw.number(draw.dtype("ifff")) for key in ("nan", "posinf", "neginf")}
    return Call(draw.operand(x), **draw.some(copy=False, **numbers))


@recipe("astype", weight=3)
def astype(draw, name):
    x, dtype = draw.array(), np.dtype(draw.dtype())
    if is_inexact(x.dtype) and dtype.kind in "iu":
        info, real = np.iinfo(dtype), x.real.astype("g")
        x = np.where((real > info.min - 1.0) & (real < info.max), x, x.dtype.type(1))
    if draw.chance(0.4):
        casting = draw.some(casting=draw.choice("safe", "same_kind", "no"))
        return Call(x, dtype, **casting, **draw.some(copy=False)).as_method("astype").with_views()
    return Call(x, dtype, **draw.some(copy=False)).with_views()
