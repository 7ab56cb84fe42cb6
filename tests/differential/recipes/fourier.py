"""Fourier transforms, their frequencies and shifts."""

import numpy as np

from differential import Call, recipe

# Powers of two, small factors, and primes that need Bluestein's method.
_LENGTHS = [1, 2, 3, 4, 6, 8, 15, 17, 34, 64, 101, 512]


def _signal(draw, name, shape):
    """Of any size at which no result overflows."""
    is_real = name.startswith(("fft.rfft", "fft.ihfft")) and draw.chance(0.95)
    x = draw.array(draw.dtype("biuffff" if is_real else "biuffcccc"), shape, "ordinary")
    if x.dtype.kind in "fc" and x.dtype != "float16" and x.size and draw.chance(0.4):
        info = np.finfo(x.dtype)
        size = draw.choice(info.max / (8 * x.size), info.tiny * 4096)
        x = np.asarray(x / abs(x).max() * size)
    return x


def _options(draw):
    return draw.some(0.5, norm=draw.choice(*["backward", "ortho", "forward", None] * 6, "unit"))


def _near(call, x):
    # Every result has a share of every rounding.
    precision = "float16" if x.dtype == "float16" and "s" in call.options else None
    return call.within(32, of=lambda wanted: abs(wanted).max(initial=0), precision=precision)


@recipe("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft")
def along_one_axis(draw, name):
    shape = list(draw.shape(min_ndim=1, long=0))
    axis = draw.integer(-len(shape), len(shape) - 1)
    shape[axis] = draw.choice(*_LENGTHS)
    x = _signal(draw, name, shape)
    options = _options(draw) | draw.some(0.5, n=draw.choice(0, *_LENGTHS))
    if name in ("fft.irfft", "fft.hfft") and x.dtype.kind == "c":
        # These imaginary parts are ignored.
        rows, n = x.swapaxes(axis, -1), options.get("n", 2 * shape[axis] - 2)
        rows.imag[..., 0] = draw.choice(np.nan, np.inf, 1e30)
        if n % 2 == 0:
            rows.imag[..., n // 2 : n // 2 + 1] = draw.choice(np.nan, -np.inf, 1e30)
    return _near(Call(x, axis=axis + len(shape) * 2 * draw.chance(0.03), **options), x)


@recipe(" ".join(f"fft.{kind}fft{axes}" for kind in ("", "i", "r", "ir") for axes in "2n"))
def along_several_axes(draw, name):
    shape = [draw.choice(2, 3, 4, 8, 17) for _ in range(draw.choice(1, 2, 2, 2, 3))]
    x, options = _signal(draw, name, shape), _options(draw)
    if draw.chance(0.6):
        count = draw.integer(0, 2)
        options["axes"] = [draw.integer(-len(shape), len(shape) - 1) for _ in range(count)]
        options |= draw.some(0.5, s=[draw.choice(-1, 2, 3, 8) for _ in range(count)])
        if len({axis % len(shape) for axis in options["axes"]}) < count:
            x = draw.array(x.dtype, shape, "ordinary")
    return _near(Call(x, **options), x)


@recipe("fft.fftfreq fft.rfftfreq")
def frequencies(draw, name):
    n = draw.choice(*_LENGTHS, 0, -1, 4.0, np.int8(100))
    return Call(n, **draw.some(0.7, d=draw.number(draw.dtype("iufff"))))


@recipe("fft.fftshift fft.ifftshift")
def shifts(draw, name):
    x = draw.array(shape=draw.shape(min_ndim=1))
    return Call(draw.operand(x), **draw.some(0.6, axes=draw.axis(x.ndim, several=True)))
