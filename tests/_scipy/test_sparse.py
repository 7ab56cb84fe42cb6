"""Sparse arrays, operators and solvers beside SciPy's, and the fallback for what they lack."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from oracle import generators, near, pick, strided, values
from support import Counted, output_of, twin

import clarion as xp
from clarion.scipy import ndimage, sparse, special
from clarion.scipy.sparse import linalg

pytestmark = pytest.mark.any_schedule

FORMATS = ["csr", "csc", "coo"]


def drawn(rng, format, dtype="float64", shape=None):
    """Ours and SciPy's, with empty rows and with entries that share a place."""
    shape, count = shape or tuple(rng.integers(1, 12, 2).tolist()), pick(rng, 0, 5, 60)
    given = values(rng, count, dtype), tuple(rng.integers(n, size=count) // 2 * 2 for n in shape)
    return [getattr(each, f"{format}_array")(given, shape) for each in (sparse, scipy.sparse)]


def alike(ours, theirs):
    assert (ours.format, ours.shape, ours.nnz) == (theirs.format, theirs.shape, theirs.nnz)
    near(ours.toarray(), theirs.toarray(), 16)
    np.testing.assert_allclose(ours.get().toarray(), theirs.toarray(), 0, 1e-13)


@pytest.mark.parametrize("format", FORMATS)
def test_conversions_and_arithmetic(format):
    for rng in generators(format):
        a, b = drawn(rng, format)
        c, d = drawn(rng, pick(rng, *FORMATS), shape=b.shape)
        dense = values(rng, b.shape, "float64")
        calls = [
            lambda x, _: x.tocsr(), lambda x, _: x.tocsc(), lambda x, _: x.tocoo(),
            lambda x, _: -x * 2 / 3, lambda x, _: 2 * x.T.tocsr(), lambda x, y: x + y,
            lambda x, y: x - y.T.T, lambda x, _, row=dense[0]: x.multiply(row),
            lambda x, _: x.T, lambda x, _: pickle.loads(pickle.dumps(x)),
        ]  # fmt: skip
        for call in calls:
            alike(call(a, c), call(b, d))
        alike(type(a)(b), b)
        alike(type(a)(xp.asarray(dense.round())), type(b)(dense.round()))
        near(xp.asarray(dense) - a, dense - b, 16)
        for k in (0, 1, -2, 20):
            near(a.diagonal(k), b.diagonal(k), 16)
        for axis in (None, 0, 1):
            near(a.sum(axis), b.sum(axis), 16)


@pytest.mark.parametrize(
    "dtypes",
    [
        "float64 float64",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in (
                "int8 int8",
                "bool bool",
                "int32 float32",
                "complex64 float64",
                "float32 complex64",
            )
        ),
    ],
)
def test_products(dtypes):
    own, other = dtypes.split()
    with twin(schedule="gpu", interpret=True):
        for rng in generators(dtypes):
            a, b = drawn(rng, pick(rng, *FORMATS), own)
            x, y = (values(rng, (n, *pick(rng, (), (3,))), other) for n in b.shape)
            # Entries that share a place are not rounded to their own dtype first.
            b = a.get().astype(np.result_type(own, other)).tocsr()
            near(a @ strided(rng, y), b @ y, 32)
            near(x.T @ a, x.T @ b, 32)


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
@pytest.mark.long_cases(kind=["gpu"])
def test_rows_of_very_uneven_length(kind):
    rng = np.random.default_rng(0)
    lengths = np.concatenate([[0, 70_000], rng.integers(0, 9, 3000), [300, 0]])
    given = values(rng, lengths.sum(), "float64").round(), rng.integers(500, size=lengths.sum())
    theirs = scipy.sparse.csr_array((*given, np.append(0, lengths.cumsum())))
    x = values(rng, (500, 11), "float64").round()
    with twin(schedule=kind, interpret=True):
        ours = sparse.csr_array(theirs)
        near(ours @ x[:, 0], theirs @ x[:, 0])
        near(ours @ x, theirs @ x)
        inexact = xp.asarray(rng.random(500))
        assert (ours @ inexact).tobytes() == (sparse.csr_array(theirs) @ inexact).tobytes()


def test_values_may_change_and_indices_may_not():
    data, x = xp.asarray([1.0, 2.0]), xp.asarray([1.0, 10.0])
    a = sparse.csr_array((data, indices := xp.asarray([1, 0]), [0, 1, 2]))
    turned = a.T
    assert (turned @ x).tolist() == [20, 1]
    data[0], indices[0] = 5, 10**9
    a *= 2
    assert (turned @ x).tolist() == [40, 10]
    with pytest.raises(ValueError, match="read-only"):
        a.indices[0] = 7


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (([1], [2], [0, 1, 1]), "need the shape"),
        (([1], [-1], [0, 1, 1]), "negative"),
        (([1], [0], [0, 1, 0]), "rises"),
        (([1], [0], [0, 1, 2]), "ends at 2"),
        (([1], [0], [0, 1]), "3 numbers"),
        (([1, 2], ([0], [0])), "one length"),
        (([1], ([2**32], [0])), "need the shape"),
    ],
)
def test_bad_indices_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        sparse.csr_array(given, shape=(2, 2))


