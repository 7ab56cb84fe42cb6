"""QR, eigenvalues, singular values and what is built on them."""

import numpy as np

from differential import Call, recipe

_DTYPES = ["float32", "float64", "float64", "complex64", "complex128", "int16", "float16"]
_EXTENTS = [0, *[1, 2, 3, 5, 9] * 3, 35]


def _matrices(draw, is_square=False, max_ndim=2):
    """Well-conditioned, so that the results are determined."""
    m, n = draw.choice(*_EXTENTS), draw.choice(*_EXTENTS)
    shape = (*draw.shape(max_ndim=2, long=0), m, m if is_square else n)
    shape = shape[-draw.integer(2, 2 + max_ndim) :]
    x = draw.array(dtype := draw.choice(*_DTYPES), shape, "whole")
    return (x + 20 * max(shape[-2:]) ** 0.5 * np.eye(*shape[-2:])).astype(dtype)


def _near(call, ulps=256):
    return call.within(ulps, of=lambda wanted: abs(wanted).max(initial=0))


@recipe("linalg.qr")
def triangles(draw, name):
    mode = draw.choice("reduced", "complete", "r", "raw", "other")
    return _near(Call(_matrices(draw), **draw.some(0.7, mode=mode)))


@recipe("linalg.eigh linalg.eigvalsh")
def eigenvalues(draw, name):
    call = Call(_matrices(draw, draw.chance(0.95)), **draw.some(UPLO=draw.choice(*"LUuX")))
    # The signs of the vectors are free, but not the matrix that they make.
    product = "(lambda w, v: (w, v * w[..., None, :] @ v.conj().mT))"
    source = f"lambda x, **options: {product}(*m.linalg.eigh(x, **options))"
    return _near(call.through(source) if name == "linalg.eigh" else call)


@recipe("linalg.svd")
def singular_vectors(draw, name):
    x = _matrices(draw, is_hermitian := draw.chance(0.3))
    options = draw.some(0.5, full_matrices=False) | {"hermitian": is_hermitian}
    product = "u[..., : s.shape[-1]] * s[..., None, :] @ v[..., : s.shape[-1], :]"
    results = f"(lambda u, s, v: (s, u.shape, v.shape, {product}))"
    return _near(Call(x, **options)).through(f"lambda x, **k: {results}(*m.linalg.svd(x, **k))")


@recipe("linalg.svdvals linalg.pinv linalg.matrix_rank")
def singular_values(draw, name):
    x = _matrices(draw, is_hermitian := name != "linalg.svdvals" and draw.chance(0.3))
    options = {"hermitian": True} if is_hermitian else {}
    if name != "linalg.svdvals":
        x[..., -1:, :] *= draw.chance(0.6)
        options |= draw.choice({"rtol": 1e-3}, {"rtol": np.full(x.shape[:-2], 1e-3)})
    return _near(Call(x, **options)).or_raising(ValueError)


@recipe("linalg.cond")
def conditions(draw, name):
    order = draw.choice(None, 2, -2, 1, -1, np.inf, "fro", "nuc", 3)
    x = _matrices(draw, draw.chance(0.8))
    if x.size and draw.chance(0.2):
        x.reshape(-1, *x.shape[-2:])[0] = 0
    return Call(x, order).within(256)


@recipe("linalg.lstsq")
def least_squares(draw, name):
    a = _matrices(draw, max_ndim=0)
    shape = (len(a) + draw.chance(0.05), *draw.choice((), (1,), (3,)))
    b = draw.array(draw.partner(a.dtype), shape, "whole")
    return Call(a, draw.operand(b), **draw.some(rcond=draw.choice(-1, 1e-5))).within(4096, of=1)


@recipe("linalg.tensorinv linalg.tensorsolve")
def tensors(draw, name):
    a = draw.array(dtype := draw.choice(*_DTYPES), (6, 6), "whole") + 30 * np.eye(6, dtype=dtype)
    if name == "linalg.tensorinv":
        return _near(Call(a.reshape(2, 3, 6), **draw.some(ind=draw.choice(0, 1, 2))))
    b = draw.array(draw.partner(dtype), (6,), "whole")
    if draw.chance(0.5):
        return _near(Call(a.reshape(6, 2, 3).transpose(1, 2, 0), b, axes=(0, 1)))
    return _near(Call(a.reshape(6, 2, 3), b))
