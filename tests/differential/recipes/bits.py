"""Divisors, exponents, fractions and packed bits."""

import numpy as np

from differential import Call, recipe


@recipe("gcd lcm")
def divisors(draw, name):
    first = draw.array(draw.dtype("iiiiuuubf"))
    second = draw.array(draw.partner(first.dtype, "biu"), draw.broadcastable(first.shape))
    return Call(first, draw.operand(second))


@recipe("bitwise_count frexp modf spacing", weight=2)
def parts(draw, name):
    call = Call(draw.operand(draw.array(draw.dtype("biuf" if "_" in name else "iffffc"))))
    return call.either_zero() if name == "spacing" else call


@recipe("ldexp", weight=2)
def scalings(draw, name):
    x = draw.array(draw.dtype("iffff"))
    exponents = draw.array(draw.dtype("biiiu"), draw.broadcastable(x.shape))
    return Call(draw.operand(x), draw.operand(exponents))


@recipe("logaddexp2")
def logarithms(draw, name):
    x = draw.array(draw.dtype("iffff"))
    y = draw.array(draw.partner(x.dtype, "iuf"), draw.broadcastable(x.shape))
    return Call(x, draw.operand(y)).within(8, of=1)


@recipe("packbits unpackbits")
def packing(draw, name):
    dtype = draw.dtype("bbiuf") if name == "packbits" or draw.chance(0.05) else "uint8"
    x = draw.array(dtype, values="whole" if name == "packbits" else "finite")
    options = draw.some(0.6, axis=draw.axis(x.ndim), bitorder=draw.choice("little", "big", "?"))
    if name == "unpackbits" and x.size:
        options |= draw.some(count=draw.choice(0, 3, 13, 200, -3, -200))
    return Call(x, **options)


@recipe("i0")
def bessel(draw, name):
    dtype = draw.choice("int16", "float32", "float64", "float64", "complex64")
    values = draw.array(dtype, values="ordinary" if dtype != "int16" else "whole")
    return Call(values * draw.choice(1, 1, np.nan)).within(32)