def poisson(n, drift=0):
    line = scipy.sparse.diags_array([-1.0 - drift, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


@pytest.mark.parametrize("factor", [1, pytest.param(1j, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_solvers_take_scipys_steps(name, factor):
    rng = np.random.default_rng(0)
    scale = scipy.sparse.diags_array(rng.uniform(1, 3, 49))
    matrix = (scale @ poisson(7, 0 if name == "cg" else 0.3 * factor) @ scale).tocsr()
    b, ours = rng.normal(size=49) * factor, sparse.csr_array(matrix)
    jacobi = linalg.LinearOperator(ours.shape, lambda r: r / ours.diagonal(), dtype=ours.dtype)
    more = {"callback_type": "pr_norm", "restart": 9} if name == "gmres" else {}
    for given, options in ((None, {}), (jacobi, {"x0": b}), (None, {"maxiter": 2})):
        steps, options = ([], []), options | more | {"rtol": 1e-8}
        x, info = getattr(linalg, name)(ours, b, M=given, callback=steps[0].append, **options)
        inverse = given and scipy.sparse.diags_array(1 / matrix.diagonal())
        solve = getattr(scipy.sparse.linalg, name)
        want, wanted = solve(matrix, b, M=inverse, callback=steps[1].append, **options)
        assert info == wanted and abs(len(steps[0]) - len(steps[1])) <= 2
        np.testing.assert_allclose(x.get(), want, 0, 1e-7)
        assert info or np.linalg.norm(matrix @ x.get() - b) <= 1.01e-8 * np.linalg.norm(b)
    x, info = getattr(linalg, name)(matrix, np.zeros(49), np.ones(49))
    assert (info, bool(x.any())) == (0, False)


@pytest.mark.any_schedule
def test_cg_stops_at_the_same_step_when_it_works_ahead(monkeypatch):
    found = []
    with twin(schedule="gpu", interpret=True):
        for least in (1, 50):
            monkeypatch.setattr("clarion._scipy.sparse.solvers._LEAST_AHEAD", least)
            steps, matrix = [], sparse.csr_array(poisson(7, 0))
            x, info = linalg.cg(matrix, np.arange(49.0), callback=steps.append)
            found.append((x.get(), info, len(steps)))
    np.testing.assert_allclose(found[0][0], found[1][0], 1e-13)
    assert found[0][1:] == found[1][1:] and found[0][1] == 0


def test_operators_compose():
    class Doubling(linalg.LinearOperator):
        def _matvec(self, x):
            return 2 * x

        def _adjoint(self):
            return self

    rng = np.random.default_rng(0)
    a, x = values(rng, (3, 3), "complex128"), values(rng, (3, 2), "complex128")
    whole = (1j * linalg.aslinearoperator(a)) @ Doubling(float, (3, 3)) - Doubling(float, (3, 3))
    want = 2j * a - 2 * np.eye(3)
    for ours, theirs in ((whole, want), (whole.H, want.conj().T), (whole.T, want.T)):
        near(ours @ x, theirs @ x, 16)
        near(x[:, 0] @ ours, x[:, 0] @ theirs, 16)
    with pytest.raises(ValueError, match="dimension mismatch"):
        whole @ np.ones(4)


def test_the_rest_of_scipy_is_the_counted_fallback(monkeypatch):
    a, b = sparse.csr_array(theirs := poisson(3)), xp.ones(9)
    for call in (lambda: a @ a, lambda: linalg.spsolve(a, b), lambda: special.erf(b * 1j)):
        with pytest.raises(xp.FallbackError):
            call()
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    with Counted() as spent:
        square, x, distances = a @ a, linalg.spsolve(a, b), ndimage.distance_transform_edt(b[:0])
        a.setdiag(0)
        a.eliminate_zeros()
    assert spent.host_fallbacks == 5 and isinstance(distances, xp.Array)
    alike(square, theirs @ theirs)
    near(x, scipy.sparse.linalg.spsolve(theirs, np.ones(9)))
    alike(a, theirs - scipy.sparse.diags_array(theirs.diagonal()))
    assert pickle.loads(pickle.dumps(ndimage.sobel)) is ndimage.sobel


def test_a_write_to_a_view_from_the_fallback_is_refused(monkeypatch):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    a = sparse.csr_array(np.eye(2) * 1j)
    alike(view := a.imag, scipy.sparse.csr_array(np.eye(2)))
    with pytest.raises(ValueError, match="read-only"):
        view.data[0] = 5
    (square := a @ a).data[0] = 5
    assert square.data.tolist() == [5, -1]


def test_scipy_is_needed_only_for_the_fallback():
    code = """
import sys
sys.modules["scipy"] = None
from clarion.scipy import ndimage
print(ndimage.laplace([0, 1, 0]).tolist())
try:
    ndimage.find_objects
except ImportError as error:
    print(error.__notes__[0][-17:])
"""
    assert output_of(code) == "[1, -2, 1]\npip install scipy"
