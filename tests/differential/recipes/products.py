"""Sums of products: of matrices, tensors, windows and powers."""

import itertools
import math

import numpy as np

from differential import Call, Given, recipe


def factors(draw, *shapes, kinds="biufffc", may_be_infinite=True):
    """Arrays whose products cannot overflow a float in one order of summing and not in another."""
    first = draw.dtype(kinds)
    dtypes = [first, *(draw.partner(first, kinds) for _ in shapes[1:])]
    kind = np.result_type(*dtypes).kind
    is_free = kind in "biu" or np.result_type(*dtypes) == "float64"
    arrays = []
    for dtype, shape in zip(dtypes, shapes):
        is_any = is_free and np.dtype(dtype).kind in "biu"
        arrays.append(
            draw.array(dtype, shape, None if is_any else draw.choice("whole", "ordinary"))
        )
    chosen = draw.choice(*arrays)
    # BLAS passes over a factor of zero, and has its own way with complex infinities.
    is_dense = all(each.all() and each.size > 1 for each in arrays)
    if may_be_infinite and is_dense and kind == chosen.dtype.kind == "f" and draw.chance(0.4):
        chosen.flat[draw.integer(0, chosen.size - 1)] = draw.choice(np.inf, -np.inf, np.nan)
    return arrays


def summed(call, function, *arrays, precision=None):
    """Within the rounding of a sum, in any order, of the terms that ``function`` adds."""

    def magnitudes(_):
        return function(*(abs(each.astype(complex)) for each in arrays))

    def exact():
        return function(*(x.astype(np.result_type(x, float)) for x in arrays))

    call.within(16, of=magnitudes, precision=precision)
    return call.or_near(exact) if np.result_type(*arrays).kind in "fc" else call


def extent(draw):
    return draw.choice(0, *[1, 2, 3, 3, 4, 5, 9, 17, 40] * 3)


def nearly(draw, extent):
    return extent + draw.chance(0.04)


def with_out(draw, function, *arguments, **options):
    out = draw.out(function, *arguments, **options) if draw.chance(0.3) else None
    return options if out is None else options | {"out": out}


@recipe("matmul linalg.matmul dot", weight=2)
def matrices(draw, name):
    rows, terms, columns = extent(draw), draw.choice(*[extent(draw)] * 9, 1100), extent(draw)
    batch = draw.shape(max_ndim=2, long=0) if draw.chance(0.4) else ()
    left = draw.choice(*[(*draw.broadcastable(batch), rows, terms)] * 9, (terms,), (terms,), ())
    terms = nearly(draw, terms)
    right = draw.choice(*[(*draw.broadcastable(batch), terms, columns)] * 3, (terms,))
    a, b = factors(draw, left, right)
    function = np.dot if name == "dot" else np.matmul
    options = with_out(draw, function, a, b) if name == "matmul" else {}
    if name == "dot" and draw.chance(0.2) and (out := draw.out(np.dot, a, b)) is not None:
        options = {"out": Given(out, "dense")}
    call = summed(Call(a, b, **options), function, a, b, precision=np.result_type(a, b))
    return call.through("operator.matmul") if name == "matmul" and not options else call


@recipe("inner vdot vecdot linalg.vecdot")
def vectors(draw, name):
    shape, options = draw.shape(min_ndim=name != "inner"), {}
    if name == "inner":
        other = (*draw.shape(max_ndim=1, long=0), *shape[-1:])
    elif name == "vdot":
        other = draw.choice(shape, shape[::-1], (nearly(draw, math.prod(shape)),))
    else:
        options = draw.some(axis=draw.axis(len(shape), none=False))
        other = draw.choice(shape, shape, shape[-1:], draw.broadcastable(shape))
    a, b = factors(draw, shape, other)
    function = getattr(np, name.removeprefix("linalg."))
    return summed(Call(a, b, **options), lambda x, y: function(x, y, **options), a, b)


@recipe("tensordot linalg.tensordot")
def tensors(draw, name):
    shape = draw.shape(long=0)
    own = draw.sample(range(len(shape)), draw.integer(0, len(shape)))
    shared, rest = [nearly(draw, shape[n]) for n in own], draw.shape(max_ndim=2, long=0)
    other = (*rest, *shared)
    axes = (own, list(range(-len(own), 0)))
    if draw.chance(0.4):
        axes, other = len(own), (*shape[len(shape) - len(own) :], *rest)
    a, b = factors(draw, shape, other)
    return summed(Call(a, b, axes=axes), lambda x, y: np.tensordot(x, y, axes), a, b)


