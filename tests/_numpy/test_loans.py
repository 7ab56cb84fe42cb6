"""Libraries' writes into Clarion arrays. The same program on NumPy's arrays is the oracle."""

import functools
import gc
import io
import pickle
import site
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import MIB, Counted, failing, same

import clarion as xp

HOST = np.random.default_rng(0).normal(size=(6, 6))

_library = {"np": np, "__name__": "library"}
exec(
    compile(
        "def borrow(x, *dtype, **options): return np.asarray(x, *dtype, **options)\n"
        "def by_interface(x): return np.asarray(x) if x.__array_interface__ else None",
        f"{site.getsitepackages()[0]}/library.py",
        "exec",
    ),
    _library,
)
borrow, by_interface = _library["borrow"], _library["by_interface"]


def check(program, host=HOST):
    """The array, and what the program returns, end as they do with NumPy."""
    ours, theirs = xp.asarray(host), host.copy()
    got, wanted = program(ours), program(theirs)
    same(ours, theirs)
    if wanted is not None:
        np.testing.assert_array_equal(np.asarray(got), wanted)
    return not np.array_equal(theirs, host)


def run(text, **names):
    def program(a):
        exec(text, scope := {"np": np, "x": HOST[::-1].copy(), "a": a, **names})
        return scope.get("result")

    return check(program)


# Real libraries


@pytest.mark.parametrize(
    "text",
    [
        "ndimage.uniform_filter(x, 3, output=a)",
        "ndimage.gaussian_filter(x, 1.5, output=a)",
        "ndimage.gaussian_filter(x[:3, :2], 1, output=a[::-2, 1::3])",
        "ndimage.uniform_filter(a, 3, output=a)",
        "ndimage.median_filter(a, 3, output=a)",
        "ndimage.correlate(a[:4], x[:2, :2], output=a[2:])",
        "ndimage.sobel(x, output=a.T)",
        "result = blas.dscal(2.0, a[1])",
        "scale = blas.dscal; [scale(2.0, row) for row in a]",
        "functools.partial(blas.dscal, 2.0)(a[1])",
        "with Pool(1) as pool: pool.submit(blas.dscal, 2.0, a[1]).result()",
        "blas.dswap(a[0], a[1])",
        "blas.daxpy(a[0], a[1], a=3.0)",
        "result = blas.dgemm(1.0, x, x, c=a.T, overwrite_c=True)",
        "t = a.T; b = a[0].copy(); lapack.dgesv(t, b, overwrite_a=1); result = b",
        "result = linalg.lu_factor(a.T, overwrite_a=True)[0]",
        "it = np.nditer(a, op_flags=['readwrite'])\nfor each in it: each[...] = 2",
        "list(map(blas.dscal, [2.0, 3.0], a))",
        "getattr(blas, 'dscal')(2.0, a[1])",
    ],
)
def test_scipys_and_numpys_writes_arrive(text):
    assert run(text, **_scipy(), functools=functools, Pool=ThreadPoolExecutor)


@pytest.mark.parametrize(
    "text",
    [
        "result = blas.dscal(2.0, a[:, 1])",
        "result = blas.sscal(2.0, a[1])",
        "result = lapack.dgetrf(a.T)[0]",
        "result = lapack.dsyevr(a.T)[0]",
        "result = lapack.dgesv(x, a[0])[2]",
        "result = blas.dgemm(1.0, x, x, 1.0, a.T)",
        "result = linalg.lu_factor(a.T)[0]",
        "result = linalg.solve(a.T, a[0])",
        "result = ndimage.uniform_filter(a, 3)",
        # Its Cython code takes a memoryview that is not const.
        "result = linalg.solve_toeplitz(a[0], a[1])",
    ],
)
def test_scipy_spares_what_it_spares_in_numpy(text):
    assert not run(text, **_scipy())


