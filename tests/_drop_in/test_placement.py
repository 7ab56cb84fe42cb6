"""Placement by cost, with the real estimates: what reaches the device, and what does not."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
from placed import compiled, execute, is_on_device, is_proxy, placing
from support import Counted, twin

import clarion as xp
from clarion._drop_in import costs, placement
from clarion._native.drop_in import Reason, contents

pytestmark = pytest.mark.any_schedule

BYTES = 512 * 512 * 8


class Enough(Exception):
    pass


def loop(start, body, turns=8, length=10**7):
    """The first turns of a long loop. It has no `break`, so its length counts."""
    lines = [*start.split("; "), "try:", f"    for turn in range({length}):"]
    lines += [f"        {line}" for line in body.split("; ")]
    lines += [f"        if turn == {turns - 1}: raise Enough", "except Enough: pass"]
    return "\n".join(lines)


def run(source, **names):
    with placing("auto", placement.LARGE) as policy, Counted() as spent:
        output, left = execute(compiled(source), Enough=Enough, **names)
    assert "Traceback" not in output, output
    reasons = {Reason(x.reason) for x in policy.accounts.values() if x.host_runs}
    return left, spent, reasons


def in_python(source, **names):
    return execute(compiled(source, with_hooks=False), Enough=Enough, **names)[1]


UPDATE = "u += u * 0.5 - 1"


@pytest.mark.parametrize("kind", ["range", "np.arange", "[0, 1, 2, 3, 4, 5, 6, 7].__mul__"])
def test_a_long_loop_moves_after_its_first_turn(kind):
    source = loop("u = np.ones((512, 512))", UPDATE, length=10**6).replace("range", kind)
    left, spent, _ = run(source)
    assert is_on_device(left["u"]) and spent.kernels_launched > 0
    assert (spent.bytes_uploaded, spent.bytes_downloaded) == (BYTES, 0)
    assert np.array_equal(left["u"], in_python(source)["u"])


def test_a_short_loop_does_not_pay_for_a_compile():
    left, spent, reasons = run(loop("u = np.ones((512, 512))", UPDATE, length=10))
    assert is_proxy(left["u"]) and spent.kernels_launched == spent.bytes_uploaded == 0
    assert reasons == {Reason.UNPAID}


def test_a_loop_of_unknown_length_moves_once_it_has_paid():
    source = f"u = np.ones((512, 512))\nwhile not is_on_device(u):\n    {UPDATE}\n    u *= 0.5"
    cheap = costs.GPU._replace(opening=0, kernel=1e7)
    with (
        mock.patch.object(costs, "GPU", cheap),
        mock.patch.object(costs, "tariff_of", lambda _: cheap),
    ):
        assert is_on_device(run(source, is_on_device=is_on_device)[0]["u"])


def test_scalar_and_small_loops_never_reach_the_device():
    source = """
        x, e, g, small = np.float64(1), 0, large(512, 512), np.ones(100)
        while abs(x - np.cos(x)) > 1e-9:
            x = np.cos(x)
        for i in range(1, 500):
            for j in range(100):
                e += g[i, j] * g[i - 1, j]
            small = small * 0.5 + g[i, :100]
    """
    left, spent, _ = run(source)
    assert spent.kernels_launched == spent.bytes_uploaded == spent.programs_built == 0
    assert type(left["small"]) is np.ndarray and type(left["e"]) is np.float64
    assert left["e"] == in_python(source)["e"]


@pytest.mark.parametrize(
    "start",
    [
        "u = np.load(folder / 'data.npz')['u']",
        "u = np.load(folder / 'data.npy')",
        "from scipy import ndimage; u = ndimage.zoom(np.ones((256, 256)), 2, order=0)",
        "u = np.random.default_rng(0).random((512, 512))",
        "from scipy import io; io.savemat(folder / 'u.mat', {'u': np.ones((512, 512))}); "
        "u = io.loadmat(folder / 'u.mat')['u']",
        "x = np.arange(512.0); u = x[:, None] - x",
    ],
)
def test_an_array_from_elsewhere_is_uploaded_once(start, tmp_path):
    np.savez(tmp_path / "data.npz", u=np.ones((512, 512)))
    np.save(tmp_path / "data.npy", np.ones((512, 512)))
    left, spent, _ = run(loop(start, UPDATE), folder=tmp_path)
    assert is_on_device(left["u"]) and spent.bytes_uploaded == BYTES


def test_a_large_result_of_small_arrays_is_made_on_the_device():
    body = "d = x[:, None] - x; x += (d * d).max(axis=1) * 1e-6"
    source = loop("x = np.arange(1024.0)", body)
    left, spent, _ = run(source)
    assert is_on_device(left["d"]) and spent.bytes_uploaded < BYTES
    assert type(left["x"]) is np.ndarray and np.array_equal(left["x"], in_python(source)["x"])


def test_the_edges_of_a_grid_are_set_on_the_device():
    source = loop("u = np.ones((512, 512))", f"{UPDATE}; u[0] = (u[1] + u[2]) / 2; u[5, 5] = 1")
    left, spent, _ = run(source)
    assert (spent.bytes_uploaded, spent.bytes_downloaded) == (BYTES, 0)
    assert np.array_equal(left["u"], in_python(source)["u"])


def test_windows_and_casts_do_not_keep_a_loop_on_the_host():
    body = "w = np.lib.stride_tricks.sliding_window_view(u, 3, axis=1); u[:, 1:-1] = w.max(axis=2)"
    left, spent, _ = run(loop("u = large(512, 512)", body + "; u += u.astype('float32')"))
    assert is_on_device(left["w"]) and (spent.bytes_uploaded, spent.bytes_downloaded) == (BYTES, 0)


def test_a_library_call_in_a_loop_keeps_its_vectors_on_the_host():
    start = "from scipy.linalg import blas; x = np.ones(1 << 18)"
    _, spent, reasons = run(loop(start, "x = blas.dscal(2, x) * 0.5", turns=30))
    assert spent.bytes_uploaded == 0 and Reason.TRANSFERS in reasons


def test_a_sparse_product_moves_with_its_loop():
    start = "from scipy import sparse; A = sparse.eye(1 << 18).tocsr(); x = np.ones(1 << 18)"
    left, spent, _ = run(loop(start, "x = (A @ x) * 0.5", turns=30))
    # The values, the vector, and two arrays of int32.
    assert is_on_device(left["x"]) and spent.bytes_uploaded == 3 * BYTES + 4


def test_an_array_that_is_read_by_elements_comes_home():
    source = loop("u = np.ones((512, 512))", UPDATE) + "\nfor i in range(512): e = u[i, i]"
    left, spent, _ = run(source)
    assert not is_on_device(left["u"]) and BYTES < spent.bytes_downloaded < BYTES + 100 * 8


def test_work_that_starts_to_lose_goes_back_to_numpy():
    body = "u *= 1.0; if turn > 5: blas.dscal(1.0, u.ravel())"
    start = "from scipy.linalg import blas; u = np.ones((512, 512))"
    # A GPU's transfers are reckoned cheaper, so its losses take longer to add up.
    most = 150 if xp.get_device().kind == "cpu" else 400
    spent = run(loop(start, body, turns=most + 250))[1]
    assert BYTES < spent.bytes_uploaded < most * BYTES


def test_an_array_that_a_library_holds_stays_on_the_host():
    start = "import pandas as pd; u = np.ones((512, 512)); table = pd.DataFrame(u, copy=False)"
    left, _, reasons = run(loop(start, "u *= 2"))
    assert Reason.SHARED in reasons and left["table"].iloc[3, 3] == 256


def test_nothing_is_kept_alive():
    gc.collect()
    before = len(contents())
    left = run(loop("u = np.ones((512, 512))", f"{UPDATE}; v = u[1:]") + "\nheld = u.tolist()")[0]
    gone = weakref.ref(left["u"])
    assert len(contents()) == before + 1
    del left["u"], left["v"]
    assert gone() is None and len(contents()) == before


@pytest.mark.parametrize("source", ["np.random", "np.random.default_rng(1)"])
@pytest.mark.gpu_schedule
def test_a_seeded_program_draws_its_own_numbers_on_a_gpu(source):
    body = "u = rng.standard_normal((512, 512)); u *= rng.uniform(size=512); last = rng.random()"
    program = loop(f"np.random.seed(1); rng = {source}", body, turns=4)
    with twin(schedule="gpu"), mock.patch.object(costs, "tariff_of", lambda _: costs.GPU):
        left, spent, _ = run(program)
        assert is_on_device(left["u"]) and spent.bytes_uploaded < BYTES
        wanted = in_python(program)
        np.testing.assert_allclose(np.asarray(left["u"]), wanted["u"], rtol=2e-15)
    assert left["last"] == wanted["last"]
