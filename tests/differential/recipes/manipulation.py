"""Views, splits, joins and edits."""

import math

import numpy as np

from differential import Call, Given, recipe
from differential.recipes.creation import castable_dtype, small_integer


@recipe("atleast_1d atleast_2d atleast_3d flipud fliplr matrix_transpose linalg.matrix_transpose")
def plain_views(draw, name):
    return Call(draw.operand(draw.array())).with_views()


@recipe("reshape resize")
def new_shapes(draw, name):
    x = draw.array()
    shape = draw.choice(x.shape[::-1], (-1,), x.size, (*x.shape[:1], -1), draw.shape(long=0))
    if name == "resize":
        return Call(draw.operand(x), draw.choice(shape, draw.shape()))
    return Call(
        x, shape, **draw.some(order=draw.choice(*"CFA"), copy=draw.chance(0.5))
    ).with_views()


@recipe("ravel")
def flattened(draw, name):
    return Call(draw.array(), **draw.some(0.7, order=draw.choice(*"CFAK"))).with_views()


@recipe("transpose permute_dims")
def permuted(draw, name):
    x = draw.array()
    axes = [axis - x.ndim * draw.chance(0.3) for axis in draw.sample(range(x.ndim), x.ndim)]
    return Call(x, draw.choice(axes, axes, None, axes[1:])).with_views()


@recipe("swapaxes moveaxis rollaxis")
def moved_axes(draw, name):
    x = draw.array(shape=draw.shape(1))
    first, second = (draw.axis(x.ndim, False, name == "moveaxis") for _ in "12")
    second = draw.integer(-x.ndim - 2, x.ndim + 1) if name == "rollaxis" else second
    return Call(x, first, second).with_views()


@recipe("flip squeeze expand_dims unstack")
def along_axes(draw, name):
    x = draw.array()
    takes_none, takes_several = name in ("flip", "squeeze"), name != "unstack"
    axis = draw.axis(x.ndim + (name == "expand_dims"), takes_none, takes_several)
    return Call(x, axis=axis).with_views()


@recipe("rot90")
def turns(draw, name):
    x = draw.array(shape=draw.shape(2))
    axes = tuple(draw.axis(x.ndim, none=False) for _ in "12")
    return Call(x, small_integer(draw, -5, 5), **draw.some(axes=axes)).with_views()


@recipe("diagonal diag trace")
def diagonals(draw, name):
    values = "whole" if name == "trace" else None
    x, offset = draw.array(None, draw.shape(1, long=0), values), small_integer(draw, -3, 3)
    if name == "diag":
        return Call(draw.operand(x), offset if x.ndim > 1 else int(offset))
    options = draw.some(axis1=draw.axis(x.ndim, False), axis2=draw.axis(x.ndim, False))
    if name == "trace":
        return Call(x, offset, **options, **draw.some(dtype=draw.dtype("fc"))).either_zero()
    return Call(x, offset, **options).with_views()


@recipe("broadcast_to broadcast_arrays broadcast_shapes")
def broadcasts(draw, name):
    shape = draw.shape()
    shapes = [draw.broadcastable(shape) if draw.chance(0.9) else draw.shape(long=0) for _ in "12"]
    if name == "broadcast_shapes":
        return Call(*shapes)
    x, y = (draw.array(shape=each) for each in shapes)
    return Call(x, shape if name == "broadcast_to" else draw.operand(y)).with_views()


@recipe("lib.stride_tricks.sliding_window_view")
def sliding_windows(draw, name):
    x = draw.array(shape=draw.shape(1, long=0))
    if draw.chance(0.5):
        return Call(x, tuple(draw.integer(0, 3) for _ in x.shape))
    return Call(x, draw.integer(0, 3), draw.axis(x.ndim, none=False))


@recipe("split array_split hsplit vsplit dsplit")
def splits(draw, name):
    x = draw.array(shape=draw.shape(1))
    cuts = [draw.integer(-3, 6) for _ in range(draw.integer(0, 3))]
    parts = draw.choice(cuts, np.array(cuts, int), small_integer(draw, 1, 3), 0, 1.0, 2.5)
    options = draw.some(axis=draw.integer(-x.ndim, x.ndim - 1)) if name[1:] != "split" else {}
    return Call(x, parts, **options).with_views()


def _parts(draw, shapes):
    dtype = draw.dtype()
    return [draw.operand(draw.array(draw.partner(dtype), shape)) for shape in shapes]