def _scipy():
    linalg, ndimage = map(pytest.importorskip, ["scipy.linalg", "scipy.ndimage"])
    return {"linalg": linalg, "ndimage": ndimage, "blas": linalg.blas, "lapack": linalg.lapack}


def test_an_overwrite_that_may_be_of_either_argument_raises():
    lapack, a = _scipy()["lapack"], xp.asarray(HOST)
    with pytest.raises(TypeError, match="dgesv may overwrite its argument a"):
        lapack.dgesv(a.T, a[0], overwrite_a=1)
    same(a, HOST)


def test_a_write_by_a_function_that_cannot_be_identified_arrives_with_a_warning():
    blas, a = _scipy()["blas"], xp.asarray(HOST[0])
    assert blas.get_blas_funcs("dot")(a, a) == blas.ddot(HOST[0], HOST[0])
    blas.get_blas_funcs("scal")(2.0, a)
    with pytest.warns(RuntimeWarning, match=r"test_loans.py:\d+ wrote to a Clarion array"):
        same(a, HOST[0] * 2)


@pytest.mark.parametrize(
    ("text", "writes"),
    [
        ("result = tools.StandardScaler(copy=False).fit_transform(a)", True),
        ("result = tools.normalize(a, copy=False); result[0] = 4; a[1] += 1", True),
        ("result = tools.StandardScaler().fit_transform(a)", False),
        ("result = tools.normalize(a)", False),
        ("tree = neighbors.KDTree(a); result = tree.query(a, 2)[0]", False),
    ],
)
def test_scikit_learn(text, writes):
    tools = pytest.importorskip("sklearn.preprocessing")
    assert run(text, tools=tools, neighbors=pytest.importorskip("sklearn.neighbors")) == writes


@pytest.mark.parametrize(
    ("text", "writes"),
    [
        ("result = pd.DataFrame(a, copy=False); result.iloc[1, 2] = 7; a *= 2", True),
        ("result = pd.Series(a[:, 1], copy=False); a += 1; result.iloc[1] = 7", True),
        ("result = pd.DataFrame({'k': a[0]}, copy=False); result.iloc[1, 0] = 7", True),
        ("result = pd.DataFrame(a); result.iloc[1, 2] = 7", False),
        ("result = pd.Series(a[0]); result.iloc[1] = 7", False),
        ("b = a[0].copy(); result = pd.Series(b); b += 1", False),
    ],
)
def test_pandas(text, writes):
    assert run(text, pd=pytest.importorskip("pandas", "3")) == writes


def test_scikit_image():
    assert run("filters.gaussian(x, 1, out=a)", filters=pytest.importorskip("skimage.filters"))


def test_libraries_that_need_numpys_own_type_raise():
    cv2, h5py, numba = map(pytest.importorskip, ["cv2", "h5py", "numba"])
    a = xp.asarray(HOST)
    with pytest.raises(cv2.error, match="dst"):
        cv2.blur(HOST, (3, 3), dst=a)
    with h5py.File(io.BytesIO(), "w") as file, pytest.raises(TypeError, match="ndarray"):
        file.create_dataset("ones", data=np.ones((6, 6))).read_direct(a)
    with pytest.raises(numba.TypingError):
        numba.njit(lambda values: values.fill(0))(a)
    with pytest.raises((TypeError, ValueError), match="output array"):
        np.random.default_rng().random(out=a)
    same(a, HOST)


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_moves_elements_and_raises_before_it_loses_a_row():
    assert run("np.random.default_rng(0).shuffle(a[0])")
    a = xp.asarray(HOST)
    with pytest.raises(TypeError, match="duplicate the rows"):
        np.random.default_rng(0).shuffle(a)
    with pytest.raises(TypeError, match="duplicate the rows"):
        np.random.RandomState(0).shuffle(a)
    same(a, HOST)
    assert run("a[0] = a[1]; a.__setitem__(2, a[3])")


