"""Reading and writing elements by index, by mask and by condition."""

import math

import numpy as np

from differential import Call, Given, Source, recipe
from differential.recipes.creation import castable_dtype


def _indices(draw, extent, shape, kinds="iiu"):
    """Nearly always in range."""
    dtype = np.dtype(draw.dtype(kinds))
    most = min(extent, 127) + 2 * draw.chance(0.06)
    values = draw.generator.integers(0 if dtype.kind == "u" else -most, max(most, 1), shape)
    return np.asarray(values).astype(dtype)


def _extent(x, axis):
    return x.shape[axis] if axis is not None and -x.ndim <= axis < x.ndim else x.size


def _key(draw, shape):
    """Integers, slices, new axes, an ellipsis, and arrays of integers or booleans."""
    common, key, axis = draw.shape(0, 2, long=0), [], 0
    while axis < len(shape) and (not key or draw.chance(0.75)):
        kind = draw.choice("array", "array", "array", "mask", "slice", "integer", "other")
        if kind == "array":
            key.append(draw.operand(_indices(draw, shape[axis], draw.broadcastable(common))))
        elif kind == "mask":
            spanned = shape[axis : axis + draw.integer(1, 3)]
            key.append(draw.operand(draw.array("bool", spanned)))
            axis += len(spanned) - 1
        elif kind == "slice":
            ends = [draw.choice(None, draw.integer(-4, 4)) for _ in "12"]
            key.append(slice(*ends, draw.choice(None, -1, 2)))
        elif kind == "integer":
            key.append(draw.integer(-shape[axis], shape[axis]) // 2)
        else:
            key.append(draw.choice(None, Source("..."), True))
            axis -= 1
        axis += 1
    return key[0] if len(key) == 1 and draw.chance(0.7) else tuple(key)


def _plain(key):
    if type(key) is tuple:
        return tuple(map(_plain, key))
    return key.plain if isinstance(key, Given) else ... if isinstance(key, Source) else key


def _target_and_values(draw, shape=None):
    """An array, and a function that draws values of a shape that can be written to it."""
    dtype, kind = draw.dtype(), draw.choice("whole", None)
    is_real = np.dtype(dtype).kind in "fc"

    def values(shape):
        found = draw.array(dtype, shape, kind)
        return draw.operand(np.asarray(abs(found)) if is_real and kind else found)

    target = castable_dtype(draw, 1 if kind or not is_real else np.nan)
    return draw.array(dtype if draw.chance(0.4) else target, shape), values


@recipe("ndarray.__getitem__", weight=3)
def reads(draw, name):
    x = draw.array(shape=draw.shape(1))
    return Call(x, _key(draw, x.shape)).through("operator.getitem").with_views()


@recipe("ndarray.__setitem__", weight=3)
def writes(draw, name):
    x, values = _target_and_values(draw, draw.shape(1))
    key = _key(draw, x.shape)
    try:
        shape = draw.broadcastable(x[_plain(key)].shape)
    except IndexError:
        shape = ()
    call = Call(x, key, values(shape if draw.chance(0.7) else ()))
    return call.through("operator.setitem").or_raising(IndexError, OverflowError, TypeError)


@recipe("ndarray.fill")
def fills(draw, name):
    x = draw.array(draw.dtype("bifc"))
    return Call(x, draw.number()).as_method("fill")


@recipe("ndarray.flat")
def flat_writes(draw, name):
    x, values = _target_and_values(draw, draw.shape(1, empty=0))
    key = draw.choice(slice(1, None, 2), draw.operand(_indices(draw, x.size, (4,), "i")))
    call = Call(x, key, values((draw.integer(0, 5),))).or_raising(IndexError)
    return call.through("lambda x, key, values: (x.flat.__setitem__(key, values), x.flat[key])[1]")


@recipe("take", weight=2)
def taken(draw, name):
    x = draw.array()
    axis, options = draw.axis(x.ndim), draw.some(0.5, mode=draw.choice("wrap", "clip"))
    extent = _extent(x, axis) * (3 if options else 1)
    indices = draw.operand(_indices(draw, extent, draw.shape(0, 2, long=0), "iiiubf"))
    if draw.chance(0.2) and (out := draw.out(np.take, x, indices, axis, **options)) is not None:
        options["out"] = np.zeros_like(out, x.dtype)
    return Call(x, indices, axis, **options).or_raising(TypeError, IndexError)


@recipe("put")
def puts(draw, name):
    x, values = _target_and_values(draw)
    options = draw.some(0.5, mode=draw.choice("wrap", "clip"))
    indices = _indices(draw, x.size * (3 if options else 1), draw.shape(0, 2, long=0))
    call = Call(x, draw.operand(indices), values(draw.shape(0, 2, long=0)), **options)
    return call.or_raising(TypeError, IndexError, OverflowError)


@recipe("take_along_axis put_along_axis")
def along_an_axis(draw, name):
    x, values = _target_and_values(draw, draw.shape(1))
    # With no axis, NumPy's put_along_axis writes to a copy.
    axis = draw.axis(x.ndim, none=name == "take_along_axis")
    shape = [draw.integer(0, 4)] if axis is None else list(x.shape)
    shape[(axis or 0) % len(shape)] = draw.integer(0, 4)
    indices = _indices(draw, _extent(x, axis), shape)
    if name == "take_along_axis":
        return Call(x, indices, axis)
    return Call(x, indices, values(draw.broadcastable(tuple(shape))), axis).or_raising(IndexError)


@recipe("nonzero flatnonzero argwhere")
def not_zero(draw, name):
    return Call(draw.operand(draw.array()))


@recipe("compress extract")
def by_condition(draw, name):
    x = draw.array()
    if name == "extract":
        return Call(draw.operand(draw.array(shape=x.shape)), x)
    axis = draw.axis(x.ndim)
    length = max(_extent(x, axis) + draw.choice(0, 0, -1, 1), 0)
    return Call(draw.operand(draw.array(shape=(length,))), x, axis)


@recipe("select")
def selections(draw, name):
    shape, count, dtype = draw.shape(), draw.integer(1, 3), draw.dtype()

    def choice():
        if draw.chance(0.3):
            # NumPy refuses any Python integer as a choice for an unsigned result.
            return draw.choice(0.1, 1e300, True, 2j, *(3, 300) * (dtype[0] == "i"))
        return draw.array(draw.partner(dtype, "bifc"), draw.broadcastable(shape))

    conditions, choices = [draw.mask(shape) for _ in range(count)], [choice() for _ in range(count)]
    return Call(conditions, choices, **draw.some(0.6, default=choice()))


@recipe("copyto", weight=2)
def copied_to(draw, name):
    x, values = _target_and_values(draw)
    casting = draw.choice("no", "safe", "unsafe", "unsafe")
    options = draw.some(0.6, casting=casting, where=draw.mask(x.shape))
    return Call(x, values(draw.broadcastable(x.shape)), **options)


@recipe("putmask")
def masked_puts(draw, name):
    x, values = _target_and_values(draw)
    return Call(x, draw.operand(draw.array(shape=x.shape)), values(draw.shape(0, 2, long=0)))


@recipe("fill_diagonal")
def diagonal_fills(draw, name):
    x, values = _target_and_values(draw, draw.choice(draw.shape(2, 2), (3, 3, 3), draw.shape()))
    return Call(x, values(draw.shape(0, 1, long=0)))


@recipe("unravel_index ravel_multi_index")
def flat_indices(draw, name):
    dims = draw.choice(draw.shape(1), draw.shape(1), (2**31, 2**31), (2**40, 2**40))
    shape = draw.shape(0, 2, long=0)

    def indices(extent):
        return draw.operand(np.asarray(abs(_indices(draw, extent - 1, shape))))

    if name == "unravel_index":
        return Call(indices(max(math.prod(dims), 1)), dims).or_raising(TypeError, ValueError)
    return Call(tuple(indices(max(n, 1)) for n in dims), dims).or_raising(TypeError, ValueError)


@recipe("choose", weight=2)
def numbered_choices(draw, name):
    shape, count = draw.shape(long=0), draw.choice(1, 2, 3, 11)
    dtype, is_table = draw.dtype(), draw.chance(0.3)
    shapes = [() if is_table else draw.broadcastable(shape) for _ in range(count)]
    choices = [draw.array(draw.partner(dtype) if count < 4 else dtype, x, "whole") for x in shapes]
    mode = draw.choice("raise", "wrap", "clip")
    numbers = draw.array(draw.dtype("biiu"), shape, "whole")
    numbers = np.asarray(numbers % count) if mode == "raise" and draw.chance(0.8) else numbers
    return Call(numbers, [draw.operand(x) for x in choices], mode=mode)


@recipe("piecewise")
def pieces(draw, name):
    x = draw.array(draw.dtype("iffc"), draw.shape(1, long=0), "whole")
    masks = [draw.array("bool", x.shape) for _ in range(draw.integer(1, 2))]
    functions = [Source("lambda x: x * 2"), 3, Source("m.negative")][: draw.integer(1, 3)]
    return Call(x, masks[0] if len(masks) == 1 else masks, functions)


@recipe("place")
def placing(draw, name):
    x = draw.array()
    values = draw.array(draw.partner(x.dtype), (draw.choice(0, 1, 3, 3, 50),), "whole")
    return Call(x, draw.operand(draw.array("bool", x.shape)), values)


@recipe("diagflat")
def flat_diagonals(draw, name):
    return Call(draw.array(shape=draw.shape(max_ndim=2, long=0)), draw.integer(-2, 2))


@recipe("trim_zeros")
def trimming(draw, name):
    x = draw.array(shape=draw.shape(1, 1))
    x[: draw.integer(0, 2)] = x[len(x) - draw.integer(0, 2) :] = 0
    return Call(x, **draw.some(trim=draw.choice("f", "b"))).with_views()