@recipe("outer linalg.outer kron")
def all_pairs(draw, name):
    dtype = draw.dtype()
    dtypes = dtype, draw.partner(dtype)
    is_complex = np.result_type(*dtypes).kind == "c"
    ndims = (1, 1) if name == "linalg.outer" and draw.chance(0.9) else (0, 3)
    a, b = (
        draw.operand(draw.array(x, draw.shape(*ndims, long=0), "ordinary" if is_complex else None))
        for x in dtypes
    )
    options = with_out(draw, np.outer, a, b) if name == "outer" else {}
    return Call(a, b, **options).within(4 * is_complex, precision=np.result_type(*dtypes))


@recipe("cross linalg.cross")
def crosses(draw, name):
    batch = draw.shape(max_ndim=2)
    shapes, options = [(*batch, 3), (*draw.broadcastable(batch), 3 + draw.chance(0.04))], {}
    if draw.chance(0.3):
        shapes, options = [(shape[-1], *shape[:-1]) for shape in shapes], {"axis": 0}
    a, b = factors(draw, *shapes)
    if np.result_type(a, b).kind != "c":
        return Call(*(draw.array(x.dtype, x.shape) for x in (a, b)), **options)
    size = math.prod(abs(x.astype(complex)).max(initial=0) for x in (a, b))
    return Call(a, b, **options).within(8, of=size)


@recipe("linalg.multi_dot")
def chains(draw, name):
    extents = [draw.choice(1, 2, 3, 7, 12) for _ in range(draw.integer(3, 6))]
    shapes = [(rows, nearly(draw, columns)) for rows, columns in itertools.pairwise(extents)]
    shapes[0], shapes[-1] = shapes[0][draw.chance(0.3) :], shapes[-1][: 2 - draw.chance(0.3)]
    arrays = [draw.array(draw.dtype(), shape, "whole") for shape in shapes]
    # Narrow integers wrap, and float16 rounds, as the order of the products has it.
    return Call(arrays).either_zero()


@recipe("einsum", weight=4)
def summations(draw, name):
    extents = {label: draw.choice(0, *[1, 2, 3, 3, 4, 7] * 5) for label in "ijkL"}
    batch = draw.shape(max_ndim=2, long=0) if draw.chance(0.4) else None
    terms, shapes = [], []
    for _ in range(draw.choice(1, 2, 2, 2, 3, 3, 4)):
        labels = [draw.choice(*extents) for _ in range(draw.integer(0, 3))]
        is_flat = draw.chance(0.1)
        parts = [(1 if is_flat else nearly(draw, extents[label]),) for label in labels]
        if batch is not None and draw.chance(0.8):
            place = draw.integer(0, len(labels))
            labels.insert(place, "...")
            parts.insert(place, draw.broadcastable(batch))
        terms.append("".join(labels))
        shapes.append(sum(parts, ()))
    subscripts, used = ",".join(terms), sorted(set("".join(terms)) - {"."})
    if draw.chance(0.75):
        wanted = draw.sample(used, draw.integer(0, len(used)))
        wanted.insert(
            draw.integer(0, len(wanted)), "..." * (batch is not None and draw.chance(0.6))
        )
        subscripts += "->" + "".join(wanted)
    options = draw.some(0.4, optimize=draw.choice(True, True, "greedy", "optimal"))
    if options and np.lib.NumpyVersion(np.__version__) < "2.4.0":
        # Until then, the dtypes of the steps depended on which of them went to BLAS.
        return Call(
            subscripts, *(draw.array("float64", x, "whole") for x in shapes), **options
        ).either_zero()
    dtype = draw.dtype()
    dtypes = [draw.partner(dtype) for _ in shapes]
    # Sums of small whole numbers are exact, but for those of float16.
    values = None if np.result_type(*dtypes).kind in "biu" and not options else "whole"
    arrays = [draw.array(each, shape, values) for each, shape in zip(dtypes, shapes)]
    options = with_out(draw, np.einsum, subscripts, *arrays, **options)

    def magnitudes(_):
        sizes = (abs(each.astype(complex)) for each in arrays)
        return np.einsum(subscripts, *sizes, optimize=True)

    coarsest = "float16" if "float16" in dtypes else None
    return (
        Call(subscripts, *arrays, **options).within(16, magnitudes, coarsest).or_raising(ValueError)
    )


@recipe("convolve correlate", weight=2)
def windows(draw, name):
    shapes = [draw.shape(draw.chance(0.95), 1 + draw.chance(0.04), long=x) for x in (0.15, 0)]
    a, v = factors(draw, *draw.sample(shapes, 2))
    options = draw.some(0.8, mode=draw.choice(*["full", "same", "valid"] * 9, "all"))
    call = Call(a, v, **options)
    return summed(call, lambda x, y: getattr(np, name)(x, y, **options), a, v)


@recipe("polyval")
def polynomials(draw, name):
    p, x = factors(draw, (draw.integer(0, 4),), draw.shape())
    if np.result_type(p, x).kind == "c":
        return summed(Call(p, x), np.polyval, p, x, precision=x.dtype)
    return Call(*(draw.operand(draw.array(each.dtype, each.shape)) for each in (p, x)))