@recipe("concatenate concat stack vstack hstack dstack column_stack")
def joins(draw, name):
    shape = draw.shape()
    shapes = [shape] * draw.integer(1, 4)
    if shape and draw.chance(0.4):
        shapes.append((draw.integer(0, 3), *shape[1:]))
    parts, options = _parts(draw, shapes), {}
    if name in ("concatenate", "concat", "stack"):
        options = draw.some(0.6, axis=draw.axis(len(shape), none=name != "stack"))
        if draw.chance(0.2):
            plain = [x.values if isinstance(x, Given) else x for x in parts]
            parts = plain
            return Call(parts, out=draw.out(getattr(np, name), plain, **options), **options)
    if name not in ("dstack", "column_stack"):
        casting = draw.choice("no", "safe", "same_kind", "unsafe")
        options |= draw.some(0.25, dtype=draw.dtype("bfc"), casting=casting)
    return Call(parts, **options).or_raising(TypeError, ValueError)


@recipe("append")
def appended(draw, name):
    shape = draw.shape()
    return Call(*_parts(draw, [shape, shape]), **draw.some(axis=draw.axis(len(shape))))


@recipe("block")
def blocks(draw, name):
    heights, widths = ([draw.integer(0, 3) for _ in range(draw.integer(1, 2))] for _ in "12")
    rows = [[draw.array(shape=(height, width)) for width in widths] for height in heights]
    return Call(draw.choice(rows, rows[0], rows[0][0], [draw.number(), draw.array(shape=(2,))]))


@recipe("roll")
def rolls(draw, name):
    x = draw.array()
    shift = draw.choice(small_integer(draw, -9, 9), (1, -2), 2.7, 2**63 + 1, np.array([3]))
    return Call(draw.operand(x), shift, draw.axis(x.ndim, several=True) or None)


@recipe("tile")
def tiles(draw, name):
    counts = draw.choice(draw.integer(0, 3), tuple(min(n, 3) for n in draw.shape()))
    return Call(draw.operand(draw.array()), counts).with_views()


@recipe("repeat")
def repeats(draw, name):
    x = draw.array()
    axis = draw.axis(x.ndim)
    extent = x.shape[axis] if axis is not None and -x.ndim <= axis < x.ndim else x.size
    shape = draw.choice((), (1,), (extent,), (extent,), (2,))
    counts = draw.array(draw.dtype("biiiuf"), shape, "whole")
    counts = counts if draw.chance(0.1) else np.asarray(abs(counts))
    return Call(x, draw.operand(counts), axis).or_raising(TypeError, ValueError)


@recipe("pad", weight=3)
def pads(draw, name):
    x = draw.array(shape=draw.shape(1))
    mode = draw.choice("constant", "constant", "constant", "edge", "wrap", "reflect", "symmetric")
    shapes = ((), (), (1,), (2,), (x.ndim, 1), (x.ndim, 2))
    widths = draw.generator.integers(0, draw.choice(3, 12), draw.choice(*shapes)).tolist()
    if mode != "constant" or draw.chance(0.2):
        return Call(x, widths, mode)
    values = draw.array(draw.partner(x.dtype), draw.choice(*shapes))
    if x.dtype.kind == "u" and values.dtype.kind in "fc":
        values = abs(draw.array(values.dtype, values.shape, "whole"))
    return Call(x, widths, constant_values=draw.operand(np.asarray(values)))


@recipe("diff")
def differences(draw, name):
    x = draw.array()
    options = draw.some(n=draw.integer(-1, 3), axis=draw.axis(x.ndim, none=False))
    ends = {
        end: draw.choice(draw.number(), draw.array(shape=x.shape)) for end in ("prepend", "append")
    }
    return Call(x, **options, **draw.some(**ends))


@recipe("delete")
def deletions(draw, name):
    x = draw.array()
    axis = draw.axis(x.ndim)
    extent = x.shape[axis] if axis is not None and -x.ndim <= axis < x.ndim else x.size
    places = draw.generator.integers(-extent, extent + 1, draw.shape(0, 2, 0.2, long=0))
    mask = draw.array("bool", (extent + draw.chance(0.1),))
    return Call(x, draw.operand(np.asarray(draw.choice(places, places, mask))), axis)


@recipe("insert")
def insertions(draw, name):
    values = draw.array(shape=draw.choice((), (), (1,), (2,), (3,), (2, 1)))
    x = draw.array(castable_dtype(draw, values), draw.shape(long=0))
    index = draw.integer(-3, math.prod(x.shape[:1]) + 1)
    return Call(x, index, draw.operand(values), draw.axis(x.ndim)).or_raising(
        ValueError, IndexError
    )