def test_a_write_into_a_read_only_array_raises():
    ndimage, blas, a = _scipy()["ndimage"], _scipy()["blas"], xp.asarray(HOST)
    a.flags.writeable, ones = False, np.ones(6)
    with pytest.raises(ValueError, match="read-only"):
        ndimage.uniform_filter(HOST, 3, output=a)
    with pytest.raises(ValueError, match="dscal writes to its argument x, which is read-only"):
        blas.dscal(2.0, a[0])
    with pytest.raises(ValueError, match="daxpy writes to its argument y"):
        blas.daxpy(ones, a[0])
    assert blas.ddot(a[0], a[1]) == blas.ddot(HOST[0], HOST[1])
    with pytest.raises(ValueError, match="WRITEABLE"):
        borrow(a).flags.writeable = True
    np.testing.assert_array_equal(ndimage.sobel(a), ndimage.sobel(HOST))
    same(a, HOST)


# Who gets a copy


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "text",
    [
        "np.asarray(a)",
        "np.asanyarray(a, float)",
        "np.ascontiguousarray(a)",
        "np.array(a, copy=None)",
        "np.matrix(a)",
        "np.asmatrix(a)",
        "np.ma.array(a)",
        "np.ma.masked_array(a, mask=False)",
        "type('Own', (np.ma.MaskedArray,), {})(a)",
        "a.__array__()",
        "getattr(np, 'asarray')(a, a.dtype)",
        "(np.asarray if np else None)(a)",
        "(lambda: np.asarray)()(a, a.dtype)",
        "functools.partial(np.asarray, dtype=float)(a)",
        "list(map(np.asarray, [a]))[0]",
        "[*map(np.asarray, [a])][0]",
        "Pool(1).submit(np.asarray, a).result()",
        "borrow(a, copy=True)",
        "borrow(a, 'float32')",
    ],
)
def test_the_programs_own_conversion_is_an_independent_copy(text):
    a = xp.asarray(HOST)
    names = {"np": np, "functools": functools, "Pool": ThreadPoolExecutor, "borrow": borrow}
    copy = eval(text, names | {"a": a})
    copy[0] = 9
    a[1] = 8
    same(a[0], HOST[0])
    np.testing.assert_array_equal(np.ravel(copy[1]), HOST[1].astype(copy.dtype))


# One content


@pytest.mark.parametrize(
    "use",
    [
        "result = a + 1",
        "result = float(a[2, 3])",
        "result = np.array(a[2])",
        "result = a[:, 3].tolist()",
        "result = a[[2, 0]]",
        "result = a.take([15, 1])",
        "result = np.sort(a)",
        "result = (a != 0) * 1.0 @ (a == 7)",
        "result = pickle.loads(pickle.dumps(a))",
        "result = borrow(a.T).copy()",
        "a += 1",
        "a[2, 3] = 5; lent[2, 3] = 7",
        "a[:, 3] *= 2",
        "a[[1, 2], [0, 4]] = 3",
        "a[a > 0] = np.arange(int((a > 0).sum()))",
        "a.sort()",
        "a[1:] = a[:-1]",
        "other = borrow(a[:, 3]); other += 1; result = lent.copy()",
    ],
)
def test_each_side_sees_the_others_writes(use):
    text = f"lent = borrow(a[1:4]); lent[1, 3] = 7; result = 0\n{use}\n"
    assert run(text + "result = [*np.ravel(result), *lent.flat]", borrow=borrow, pickle=pickle)


def test_pending_work_reads_the_values_from_before_a_write():
    assert run("lent = borrow(a); result = a * 2; lent[...] = 0; a += 1", borrow=borrow)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex64", "complex128"])
def test_dtypes_and_layouts(dtype):
    def program(a):
        borrow(a[::-1, 1::2].T)[1:, 2] = 1
        by_interface(a[::-2, 0])[1] = 1
        borrow(a[5, 4, ...])[...] = 1
        borrow(a.real)[0] = 1
        return borrow(np.broadcast_to(a[0], (3, 6)))

    assert check(program, np.zeros((6, 6), dtype))


