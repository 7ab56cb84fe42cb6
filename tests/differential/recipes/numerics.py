"""Derivatives, integrals, interpolation and small formulas."""

import numpy as np

from differential import Call, recipe


def _increasing(draw, length, kinds="iufff"):
    steps = draw.choice(np.ones(length), draw.generator.integers(1, 4, length))
    dtype = draw.dtype(kinds) if length < 40 else draw.choice("int32", "float32", "float64")
    return (steps.cumsum() * draw.choice(1, 0.3 if "float" in dtype else 1)).astype(dtype)


def _real_or_tame(draw, shape, kinds="biuffffc"):
    dtype = draw.dtype(kinds)
    return draw.array(dtype, shape, "ordinary" if "complex" in dtype else None)


@recipe("gradient", weight=2)
def derivatives(draw, name):
    x = _real_or_tame(draw, draw.shape(min_ndim=1, max_ndim=2))
    options = draw.some(0.5, axis=draw.axis(x.ndim), edge_order=draw.choice(1, 2, 2, 2, 3))
    axis = options.get("axis")
    lengths = x.shape if axis is None else [x.shape[axis % x.ndim]]
    step = draw.number(draw.dtype("iufff"), "ordinary")
    spacings = draw.choice([], [step], [draw.operand(_increasing(draw, n)) for n in lengths])
    call = Call(x, *spacings, **options).or_raising(ValueError, TypeError)
    return call.within(64, of=lambda wanted: abs(wanted).max()) if x.dtype.kind == "c" else call


@recipe("trapezoid")
def integrals(draw, name):
    y = draw.array(draw.dtype(), draw.shape(min_ndim=1, long=0), "whole")
    axis, options = draw.integer(-y.ndim, y.ndim - 1), {}
    if draw.chance(0.5):
        shape = draw.choice(y.shape, (y.shape[axis],), (2, *y.shape))
        options["x"] = draw.operand(draw.array(draw.dtype("iuff"), shape, "whole"))
    elif draw.chance(0.7):
        options["dx"] = draw.number(draw.dtype(), "whole")
    return Call(y, axis=axis, **options).either_zero()


@recipe("interp", weight=2)
def interpolation(draw, name):
    count = draw.choice(0, *[1, 2, 3, 6, 40] * 4)
    places = draw.array(draw.dtype("iufff"), (count,))
    places = np.sort(np.where(np.isnan(places), 0, places))
    values = draw.array(draw.dtype(), (count + draw.chance(0.04),))
    x = draw.array(draw.partner(places.dtype, "biufff"))
    options = draw.some(left=draw.number(), right=draw.number(draw.dtype("iuf")))
    if isinstance(options.get("left"), np.complexfloating) and values.dtype.kind != "c":
        del options["left"]
    call = Call(draw.operand(x), draw.operand(places), values, **options)
    # Where the processor has it, NumPy's line is a fused multiply and add.
    size = abs(values[np.isfinite(values)].astype(complex)).max(initial=0)
    return call.within(4, of=size).or_raising(TypeError, ValueError)


@recipe("unwrap")
def phases(draw, name):
    x = draw.array(draw.dtype("iuffff"), draw.shape(min_ndim=1, long=0), "ordinary")
    options = draw.some(
        axis=draw.axis(x.ndim, none=False),
        period=draw.choice(4, 360.0, np.float32(3), np.float64(2.5)),
        discont=draw.choice(1, 5.0, np.float32(4.5)),
    )
    if x.dtype.kind == "f" and x.size and draw.chance(0.2):
        x.flat[draw.integer(0, x.size - 1)] = draw.choice(np.nan, np.inf)
    return Call(x, **options).within(16, of=np.nanmax(abs(x[np.isfinite(x)]), initial=0))


@recipe("angle")
def arguments(draw, name):
    return Call(draw.operand(draw.array()), **draw.some(deg=True)).within(8)


@recipe("sinc")
def cardinal_sines(draw, name):
    x = _real_or_tame(draw, draw.shape())
    if x.dtype == "float16" and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        # Until then, it was NaN at zero.
        x[x == 0] = 1
    return Call(draw.operand(np.asarray(x / 8) if x.dtype.kind == "c" else x)).within(32)


@recipe("logspace")
def powers(draw, name):
    start, stop = (draw.number(draw.dtype("iuff"), "whole") for _ in range(2))
    base = draw.choice(2, 2.5, np.float32(3), np.float64(0.5), np.int8(2))
    options = draw.some(0.5, num=draw.choice(0, 1, 2, 7, -1), endpoint=False, base=base)
    options |= draw.some(0.2, dtype=draw.dtype("fc"))
    return Call(start, stop, **options).within(32, precision=np.result_type(start, stop, 1.0))


@recipe("geomspace")
def progressions(draw, name):
    start, stop = (draw.choice(1, 2.5, np.float32(300), np.int8(7), 1e-3, 0) for _ in range(2))
    sign = draw.choice(1, 1, -1)
    options = draw.some(0.5, num=draw.choice(0, 1, 2, 7, -1), endpoint=False, dtype="float32")
    return Call(start * sign, stop * sign, **options).within(64)


@recipe("bartlett kaiser")
def windows(draw, name):
    length = draw.choice(0, 1, 2, 7, 12, 101)
    return Call(length, *[draw.choice(0, 5.5, 14, 40)] * (name == "kaiser")).within(256, of=1e-3)


@recipe("ediff1d")
def flat_differences(draw, name):
    x = draw.array()
    ends = {
        x: draw.array(draw.dtype(), draw.shape(long=0), "whole") for x in ("to_end", "to_begin")
    }
    return Call(x, **draw.some(**ends))


@recipe("real_if_close asarray_chkfinite sort_complex")
def conversions(draw, name):
    x = draw.array(draw.dtype("biufcc"), values="ordinary" if name == "sort_complex" else None)
    if name == "real_if_close" and x.dtype.kind == "c" and draw.chance(0.6):
        x.imag = draw.choice(0, 1e-15, 1e-7)
    return Call(x).either_zero()


@recipe("array_equiv")
def equivalence(draw, name):
    x = draw.array(values="whole")
    return Call(x, draw.choice(np.stack([x, x]), draw.array(x.dtype, values="whole")))


@recipe("matvec vecmat")
def matrices_and_vectors(draw, name):
    matrices = draw.array(shape=draw.shape(2, long=0), values="whole")
    length = matrices.shape[-1 if name == "matvec" else -2] + draw.chance(0.05)
    shape = (*draw.broadcastable(matrices.shape[:-2]), length)
    pair = [matrices, draw.array(draw.partner(matrices.dtype), shape, "whole")]
    call = Call(*pair[:: 1 if name == "matvec" else -1]).either_zero()
    # NumPy has had them since 2.2.
    older = "lambda x, y: (x.conj()[..., None, :] @ y)[..., 0, :]"
    older = "lambda x, y: (x @ y[..., None])[..., 0]" if name == "matvec" else older
    return call.through(f"getattr(m, {name!r}, {older})")
