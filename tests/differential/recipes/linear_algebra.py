"""Factors, solutions and norms."""

import numpy as np

from differential import Call, recipe

# float16 is refused.
_DTYPES = ["float32", "float32", "float64", "complex64", "complex128", "int16", "uint8", "float16"]


def _square(draw):
    """Of any size that the dtype can hold, and in single precision often ill-conditioned."""
    dtype, n = np.dtype(draw.choice(*_DTYPES)), draw.choice(0, *[1, 2, 3, 5, 8, 16] * 3, 21, 70)
    shape = (*draw.shape(max_ndim=2, long=0), n, n)[draw.choice(0, -2) :]
    if dtype.kind in "iu":
        return draw.array(dtype, shape, "whole") + 9 * np.eye(n, dtype=dtype)
    x = draw.array(np.result_type(dtype, float), shape, "ordinary")
    if np.finfo(dtype).bits == 32 and n and draw.chance(0.5):
        left, _, right = np.linalg.svd(x)
        x = left * np.logspace(0, -5, n) @ right
    return x.astype(dtype)


def _rescaled(draw, x):
    if x.dtype.kind not in "fc" or x.dtype == "float16" or draw.chance(0.6):
        return x
    return x * float(np.finfo(x.dtype).max) ** draw.choice(-0.7, 0.6, 0.9)


def _rounded_once(call, matrix, of):
    """Within a rounding of the result, plus the error of factoring in double precision."""
    wide = matrix.astype(complex)
    is_square = matrix.size and matrix.shape[-1] == matrix.shape[-2]
    condition = np.linalg.cond(wide).max() * matrix.shape[-1] if is_square else 1
    is_single = matrix.dtype in ("float32", "complex64")
    arrays = [each for each in call.arguments if isinstance(each, np.ndarray)]
    is_single &= np.result_type(*arrays) in ("float32", "complex64")
    is_single &= all(each.dtype.kind in "fc" for each in arrays)
    return call.within(2 + 8 * condition * (2.0**-29 if is_single else 1), of=of)


def _largest(wanted):
    return np.nanmax(abs(wanted), initial=0)


@recipe("linalg.solve linalg.inv")
def solutions(draw, name):
    a = _rescaled(draw, _square(draw))
    arguments = [a]
    if name == "linalg.solve":
        n = a.shape[-1] + draw.chance(0.04)
        shape = draw.choice((n,), (*draw.broadcastable(a.shape[:-2]), n, draw.choice(0, 1, 3, 9)))
        arguments.append(draw.array(draw.partner(a.dtype), shape, "ordinary"))
    call = _rounded_once(Call(*arguments), a, _largest)
    if a.size and draw.chance(0.08):
        a[..., 0] = 0
    return call


@recipe("linalg.det linalg.slogdet")
def determinants(draw, name):
    a = _rescaled(draw, _square(draw))
    call = _rounded_once(Call(a), a, 1 if name == "linalg.slogdet" else None)
    if a.size and a.dtype in ("float64", "complex128", "int16", "uint8"):
        # NumPy's determinant is the exponential of a sum of logarithms.
        logarithm = abs(np.linalg.slogdet(a).logabsdet).max()
        call.ulps += 4 * a.shape[-1] * np.nan_to_num(logarithm, posinf=0) * (name == "linalg.det")
    if a.size and draw.chance(0.1):
        a.reshape(-1, *a.shape[-2:])[0, :, -1] = 0
    return call


@recipe("linalg.cholesky")
def triangles(draw, name):
    x = _square(draw)
    wide = x.astype(np.result_type(x, float))
    a = wide @ wide.conj().mT
    a = a + np.eye(x.shape[-1]) * abs(a).max(initial=0) * draw.choice(*[1e-5, 1] * 6, -2)
    if x.dtype.kind in "iu":
        a = a.astype("int64")
    else:
        a = _rescaled(draw, (a / abs(a).max(initial=1)).astype(x.dtype))
    call = _rounded_once(Call(a, **draw.some(upper=True)), a, _largest)
    if a.size and a.dtype.kind == "f" and draw.chance(0.3):
        a.reshape(-1, *a.shape[-2:])[0, -1, draw.choice(0, -1)] = np.nan
    return call


@recipe("linalg.matrix_power")
def powers(draw, name):
    n, size = draw.choice(-3, -1, 0, 1, 2, 3, 4, 5, 2.0), draw.choice(0, 1, 2, 3, 3, 9)
    shape = (*draw.shape(max_ndim=1, long=0), size, size + draw.chance(0.04))
    a = draw.array(draw.dtype(), shape, "whole")
    if n >= 0:
        return Call(a, n).within(8, of=lambda _: np.linalg.matrix_power(abs(a * 1.0), n))
    if a.dtype.kind == "b":
        return Call(np.broadcast_to(np.eye(*shape[-2:], dtype=bool), shape), n).either_zero()
    return Call(a + 60 * np.eye(*shape[-2:], dtype=a.dtype), n).within(32, of=_largest)


@recipe("linalg.norm linalg.vector_norm linalg.matrix_norm", weight=2)
def norms(draw, name):
    dtype = draw.dtype("biufffc")
    # Before 2.3, NumPy refuses most norms of nothing.
    empty = 0.08 * (np.lib.NumpyVersion(np.__version__) >= "2.3.0")
    shape = draw.shape(2 * (name == "linalg.matrix_norm" and draw.chance(0.95)), empty=empty)
    orders = [None, 1, -1, np.inf, -np.inf, 2, "fro"]
    orders += [0, 3, 0.5, -2.5, np.float64(3), np.int8(2)] * (name != "linalg.matrix_norm")
    options = draw.some(0.6, ord=draw.choice(*orders), keepdims=draw.chance(0.5))
    if name != "linalg.matrix_norm":
        options |= draw.some(0.6, axis=draw.axis(len(shape), several=True))
    # NumPy sums float16 in float16 along most axes, and a singular value needs finite input.
    is_tame = dtype == "float16" or dtype.startswith("complex") or options.get("ord") == 2
    x = draw.array(dtype, shape, draw.choice("whole", "ordinary") if is_tame else None)
    x = x[tuple(slice(9) for _ in shape)] if dtype == "float16" and shape else x
    function = getattr(np.linalg, name.removeprefix("linalg."))

    def exact():
        return function(x.astype(np.result_type(x, float)), **options)

    # A root's exponent is rounded, which costs the more the farther its result is from 1.
    return Call(x, **options).within(32).or_near(exact).or_raising(ValueError)


@recipe("linalg.diagonal linalg.trace")
def diagonals(draw, name):
    x = draw.array(shape=draw.shape(min_ndim=1 + draw.chance(0.95)))
    options = draw.some(0.6, offset=draw.integer(-4, 4))
    if name == "linalg.diagonal":
        return Call(x, **options).with_views()
    x = x if x.dtype.kind in "biu" else draw.array(x.dtype, x.shape, "whole")
    kinds = "c" if x.dtype.kind == "c" else "fc" if x.dtype.kind == "f" else "iu"
    return Call(x, **options, **draw.some(dtype=draw.dtype(kinds))).either_zero()
