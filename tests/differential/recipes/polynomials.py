"""Arithmetic on coefficients, and fits."""

import numpy as np

from differential import Call, recipe


def _coefficients(draw, dtype=None, most=6):
    return draw.array(dtype or draw.dtype("iuffc"), (draw.integer(1, most),), "whole")


@recipe("polyadd polysub polymul")
def pairs(draw, name):
    first = _coefficients(draw)
    second = _coefficients(draw, draw.partner(first.dtype))
    return Call(first, draw.operand(second)).either_zero()


@recipe("polydiv")
def quotients(draw, name):
    divisor = _coefficients(draw, most=3)
    divisor[0] = draw.choice(1, 2)
    return Call(_coefficients(draw, most=4), divisor).either_zero()


@recipe("polyder polyint")
def calculus(draw, name):
    options = draw.some(0.6, m=draw.integer(-1, 3))
    if name == "polyint":
        options |= draw.some(k=draw.choice(2, [1.5, 2], [1, 2, 3]))
    return Call(_coefficients(draw), **options).within(4)


@recipe("poly")
def from_roots(draw, name):
    roots = _coefficients(draw, most=3)
    return Call(np.append(roots, roots.conj()) if draw.chance(0.4) else roots).either_zero()


@recipe("vander")
def powers(draw, name):
    x = draw.array(draw.dtype(), draw.shape(1, 1 + draw.chance(0.05), long=0), "ordinary")
    return Call(x, **draw.some(0.7, N=draw.integer(-1, 6), increasing=True)).within(32)


@recipe("polyfit", weight=2)
def fits(draw, name):
    count, degree = draw.choice(3, 12, 90), draw.integer(-1, 2)
    x = (np.arange(count) - count // 2).astype(draw.choice("int32", "float32", "float64"))
    y = draw.array(draw.dtype("iffc"), (count, *draw.choice((), (2,))), "ordinary")
    weights = draw.generator.integers(1, 4, count) * 1.0
    options = draw.some(w=weights, full=True, cov=draw.choice(True, "unscaled"))
    call = Call(x, y, degree, **options)
    return call.within(4096, of=lambda wanted: max(abs(wanted).max(initial=0), abs(y).max()))
