"""New arrays: conversions, fills, ranges, grids, triangles, windows and files."""

import os
import tempfile

import numpy as np

from differential import Call, Given, Source, recipe


def castable_dtype(draw, values):
    """A dtype to which a cast of these values does not depend on the processor."""
    values = np.asarray(values)
    is_small = values.dtype.kind in "biu" or np.all((values.real >= 0) & (values.real < 127))
    return draw.dtype("biufc" if is_small else "bfc")


def small_integer(draw, low, high):
    """Now and then a narrow NumPy scalar, whose own arithmetic wraps."""
    number = draw.integer(low, high)
    kinds = (np.int8, np.int64, *(np.uint8, np.uint64) * (number >= 0))
    return number if draw.chance(0.7) else draw.choice(*kinds)(number)


def _mixed_list(draw):
    numbers = [draw.number() for _ in range(draw.integer(1, 3))]
    numbers += draw.sample([2**63, 2**63 - 1, -1, True, 2**53 + 1], draw.integer(0, 2))
    return [draw.choice(*numbers) for _ in range(draw.choice(1, 3, 40))]


@recipe("array asarray asanyarray ascontiguousarray asfortranarray")
def conversions(draw, name):
    shape = draw.shape()
    if draw.chance(0.3):
        x = values = _mixed_list(draw)
    elif draw.chance(0.3):
        values = [draw.array(shape=shape) for _ in range(draw.integer(1, 3))]
        x = list(map(draw.operand, values))
    else:
        x = draw.operand(values := draw.array(shape=shape))
    options = draw.some(dtype=castable_dtype(draw, values))
    if name in ("array", "asarray"):
        options |= draw.some(order=draw.choice(*"CFAK"))
    options |= draw.some(ndmin=draw.integer(0, 4), copy=None) if name == "array" else {}
    return Call(x, **options).with_views()


@recipe("require", weight=2)
def require(draw, name):
    x = draw.array()
    flags = draw.sample(["C", "F", "w", "O", "ALIGNED", "E", "CONTIGUOUS"], draw.integer(0, 2))
    return Call(x, **draw.some(dtype=castable_dtype(draw, x)), requirements=flags).with_views()


@recipe("copy")
def copies(draw, name):
    return Call(draw.operand(draw.array()), **draw.some(order=draw.choice(*"CFAK"))).with_views()


@recipe("zeros ones empty zeros_like ones_like empty_like full full_like")
def fills(draw, name):
    shape, is_like = draw.shape(), name.endswith("like")
    value = draw.array(shape=draw.broadcastable(shape) if draw.chance(0.4) else ())
    options = draw.some(0.5, dtype=castable_dtype(draw, value), order=draw.choice(*"CF"))
    arguments = [draw.array(castable_dtype(draw, value), shape) if is_like else shape]
    if is_like and not value.ndim:
        options |= draw.some(shape=draw.shape())
    if name.startswith("full"):
        arguments.append(draw.operand(value))
    call = Call(*arguments, **options)
    return call.ignoring(np.True_) if name.startswith("empty") else call


def _bound(draw, number):
    kind = draw.choice(float, float, round, np.float16, np.float32, np.float64, np.int8, np.uint8)
    value = kind(abs(number) if kind is np.uint8 else number)
    return np.asarray(value) if draw.chance(0.1) else value


@recipe("arange", weight=3)
def ranges(draw, name):
    step = draw.choice(0.1, 0.3, 1, 2, 7, -1, -0.1, 1 / 3)
    start = draw.choice(0, -0.0, 0.1, 1, -3, 10)
    stop = start + step * draw.choice(0, 1, 2, 3, 3, 7, 10, 10.5)
    bounds = [_bound(draw, each) for each in (start, stop, step)]
    if draw.chance(0.2):
        start = draw.choice(2**53 + 1, 2**63 - 4, 2**63, 65500, 250, -130, 1e38)
        bounds = [start, start + draw.choice(3, 40), draw.choice(1, 3, np.inf)]
    elif draw.chance(0.3):
        bounds = draw.choice(bounds[:2], bounds[1:2])
    # NumPy fills floats with a fused multiply-add on some processors.
    call = Call(*bounds, **draw.some(dtype=draw.dtype("biuffc")))
    return call.within(1, of=lambda wanted: abs(wanted[np.isfinite(wanted)]).max(initial=0))


@recipe("linspace", weight=2)
def even_steps(draw, name):
    values = draw.choice("ordinary", "ordinary", "finite", "awkward")
    start, stop = (draw.number(draw.dtype("iuffc"), values) for _ in "12")
    kinds = "fc" if values != "ordinary" or min(start.real, stop.real) < 0 else "fcu"
    options = draw.some(endpoint=False, retstep=True, dtype=draw.dtype(kinds))
    count = small_integer(draw, 0, 9) if draw.chance(0.7) else draw.choice(50, 2051)
    call = Call(start, stop, count, **options)
    return call.within(2) if np.iscomplexobj([start, stop]) else call


