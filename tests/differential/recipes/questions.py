"""Questions about dtypes, shapes and memory, none of which needs a kernel."""

import numpy as np

from differential import Call, recipe


@recipe("shape ndim iscomplexobj isrealobj isscalar iterable", weight=3)
def about_anything(draw, name):
    return Call(draw.operand(draw.array()))


@recipe("size", weight=3)
def size(draw, name):
    x = draw.array()
    return Call(draw.operand(x), **draw.some(axis=draw.axis(x.ndim)))


@recipe("isfortran common_type", weight=3)
def about_arrays(draw, name):
    return Call(*(draw.array() for _ in range(1 if name == "isfortran" else draw.integer(1, 3))))


def _array_or_dtype(draw):
    return draw.choice(draw.array(), draw.dtype(), np.dtype(draw.dtype()), draw.number())


@recipe("result_type", weight=5)
def result_type(draw, name):
    return Call(*(_array_or_dtype(draw) for _ in range(draw.integer(1, 4))))


@recipe("can_cast", weight=5)
def can_cast(draw, name):
    casting = draw.some(0.7, casting=draw.choice("no", "equiv", "safe", "same_kind", "unsafe"))
    return Call(_array_or_dtype(draw), draw.dtype(), **casting)


@recipe("isdtype", weight=3)
def isdtype(draw, name):
    kinds = ["bool", "signed integer", "integral", "real floating", "numeric", np.dtype("float32")]
    kind = draw.choice(*kinds, tuple(draw.sample(kinds, 2)))
    return Call(np.dtype(draw.dtype()), kind)


@recipe("shares_memory may_share_memory", weight=5)
def overlap(draw, name):
    x = draw.array(shape=draw.shape(min_ndim=1))
    keys = [slice(draw.integer(0, 3), draw.choice(None, 3), draw.choice(1, 2, -1)) for _ in "ab"]
    return Call(x, *keys).through(f"lambda x, a, b: m.{name}(x[a], x[b])")
