"""Under `clarion run`, libraries get real arrays, and their writes arrive."""

import pytest
from placed import MODES, same_as_python

pytestmark = pytest.mark.any_schedule

PROGRAMS = {
    "scipy writes": """
        from scipy import ndimage
        from scipy.linalg import blas
        out, x = large() * 0, large(400) * 2
        result = ndimage.convolve(large() * 2, np.ones((3, 3)), output=out)
        blas.dscal(3.0, x)
        ndimage.maximum_filter(out + 1, 3, output=(half := large(40, 20) * 2)[::2])
        show(out + 1, result is out, x + 1, half + 1)
    """,
    "scipy sparse": """
        from scipy import sparse
        from scipy.sparse.linalg import splu
        A = sparse.csr_matrix(large() / 64 + np.eye(20))
        A.data = np.where(A.data < 0.1, 0, A.data)
        A.eliminate_zeros()
        A.data *= large(A.nnz)
        show(A.toarray(), (np.sqrt(4.0) * A).nnz, A @ (large() * 2), (large() * 2) @ A)
        show(splu(A.tocsc()).solve(large() * 2))
    """,
    "scipy callbacks": """
        from scipy import integrate, optimize
        target = large(100) * 2
        found = optimize.minimize(
            lambda x: (((x - target) ** 2).sum(), 2 * (x - target)), target * 0, jac=True,
            method="L-BFGS-B",
        )
        def slope(t, y):
            return -y * target / 20
        show(found.x.round(4), integrate.solve_ivp(slope, (0, 1), target + 1).y[:, -1])
        show(integrate.odeint(slope, target + 1, [0, 1], tfirst=True))
    """,
    "pandas": """
        import pandas as pd
        a = large(100) * 2
        print(pd.DataFrame([{"e": a[i]} for i in range(5)]).describe())
        table = pd.DataFrame(columns := {"a": a + 1, "b": a * 3})
        table["c"] = a - 1
        limit = 5
        print(table[a > 10], table.loc[a > 20, "b"], table.query("a > @limit").shape)
        show((table.a + a).tolist(), (a * table.b).tolist(), columns["a"] + 1, table.to_numpy() * 2)
        series = pd.Series(a, copy=False)
        a += 1
        show(series.tolist())
    """,
    "scikit-learn": """
        from sklearn.base import BaseEstimator, RegressorMixin
        from sklearn.preprocessing import StandardScaler
        from sklearn.model_selection import cross_val_score
        X = large() * 2
        StandardScaler(copy=False).fit_transform(X)
        class Mean(RegressorMixin, BaseEstimator):
            def fit(self, X, y):
                self.fitted_ = large(100) * 0 + y.max()
                return self
            def predict(self, X):
                return self.fitted_[: len(X)] + 1
        show(X * 2, cross_val_score(Mean(), large(200, 2) * 2, large(200) + 1, cv=2))
    """,
    "scikit-image": """
        from skimage import filters, measure, morphology
        image, out = large() * 2, large() * 0
        filters.gaussian(image, 1, out=out)
        show(out + 1, measure.label(image > 12), morphology.erosion(image + 1))
    """,
    "h5py": """
        import h5py
        with h5py.File(folder / "data.h5", "w") as file:
            file["a"] = large() * 2
            file["a"][:10] = large(10, 20) * 3
            file.attrs["top"] = (large() * 2).max()
            file["a"].read_direct(out := large() * 0)
            show(out + 1, file["a"][...] * 2, file.attrs["top"], file["a"][large() * 2 > 20])
    """,
    "opencv": """
        import cv2
        image = (large() * 20).astype(np.uint8)
        cv2.rectangle(image, (2, 2), (8, 8), 255, -1)
        cv2.blur(image + 1, (3, 3), dst=(out := image * 0))
        show(image + 1, out + 1, cv2.merge([image + 1, image + 2]))
    """,
    "matplotlib": """
        import hashlib
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure
        figure = Figure((2, 2), dpi=30)
        axes = figure.add_subplot()
        axes.imshow(large() * 2)
        axes.plot(large(100) + 1, large(100) * 2)
        axes.contour(large() * 3)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        print(hashlib.md5(canvas.buffer_rgba()).hexdigest())
    """,
    "pillow": """
        from PIL import Image
        pixels = np.asarray(Image.fromarray((large() * 2).astype(np.uint8)).rotate(90))
        show(pixels + 1, pixels[::2] * pixels[1::2], pixels, pixels.flags.writeable)
    """,
    "numpy.testing": """
        a = large() * 2
        np.testing.assert_equal({"a": a + 1, "b": [a.max()]}, {"a": 1 + a, "b": [22]})
        try:
            np.testing.assert_allclose(a + 1, a)
        except AssertionError as error:
            print(error)
    """,
    "a library that is met late": """
        from scipy import ndimage
        def apply(function, *arguments, **options):
            return function(*arguments, **options)
        for _ in range(100):
            apply(abs, 1)
        apply(ndimage.maximum_filter, large() * 2, 3, output=(out := large() * 0))
        show(out + 1)
        import cv2
        from scipy import sparse
        image = (large() * 2).astype(np.uint8)
        print([i for i in range(60) if i % 50 == 49 and cv2.countNonZero(image + 1)])
        def product(matrix, vector):
            return matrix @ vector
        matrices, a = [sparse.coo_array(np.eye(20))], large() * 2
        for _ in range(100):
            product(np.eye(2), np.ones(2))
        show(product(matrices[0], a))
        matrices[0] @= a + 1
        show(matrices[0])
    """,
    "through the standard library": """
        import collections, cv2, functools
        from concurrent.futures import ThreadPoolExecutor
        def images():
            return [(large() * n).astype(np.uint8) for n in (2, 3)]
        with ThreadPoolExecutor(1) as threads:
            show(threads.submit(cv2.blur, images()[0], (3, 3)).result())
        show(*map(cv2.equalizeHist, images()), functools.reduce(cv2.add, images()))
        show(max(images(), key=cv2.countNonZero), functools.partial(cv2.blur, images()[0])((3, 3)))
        show(cv2.hconcat(collections.deque(images())))
    """,
    "copies of a library's object": """
        import copy, pickle
        from sklearn.dummy import DummyRegressor
        a = large() * 2
        pair = DummyRegressor(constant=a), a
        for model, same in (copy.deepcopy(pair), pickle.loads(pickle.dumps(pair))):
            same += 1
            show(model.constant, pair[0].constant is a)
    """,
    "pickled functions": """
        import cloudpickle, pickle
        scale = 3
        function = lambda a: np.sqrt(a * a) * scale
        data = cloudpickle.dumps(function)
        show(pickle.loads(data)(large() * 2), b"clarion" in data)
    """,
}

NUMBA = """
    import numba
    WEIGHTS = large(400) * 2
    def plain(x):
        return np.sqrt(x * x)
    plain(2.0)
    root = numba.njit(plain)
    @numba.njit(cache=False)
    def scale(a):
        for i in range(len(a)):
            a[i] = root(a[i]) * WEIGHTS[i] + np.zeros(2).sum()
    a = large(400) * -1
    scale(a)
    show(a + 1)
"""


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_library_acts_as_in_python(name, mode, tmp_path):
    same_as_python(PROGRAMS[name], mode, folder=tmp_path)


@pytest.mark.parametrize("mode", ["auto", "device"])
def test_numba_compiles_the_programs_functions(mode):
    same_as_python(NUMBA, mode)