@recipe("mgrid ogrid r_ c_")
def indexed_by_slices(draw, name):
    def slices():
        step = draw.choice(None, 0.25, 2, 0.3, 1j, 4j, 7j)
        return (draw.choice(None, 1, -0.7, np.float32(0.1)), draw.choice(2, 3.5, 1.1), step)

    parts = [slices() for _ in range(draw.integer(1, 2))]
    if name == "r_":
        parts += [draw.array(shape=draw.shape(1, 1)), draw.number(values="whole")]
    elif name == "c_":
        parts = [draw.array(shape=draw.choice((3,), (3, 2))), (0, 1, 3j)]
    keys = "[slice(*x) if type(x) is tuple else x for x in parts]"
    key = f"tuple({keys})" if len(parts) > 1 or draw.chance(0.5) else f"{keys}[0]"
    return Call(*parts).through(f"lambda *parts: m.{name}[{key}]").within(1, of=4)


@recipe("eye tri")
def patterns(draw, name):
    options = draw.some(0.5, M=draw.integer(0, 5), k=draw.integer(-6, 6), dtype=draw.dtype())
    return Call(draw.integer(-1, 6), **options)


@recipe("identity")
def identities(draw, name):
    return Call(small_integer(draw, 0, 6), **draw.some(dtype=draw.dtype()))


@recipe("tril triu")
def triangles(draw, name):
    x = draw.array(shape=draw.shape(long=0))
    return Call(draw.operand(x), **draw.some(0.6, k=draw.integer(-4, 4)))


@recipe("tril_indices triu_indices")
def triangle_indices(draw, name):
    return Call(draw.integer(0, 6), **draw.some(k=draw.integer(-4, 4), m=draw.integer(0, 6)))


@recipe("tril_indices_from triu_indices_from diag_indices_from")
def indices_from(draw, name):
    shape = (draw.integer(1, 4),) * 2 if draw.chance(0.6) else draw.shape(long=0)
    options = {} if name.startswith("diag") else draw.some(k=draw.integer(-3, 3))
    return Call(draw.array(shape=shape), **options)


@recipe("diag_indices")
def diagonal_indices(draw, name):
    return Call(draw.integer(0, 6), **draw.some(ndim=draw.integer(0, 3)))


@recipe("indices")
def grids(draw, name):
    return Call(draw.shape(), **draw.some(dtype=draw.dtype("iuf"), sparse=True))


@recipe("fromfunction")
def functions_of_indices(draw, name):
    function = Source("lambda *indices: indices[0] * 3 - indices[-1]")
    return Call(function, draw.shape(1), **draw.some(dtype=draw.dtype("iuf")))


@recipe("meshgrid")
def meshes(draw, name):
    lines = [draw.array(shape=draw.shape(0, 2, long=0)) for _ in range(draw.integer(1, 3))]
    options = draw.some(sparse=True, copy=False, indexing="ij")
    call = Call(*map(draw.operand, lines), **options)
    # Before 2.5, NumPy gives a list for some options.
    return call.through("lambda *lines, **options: tuple(m.meshgrid(*lines, **options))")


@recipe("ix_")
def open_meshes(draw, name):
    shapes = [draw.shape(1, 1 + draw.chance(0.1), empty=0.2) for _ in range(draw.integer(1, 3))]
    return Call(*(draw.operand(draw.array(draw.dtype("biu"), shape)) for shape in shapes))


@recipe("hanning hamming blackman")
def windows(draw, name):
    count = draw.choice(small_integer(draw, -1, 127), 0, 1, 2, 4.5, np.float16(12), 1000)
    return Call(count).within(4, of=1)


@recipe("frombuffer")
def buffers(draw, name):
    x = draw.array(shape=draw.shape(1, 1))
    options = draw.some(count=draw.integer(-1, 3), offset=x.itemsize * draw.integer(0, 2))
    call = Call(Given(x, "numpy"), dtype=x.dtype, **options)
    return call.through("lambda x, **options: m.frombuffer(x.tobytes(), **options)")


@recipe("from_dlpack")
def exchanged(draw, name):
    x = draw.array()
    return Call(draw.choice(x, Given(x, "numpy")), **draw.some(copy=True))


def through_a_file(library, name, array, **options):
    """Save an array, and load it again. NumPy does the half that ``name`` is not."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "array.npz" if name == "savez" else "array.npy")
        if name == "load":
            np.save(path, np.asarray(array))
            return library.load(path, **options).copy()
        getattr(library, name)(path, array)
        if name == "save":
            return library.asarray(np.load(path))
        with np.load(path) as archive:
            return library.asarray(archive["arr_0"])


@recipe("load save savez")
def files(draw, name):
    options = draw.some(mmap_mode=draw.choice("r", "r+", "c")) if name == "load" else {}
    call = Call(Source("m"), name, draw.operand(draw.array()), **options)
    return call.through(f"__import__('importlib').import_module({__name__!r}).through_a_file")