def test_a_write_that_changes_only_the_sign_of_zero_arrives():
    check(lambda a: borrow(a).fill(-0.0), np.zeros(3))


def test_maps_and_kernels_see_a_librarys_writes_and_it_sees_theirs():
    a = xp.zeros(4, "int32")
    (lent := borrow(a))[0] = 1
    with a.map() as view:
        view[1] = view[0] + 1
    lent[2] = lent[1] + 1
    xp.Program("kernel void next(global int *a) { a[3] = a[2] + 1; }").next(1, None, a)
    assert lent.tolist() == a.tolist() == [1, 2, 3, 4]


def test_a_write_reaches_the_memory_under_an_array_that_is_gone():
    host, buffer = np.zeros(4), xp.memory.allocate(4)
    borrow(xp.asarray(host, copy=False)[1:])[0] = 5
    assert host.tolist() == [0, 5, 0, 0]
    with buffer.map("w") as view:
        view[:] = 1
    borrow(xp.frombuffer(buffer, "uint8"))[2] = 9
    gc.collect()
    with buffer.map("r") as view:
        assert view.tolist() == [1, 1, 9, 1]


def test_memory_that_pyopencl_shares_is_lent_read_only():
    import pyopencl as cl

    a = xp.asarray(HOST)
    a.to_pyopencl(cl.CommandQueue(a.device.context))
    with pytest.raises(ValueError, match="read-only"):
        borrow(a)[0] = 1


def test_a_write_outlasts_a_failed_upload():
    a = xp.asarray(HOST)
    borrow(a)[0] = 1
    with failing("clEnqueueWriteBuffer", -30), pytest.raises(xp.DriverError):
        a.get()
    same(a, np.vstack([np.ones(6), HOST[1:]]))


def test_threads_write_their_own_rows():
    a, start = xp.zeros((4, 64)), threading.Barrier(4)

    def work(row):
        start.wait()
        for _ in range(50):
            borrow(a[row])[...] += 1
            a[row] += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    same(a, np.full((4, 64), 100.0))


# Costs


def test_only_what_is_lent_and_what_is_written_moves():
    a = xp.asarray(np.ones((2048, 1024), "float32"))
    assert a.nbytes == 8 * MIB
    with Counted() as spent:
        row, column = borrow(a[5]), borrow(a[:, 7])
        a[9:20, :5] += 1
    assert (spent.bytes_downloaded, spent.bytes_uploaded) == (row.nbytes + column.nbytes, 0)
    row[10:12] = 3
    with Counted() as spent:
        assert float(a[5, 11]) == 3
    assert (spent.bytes_downloaded, spent.bytes_uploaded) == (4, 8)


def test_a_library_that_only_reads_costs_no_upload_and_no_fusion(fused):
    a = xp.asarray(np.array([1, np.nan, 3]))
    with Counted() as spent:
        b = a * 2
        lent = borrow(a)
        b = b + a
    assert (spent.kernels_launched, spent.bytes_uploaded) == (1, 0)
    same(b, lent * 3)


@pytest.mark.parametrize("writes", [False, True])
def test_nothing_is_kept_and_fusion_resumes_once_the_library_lets_go(fused, writes):
    a = xp.asarray(HOST)
    view = borrow(a)[1:]
    memory = weakref.ref(a._storage.loans.memory)
    view += writes
    del view
    assert (memory() is not None) == writes
    with Counted() as spent:
        a += 1
        a *= 2
    assert (spent.kernels_launched, spent.bytes_downloaded) == (1 + writes, 0)
    assert memory() is None
    same(a[1:], (HOST[1:] + writes + 1) * 2)


def test_a_librarys_array_does_not_keep_the_devices_memory(fresh):
    a = xp.asarray(HOST)
    lent, storage = borrow(a), weakref.ref(a._storage)
    lent += 1
    del a
    assert storage() is None
    np.testing.assert_array_equal(lent, HOST + 1)
