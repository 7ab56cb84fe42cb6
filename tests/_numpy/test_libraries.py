"""Other libraries, given Clarion arrays. Each runs in a process of its own, for SciPy's setting."""

import pytest
from support import output_of

pytestmark = [pytest.mark.long, pytest.mark.any_schedule]

START = """
import numpy as np
host = np.random.default_rng(0).normal(size=(40, 4))
labels = (host[:, 0] + host[:, 1] > 0).astype(int)
def check(function, stays=True):
    got, wanted = function(xp.asarray(host), xp.asarray(labels)), function(host, labels)
    assert not stays or isinstance(got, xp.Array), type(got)
    np.testing.assert_allclose(np.asarray(got), wanted, rtol=1e-9, atol=1e-12)
"""
PROGRAMS = {
    "scipy": """
from scipy import fft, signal, special, stats
check(lambda x, y: special.logsumexp(x, axis=1))
check(lambda x, y: special.softmax(x, axis=0))
check(lambda x, y: stats.zscore(x))
check(lambda x, y: stats.skew(x))
check(lambda x, y: fft.rfft(x, axis=0))
check(lambda x, y: signal.fftconvolve(x, x[:3]))
""",
    "sklearn": """
import sklearn
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, preprocessing
sklearn.set_config(array_api_dispatch=True)
check(lambda x, y: decomposition.PCA(2, svd_solver="full").fit_transform(x))
check(lambda x, y: linear_model.Ridge(solver="svd").fit(x, y).predict(x))
check(lambda x, y: discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict(x))
check(lambda x, y: preprocessing.MinMaxScaler().fit_transform(x))
check(lambda x, y: preprocessing.StandardScaler().fit_transform(x))
check(lambda x, y: metrics.r2_score(x[:, 0], x[:, 1]), stays=False)
""",
    "xarray": """
import xarray
def labelled(x):
    return xarray.DataArray(x, dims=("time", "place"))
check(lambda x, y: (labelled(x) - labelled(x).mean("time")).isel(place=[0, 2]).data)
check(lambda x, y: labelled(x).where(labelled(x) > 0).sum("place").data)
""",
    "matplotlib": """
from matplotlib.figure import Figure
from matplotlib.backends.backend_agg import FigureCanvasAgg
def picture(x, y):
    canvas = FigureCanvasAgg(figure := Figure((3, 2)))
    lines, image = figure.subplots(2)
    lines.plot(x[:, 0], x[:, 1])
    image.imshow(x.T)
    canvas.draw()
    return np.array(canvas.buffer_rgba())
check(picture, stays=False)
""",
}


@pytest.mark.parametrize("library", PROGRAMS)
def test_results_are_numpys(library):
    settings = {"CLARION_FALLBACK": "silent", "POCL_WORK_GROUP_SPECIALIZATION": 0}
    code = f"{START}{PROGRAMS[library]}print('agreed')"
    assert output_of(code, SCIPY_ARRAY_API=1, **settings) == "agreed"
