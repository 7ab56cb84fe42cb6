"""A program's own calls of SciPy, and its sparse matrices, under ``clarion run``."""

import gc
import weakref

import numpy as np
import pytest
from placed import MODES, compiled, execute, is_on_device, placing, same_as_python
from support import Counted

from clarion._drop_in import costs, matrices, placement

pytestmark = pytest.mark.any_schedule


@pytest.mark.parametrize("mode", MODES)
def test_images_and_special_functions(mode):
    source = """
    from scipy import ndimage, signal, special
    x, kept = large(), np.zeros((20, 20))
    edges = ndimage.sobel(x * 2, mode="wrap")
    show(edges, ndimage.correlate(x, np.array([[1, 2, 0]])), signal.convolve2d(x, [[1, -1]]))
    show(ndimage.maximum_filter(x, 3, output=x) is x, x, special.expit(x * 0))
    view = memoryview(kept)
    ndimage.laplace(edges, kept)
    show(view[3, 4], ndimage.binary_dilation(x > 10, iterations=0), special.erf(x.astype(int) * 0))
    """
    same_as_python(source, mode)
    same_as_python(
        "from scipy import ndimage\nndimage.sobel(large() * 2, 5)",
        mode,
        fails=True,
        uses_device=False,
    )


MATRIX = """
import copy, pickle
from scipy import sparse
def make(kind=sparse.csr_array):
    return kind(sparse.diags_array([1.0, 2.0, 3.0], offsets=[-1, 0, 2], shape=(90, 90)))
x = large(90)
"""
CHANGES = {
    "values": ("A = make()", "A.data[turn] += 1"),
    "in place": ("A = make()", "A *= 2"),
    "an element": ("A = make()", "A[turn, turn] = 7"),
    "indices": ("A = make()", "A.indices[turn] = 40"),
    "replaced": ("A = make()", "A.data = A.data + 1"),
    "kept values": ("A = make(); kept = A.data", "kept[turn] += 1"),
    "kept view": ("A = make(); kept = A.data[::2]", "kept[turn] += 1"),
    "kept members": ("A = make(); kept = vars(A)", "kept['data'][turn] += 1"),
    "its parts": (
        "B = make(); kept = B.data * 1; A = sparse.csr_array((kept, B.indices, B.indptr))",
        "kept += 1",
    ),
    "a transpose": ("A = make(sparse.csc_array)", "A.T.data[turn] += 1"),
    "kept transpose": ("A = make(); A @ x; kept = A.T", "kept.data[turn] += 1; show(kept @ x)"),
    "a shallow copy": ("A = make()", "copy.copy(A).data[turn] += 1"),
    "coordinates": ("A = make(sparse.coo_array); kept = A.coords", "kept[0][turn] = 50"),
    "diagonals": ("A = make(sparse.dia_matrix)", "A.setdiag(turn)"),
}  # fmt: skip


@pytest.mark.parametrize("name", CHANGES)
def test_no_change_to_a_matrix_is_missed(name):
    start, change = CHANGES[name]
    loop = f"for turn in range(3):\n    show(A @ x, A @ (x + 1))\n    {change}\n"
    same_as_python(f"{MATRIX}{start}\n{loop}", "device")


@pytest.mark.parametrize("mode", MODES)
def test_a_matrix_that_was_multiplied_is_still_scipys(mode):
    source = """
A, B = make(), make(sparse.csr_matrix)
for turn in range(3):
    show(A @ x, x @ A, A.dot(x), B * x, A.T @ x)
show(type(A) is sparse.csr_array, A.shape, (A * x).sum(), repr(A), (A @ A).sum())
show(B * x, pickle.dumps(B) == pickle.dumps(make(sparse.csr_matrix)))
"""
    same_as_python(MATRIX + source, mode)


@pytest.mark.parametrize("start", ["A = make()", "A = make(); kept = A.data"])
def test_a_matrix_is_uploaded_once_and_released_with_its_owner(start):
    with placing("device"):
        _, names = execute(compiled(f"{MATRIX}{start}\ny = A @ x + A.T @ x"))
        with Counted() as spent:
            loop = "for turn in range(5): y = A @ (A.T @ y) / A.shape[0]"
            output, left = execute(compiled(loop), A=names.pop("A"), y=names["y"])
    assert (output, spent.bytes_uploaded) == ("", 0) and is_on_device(left["y"])
    alive = weakref.ref(matrices.on_device(left["A"]))
    names.clear(), left.clear(), gc.collect()
    assert alive() is None


@pytest.mark.long
def test_a_large_solve_moves_by_its_cost(monkeypatch):
    monkeypatch.setattr(costs, "tariff_of", lambda _: costs.GPU)
    source = """
    from scipy import sparse
    from scipy.sparse.linalg import cg
    for n in (40_000, 2_000_000):
        A = sparse.diags_array([-1.0, 9.0, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")
        solutions.append(cg(A, A @ np.ones(n), rtol=1e-12)[0])
    """
    with placing("auto", placement.LARGE):
        output, _ = execute(compiled(source), solutions=(solutions := []))
    assert (output, [is_on_device(each) for each in solutions]) == ("", [False, True])
    np.testing.assert_allclose(np.asarray(solutions[1]), 1, 1e-8)
